"""What scores mean, judged on source rows that have not seen their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression, minimize, minimize_scalar
from scipy.special import expit, softmax

from tfr_dist.labels.classes import LargestScore
from tfr_dist.labels.numbers import MedianCurve
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    FEW_ROWS,
    HELD_OUT_EVERY,
    MOST_FOLDS,
    MOST_HELD_OUT,
    MOST_KNOTS,
    MOST_SHARE_POWER,
    ROWS_A_KNOT,
    USUAL_SPREAD_ROWS,
)
from tfr_dist.methods.tfr.objective import ClassObjective, Objective
from tfr_dist.methods.tfr.strong import Labelling
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array, centred
from tfr_dist.numerics.solvers import IterativeSolver
from tfr_dist.problem.plan import Plan

CALIBRATION_TOLERANCE = 1e-3
LEAST_SLOPE = 0.1
LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class HeldOut:
    """Class scores of source rows. Probabilities are softmax(s scores + t log_shares), fitted on these.

    The loss is Brier's. Cross-entropy is ruled by the rows that are far off, which with many classes leaves
    the likeliest class too unsure, and the large classes too large.
    """

    objective: ClassObjective
    rows: Array
    scores: Array

    @classmethod
    def unadapted(
        cls, objective: ClassObjective, search: WeightSearch, ranks: Array, penalties: Sequence[float]
    ) -> "HeldOut":
        """With the multiple of the penalty that predicts best."""
        rows, labels = np.arange(objective.n_source), objective.labels[: objective.n_source]
        sizes = np.bincount(labels)[labels]
        # A fold takes from all classes alike. One row alone would leave its own class the smallest.
        folds = np.argsort(np.lexsort((ranks[rows], labels))) % int(np.clip(np.median(sizes), 2, MOST_FOLDS))
        # The only row of a class leaves nothing to predict it from.
        judged, block, tried = rows[sizes > 1], HeldOutRidge.among(search.solver.kernel, rows, 1).block, []
        for penalty in penalties:
            own = replace(objective, mu=penalty * objective.mu)
            ridge = HeldOutRidge(block, own.mu / own.row_weights[rows])
            scores = ridge.predict_by_folds(own.targets[rows], folds) @ own.contrasts
            tried.append(cls(own, judged, scores[judged]))
        return min(tried, key=lambda own: own._best[0])

    @classmethod
    def of_sample(
        cls, objective: ClassObjective, search: WeightSearch, ranks: Array, matched: Labelling | None
    ) -> "HeldOut":
        """One more solve, without a fifth of each class."""
        rows, labels = _held_out_rows(objective.labels[: objective.n_source], ranks), objective.labels.copy()
        labels[rows] = UNKNOWN
        reduced = objective.with_labels(labels)
        solver = IterativeSolver(
            search.solver.kernel, reduced.sparse_part, reduced.mu, CALIBRATION_TOLERANCE, search.shortfalls
        )
        matching = (
            reduced.class_matching(matched.labels, matched.weights) if matched else reduced.no_matching()
        )
        return cls(objective, rows, solver.solve(reduced.rhs, matching).scores[rows] @ objective.contrasts)

    def head(self, target: Array, likeness: float) -> LargestScore:
        """For a target with these scores. The source's shares count as far as the domains are alike."""
        power, usual = likeness * self._best[1], -np.log(spread(target) or np.abs(target).max() or 1)

        def loss(log_slope: float) -> float:
            return self._loss(log_slope, power)[0] + USUAL_SPREAD_ROWS * (log_slope - usual) ** 2

        if len(target) < FEW_ROWS:  # too few to have a spread
            usual = -np.log(spread(np.r_[target, self.scores]) or np.exp(-usual))
        temperature = float(np.exp(-minimize_scalar(loss, bounds=(-2, usual + 4), method="bounded").x))
        bias = temperature * power * self._log_shares
        return LargestScore(bias, temperature, is_calibrated=len(self.rows) >= FEW_ROWS)

    def share_bias(self, head: LargestScore, target: Array) -> Array:
        """One EM step from the source's class shares toward those of a target with these scores."""
        if not head.is_calibrated:
            return np.zeros(len(head.bias))
        usual = self._weights @ head.probabilities(head.scores(self.scores)) / len(self.rows) + 1e-9
        found = head.probabilities(head.scores(target)).sum(axis=0) + FEW_ROWS * usual
        return head.temperature * centred(np.log(found / usual))

    @cached_property
    def _log_shares(self) -> Array:
        objective = self.objective
        return centred(np.log(np.bincount(objective.labels[: objective.n_source], objective.emphasis)))

    @cached_property
    def _weights(self) -> Array:
        emphasis = self.objective.emphasis
        own = np.ones(len(self.rows)) if emphasis is None else emphasis[self.rows]
        return own * len(own) / (own.sum() or 1)

    @cached_property
    def _best(self) -> tuple[float, float]:
        """The least loss, and the power t of the shares that gives it."""
        start, bounds = (-np.log(spread(self.scores) or 1), 0.3), ((-2, 12), (0, MOST_SHARE_POWER))
        found = minimize(lambda at: self._loss(*at), start, jac=True, bounds=bounds, tol=1e-9)
        return float(found.fun), float(found.x[1])

    def _loss(self, log_slope: float, power: float) -> tuple[float, Array]:
        """With its gradient."""
        logits = np.exp(log_slope) * self.scores
        chances = softmax(logits + power * self._log_shares, axis=1)
        errors = chances - (self.objective.labels[self.rows, None] == np.arange(chances.shape[1]))
        slopes = (
            2 * self._weights[:, None] * chances * (errors - (errors * chances).sum(axis=1, keepdims=True))
        )
        gradient = np.array([np.vdot(slopes, logits), slopes.sum(axis=0) @ self._log_shares])
        return float(self._weights @ np.square(errors).sum(axis=1)), gradient


def spread(scores: Array) -> float:
    """Their root mean square about each class's mean. What rounding leaves counts as none."""
    found = float(np.sqrt(np.square(centred(scores)).mean())) if len(scores) else 0
    return found if found > LEAST_SPREAD else 0


def held_out_scores(
    objective: Objective, search: WeightSearch, ranks: Array, plan: Plan
) -> tuple[Array, Array]:
    """Source rows, and their scores."""
    rows, kernel = np.arange(objective.n_source), search.solver.kernel
    if plan.source_held_out != "parts":
        ridge = HeldOutRidge.among(kernel, rows, objective.mu / objective.row_weights[rows])
        return rows, ridge.predict(objective.targets[rows])
    rows, weights = _held_out_rows(np.zeros(len(rows), int), ranks), objective.row_weights.copy()
    weights[rows] = 0
    reduced = replace(objective, row_weights=weights)
    tolerance = CALIBRATION_TOLERANCE * reduced.value_at_zero
    solver = IterativeSolver(kernel, reduced.sparse_part, reduced.mu, tolerance, search.shortfalls)
    return rows, solver.solve(reduced.rhs, reduced.no_matching()).scores[rows]


def tag_chances(scores: Array, truth: Array) -> tuple[float, float]:
    """The midpoint and the temperature of one logistic curve, which all the tags share."""
    scores, count = scores.ravel(), truth.sum()
    # Platt's softened labels.
    soft = np.where(truth.ravel(), (count + 1) / (count + 2), 1 / (truth.size - count + 2))

    def loss(line: Array) -> tuple[float, Array]:
        logits = line[0] * scores + line[1]
        errors = expit(logits) - soft
        return np.mean(np.logaddexp(0, logits) - soft * logits), np.array(
            [errors @ scores, errors.sum()]
        ) / len(soft)

    bounds = ((LEAST_SLOPE, None), (None, None))
    slope, intercept = minimize(loss, np.array([8.0, -4.0]), jac=True, bounds=bounds, tol=1e-12).x
    return float(-intercept / slope), float(1 / slope)


def median_curve(scores: Array, truth: Array, ends: tuple[float, float], tolerance: float) -> MedianCurve:
    """Through the medians of runs of rows with like scores. A small source only shifts them."""
    runs = np.array_split(
        np.argsort(scores, kind="stable"), np.clip(len(scores) // ROWS_A_KNOT, 1, MOST_KNOTS)
    )
    knots, medians = (np.array([np.median(own[run]) for run in runs]) for own in (scores, truth))
    medians = isotonic_regression(medians).x if len(runs) > 1 else knots + np.median(truth - scores)
    curve = MedianCurve(
        knots, medians, np.ones(len(runs)), ends, tolerance, (float(truth.min()), float(truth.max()))
    )
    gaps = np.abs(curve.guess(scores[:, None], np.zeros(0)).values - truth)
    # One more error, of the tolerance's size, or a run without any would give certainty.
    return replace(curve, errors=np.array([(gaps[run].sum() + tolerance) / (len(run) + 1) for run in runs]))


def _held_out_rows(labels: Array, ranks: Array) -> Array:
    order = np.lexsort((ranks[: len(labels)], labels))
    turn = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    every = max(HELD_OUT_EVERY, len(labels) // MOST_HELD_OUT)
    return order[turn % every == HELD_OUT_EVERY - 1]
