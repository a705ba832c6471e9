"""Nearest neighbours without tiles: exact, or proposed by Faiss and then ranked by exact distances."""

from functools import partial

import numpy as np
from scipy import sparse

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.formulas import Base
from tfr_dist.numerics.ann import Reduction, propose_neighbours
from tfr_dist.numerics.arrays import Array, Matrix, squared_distances, squared_norms, stack_rows
from tfr_dist.numerics.graphs import Neighbours, best_candidates, pack_candidates, unpack_candidates
from tfr_dist.runtime.records import Record, fingerprint, unpack_matrix
from tfr_dist.runtime.shards import ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec

STAGE = "Finding neighbours"
QUERIES_AT_ONCE = 1024

SAMPLE_ROWS = 10_000
CANDIDATES_PER_NEIGHBOUR = 3
RECALL_QUERIES = 200
# Each task reads every shard once, so it takes as many rows as this much memory holds.
GROUP_BYTES = 2**26
PAIRS_AT_ONCE = 16_384


def neighbours_of(features: Features, view: str, rows: Array, count: int) -> Neighbours:
    """For a few `rows` of one domain, in ascending order."""
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, rows, count, features.seed)}"
    queries = BlockSpec(f"{name}/queries", lambda store: given_rows(matrix.take(workspace, rows), store))
    workspace.on_driver().build(None, [queries])
    shards = layout.source_shards if rows[0] < layout.n_source else layout.target_shards
    search = partial(_search_shard, matrix, queries.name, rows, count)
    jobs = [BlockSpec(f"{name}/{s}", partial(search, s, features.ranks[layout.rows(s)])) for s in shards]
    found = [record["candidates"] for record in workspace.build(STAGE, jobs, returns=("candidates",))]
    return unpack_candidates(best_candidates(np.hstack(found), count), features.ranks)


def exact_target_neighbours(features: Features, view: str, count: int) -> Neighbours:
    """For every target row. The time grows with the square of their number."""
    layout, matrix = features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, count, features.seed)}"
    search = partial(_search_target, matrix, count)
    jobs = [BlockSpec(f"{name}/{s}", partial(search, s), (features.ranks,)) for s in layout.target_shards]
    found = [record["candidates"] for record in features.workspace.build(STAGE, jobs, ("candidates",))]
    return unpack_candidates(np.concatenate(found), features.ranks)


def _search_shard(
    matrix: ShardedMatrix, queries: str, rows: Array, count: int, shard: int, ranks: Array, store: BlockStore
) -> Record:
    own = rows - matrix.layout.bounds[shard]
    return {
        "candidates": _best(unpack_matrix(store.read(queries)), own, matrix.read(store, shard), ranks, count)
    }


def _search_target(matrix: ShardedMatrix, count: int, shard: int, store: BlockStore, ranks: Array) -> Record:
    layout, queries = matrix.layout, matrix.read(store, shard)
    rows = layout.bounds[shard] + np.arange(queries.shape[0])
    best = np.zeros((len(rows), 0), np.uint64)
    for other in layout.target_shards:
        found = _best(
            queries, rows - layout.bounds[other], matrix.read(store, other), ranks[layout.rows(other)], count
        )
        best = best_candidates(np.hstack([best, found]), count)
    return {"candidates": best}


def _best(queries: Matrix, own: Array, rows: Matrix, ranks: Array, count: int) -> Array:
    """`own` is each query's position among `rows`, if it is in that range. Empty rows have no neighbours."""
    empty, found = squared_norms(rows) == 0, []
    for start in range(0, len(own), QUERIES_AT_ONCE):
        part, at = queries[start : start + QUERIES_AT_ONCE], own[start : start + QUERIES_AT_ONCE]
        distances = squared_distances(part, rows, np.float32)
        inside = np.flatnonzero((at >= 0) & (at < len(empty)))
        distances[inside, at[inside]] = np.inf
        distances[:, empty] = np.inf
        distances[squared_norms(part) == 0] = np.inf
        found += [
            best_candidates(pack_candidates(distances[i : i + 32], ranks), count)
            for i in range(0, len(at), 32)
        ]
    return np.concatenate(found)


def approximate_target_neighbours(features: Features, view: str, count: int) -> Neighbours:
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, count, features.seed, 'approximate')}"
    propose = BlockSpec(
        f"{name}/proposed", partial(_propose, features, view, CANDIDATES_PER_NEIGHBOUR * count)
    )
    proposed = workspace.on_driver().build(STAGE, [propose], returns=("rows",))[0]["rows"]
    shards = layout.target_shards
    groups = max(4, round(features.summary(Base(view)).n_bytes / GROUP_BYTES))
    jobs = []
    for group in np.array_split(shards, min(groups, len(shards))):
        own = proposed[
            layout.bounds[group[0]] - layout.n_source : layout.bounds[group[-1] + 1] - layout.n_source
        ]
        rerank = partial(_rerank, matrix, group.tolist(), own, count)
        jobs.append(BlockSpec(f"{name}/{group[0]}", rerank, (features.ranks,)))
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
