"""Cautious labels: each target row is relabelled from the other rows' labels, and never from its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import softmax

from tfr_dist.methods.tfr.constants import CAUTIOUS_ROUNDS, INTERPOLATION_RIDGE, MOST_TARGET_SAY, TARGET_RIDGE
from tfr_dist.methods.tfr.shares import bias_for_shares
from tfr_dist.numerics.arrays import UNKNOWN, Array, centred
from tfr_dist.numerics.operators import KernelOperator
from tfr_dist.numerics.solvers import Solution


@dataclass(frozen=True)
class HeldOutRidge:
    """Ridge regression among a few rows, in which none sees its own value."""

    block: Array  # their kernel, centred
    ridges: Array | float

    @classmethod
    def among(cls, kernel: KernelOperator, rows: Array, ridges: Array | float) -> "HeldOutRidge":
        block = kernel.block(rows).astype(np.float64)
        block -= block.mean(axis=0)
        block -= block.mean(axis=1, keepdims=True)
        return cls(block, ridges)

    def _system(self, ridges: Array | float) -> Array:
        """With the intercept."""
        system = self.block + 1
        system[np.diag_indices_from(system)] += ridges
        return system

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(linalg.inv(self._system(self.ridges).T, overwrite_a=True, check_finite=False))

    def predict(self, values: Array) -> Array:
        return values - self._inverse @ values / self._inverse.diagonal()[:, None]

    def coefficients_for(self, values: Array) -> Array:
        """Of the map that gives these rows these values, less their mean, as nearly as the kernel can."""
        system = self._system(INTERPOLATION_RIDGE).T
        return centred(linalg.solve(system, centred(values), overwrite_a=True, check_finite=False))


@dataclass(frozen=True)
class CautiousRule:
    kernel: KernelOperator
    rows: Array  # a sample of the target, by position among all rows
    checked: Array  # for each of them, its class or UNKNOWN
    temperature: float
    known_shares: Array | None
    copies: Array | int = 1  # of each row, which count in those shares

    @cached_property
    def ridge(self) -> HeldOutRidge:
        return HeldOutRidge.among(self.kernel, self.rows, TARGET_RIDGE)

    def adapt(self, unadapted: Solution) -> tuple[Solution, list[float]]:
        """Half what the source says of a row, and half what the rest of the target does.

        With the share of the labels that each round changed.
        """
        start = unadapted.scores[self.rows]
        scores, own, changed = start, centred(start), []
        # Rows that cannot foretell one another, as in a tiny target, get less say.
        say = np.clip(np.vdot(self._told(start, own), own) / (np.vdot(own, own) or 1), 0, MOST_TARGET_SAY)
        for _ in range(CAUTIOUS_ROUNDS):
            told = self._told(scores, own)
            previous, scores = scores, start + say * (told - own)
            changed.append(float(np.mean(previous.argmax(axis=1) != scores.argmax(axis=1))))
        coefficients = np.zeros(unadapted.coefficients.shape)
        coefficients[self.rows] = self.ridge.coefficients_for(told)
        added = self.kernel.times(coefficients)
        level = start.mean(axis=0) - added[self.rows].mean(axis=0)
        # The kernel is centred, so what all coefficients share moves the intercept alone.
        coefficients += level / len(coefficients)
        return Solution(
            (1 - say) * unadapted.coefficients + say * coefficients,
            (1 - say) * unadapted.scores + say * (added + level),
        ), changed

    def _told(self, scores: Array, like: Array) -> Array:
        """What the other rows say of each row, centred, and as spread out as `like`.

        Class by class, or the common classes would drown the rare ones.
        """
        told = centred(self.ridge.predict(self._soft_labels(scores)))
        spreads = np.linalg.norm(told, axis=0)
        told *= np.linalg.norm(like, axis=0) / np.where(spreads, spreads, 1)
        return told - told.mean(axis=1, keepdims=True)

    def _soft_labels(self, scores: Array) -> Array:
        if self.known_shares is not None:
            scores = scores + bias_for_shares(np.repeat(scores, self.copies, axis=0), self.known_shares)
        labels, is_checked = softmax(scores / self.temperature, axis=1), self.checked != UNKNOWN
        labels[is_checked] = np.eye(scores.shape[1])[self.checked[is_checked]]
        return labels - 1 / scores.shape[1]
