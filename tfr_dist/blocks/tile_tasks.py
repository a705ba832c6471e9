"""What a worker does with one tile: a pair of shards on or above the diagonal, of one base block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from tfr_dist.arrays import Array, squared_norms
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.kernels.definitions import Base, Kernel
from tfr_dist.kernels.pairs import Pairs
from tfr_dist.numerics.graphs import best_candidates, pack_candidates
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record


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
        record = store.read(self.name, ("base", "left_norms", "right_norms"))
        return Pairs(record["base"], record["left_norms"], record["right_norms"], self.spread)

    def strips(self, pairs: Pairs, kernels: Sequence[Kernel]) -> Iterator[tuple[int, slice, Array]]:
        """Each kernel's position, some rows, and its values on them."""
        for rows, strip in pairs.strips():
            for position, kernel in enumerate(kernels):
                yield position, rows, kernel.shifted(strip) if self.shifted else kernel.values(strip)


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
    # An overflow is reported once, by the driver, which checks the sums.
    with np.errstate(over="ignore", invalid="ignore"):
        block = base.block(left, right, dtype)
        if tile.on_diagonal and base.function is None:
            np.fill_diagonal(block, 0)
        pairs = Pairs(block, squared_norms(left), squared_norms(right), tile.spread)
        sums = _sums(tile, pairs, kernels)
    return {
        "base": block,
        "left_norms": pairs.left_norms,
        "right_norms": pairs.right_norms,
        "sums": sums,
        "candidates": _candidates(tile, pairs, search) if search else np.zeros((0, 0), np.uint64),
    }


def _sums(tile: Tile, pairs: Pairs, kernels: Sequence[Kernel]) -> Array:
    """For each kernel: its row sums, then its column sums, then its diagonal's sum."""
    height, width = pairs.base.shape
    sums = np.zeros((len(kernels), height + width + 1))
    for position, rows, values in tile.strips(pairs, kernels):
        values = values.astype(np.float64, copy=False)
        sums[position, :height][rows] = values @ np.ones(width)
        if tile.on_diagonal:
            sums[position, -1] += np.trace(values, rows.start)
        else:
            sums[position, height:-1] += np.ones(len(values)) @ values
    return sums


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
    return np.concatenate(
        [
            best_candidates(pack_candidates(np.ascontiguousarray(side[at : at + 64]), ranks), search.count)
            for side, ranks in sides
            for at in range(0, len(side), 64)
        ]
    )


def tile_traces(tile: Tile, kernels: Sequence[Kernel], left: Array, right: Array, store: BlockStore) -> Array:
    """This tile's part of tr(V' K_m V)."""
    traces = np.zeros(len(kernels))
    right = right.astype(np.float32)
    for position, rows, values in tile.strips(tile.read(store), kernels):
        traces[position] += np.vdot(left[rows], values @ right)
    return tile.copies * traces


def tile_inner_products(tile: Tile, kernels: Sequence[Kernel], other: str, store: BlockStore) -> Array:
    """This tile's part of <K_m, R>, with R's tile in the block `other`."""
    block = store.read(other)["values"]
    products = np.zeros(len(kernels))
    for position, rows, values in tile.strips(tile.read(store), kernels):
        products[position] += np.vdot(block[rows], values)
    return tile.copies * products


def tile_products(
    tile: Tile, kernels: Sequence[Kernel], left: Array, right: Array, store: BlockStore
) -> dict[int, Array]:
    """This tile's part of K_m V, by shard."""
    for_left, for_right = np.zeros((len(kernels), *left.shape)), np.zeros((len(kernels), *right.shape))
    left, right = left.astype(np.float32), right.astype(np.float32)
    for position, rows, values in tile.strips(tile.read(store), kernels):
        for_left[position, rows] = values @ right
        if not tile.on_diagonal:
            for_right[position] += values.T @ left[rows]
    return {tile.right: for_right, tile.left: for_left}


def add_tile(tile: Tile, kernels: Sequence[Kernel], factors: Array, total: Array, store: BlockStore) -> None:
    for position, rows, values in tile.strips(tile.read(store), kernels):
        total[rows] += values * float(factors[position])
