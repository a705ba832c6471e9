import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tfr_dist.numerics import operators
from tfr_dist.numerics.arrays import centred
from tfr_dist.numerics.solvers import FactoredKernel, column_runs


@pytest.mark.parametrize(("entries", "runs"), [(10**6, 1), (500, 2), (1, 4)])
def test_runs_of_columns_give_the_kernel(entries, runs, monkeypatch):
    monkeypatch.setattr(operators, "LEAST_RUN_ENTRIES", entries)
    random = np.random.default_rng(0)
    # More rows than columns, so that taking one for the other shows.
    factor, vectors = (
        sparse.random_array((200, 30), density=0.2, format="csr", random_state=random),
        random.random((200, 3)),
    )
    kernel = FactoredKernel([(column_runs(factor), np.array(0.5))])
    rows, dense = np.arange(0, 200, 3), factor.toarray()
    assert len(kernel.terms[0][0]) == runs
    assert_allclose(kernel.times(vectors), 0.5 * centred(dense) @ centred(dense).T @ vectors, atol=1e-10)
    assert_allclose(kernel.block(rows), 0.5 * dense[rows] @ dense[rows].T, atol=1e-10)
