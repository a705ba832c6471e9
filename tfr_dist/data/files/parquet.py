"""Parquet, read page by page so that the size of a row group does not matter."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from tfr_dist.data.files import tools
from tfr_dist.data.files.columns import flattened
from tfr_dist.data.files.file import File
from tfr_dist.data.files.header import CHUNK_BYTES
from tfr_dist.data.table import ColumnNames, Request

# The footer gives encoded sizes, which understate repeated documents, so they alone cannot size a read.
_MOST_ROWS_PER_READ = 1024
_BUFFER_BYTES = 2**18


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    with _opened(file) as parquet:
        ranges, empty, stored = _ranges(parquet), parquet.schema_arrow.empty_table(), None
        if not empty.num_columns:
            return
        if request:
            names = [*flattened(empty).column_names, *ranges]
            wanted = {names[at] for at in tools.wanted(ColumnNames(names, file.name), request)}
            stored = sorted(wanted - set(ranges))
        elif not parquet.metadata.num_rows:
            yield empty
        groups = range(parquet.num_row_groups)[file.start : file.stop]
        done = sum(parquet.metadata.row_group(group).num_rows for group in range(groups.start))
        for batch in parquet.iter_batches(
            _rows_per_read(parquet.metadata), groups, stored, use_threads=False
        ):
            rows = pa.Table.from_batches([batch])
            for name, values in ranges.items():
                rows = rows.append_column(name, pa.array(values[done : done + batch.num_rows], pa.int64()))
            done += batch.num_rows
            yield rows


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
    with file.open_bytes(seekable=True) as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except UnicodeDecodeError as error:
            raise file.damaged("its column names are unreadable") from error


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


def _rows_per_read(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    return max(1, min(_MOST_ROWS_PER_READ, CHUNK_BYTES // max(row_bytes, 1)))
