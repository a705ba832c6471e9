"""Arrays, sparse matrices, data frames, raw text and files, all as columns and pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from tfr_dist.corpus.batch import BATCH_BYTES, BATCH_ROWS, MATRIX_COLUMN, TEXT_COLUMN, Batch, Request
from tfr_dist.corpus.files import Corpus
from tfr_dist.corpus.files.columns import to_batch
from tfr_dist.errors import InputError


@dataclass(frozen=True)
class Rows:
    name: str  # for messages
    columns: Mapping[str, str]  # each is "text", "number" or "vector"
    pieces: Sequence[Any]  # pieces, or Dask values that compute to them
    on_driver: bool = False  # only the driver can read them
    bare: bool = False  # one column that had no name, and so answers to any
    open_ended: bool = False  # svmlight: a row is as wide as its last entry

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

    def batches(self, request: Request) -> Iterator[Batch]:
        matrix = self.matrix.tocsr() if sparse.issparse(self.matrix) else self.matrix
        row_bytes = 8 * (matrix.nnz / max(1, matrix.shape[0]) if sparse.issparse(matrix) else matrix.shape[1])
        height = int(np.clip(BATCH_BYTES // (row_bytes + 1), 1, BATCH_ROWS))
        for start in range(0, matrix.shape[0], height):
            part = self._checked(matrix[start : start + height], start)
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
            yield to_batch(table, request, self.name, start)


def as_rows(data: Any, name: str) -> Rows:
    if isinstance(data, Rows):
        return data
    if isinstance(data, pd.DataFrame):
        return Rows(name, frame_columns(data), [FramePiece(data, name)], on_driver=True)
    if not sparse.issparse(data):
        data = _as_array(data, name)
        if data.ndim == 1 and (data.dtype.kind in "OUT" or len(data) == 0):
            texts = pd.DataFrame({TEXT_COLUMN: pd.Series(data, dtype=object)})
            return Rows(name, {TEXT_COLUMN: "text"}, [FramePiece(texts, name)], on_driver=True, bare=True)
    if data.ndim != 2 or data.shape[1] == 0:
        raise InputError(
            f"{name} has shape {data.shape}. Expected a matrix of shape (rows, features), a data frame, "
            "or a list of documents. For one row, use reshape(1, -1)."
        )
    return Rows(name, {MATRIX_COLUMN: "vector"}, [MatrixPiece(data, name)], on_driver=True, bare=True)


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
