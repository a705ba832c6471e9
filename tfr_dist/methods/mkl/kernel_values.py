"""The training kernels' values: from formulas or Gram matrices, in a bank, or by row behind a cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfr_dist.errors import InputError
from tfr_dist.kernels.batched import CustomMeasure, KernelSet, WideMeasure, compiled
from tfr_dist.kernels.formulas import Kernel, Views, require_columns, require_finite
from tfr_dist.numerics.arrays import Array, Matrix, squared_norms, to_dense

ASYMMETRY = 1e-5  # of the largest entry, which allows for float32
# Squared distances and their inverses must stay well inside float32's range.
LARGEST_SCALE = 1e32
PROBED_ROWS = 64

LEAST_SLOTS = 2
MOST_TABLED_VALUES = 2**20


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


class RowTable(NamedTuple):
    """The kernels' values at (i, t) are pool[codes[slots[i], t]]. A slot of -1 means a row not at hand."""

    pool: Array
    codes: Array
    slots: Array
    last_used: Array  # for each slot; the clock is the last entry
    diagonal: Array


@compiled
def mark_used(table: RowTable, row: int) -> bool:
    """False if the row is not at hand."""
    if table.slots[row] < 0:
        return False
    table.last_used[-1] += 1
    table.last_used[table.slots[row]] = table.last_used[-1]
    return True


class KernelRows:
    """Keeps the rows that were used last."""

    def __init__(self, pool: Array, codes: Array, diagonal: Array) -> None:
        slots = np.full(len(diagonal), -1)
        self.table = RowTable(pool, codes, slots, np.zeros(len(codes) + 1, np.int64), diagonal)
        self.owners = np.full(len(codes), -1)

    def fetch(self, row: int) -> None:
        table = self.table
        if table.slots[row] < 0:
            slot = int(table.last_used[:-1].argmin())
            if self.owners[slot] >= 0:
                table.slots[self.owners[slot]] = -1
            self._fill(slot, row)
            self.owners[slot], table.slots[row] = row, slot
        mark_used(table, row)

    def _fill(self, slot: int, row: int) -> None:
        raise NotImplementedError


class BankRows(KernelRows):
    def __init__(self, bank: PackedBank) -> None:
        rows = np.arange(bank.size)
        codes = np.empty((bank.size, bank.size), np.int32)
        super().__init__(bank.values, codes, bank.values[triangle_index(rows, rows)])

    def _fill(self, slot: int, row: int) -> None:
        self.table.codes[slot] = triangle_index(np.array(row), np.arange(len(self.owners)))


class CachedRows(KernelRows):
    def __init__(self, source: ComputedKernels, memory: int) -> None:
        self.source, size = source, source.size
        slots = _slots(memory, 4 * size * (source.count + 1), min(size, 2**31 // size))
        pool = np.empty((slots * size, source.count), np.float32)
        super().__init__(pool, np.empty((slots, size), np.int32), source.diagonal())

    def _fill(self, slot: int, row: int) -> None:
        size = self.source.size
        self.table.codes[slot] = np.arange(slot * size, (slot + 1) * size)
        self.source.fill_row(row, self.table.pool[slot * size : (slot + 1) * size])


class TabledRows(KernelRows):
    """Gaussians of small whole numbers take few values, so a row need hold only its squared distances."""

    def __init__(self, source: ComputedKernels, memory: int) -> None:
        self.rows = source.rows.parts[0]
        self.norms = squared_norms(self.rows)
        distances = np.arange(_largest_distance(self.rows) + 1, dtype=np.float32)
        pool = source.kernels.values(distances[:, None], source.scales)
        codes = np.empty((_slots(memory, 4 * source.size, source.size), source.size), np.int32)
        super().__init__(pool, codes, source.diagonal())

    @staticmethod
    def suit(source: ComputedKernels) -> bool:
        (measure, *others), rows = source.kernels.measures, source.rows.parts[0]
        if others or not isinstance(measure, WideMeasure) or measure.inner:
            return False
        entries = rows.data if sparse.issparse(rows) else rows
        return not (entries % 1).any() and _largest_distance(rows) * source.count <= MOST_TABLED_VALUES

    def _fill(self, slot: int, row: int) -> None:
        inner = self.rows @ to_dense(self.rows[row : row + 1]).ravel()
        self.table.codes[slot] = self.norms + self.norms[row] - 2 * inner


def rows_on_demand(source: ComputedKernels, memory: int) -> KernelRows:
    return (TabledRows if TabledRows.suit(source) else CachedRows)(source, memory)


def _largest_distance(rows: Matrix) -> float:
    return 4 * float(squared_norms(rows).max())


def _slots(memory: int, row_bytes: int, most: int) -> int:
    return max(LEAST_SLOTS, min(most, memory // row_bytes))
