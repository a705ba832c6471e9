"""Writing a table of results: completely or not at all, and over an existing file only if told to."""

import gzip
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfr_dist.data.files.reader import is_number
from tfr_dist.data.files.typed import NESTED
from tfr_dist.data.files.values import as_json, as_text, decoded, distinct_names
from tfr_dist.data.files.xlsx import DropDown, check_size, write_workbook
from tfr_dist.data.table import BATCH_ROWS
from tfr_dist.errors import InputError, ResourceError
from tfr_dist.runtime.paths import Location, resolve

_ENDINGS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".csv.gz", ".tsv.gz", ".jsonl.gz")
_PLAIN_NAME = re.compile(r"(\w[\w .-]*)?")
_FORMULA_START = r"^[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# A spreadsheet that splits on ";" heeds no quote that opens mid-cell, so it starts cells inside a text.
_INNER_FORMULA = re.compile(
    r"""(?<=;) (?= "* ([=@] | [-+] (?! \) | [\d.]* ([;\r\n]|$))) )  # but not ;-) or a plain number
    | (?<=[\r\n\t,]) (?= "* (= | [-+@] [^;,\t\r\n]* (\w\(|\|)) )  # but not a dash that calls nothing""",
    re.VERBOSE,
)
_MAY_HOLD_FORMULA = r'[;\r\n\t,]"*[-=+@]'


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


def check_room(location: str, rows: int, columns: int = 0) -> None:
    """Refuse a table that is too large for the format, which only a workbook can be."""
    if resolve(location)[1].lower().endswith(".xlsx"):
        check_size(location, rows, columns)


def write_table(
    location: str,
    tables: Iterable[pa.Table],
    *,
    replace: bool = False,
    drop_down: DropDown | None = None,
    warn: Callable[[str], None] | None = None,
) -> int:
    """Write the tables one after another and count their rows. The first gives the schema.

    Only a workbook has a `drop_down`, or cells that it cannot hold. Those are refused, unless there is
    a `warn` to tell how they were changed.
    """
    if not replace:
        check_output(location)
    name = resolve(location)[1].lower()
    source = _Source(tables)
    try:
        with Location.of(location).writing() as stream:
            if name.endswith(".parquet"):
                _write_parquet(stream, source)
            elif name.endswith(".xlsx"):
                write_workbook(stream, source.schema, source, location, drop_down, warn)
            else:
                _write_text(stream, source, name)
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
    names = distinct_names(source.schema.names)
    schema = pa.schema(map(pa.Field.with_name, source.schema, names), source.schema.metadata)
    with pq.ParquetWriter(stream, schema, write_page_checksum=True) as writer:
        for table in source:
            writer.write_table(table.rename_columns(distinct_names(table.column_names)).cast(schema))


def _write_text(stream: IO[bytes], source: _Source, name: str) -> None:
    ending = posixpath.splitext(name.removesuffix(".gz"))[1]
    batches = (rows for table in source for rows in table.to_batches(BATCH_ROWS))
    if ending == ".jsonl":
        blocks = _json_lines(source.schema, batches)
    else:
        blocks = _delimited_lines(source.schema, batches, "\t" if ending == ".tsv" else ",")
    with gzip.GzipFile("", "wb", 4, stream, mtime=0) if name.endswith(".gz") else nullcontext(stream) as sink:
        for lines in blocks:
            sink.write("".join(line + "\n" for line in lines).encode())


def _json_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[list[str]]:
    keys = [json.dumps(name, ensure_ascii=False) + ": " for name in distinct_names(schema.names)]
    for rows in batches:
        columns = [
            column.fill_null("null").to_pylist() if field.metadata == NESTED else as_json(column)
            for field, column in zip(schema, rows.columns, strict=True)
        ]
        yield ["{" + ", ".join(map(str.__add__, keys, row)) + "}" for row in zip(*columns, strict=True)]


def _delimited_lines(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], separator: str
) -> Iterator[list[str]]:
    """Arrow's CSV writer would quote the header too, and `csv.writer` cannot tell a null from a text."""
    quoted = _cells(pa.array(schema.names, pa.string())).to_pylist()
    names = [
        name if _PLAIN_NAME.fullmatch(name) else own for name, own in zip(schema.names, quoted, strict=True)
    ]
    yield [separator.join(names) or '""']
    for rows in batches:
        lines = pc.binary_join_element_wise(*map(_cells, rows.columns), separator)
        yield [line or '""' for line in lines.to_pylist()]  # an empty line would be skipped on reading


def _cells(column: pa.Array) -> pa.Array:
    cells = as_text(column)
    if is_number(decoded(column).type):
        return cells.fill_null("")
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA_START), pc.match_substring_regex(cells, _PLAIN_NUMBER)
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    suspect = pc.match_substring_regex(cells, _MAY_HOLD_FORMULA).fill_null(False)
    guarded = [_INNER_FORMULA.sub("'", cell) for cell in cells.filter(suspect).to_pylist()]
    cells = pc.replace_with_mask(cells, suspect, pa.array(guarded, pa.string()))
    return pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "").fill_null("")
