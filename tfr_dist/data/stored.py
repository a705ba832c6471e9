"""A table that is too large for the driver: its rows in shards of a store, and a sample of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.data.files.open import coalesced
from tfr_dist.data.identity import BLANK, as_written, identified, plain_id, unguarded
from tfr_dist.data.table import BATCH_ROWS, Batch, Piece, Request, Table, row_ids, rows_of_column
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import (
    digest,
    parted,
    unpack_matrix,
    unpack_strings,
)
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import Workspace

# All that `plain_id` may take from either end of an id.
ID_PADDING = " \t\r\n'+-0."


@dataclass(frozen=True)
class Sampled:
    """How some rows stand for a larger table. Each array has an entry for each of them."""

    size: int  # of the table
    origin: str  # a digest of all its rows
    places: Array  # in the table
    digests: Array  # which copies share
    is_random: Array  # drawn by place alone, so that they can measure the rest
    is_spare: Array  # drawn by content, and not among those. The others were asked for

    @property
    def rows_each(self) -> float:
        return self.size / int(self.is_random.sum())

    def with_rows(self, places: Array, digests: Array) -> "Sampled":
        is_random, is_spare = (np.pad(own, (0, len(places))) for own in (self.is_random, self.is_spare))
        places, digests = np.r_[self.places, places], np.r_[self.digests, digests]
        return Sampled(self.size, self.origin, places, digests, is_random, is_spare)


@dataclass(frozen=True)
class Shard:
    """A small handle, which one task can read."""

    number: int
    name: str  # follows from the content
    start: int
    stop: int
    has_mixed_ids: bool  # as the files of one folder may. Then all are text

    def digests(self, store: BlockStore, kind: str = "digests") -> Array:
        """Or with `kind`, the "verbatim" ones."""
        return store.read(f"{self.name}-rows", [kind])[kind]

    def names(self, store: BlockStore) -> tuple[pa.Array, pa.Array | None]:
        """Its ids, and any labels."""
        packed = store.read(f"{self.name}-rows", ["names"])["names"]
        table = pa.ipc.open_stream(pa.py_buffer(packed)).read_all()
        found = {name: table[name].combine_chunks() for name in table.column_names}
        ids = found["id"] if "id" in found else pa.array(np.arange(self.start, self.stop))
        return ids.cast(pa.large_string()) if self.has_mixed_ids else ids, found.get("label")

    def columns(self, store: BlockStore) -> list[Any]:
        """The texts and then the vectors, in the order of the request."""
        records = parted(store.read(f"{self.name}-columns"))
        return [unpack_strings(own) if "utf8" in own else unpack_matrix(own) for own in records]

    def batch(self, store: BlockStore, request: Request, rows: Array) -> Batch:
        columns, (ids, labels) = [rows_of_column(own, rows) for own in self.columns(store)], self.names(store)
        return Batch(
            len(rows),
            dict(zip(request.texts, columns, strict=False)),
            dict(zip(request.vectors, columns[len(request.texts) :], strict=True)),
            ids.take(rows),
            None if labels is None else labels.take(rows),
        )


@dataclass(frozen=True)
class StoredTable:
    names: Sequence[str]
    sizes: Sequence[int]
    has_mixed_ids: bool

    @classmethod
    def of(cls, workspace: Workspace, table: Table, request: Request, shard_rows: int) -> "StoredTable":
        """The one pass over the table itself."""
        reader = workspace if workspace.executor.sees(table.files) else workspace.on_driver()
        pieces = reader.map_over("Reading", partial(_store_piece, request, shard_rows), table.pieces)
        names, sizes, id_types = zip(*(shard for shards in pieces for shard in shards), strict=True)
        return cls(names, sizes, len(set(id_types)) > 1)

    @cached_property
    def layout(self) -> Layout:
        return Layout((0, *accumulate(self.sizes)), 0)

    @cached_property
    def shards(self) -> list[Shard]:
        spans = enumerate(zip(self.names, pairwise(self.layout.bounds), strict=True))
        return [Shard(at, name, start, stop, self.has_mixed_ids) for at, (name, (start, stop)) in spans]

    def by_shard(self, places: Array) -> list[tuple[Shard, Array]]:
        """For places in ascending order, each shard that has any, and their positions in it."""
        return [(self.shards[at], rows) for at, rows in self.layout.by_shard(places)]

    def sample(self, workspace: Workspace, n_random: int, n_documents: int, asked: Array) -> Sampled:
        """Random rows, the documents with the lowest digests, and the `asked` places."""
        size = self.layout.size
        random = np.random.default_rng(0).choice(size, n_random, replace=False)
        tasks = [partial(_lowest_in, shard, n_documents) for shard in self.shards]
        _, lowest = workspace.reduce(None, tasks, partial(_lowest, n_documents))
        places = np.unique(np.r_[random, lowest, asked])
        digests = workspace.map(None, [partial(_digests_at, *own) for own in self.by_shard(places)])
        is_random = np.isin(places, random)
        is_spare = np.isin(places, lowest) & ~is_random
        origin = digest(
            sum(workspace.map(None, [partial(_checksum, shard) for shard in self.shards])) % 2**64
        )
        return Sampled(size, origin, places, np.concatenate(digests), is_random, is_spare)

    def pieces(self, store: BlockStore, places: Array) -> list[Piece]:
        """Of the rows at these places, which are in ascending order."""
        parts = self.by_shard(places)
        turns = np.cumsum([len(rows) for _, rows in parts]) // (BATCH_ROWS // 2)
        groups = groupby(zip(turns, parts, strict=True), lambda pair: pair[0])
        return [_Rows(store, [part for _, part in group]) for _, group in groups]

    def find(self, workspace: Workspace, keys: Iterable[object]) -> Array:
        """The places of the rows that these ids may name. Two are enough to show that an id is shared."""
        if not (wanted := {plain_id(own) for key in map(str, keys) for own in (key, unguarded(key))}):
            return np.zeros(0, int)
        tasks = [partial(_named_in, shard) for shard in self.shards]
        found = pd.concat(workspace.map(None, tasks, wanted))
        return np.asarray(found.groupby(found).head(2).index, int)


@dataclass(frozen=True)
class _Rows:
    store: BlockStore
    parts: Sequence[tuple[Shard, Array]]

    def batches(self, request: Request) -> Iterator[Batch]:
        return coalesced(shard.batch(self.store, request, rows) for shard, rows in self.parts)


def _store_piece(
    request: Request, shard_rows: int, store: BlockStore, piece: Piece
) -> list[tuple[str, int, str]]:
    """Each shard's name, its size, and the type of its ids."""
    shards = []
    for batch in coalesced(piece.batches(request), shard_rows):
        columns = batch.packed()
        given = {"id": batch.ids, "label": batch.labels}
        table = pa.table({name: own for name, own in given.items() if own is not None})
        with pa.ipc.new_stream(packed := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        names = np.frombuffer(packed.getvalue(), np.uint8)
        name = digest(*columns.values(), names)
        if not _is_whole(store, name):
            _, digests, verbatim = identified(batch)
            store.write(f"{name}-columns", columns)
            store.write(f"{name}-rows", {"names": names, "digests": digests, "verbatim": verbatim})
        shards.append((name, batch.size, "" if batch.ids is None else str(batch.ids.type)))
    return shards


def _is_whole(store: BlockStore, name: str) -> bool:
    with suppress(DamagedBlockError):
        return bool(store.read(f"{name}-rows") and store.read(f"{name}-columns"))
    return False


def _checksum(shard: Shard, store: BlockStore) -> int:
    """Its part in a sum that follows the rows and their order, but not where the shards were cut."""
    return int(
        shard.digests(store, "verbatim") @ (2 * np.arange(shard.start, shard.stop, dtype=np.uint64) + 1)
    )


def _digests_at(shard: Shard, rows: Array, store: BlockStore) -> Array:
    return shard.digests(store)[rows]


def _lowest_in(shard: Shard, count: int, store: BlockStore) -> tuple[Array, Array]:
    return _lowest(count, [(shard.digests(store), np.arange(shard.start, shard.stop))])


def _lowest(count: int, parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Digests, each with its first place."""
    digests, places = map(np.concatenate, zip(*parts, strict=True))
    values, first = np.unique(digests, return_index=True)
    first = first[values != BLANK][:count]
    return digests[first], places[first]


def _named_in(shard: Shard, store: BlockStore, wanted: set[str]) -> pd.Series:
    """Ids, by place."""
    ids = pa.array(as_written(row_ids(shard.names(store)[0], 0, 0)), pa.large_string())
    # Arrow finds the few that are worth a closer look.
    cores = pa.array([own.strip(ID_PADDING) for own in wanted], pa.large_string())
    rows = np.flatnonzero(pc.is_in(pc.utf8_trim(pc.utf8_trim_whitespace(ids), ID_PADDING), cores))
    found = pd.Series(ids.take(rows).to_pylist(), shard.start + rows, object)
    found = found[found.map(plain_id).isin(wanted)]
    return found.groupby(found).head(2)
