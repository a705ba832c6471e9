"""PaperTFR against the equations as printed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import oracle
from tests.support.banks import laplace, shifted_classes
from tfr_dist import PaperTFR, ResourceError
from tfr_dist.kernels import Custom, Gaussian, Linear, paper_kernels
from tfr_dist.methods.paper import JITTER, PaperObjective, PaperPoint

pytestmark = pytest.mark.filterwarnings("ignore:The class .* of the target")

SOURCE, LABELS, TARGET, _ = shifted_classes((8, 7, 5), (5, 6, 7))
NEW = shifted_classes(seed=1)[2]
KERNELS = [Linear(), Gaussian(0.5, relative=False), Gaussian(1, relative=False), Custom(laplace)]
WEIGHTS = np.array([0.1, 0.4, 0.3, 0.2])
every_setting = pytest.mark.parametrize(
    "settings", [{}, {"ridge": 0.1}, {"diffusion": 2.5, "mmd_weight": 30}, {"mmd_weight": 0}], ids=str
)


def plain_paper(kernels=KERNELS, **settings):
    return oracle.Paper(SOURCE, LABELS, TARGET, kernels, **settings)


def point_at(plain, weights):
    objective = PaperObjective(plain.laplacians, plain.diffusion, plain.mmd_weight, plain.ridge)
    return PaperPoint(objective, plain.kernel(weights))


def fit(kernels=KERNELS, **settings):
    return PaperTFR(kernels, **settings).fit(SOURCE, LABELS, TARGET)


def assert_embeds_like(model, plain):
    """S is fixed only up to a rotation, so inner products are compared."""
    rows = np.vstack([plain.rows, NEW])
    found, expected = model.transform(rows), plain.embedding(model.kernel_weights_, rows)
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)
    assert_array_equal(model.predict(rows), oracle.nearest_label(expected, expected[: len(LABELS)], LABELS))


@every_setting
def test_equation_14_and_the_objective(settings):
    plain = plain_paper(**settings)
    point, K = point_at(plain, WEIGHTS), plain.kernel(WEIGHTS)
    assert_allclose(point.root @ point.root.T, plain.A(K), atol=1e-7)
    assert point.value == pytest.approx(plain.F(K, plain.A(K)), rel=1e-9)
    change = plain.basis[1] - plain.basis[0]
    assert point.along(change)(0.05) == pytest.approx(plain.F(K + 0.05 * change, plain.A(K)), rel=1e-9)


@every_setting
def test_equation_15_against_finite_differences(settings):
    plain = plain_paper(**settings)
    A = plain.A(plain.kernel(WEIGHTS))
    differences = oracle.central_differences(lambda d: plain.F(plain.kernel(d), A), WEIGHTS)
    matrix = point_at(plain, WEIGHTS).gradient_matrix()
    assert_allclose(np.tensordot(plain.basis, matrix, axes=2), differences, rtol=1e-5)


def test_the_printed_objective_depends_on_the_weights_only_with_a_ridge():
    draws = np.random.default_rng(0).dirichlet(np.ones(4), 5)

    def values(plain):
        printed = [plain.F(K, plain.A(K)) for K in map(plain.kernel, draws)]
        return printed + [point_at(plain, weights).value for weights in draws]

    assert np.ptp(values(plain_paper())) < 1e-7
    assert np.ptp(values(plain_paper(ridge=0.1))) > 1


def test_equation_14_is_not_the_minimiser():
    plain = plain_paper()
    point = point_at(plain, WEIGHTS)
    assert plain.F(point.kernel, point.root @ point.root.T / 2) < point.value - 1


@pytest.mark.parametrize(
    ("init", "settings"),
    [
        ("random", {}),
        ("equal", {}),
        ("equal", {"ridge": 0.1, "mmd_weight": 5, "diffusion": 1.5, "edge_width": 2, "n_neighbors": 12}),
    ],
    ids=str,
)
def test_algorithm_1_follows_a_naive_implementation(init, settings):
    model, plain = fit(init=init, max_iter=4, **settings), plain_paper(jitter=JITTER, **settings)
    path = np.array([entry["kernel_weights"] for entry in model.history_])
    assert len(path) > 2
    assert np.allclose(path[0], 0.25) == (init == "equal")
    assert_allclose(path, plain.path(path[0], 4), atol=1e-5)
    assert_allclose(model.kernel_weights_, path[-1])
    for entry, K in zip(model.history_[:-1], map(plain.kernel, path), strict=False):
        assert entry["objective"] == pytest.approx(plain.F(K, plain.A(K)), rel=1e-6)
        assert_allclose(entry["gradient"], plain.gradient(K), rtol=1e-5)
    assert_embeds_like(model, plain)


def test_algorithm_1_stops_by_itself_where_the_naive_one_does():
    kernels = KERNELS[1:3]
    model = fit(kernels, init="equal", max_iter=50)
    path = plain_paper(kernels, jitter=JITTER).path(np.full(2, 0.5), 50)
    assert len(model.history_) == len(path) < 50
    assert_allclose(model.kernel_weights_, path[-1], atol=1e-6)


def test_tfr_avg_keeps_equal_weights_on_the_papers_kernels():
    model = fit(None, learn_weights=False)
    assert_allclose(model.kernel_weights_, np.full(11, 1 / 11))
    assert_embeds_like(model, plain_paper(paper_kernels(relative=False), jitter=JITTER))


def test_the_seed_sets_the_random_start():
    first, again, other = (fit(KERNELS[:3], max_iter=0, random_state=s).kernel_weights_ for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


def test_any_tile_size_gives_the_same_answer():
    whole, cut = (fit(None, max_iter=2, block_rows=size) for size in (None, 10))
    assert_allclose(cut.kernel_weights_, whole.kernel_weights_, atol=1e-7)
    assert_allclose(cut.predict_proba(NEW), whole.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("diffusion", [10, 100])
def test_equation_15_where_the_diffusion_kernel_cannot_be_formed(diffusion, ridge):
    """F(t K, A) = t^2 tr(B G) - 2 N log t + a constant, and tr(B G) = 2 N - ridge tr(A)."""
    plain = plain_paper()
    point = PaperPoint(PaperObjective(plain.laplacians, diffusion, 1, ridge), plain.kernel(WEIGHTS))
    expected = 2 * len(plain.rows) - 2 * ridge * np.square(point.root).sum()
    assert np.isfinite(point.value)
    assert np.vdot(point.kernel, point.gradient_matrix()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{"kernels": [Linear()]}, {"diffusion": 10}, {"diffusion": 100}, {"edge_width": 0.01}],
    ids=str,
)
def test_extreme_settings_still_give_probabilities(settings):
    model = fit(**{"kernels": None, "max_iter": 2} | settings)
    assert np.isfinite([entry["objective"] for entry in model.history_]).all()
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr("tfr_dist.methods.paper.MAX_ROWS", 37)
    with pytest.raises(ResourceError, match="at most 37 rows; this job has 38"):
        fit()
