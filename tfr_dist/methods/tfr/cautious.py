"""Cautious labels: each target row is relabelled from the other rows' labels, and never from its own."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from tfr_dist.methods.tfr.constants import (
    CAUTIOUS_ROUNDS,
    HALVED_ROUNDS,
    INTERPOLATION_RIDGE,
    MOST_INVERTED_ROWS,
    MOST_TARGET_SAY,
    TARGET_RIDGE,
)
from tfr_dist.methods.tfr.shares import bias_for_shares
from tfr_dist.numerics.arrays import UNKNOWN, Array, centred
from tfr_dist.numerics.operators import KernelOperator, LowRank
from tfr_dist.numerics.solvers import IterativeSolver, Solution

HALVED_TOLERANCE = 1e-2  # a share of the objective at zero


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
class HalvedRidge:
    """Ridge regression among any number of rows, in which each half is predicted from the other.

    A row's values sum to zero, so contrasts carry them in one column fewer.
    """

    kernel: KernelOperator
    rows: Array
    ranks: Array  # of all the kernel's rows
    _latest: dict[int, Solution] = field(default_factory=dict)  # where each half's next solve starts

    def predict(self, values: Array) -> Array:
        halves = np.argsort(np.argsort(self.ranks[self.rows])) % 2
        contrasts = linalg.helmert(values.shape[1])
        values, told = values @ contrasts.T, np.empty((len(values), len(contrasts)))
        for half in (0, 1):
            own = halves == half
            self._latest[half] = self._fit(self.rows[~own], values[~own], self._latest.get(half))
            told[own] = self._latest[half].scores[self.rows[own]]
        return told @ contrasts

    def coefficients_for(self, values: Array) -> Array:
        """The values are smooth already, so the ridge does little but shrink them, which is undone."""
        contrasts = linalg.helmert(values.shape[1])
        values = centred(values) @ contrasts.T
        fitted = self._fit(self.rows, values, None)
        gain = np.linalg.norm(values) / (np.linalg.norm(fitted.scores[self.rows]) or 1)
        return centred(gain * fitted.coefficients[self.rows]) @ contrasts

    def _fit(self, rows: Array, values: Array, start: Solution | None) -> Solution:
        size = len(self.ranks)
        weights, rhs = np.zeros(size), np.zeros((size, values.shape[1]))
        weights[rows], rhs[rows] = 1, values
        tolerance = HALVED_TOLERANCE * float(np.vdot(values, values))
        solver = IterativeSolver(self.kernel, sparse.diags_array(weights).tocsr(), TARGET_RIDGE, tolerance)
        return solver.solve(rhs, LowRank.zero(size), start)


@dataclass(frozen=True)
class CautiousRule:
    kernel: KernelOperator
    ranks: Array  # of all rows: an order that their contents fix
    rows: Array  # the target's, by position among all rows
    checked: Array  # for each of them, its class or UNKNOWN
    temperature: float
    known_shares: Array | None
    copies: Array | int = 1  # of each row, which count in those shares

    @cached_property
    def ridge(self) -> HeldOutRidge | HalvedRidge:
        if len(self.rows) > MOST_INVERTED_ROWS:
            return HalvedRidge(self.kernel, self.rows, self.ranks)
        return HeldOutRidge.among(self.kernel, self.rows, TARGET_RIDGE)

    def adapt(self, unadapted: Solution) -> tuple[Solution, list[float]]:
        """Half what the source says of a row, and half what the rest of the target does.

        With the share of the labels that each round changed.
        """
        start = unadapted.scores[self.rows]
        scores, own, changed = start, centred(start), []
        told = self._told(start, own)
        # Rows that cannot foretell one another, as in a tiny target, get less say.
        say = np.clip(np.vdot(told, own) / (np.vdot(own, own) or 1), 0, MOST_TARGET_SAY)
        for turn in range(HALVED_ROUNDS if isinstance(self.ridge, HalvedRidge) else CAUTIOUS_ROUNDS):
            if turn > 0:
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
