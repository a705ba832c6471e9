"""Exact tiles: the upper triangle of every base block in the store, the passes over them, and their bank."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, combinations_with_replacement

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from tfr_dist.kernels.factors import ExactFeatures, Strips, project
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import PAIR_FIELDS, Base, Kernel, Linear, Pairs, group_by_base, require_finite
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.numerics.graphs import (
    NEIGHBOUR_LIST_LENGTH,
    Neighbours,
    best_candidates,
    nearest_candidates,
    unpack_candidates,
)
from tfr_dist.numerics.solvers import DenseKernel, KernelOperator, inverse_scales
from tfr_dist.runtime.records import Record, fingerprint
from tfr_dist.runtime.shards import ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec


@dataclass(frozen=True)
class Tile:
    name: str
    left: int
    right: int
    spread: float
    shifted: bool

    @property
    def on_diagonal(self) -> bool:
        return self.left == self.right

    @property
    def copies(self) -> int:
        """How often the tile occurs in the whole symmetric matrix."""
        return 1 if self.on_diagonal else 2

    def read(self, store: BlockStore) -> Pairs:
        return Pairs(**store.read(self.name, PAIR_FIELDS), spread=self.spread)

    def terms(self, pairs: Pairs, kernels: Sequence[Kernel]) -> tuple[Array, Strips]:
        """How much each kernel has of each term, and the terms' values.

        Wide Gaussians are sums of the same few powers, so a pass makes and multiplies those only once.
        """
        series = [kernel.series(pairs) if self.shifted and kernels[1:] else [] for kernel in kernels]
        others, depth = [at for at, own in enumerate(series) if not own], max(map(len, series), default=0)
        mix = np.zeros((len(kernels), depth + len(others)))
        mix[others, depth:] = np.eye(len(others))
        for row, own in zip(mix, series, strict=True):
            row[: len(own)] = own

        def strips() -> Strips:
            for rows, strip in pairs.strips():
                powers = accumulate([pairs.shares(rows)] * depth, np.multiply) if depth else ()
                rest = (
                    kernels[at].shifted(strip) if self.shifted else kernels[at].values(strip) for at in others
                )
                for term, values in enumerate(chain(powers, rest)):
                    yield term, rows, values

        return mix, strips()


@dataclass(frozen=True)
class NeighbourSearch:
    count: int
    left_ranks: Array
    right_ranks: Array


def make_tile(
    tile: Tile,
    base: Base,
    matrix: ShardedMatrix,
    kernels: Sequence[Kernel],
    dtype: DTypeLike,
    search: NeighbourSearch | None,
    store: BlockStore,
) -> Record:
    """The base block, with the kernels' normalising sums and the neighbour candidates from the same pass."""
    left = matrix.read(store, tile.left)
    right = left if tile.on_diagonal else matrix.read(store, tile.right)
    record = base.pairs(left, right, dtype)
    if tile.on_diagonal and base.function is None:
        np.fill_diagonal(record["base"], 0)
    pairs = Pairs(**record, spread=tile.spread)
    with np.errstate(over="ignore", invalid="ignore"):  # the driver checks the sums
        sums = _sums(tile, pairs, kernels)
    candidates = _candidates(tile, pairs, search) if search else np.zeros((0, 0), np.uint64)
    return record | {"sums": sums, "candidates": candidates}


def _sums(tile: Tile, pairs: Pairs, kernels: Sequence[Kernel]) -> Array:
    """For each kernel: its row sums, then its column sums, then its diagonal's sum."""
    height, width = pairs.base.shape
    mix, strips = tile.terms(pairs, kernels)
    sums = np.zeros((mix.shape[1], height + width + 1))
    for position, rows, values in strips:
        values = values.astype(np.float64, copy=False)
        sums[position, :height][rows] = values @ np.ones(width)
        if tile.on_diagonal:
            sums[position, -1] += np.trace(values, rows.start)
        else:
            sums[position, height:-1] += np.ones(len(values)) @ values
    return sparse.csr_array(mix) @ sums  # sparse, so that one kernel's overflow stays its own


def _candidates(tile: Tile, pairs: Pairs, search: NeighbourSearch) -> Array:
    """The best for each left row, then for each right row."""
    distances = pairs.base.astype(np.float32)
    # An empty row is every row's nearest neighbour, and means nothing.
    distances[pairs.left_norms == 0] = np.inf
    distances[:, pairs.right_norms == 0] = np.inf
    sides = [(distances, search.right_ranks)]
    if tile.on_diagonal:
        np.fill_diagonal(distances, np.inf)
    else:
        sides.append((distances.T, search.left_ranks))
    return np.concatenate([nearest_candidates(side, ranks, search.count) for side, ranks in sides])


def tile_traces(tile: Tile, kernels: Sequence[Kernel], left: Array, right: Array, store: BlockStore) -> Array:
    """This tile's part of tr(V' K_m V)."""
    mix, strips = tile.terms(tile.read(store), kernels)
    traces, right = np.zeros(mix.shape[1]), right.astype(np.float32)
    for position, rows, values in strips:
        traces[position] += np.vdot(left[rows], values @ right)
    return tile.copies * mix @ traces


def tile_inner_products(tile: Tile, kernels: Sequence[Kernel], other: str, store: BlockStore) -> Array:
    """This tile's part of <K_m, R>, with R's tiles in the folder `other`."""
    block = store.read(f"{other}/{tile.left}-{tile.right}")["values"]
    mix, strips = tile.terms(tile.read(store), kernels)
    products = np.zeros(mix.shape[1])
    for position, rows, values in strips:
        products[position] += np.vdot(block[rows], values)
    return tile.copies * mix @ products


def tile_products(
    tile: Tile, kernels: Sequence[Kernel], left: Array, right: Array, store: BlockStore
) -> dict[int, Array]:
    """This tile's part of K_m V, by shard."""
    mix, strips = tile.terms(tile.read(store), kernels)
    for_left, for_right = np.zeros((mix.shape[1], *left.shape)), np.zeros((mix.shape[1], *right.shape))
    left, right = left.astype(np.float32), right.astype(np.float32)
    for position, rows, values in strips:
        for_left[position, rows] = values @ right
        if not tile.on_diagonal:
            for_right[position] += values.T @ left[rows]
    return {tile.right: np.tensordot(mix, for_right, 1), tile.left: np.tensordot(mix, for_left, 1)}


class Tiles:
    """The kernels as they are, neither centred nor scaled. `shifted` ones are right only once centred."""

    def __init__(
        self,
        features: Features,
        kernels: Sequence[Kernel],
        *,
        n_neighbors: int,
        shifted: bool,
        dtype: DTypeLike,
        stage: str | None = "Computing kernel blocks",
    ) -> None:
        self.features, self.kernels, self.shifted, self.dtype = features, kernels, shifted, dtype
        self.layout, self.workspace = features.layout, features.workspace
        self.positions = list(combinations_with_replacement(self.layout.shards, 2))
        self.row_sums = np.zeros((len(kernels), self.layout.size))
        self.diagonal_sums = np.zeros(len(kernels))
        self.neighbours: dict[str, Neighbours] = {}  # by view; within each row's own domain
        self.tiles: dict[Base, list[Tile]] = {}
        groups: dict[Base, list[int]] = {Base(view): [] for view in features.views}
        groups |= group_by_base(kernels)
        for base, members in groups.items():
            self._build(base, members, max(n_neighbors, NEIGHBOUR_LIST_LENGTH), stage)
        for kernel, sums in zip(kernels, self.row_sums, strict=True):
            require_finite(kernel, sums)

    def _build(self, base: Base, members: list[int], list_length: int, stage: str | None) -> None:
        features, kernels = self.features, [self.kernels[member] for member in members]
        matrix, spread = features.matrix(base), features.summary(base).spread
        # Nothing says whether a function still computes what it did, so its blocks are never reused.
        identity = uuid.uuid4() if base.function else kernels
        name = fingerprint(
            matrix, identity, np.dtype(self.dtype).name, self.shifted, list_length, features.ranks
        )
        tiles = [
            Tile(f"tiles/{name}/{left}-{right}", left, right, spread, self.shifted)
            for left, right in self.positions
        ]
        is_view, source = base == Base(base.view), self.layout.source_shards
        jobs = []
        for tile in tiles:
            is_one_domain = (tile.left in source) == (tile.right in source)
            ranks = self.sides(tile, features.ranks)
            search = NeighbourSearch(list_length, *ranks) if is_view and is_one_domain else None
            make = partial(make_tile, tile, base, matrix, kernels, self.dtype, search)
            jobs.append(BlockSpec(tile.name, make))
        records = self.workspace.build(stage, jobs, returns=("sums", "candidates"))
        self.tiles[base] = tiles
        for tile, record in zip(tiles, records, strict=True):
            left, right = self.layout.rows(tile.left), self.layout.rows(tile.right)
            self.row_sums[members, left] += record["sums"][:, : left.stop - left.start]
            self.row_sums[members, right] += record["sums"][:, left.stop - left.start : -1]
            self.diagonal_sums[members] += record["sums"][:, -1]
        if is_view:
            self.neighbours[str(base.view)] = self._merge_candidates(tiles, records, list_length)

    def _merge_candidates(self, tiles: list[Tile], records: list[Record], count: int) -> Neighbours:
        found: list[list[Array]] = [[] for _ in self.layout.shards]
        for tile, record in zip(tiles, records, strict=True):
            rows = self.layout.rows(tile.left)
            parts = np.split(record["candidates"], [rows.stop - rows.start])
            for shard, part in zip((tile.left, tile.right), parts, strict=True):
                if part.size:
                    found[shard].append(part)
        packed = np.concatenate([best_candidates(np.hstack(parts), count) for parts in found])
        return unpack_candidates(packed, self.features.ranks)

    def sides(self, tile: Tile, by_row: Array) -> tuple[Array, Array]:
        return by_row[self.layout.rows(tile.left)], by_row[self.layout.rows(tile.right)]

    def sum_by_kernel(
        self, stage: str | None, task_for: Callable[[Tile, list[Kernel]], Callable[..., Array]]
    ) -> Array:
        """One number for each kernel, from float64 partial sums that the workers reduce as a tree."""
        totals = np.zeros(len(self.kernels))
        for base, members in group_by_base(self.kernels).items():
            kernels = [self.kernels[member] for member in members]
            totals[members] = self.workspace.reduce(
                stage, [task_for(tile, kernels) for tile in self.tiles[base]], sum
            )
        return totals

    def inner_products(self, symmetric: Array) -> Array:
        """<K_m, R> for every m. R goes to the store tile by tile, where the workers meet it."""
        name = f"matrices/{uuid.uuid4().hex}"
        rows = self.layout.rows
        jobs = [
            BlockSpec(f"{name}/{left}-{right}", partial(given_rows, symmetric[rows(left), rows(right)]))
            for left, right in self.positions
        ]
        with self.workspace.on_driver().transient(name, jobs):
            return self.sum_by_kernel(
                "Reducing trace terms",
                lambda tile, kernels: partial(tile_inner_products, tile, kernels, name),
            )

    def assemble(self, factors: Array, offsets: Array | None = None) -> Array:
        """sum_m factors[m] K_m on the driver, with offsets[i] + offsets[j] added to entry (i, j)."""
        total = np.empty((self.layout.size, self.layout.size), self.dtype)
        # A kernel of weight zero is never mapped.
        groups = group_by_base(self.kernels, np.flatnonzero(factors))

        def fill(at: int, store: BlockStore) -> None:
            left, right = map(self.layout.rows, self.positions[at])
            block = total[left, right]
            block[:] = 0 if offsets is None else offsets[left, None] + offsets[right]
            for base, members in groups.items():
                tile, kernels = self.tiles[base][at], [self.kernels[member] for member in members]
                mix, strips = tile.terms(tile.read(store), kernels)
                amounts = (factors[members] @ mix).tolist()
                for position, rows, values in strips:
                    block[rows] += values * amounts[position]
            if left != right:
                total[right, left] = block.T

        self.workspace.on_driver().map(None, [partial(fill, at) for at in range(len(self.positions))])
        return total

    def kernel_terms(self, factors: Array, chosen: Iterable[int], coefficients: Array) -> list[KernelTerm]:
        """What gives a new row sum_m factors[m] k_m(x) coefficients, over the chosen kernels."""
        return [
            KernelTerm(
                kernels=tuple(self.kernels[member] for member in members),
                factors=factors[members],
                anchors=self.features.matrix(base).take(self.workspace, np.arange(self.layout.size)),
                spread=self.features.summary(base).spread,
                coefficients=coefficients[None],
                shifted=self.shifted,
            )
            for base, members in group_by_base(self.kernels, chosen).items()
        ]


@dataclass
class TileBank:
    tiles: Tiles

    def __post_init__(self) -> None:
        size = self.tiles.layout.size
        self.row_means = self.tiles.row_sums / size
        self.inverse_scales = inverse_scales(self.tiles.diagonal_sums / size, self.row_means.mean(axis=1))

    def traces(self, vectors: Array) -> Array:
        vectors = centred(vectors)
        return self.inverse_scales * self.tiles.sum_by_kernel(
            None, lambda tile, kernels: partial(tile_traces, tile, kernels, *self.tiles.sides(tile, vectors))
        )

    def products(self, vectors: Array, chosen: Sequence[int]) -> Array:
        tiles, vectors = self.tiles, centred(vectors)
        products: dict[int, Array] = {}
        for base, members in group_by_base(tiles.kernels, chosen).items():
            kernels = [tiles.kernels[member] for member in members]
            tasks = [
                partial(tile_products, tile, kernels, *tiles.sides(tile, vectors))
                for tile in tiles.tiles[base]
            ]
            by_shard = tiles.workspace.reduce(None, tasks, add_by_shard)
            stacked = np.concatenate([by_shard[shard] for shard in tiles.layout.shards], axis=1)
            products.update(zip(members, stacked, strict=True))
        return np.stack([centred(products[member]) * self.inverse_scales[member] for member in chosen])

    def combine(self, weights: Array) -> KernelOperator:
        factors = weights * self.inverse_scales
        row_means = factors @ self.row_means
        return DenseKernel(
            self.tiles.assemble(factors, offsets=(row_means.mean() / 2 - row_means).astype(np.float32))
        )

    def feature_map(self, weights: Array, coefficients: Array) -> FeatureMap:
        features, kernels = self.tiles.features, self.tiles.kernels
        factors, offset = weights * self.inverse_scales, coefficients.sum(axis=0)
        coefficients = centred(coefficients)
        terms: list[LinearTerm | KernelTerm] = []
        curved = []
        for member in np.flatnonzero(factors).tolist():
            if isinstance(kernel := kernels[member], Linear):
                exact = ExactFeatures(features.matrix(kernel.base))
                (own,) = project(features.workspace, exact, factors[member] * coefficients)
                terms.append(LinearTerm(kernel, own))
                offset -= features.summary(kernel.base).mean @ own
            else:
                curved.append(member)
                offset -= factors[member] * (self.row_means[member] @ coefficients)
        terms += self.tiles.kernel_terms(factors, curved, coefficients)
        return FeatureMap(tuple(terms), offset)


def add_by_shard(parts: list[dict[int, Array]]) -> dict[int, Array]:
    total: dict[int, Array] = {}
    for part in parts:
        for shard, values in part.items():
            total[shard] = total[shard] + values if shard in total else values
    return total
