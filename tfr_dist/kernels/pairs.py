"""What is known of every pair of two sets of rows: the base block that kernels map elementwise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from tfr_dist.arrays import Array, Matrix, squared_norms, to_dense

# Strips of this many entries stay in the processor's cache while every kernel maps them.
STRIP_ENTRIES = 196_608
# A column shared by more than this share of the pairs is cheaper in a dense product than in a sparse one.
DENSE_COLUMN_SHARE = 0.002
MOST_DENSE_COLUMNS = 2048


@dataclass(frozen=True)
class Pairs:
    base: Array  # squared distances, or a custom kernel's own values
    left_norms: Array  # squared
    right_norms: Array
    spread: float  # r^2: half the mean squared distance between training rows

    @cached_property
    def largest(self) -> float:
        return float(self.base.max(initial=0))

    @cached_property
    def inner(self) -> Array:
        return (self.left_norms[:, None] + self.right_norms - self.base) / 2

    def strips(self) -> Iterator[tuple[slice, "Pairs"]]:
        height = max(1, STRIP_ENTRIES // max(1, self.base.shape[1]))
        for start in range(0, len(self.base), height):
            rows = slice(start, start + height)
            yield rows, Pairs(self.base[rows], self.left_norms[rows], self.right_norms, self.spread)


def squared_distances(left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
    if sparse.issparse(left) and sparse.issparse(right):
        precision = np.result_type(left.dtype, right.dtype, dtype)
        block = _sparse_inner(left.astype(precision, copy=False), right.astype(precision, copy=False))
    else:
        # Distances ignore a shift, and without one a large offset would cancel their digits.
        right = to_dense(right)
        centre = right.mean(axis=0, dtype=np.float64)
        left, right = to_dense(left) - centre, right - centre
        block = left @ right.T
    block *= -2
    block += squared_norms(left).astype(block.dtype)[:, None]
    block += squared_norms(right).astype(block.dtype)
    return np.maximum(block, 0, out=block).astype(dtype, copy=False)


def _sparse_inner(left: Matrix, right: Matrix) -> Array:
    """Frequent columns go through BLAS, which leaves the sparse product a fraction of its work."""
    if left.shape[0] == 1:
        return (right @ left.toarray().T).T
    width = left.shape[1]
    shared = np.bincount(left.indices, minlength=width) * np.bincount(right.indices, minlength=width)
    frequent = np.flatnonzero(shared > DENSE_COLUMN_SHARE * left.shape[0] * right.shape[0])
    frequent = frequent[np.argsort(-shared[frequent], kind="stable")[:MOST_DENSE_COLUMNS]]
    shared[frequent] = 0
    rare = np.flatnonzero(shared)
    block = (left[:, rare] @ right[:, rare].T).toarray()
    block += left[:, frequent].toarray() @ right[:, frequent].toarray().T
    return block
