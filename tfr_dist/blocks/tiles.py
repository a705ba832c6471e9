"""Exact tiles: the upper triangle of every base block in the store, and the passes over them."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import DTypeLike

from tfr_dist.arrays import Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.shards import given_rows
from tfr_dist.blocks.tile_tasks import NeighbourSearch, Tile, add_tile, make_tile, tile_inner_products
from tfr_dist.execution.workspace import Job
from tfr_dist.kernels.binding import group_by_base, require_finite
from tfr_dist.kernels.definitions import Base, Kernel
from tfr_dist.kernels.maps import KernelTerm
from tfr_dist.numerics.graphs import NEIGHBOUR_LIST_LENGTH, Neighbours, best_candidates, unpack_candidates
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, fingerprint

WeightedTiles = list[tuple[Tile, list[Kernel], Array]]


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
        is_view = base == Base(base.view)
        jobs = []
        for tile in tiles:
            search = None
            if is_view and (tile.left in self.layout.source_shards) == (
                tile.right in self.layout.source_shards
            ):
                search = NeighbourSearch(list_length, *self.sides(tile, features.ranks))
            jobs.append(Job(tile.name, partial(make_tile, tile, base, matrix, kernels, self.dtype, search)))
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
            for shard, part in zip(
                (tile.left, tile.right), np.split(record["candidates"], [rows.stop - rows.start]), strict=True
            ):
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
        jobs = [
            Job(
                f"{name}/{left}-{right}",
                partial(given_rows, symmetric[self.layout.rows(left), self.layout.rows(right)]),
            )
            for left, right in self.positions
        ]
        with self.workspace.on_driver().transient(name, jobs):
            return self.sum_by_kernel(
                "Reducing trace terms",
                lambda tile, kernels: partial(
                    tile_inner_products, tile, kernels, f"{name}/{tile.left}-{tile.right}"
                ),
            )

    def weighted(self, factors: Array) -> list[WeightedTiles]:
        """For each position, the parts of sum_m factors[m] K_m. A kernel of weight zero is never mapped."""
        groups = group_by_base(self.kernels, np.flatnonzero(factors)).items()
        return [
            [
                (self.tiles[base][at], [self.kernels[m] for m in members], factors[members])
                for base, members in groups
            ]
            for at in range(len(self.positions))
        ]

    def assemble(self, factors: Array, offsets: Array | None = None) -> Array:
        """sum_m factors[m] K_m on the driver, with offsets[i] + offsets[j] added to entry (i, j)."""
        total = np.empty((self.layout.size, self.layout.size), self.dtype)

        def fill(left: slice, right: slice, parts: WeightedTiles, store: BlockStore) -> None:
            total[left, right] = 0 if offsets is None else offsets[left, None] + offsets[right]
            add_tiles(parts, total[left, right], store)
            if left != right:
                total[right, left] = total[left, right].T

        tasks = [
            partial(fill, self.layout.rows(left), self.layout.rows(right), parts)
            for (left, right), parts in zip(self.positions, self.weighted(factors), strict=True)
        ]
        self.workspace.on_driver().map(None, tasks)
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


def add_tiles(parts: Iterable[tuple[Tile, list[Kernel], Array]], total: Array, store: BlockStore) -> None:
    for tile, kernels, factors in parts:
        add_tile(tile, kernels, factors, total, store)
