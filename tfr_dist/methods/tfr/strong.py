"""Strong labels: the target's graph, and rounds that draw each class's two domains together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfr_dist.methods.tfr.constants import MARGIN_RAMP, SETTLED_SHARE, SHARE_STRENGTH, STRONG_ROUNDS
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.shares import bias_for_shares, mixture_shares
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array, margins
from tfr_dist.numerics.operators import LowRank
from tfr_dist.numerics.solvers import Solution


@dataclass(frozen=True)
class Labelling:
    labels: Array  # of the target rows
    weights: Array  # how much each counts in its class's mean
    bias: Array


@dataclass(frozen=True)
class Settled:
    """Where the rounds came to rest."""

    labelling: Labelling
    matching: LowRank
    solution: Solution
    history: list[dict[str, Any]]

    @property
    def value(self) -> float:
        return float(self.history[-1]["objective"])


@dataclass(frozen=True)
class StrongRule:
    objective: ClassObjective
    homophily: float
    known_shares: Array | None
    checked: Array  # for each target row, its class or UNKNOWN
    readable: Array  # whether each target row has anything in it

    def settle_twice(self, search: WeightSearch) -> tuple[Settled, Settled]:
        """From labels halfway to matching the domains' means, and from labels without any matching.

        Full matching assumes equal class shares, and with none a small class can be swallowed. So halfway is
        the better start, except on a very lopsided target.
        """
        unmatched = search.solution
        matched = search.solve(self.objective.domain_matching(), unmatched)
        scores = self.objective.target_scores(unmatched)
        halfway = (scores + self.objective.target_scores(matched)) / 2
        return self._settle(search, matched, halfway), self._settle(search, unmatched, scores)

    def label(self, scores: Array) -> Labelling:
        own = scores[self.readable]
        if self.known_shares is not None:
            bias = bias_for_shares(own, self.known_shares)
        else:
            bias = bias_for_shares(own, mixture_shares(own, SHARE_STRENGTH * self.homophily**4), firm=False)
        is_checked = self.checked != UNKNOWN
        labels = np.where(is_checked, self.checked, (scores + bias).argmax(axis=1))
        weights = np.where(is_checked, 1, _sureness(margins(scores + bias), labels))
        return Labelling(labels, weights * self.readable, bias)

    def _settle(self, search: WeightSearch, solution: Solution, scores: Array) -> Settled:
        objective, history, labelling = self.objective, [], self.label(scores)
        for _ in range(STRONG_ROUNDS):
            matching = objective.class_matching(labelling.labels, labelling.weights)
            solution = search.solve(matching, solution)
            previous, labelling = labelling, self.label(objective.target_scores(solution))
            changed = float(np.mean(previous.labels != labelling.labels))
            value = objective.value(matching, solution)
            history.append({"stage": "round", "objective": value, "changed": changed})
            if changed < SETTLED_SHARE:
                break
        return Settled(labelling, matching, solution, history)


def _sureness(margin: Array, labels: Array) -> Array:
    """Rows on the boundary are the likeliest errors, and would drag their class's mean toward it."""
    typical = np.bincount(labels, margin)[labels] / np.bincount(labels)[labels]
    return np.interp((margin + 1e-12) / (typical + 1e-12), MARGIN_RAMP, (0, 1))
