"""Kernels as F G F', where F has a row for each training row and is only ever met shard by shard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.formulas import Kernel, Pairs
from tfr_dist.kernels.maps import LinearTerm
from tfr_dist.numerics.arrays import Array, Matrix, stack_rows
from tfr_dist.numerics.operators import thin_product
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace

# A factor's position, some of a shard's rows, and F on them.
Strips = Iterator[tuple[int, slice, Matrix]]


@dataclass(frozen=True)
class ExactFeatures:
    """The linear kernel's F is the data itself: a product costs two passes over it, and nothing N x N."""

    matrix: ShardedMatrix

    def __len__(self) -> int:
        return 1

    @property
    def layout(self) -> Layout:
        return self.matrix.layout

    def only(self, positions: list[int]) -> "ExactFeatures":
        return self

    def strips(self, store: BlockStore, shard: int) -> Strips:
        rows = self.matrix.read(store, shard)
        # In float32, an offset that all rows share would cancel the digits of a product.
        yield 0, slice(None), rows if sparse.issparse(rows) else rows.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Panel:
    """One base block between all rows and the landmarks. Each kernel maps it to an F of its own."""

    name: str
    layout: Layout
    kernels: tuple[Kernel, ...]
    spread: float

    def __len__(self) -> int:
        return len(self.kernels)

    def only(self, positions: list[int]) -> "Panel":
        return replace(self, kernels=tuple(self.kernels[position] for position in positions))

    def strips(self, store: BlockStore, shard: int) -> Strips:
        record = store.read(f"{self.name}/{shard}", ("base", "left_norms", "right_norms"))
        pairs = Pairs(record["base"], record["left_norms"], record["right_norms"], self.spread)
        for rows, strip in pairs.strips():
            for position, kernel in enumerate(self.kernels):
                yield position, rows, kernel.shifted(strip)


Factors = ExactFeatures | Panel


def project(workspace: Workspace, factors: Factors, vectors: Array) -> Array:
    """F_m' V for each factor, from float64 partial sums that the workers reduce as a tree."""
    layout = factors.layout
    tasks = [partial(_project, factors, shard, vectors[layout.rows(shard)]) for shard in layout.shards]
    return workspace.reduce(None, tasks, sum)


def expand(workspace: Workspace, factors: Factors, weights: Array) -> Array:
    """F_m W_m for each factor."""
    tasks = [partial(_expand, factors, shard) for shard in factors.layout.shards]
    return np.concatenate(workspace.map(None, tasks, weights), axis=1)


def gather(workspace: Workspace, factor: Factors) -> Matrix:
    """One factor, in the driver's memory."""
    tasks = [partial(stacked, factor, [shard]) for shard in factor.layout.shards]
    return stack_rows(workspace.on_driver().map(None, tasks))


def take(workspace: Workspace, factor: Factors, rows: Array) -> Matrix:
    """Some rows of one factor, in ascending order."""
    return factor.layout.fetch(workspace, rows, lambda store, shard: stacked(factor, [shard], store))


def _project(factors: Factors, shard: int, vectors: Array, store: BlockStore) -> Array:
    totals: list[Array | float] = [0.0] * len(factors)
    for position, rows, values in factors.strips(store, shard):
        totals[position] += thin_product(values.T, vectors[rows]).astype(np.float64, copy=False)
    return np.stack(totals)


def _expand(factors: Factors, shard: int, store: BlockStore, weights: Array) -> Array:
    span = factors.layout.rows(shard)
    products = np.empty((len(factors), span.stop - span.start, weights.shape[2]))
    for position, rows, values in factors.strips(store, shard):
        products[position, rows] = thin_product(values, weights[position])
    return products


def stacked(factor: Factors, shards: Sequence[int], store: BlockStore) -> Matrix:
    return stack_rows([values for shard in shards for _, _, values in factor.strips(store, shard)])


def linear_term(features: Features, kernel: Kernel, centred_coefficients: Array) -> tuple[LinearTerm, Array]:
    """The term for new rows, and the offset that centres it."""
    weights = project(features.workspace, ExactFeatures(features.matrix(kernel.base)), centred_coefficients)[
        0
    ]
    return LinearTerm(kernel, weights), -features.summary(kernel.base).mean @ weights
