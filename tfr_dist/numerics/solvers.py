"""Kernels as operators on N x k matrices, and the solvers of (M K + mu I) U = B.

M is sparse plus low rank, and K includes the intercept 1 1'.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, centred, sparse_inner, stack_columns, to_dense

# Up to this many columns, one matrix-vector call for each beats a blocked matrix-matrix call.
FEW_COLUMNS = 4
# The runs do not depend on the cores, so that sums are rounded alike on any machine.
MOST_RUNS, LEAST_RUN_ENTRIES = 4, 2**17

MAX_ITERATIONS = 1000


class KernelOperator(Protocol):
    """sum_m d_m K_m, centred, without the intercept."""

    def times(self, vectors: Array) -> Array: ...

    def block(self, rows: Array) -> Array:
        """Among a few rows, in ascending order. It is right only once centred."""


class KernelBank(Protocol):
    """The basis kernels K_m, each centred and scaled to mean diagonal 1."""

    def traces(self, vectors: Array) -> Array:
        """tr(V' K_m V) for every m."""

    def products(self, vectors: Array, chosen: Sequence[int]) -> Array:
        """K_m V for the chosen m, stacked."""

    def combine(self, weights: Array) -> KernelOperator: ...


@dataclass(frozen=True)
class DenseKernel:
    matrix: Array

    def times(self, vectors: Array) -> Array:
        return thin_product(self.matrix, vectors).astype(np.float64)

    def block(self, rows: Array) -> Array:
        return self.matrix[np.ix_(rows, rows)]


@dataclass(frozen=True)
class FactoredKernel:
    """A sum of C F G F' C, where C centres. A sparse F is held as runs of columns, and its G is a number."""

    terms: Sequence[tuple[Sequence[Matrix], Array]]

    def times(self, vectors: Array) -> Array:
        vectors, total = centred(vectors), np.zeros(vectors.shape)
        for runs, middle in self.terms:
            through = partial(_through, middle, vectors.astype(runs[0].dtype))
            with ThreadPoolExecutor(len(runs)) as pool:
                for product in (pool.map if len(runs) > 1 else map)(through, runs):
                    total += product
        total -= total.mean(axis=0)
        return total

    def block(self, rows: Array) -> Array:
        total = np.zeros((len(rows), len(rows)))
        for runs, middle in self.terms:
            total += factored_block(stack_columns([_by_rows(run[rows]) for run in runs]), middle)
        return total


def column_runs(factor: Matrix) -> list[Matrix]:
    """For threads to share out. BLAS has threads of its own, so a dense factor stays whole.

    By columns, a product looks up rows, which are fewer than terms and so stay in the processor's cache.
    """
    if not sparse.issparse(factor):
        return [factor]
    factor = sparse.csc_array(factor)
    count = int(np.clip(factor.nnz // LEAST_RUN_ENTRIES, 1, MOST_RUNS))
    cuts = np.searchsorted(factor.indptr, np.linspace(0, factor.nnz, count + 1)[1:-1])
    return [factor[:, start:stop] for start, stop in pairwise([0, *cuts, factor.shape[1]])]


def _by_rows(part: Matrix) -> Matrix:
    return sparse.csr_array(part) if sparse.issparse(part) else part


def _through(middle: Array, vectors: Array, factor: Matrix) -> Array:
    projected = thin_product(factor.T, vectors)
    if middle.ndim:
        return thin_product(factor, middle @ projected)
    return middle * thin_product(factor, projected)


def factored_block(factor: Matrix, middle: Array) -> Array:
    """F G F', where G is a matrix or a number."""
    if sparse.issparse(factor):
        return middle * sparse_inner(factor, factor)
    factor = centred(factor.astype(np.float64))
    return np.dot(factor, middle) @ factor.T


@dataclass(frozen=True)
class LowRank:
    """columns diag(strengths) columns'"""

    columns: Matrix
    strengths: Array

    @classmethod
    def zero(cls, size: int) -> "LowRank":
        return cls(np.zeros((size, 0)), np.zeros(0))

    def times(self, vectors: Array) -> Array:
        return self.columns @ (self.strengths[:, None] * (self.columns.T @ vectors))


def thin_product(matrix: Matrix, vectors: Array) -> Array:
    """In the matrix's own precision, so that it is never copied."""
    vectors = vectors.astype(matrix.dtype, copy=False)
    if 1 < vectors.shape[1] <= FEW_COLUMNS and matrix.size > 2**20:
        return np.array([matrix @ column for column in np.ascontiguousarray(vectors.T)]).T
    return matrix @ vectors


def column_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right, dtype=np.float64)


def inverse_scales(diagonal_means: Array, grand_means: Array) -> Array:
    """What brings each centred kernel to mean diagonal 1. A constant kernel has nothing left, and gets 0."""
    scales = diagonal_means - grand_means
    usable = scales > 1e-9 * np.abs(diagonal_means) + 1e-30
    return usable / np.where(usable, scales, 1)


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
