"""The temperature that turns scores into probabilities, from source rows that have not seen their labels."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    DEFAULT_TEMPERATURE,
    HELD_OUT_EVERY,
    MOST_HELD_OUT,
    MOST_INVERTED_ROWS,
)
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.strong import Labelling
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.numerics.solvers import IterativeSolver

CALIBRATION_TOLERANCE = 1e-3


def unadapted_temperature(objective: ClassObjective, search: WeightSearch, ranks: Array) -> float:
    """A source that is small enough leaves out each row in turn."""
    labels = objective.labels[: objective.n_source]
    # The only row of a class leaves nothing to predict it from.
    judged = np.bincount(labels)[labels] > 1
    if len(labels) > MOST_INVERTED_ROWS or np.bincount(labels).max() < HELD_OUT_EVERY:
        return held_out_temperature(objective, search, ranks, None)
    rows = np.arange(len(labels))
    ridge = HeldOutRidge.among(search.solver.kernel, rows, objective.mu / objective.row_weights[rows])
    scores = ridge.predict(objective.targets[rows]) @ objective.contrasts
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
