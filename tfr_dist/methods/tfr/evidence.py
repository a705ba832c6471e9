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
class _Merit:
    place: Settled
    log_objective: float
    discord: float
    recognition: float
    share_gap: float  # from the source's shares

    @property
    def cost(self) -> float:
        """The objective alone favours a collapse into one class, and discord any split into clean groups."""
        return self.log_objective + self.discord - self.recognition

    def displaces(self, earlier: "_Merit") -> bool:
        """An earlier start is right more often, so it keeps a close call in which anything trades off."""
        fits_better = self.log_objective < earlier.log_objective and self.discord < earlier.discord
        # Leaning further to one class lowers both, and proves nothing.
        needs_margin = not fits_better or self.share_gap > earlier.share_gap
        return self.cost < earlier.cost - (CLEARLY_BETTER if needs_margin else 0)

    def rivals(self, best: "_Merit") -> bool:
        """A small group against the rest can beat the true classes on cost, but not on their shares."""
        fits_as_well = self.log_objective < best.log_objective + CLEARLY_BETTER
        is_cleaner = self.discord <= MOST_DISCORD * best.discord
        is_likelier = self.share_gap < best.share_gap and (fits_as_well or is_cleaner)
        return is_likelier or self.cost < best.cost + CLEARLY_BETTER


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
        """With the labels of its rivals, which are not clearly worse."""
        merits = [self._merit(place, source_shares) for place in places]
        best, *later = [own for own in merits if not has_collapsed(own.place.shares, source_shares)] or merits
        for merit in later:
            if merit.displaces(best):
                best = merit
        rivals = [own.place.labelling.labels for own in merits if own is not best and own.rivals(best)]
        return best.place, rivals

    def _merit(self, place: Settled, source_shares: Array) -> _Merit:
        labels = place.labelling.labels
        return _Merit(
            place,
            float(np.log(place.value)),
            self.discord(labels),
            float(self.recognition(labels)[labels].mean()),
            float(np.abs(place.shares - source_shares).sum()),
        )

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
