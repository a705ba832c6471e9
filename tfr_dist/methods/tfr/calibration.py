"""The temperature that turns class scores into probabilities, fitted on held-out source rows."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from tfr_dist.methods.tfr.labelling import Labelling
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.numerics.solvers import IterativeSolver

HELD_OUT_EVERY = 5
MOST_HELD_OUT = 2000
SOLVER_TOLERANCE = 1e-3
# For a source too small to spare any row.
DEFAULT_TEMPERATURE = 0.25


def fit_temperature(
    objective: ClassObjective, search: WeightSearch, labelling: Labelling, ranks: Array
) -> float:
    """One more solve, without a fifth of each class, gives scores that have not seen their labels."""
    held_out = _held_out_rows(objective.labels[: objective.n_source], ranks)
    if len(held_out) < objective.n_classes:
        return DEFAULT_TEMPERATURE
    labels = objective.labels.copy()
    labels[held_out] = UNKNOWN
    reduced = objective.with_labels(labels)
    solver = IterativeSolver(
        search.solver.kernel, reduced.sparse_part, reduced.mu, SOLVER_TOLERANCE, search.shortfalls
    )
    solution = solver.solve(reduced.rhs, reduced.class_matching(labelling.labels, labelling.weights))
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
