"""A matrix in the store, cut into shards of rows: the source's first, then the target's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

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

    def collect(self, rows: Array, read: Callable[[int], Matrix]) -> Matrix:
        """Some rows, in ascending order, from their shards."""
        parts = np.split(rows, np.searchsorted(rows, self.bounds[1:-1]))
        return stack_rows(
            [read(shard)[own - self.bounds[shard]] for shard, own in enumerate(parts) if len(own)]
        )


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
        cuts = np.searchsorted(rows, self.layout.bounds)
        tasks = [
            partial(self._take_from, shard, rows[start:stop] - self.layout.bounds[shard])
            for shard, (start, stop) in enumerate(pairwise(cuts))
            if stop > start
        ]
        return stack_rows(workspace.map(None, tasks))

    def rows_at(self, store: BlockStore, rows: Array) -> Matrix:
        """The same within one task."""
        return self.layout.collect(rows, partial(self.read, store))

    def _take_from(self, shard: int, rows: Array, store: BlockStore) -> Matrix:
        return self.read(store, shard)[rows]


def given_rows(rows: Matrix, store: BlockStore) -> Record:
    """A job's maker for a block that the driver already holds."""
    return pack_matrix(rows)
