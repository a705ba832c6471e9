"""How the solvers see kernels: as operators on N x k matrices, whatever stands behind them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from tfr_dist.numerics.arrays import Array, Matrix, centred, sparse_inner, stack_columns

# Up to this many columns, one matrix-vector call for each beats a blocked matrix-matrix call.
FEW_COLUMNS = 4
# The runs do not depend on the cores, so that sums are rounded alike on any machine.
MOST_RUNS, LEAST_RUN_ENTRIES = 4, 2**17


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
