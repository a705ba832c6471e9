"""The comparison methods keep to the memory that they plan, and name what they cannot take."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from tests.fixtures.problems import blobs
from tfr_dist import TFR, PaperTFR
from tfr_dist.baselines import CDML, IGML, JDA, SSTCA, TCA, SubspaceAlignment, TrFLDA
from tfr_dist.baselines.base import Projection
from tfr_dist.errors import InputError, RefusedError

WIDE, TALL = (200, 20_000), (6000, 600)


def sparse_problem(shape, n_source=100):
    rows = sparse.csr_array(sparse.random(*shape, 10 / shape[1], random_state=np.random.default_rng(0)))
    return rows[:n_source], np.arange(n_source) % 2, rows[n_source:]


@pytest.mark.filterwarnings("ignore::tfr_dist.TFRWarning")
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        *((kind, WIDE) for kind in (TCA, SSTCA, JDA, CDML, IGML, TrFLDA, SubspaceAlignment)),
        (TCA, TALL),
        (SubspaceAlignment, TALL),
    ],
)
def test_sparse_rows_take_no_more_memory_than_planned(kind, shape, monkeypatch):
    learn, shares = Projection.learn, []

    def measured(self, data, features, plan):
        tracemalloc.start()
        try:
            return learn(self, data, features, plan)
        finally:
            shares.append(tracemalloc.get_traced_memory()[1] / plan.driver_memory)
            tracemalloc.stop()

    monkeypatch.setattr(Projection, "learn", measured)
    kind(n_components=5).fit(*sparse_problem(shape))
    assert 0.1 < shares[0] < 1


@pytest.mark.parametrize("kind", [CDML, IGML])
def test_a_metric_on_too_many_features_is_refused(kind):
    with pytest.raises(RefusedError, match="memory"):
        kind(n_components=10**6).fit(*sparse_problem((4, 10**6), n_source=2))


@pytest.mark.parametrize(
    ("kind", "name"),
    [(TCA, "whiten"), (SSTCA, "whiten"), (TFR, "learn_weights"), (PaperTFR, "learn_weights")],
)
def test_a_word_is_not_taken_for_true(kind, name):
    with pytest.raises(InputError, match=f"{name} must be true or false"):
        kind(**{name: "no"}).fit(*blobs().training)


def test_a_penalty_that_rounding_swallows_is_named():
    source, labels, target = sparse_problem((40, 100), n_source=20)
    with pytest.raises(InputError, match="mu=1 is lost in rounding"):
        SSTCA(lam=0).fit(source * 1e8, labels, target * 1e8)


@pytest.mark.parametrize("domain", [[1, -1], "source"])
def test_subspace_alignment_needs_a_domain_for_each_row(domain):
    problem = blobs()
    with pytest.raises(InputError, match="sample_domain"):
        SubspaceAlignment().fit(*problem.training).transform(problem.Xt, sample_domain=domain)
