"""From pieces of input to raw blocks in the store. A survey reads them once without writing, for the plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import Array, Matrix
from tfr_dist.corpus.batch import Batch, Piece, Request
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Job, Workspace
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import (
    Record,
    fingerprint,
    pack_matrix,
    pack_strings,
    unpack_matrix,
    unpack_strings,
)

# A text column's name, or the names of the columns that form one matrix.
Key = str | tuple[str, ...]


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
    ids: pa.Array | None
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


def survey(workspace: Workspace, pieces: Sequence[Any], request: Request) -> list[list[BatchSurvey]]:
    """A piece may be a Dask value that computes to one."""
    return workspace.map_over("Reading", partial(_survey_piece, request), pieces)


def stage(
    workspace: Workspace, pieces: Sequence[Any], request: Request, surveys: list[list[BatchSurvey]]
) -> None:
    jobs = []
    for piece, batches in zip(pieces, surveys, strict=True):
        names = tuple(block.name for batch in batches for block in batch.blocks.values())
        jobs.append(
            Job(f"staged/{fingerprint(names)}", partial(_stage_piece, request, names), (piece,), names)
        )
    workspace.build("Storing the input", jobs)


def _raw_blocks(batch: Batch) -> dict[Key, tuple[RawBlock, Record]]:
    blocks: dict[Key, tuple[RawBlock, Record]] = {}
    columns: list[tuple[Key, Any]] = [*batch.texts.items(), *batch.vectors.items()]
    for key, column in columns:
        is_text = isinstance(key, str)
        record = pack_strings(column) if is_text else pack_matrix(column)
        n_bytes = sum(values.nbytes for values in record.values())
        name = f"raw/{fingerprint(*record.values())}"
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
