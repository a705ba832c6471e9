"""TFR's objective, as docs/explanation/method.md states it.

    J(d) = min_U  sum_i w_i |z_i - y_i|^2 + tr(Z' S Z) + lam |E'Z|^2 + mu tr(U' K U),    Z = K U

w is `row_weights`, Y is `targets`, S = gamma Ln / n2 is `smoothness`, and lam E E' is a `LowRank`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import helmert

from tfr_dist.numerics.arrays import UNKNOWN, Array, Matrix
from tfr_dist.numerics.solvers import KernelBank, KernelOperator, LowRank, Solution, Solver, shifted
from tfr_dist.problem.dataset import Supervision

HESSIAN_ENTRIES = 2**22


@dataclass(frozen=True)
class Objective:
    """It knows nothing of classes, so any kind of target that gives it Y and w can use it."""

    targets: Array  # Y; of no account on a row of weight 0
    row_weights: Array
    n_source: int
    smoothness: Matrix
    mmd_weight: float
    mu: float
    emphasis: Array | None = field(default=None, kw_only=True)  # the user's weights, which w includes
    supervision: Sequence[Supervision] = field(default=(), kw_only=True)  # likewise in Y and w

    @cached_property
    def rhs(self) -> Array:
        """b = diag(w) Y"""
        return self.row_weights[:, None] * self.targets

    @cached_property
    def value_at_zero(self) -> float:
        """sum_i w_i |y_i|^2"""
        return float(np.vdot(self.rhs, self.targets))

    @cached_property
    def sparse_part(self) -> Matrix:
        """M without lam E E'."""
        return sparse.csr_array(sparse.diags_array(self.row_weights) + self.smoothness)

    def weighted(self, weights: Array | None) -> Self:
        """Each source row counts so much more. Together they count as before."""
        if weights is None:
            return self
        source, target = np.split(self.row_weights, [self.n_source])
        return replace(
            self,
            row_weights=np.r_[source * weights * source.sum() / (source @ weights), target],
            emphasis=weights,
        )

    def supervised(self, supervision: Sequence[Supervision]) -> Self:
        """A target row's squared errors add up to one, about the weighted mean of what is said of it."""
        if not supervision:
            return self
        rhs, weights = self.rhs.copy(), self.row_weights.copy()
        for own in supervision:
            rows, weight = self.n_source + own.rows, own.weight / self.n_source
            np.add.at(rhs, rows, weight * self._as_targets(own.values))
            np.add.at(weights, rows, weight)
        targets = np.divide(rhs, weights[:, None], out=self.targets.copy(), where=weights[:, None] > 0)
        return replace(self, targets=targets, row_weights=weights, supervision=supervision)

    def _as_targets(self, values: Array) -> Array:
        return values

    def no_matching(self) -> LowRank:
        return LowRank.zero(len(self.targets))

    def domain_matching(self) -> LowRank:
        """The paper's MMD: one column, the source's weighted mean less the target's mean."""
        column = self.row_weights.copy()
        column[self.n_source :] = -1 / (len(column) - self.n_source)
        return LowRank(column[:, None], np.array([self.mmd_weight]))

    def loss_times(self, matching: LowRank, scores: Array) -> Array:
        """M Z"""
        return self.sparse_part @ scores + matching.times(scores)

    def value(self, matching: LowRank, solution: Solution) -> float:
        """Equal to sum w|y|^2 - <b, Z> at the minimum, but its error is second order in the solver's."""
        slope = self.loss_times(matching, solution.scores) - 2 * self.rhs
        return self.value_at_zero + float(np.vdot(solution.scores, slope)) + self.mu * solution.squared_norm


@dataclass(frozen=True)
class ValueObjective(Objective):
    """For tags and numbers. Rows weigh alike, and Y is centred and scaled by the source."""

    centre: Array
    scale: float

    @classmethod
    def of(cls, source: Array, n_target: int, mu: float) -> "ValueObjective":
        size, n_source = len(source) + n_target, len(source)
        vectors, weights = np.pad(source, ((0, n_target), (0, 0))), (np.arange(size) < n_source) / n_source
        centre = vectors[:n_source].mean(axis=0)
        scale = float(np.sqrt(vectors[:n_source].var(axis=0).sum())) or 1.0
        return cls(
            (vectors - centre) / scale,
            weights,
            n_source,
            sparse.csr_array((size, size)),
            0,
            mu,
            centre,
            scale,
        )

    def _as_targets(self, values: Array) -> Array:
        return (values - self.centre) / self.scale

    def in_own_units(self, kernel: KernelOperator, solution: Solution) -> Solution:
        return shifted(
            kernel, Solution(self.scale * solution.coefficients, self.scale * solution.scores), self.centre
        )


@dataclass(frozen=True)
class ClassObjective(Objective):
    labels: Array  # of every row: a class's position, or UNKNOWN
    contrasts: Array  # class scores sum to zero, so c - 1 orthonormal contrasts carry them

    @classmethod
    def of(
        cls, labels: Array, n_classes: int, n_source: int, smoothness: Matrix, mmd_weight: float, mu: float
    ) -> "ClassObjective":
        """Classes weigh alike, however many rows they have."""
        counts, contrasts = np.bincount(labels[labels != UNKNOWN], minlength=n_classes), helmert(n_classes)
        weights = (labels != UNKNOWN) / (n_classes * counts[labels])
        return cls(contrasts.T[labels], weights, n_source, smoothness, mmd_weight, mu, labels, contrasts)

    @property
    def n_classes(self) -> int:
        return self.contrasts.shape[1]

    def _as_targets(self, values: Array) -> Array:
        return values @ self.contrasts.T

    def with_labels(self, labels: Array) -> "ClassObjective":
        plain = self.of(labels, self.n_classes, self.n_source, self.smoothness, self.mmd_weight, self.mu)
        return plain.supervised(self.supervision).weighted(self.emphasis)

    def class_matching(self, target_labels: Array, weights: Array | None = None) -> LowRank:
        """A column for each class that the target has: its source mean less its target mean."""
        present = np.unique(target_labels)
        columns = sparse.vstack(
            [
                class_means(self.labels[: self.n_source], self.n_classes),
                -class_means(target_labels, self.n_classes, weights),
            ]
        )
        return LowRank(
            sparse.csr_array(columns)[:, present], np.full(len(present), self.mmd_weight / self.n_classes)
        )

    def target_scores(self, solution: Solution) -> Array:
        return solution.scores[self.n_source :] @ self.contrasts


def class_means(labels: Array, n_classes: int, weights: Array | None = None) -> Matrix:
    """Column k averages the rows of class k."""
    rows = np.flatnonzero(labels != UNKNOWN)
    own = np.ones(len(rows)) if weights is None else weights[rows]
    totals = np.maximum(np.bincount(labels[rows], own, n_classes), 1e-300)
    return sparse.csr_array(
        (own / totals[labels[rows]], (rows, labels[rows])), shape=(len(labels), n_classes)
    )


@dataclass(frozen=True)
class Evaluation:
    """J and its derivatives at the kernel weights that `solver` was made for."""

    objective: Objective
    bank: KernelBank
    solver: Solver
    matching: LowRank
    solution: Solution
    free_part: float = 1  # the derivatives are in weights that are scaled by this

    @cached_property
    def value(self) -> float:
        return self.objective.value(self.matching, self.solution)

    @cached_property
    def _coefficients(self) -> Array:
        return self.solver.whole_coefficients(self.objective.rhs, self.matching, self.solution)

    def gradient(self) -> Array:
        """g_m = -mu tr(U' K_m U)"""
        return -self.free_part * self.objective.mu * self.bank.traces(self._coefficients)

    def hessian(self, chosen: Sequence[int]) -> Array:
        """H_mk = 2 mu <K_m U, (M K + mu I)^-1 M K_k U>"""
        products = self.bank.products(self._coefficients, chosen)
        # Solved together, the columns share each pass over the kernel.
        at_once = max(1, HESSIAN_ENTRIES // products[0].size)
        rows = []
        for start in range(0, len(products), at_once):
            rhs = self.objective.loss_times(self.matching, np.hstack(list(products[start : start + at_once])))
            solved = self.solver.whole_coefficients(rhs, self.matching, self.solver.solve(rhs, self.matching))
            parts = np.hsplit(solved, solved.shape[1] // products.shape[2])
            rows += [np.tensordot(products, part, axes=2) for part in parts]
        return 2 * self.free_part**2 * self.objective.mu * np.array(rows)
