"""Every form of the KernelBank protocol against the oracle."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tests.support import oracle
from tests.support.banks import EVERY_KERNEL, FORMS, VIEW, make_bank, shifted_classes
from tfr_dist import InputError
from tfr_dist.kernels import Gaussian, Linear, Polynomial, paper_kernels
from tfr_dist.numerics.arrays import centred
from tfr_dist.numerics.solvers import IterativeSolver, LowRank

SOURCE, _, TARGET, _ = shifted_classes()
ROWS = np.vstack([SOURCE, TARGET])
NEW = shifted_classes(seed=1)[2]
BASIS = oracle.centred_kernels(EVERY_KERNEL, ROWS, ROWS)
VECTORS = np.random.default_rng(0).standard_normal((len(ROWS), 3)) + 1
MIXED = np.random.default_rng(0).dirichlet(np.ones(len(EVERY_KERNEL)))
IDENTITY = np.eye(len(ROWS))


def map_of(bank, weights):
    """With VECTORS as the rows' coefficients."""
    features = bank.combine(weights).features
    return bank.feature_map(weights, features.transposed_times(VECTORS) if features else VECTORS)


@pytest.fixture(scope="module", params=FORMS)
def form(request):
    return request.param


@pytest.fixture(scope="module", params=[1000, 19], ids="{} rows a block".format)
def bank(request, form, tmp_path_factory):
    return make_bank(tmp_path_factory.mktemp("bank"), ROWS, len(SOURCE), EVERY_KERNEL, request.param, form)


def test_every_kernel_is_centred_scaled_symmetric_and_positive(bank):
    matrices = bank.products(IDENTITY, range(len(EVERY_KERNEL)))
    for kernel, matrix, expected in zip(EVERY_KERNEL, matrices, BASIS, strict=True):
        assert_allclose(matrix, expected, atol=2e-5, err_msg=kernel.name)
        assert_allclose(matrix, matrix.T, atol=2e-5, err_msg=kernel.name)
        assert_allclose(matrix.mean(axis=0), 0, atol=1e-9, err_msg=kernel.name)
        assert matrix.diagonal().mean() == pytest.approx(1, abs=1e-5), kernel.name
        assert np.linalg.eigvalsh(matrix)[0] > -1e-4, kernel.name


def test_traces(bank):
    assert_allclose(bank.traces(VECTORS), [np.trace(VECTORS.T @ K @ VECTORS) for K in BASIS], rtol=1e-5)


def test_products_come_in_the_order_asked(bank):
    chosen = [11, 2, 9, 0]
    assert_allclose(bank.products(VECTORS, chosen), BASIS[chosen] @ VECTORS, atol=1e-4)


@pytest.mark.parametrize("weights", [MIXED, np.eye(len(MIXED))[0], np.eye(len(MIXED))[9]])
def test_combination(bank, weights):
    kernel, expected, rows = bank.combine(weights), oracle.mix(weights, BASIS), np.arange(0, len(ROWS), 3)
    assert_allclose(kernel.times(IDENTITY), expected, atol=1e-5)
    for given, wanted in product([slice(3, 9), np.array([1, 4, 40])], repeat=2):
        own = expected[wanted][:, given]
        assert_allclose(kernel.times(np.eye(own.shape[1]), given, wanted), own, atol=1e-5)
    assert_allclose(centred(centred(kernel.block(rows) - expected[np.ix_(rows, rows)]).T), 0, atol=1e-4)


@pytest.mark.parametrize("link", [0, 0.2])
def test_a_solve(bank, link):
    size, mu = len(ROWS), 0.5
    loss = sparse.diags_array([-link, 0.5, -link], offsets=[-1, 0, 1], shape=(size, size)).tocsr()
    low_rank, kernel = LowRank(VECTORS[:, :1] / size, np.array([2.0])), oracle.mix(MIXED, BASIS) + 1
    system = loss @ kernel + low_rank.times(kernel) + mu * IDENTITY
    solution = IterativeSolver(bank.combine(MIXED), loss, mu, 1e-6).solve(VECTORS, low_rank)
    assert_allclose(solution.scores, kernel @ np.linalg.solve(system, VECTORS), atol=2e-3)


def test_new_rows(bank):
    kernel = oracle.mix(MIXED, oracle.centred_kernels(EVERY_KERNEL, NEW, ROWS)) + 1
    assert_allclose(map_of(bank, MIXED).apply({VIEW: NEW}), kernel @ VECTORS, atol=1e-4)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_sparse_and_dense_rows_with_empty_ones(tmp_path, form, as_matrix):
    rows, kernels = ROWS * (ROWS > 1.5), [Linear(), Gaussian(1), Polynomial(2), Gaussian(2, columns=(1, 2))]
    assert not rows.any(axis=1).all()
    bank = make_bank(tmp_path, as_matrix(rows), len(SOURCE), kernels, form=form)
    basis, weights = oracle.centred_kernels(kernels, rows, rows), np.full(4, 0.25)
    assert_allclose(bank.products(VECTORS, range(4)), basis @ VECTORS, atol=1e-4)
    features = map_of(bank, weights).apply({VIEW: as_matrix(rows)})
    assert_allclose(features, (oracle.mix(weights, basis) + 1) @ VECTORS, atol=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_default_kernels_ignore_units_and_origin(tmp_path, form, unit, origin):
    kernels, weights = paper_kernels(), np.full(11, 1 / 11)
    bank = make_bank(tmp_path, unit * ROWS + origin, len(SOURCE), kernels, form=form)
    assert_allclose(
        bank.products(IDENTITY, range(11)), oracle.centred_kernels(kernels, ROWS, ROWS), atol=2e-5
    )
    kernel = oracle.mix(weights, oracle.centred_kernels(kernels, NEW, ROWS)) + 1
    features = map_of(bank, weights).apply({VIEW: unit * NEW + origin})
    assert_allclose(features, kernel @ VECTORS, atol=1e-3)


def test_a_constant_kernel_counts_as_zero(tmp_path, form):
    rows = np.column_stack([ROWS, np.full(len(ROWS), 0.1)])
    kernels = [Linear(columns=[4]), Gaussian(1, columns=[4]), Polynomial(2, columns=[4]), Linear()]
    traces = make_bank(tmp_path, rows, len(SOURCE), kernels, form=form).traces(VECTORS)
    assert_allclose(traces, [0, 0, 0, np.trace(VECTORS.T @ BASIS[0] @ VECTORS)], rtol=1e-5, atol=1e-9)


def test_a_kernel_that_gives_nan_is_named(tmp_path, form):
    def broken(left, right):
        return np.full((len(left), len(right)), np.nan)

    with pytest.raises(InputError, match="broken has values that are NaN"):
        make_bank(tmp_path, ROWS, len(SOURCE), [Linear(), broken], form=form)
