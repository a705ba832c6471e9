"""Approximate neighbours of every target row: Faiss proposes in a few dimensions, exact distances decide."""

from functools import partial

import numpy as np
from scipy import sparse

from tfr_dist.arrays import Array, Matrix, squared_norms, stack_rows
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.neighbours import STAGE, neighbours_of
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.execution.workspace import Job
from tfr_dist.kernels.definitions import Base
from tfr_dist.numerics.candidates import Reduction, propose_neighbours
from tfr_dist.numerics.graphs import Neighbours, best_candidates, pack_candidates, unpack_candidates
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, fingerprint

SAMPLE_ROWS = 10_000
CANDIDATES_PER_NEIGHBOUR = 3
RECALL_QUERIES = 200
# Each task reads every shard once, so it takes as many rows as this much memory holds.
GROUP_BYTES = 2**26
PAIRS_AT_ONCE = 16_384


def approximate_target_neighbours(features: Features, view: str, count: int) -> Neighbours:
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, count, features.seed, 'approximate')}"
    propose = Job(f"{name}/proposed", partial(_propose, features, view, CANDIDATES_PER_NEIGHBOUR * count))
    proposed = workspace.on_driver().build(STAGE, [propose], returns=("rows",))[0]["rows"]
    shards = layout.target_shards
    groups = max(4, round(features.summary(Base(view)).n_bytes / GROUP_BYTES))
    jobs = []
    for group in np.array_split(shards, min(groups, len(shards))):
        own = proposed[
            layout.bounds[group[0]] - layout.n_source : layout.bounds[group[-1] + 1] - layout.n_source
        ]
        rerank = partial(_rerank, matrix, group.tolist(), own, count)
        jobs.append(Job(f"{name}/{group[0]}", rerank, (features.ranks,)))
    found = [record["candidates"] for record in workspace.build(STAGE, jobs, returns=("candidates",))]
    return unpack_candidates(np.concatenate(found), features.ranks)


def recall(features: Features, view: str, approximate: Neighbours) -> float:
    """The share of a sample's true neighbours that were found. A row that is as near counts as found."""
    layout = features.layout
    rows = features.sample(np.arange(layout.n_source, layout.size), RECALL_QUERIES)
    exact = neighbours_of(features, view, rows, approximate.indices.shape[1])
    farthest = np.where(exact.found, exact.distances, -1).max(axis=1, keepdims=True)
    hits = approximate.distances[rows - layout.n_source] <= farthest * (1 + 1e-5) + 1e-6 * farthest.max()
    return float(hits.sum() / exact.found.sum()) if exact.found.any() else 1.0


def _propose(features: Features, view: str, count: int, store: BlockStore) -> Record:
    """For each target row, other rows by their position in the whole layout; -1 for none."""
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    filled = layout.n_source + np.flatnonzero(features.summary(Base(view)).norms[layout.n_source :])
    proposed = np.full((layout.n_target, count), -1, np.int32)
    if len(filled) > 1:
        reduction = Reduction.fit(matrix.take(workspace, features.sample(filled, SAMPLE_ROWS)))
        # In the order of the ranks, so that shuffled input gives the same index.
        filled = filled[np.argsort(features.ranks[filled])]
        tasks = [partial(_reduce, matrix, shard) for shard in layout.target_shards]
        points = np.concatenate(workspace.map(None, tasks, reduction))[filled - layout.n_source]
        found = propose_neighbours(points, count)
        proposed[filled - layout.n_source] = np.where(found < 0, -1, filled.astype(np.int32)[found])
    return {"rows": proposed}


def _reduce(matrix: ShardedMatrix, shard: int, store: BlockStore, reduction: Reduction) -> Array:
    return reduction.apply(matrix.read(store, shard))


def _rerank(
    matrix: ShardedMatrix, shards: list[int], proposed: Array, count: int, store: BlockStore, ranks: Array
) -> Record:
    layout = matrix.layout
    queries = stack_rows([matrix.read(store, shard) for shard in shards])
    query_norms, others = squared_norms(queries), proposed.ravel()
    order = np.argsort(others)
    cuts = np.searchsorted(others[order], layout.bounds)
    distances: Array = np.full(len(others), np.inf, np.float32)
    for shard in layout.target_shards:
        rows = matrix.read(store, shard)
        norms = squared_norms(rows)
        for start in range(cuts[shard], cuts[shard + 1], PAIRS_AT_ONCE):
            pairs = order[start : min(start + PAIRS_AT_ONCE, cuts[shard + 1])]
            left, right = pairs // proposed.shape[1], others[pairs] - layout.bounds[shard]
            distances[pairs] = _paired_distances(queries[left], rows[right], query_norms[left] + norms[right])
    distances = distances.reshape(proposed.shape)
    distances[proposed == layout.bounds[shards[0]] + np.arange(len(proposed))[:, None]] = np.inf
    return {"candidates": best_candidates(pack_candidates(distances, ranks[proposed]), count)}


def _paired_distances(left: Matrix, right: Matrix, norm_sums: Array) -> Array:
    if sparse.issparse(left):
        return np.maximum(norm_sums - 2 * (left.multiply(right) @ np.ones(left.shape[1], left.dtype)), 0)
    return squared_norms(left - right)
