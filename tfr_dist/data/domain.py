"""One domain's rows: surveyed without writing, for the plan, and then staged as raw blocks in the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.table import Batch, Key, Piece, Request, Table, request_for, row_ids
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.records import (
    Record,
    digest,
    fingerprint,
    pack_matrix,
    pack_strings,
    unpack_matrix,
    unpack_strings,
)
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace


@dataclass(frozen=True)
class RawBlock:
    name: str  # follows from the content alone
    n_bytes: int
    width: int  # 0 for text
    is_sparse: bool


@dataclass(frozen=True)
class BatchSurvey:
    size: int
    blocks: dict[Key, RawBlock]
    ids: Any
    labels: pa.Array | None


@dataclass(frozen=True)
class Segment:
    """Some rows of one raw block."""

    block: RawBlock
    rows: Array

    def read_texts(self, store: BlockStore) -> list[str]:
        texts = unpack_strings(store.read(self.block.name))[self.rows[0] : self.rows[-1] + 1].to_pylist()
        return [texts[row] for row in self.rows - self.rows[0]]

    def read_matrix(self, store: BlockStore) -> Matrix:
        return unpack_matrix(store.read(self.block.name))[self.rows]


def _raw_blocks(batch: Batch) -> dict[Key, tuple[RawBlock, Record]]:
    blocks: dict[Key, tuple[RawBlock, Record]] = {}
    keys: list[Key] = [*batch.texts, *batch.vectors]
    for key in keys:
        column, is_text = batch.column(key), isinstance(key, str)
        record = pack_strings(column) if is_text else pack_matrix(column)
        n_bytes = sum(values.nbytes for values in record.values())
        name = f"raw/{digest(*record.values())}"
        blocks[key] = RawBlock(name, n_bytes, 0 if is_text else column.shape[1], "indptr" in record), record
    return blocks


def _survey_piece(request: Request, store: BlockStore, piece: Piece) -> list[BatchSurvey]:
    return [
        BatchSurvey(
            batch.size,
            {key: block for key, (block, _) in _raw_blocks(batch).items()},
            batch.ids,
            batch.labels,
        )
        for batch in piece.batches(request)
    ]


def _stage_piece(request: Request, expected: tuple[str, ...], store: BlockStore, piece: Piece) -> Record:
    written = []
    for batch in piece.batches(request):
        for block, record in _raw_blocks(batch).values():
            store.write(block.name, record)
            written.append(block.name)
    if tuple(written) != expected:
        raise InputError("The input changed while it was being read. Run again once it is complete.")
    return {"blocks": np.array([len(written)])}


@dataclass(frozen=True)
class Domain:
    table: Table
    keys: Mapping[str, Key]  # by view, what it reads
    surveys: list[list[BatchSurvey]]  # by piece
    kept: Array  # positions of the rows that take part

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        table: Table,
        keys: Mapping[str, Key],
        *,
        id_column: str | None = None,
        label_column: str | None = None,
    ) -> "Domain":
        if table.files and not workspace.executor.sees(table.files):
            table = replace(table, on_driver=True)
        request = request_for(keys.values(), id_column=id_column, label_column=label_column)
        reader = workspace.on_driver() if table.on_driver else workspace
        surveys = reader.map_over("Reading", partial(_survey_piece, request), table.pieces)
        size = sum(batch.size for batches in surveys for batch in batches)
        if size == 0:
            raise InputError(f"{table.name} has no rows.")
        return cls(table, keys, surveys, np.arange(size))

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def batches(self) -> list[BatchSurvey]:
        return [batch for batches in self.surveys for batch in batches]

    @cached_property
    def bounds(self) -> Array:
        return np.cumsum([0, *(batch.size for batch in self.batches)])

    @cached_property
    def ids(self) -> pd.Series:
        parts = [row_ids(b.ids, start, b.size) for b, start in zip(self.batches, self.bounds, strict=False)]
        if len({part.dtype for part in parts}) > 1 and self.table.files:  # files of one folder may differ
            parts = [part.astype(pd.ArrowDtype(pa.large_string())) for part in parts]
        return pd.concat(parts).take(self.kept).reset_index(drop=True)

    def labels(self) -> Array | None:
        """As the file has them, with None on a row that has none."""
        if self.batches[0].labels is None:
            return None
        return pa.chunked_array([batch.labels for batch in self.batches]).take(self.kept).to_numpy()

    def keep(self, mask: Array) -> "Domain":
        return replace(self, kept=self.kept[mask])

    def blocks(self, view: str) -> list[RawBlock]:
        return [batch.blocks[self.keys[view]] for batch in self.batches]

    def stage(self, workspace: Workspace) -> None:
        request, specs = request_for(self.keys.values()), []
        for piece, batches in zip(self.table.pieces, self.surveys, strict=True):
            names = tuple(block.name for batch in batches for block in batch.blocks.values())
            make = partial(_stage_piece, request, names)
            specs.append(BlockSpec(f"staged/{fingerprint(names)}", make, (piece,), names))
        (workspace.on_driver() if self.table.on_driver else workspace).build("Storing the input", specs)

    def segments(self, view: str, start: int, stop: int) -> list[Segment]:
        """Where the kept rows from `start` to `stop` lie."""
        wanted, blocks = self.kept[start:stop], self.blocks(view)
        cuts = np.searchsorted(wanted, self.bounds)
        return [
            Segment(blocks[at], wanted[cuts[at] : cuts[at + 1]] - self.bounds[at])
            for at in np.flatnonzero(np.diff(cuts))
        ]


@dataclass(frozen=True)
class RawColumn:
    """What one view reads of every training row, domain after domain."""

    domains: Sequence[Domain]
    view: str

    def __len__(self) -> int:
        return sum(map(len, self.domains))

    @property
    def blocks(self) -> list[tuple[Table, RawBlock]]:
        return [(domain.table, block) for domain in self.domains for block in domain.blocks(self.view)]

    @property
    def n_bytes(self) -> int:
        return sum(block.n_bytes for _, block in self.blocks)

    def shards(self, layout: Layout) -> list[list[Segment]]:
        """Where each shard's rows lie."""
        starts, shards = np.cumsum([0, *map(len, self.domains)]), []
        for start, stop in pairwise(layout.bounds):
            at = int(np.searchsorted(starts, start, side="right")) - 1
            shards.append(self.domains[at].segments(self.view, start - starts[at], stop - starts[at]))
        return shards
