"""Arrays, sparse matrices, data frames, raw text, Dask collections and zarr arrays as tables."""

import datetime as dt
import math
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from scipy import sparse

from tfr_dist.data.cells import named_classes
from tfr_dist.data.files.columns import (
    PREVIEW_ROWS,
    is_list,
    kind_of_cell,
    lacks_text,
    prose_columns,
    to_batch,
)
from tfr_dist.data.table import (
    BATCH_BYTES,
    BATCH_ROWS,
    MATRIX_COLUMN,
    RESERVED,
    TEXT_COLUMN,
    UNREAD,
    Batch,
    Piece,
    Request,
    Table,
    listed,
)
from tfr_dist.errors import InputError
from tfr_dist.runtime.workspace import as_task

PARTITION_BYTES = 2**27
SAMPLE_ROWS = 10


@dataclass(frozen=True)
class Partition:
    value: Delayed  # computes to a frame, a series, an array or a sparse matrix
    height: float  # NaN where unknown, as in Dask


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
            rows = frame.iloc[start : start + BATCH_ROWS][wanted]
            mixed = {name: rows[name].map(_as_document) for name in request.texts if _is_mixed(rows[name])}
            try:
                table = pa.Table.from_pandas(
                    pd.DataFrame({**rows, **mixed}) if mixed else rows, preserve_index=False
                )
            except (pa.ArrowException, ValueError, TypeError) as error:
                raise InputError(
                    f"{self.name} has a column that is neither all text nor all numbers: {error}"
                ) from error
            batch = to_batch(table, replace(request, id=None), self.name, self.first_row + start)
            # Ids go back to the caller, so they stay whatever Python values they are.
            ids = request.id and frame[request.id].iloc[start : start + BATCH_ROWS].to_numpy()
            yield replace(batch, ids=ids)


def _is_mixed(column: pd.Series) -> bool:
    return column.ndim == 1 and pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "categorical")


def _as_document(value: Any) -> Any:
    """pandas reads a sheet's cell as a number or a date if it looks like one."""
    if not isinstance(value, numbers.Number | np.bool_ | dt.date | dt.time | dt.timedelta):
        return value
    return None if pd.isna(value) else str(value).removesuffix(".0")


def as_table(data: Any, name: str) -> Table:
    table = _as_table(data, name)
    if isinstance(data, pd.Series | pd.DataFrame) and not data.index.equals(pd.RangeIndex(len(data))):
        return replace(table, index=data.index)
    return table


def _as_table(data: Any, name: str) -> Table:
    data = _from_arrow(data, name)
    if isinstance(data, pd.DataFrame):
        columns = frame_columns(data)
        return Table(name, columns, [FramePiece(data, name)], on_driver=True, prose=_prose(data, columns))
    if is_lazy_frame(data):
        columns = _lazy_frame_columns(data)
        return replace(_lazy_rows(data, name, columns, FramePiece, bare=False), prose=_prose(data, columns))
    is_lazy = is_lazy_series(data) or is_lazy_array(data)
    if not is_lazy and not sparse.issparse(data):
        data = _as_array(data, name)
        data = data[:, 0] if _is_column_of_text(data) else data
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
    return Table(name, columns, [make_piece(data, name, 0)], on_driver=True, bare=True)


def _from_arrow(data: Any, name: str) -> Any:
    """polars, Hugging Face and Arrow data as pandas or NumPy would hold them. Others are left as they are."""
    if _is_instance(data, "datasets", "DatasetDict"):
        raise InputError(f"{name} is a DatasetDict. Pass one of its splits: {listed(list(data))}.")
    if _is_instance(data, "datasets", "Dataset"):
        data = data.with_format("arrow")[:]
    if _is_instance(data, "datasets", "Column"):
        return data[:]
    if _is_instance(data, "polars", "LazyFrame"):
        raise InputError(f"{name} is a polars LazyFrame. Call its collect() first.")
    if _is_instance(data, "polars", "DataFrame") or _is_instance(data, "polars", "Series"):
        data = data.to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        if pa.types.is_dictionary(data.type):
            data = data.cast(data.type.value_type)
        values = data.to_numpy(zero_copy_only=False)
        return list(values) if is_list(data.type) else values
    return data


def as_labels(y: Any) -> Any:
    """Any table as pandas has it, and a Hugging Face column as a list of what its numbers stand for."""
    if isinstance(y, pa.Table) or _is_instance(y, "polars", "DataFrame"):
        return _from_arrow(y, "y")
    if not _is_instance(y, "datasets", "Column"):
        return y
    if not (names := getattr(getattr(y.features, "feature", y.features), "names", None)):
        return y[:]
    cells = named_classes(y[:], names, lambda at: f"y, row {at + 1}")
    return [None if cell == UNREAD else cell for cell in cells]


def _is_column_of_text(array: Any) -> bool:
    """Numbers that are spelled out still make a matrix."""
    return (
        array.shape[1:] == (1,)
        and array.dtype.kind in "OUT"
        and any(isinstance(cell, str) and kind_of_cell(cell) == "text" for cell in array[:, 0])
    )


def _prose(frame: Any, columns: Mapping[str, str]) -> tuple[str, ...]:
    others = {name: kind for name, kind in columns.items() if name.strip().casefold() not in RESERVED}
    if not lacks_text(columns) or "text" not in others.values():
        return ()
    head = frame_head(frame) if is_lazy_frame(frame) else frame.head(PREVIEW_ROWS)
    return prose_columns({str(name): column for name, column in head.items() if str(name) in others})


def _text_piece(data: Any, name: str, first_row: int) -> Piece:
    texts = pd.Series(np.asarray(data), dtype=object)
    return FramePiece(pd.DataFrame({TEXT_COLUMN: texts}), name, first_row)


def _matrix_piece(data: Any, name: str, first_row: int) -> Piece:
    return MatrixPiece(data if sparse.issparse(data) else np.asarray(data), name, first_row)


def _lazy_rows(
    data: Any, name: str, columns: Mapping[str, str], make_piece: Callable[..., Piece], *, bare: bool
) -> Table:
    partitions, pieces, start = partitions_of(data), [], 0.0
    for at, partition in enumerate(partitions):
        # After a partition of unknown height, a message can only count rows within its own.
        where, first_row = (f"{name} (partition {at})", 0) if math.isnan(start) else (name, int(start))
        pieces.append(as_task(partial(make_piece, name=where, first_row=first_row), partition.value))
        start += partition.height
    heights = tuple(partition.height for partition in partitions)
    return Table(name, columns, pieces, bare=bare, lazy_heights=heights)


def _lazy_frame_columns(frame: Any) -> dict[str, str]:
    columns = frame_columns(frame._meta)
    # Only the values tell whether a column of objects holds text or lists of numbers.
    unclear = [
        name
        for name, dtype in frame.dtypes.items()
        if pd.api.types.is_object_dtype(dtype) and str(name).strip().casefold() != TEXT_COLUMN
    ]
    return columns | frame_columns(frame_head(frame[unclear])) if unclear else columns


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


def _is_instance(data: Any, module: str, kind: str) -> bool:
    """These modules are slow to import, and whoever holds one of their objects has done so."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def is_lazy_frame(data: Any) -> bool:
    return _is_instance(data, "dask.dataframe", "DataFrame")


def is_lazy_series(data: Any) -> bool:
    return _is_instance(data, "dask.dataframe", "Series")


def is_lazy_array(data: Any) -> bool:
    return _is_instance(data, "dask.array", "Array") or _is_instance(data, "zarr", "Array")


def partitions_of(data: Any) -> list[Partition]:
    if not is_lazy_array(data):
        return [Partition(value, math.nan) for value in data.to_delayed()]
    array = _chunked(data)
    grid = array.to_delayed().reshape(array.numblocks[0], -1)
    return [
        Partition(blocks[0] if len(blocks) == 1 else as_task(_side_by_side, *blocks), height)
        for blocks, height in zip(grid, array.chunks[0], strict=True)
    ]


def _chunked(data: Any) -> Any:
    """A Dask array whose blocks, once joined into whole rows, still fit in a worker."""
    import dask.array as da

    if not isinstance(data, da.Array):
        height = min(data.chunks[0], _tallest(data))
        return da.from_array(data, chunks=(height, *data.shape[1:]), name=False)
    joins_dense_blocks = data.ndim == 2 and data.numblocks[1] > 1 and not sparse.issparse(data._meta)
    if joins_dense_blocks and not math.isnan(data.size) and max(data.chunks[0]) > _tallest(data):
        return data.rechunk({0: _tallest(data)})
    return data


def _tallest(array: Any) -> int:
    return max(1, PARTITION_BYTES // (8 * math.prod(array.shape[1:])))


def _side_by_side(*blocks: Any) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def frame_head(frame: Any) -> pd.DataFrame:
    """Reads partitions until one has rows."""
    for partition in frame.partitions:
        if len(sample := partition.map_partitions(pd.DataFrame.head, SAMPLE_ROWS).compute()):
            break
    return sample
