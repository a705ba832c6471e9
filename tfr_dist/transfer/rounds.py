"""The labelling rounds: match class means on the current labels, solve, and label again."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.numerics.solvers import Solution
from tfr_dist.transfer.shares import bias_for_shares
from tfr_dist.transfer.weights import WeightSearch

MAX_ROUNDS = 10
SETTLED_SHARE = 0.001


@dataclass(frozen=True)
class Labelling:
    labels: Array  # of the target rows
    bias: Array


def label_target(search: WeightSearch, scores: Array, shares: Array | None) -> Labelling:
    objective = search.objective
    class_scores = scores[objective.n_source :] @ objective.contrasts
    bias = bias_for_shares(class_scores, shares)
    return Labelling((class_scores + bias).argmax(axis=1), bias)


def run_rounds(search: WeightSearch, shares: Array | None) -> None:
    """Takes `search` from its solution without mean matching to the last round's."""
    objective = search.objective
    solution: Solution = search.solve(objective.domain_matching(), search.solution)
    # The full MMD assumes equal class shares, and with none a small class can be swallowed: start halfway.
    labels = label_target(search, (solution.scores + search.solution.scores) / 2, shares).labels
    for _ in range(MAX_ROUNDS):
        matching = objective.class_matching(labels)
        solution = search.solve(matching, solution)
        previous, labels = labels, label_target(search, solution.scores, shares).labels
        changed = float(np.mean(previous != labels))
        search.history.append(
            {"stage": "round", "objective": objective.value(matching, solution), "changed": changed}
        )
        if changed < SETTLED_SHARE:
            break
    search.move_to(matching, solution)
