"""Kernel rows for SMO: all in a bank, or computed on demand behind a cache."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfr_dist.kernels.batched import WideMeasure, compiled
from tfr_dist.methods.mkl.kernel_values import ComputedKernels, PackedBank, triangle_index
from tfr_dist.numerics.arrays import Array, Matrix, squared_norms, to_dense

LEAST_SLOTS = 2
MOST_TABLED_VALUES = 2**20


# Numba's cache on disk names this module, and fails to load if a class in a compiled signature moves.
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
