"""Parquet, read page by page so that the size of a row group does not matter."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from tfr_dist.data.files.cells import to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.prose import lacks_text, prose_columns
from tfr_dist.data.files.reader import CHUNK_BYTES, PREVIEW_ROWS, Preview, is_text, kind_of_type
from tfr_dist.data.table import Batch, ColumnNames, Request

# The footer gives encoded sizes, which understate repeated documents, so they alone cannot size a read.
_MOST_ROWS_PER_READ = 1024
_BUFFER_BYTES = 2**18


def preview(file: File) -> Preview:
    with _opened(file) as parquet:
        fields = [
            field
            for field in _schema(parquet)
            if not field.name.startswith("__index_level_")  # the unnamed index of a pandas frame
        ]
        columns = {field.name: kind_of_type(field.type) for field in fields}
        texts = [name for name, kind in columns.items() if kind == "text"]
        prose: tuple[str, ...] = ()
        if texts and lacks_text(columns):
            for rows in islice(_tables(parquet, file, texts), 1):
                prose = prose_columns(_texts_among(_flat(rows).slice(0, PREVIEW_ROWS)))
        return Preview(columns, parquet.metadata.num_rows > 0, prose)


def batches(file: File, request: Request) -> Iterator[Batch]:
    with _opened(file) as parquet:
        names = _schema(parquet).names
        if not names:
            return
        positions = ColumnNames(names, file.name).positions(request)
        wanted = list(dict.fromkeys(names[position] for position in positions.values()))
        done = 0
        for rows in _tables(parquet, file, wanted):
            yield to_batch(_flat(rows), request, file.name, done)
            done += rows.num_rows


def whole_rows(file: File) -> Iterator[pa.Table]:
    with _opened(file) as parquet:
        yield from _tables(parquet, file, None)


def cuts(file: File, step: int) -> Iterator[int]:
    """The row groups that start a part. Each row is taken to fill an equal share of the file."""
    with _opened(file) as parquet:
        metadata = parquet.metadata
    rows_per_part = max(1, metadata.num_rows * step // (file.size or step))
    rows = 0
    for group in range(metadata.num_row_groups):
        if rows >= rows_per_part:
            yield group
            rows = 0
        rows += metadata.row_group(group).num_rows


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    with file.open_seekable() as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except UnicodeDecodeError as error:
            raise file.damaged("its column names are unreadable") from error


def _tables(parquet: pq.ParquetFile, file: File, columns: list[str] | None) -> Iterator[pa.Table]:
    groups = range(parquet.num_row_groups)[file.start : file.stop]
    ranges = {name: own for name, own in _ranges(parquet).items() if columns is None or name in columns}
    stored = columns and [name for name in columns if name not in ranges]
    done = sum(parquet.metadata.row_group(group).num_rows for group in range(groups.start))
    for batch in parquet.iter_batches(_rows_per_read(parquet.metadata), groups, stored, use_threads=False):
        rows = pa.Table.from_batches([batch])
        for name, values in ranges.items():
            rows = rows.append_column(name, pa.array(values[done : done + batch.num_rows], pa.int64()))
        done += batch.num_rows
        yield rows


def _schema(parquet: pq.ParquetFile) -> pa.Schema:
    stored = _flat(parquet.schema_arrow.empty_table()).schema
    return pa.schema([*stored, *((name, pa.int64()) for name in _ranges(parquet))])


def _ranges(parquet: pq.ParquetFile) -> dict[str, range]:
    """pandas stores a named index of evenly spaced numbers, such as ids, in the metadata alone."""
    schema = parquet.schema_arrow
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in json.loads(schema.metadata[b"pandas"])["index_columns"]
            if isinstance(index, dict) and index["name"] is not None
        }
        # Other programs filter the rows and pass the metadata on.
        return {
            name: own
            for name, own in ranges.items()
            if len(own) == parquet.metadata.num_rows and name not in schema.names
        }
    return {}


def _flat(table: pa.Table) -> pa.Table:
    """A field inside another is a column with a dotted name."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _texts_among(table: pa.Table) -> dict[str, list[object]]:
    return {
        field.name: column.to_pylist() if is_text(getattr(field.type, "value_type", field.type)) else []
        for field, column in zip(table.schema, table.columns, strict=True)
    }


def _rows_per_read(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    return max(1, min(_MOST_ROWS_PER_READ, CHUNK_BYTES // max(row_bytes, 1)))
