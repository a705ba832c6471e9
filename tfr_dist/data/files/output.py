"""Writing a table of results: completely or not at all, and never over an existing file."""

import gzip
import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfr_dist.data.files.kinds import is_list, is_number
from tfr_dist.data.table import BATCH_ROWS
from tfr_dist.errors import InputError, ResourceError
from tfr_dist.runtime.paths import resolve

_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")
_FORMULA_START = r"^[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def check_output(location: str) -> None:
    """Refuse a destination that `write_table` would refuse, before any work is spent on it."""
    filesystem, path = resolve(location)
    if not path.lower().endswith(_ENDINGS):
        raise InputError(f"The name {location} must end in one of {', '.join(_ENDINGS)}.")
    with _reported(location):
        if filesystem.lexists(path):
            raise InputError(f"{location} already exists. Choose another name, or remove it first.")
        if filesystem.isfile(folder := posixpath.dirname(path)):
            raise InputError(f"{location} cannot be created, because {folder} is a file.")


def write_table(location: str, tables: Iterable[pa.Table]) -> int:
    """Write the tables one after another and count their rows. The first gives the schema."""
    check_output(location)
    filesystem, path = resolve(location)
    remaining = iter(tables)
    first = next(remaining, None)
    if first is None:
        raise ValueError("write_table needs at least one table, to take the schema from.")
    folder = posixpath.dirname(path)
    # Hidden, so that a reader of the folder never takes it for data.
    temporary = posixpath.join(folder, f".{uuid.uuid4().hex}.partial")
    streams = ExitStack()
    rows = 0
    try:
        with _reported(location):
            filesystem.makedirs(folder, exist_ok=True)
            stream = streams.enter_context(filesystem.open(temporary, "wb"))
            write = _start(stream, path.lower(), first.schema, streams)
        # Producing a table happens outside `_reported`: its errors are not the destination's.
        for table in chain([first], remaining):
            with _reported(location):
                write(table)
            rows += table.num_rows
        with _reported(location):
            streams.close()
            check_output(location)  # a file of that name may have appeared since
            filesystem.mv(temporary, path)
    finally:
        with suppress(OSError):
            streams.close()
        with suppress(OSError):
            filesystem.rm_file(temporary)
    return rows


@contextmanager
def _reported(location: str) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"{location} cannot be written: {error.strerror or error}.") from error
    except OSError as error:
        raise ResourceError(f"{location} cannot be written: {error.strerror or error}.") from error


def _start(stream: IO[bytes], name: str, schema: pa.Schema, streams: ExitStack) -> Callable[[pa.Table], None]:
    """Write the file's opening, and return the function that appends a table."""
    if name.endswith(".parquet"):
        writer = streams.enter_context(pq.ParquetWriter(stream, schema, write_page_checksum=True))
        return lambda table: writer.write_table(table.cast(schema))
    sink: Any = stream
    if name.endswith(".gz"):
        sink = streams.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=stream, mtime=0))
    separator = "\t" if name.endswith((".tsv", ".tsv.gz")) else ","
    sink.write(_lines([pa.array([column]) for column in schema.names], separator))

    def append(table: pa.Table) -> None:
        for rows in table.to_batches(BATCH_ROWS):
            sink.write(_lines(rows.columns, separator))

    return append


def _lines(columns: list[pa.Array], separator: str) -> bytes:
    """Built with Arrow's string kernels, because its CSV writer quotes either every string or none."""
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
