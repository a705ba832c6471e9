"""Arrays, sparse matrices, data frames, raw text, files and lazy collections, all as columns and pieces."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from tfr_dist.corpus.batch import BATCH_BYTES, BATCH_ROWS, MATRIX_COLUMN, TEXT_COLUMN, Batch, Piece, Request
from tfr_dist.corpus.files import Corpus
from tfr_dist.corpus.files.columns import to_batch
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import as_task
from tfr_dist.inputs.lazy import first_rows, is_lazy_array, is_lazy_frame, is_lazy_series, partitions_of


@dataclass(frozen=True)
class Rows:
    name: str  # for messages
    columns: Mapping[str, str]  # each is "text", "number" or "vector"
    pieces: Sequence[Any]  # pieces, or Dask values that compute to them
    on_driver: bool = False  # only the driver can read them
    bare: bool = False  # one column that had no name, and so answers to any
    open_ended: bool = False  # svmlight: a row is as wide as its last entry
    lazy_heights: tuple[float, ...] = ()  # for Dask values: the rows in each, NaN where unknown

    @classmethod
    def of_corpus(cls, corpus: Corpus) -> "Rows":
        bare = corpus.columns.get(MATRIX_COLUMN) == "vector" and set(corpus.columns) <= {
            MATRIX_COLUMN,
            "label",
        }
        return cls(corpus.location, corpus.columns, corpus.pieces, bare=bare, open_ended=corpus.open_ended)


@dataclass(frozen=True)
class MatrixPiece:
    matrix: Any
    name: str
    first_row: int = 0

    def batches(self, request: Request) -> Iterator[Batch]:
        matrix = self.matrix.tocsr() if sparse.issparse(self.matrix) else self.matrix
        row_bytes = 8 * (matrix.nnz / max(1, matrix.shape[0]) if sparse.issparse(matrix) else matrix.shape[1])
        height = int(np.clip(BATCH_BYTES // (row_bytes + 1), 1, BATCH_ROWS))
        for start in range(0, matrix.shape[0], height):
            part = self._checked(matrix[start : start + height], self.first_row + start)
            yield Batch(part.shape[0], vectors=dict.fromkeys(request.vectors, part))

    def _checked(self, part: Any, first_row: int) -> Any:
        if part.dtype.kind == "c":
            raise InputError(f"{self.name} holds complex numbers. Pass real ones.")
        try:
            part = part.astype(np.float32 if part.dtype == np.float32 else np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} is a matrix, but not of numbers ({error}). Pass text as a list of documents."
            ) from error
        if sparse.issparse(part):
            part = sparse.csr_array(part)
            part.sum_duplicates()
            bad_rows = np.searchsorted(part.indptr, np.flatnonzero(~np.isfinite(part.data)), side="right") - 1
        else:
            bad_rows = np.flatnonzero(~np.isfinite(part).all(axis=1))
        if len(bad_rows):
            raise InputError(
                f"{self.name} has NaN or infinity in row {first_row + bad_rows[0]}. Fill or drop it."
            )
        return part


@dataclass(frozen=True)
class FramePiece:
    frame: pd.DataFrame
    name: str
    first_row: int = 0

    def batches(self, request: Request) -> Iterator[Batch]:
        frame = self.frame.rename(columns=str)
        wanted = list(dict.fromkeys([*request.texts, *(name for group in request.vectors for name in group)]))
        for start in range(0, len(frame), BATCH_ROWS):
            try:
                table = pa.Table.from_pandas(
                    frame.iloc[start : start + BATCH_ROWS][wanted], preserve_index=False
                )
            except (pa.ArrowException, ValueError, TypeError) as error:
                raise InputError(
                    f"{self.name} has a column that is neither all text nor all numbers: {error}"
                ) from error
            yield to_batch(table, request, self.name, self.first_row + start)


def as_rows(data: Any, name: str) -> Rows:
    if isinstance(data, Rows):
        return data
    if isinstance(data, pd.DataFrame):
        return Rows(name, frame_columns(data), [FramePiece(data, name)], on_driver=True)
    if is_lazy_frame(data):
        return _lazy_rows(data, name, _lazy_frame_columns(data), FramePiece, bare=False)
    is_lazy = is_lazy_series(data) or is_lazy_array(data)
    if not is_lazy and not sparse.issparse(data):
        data = _as_array(data, name)
    shape: tuple[float, ...] = (math.nan,) if is_lazy_series(data) else data.shape
    if len(shape) == 1 and not sparse.issparse(data) and (data.dtype.kind in "OUT" or shape == (0,)):
        columns, make_piece = {TEXT_COLUMN: "text"}, _text_piece
    elif len(shape) == 2 and shape[1] != 0:
        columns, make_piece = {MATRIX_COLUMN: "vector"}, _matrix_piece
    else:
        raise InputError(
            f"{name} has shape {shape}. Expected a matrix of shape (rows, features), a data frame, "
            "or a list of documents. For one row, use reshape(1, -1)."
        )
    if is_lazy:
        return _lazy_rows(data, name, columns, make_piece, bare=True)
    return Rows(name, columns, [make_piece(data, name, 0)], on_driver=True, bare=True)


def _text_piece(data: Any, name: str, first_row: int) -> Piece:
    texts = pd.Series(np.asarray(data), dtype=object)
    return FramePiece(pd.DataFrame({TEXT_COLUMN: texts}), name, first_row)


def _matrix_piece(data: Any, name: str, first_row: int) -> Piece:
    return MatrixPiece(data if sparse.issparse(data) else np.asarray(data), name, first_row)


def _lazy_rows(
    data: Any, name: str, columns: Mapping[str, str], make_piece: Callable[..., Piece], *, bare: bool
) -> Rows:
    partitions, pieces, start = partitions_of(data), [], 0.0
    for at, partition in enumerate(partitions):
        # After a partition of unknown height, a message can only count rows within its own.
        where, first_row = (f"{name} (partition {at})", 0) if math.isnan(start) else (name, int(start))
        pieces.append(as_task(partial(make_piece, name=where, first_row=first_row), partition.value))
        start += partition.height
    heights = tuple(partition.height for partition in partitions)
    return Rows(name, columns, pieces, bare=bare, lazy_heights=heights)


def _lazy_frame_columns(frame: Any) -> dict[str, str]:
    columns = frame_columns(frame._meta)
    # Only the values tell whether a column of objects holds text or lists of numbers.
    unclear = [
        name
        for name, dtype in frame.dtypes.items()
        if pd.api.types.is_object_dtype(dtype) and str(name).strip().casefold() != TEXT_COLUMN
    ]
    return columns | frame_columns(first_rows(frame[unclear])) if unclear else columns


def _as_array(data: Any, name: str) -> Any:
    if isinstance(data, str | bytes):
        raise InputError(f"{name} is a single string. Pass a list of documents, such as [text].")
    if isinstance(data, Iterator):
        data = list(data)
    # As a string array, every document would take the room of the longest.
    is_text = isinstance(data, list | tuple) and any(isinstance(item, str) or item is None for item in data)
    try:
        return np.asarray(data, dtype=object if is_text else None)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length: {error}") from error


def frame_columns(frame: pd.DataFrame) -> dict[str, str]:
    def kind(column: pd.Series) -> str:
        if pd.api.types.is_numeric_dtype(column):
            return "number"
        return (
            "vector"
            if any(isinstance(value, list | tuple | np.ndarray) for value in column.iloc[:10])
            else "text"
        )

    return {str(name): kind(column) for name, column in frame.items()}
