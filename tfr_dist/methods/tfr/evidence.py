"""What the target itself says for or against a labelling. None of it needs a target label."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from tfr_dist.methods.tfr.constants import (
    CLEARLY_LOWER,
    LEAST_RECOGNITION,
    MOST_DISCORD,
    MOST_HOMOPHILY_LOST,
    MOST_UNRECOGNISED,
)
from tfr_dist.methods.tfr.strong import Settled
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.graphs import Neighbours, homophily


@dataclass(frozen=True)
class Evidence:
    """For the strong labels, against the cautious ones."""

    discord: float  # how often neighbours get different labels, as a multiple of how often they did
    unrecognised: float  # the share of rows that lie in a group which the source does not know by that name

    @property
    def is_for_strong(self) -> bool:
        return self.discord <= MOST_DISCORD and self.unrecognised <= MOST_UNRECOGNISED


@dataclass(frozen=True)
class Witness:
    neighbours: Mapping[str, Neighbours]  # within the target, by view
    unadapted: Array  # the target's scores by the source alone

    def homophily(self, labels: Array) -> float:
        return max((homophily(labels, lists, labels) for lists in self.neighbours.values()), default=0)

    def recognition(self, labels: Array) -> Array:
        """For each class, the chance that the source scores it higher on a row given it than on another."""
        counts = np.bincount(labels, minlength=self.unadapted.shape[1])
        ranks = rankdata(self.unadapted, axis=0)[np.arange(len(labels)), labels]
        wins = np.bincount(labels, ranks, len(counts)) - counts * (counts + 1) / 2
        return wins / np.maximum(counts * (len(labels) - counts), 1)

    def better_of(self, usual: Settled, other: Settled) -> Settled:
        """The objective alone would favour labels that have collapsed into one class."""
        lost = self.homophily(usual.labelling.labels) - self.homophily(other.labelling.labels)
        return other if other.value < CLEARLY_LOWER * usual.value and lost < MOST_HOMOPHILY_LOST else usual

    def compare(self, strong: Array, cautious: Array) -> Evidence:
        discord = (1 - self.homophily(strong) + 1e-3) / (1 - self.homophily(cautious) + 1e-3)
        return Evidence(discord, float(np.mean(self.recognition(strong)[strong] < LEAST_RECOGNITION)))
