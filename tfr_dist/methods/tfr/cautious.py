"""Cautious labels: each target row is relabelled from the other rows' labels, and never from its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from tfr_dist.methods.tfr.constants import (
    CAUTIOUS_ROUNDS,
    HALVED_ROUNDS,
    INTERPOLATION_RIDGE,
    MOST_TARGET_SAY,
    SAY_BY_CORRELATION,
    TARGET_RIDGE,
)
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.numerics.solvers import (
    IterativeSolver,
    KernelOperator,
    LowRank,
    Solution,
    column_dots,
    ratio,
    shifted,
    solution_of,
    thin_product,
)

HALVED_TOLERANCE = 1e-2  # a share of the objective at zero


@dataclass(frozen=True)
class HeldOutRidge:
    """Ridge regression among a few rows, in which none sees its own value."""

    block: Array  # their kernel, centred. A finer precision than its own would only resolve its rounding
    ridges: Array | float

    @classmethod
    def among(cls, kernel: KernelOperator, rows: Array, ridges: Array | float) -> "HeldOutRidge":
        block = kernel.block(rows)
        for axis in (0, 1):
            block -= block.mean(axis, np.float64, keepdims=True).astype(block.dtype)
        return cls(block, ridges)

    def _system(self, ridges: Array | float) -> Array:
        """With the intercept. The transpose is in LAPACK's order, so it is worked on in place."""
        system = self.block + 1
        system[np.diag_indices_from(system)] += ridges
        return system.T

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        """As L and R in L R', since few of its entries are needed."""
        factorise, invert = linalg.get_lapack_funcs(("potrf", "trtri"), (self.block,))
        factor, failed = factorise(self._system(self.ridges), lower=True, overwrite_a=True)
        if failed:  # a kernel of the user's may be indefinite, and so may rounding under a tiny ridge
            return linalg.inv(self._system(self.ridges), check_finite=False), np.eye(len(factor))
        root = invert(factor, lower=True, overwrite_c=True)[0].T
        return root, root

    def _solved(self, values: Array) -> Array:
        left, right = self._inverse
        return thin_product(left, thin_product(right.T, values)).astype(np.float64)

    def predict(self, values: Array) -> Array:
        left, right = self._inverse
        return values - self._solved(values) / column_dots(left.T, right.T)[:, None]

    def predict_by_folds(self, values: Array, folds: Array) -> Array:
        """No row sees the values of its fold."""
        errors, (left, right) = self._solved(values), self._inverse
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            errors[rows] = np.linalg.solve(left[rows] @ right[rows].T, errors[rows])
        return values - errors

    def coefficients_for(self, values: Array) -> Array:
        """Of the map that gives these rows these values, less their mean, as nearly as the kernel can."""
        factors = linalg.lu_factor(self._system(INTERPOLATION_RIDGE), overwrite_a=True, check_finite=False)
        solved = linalg.lu_solve(factors, centred(values).astype(self.block.dtype), check_finite=False)
        return centred(solved.astype(np.float64))


@dataclass(frozen=True)
class HalvedRidge:
    """Ridge regression among any number of rows, in which each half is predicted from the other."""

    kernel: KernelOperator
    rows: Array
    ranks: Array  # of all the kernel's rows
    basis: Array  # orthonormal rows that span the values: those of classes need one fewer
    shortfalls: list[float]
    _latest: dict[int, Solution] = field(default_factory=dict)  # where each half's next solve starts

    def predict(self, values: Array) -> Array:
        halves = np.argsort(np.argsort(self.ranks[self.rows])) % 2
        values, told = values @ self.basis.T, np.empty((len(values), len(self.basis)))
        for half in (0, 1):
            own = halves == half
            self._latest[half] = self._fit(self.rows[~own], values[~own], self._latest.get(half))
            told[own] = self._latest[half].scores[self.rows[own]]
        return told @ self.basis

    def map_to(self, values: Array, mean: Array) -> Solution:
        """The values are smooth already, so the ridge does little but shrink them, which is undone."""
        values = centred(values) @ self.basis.T
        fitted = self._fit(self.rows, values, None)
        back = self.basis * np.linalg.norm(values) / (np.linalg.norm(fitted.scores[self.rows]) or 1)
        scores = fitted.scores @ back
        return shifted(
            self.kernel, Solution(fitted.coefficients @ back, scores), mean - scores[self.rows].mean(axis=0)
        )

    def _fit(self, rows: Array, values: Array, start: Solution | None) -> Solution:
        size = len(self.ranks)
        weights, rhs = np.zeros(size), np.zeros((size, values.shape[1]))
        weights[rows], rhs[rows] = 1, values
        tolerance, loss = (
            HALVED_TOLERANCE * float(np.vdot(values, values)),
            sparse.diags_array(weights).tocsr(),
        )
        solver = IterativeSolver(self.kernel, loss, TARGET_RIDGE, tolerance, self.shortfalls)
        return solver.solve(rhs, LowRank.zero(size), start)


@dataclass(frozen=True)
class CautiousRule:
    kernel: KernelOperator
    ranks: Array  # of all rows: an order that their contents fix
    rows: Array  # the target's, by position among all rows
    beliefs: Callable[[Array], Array]  # from their scores, the labels that they teach one another
    basis: Array  # as HalvedRidge has it
    shortfalls: list[float]
    held_out: str  # as the plan has it
    boldness: float = 1  # a factor on the target's say

    @cached_property
    def ridge(self) -> HeldOutRidge | HalvedRidge:
        if self.held_out == "parts":
            return HalvedRidge(self.kernel, self.rows, self.ranks, self.basis, self.shortfalls)
        return HeldOutRidge.among(self.kernel, self.rows, TARGET_RIDGE)

    def adapt(
        self, unadapted: Solution, differ: Callable[[Array, Array], Array]
    ) -> tuple[Solution, list[float]]:
        """A blend of what the source says of a row, and what the rest of the target does.

        With the share of the labels that each round changed, as `differ` judges from their scores.
        """
        start = unadapted.scores[self.rows]
        scores, own, changed = start, centred(start), []
        told = self._told(start, own)
        # A class that the rows cannot predict for one another, such as a rare one, keeps the source's scores.
        say = self.boldness * np.clip(
            SAY_BY_CORRELATION * ratio(column_dots(told, own), column_dots(own, own)), 0, MOST_TARGET_SAY
        )
        # Class scores sum to zero, and must still when each has its own part of the blend.
        blend = np.diag(say) @ self.basis.T @ self.basis
        for turn in range(HALVED_ROUNDS if isinstance(self.ridge, HalvedRidge) else CAUTIOUS_ROUNDS):
            if turn > 0:
                told = self._told(scores, own)
            previous, scores = scores, start + (told - own) @ blend
            changed.append(float(np.mean(differ(previous, scores))))
        added = self._map_to(told, start.mean(axis=0))
        return Solution(
            unadapted.coefficients + (added.coefficients - unadapted.coefficients) @ blend,
            unadapted.scores + (added.scores - unadapted.scores) @ blend,
        ), changed

    def _map_to(self, values: Array, mean: Array) -> Solution:
        """It gives the target's rows these centred values, about this mean."""
        if isinstance(self.ridge, HalvedRidge):
            return self.ridge.map_to(values, mean)
        coefficients = np.zeros((len(self.ranks), values.shape[1]))
        coefficients[self.rows] = self.ridge.coefficients_for(values)
        solution = solution_of(self.kernel, coefficients)
        return shifted(self.kernel, solution, mean - solution.scores[self.rows].mean(axis=0))

    def _told(self, scores: Array, like: Array) -> Array:
        """What the other rows say of each row, centred, and as spread out as `like`.

        Class by class, or the common classes would drown the rare ones.
        """
        told = centred(self.ridge.predict(self.beliefs(scores)))
        spreads = np.linalg.norm(told, axis=0)
        told *= np.linalg.norm(like, axis=0) / np.where(spreads, spreads, 1)
        return told @ self.basis.T @ self.basis
