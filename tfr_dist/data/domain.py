"""One domain's rows: surveyed without writing, for the plan, and then staged as raw blocks in the store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.data.files.tools import companions
from tfr_dist.data.identity import BLANK, Digests, identified
from tfr_dist.data.passages import passage_digests
from tfr_dist.data.table import (
    RESERVED,
    Batch,
    Key,
    Piece,
    Request,
    Table,
    request_for,
    requested_names,
    row_ids,
)
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, stack_rows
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

# A sample of each batch, which is enough to tell the documents' language, their length and their boilerplate.
EXCERPTS_A_BATCH, EXCERPTS, EXCERPT_LETTERS = 512, 200, 300


@dataclass(frozen=True)
class RawBlock:
    name: str  # follows from the content alone
    n_bytes: int
    width: int  # 0 for text
    is_sparse: bool


class Excerpt(NamedTuple):
    start: str
    letters: int  # in the whole document
    passages: Array  # their digests


@dataclass(frozen=True)
class BatchSurvey:
    size: int
    blocks: dict[Key, RawBlock]
    ids: Any
    labels: pa.Array | None
    digests: Array  # of each row's content, whatever its typography
    verbatim: Array  # the same, but of the text as it was typed
    excerpts: dict[str, dict[int, Excerpt]]  # by text column and row
    lengths: dict[str, Array]  # by text column, each document's bytes

    def renamed(self, keys: Mapping[Key, Key]) -> "BatchSurvey":
        blocks = {keys[key]: block for key, block in self.blocks.items()}
        excerpts = {str(keys[key]): own for key, own in self.excerpts.items()}
        lengths = {str(keys[key]): own for key, own in self.lengths.items()}
        return replace(self, blocks=blocks, excerpts=excerpts, lengths=lengths)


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


def read_segments(segments: Sequence[Segment], store: BlockStore) -> Any:
    """As a batch holds them: documents in an Arrow array, or the rows of a matrix."""
    if segments[0].block.width:
        return stack_rows([segment.read_matrix(store) for segment in segments])
    texts = (unpack_strings(store.read(own.block.name)).take(own.rows) for own in segments)
    return pa.concat_arrays([own.cast(pa.large_string()) for own in texts])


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
    return [_survey(batch) for batch in piece.batches(request)]


def _survey(batch: Batch) -> BatchSurvey:
    blocks = {key: block for key, (block, _) in _raw_blocks(batch).items()}
    texts, digests, verbatim = identified(batch)
    rows = _first_by_digest(digests, EXCERPTS_A_BATCH).tolist()
    excerpts = {
        key: {
            row: Excerpt(own[row].lstrip()[:EXCERPT_LETTERS], len(own[row]), passage_digests(own[row]))
            for row in rows
        }
        for key, own in zip(batch.texts, texts, strict=True)
    }
    lengths = {key: pc.binary_length(own).to_numpy().astype(np.int32) for key, own in batch.texts.items()}
    return BatchSurvey(batch.size, blocks, batch.ids, batch.labels, digests, verbatim, excerpts, lengths)


def _first_by_digest(digests: Array, count: int) -> Array:
    """A sample of different, written rows that does not depend on their order."""
    values, rows = np.unique(digests, return_index=True)
    return np.sort(rows[values != BLANK][:count])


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
    parts: Sequence["Domain"] = ()  # if it joins several tables
    unread: Sequence[str] = ()  # the table's other columns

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
        beside = companions(label_column) if label_column else []
        unread = list(table.columns_except([*RESERVED, *requested_names(request), *beside]))
        return cls(table, keys, surveys, np.arange(size), unread=[] if table.bare else unread)

    @classmethod
    def joined(cls, parts: Sequence["Domain"]) -> "Domain":
        """One after another. Each may spell its columns in its own way."""
        first, surveys = parts[0], []
        for part in parts:
            keys = {own: first.keys[view] for view, own in part.keys.items()}
            surveys += [[batch.renamed(keys) for batch in batches] for batches in part.surveys]
        names, open_ended = [part.table.name for part in parts], any(part.table.open_ended for part in parts)
        table = replace(first.table.header, name=" and ".join(names), open_ended=open_ended)
        starts = np.cumsum([0, *(part.bounds[-1] for part in parts)])
        rows = np.concatenate([start + part.kept for start, part in zip(starts, parts, strict=False)])
        files = [own for part in parts for own in part.parts or [part]]
        return cls(table, first.keys, surveys, rows, files, first.unread) if parts[1:] else first

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def batches(self) -> list[BatchSurvey]:
        return [batch for batches in self.surveys for batch in batches]

    @property
    def tables(self) -> list[Table]:
        """For each batch, the one that it came from."""
        return [part.table for part in self.parts or [self] for _ in part.batches]

    @cached_property
    def bounds(self) -> Array:
        return np.cumsum([0, *(batch.size for batch in self.batches)])

    @property
    def index(self) -> pd.Index | None:
        """That of pandas data which has no column of ids."""
        return self.table.index if self.batches[0].ids is None else None

    @cached_property
    def ids(self) -> pd.Series:
        if self.index is not None and self.index.is_unique:
            return pd.Series(self.index.to_flat_index().take(self.kept)).rename(None)
        parts = [row_ids(b.ids, start, b.size) for b, start in zip(self.batches, self.bounds, strict=False)]
        if len({part.dtype for part in parts}) > 1 and self.table.files:  # files of one folder may differ
            parts = [part.astype(pd.ArrowDtype(pa.large_string())) for part in parts]
        return pd.concat(parts).take(self.kept).reset_index(drop=True)

    def labels(self) -> Array | None:
        """As the file has them, with None on a row that has none."""
        if self.batches[0].labels is None:
            return None
        return pa.chunked_array([batch.labels for batch in self.batches]).take(self.kept).to_numpy()

    @cached_property
    def digests(self) -> Array:
        """Copies share one, and a row whose documents are all empty has BLANK."""
        return np.concatenate([batch.digests for batch in self.batches])[self.kept]

    @property
    def verbatim_digests(self) -> Array:
        """These tell typographic variants apart. Run folders record them, so they never change."""
        return np.concatenate([batch.verbatim for batch in self.batches])[self.kept]

    @property
    def document_digests(self) -> Digests:
        return Digests(self.verbatim_digests, len(self.batches[0].blocks))

    def lengths(self, view: str) -> Array:
        """Of each document, in bytes."""
        return np.concatenate([batch.lengths[str(self.keys[view])] for batch in self.batches])[self.kept]

    def sample(self, count: int) -> Array:
        """Positions, in ascending order."""
        return _first_by_digest(self.digests, count)

    def excerpts(self, view: str, count: int = EXCERPTS) -> dict[int, Excerpt]:
        """Of a sample of the documents, by position."""
        known = {
            start + row: text
            for batch, start in zip(self.batches, self.bounds.tolist(), strict=False)
            for row, text in batch.excerpts[str(self.keys[view])].items()
        }
        surveyed = self.keep(np.isin(self.kept, list(known)))
        rows = surveyed.kept[surveyed.sample(count)]
        positions = np.flatnonzero(np.isin(self.kept, rows))
        return {int(at): known[self.kept[at]] for at in positions}

    def keep(self, mask: Array) -> "Domain":
        return replace(self, kept=self.kept[mask])

    def by_file(self) -> list["Domain"]:
        """For each table that it joins, the rows of that one that take part."""
        found, piece, row = [], 0, 0
        for part in self.parts:
            surveys, size = self.surveys[piece : piece + len(part.surveys)], int(part.bounds[-1])
            kept = self.kept[(self.kept >= row) & (self.kept < row + size)] - row
            found.append(Domain(part.table, self.keys, surveys, kept))
            piece, row = piece + len(surveys), row + size
        return found or [self]

    def blocks(self, view: str) -> list[RawBlock]:
        return [batch.blocks[self.keys[view]] for batch in self.batches]

    def n_bytes(self, view: str) -> int:
        """Of the kept rows, if each written one is as long as the others in its batch."""
        kept = np.diff(np.searchsorted(self.kept[self.digests != BLANK], self.bounds))
        written = np.array([np.count_nonzero(batch.digests != BLANK) for batch in self.batches])
        shares = (kept + 1) / (written + 1)
        return round(float(shares @ [block.n_bytes for block in self.blocks(view)]))

    def stage(self, workspace: Workspace) -> None:
        if self.parts:
            for part in self.parts:
                part.stage(workspace)
            return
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
    labels: Callable[[Array], Array] | None = None  # gives some source rows' labels, a row of numbers each

    def __len__(self) -> int:
        return sum(map(len, self.domains))

    @property
    def blocks(self) -> list[tuple[Table, RawBlock]]:
        return [
            pair
            for domain in self.domains
            for pair in zip(domain.tables, domain.blocks(self.view), strict=True)
        ]

    @cached_property
    def n_bytes(self) -> int:
        return sum(domain.n_bytes(self.view) for domain in self.domains)

    def shards(self, layout: Layout) -> list[list[Segment]]:
        """Where each shard's rows lie."""
        starts, shards = np.cumsum([0, *map(len, self.domains)]), []
        for start, stop in pairwise(layout.bounds):
            at = int(np.searchsorted(starts, start, side="right")) - 1
            shards.append(self.domains[at].segments(self.view, start - starts[at], stop - starts[at]))
        return shards
