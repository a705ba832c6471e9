"""Whole fits of TFR against the oracle, and against each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF

from tests.support import oracle
from tests.support.banks import EVERY_KERNEL, shifted_classes
from tfr_dist import TFR
from tfr_dist.kernels import Gaussian, Linear, paper_kernels
from tfr_dist.methods.tfr import metric
from tfr_dist.methods.tfr.fit import ClassTFR

SOURCE, LABELS, TARGET, _ = shifted_classes(noise=0.9)
ROWS = np.vstack([SOURCE, TARGET])
NEW = shifted_classes(seed=1)[2]
PLAIN = oracle.Problem(SOURCE, LABELS, TARGET, paper_kernels())
EQUAL = np.full(11, 1 / 11)


def fit(*kernels, **settings):
    adaptation = "auto" if settings.get("embedding") == "metric" else "strong"
    return TFR(list(kernels) or None, **{"adaptation": adaptation} | settings).fit(SOURCE, LABELS, TARGET)


def assert_follows_the_oracle(model, plain, atol):
    """The rounds run at the first stage's weights, and the map is solved at the last."""
    first = [entry["kernel_weights"] for entry in model.history_ if entry["stage"] == "weights"]
    weights = model.kernel_weights_
    matching = plain.last_matching(np.array(first[-1]) if first else weights)
    rows = np.vstack([plain.rows, NEW])
    expected = plain.new_row_kernel(weights, rows) @ plain.coefficients(weights, matching)
    assert_allclose(model.transform(rows), expected, atol=atol)
    assert model.history_[-1]["objective"] == pytest.approx(plain.value(weights, matching), rel=atol)
    assert model.duality_gap_ == pytest.approx(plain.gap(weights, matching), rel=10 * atol, abs=atol)


@pytest.fixture(scope="module")
def default():
    return fit()


def test_the_strong_fit(default):
    assert_follows_the_oracle(default, PLAIN, 1e-4)
    assert default.duality_gap_ < 0.01
    assert default.kernel_weights_.min() >= 0
    assert default.kernel_weights_.sum() == pytest.approx(1)
    assert default.history_[-1]["objective"] < PLAIN.value(EQUAL, PLAIN.last_matching(EQUAL))


@pytest.mark.parametrize("settings", [{}, {"solver": "iterative"}, {"form": "landmarks"}], ids=str)
def test_the_cautious_fit(settings):
    # With many columns the kernel has full rank, so the map can give the target any scores.
    source, labels, target, _ = shifted_classes(width=200, noise=0.5)
    model = TFR([Linear(), Gaussian(1)], adaptation="cautious", alpha=1, **settings).fit(
        source, labels, target
    )
    plain = oracle.Problem(source, labels, target, model.kernels_)
    head = model.predictor_.readout
    expected = plain.cautious_scores(model.kernel_weights_, head.temperature, head.bias)
    assert_allclose(model.transform(target), expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("settings", [{"solver": "iterative"}, {"step": "reduced-gradient"}], ids=str)
def test_other_routes_reach_the_same_minimum(default, settings):
    model = fit(**settings)
    assert_follows_the_oracle(model, PLAIN, 5e-3)
    assert model.duality_gap_ < 0.01
    assert model.history_[-1]["objective"] == pytest.approx(default.history_[-1]["objective"], rel=0.01)
    # Weights within the gap can differ enough to move a row on the boundary.
    assert (model.predict(TARGET) != default.predict(TARGET)).sum() <= 1


def test_weights_started_on_a_sample_reach_the_same_minimum(default, monkeypatch):
    monkeypatch.setattr("tfr_dist.problem.plan.WEIGHT_SAMPLE_ROWS", 30)
    model = fit()
    assert np.abs(model.history_[0]["kernel_weights"] - EQUAL).max() > 0.1
    assert model.history_[-1]["objective"] == pytest.approx(default.history_[-1]["objective"], rel=0.01)


@pytest.mark.parametrize("block_rows", [17, 35])
def test_any_tile_size_gives_the_same_answer(default, block_rows):
    model = fit(block_rows=block_rows)
    assert_allclose(model.kernel_weights_, default.kernel_weights_, atol=1e-3)
    assert_allclose(model.predict_proba(NEW), default.predict_proba(NEW), atol=1e-4)


@pytest.mark.parametrize("kernel", EVERY_KERNEL, ids=lambda kernel: kernel.name)
def test_each_kernel_alone(kernel):
    assert_follows_the_oracle(fit(kernel), oracle.Problem(SOURCE, LABELS, TARGET, [kernel]), 2e-4)


def test_the_iterative_solver_on_a_singular_kernel():
    plain = oracle.Problem(SOURCE, LABELS, TARGET, [Linear()])
    assert_follows_the_oracle(fit(Linear(), solver="iterative"), plain, 5e-3)


def test_settings_reach_the_objective():
    model = fit(alpha=0.2, mmd_weight=3, graph_weight=1.5, learn_weights=False)
    assert_allclose(model.kernel_weights_, EQUAL)
    plain = oracle.Problem(SOURCE, LABELS, TARGET, paper_kernels(), alpha=0.2, mmd_weight=3, gamma=1.5)
    assert_follows_the_oracle(model, plain, 1e-4)


def test_two_classes_of_unequal_size():
    source, labels, target, _ = shifted_classes((32, 8), (10, 25))
    model = TFR(adaptation="strong").fit(source, labels, target)
    assert_follows_the_oracle(model, oracle.Problem(source, labels, target, paper_kernels()), 1e-4)


def test_a_callable_equals_the_kernel_that_it_computes():
    given, built_in = fit(Linear(), RBF(1.5)), fit(Linear(), Gaussian(1.5, relative=False))
    assert_allclose(given.transform(NEW), built_in.transform(NEW), atol=1e-4)


@pytest.mark.slow
def test_a_kernel_on_noise_gets_the_smaller_weight():
    source, labels, target, _ = shifted_classes((40, 40), (40, 40), noise=0.4)
    kernels = [Linear(columns=(0, 1)), Linear(columns=(2, 3))]
    model = TFR(kernels, adaptation="strong").fit(source, labels, target)
    assert_follows_the_oracle(model, oracle.Problem(source, labels, target, kernels), 1e-4)
    assert model.kernel_weights_[1] < model.kernel_weights_[0] / 3


@pytest.mark.parametrize(
    ("prior", "counts"),
    [({2: 0.2, 0: 0.5, 1: 0.3}, [15, 9, 6]), ({0: 0.5, 1: 0, 2: 0.5}, [15, 0, 15]), ("source", [13, 10, 7])],
    ids=str,
)
@pytest.mark.parametrize("adaptation", ["cautious", "strong"])
def test_target_prior_sets_the_shares_that_predict_gives(prior, counts, adaptation):
    model = fit(Linear(), Gaussian(1), target_prior=prior, adaptation=adaptation)
    assert np.bincount(model.predict(TARGET)).tolist() == counts
    assert_allclose(model.target_shares_ * len(TARGET), counts)
    assert_array_equal(model.predict_proba(NEW).argmax(axis=1), model.predict(NEW))


@pytest.mark.parametrize(
    "settings", [{}, {"solver": "iterative"}, {"embedding": "metric"}, {"adaptation": "cautious"}], ids=str
)
def test_the_new_row_map_reproduces_the_training_embedding(settings, monkeypatch):
    outcomes, learn = [], ClassTFR.learn
    monkeypatch.setattr(
        ClassTFR, "learn", lambda *arguments: outcomes.append(learn(*arguments)) or outcomes[0]
    )
    features = fit(learn_weights=False, **settings).transform(ROWS)
    assert_allclose(features, outcomes[0].embedding, atol=1e-4 * np.abs(features).max())


def assert_same_but_for_signs(found, expected, share):
    signs = np.sign((found * expected).sum(axis=0))
    assert_allclose(found * signs, expected, atol=share * np.abs(expected).max())


@pytest.mark.parametrize(("exact_rows", "share"), [(2000, 1e-3), (0, 1e-2)], ids=["exact", "subspace"])
def test_metric_embedding_follows_its_formula(exact_rows, share, monkeypatch):
    monkeypatch.setattr(metric, "EXACT_ROWS", exact_rows)
    model, rows = fit(*paper_kernels(), embedding="metric", n_components=5), np.vstack([ROWS, NEW])
    expected = PLAIN.metric_embedding(model.kernel_weights_, 5, rows)
    assert_same_but_for_signs(model.transform(rows), expected, share)
    assert_array_equal(model.predict(rows), oracle.nearest_label(expected, expected[: len(LABELS)], LABELS))


@pytest.mark.parametrize("exact_rows", [2000, 0], ids=["exact", "subspace"])
@pytest.mark.parametrize(("alpha", "share"), [(1, 1e-4), (0.01, 1e-2)])  # float32's error goes as 1/alpha
def test_metric_components_beyond_the_kernels_rank_are_zero(exact_rows, alpha, share, monkeypatch):
    monkeypatch.setattr(metric, "EXACT_ROWS", exact_rows)
    features = fit(Linear(), embedding="metric", n_components=8, alpha=alpha).transform(NEW)
    plain = oracle.Problem(SOURCE, LABELS, TARGET, [Linear()], alpha=alpha)
    assert_same_but_for_signs(features[:, :4], plain.metric_embedding(np.ones(1), 4, NEW), share)
    assert_array_equal(features[:, 4:], 0)
