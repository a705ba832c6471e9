"""Writing a table of results: completely or not at all, and over an existing file only if told to."""

import gzip
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfr_dist.data.files.reader import is_list, is_number
from tfr_dist.data.table import BATCH_ROWS
from tfr_dist.errors import InputError, ResourceError
from tfr_dist.runtime.paths import Location, resolve

_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")
_FORMULA_START = r"^[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def check_output(location: str) -> None:
    """Refuse a destination that `write_table` would refuse, before any work is spent on it."""
    filesystem, path = resolve(location)
    if not path.lower().endswith(_ENDINGS):
        raise InputError(f"The name {location} must end in one of {', '.join(_ENDINGS)}.")
    with Location.of(location).refusals():
        if filesystem.lexists(path):
            raise InputError(f"{location} already exists. Choose another name, or remove it first.")
        if filesystem.isfile(folder := posixpath.dirname(path)):
            raise InputError(f"{location} cannot be created, because {folder} is a file.")


def write_table(location: str, tables: Iterable[pa.Table], *, replace: bool = False) -> int:
    """Write the tables one after another and count their rows. The first gives the schema."""
    if not replace:
        check_output(location)
    name = resolve(location)[1].lower()
    source = _Source(tables)
    try:
        with Location.of(location).writing() as stream:
            if name.endswith(".parquet"):
                _write_parquet(stream, source)
            else:
                _write_delimited(stream, source, name)
            if not replace:
                check_output(location)  # a file of that name may have appeared since
    except OSError as error:
        if error is source.failure:
            raise
        raise ResourceError(f"Cannot write {location}: {error.strerror or error}.") from error
    return source.rows


class _Source:
    """The tables to write. A failure to produce one must not be blamed on the destination."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        remaining = iter(tables)
        if (first := next(remaining, None)) is None:
            raise ValueError("write_table needs at least one table, to take the schema from.")
        self._tables = chain([first], remaining)
        self.schema, self.rows = first.schema, 0
        self.failure: OSError | None = None

    def __iter__(self) -> Iterator[pa.Table]:
        try:
            for table in self._tables:
                self.rows += table.num_rows
                yield table
        except OSError as error:
            self.failure = error
            raise


def _write_parquet(stream: IO[bytes], source: _Source) -> None:
    with pq.ParquetWriter(stream, source.schema, write_page_checksum=True) as writer:
        for table in source:
            writer.write_table(table.cast(source.schema))


def _write_delimited(stream: IO[bytes], source: _Source, name: str) -> None:
    separator = "\t" if name.endswith((".tsv", ".tsv.gz")) else ","
    with gzip.GzipFile("", "wb", 4, stream, mtime=0) if name.endswith(".gz") else nullcontext(stream) as sink:
        sink.write(_lines([pa.array([column]) for column in source.schema.names], separator))
        for table in source:
            for rows in table.to_batches(BATCH_ROWS):
                sink.write(_lines(rows.columns, separator))


def _lines(columns: list[pa.Array], separator: str) -> bytes:
    """Arrow's CSV writer quotes every string or none, and `csv.writer` may leave a carriage return bare."""
    lines = pc.binary_join_element_wise(*(_cells(column, separator) for column in columns), separator)
    # An empty line would be skipped on reading.
    return "".join((line or '""') + "\n" for line in lines.to_pylist()).encode()


def _cells(column: pa.Array, separator: str) -> pa.Array:
    if is_number(column.type):
        return column.cast(pa.string()).fill_null("")
    if is_list(column.type):
        items = pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
        column = pc.binary_join_element_wise("[", items, "]", "")
    cells = column.cast(pa.string()).fill_null("")
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA_START), pc.match_substring_regex(cells, _PLAIN_NUMBER)
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f'["\r\n{separator}]'), quoted, cells)
