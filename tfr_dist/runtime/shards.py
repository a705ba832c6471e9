"""A matrix in the store, cut into shards of rows: the source's first, then the target's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfr_dist.numerics.arrays import Array, Matrix, stack_rows
from tfr_dist.runtime.records import Record, pack_matrix, unpack_matrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace


@dataclass(frozen=True)
class Layout:
    """No shard holds rows of two domains."""

    bounds: tuple[int, ...]
    n_source: int

    @classmethod
    def even(cls, n_source: int, n_target: int, most_rows: int) -> "Layout":
        def cuts(count: int) -> list[int]:
            shards = -(-count // most_rows)
            return [count * (shard + 1) // shards for shard in range(shards)]

        return cls((0, *cuts(n_source), *(n_source + cut for cut in cuts(n_target))), n_source)

    @property
    def size(self) -> int:
        return self.bounds[-1]

    @property
    def n_target(self) -> int:
        return self.size - self.n_source

    @property
    def shards(self) -> range:
        return range(len(self.bounds) - 1)

    @property
    def source_shards(self) -> range:
        return range(self.bounds.index(self.n_source))

    @property
    def target_shards(self) -> range:
        return self.shards[len(self.source_shards) :]

    def rows(self, shard: int) -> slice:
        return slice(self.bounds[shard], self.bounds[shard + 1])

    def by_shard(self, rows: Array) -> list[tuple[int, Array]]:
        """For rows in ascending order, each shard that has any, and their positions in it."""
        parts = np.split(rows, np.searchsorted(rows, self.bounds[1:-1]))
        return [(shard, own - self.bounds[shard]) for shard, own in enumerate(parts) if len(own)]

    def collect(self, rows: Array, read: Callable[[int], Matrix]) -> Matrix:
        return stack_rows([read(shard)[own] for shard, own in self.by_shard(rows)])

    def fetch(self, workspace: Workspace, rows: Array, read: Callable[[BlockStore, int], Matrix]) -> Matrix:
        """The same with a task for each shard."""
        return stack_rows(workspace.map(None, [partial(_rows_of, read, *own) for own in self.by_shard(rows)]))


def _rows_of(read: Callable[[BlockStore, int], Matrix], shard: int, rows: Array, store: BlockStore) -> Matrix:
    return read(store, shard)[rows]


@dataclass(frozen=True)
class ShardedMatrix:
    name: str
    layout: Layout
    width: int
    columns: tuple[int, ...] | None = None  # read only these

    def block_name(self, shard: int) -> str:
        return f"{self.name}/{shard}"

    def read(self, store: BlockStore, shard: int) -> Matrix:
        rows = unpack_matrix(store.read(self.block_name(shard)))
        return rows if self.columns is None else rows[:, list(self.columns)]

    def build(self, workspace: Workspace, stage: str | None, makers: Sequence[Callable[..., Record]]) -> None:
        workspace.build(stage, [BlockSpec(self.block_name(shard), make) for shard, make in enumerate(makers)])

    def take(self, workspace: Workspace, rows: Array) -> Matrix:
        """Brings the given rows, which must be in ascending order, to the driver."""
        return self.layout.fetch(workspace, rows, self.read)

    def rows_at(self, store: BlockStore, rows: Array) -> Matrix:
        """The same within one task."""
        return self.layout.collect(rows, partial(self.read, store))


def given_rows(rows: Matrix, store: BlockStore) -> Record:
    """A job's maker for a block that the driver already holds."""
    return pack_matrix(rows)
