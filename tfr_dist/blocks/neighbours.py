"""Exact nearest neighbours without tiles: some rows against every shard of their own domain."""

from functools import partial

import numpy as np

from tfr_dist.arrays import Array, Matrix, squared_norms
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.shards import ShardedMatrix, given_rows
from tfr_dist.execution.workspace import Job
from tfr_dist.kernels.definitions import Base
from tfr_dist.kernels.pairs import squared_distances
from tfr_dist.numerics.graphs import Neighbours, best_candidates, pack_candidates, unpack_candidates
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, fingerprint, unpack_matrix

STAGE = "Finding neighbours"
QUERIES_AT_ONCE = 1024


def neighbours_of(features: Features, view: str, rows: Array, count: int) -> Neighbours:
    """For a few `rows` of one domain, in ascending order."""
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, rows, count, features.seed)}"
    queries = Job(f"{name}/queries", lambda store: given_rows(matrix.take(workspace, rows), store))
    workspace.on_driver().build(None, [queries])
    shards = layout.source_shards if rows[0] < layout.n_source else layout.target_shards
    search = partial(_search_shard, matrix, queries.name, rows, count)
    jobs = [Job(f"{name}/{s}", partial(search, s, features.ranks[layout.rows(s)])) for s in shards]
    found = [record["candidates"] for record in workspace.build(STAGE, jobs, returns=("candidates",))]
    return unpack_candidates(best_candidates(np.hstack(found), count), features.ranks)


def exact_target_neighbours(features: Features, view: str, count: int) -> Neighbours:
    """For every target row. The time grows with the square of their number."""
    layout, matrix = features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, count, features.seed)}"
    search = partial(_search_target, matrix, count)
    jobs = [Job(f"{name}/{s}", partial(search, s), (features.ranks,)) for s in layout.target_shards]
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
