"""What a fit leaves undone to save time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.support.banks import shifted_classes
from tfr_dist import TFR
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.evidence import Diagnosis
from tfr_dist.methods.tfr.strong import StrongRule
from tfr_dist.numerics.solvers import DenseKernel, IterativeSolver, LowRank


def test_strong_labels_without_promise_are_given_up_and_no_label_changes(monkeypatch):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1200)
    rows = 2.4 * np.eye(3)[labels] + random.standard_normal((1200, 3))
    labelled, label = [], StrongRule.label
    monkeypatch.setattr(Diagnosis, "leaves_room", True)
    monkeypatch.setattr(StrongRule, "label", lambda *given: labelled.append(1) or label(*given))
    quick = TFR([Linear()]).fit(rows[:600], labels[:600], rows[600:])
    tried = len(labelled)
    monkeypatch.setattr("tfr_dist.methods.tfr.labelling.TRIAL_DISCORD", np.inf)
    thorough = TFR([Linear()]).fit(rows[:600], labels[:600], rows[600:])
    assert 0 < tried < len(labelled) - tried
    assert_array_equal(quick.transduction_, thorough.transduction_)


def test_strong_labels_that_were_asked_for_are_never_given_up(monkeypatch):
    source, labels, target, _ = shifted_classes((40, 30, 20), (30, 30, 30))
    expected = TFR(adaptation="strong").fit(source, labels, target).history_
    monkeypatch.setattr("tfr_dist.methods.tfr.labelling.TRIAL_DISCORD", 1e-9)
    assert TFR(adaptation="strong").fit(source, labels, target).history_ == expected


@pytest.mark.parametrize(("width", "starts_linear"), [(20, True), (0.5, False)])
def test_a_panel_starts_with_weight_only_if_the_sample_needs_it(width, starts_linear, monkeypatch):
    """A wide Gaussian is all but linear, so the sample leaves the weights equal."""
    monkeypatch.setattr("tfr_dist.problem.plan.WEIGHT_SAMPLE_ROWS", 100)
    rows = np.random.default_rng(0).standard_normal((400, 2))
    labels = rows[:, 0] > 0 if starts_linear else rows.prod(axis=1) > 0
    model = TFR([Linear(), Gaussian(width), Gaussian(2 * width)], form="landmarks")
    start = model.fit(rows[:200], labels[:200], rows[200:]).history_[0]["kernel_weights"]
    assert (start == [1, 0, 0]) == starts_linear


@pytest.mark.parametrize("mu", [1e-2, 1e-4, 1e-6])
def test_iterations_end_near_the_minimum_however_slowly_they_gain(mu):
    random = np.random.default_rng(0)
    rows = random.standard_normal((300, 300)) / np.arange(1, 301)
    kernel, weights = rows @ rows.T, np.repeat([1 / 200, 0], [200, 100])
    targets = np.sign(random.standard_normal((300, 1)))
    rhs = weights[:, None] * targets

    def value(coefficients):
        scores = (kernel + 1) @ coefficients
        return weights @ np.square(scores - targets)[:, 0] + mu * np.vdot(coefficients, scores)

    solver = IterativeSolver(DenseKernel(kernel), sparse.diags_array(weights).tocsr(), mu, 1e-5)
    exact = np.linalg.solve(weights[:, None] * (kernel + 1) + mu * np.eye(300), rhs)
    assert value(solver.solve(rhs, LowRank.zero(300)).coefficients) - value(exact) < 2e-5


@pytest.mark.parametrize("least", [0, -3], ids=["definite", "indefinite"])
def test_each_row_is_predicted_from_the_others(least):
    random = np.random.default_rng(0)
    axes, values = np.linalg.qr(random.standard_normal((8, 8)))[0], random.random((8, 2))
    block = axes * np.linspace(least, 4, 8) @ axes.T
    for row, predicted in enumerate(HeldOutRidge(block, 0.5).predict(values)):
        rest = np.arange(8) != row
        solved = np.linalg.solve(block[rest][:, rest] + 1 + 0.5 * np.eye(7), values[rest])
        assert_allclose(predicted, (block[row, rest] + 1) @ solved)
