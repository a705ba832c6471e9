"""The training kernels' values, from formulas or Gram matrices, and the sweeps over every pair of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.kernels.batched import CustomMeasure, KernelSet, compiled
from tfr_dist.kernels.formulas import Kernel, Views, require_columns, require_finite
from tfr_dist.numerics.arrays import Array

ASYMMETRY = 1e-5  # of the largest entry, which allows for float32
# Squared distances and their inverses must stay well inside float32's range.
LARGEST_SCALE = 1e32
PROBED_ROWS = 64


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


def lower_pairs(left: Array, right: Array, values: Array) -> PairBlock:
    """A tile's pairs, given row by row. A tile on the diagonal keeps one order of each."""
    rows, columns = np.repeat(left, len(right)).astype(np.int32), np.tile(right, len(left)).astype(np.int32)
    kept = rows >= columns if left[0] == right[0] else slice(None)
    return PairBlock(rows[kept], columns[kept], values[kept])


def unit_trace_scales(traces: Array) -> Array:
    return 1 / np.where(traces > 0, traces, 1)


class ComputedKernels:
    def __init__(self, kernels: Sequence[Kernel], views: Views, unit_trace: bool) -> None:
        require_columns(kernels, views)
        self.kernels = KernelSet(kernels)
        self.rows = self.kernels.select(views)
        self.kernels.adopt_scale(self.rows)
        self.size, self.count = len(self.rows), len(kernels)
        self.scales = np.ones(self.count)
        with np.errstate(over="ignore"):
            traces = sum(part.sum(axis=0) for part in self._diagonals())
        self._require_finite(np.asarray(traces)[None])
        self._require_range()
        self._probe_functions()
        if unit_trace:
            self.scales = unit_trace_scales(np.asarray(traces))

    def _require_range(self) -> None:
        kernels = self.kernels
        spreads = kernels.spreads[kernels.order][: kernels.n_built_in]
        is_beyond = ~(spreads < LARGEST_SCALE) | ((spreads > 0) & (spreads < 1 / LARGEST_SCALE))
        is_beyond[: kernels.n_gaussians] |= kernels.rates > np.finfo(np.float32).max
        if is_beyond.any():
            raise InputError(
                f"The kernel {kernels.kernels[is_beyond.argmax()].name} has features or a width too large or "
                "too small for float32. Scale the data."
            )

    def _probe_functions(self) -> None:
        """The solvers read only one order of each pair, so they would not notice a wrong function."""
        for measure, part in zip(self.kernels.measures, self.rows.parts, strict=True):
            if isinstance(measure, CustomMeasure):
                rows = part[:PROBED_ROWS]
                gram = measure.between(rows, rows, np.float64).reshape(rows.shape[0], -1)
                _require_gram(gram, f"The kernel {measure.kernel.name}")

    def _diagonals(self) -> Iterator[Array]:
        for tile in self.kernels.tiles(self.size):
            measured = self.kernels.diagonal(self.rows[tile]).astype(np.float64)
            yield self.kernels.values(measured, self.scales)

    def diagonal(self) -> Array:
        return np.vstack([part.astype(np.float32) for part in self._diagonals()])

    def fill_row(self, row: int, out: Array) -> None:
        height = self.kernels.tile_rows**2
        for start in range(0, self.size, height):
            others = self.rows if height >= self.size else self.rows[start : start + height]
            out[start : start + height] = self._values(self.kernels.measure(self.rows[row : row + 1], others))

    def blocks(self) -> Iterator[PairBlock]:
        tiles = list(self.kernels.tiles(self.size))
        rows = [self.rows[tile] for tile in tiles]
        return self.blocks_of(tiles, lambda a, b: self.kernels.measure(rows[a], rows[b]))

    def blocks_of(self, tiles: Sequence[Array], measured: Callable[[int, int], Array]) -> Iterator[PairBlock]:
        for a, left in enumerate(tiles):
            for b, right in enumerate(tiles[: a + 1]):
                block = lower_pairs(left, right, measured(a, b))
                yield block._replace(values=self._values(block.values))

    def _values(self, measured: Array) -> Array:
        values = self.kernels.values(measured, self.scales)
        self._require_finite(values)
        return values

    def _require_finite(self, values: Array) -> None:
        # A Gaussian of finite rows is finite.
        first = self.kernels.n_gaussians
        for at in first + np.flatnonzero(~np.isfinite(values[:, first:]).all(axis=0)):
            require_finite(self.kernels.kernels[at], values[:, at])


class GivenKernels:
    def __init__(self, grams: Array, unit_trace: bool) -> None:
        self.grams, (self.count, self.size, _) = grams, grams.shape
        for at, gram in enumerate(grams):
            _require_gram(gram, f"Gram matrix {at}")
        traces = np.einsum("kii->k", grams, dtype=np.float64)
        self.scales = unit_trace_scales(traces) if unit_trace else np.ones(self.count)
        if (traces * self.scales).max() > LARGEST_SCALE:
            raise InputError("The Gram matrices are too large for float32. Scale them, or set unit_trace.")

    def blocks(self) -> Iterator[PairBlock]:
        for row in range(self.size):
            values = self.grams[:, row, : row + 1] * self.scales[:, None]
            yield PairBlock(np.full(row + 1, row), np.arange(row + 1), values.T)


def _require_gram(gram: Array, name: str) -> None:
    largest = np.abs(gram).max()
    if not np.isfinite(largest):
        raise InputError(f"{name} has NaN or infinity.")
    if np.abs(gram - gram.T).max() > ASYMMETRY * largest:
        raise InputError(f"{name} is not symmetric. Pass each kernel between the training rows themselves.")
    diagonal = np.diagonal(gram)
    if diagonal.min() < -ASYMMETRY * largest or diagonal.max() < (1 - ASYMMETRY) * largest:
        raise InputError(f"{name} is not positive semi-definite. Does it hold distances, not similarities?")
