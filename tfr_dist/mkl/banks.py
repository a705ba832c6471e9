"""Sweeps over every pair of training rows, with the kernels' values kept in memory or made afresh."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.kernels.compiling import compiled


class PairBlock(NamedTuple):
    """Pairs of rows, each in one order only, and a row of float32 values for each: one a kernel."""

    left: Array
    right: Array
    values: Array


class Bank:
    def __init__(self, size: int, count: int, blocks: Callable[[], Iterable[PairBlock]]) -> None:
        self.size, self.count, self.blocks = size, count, blocks

    def combine(self, weights: Array) -> Array:
        """K_d."""
        matrix = np.empty((self.size, self.size))
        for block in self.blocks():
            _combine(block, weights, matrix)
        return matrix

    def multiply(self, vector: Array) -> Array:
        """K_k vector, in column k."""
        products = np.zeros((self.size, self.count))
        for block in self.blocks():
            _multiply(block, vector, products)
        return products


class PackedBank(Bank):
    """The lower triangles, in memory."""

    def __init__(self, size: int, count: int, blocks: Iterable[PairBlock]) -> None:
        pairs = size * (size + 1) // 2
        whole = PairBlock(
            np.empty(pairs, np.int32), np.empty(pairs, np.int32), np.empty((pairs, count), np.float32)
        )
        for block in blocks:
            at = triangle_index(block.left, block.right)
            whole.left[at], whole.right[at], whole.values[at] = block
        self.values = whole.values
        super().__init__(size, count, lambda: [whole])

    @staticmethod
    def n_bytes(size: int, count: int) -> int:
        return 2 * size * (size + 1) * (count + 2)


def triangle_index(left: Array, right: Array) -> Array:
    later = np.maximum(left, right).astype(np.int64)
    return later * (later + 1) // 2 + np.minimum(left, right)


@compiled
def _combine(block: PairBlock, weights: Array, matrix: Array) -> None:
    values = block.values
    for pair in range(len(values)):
        total = 0.0
        for k in range(len(weights)):
            total += weights[k] * values[pair, k]
        matrix[block.left[pair], block.right[pair]] = matrix[block.right[pair], block.left[pair]] = total


@compiled
def _multiply(block: PairBlock, vector: Array, products: Array) -> None:
    values = block.values
    for pair in range(len(values)):
        i, t = block.left[pair], block.right[pair]
        factor = vector[t]
        if factor != 0:
            for k in range(values.shape[1]):
                products[i, k] += factor * values[pair, k]
        factor = vector[i]
        if i != t and factor != 0:
            for k in range(values.shape[1]):
                products[t, k] += factor * values[pair, k]
