"""Two solvers of (M K + mu I) U = B, where M is sparse plus low rank and K includes the intercept 1 1'."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, to_dense
from tfr_dist.numerics.operators import FEW_COLUMNS, DenseKernel, KernelOperator, LowRank, column_dots

MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Solution:
    coefficients: Array  # U
    scores: Array  # K U

    @property
    def squared_norm(self) -> float:
        """tr(U' K U)"""
        return float(np.vdot(self.coefficients, self.scores))


class Solver(Protocol):
    kernel: KernelOperator

    def solve(self, rhs: Array, low_rank: LowRank, start: Solution | None = None) -> Solution: ...

    def whole_coefficients(self, rhs: Array, low_rank: LowRank, solution: Solution) -> Array:
        """U with the part that a singular K cannot see. Other kernels can, so derivatives need it."""


class DenseSolver:
    """One LU of the sparse part's system. The intercept and low-rank part enter by Woodbury's identity."""

    def __init__(self, kernel: DenseKernel, sparse_part: Matrix, mu: float) -> None:
        self.kernel: KernelOperator = kernel
        system = sparse_part.astype(kernel.matrix.dtype) @ kernel.matrix
        system[np.diag_indices_from(system)] += mu
        # The transpose is in LAPACK's order, so it is factorised in place.
        self._factors = lu_factor(system.T, overwrite_a=True, check_finite=False)
        self._intercept = self._without_intercept(sparse_part @ np.ones((len(system), 1)))

    def _without_intercept(self, rhs: Array) -> Array:
        rhs = rhs.astype(self._factors[0].dtype)
        parts = np.hsplit(rhs, rhs.shape[1]) if rhs.shape[1] <= FEW_COLUMNS else [rhs]
        solved = [lu_solve(self._factors, part, trans=1, check_finite=False) for part in parts]
        return np.hstack(solved, dtype=np.float64)

    def solve(self, rhs: Array, low_rank: LowRank, start: Solution | None = None) -> Solution:
        columns = to_dense(low_rank.columns)
        solved = self._without_intercept(np.hstack([rhs, columns * low_rank.strengths]))
        solved -= self._intercept * (solved.sum(axis=0) / (1 + self._intercept.sum()))
        scores = self.kernel.times(solved) + solved.sum(axis=0)
        if not np.isfinite(scores).all():
            raise InputError("The linear system is singular in float32. Raise alpha.")
        count = rhs.shape[1]
        seen = columns.T @ scores
        correction = np.linalg.solve(np.eye(len(seen)) + seen[:, count:], seen[:, :count])
        return Solution(
            solved[:, :count] - solved[:, count:] @ correction,
            scores[:, :count] - scores[:, count:] @ correction,
        )

    def whole_coefficients(self, rhs: Array, low_rank: LowRank, solution: Solution) -> Array:
        return solution.coefficients


@runtime_checkable
class SolvingKernel(Protocol):
    """One with a solver of its own, whose coefficients are weights of features."""

    def solution_of(self, vectors: Array) -> Solution: ...

    def constant(self, level: Array, like: Array) -> Array: ...

    def iterate(
        self, solver: "IterativeSolver", rhs: Array, low_rank: LowRank, start: Solution | None
    ) -> Solution: ...


@dataclass
class IterativeSolver:
    """Conjugate gradients in the inner product u'K v, where the system is symmetric positive definite.

    It stops once the objective's excess, which |residual|_K^2 / mu bounds, is under `tolerance`. The plain
    norm would not do: with a singular K, the part of the residual that K cannot see never shrinks.
    """

    kernel: KernelOperator
    sparse_part: Matrix
    mu: float
    tolerance: float
    shortfalls: list[float] = field(default_factory=list)  # gets the excess of each solve that hit the cap

    def _kernel_times(self, vectors: Array) -> Array:
        product = self.kernel.times(vectors)
        product += vectors.sum(axis=0)
        return product

    def _system_times(self, low_rank: LowRank, vectors: Array, scores: Array) -> Array:
        product = self.sparse_part @ scores
        product += low_rank.times(scores)
        product += self.mu * vectors
        return product

    def solve(self, rhs: Array, low_rank: LowRank, start: Solution | None = None) -> Solution:
        if isinstance(self.kernel, SolvingKernel):
            return self.kernel.iterate(self, rhs, low_rank, start)
        coefficients = np.zeros(rhs.shape) if start is None else start.coefficients.copy()
        scores = np.zeros(rhs.shape) if start is None else start.scores.copy()
        residual = rhs - self._system_times(low_rank, coefficients, scores)
        direction, direction_scores = np.zeros(rhs.shape), np.zeros(rhs.shape)
        previous = np.full(rhs.shape[1], np.inf)
        for _ in range(MAX_ITERATIONS):
            residual_scores = self._kernel_times(residual)
            energy = np.maximum(column_dots(residual, residual_scores), 0)
            if (excess := float(energy.sum() / self.mu)) <= self.tolerance:
                break
            carry = ratio(energy, previous)
            direction *= carry
            direction += residual
            direction_scores *= carry
            direction_scores += residual_scores
            image = self._system_times(low_rank, direction, direction_scores)
            step = ratio(energy, column_dots(image, direction_scores))
            coefficients += step * direction
            scores += step * direction_scores
            residual -= step * image
            previous = energy
        else:
            self.shortfalls.append(excess)
        return Solution(coefficients, scores)

    def whole_coefficients(self, rhs: Array, low_rank: LowRank, solution: Solution) -> Array:
        return (rhs - self.sparse_part @ solution.scores - low_rank.times(solution.scores)) / self.mu


def solution_of(kernel: KernelOperator, coefficients: Array) -> Solution:
    """From a centred coefficient for each row."""
    if isinstance(kernel, SolvingKernel):
        return kernel.solution_of(coefficients)
    return Solution(coefficients, kernel.times(coefficients))


def shifted(kernel: KernelOperator, solution: Solution, level: Array) -> Solution:
    """With this added to every row's scores."""
    coefficients = solution.coefficients
    # The kernel is centred, so what all rows' coefficients share moves the intercept alone.
    added = (
        kernel.constant(level, coefficients)
        if isinstance(kernel, SolvingKernel)
        else level / len(coefficients)
    )
    return Solution(coefficients + added, solution.scores + level)


def shortfall_notes(shortfalls: list[float]) -> list[str]:
    if not shortfalls:
        return []
    return [
        f"The iterative solver stopped at its cap of {MAX_ITERATIONS} iterations, with the objective up to "
        f"{max(shortfalls):.2g} above its minimum. A larger `alpha` converges sooner."
    ]


def ratio(top: Array, bottom: Array) -> Array:
    """Zero for a column that has converged exactly."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
