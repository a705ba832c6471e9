"""Strong labels: the target's graph, and rounds that draw each class's two domains together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfr_dist.methods.tfr.constants import (
    HOMOPHILY_POWER,
    MARGIN_RAMP,
    RARE_SHARE,
    SAME_PLACE,
    SETTLED_SHARE,
    SHARE_STRENGTH,
    STRONG_ROUNDS,
    TRIAL_ROUNDS,
)
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.shares import bias_for_shares, mixture_shares
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import Array, margins
from tfr_dist.numerics.solvers import LowRank, Solution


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

    @property
    def shares(self) -> Array:
        labelling = self.labelling
        return np.bincount(labelling.labels, minlength=len(labelling.bias)) / len(labelling.labels)


@dataclass(frozen=True)
class StrongRule:
    objective: ClassObjective
    homophily: float
    known_shares: Array | None
    readable: Array  # whether each target row has anything in it
    copies: Array | int = 1  # known shares describe the user's file, where these count

    def settle(self, search: WeightSearch, is_futile: Callable[[Array], bool]) -> list[Settled]:
        """The different resting places of a few starts: half, none and all of matching the domains' means.

        Full matching assumes equal class shares, and with none a small class can be swallowed. So halfway is
        the best start on most targets, and comes first. Of two classes, each is also tried as the rare one.

        All ends early if `is_futile` holds for the labels that the first start's trial rounds give.
        """
        unmatched = search.solution
        matched = search.solve(self.objective.domain_matching(), unmatched)
        none, full = map(self.objective.target_scores, (unmatched, matched))
        half = (none + full) / 2
        starts = [(matched, self.label(half)), (unmatched, self.label(none)), (matched, self.label(full))]
        if self.objective.n_classes == 2 and self.known_shares is None:
            for share in (RARE_SHARE, 1 - RARE_SHARE):
                starts.append(
                    (matched, replace(self, known_shares=np.array([share, 1 - share]), copies=1).label(half))
                )
        for place in self._rounds(search, *starts[0]):
            if len(place.history) == TRIAL_ROUNDS and is_futile(place.labelling.labels):
                return [place]
        places = [place]
        for solution, labelling in starts[1:]:
            if _is_near(labelling, places):
                continue
            for place in self._rounds(search, solution, labelling):
                if _is_near(place.labelling, places):
                    break
            else:
                places.append(place)
        return places

    def label(self, scores: Array) -> Labelling:
        own = scores[self.readable]
        if self.known_shares is not None:
            bias = bias_for_shares(np.repeat(scores, self.copies * self.readable, axis=0), self.known_shares)
        else:
            bias = bias_for_shares(
                own, mixture_shares(own, SHARE_STRENGTH * self.homophily**HOMOPHILY_POWER), firm=False
            )
        labels = (scores + bias).argmax(axis=1)
        return Labelling(labels, _sureness(margins(scores + bias), labels) * self.readable, bias)

    def _rounds(self, search: WeightSearch, solution: Solution, labelling: Labelling) -> Iterator[Settled]:
        """Where each round leads."""
        objective, history = self.objective, []
        for _ in range(STRONG_ROUNDS):
            matching = objective.class_matching(labelling.labels, labelling.weights)
            solution = search.solve(matching, solution)
            previous, labelling = labelling, self.label(objective.target_scores(solution))
            changed = float(np.mean(previous.labels != labelling.labels))
            value = objective.value(matching, solution)
            history.append({"stage": "round", "objective": value, "changed": changed})
            yield Settled(labelling, matching, solution, [*history])
            if changed < SETTLED_SHARE:
                return


def _is_near(labelling: Labelling, places: list[Settled]) -> bool:
    return any(np.mean(place.labelling.labels != labelling.labels) < SAME_PLACE for place in places)


def _sureness(margin: Array, labels: Array) -> Array:
    """Rows on the boundary are the likeliest errors, and would drag their class's mean toward it."""
    typical = np.bincount(labels, margin)[labels] / np.bincount(labels)[labels]
    return np.interp((margin + 1e-12) / (typical + 1e-12), MARGIN_RAMP, (0, 1))
