"""The exact tiles as a bank of centred, scaled kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.blocks.linear import linear_term
from tfr_dist.blocks.tile_tasks import tile_products, tile_traces
from tfr_dist.blocks.tiles import Tiles
from tfr_dist.kernels.binding import group_by_base
from tfr_dist.kernels.definitions import Linear
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.operators import DenseKernel, KernelOperator, centred, inverse_scales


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
        factors, offset, coefficients = (
            weights * self.inverse_scales,
            coefficients.sum(axis=0),
            centred(coefficients),
        )
        terms: list[LinearTerm | KernelTerm] = []
        curved = []
        for member in np.flatnonzero(factors).tolist():
            if isinstance(kernels[member], Linear):
                term, shift = linear_term(features, kernels[member], factors[member] * coefficients)
                terms.append(term)
                offset += shift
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
