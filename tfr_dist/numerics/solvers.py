"""Kernels as operators on N x k matrices, and the solvers of (M K + mu I) U = B.

M is sparse plus low rank, and K includes the intercept 1 1'.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from threadpoolctl import ThreadpoolController

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, to_dense

# Up to this many columns, one matrix-vector call for each beats a blocked matrix-matrix call.
FEW_COLUMNS = 4
MAX_ITERATIONS = 1000
# The first steps take the system's widest axes, and by the second the intercept's. Rounding brings those
# back, unless every later step avoids them. Few columns can afford to avoid more.
KEPT_STEPS, KEPT_DIRECTIONS = 2, 16
# A system that needs more is so ill-conditioned that shared directions spread their rounding. It starts anew.
TURNS_TOGETHER = 60
# A direction's curvature must be this many times its rounding, and this share of a single column's.
CLEARANCE, LEAST_CURVATURE = 100, 1e-6

Rows = Array | slice  # in ascending order
ALL = slice(None)

_thread_pools = cache(ThreadpoolController)


class FeatureMatrix(Protocol):
    """P, where P P' = K + 1 1', and the last column is the ones."""

    are_rare: bool  # whether few rows have each feature, as with terms

    def times(self, weights: Array) -> Array: ...

    def transposed_times(self, vectors: Matrix) -> Array: ...

    def normal_times(self, matrix: Matrix, weights: Array) -> Array:
        """P' M P W, for a sparse M."""

    def normal_diagonal(self, matrix: Matrix) -> Array:
        """Of P' M P, roughly."""


class KernelOperator(Protocol):
    """sum_m d_m K_m, centred, without the intercept."""

    @property
    def features(self) -> FeatureMatrix | None:
        """If there are any, a solution's coefficients are their weights. Otherwise each row has one."""

    def times(self, vectors: Array, given: Rows = ALL, wanted: Rows = ALL) -> Array:
        """K[wanted, given] V"""

    def block(self, rows: Array) -> Array:
        """A new matrix among a few rows, in ascending order. It is right only once centred."""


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
    features = None

    def times(self, vectors: Array, given: Rows = ALL, wanted: Rows = ALL) -> Array:
        matrix = self.matrix
        # Only a slice of the matrix is no copy.
        if not isinstance(given, slice):
            vectors, given = placed(vectors, given, len(matrix)), ALL
        first, then = (wanted, ALL) if isinstance(wanted, slice) else (ALL, wanted)
        return thin_product(matrix[first, given], vectors)[then].astype(np.float64)

    def block(self, rows: Array) -> Array:
        return self.matrix[np.ix_(rows, rows)]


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


def placed(vectors: Array, rows: Rows, size: int) -> Array:
    """On these rows, among zeros."""
    whole = np.zeros((size, vectors.shape[1]))
    whole[rows] = vectors
    return whole


def _rows_where(mask: Array) -> Rows:
    rows = np.flatnonzero(mask)
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows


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


class _FeatureSolution(Solution):
    @property
    def squared_norm(self) -> float:
        return float(np.vdot(self.coefficients, self.coefficients))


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


@dataclass
class _Apart:
    """Plain conjugate directions, in which each column has its own. Rounding only slows them."""

    system_times: Callable[[Array, Array], Array]
    latest: tuple[Array | float, ...] = (0, 0, np.inf)

    def advance(self, found: Solution, residual: Array, residual_scores: Array) -> None:
        direction, scores, previous = self.latest
        energy = np.maximum(column_dots(residual, residual_scores), 0)
        carry = ratio(energy, np.asarray(previous))
        direction, scores = carry * direction + residual, carry * scores + residual_scores
        image = self.system_times(direction, scores)
        step, self.latest = ratio(energy, column_dots(image, scores)), (direction, scores, energy)
        found.coefficients[:] += step * direction
        found.scores[:] += step * scores
        residual -= step * image


@dataclass
class _Together:
    """Each column steps along all the columns' directions.

    The classes span the kernel's widest axes, which would otherwise hold up every column in turn.
    """

    system_times: Callable[[Array, Array], Array]
    earlier: list[tuple[Array, Array, Array, Array]] = field(default_factory=list)

    def advance(self, found: Solution, residual: Array, residual_scores: Array) -> None:
        direction, scores = residual.copy(), residual_scores
        for old, old_scores, image, inverse in self.earlier:
            carry = inverse @ (image.T @ scores)
            direction -= np.dot(old, carry)
            scores -= np.dot(old_scores, carry)
        image = self.system_times(direction, scores)
        inverse = _clear_inverse(image.T @ scores)
        kept = max(KEPT_STEPS, KEPT_DIRECTIONS // len(inverse))
        self.earlier[kept:] = [(direction, scores, image, inverse)]
        step = inverse @ (scores.T @ residual)
        found.coefficients[:] += np.dot(direction, step)
        found.scores[:] += np.dot(scores, step)
        residual -= np.dot(image, step)


def _clear_inverse(curvature: Array) -> Array:
    """Without the blends of directions that are lost in rounding, which shows as a lack of symmetry."""
    scales = np.sqrt(ratio(np.ones(len(curvature)), curvature.diagonal()))[:, None]
    scaled = scales * curvature * scales.T
    values, axes = np.linalg.eigh(scaled)
    is_clear = values > CLEARANCE * np.linalg.norm(scaled - scaled.T) + LEAST_CURVATURE
    root = scales * axes[:, is_clear] / np.sqrt(values[is_clear])
    return root @ root.T


@dataclass
class IterativeSolver:
    """Conjugate gradients, until a bound on the objective's excess is under `tolerance`."""

    kernel: KernelOperator
    sparse_part: Matrix
    mu: float
    tolerance: float
    shortfalls: list[float] = field(default_factory=list)  # gets the excess of each solve that hit the cap

    def solve(self, rhs: Array, low_rank: LowRank, start: Solution | None = None) -> Solution:
        if features := self.kernel.features:
            return self._by_features(features, rhs, low_rank, start)
        return self._by_rows(rhs, low_rank, start)

    def _by_rows(self, rhs: Array, low_rank: LowRank, start: Solution | None) -> Solution:
        """A row that the system never mentions has no coefficient, so it is only scored, at the end."""
        start = start or Solution(np.zeros(rhs.shape), np.zeros(rhs.shape))
        mentions = (self.sparse_part, low_rank.columns, rhs, start.coefficients)
        is_used = np.any([abs(own).sum(axis=1) != 0 for own in mentions], axis=0)
        rows, others = _rows_where(is_used), _rows_where(~is_used)
        own = Solution(start.coefficients[rows], start.scores[rows])
        found = self._among(rows, rhs[rows], LowRank(low_rank.columns[rows], low_rank.strengths), own)
        scores = placed(found.scores, rows, len(rhs))
        if not is_used.all():
            scores[others] = self._kernel_times(found.coefficients, rows, others)
        return Solution(placed(found.coefficients, rows, len(rhs)), scores)

    def _kernel_times(self, vectors: Array, given: Rows, wanted: Rows) -> Array:
        product = self.kernel.times(vectors, given, wanted)
        product += vectors.sum(axis=0)
        return product

    def _among(
        self, rows: Rows, rhs: Array, low_rank: LowRank, start: Solution, together: bool = True
    ) -> Solution:
        """In the inner product u'K v, where the system is symmetric positive definite.

        The bound is |residual|_K^2 / mu. The plain norm would not do: with a singular K, the part of the
        residual that K cannot see never shrinks.
        """
        sparse_part = self.sparse_part[rows][:, rows]

        def system_times(vectors: Array, scores: Array) -> Array:
            product = sparse_part @ scores
            product += self.mu * vectors
            if len(low_rank.strengths):
                product += low_rank.times(scores)
            return product

        found = Solution(start.coefficients.copy(), start.scores.copy())
        residual = rhs - system_times(found.coefficients, found.scores)
        steps = _Together(system_times) if together else _Apart(system_times)
        for _ in range(min(TURNS_TOGETHER, MAX_ITERATIONS) if together else MAX_ITERATIONS):
            residual_scores = self._kernel_times(residual, rows, rows)
            energy = column_dots(residual, residual_scores)
            if together and energy.min() < -self.mu * self.tolerance / len(energy):  # rounding has taken over
                break
            # These products are too thin for BLAS's threads, which on a busy machine wait for each other.
            with _thread_pools().limit(limits=1, user_api="blas"):
                steps.advance(found, residual, residual_scores)
            # After the step, since its product is paid for.
            if (excess := float(np.maximum(energy, 0).sum() / self.mu)) <= self.tolerance:
                return found
        if together:
            del steps
            return self._among(rows, rhs, low_rank, start, together=False)
        self.shortfalls.append(excess)
        return found

    def _by_features(
        self, features: FeatureMatrix, rhs: Array, low_rank: LowRank, start: Solution | None
    ) -> Solution:
        """On (P' M P + mu I) W = P' B.

        Common and rare terms differ in spread by about the number of rows. Dividing by the diagonal undoes
        that, so the iterations do not grow with the rows. The low-rank part is inverted with it.
        """
        inverse = 1 / (features.normal_diagonal(self.sparse_part) + self.mu)[:, None]
        residual = features.transposed_times(rhs)
        columns = residual[:, :0]
        if len(low_rank.strengths):
            columns = features.transposed_times(low_rank.columns) * np.sqrt(low_rank.strengths)
        middle = np.linalg.inv(np.eye(columns.shape[1]) + columns.T @ (inverse * columns))

        def system_times(weights: Array) -> Array:
            product = features.normal_times(self.sparse_part, weights)
            product += self.mu * weights
            if columns.size:
                product += (weights.T @ columns @ columns.T).T
            return product

        weights = np.zeros_like(residual) if start is None else start.coefficients.copy("F")
        residual -= 0 if start is None else system_times(weights)
        direction, previous = np.zeros_like(residual), np.full(residual.shape[1], np.inf)
        gains = [np.inf]
        for _ in range(MAX_ITERATIONS):
            excess = float(column_dots(residual, residual).sum() / self.mu)
            # That bound loosens as the rows grow. Among many rare features, the latest gains predict the
            # rest. Among dense ones they do not: a few wide directions can hold up the first steps.
            if features.are_rare:
                excess = min(excess, sum(gains[-max(2, len(gains) // 4) :]))
            if excess <= self.tolerance:
                break
            eased = inverse * residual
            if columns.size:
                eased -= inverse * (eased.T @ columns @ middle @ columns.T).T
            energy = column_dots(residual, eased)
            direction *= ratio(energy, previous)
            direction += eased
            image = system_times(direction)
            step, previous = ratio(energy, column_dots(direction, image)), energy
            gains.append(float(step @ energy))
            weights += step * direction
            residual -= step * image
        else:
            self.shortfalls.append(excess)
        return _FeatureSolution(weights, features.times(weights))

    def whole_coefficients(self, rhs: Array, low_rank: LowRank, solution: Solution) -> Array:
        """U with the part that a singular K cannot see. Other kernels can, so derivatives need it."""
        return (rhs - self.sparse_part @ solution.scores - low_rank.times(solution.scores)) / self.mu


Solver = DenseSolver | IterativeSolver


def solution_of(kernel: KernelOperator, coefficients: Array) -> Solution:
    """From a centred coefficient for each row."""
    if not kernel.features:
        return Solution(coefficients, kernel.times(coefficients))
    weights = kernel.features.transposed_times(coefficients)
    weights[-1] = 0
    return _FeatureSolution(weights, kernel.features.times(weights))


def shifted(kernel: KernelOperator, solution: Solution, level: Array) -> Solution:
    """With this added to every row's scores."""
    coefficients = solution.coefficients.copy()
    if kernel.features:
        coefficients[-1] += level
    else:  # the kernel is centred, so what all rows' coefficients share moves the intercept alone
        coefficients += level / len(coefficients)
    return Solution(coefficients, solution.scores + level)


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
