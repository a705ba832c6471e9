"""Nearest neighbours without tiles: exact, or proposed by Faiss and then ranked by exact distances."""

from functools import partial

import numpy as np
from scipy import sparse

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base
from tfr_dist.numerics.arrays import Array, Matrix, squared_distances, squared_norms, stack_rows
from tfr_dist.numerics.graphs import (
    LIST_ROWS,
    MOST_INDEXED,
    POINTS_A_CENTRE,
    Neighbours,
    Points,
    Reduction,
    best_candidates,
    find_centres,
    nearest_candidates,
    nearest_lists,
    pack_candidates,
    propose_neighbours,
    unpack_candidates,
)
from tfr_dist.runtime.records import Record, fingerprint, unpack_matrix
from tfr_dist.runtime.shards import Layout, ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec

STAGE = "Finding neighbours"
QUERIES_AT_ONCE = 1024

SAMPLE_ROWS = 10_000
CANDIDATES_PER_NEIGHBOUR = 6
RECALL_QUERIES = 200
# Each task reads every shard once, so it takes as many rows as this much memory holds.
GROUP_BYTES, MOST_GROUP_ROWS = 2**26, 100_000
QUERY_BYTES, INDEXED_BYTES = 2700, 600
FEWEST_GROUPS = 4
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
    asked, own = unpack_matrix(store.read(queries)), rows - matrix.layout.bounds[shard]
    return {"candidates": _best(asked, own, matrix.read(store, shard), ranks, count)}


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
        found.append(nearest_candidates(distances, ranks, count))
    return np.concatenate(found)


def search_bytes(n_target: int) -> int:
    """What a task of the approximate search holds."""
    return QUERY_BYTES * min(n_target // FEWEST_GROUPS, MOST_GROUP_ROWS) + INDEXED_BYTES * min(
        n_target, MOST_INDEXED
    )


def approximate_target_neighbours(features: Features, view: str, count: int) -> Neighbours:
    """The workers do it all, and the driver gets only the lists."""
    workspace, layout, matrix = features.workspace, features.layout, features.matrix(Base(view))
    name = f"neighbours/{fingerprint(matrix, count, features.seed, 'approximate')}"
    filled = layout.n_source + np.flatnonzero(features.summary(Base(view)).norms[layout.n_source :])
    if len(filled) < 2:
        return exact_target_neighbours(features, view, count)
    n_lists, shards = max(1, len(filled) // LIST_ROWS), layout.target_shards
    sample = features.sample(filled, SAMPLE_ROWS)
    workspace.build(STAGE, [BlockSpec(f"{name}/axes", partial(_find_axes, matrix, sample))])
    workspace.build(
        STAGE, [BlockSpec(f"{name}/points-{s}", partial(_reduce, matrix, name, s)) for s in shards]
    )
    sample = features.sample(filled, POINTS_A_CENTRE * n_lists)
    # In the order of the ranks, so that shuffled input gives the same index.
    centres = partial(_find_centres, layout, name, sample, np.argsort(features.ranks[sample]), n_lists)
    workspace.build(STAGE, [BlockSpec(f"{name}/centres", centres)])
    workspace.build(STAGE, [BlockSpec(f"{name}/lists-{s}", partial(_assign, name, s)) for s in shards])
    by_features = round(features.summary(Base(view)).n_bytes / GROUP_BYTES)
    groups = max(FEWEST_GROUPS, by_features, -(-layout.n_target // MOST_GROUP_ROWS))
    search = partial(_search_group, matrix, name, count)
    jobs = [
        BlockSpec(f"{name}/{group[0]}", partial(search, group.tolist()), (features.ranks,))
        for group in np.array_split(shards, min(groups + groups % 2, len(shards)))
    ]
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


def _find_axes(matrix: ShardedMatrix, sample: Array, store: BlockStore) -> Record:
    reduction = Reduction.fit(matrix.rows_at(store, sample))
    return {name: np.atleast_1d(value) for name, value in vars(reduction).items()}


def _reduce(matrix: ShardedMatrix, name: str, shard: int, store: BlockStore) -> Record:
    axes, rows = store.read(f"{name}/axes"), matrix.read(store, shard)
    reduction = Reduction(axes["columns"], axes["centre"], axes["axes"], bool(axes["by_angle"][0]))
    return {"points": reduction.apply(rows), "filled": squared_norms(rows) > 0}


def _find_centres(
    layout: Layout, name: str, sample: Array, order: Array, count: int, store: BlockStore
) -> Record:
    points = layout.collect(sample, lambda shard: store.read(f"{name}/points-{shard}")["points"])
    return {"centres": find_centres(points[order], count)}


def _assign(name: str, shard: int, store: BlockStore) -> Record:
    """An empty row is in no list, and looks in none."""
    own = store.read(f"{name}/points-{shard}")
    lists = nearest_lists(store.read(f"{name}/centres")["centres"], own["points"])
    return {"lists": np.where(own["filled"][:, None], lists, -1)}


def _search_group(
    matrix: ShardedMatrix, name: str, count: int, shards: list[int], store: BlockStore, ranks: Array
) -> Record:
    layout = matrix.layout

    def read(shard: int) -> Points:
        points, lists = (store.read(f"{name}/{key}-{shard}")[key] for key in ("points", "lists"))
        return Points(points, lists, np.arange(layout.bounds[shard], layout.bounds[shard + 1]))

    queries, centres = Points.joined(map(read, shards)), store.read(f"{name}/centres")["centres"]
    proposed = propose_neighbours(
        centres, queries, map(read, layout.target_shards), CANDIDATES_PER_NEIGHBOUR * count
    )
    return _rerank(matrix, shards, proposed, count, store, ranks)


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
