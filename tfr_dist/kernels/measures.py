"""What kernels map: for each pair of rows, squared distances, inner products, or a kernel's own values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from tfr_dist.arrays import Array, Matrix, squared_norms, to_dense
from tfr_dist.kernels.definitions import Base, Kernel
from tfr_dist.kernels.pairs import Pairs, squared_distances

Views = Mapping[str, Matrix]

# A mask with fewer ones than this share is quicker as a sparse matrix.
DENSE_MASK_SHARE = 0.02


def view_rows(views: Views, name: str | None) -> Matrix:
    return next(iter(views.values())) if name is None else views[name]


def column_variances(rows: Matrix) -> Array:
    if not sparse.issparse(rows):
        return rows.var(axis=0, dtype=np.float64)
    return np.maximum(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2, 0)


@dataclass(frozen=True)
class Wide:
    """One choice of many columns."""

    base: Base
    inner: bool
    depth = 1

    def select(self, views: Views) -> Matrix:
        return self.base.select(view_rows(views, self.base.view))

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows).sum(keepdims=True)

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        block = to_dense(right @ left.T).T if self.inner else squared_distances(left, right, np.float64)
        return block.astype(dtype).reshape(-1, 1)

    def diagonal(self, rows: Matrix) -> Array:
        return (squared_norms(rows) if self.inner else np.zeros(rows.shape[0]))[:, None]


class Narrow:
    """Many choices of a few columns each. One product with a mask sums the columns' terms for them all."""

    def __init__(self, bases: Sequence[Base], inner: bool) -> None:
        self.view, self.inner = bases[0].view, inner
        chosen = [base.columns or () for base in bases]
        self.columns, positions = np.unique(np.concatenate(chosen), return_inverse=True)
        owners = np.repeat(np.arange(len(bases)), [len(columns) for columns in chosen])
        mask = sparse.csr_array((np.ones(len(owners), np.float32), (positions, owners)))
        self.mask = mask.toarray() if mask.nnz > DENSE_MASK_SHARE * np.prod(mask.shape) else mask
        self.depth = max(mask.shape)

    def __repr__(self) -> str:
        return f"Narrow({self.view!r}, {self.inner})"

    def select(self, views: Views) -> Matrix:
        return view_rows(views, self.view)[:, self.columns]

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows) @ self.mask

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        left, right = to_dense(left)[:, None], to_dense(right)
        terms = left * right if self.inner else np.square(left - right)
        return terms.reshape(-1, len(self.columns)).astype(dtype) @ self.mask

    def diagonal(self, rows: Matrix) -> Array:
        if not self.inner:
            return np.zeros((rows.shape[0], self.mask.shape[1]), np.float32)
        return np.square(to_dense(rows)) @ self.mask


@dataclass(frozen=True)
class Own:
    """A kernel that only its own code can compute."""

    kernel: Kernel
    spread: float = 1.0
    depth = 1

    def select(self, views: Views) -> Matrix:
        return self.kernel.base.select(view_rows(views, self.kernel.view))

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows).sum(keepdims=True)

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        block = self.kernel.base.block(left, right, np.float64)
        pairs = Pairs(block, squared_norms(left), squared_norms(right), self.spread)
        return self.kernel.values(pairs).astype(dtype).reshape(-1, 1)

    def diagonal(self, rows: Matrix) -> Array:
        parts = (rows[start : start + 128] for start in range(0, rows.shape[0], 128))
        return np.vstack([self.between(part, part, np.float64)[:: part.shape[0] + 1] for part in parts])


Measure = Wide | Narrow | Own
