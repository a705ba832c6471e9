"""Leading eigenvectors of symmetric operators, and the problems that reduce to them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from tfr_dist.numerics.arrays import Array, Matrix

Operator = Callable[[Array], Array]  # on a matrix of columns

# Lanczos iterations pay for a few eigenvectors of a large matrix.
LEAST_LANCZOS_SIZE = 1000
MOST_LANCZOS_SHARE = 0.125
MOST_RESTARTS = 300
RANK_CUTOFF = 1e-12
STRIP_COLUMNS = 128


def leading_eigenpairs(operator: Operator, size: int, count: int) -> tuple[Array, Array]:
    """Up to `count`, the largest first, without those that only rounding sets apart from zero."""
    values, vectors = _largest(operator, size, min(count, size))
    order = np.argsort(-values)
    order = order[values[order] > RANK_CUTOFF * values.max(initial=1e-200)]
    return values[order], vectors[:, order]


def _largest(operator: Operator, size: int, count: int) -> tuple[Array, Array]:
    if size > LEAST_LANCZOS_SIZE and count <= MOST_LANCZOS_SHARE * size:
        linear = LinearOperator(
            (size, size), lambda vector: operator(vector.reshape(-1, 1)), dtype=np.float64
        )
        start = np.random.default_rng(0).standard_normal(size)
        # Many equal eigenvalues can stall it.
        with suppress(ArpackError):
            return eigsh(linear, count, which="LA", v0=start, tol=1e-10, maxiter=MOST_RESTARTS)
    matrix = matrix_of(operator, size)
    return eigh(matrix, subset_by_index=(size - count, size - 1), overwrite_a=True)


def principal_axes(rows: Matrix, count: int, centre: Array | None = None) -> Array:
    """Orthonormal columns, about `centre` or the origin. Sparse rows stay sparse."""
    height, width = rows.shape
    mean = np.zeros(width) if centre is None else centre

    def project(axes: Array) -> Array:
        return rows @ axes - mean @ axes

    def gather(scores: Array) -> Array:
        return rows.T @ scores - np.outer(mean, scores.sum(axis=0))

    if width <= height:
        return leading_eigenpairs(lambda axes: gather(project(axes)), width, count)[1]
    values, vectors = leading_eigenpairs(lambda scores: project(gather(scores)), height, count)
    return gather(vectors) / np.sqrt(values)


def matrix_of(operator: Operator, size: int) -> Array:
    """By the strip: on all the columns at once, an operator would make a dense copy of sparse rows."""
    starts = range(0, size, STRIP_COLUMNS)
    return np.hstack([operator(np.eye(size, min(STRIP_COLUMNS, size - at), -at)) for at in starts])


@dataclass(frozen=True)
class Whitening:
    """R and its transpose, where R' A R = I. Then B w = t A w is the symmetric problem of R' B R."""

    apply: Operator
    transposed: Operator

    @classmethod
    def of_low_rank(cls, ridge: float, factor: Array) -> Self:
        """For A = ridge I + factor factor'."""
        axes, lengths, _ = np.linalg.svd(factor, full_matrices=False)
        changes = ((ridge + lengths**2) ** -0.5 - ridge**-0.5)[:, None]

        def apply(columns: Array) -> Array:
            return columns * ridge**-0.5 + axes @ (changes * (axes.T @ columns))

        return cls(apply, apply)

    @classmethod
    def of_matrix(cls, matrix: Array) -> Self:
        upper = cholesky(matrix, overwrite_a=True)
        return cls(
            lambda columns: solve_triangular(upper, columns, check_finite=False),
            lambda columns: solve_triangular(upper, columns, trans="T", check_finite=False),
        )
