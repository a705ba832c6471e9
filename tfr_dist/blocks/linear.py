"""The linear kernel through the features themselves: X X' V costs two passes over X, and nothing N x N."""

from functools import partial

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.execution.workspace import Workspace
from tfr_dist.kernels.definitions import Kernel
from tfr_dist.kernels.maps import LinearTerm
from tfr_dist.numerics.operators import thin_product
from tfr_dist.storage.blocks import BlockStore


def transposed_product(workspace: Workspace, matrix: ShardedMatrix, vectors: Array) -> Array:
    """X' V"""
    layout = matrix.layout
    tasks = [
        partial(_transposed_product, matrix, shard, vectors[layout.rows(shard)]) for shard in layout.shards
    ]
    return workspace.reduce(None, tasks, sum).astype(np.float64, copy=False)


def product(
    workspace: Workspace, matrix: ShardedMatrix, weights: Array, shards: range | None = None
) -> Array:
    """X W"""
    tasks = [partial(_product, matrix, shard) for shard in shards or matrix.layout.shards]
    return np.concatenate(workspace.map(None, tasks, weights), dtype=np.float64)


def linear_term(features: Features, kernel: Kernel, centred_coefficients: Array) -> tuple[LinearTerm, Array]:
    """The term for new rows, and the offset that centres it."""
    weights = transposed_product(features.workspace, features.matrix(kernel.base), centred_coefficients)
    return LinearTerm(kernel, weights), -features.summary(kernel.base).mean @ weights


def _transposed_product(matrix: ShardedMatrix, shard: int, vectors: Array, store: BlockStore) -> Array:
    return thin_product(matrix.read(store, shard).T, vectors)


def _product(matrix: ShardedMatrix, shard: int, store: BlockStore, weights: Array) -> Array:
    return thin_product(matrix.read(store, shard), weights)
