"""What the target itself says for or against a labelling. None of it needs a target label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from tfr_dist.methods.pipeline import has_collapsed
from tfr_dist.methods.tfr.constants import (
    CLEARLY_BETTER,
    FEW_ROWS,
    LEAST_RECOGNITION,
    LEAST_SPREAD,
    MOST_DISCORD,
    MOST_EXCESS_HOMOPHILY,
    MOST_UNRECOGNISED,
    NOTABLE_CHANGE,
    SMOOTHING_STEPS,
    UNLIKE_SPREADS,
)
from tfr_dist.methods.tfr.strong import Settled
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.graphs import Neighbours, homophily


@dataclass(frozen=True)
class Evidence:
    """For the strong labels, against the cautious ones."""

    discord: float  # how often neighbours get different labels, as a multiple of how often they did
    unrecognised: float  # the share of rows that lie in a group which the source does not know by that name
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
        return self.rows >= FEW_ROWS and are_classes and differ and self.discord <= MOST_DISCORD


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
class Witness:
    neighbours: Mapping[str, Neighbours]  # within the target, by view
    unadapted: Array  # the target's scores by the source alone
    source_homophily: float

    def discord(self, labels: Array) -> float:
        """How often neighbours get different labels, where chance is 1. It is never quite 0."""
        agreements = [homophily(labels, lists, labels) for lists in self.neighbours.values()]
        return 1.001 - max(agreements, default=0)

    def recognition(self, labels: Array) -> Array:
        """For each class, the chance that the source scores it higher on a row given it than on another."""
        counts = np.bincount(labels, minlength=self.unadapted.shape[1])
        ranks = rankdata(self.unadapted, axis=0)[np.arange(len(labels)), labels]
        wins = np.bincount(labels, ranks, len(counts)) - counts * (counts + 1) / 2
        return wins / np.maximum(counts * (len(labels) - counts), 1)

    def best_of(self, places: Sequence[Settled], source_shares: Array) -> tuple[Settled, list[Array]]:
        """With the labels of its rivals, which are not clearly worse. A later place must clearly win."""
        judged = [(place, self._cost(place)) for place in places]
        sound = [(place, cost) for place, cost in judged if not has_collapsed(place.shares, source_shares)]
        (best, least), *later = sound or judged
        for place, cost in later:
            if cost < least - CLEARLY_BETTER:
                best, least = place, cost

        def is_rival(place: Settled, cost: float) -> bool:
            # One clean subtopic against the rest can beat the true classes on all but their shares.
            gaps = [np.abs(own.shares - source_shares).sum() for own in (place, best)]
            is_likelier = gaps[0] < gaps[1] and np.log(place.value / best.value) < CLEARLY_BETTER
            return place is not best and (is_likelier or cost < least + CLEARLY_BETTER)

        return best, [place.labelling.labels for place, cost in judged if is_rival(place, cost)]

    def _cost(self, place: Settled) -> float:
        """The objective alone favours a collapse into one class, and discord any split into clean groups."""
        labels = place.labelling.labels
        return float(np.log(place.value) + self.discord(labels) - self.recognition(labels)[labels].mean())

    def compare(self, strong: Array, cautious: Array) -> Evidence:
        unrecognised = float(np.mean(self.recognition(strong)[strong] < LEAST_RECOGNITION))
        discord, differing = self.discord(strong), int(np.sum(strong != cautious))
        return Evidence(
            discord / self.discord(cautious),
            unrecognised,
            1 - discord - self.source_homophily,
            differing,
            len(strong),
        )
