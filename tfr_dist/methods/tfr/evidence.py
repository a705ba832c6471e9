"""What the rows show without any target label: how far the domains differ, and which labelling suits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfr_dist.kernels.features import Features
from tfr_dist.labels.classes import has_collapsed
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    ALIKE_AUC,
    CLEAR_LEAD,
    CLEARLY_BETTER,
    DISJOINT_VARIANCE,
    FAINT_SPREAD,
    FEW_ROWS,
    LEAST_RECOGNITION,
    LEAST_SPREAD,
    MOST_DISCORD,
    MOST_EXCESS_HOMOPHILY,
    MOST_UNRECOGNISED,
    MOST_VOTE_WEIGHT,
    NOTABLE_CHANGE,
    RENAMING_RECOGNITION,
    SHIFT_ROWS,
    SMOOTHING_STEPS,
    SUPPORT_RAMP,
    TARGET_RIDGE,
    UNLIKE_SPREADS,
    WEAK_HOMOPHILY,
)
from tfr_dist.methods.tfr.strong import Settled
from tfr_dist.numerics.arrays import Array, area_under_curve, centred
from tfr_dist.numerics.graphs import Neighbours, homophily, nearest_in
from tfr_dist.numerics.solvers import KernelOperator


@dataclass(frozen=True)
class Shift:
    scores: Array  # of a sample's rows, each left out in turn
    is_target: Array
    rows: Array  # those of the target, by position in it
    neighbours: Neighbours  # among these

    @classmethod
    def of(cls, kernel: KernelOperator, features: Features, target: Array, n_neighbors: int) -> "Shift":
        """`target` has those of its rows that count, by position among all rows."""
        sides = np.arange(features.layout.n_source), target
        rows = np.sort(np.concatenate([features.sample(side, SHIFT_ROWS) for side in sides]))
        is_target = rows >= features.layout.n_source
        ridge = HeldOutRidge.among(kernel, rows, TARGET_RIDGE)
        scores = ridge.predict(centred(is_target[:, None].astype(float)))[:, 0]
        among = ridge.block[np.ix_(is_target, is_target)]
        distances = among.diagonal() + among.diagonal()[:, None] - 2 * among
        return cls(
            scores, is_target, rows[is_target] - features.layout.n_source, nearest_in(distances, n_neighbors)
        )

    @property
    def _is_telling(self) -> bool:
        return bool(min(np.bincount(self.is_target, minlength=2)) >= FEW_ROWS and self.scores.std())

    @property
    def auc(self) -> float:
        return area_under_curve(self.scores, self.is_target) if self.is_target.any() else 0.5

    @property
    def likeness(self) -> float:
        """1 if the domains can hardly be told apart, and 0 if that is easy.

        Far under chance, their means have been made to coincide, as by scaling each alone, and prove nothing.
        """
        return float(np.interp(max(self.auc, self._is_telling * (1 - self.auc)), ALIKE_AUC, (1, 0)))

    def _homophily(self, labels: Array) -> float:
        return homophily(labels[self.rows], self.neighbours, labels[self.rows])

    def is_unrelated(self, spread: float, labels: Array) -> bool:
        """`spread` is that of the target's scores, as a share of the source's, and `labels` follow from them.

        Each sign alone is common: other templates part two domains, and other subtopics dim the scores.
        """
        if not (self._is_telling and spread < FAINT_SPREAD):
            return False
        explained = max(np.corrcoef(self.scores, self.is_target)[0, 1], 0) ** 2
        return bool(explained >= DISJOINT_VARIANCE and self._homophily(labels) < WEAK_HOMOPHILY)

    def support(self, labels: Array) -> float:
        """From 0 to 1: how fully the target's own groups bear these labels out."""
        return float(np.interp(self._homophily(labels), SUPPORT_RAMP, (0, 1))) if self._is_telling else 0


def unlikeness(scores: Array, neighbours: Mapping[str, Neighbours]) -> Array:
    """From 0 to 1: how far the top scores around each row lie under those that are usual for its class.

    A short document has a low top score too. Those of a class that the source lacks are low together.
    """
    if not neighbours:
        return np.zeros(len(scores))
    tops = pd.Series(scores.max(axis=1))
    level = (tops / np.maximum(tops.groupby(scores.argmax(axis=1)).transform("median"), 1e-9)).to_numpy()
    lists = list(neighbours.values())
    found, others = np.hstack([own.found for own in lists]), np.hstack([own.indices for own in lists])
    others = np.where(found, others, np.arange(len(scores))[:, None])
    for _ in range(SMOOTHING_STEPS):
        level = level[others].mean(axis=1)
    # Only the upper half is sure to be free of such rows.
    middle, upper = np.quantile(level, (0.5, 0.84))
    return np.interp((middle - level) / max(upper - middle, LEAST_SPREAD), UNLIKE_SPREADS, (0, 1))


@dataclass(frozen=True)
class Diagnosis:
    neighbours: Mapping[str, Neighbours]  # within the target, by view
    unadapted: Array  # the target's scores by the source alone
    cautious: Array  # its cautious labels
    source_homophily: float
    source_shares: Array

    def discord(self, labels: Array) -> float:
        """How often neighbours get different labels, where chance is 1. It is never quite 0."""
        agreements = [homophily(labels, lists, labels) for lists in self.neighbours.values()]
        return 1.001 - max(agreements, default=0)

    @cached_property
    def cautious_discord(self) -> float:
        return self.discord(self.cautious)

    @property
    def leaves_room(self) -> bool:
        """Labels that are as smooth as the source's true ones gain nothing by becoming smoother."""
        return len(self.cautious) >= FEW_ROWS and self.cautious_discord > 1 - self.source_homophily

    def recognition(self, labels: Array) -> Array:
        """For each class, the chance that the source scores it higher on a row given it than on another."""
        return np.array([area_under_curve(own, labels == at) for at, own in enumerate(self.unadapted.T)])

    def unrecognised(self, labels: Array) -> float:
        """The share of the changed labels that lie in a group which the source does not know by that name.

        Two clusters need not be two classes. So a group in which the cautious labels do not clearly favour
        its name must be one that the source tells, almost without error, from the class that they offer.
        """
        is_known = self.recognition(labels) >= LEAST_RECOGNITION
        for label in np.unique(labels):
            votes = np.bincount(self.cautious[labels == label], minlength=len(is_known))
            other = np.where(np.arange(len(votes)) == label, -1, votes).argmax()
            # The source's larger class draws the documents that resemble neither, so its votes count less.
            weight = np.clip(self.source_shares[other] / self.source_shares[label], 1, MOST_VOTE_WEIGHT)
            if weight * votes[label] - votes[other] < CLEAR_LEAD * votes.sum():
                rows = (labels == label) | (labels == other)
                lead = self.unadapted[rows, label] - self.unadapted[rows, other]
                is_known[label] = area_under_curve(lead, labels[rows] == label) >= RENAMING_RECOGNITION
        changed = labels[labels != self.cautious]
        return float(np.sum(~is_known[changed]) / max(len(changed), 1))

    def cost(self, place: Settled) -> float:
        """The objective alone favours a collapse into one class, and discord any split into clean groups."""
        labels = place.labelling.labels
        return float(np.log(place.value) + self.discord(labels) - self.recognition(labels)[labels].mean())

    def best_of(self, places: Sequence[Settled]) -> list[Settled]:
        """The best, and then any rival: the most different of those that are close and recognised."""
        places = [own for own in places if not has_collapsed(own.shares, self.source_shares)] or places
        costs = [*map(self.cost, places)]
        # Of those that are close, the earliest start is right most often.
        close = [own for own, cost in zip(places, costs, strict=True) if cost < min(costs) + CLEARLY_BETTER]
        close[1:] = [own for own in close[1:] if self.unrecognised(own.labelling.labels) <= MOST_UNRECOGNISED]
        gaps = np.array([np.mean(own.labelling.labels != close[0].labelling.labels) for own in close])
        return [close[0], close[gaps.argmax()]] if gaps.max() > NOTABLE_CHANGE else close[:1]

    def compare(self, strong: Array) -> "Evidence":
        discord = self.discord(strong)
        return Evidence(
            discord / self.cautious_discord,
            self.unrecognised(strong),
            1 - discord - self.source_homophily,
            int(np.sum(strong != self.cautious)),
            len(strong),
        )


@dataclass(frozen=True)
class Evidence:
    """For the strong labels, against the cautious ones."""

    discord: float  # how often neighbours get different labels, as a multiple of how often they did
    unrecognised: float
    excess_homophily: float  # over that of the source's true classes
    differing_rows: int
    rows: int

    @property
    def is_for_strong(self) -> bool:
        # Groups far cleaner than the source's classes are something else, such as templates.
        are_classes = (
            self.unrecognised <= MOST_UNRECOGNISED and self.excess_homophily <= MOST_EXCESS_HOMOPHILY
        )
        differ = self.differing_rows >= min(FEW_ROWS, NOTABLE_CHANGE * self.rows)
        return are_classes and differ and self.discord <= MOST_DISCORD
