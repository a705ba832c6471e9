"""What TCA, SSTCA and JDA share: the leading solutions of K P K w = t A w, and z(x) = k(x) W."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from tfr_dist.arrays import Array, Matrix, squared_norms, to_dense
from tfr_dist.baselines.projecting import Projection, Table, skew_signs
from tfr_dist.blocks.plan import Shape
from tfr_dist.errors import InputError
from tfr_dist.kernels.binding import bind_kernels, listed_kernels, require_columns, require_finite
from tfr_dist.kernels.definitions import Kernel, Linear
from tfr_dist.kernels.maps import FeatureMap, KernelTerm
from tfr_dist.kernels.measures import column_variances
from tfr_dist.kernels.pairs import Pairs
from tfr_dist.kernels.parsing import parse_kernels
from tfr_dist.numerics.eigen import RANK_CUTOFF, Operator, Whitening, leading_eigenpairs

MOST_REDUCED_WIDTH = 2000
KERNEL_MATRICES = 5


def centred(columns: Array) -> Array:
    """H columns"""
    return columns - columns.mean(axis=0)


@dataclass(frozen=True)
class KernelBasis:
    """`design` is K, or a narrower matrix with the same singular values and left vectors."""

    design: Matrix
    feature_map: Callable[[Array], FeatureMap]

    def directions(self, constraint: Whitening, spread: Operator, count: int, whiten: bool = False) -> Array:
        """W, for P = `spread`. Its columns have unit length, or with `whiten` W'K P K W = I."""
        design = self.design

        def operator(columns: Array) -> Array:
            return constraint.transposed(design.T @ spread(design @ constraint.apply(columns)))

        values, vectors = leading_eigenpairs(operator, design.shape[1], count)
        if not len(values):
            return np.zeros((design.shape[1], 1))
        directions = constraint.apply(vectors)
        directions /= np.sqrt(values) if whiten else np.linalg.norm(directions, axis=0)
        return directions * skew_signs(design @ directions)


class KernelProjection(Projection):
    kernel: Any

    def _kernel(self) -> Kernel:
        given = parse_kernels(self.kernel) if isinstance(self.kernel, str) else self.kernel
        kernel, *others = listed_kernels(Linear() if given is None else given)
        if others:
            raise InputError(f"{type(self).__name__} takes one kernel, not {1 + len(others)}.")
        return kernel

    def _check_settings(self) -> None:
        super()._check_settings()
        self._kernel()

    def _square_entries(self, shape: Shape) -> int:
        if self._kernel() == Linear() and 8 * self.n_components <= shape.size:
            return KERNEL_MATRICES * min(shape.width, shape.size, MOST_REDUCED_WIDTH) ** 2
        return KERNEL_MATRICES * shape.size**2

    def _basis(self, table: Table) -> KernelBasis:
        """With several views, K is the sum of the kernel on each."""
        if self._kernel() == Linear():
            return _linear_basis(table)
        self.kernels_ = bind_kernels(self._kernel(), list(table.views))
        require_columns(self.kernels_, table.views)
        gram, anchors = np.zeros((table.size, table.size)), []
        for kernel in self.kernels_:
            rows = kernel.base.select(table.views[str(kernel.view)])
            norms, spread = squared_norms(rows), float(column_variances(rows).sum())
            for strip, pairs in Pairs(
                kernel.base.block(rows, rows, np.float64), norms, norms, spread
            ).strips():
                gram[strip] += kernel.values(pairs)
            require_finite(kernel, gram)
            anchors.append(((kernel,), np.ones(1), rows, spread))

        def feature_map(directions: Array) -> FeatureMap:
            terms = tuple(KernelTerm(*own, directions[None], shifted=False) for own in anchors)
            return FeatureMap(terms, np.zeros(directions.shape[1]))

        return KernelBasis(gram, feature_map)


def _linear_basis(table: Table) -> KernelBasis:
    """K = X X' is never formed."""
    rows = table.rows
    if rows.shape[1] > min(table.size, MOST_REDUCED_WIDTH):
        design = aslinearoperator(rows) @ aslinearoperator(rows.T)
        return KernelBasis(design, lambda directions: table.linear_map(rows.T @ directions))
    values, axes = np.linalg.eigh(to_dense(rows.T @ rows))
    scaled = axes * np.sqrt(values * (values > RANK_CUTOFF * values[-1]))  # V S
    design = aslinearoperator(rows) @ aslinearoperator(scaled) if sparse.issparse(rows) else rows @ scaled
    return KernelBasis(design, lambda directions: table.linear_map(scaled @ directions))
