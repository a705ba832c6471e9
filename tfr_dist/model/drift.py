"""Whether new rows are like those that a model was made for. docs/explanation/audits.md has the test."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import chdtri

from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import Similarity
from tfr_dist.labels.base import Guesses
from tfr_dist.numerics.arrays import Array, squared_norms

SKETCH_WIDTH, PAIRED_ROWS = 1024, 64
FALSE_ALARMS = 0.001  # for each view
# Squared distances between two means that matter, as shares of the rows' variance: in a view, and in guesses.
LEAST_DISTANCE, LEAST_MIX_DISTANCE = 0.002, 0.03
FEWEST_ROWS = 20

# A profile's columns, before those of the sketch.
ROWS, SQUARES, LENGTH_SHIFT, PAIRS, OVERLAPS, SKETCH = range(6)


@dataclass(frozen=True)
class Profile:
    """Sums over some rows, with a row for each view. Those of two sets of rows add up."""

    sums: Array

    @classmethod
    def of(cls, views: Views) -> Self:
        """Without empty rows and copies, which a fit leaves out too."""
        marks = np.transpose([rows @ _hashes(rows.shape[1])[1] for rows in views.values()])
        kept = np.sort(np.unique(marks, axis=0, return_index=True)[1])
        kept = kept[np.any([squared_norms(rows)[kept] > 0 for rows in views.values()], axis=0)]
        return cls(np.array([_sums(rows[kept].astype(np.float64)) for rows in views.values()]))

    @classmethod
    def of_guesses(cls, guesses: Guesses) -> Self:
        """Copies count here, since each is routed."""
        expected = guesses.expected()
        return cls(_sums(expected[:, None] if expected.ndim == 1 else expected)[None])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums)

    def differs_from(self, other: Self, least: float) -> bool:
        """In any view, by more than chance would have it, and by `least` more."""
        return any(_differ(*pair, least) for pair in zip(self.sums, other.sums, strict=True))


@lru_cache(maxsize=8)
def _hashes(width: int) -> tuple[Array, Array]:
    """For each column, its place in a sketch and a random weight. No version of NumPy changes them."""
    mixed = np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    places = np.arange(width) if width <= SKETCH_WIDTH else mixed >> np.uint64(40)
    return places.astype(int) % SKETCH_WIDTH, (mixed >> np.uint64(8) & np.uint64(2**31 - 1)) / 2**30 - 1


def _sums(rows: Any) -> Array:
    sums, count = np.zeros(SKETCH + SKETCH_WIDTH), rows.shape[0]
    places, weights = _hashes(rows.shape[1])
    total = np.asarray(rows.sum(axis=0)).ravel()
    sums[SKETCH:] = np.bincount(places, np.copysign(1, weights) * total, SKETCH_WIDTH)
    # The sketch misjudges the mean's length, and the variance must not take on that error.
    sums[LENGTH_SHIFT] = (sums[SKETCH:] @ sums[SKETCH:] - total @ total) / max(count, 1)
    sums[ROWS], sums[SQUARES] = count, squared_norms(rows).sum()
    if count >= FEWEST_ROWS:
        few = {"": rows[np.linspace(0, count - 1, min(count, PAIRED_ROWS)).astype(int)]}
        pairs = Similarity.within({"": rows}).among(few)[np.triu_indices(min(count, PAIRED_ROWS), 1)]
        sums[PAIRS], sums[OVERLAPS] = len(pairs), pairs @ pairs
    return sums


def _differ(one: Array, other: Array, least: float) -> bool:
    both, sizes = one + other, np.array([one[ROWS], other[ROWS]])
    if sizes.min() < FEWEST_ROWS:
        return False
    means = np.array([one[SKETCH:], other[SKETCH:]]) / sizes[:, None]
    variance = (both[SQUARES] + both[LENGTH_SHIFT] - sizes @ np.square(means).sum(axis=1)) / sizes.sum()
    distance, by_chance = np.square(means[0] - means[1]).sum(), np.sum(1 / sizes)
    # The more alike two rows are, the fewer directions the means can differ in.
    freedom = 1 / (both[OVERLAPS] / max(both[PAIRS], 1) + 1 / SKETCH_WIDTH)
    least = max(by_chance * chdtri(freedom, FALSE_ALARMS) / freedom, by_chance + least)
    return bool(distance > least * max(variance, 1e-9 * both[SQUARES] / sizes.sum()))
