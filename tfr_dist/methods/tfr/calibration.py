"""What scores mean, judged on source rows that have not seen their labels."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression, minimize, minimize_scalar
from scipy.special import expit, log_softmax

from tfr_dist.methods.heads import MedianCurve
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    DEFAULT_TEMPERATURE,
    HELD_OUT_EVERY,
    MOST_HELD_OUT,
    MOST_INVERTED_ROWS,
    MOST_KNOTS,
    ROWS_A_KNOT,
)
from tfr_dist.methods.tfr.objective import ClassObjective, Objective
from tfr_dist.methods.tfr.strong import Labelling
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.numerics.solvers import IterativeSolver

CALIBRATION_TOLERANCE = 1e-3
LEAST_SLOPE = 0.1


def unadapted_temperature(objective: ClassObjective, search: WeightSearch, ranks: Array) -> float:
    """A source that is small enough leaves out each row in turn."""
    labels = objective.labels[: objective.n_source]
    # The only row of a class leaves nothing to predict it from.
    judged = np.bincount(labels)[labels] > 1
    if len(labels) > MOST_INVERTED_ROWS or np.bincount(labels).max() < HELD_OUT_EVERY:
        return held_out_temperature(objective, search, ranks, None)
    scores = held_out_scores(objective, search, ranks)[1] @ objective.contrasts
    return _best_temperature(scores[judged], labels[judged])


def held_out_temperature(
    objective: ClassObjective, search: WeightSearch, ranks: Array, matched: Labelling | None
) -> float:
    """One more solve, without a fifth of each class."""
    held_out = _held_out_rows(objective.labels[: objective.n_source], ranks)
    if len(held_out) < objective.n_classes:
        return DEFAULT_TEMPERATURE
    labels = objective.labels.copy()
    labels[held_out] = UNKNOWN
    reduced = objective.with_labels(labels)
    solver = IterativeSolver(
        search.solver.kernel, reduced.sparse_part, reduced.mu, CALIBRATION_TOLERANCE, search.shortfalls
    )
    matching = reduced.class_matching(matched.labels, matched.weights) if matched else reduced.no_matching()
    solution = solver.solve(reduced.rhs, matching)
    return _best_temperature(solution.scores[held_out] @ objective.contrasts, objective.labels[held_out])


def held_out_scores(objective: Objective, search: WeightSearch, ranks: Array) -> tuple[Array, Array]:
    """Source rows, and their scores. A source that is small enough leaves out each row in turn."""
    rows, kernel = np.arange(objective.n_source), search.solver.kernel
    if len(rows) <= MOST_INVERTED_ROWS:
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


def _best_temperature(scores: Array, labels: Array) -> float:
    count, n_classes = scores.shape
    # As in Platt scaling, the labels are softened, or a source without errors would give certainty.
    soft_labels = (count * np.eye(n_classes)[labels] + 1) / (count + n_classes)
    weights = 1 / np.bincount(labels)[labels]

    def loss(log_temperature: float) -> float:
        return -float(
            weights @ (soft_labels * log_softmax(scores / np.exp(log_temperature), axis=1)).sum(axis=1)
        )

    return float(np.exp(minimize_scalar(loss, bounds=(-10, 3), method="bounded").x))
