"""Writing a table of results: completely or not at all, and over an existing file only if told to."""

import gzip
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from tfr_dist.data.files.columns import NESTED, as_json, as_text, decoded, is_number
from tfr_dist.data.files.xlsx import OTHER_FORMATS, SHEET_COLUMNS, SHEET_ROWS, DropDown, write_workbook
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


class Lines(NamedTuple):
    """Rows that a worker has spelled for a file of text."""

    schema: pa.Schema
    num_rows: int
    content: pa.Buffer | bytes


def speller(location: str) -> Callable[[pa.Table], Lines] | None:
    """If the file is text, what turns rows into its lines."""
    name = resolve(location)[1].lower()
    return None if name.endswith((".xlsx", ".parquet")) else partial(_lines, name)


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
    for count, most, what in ((rows, SHEET_ROWS, "rows"), (columns, SHEET_COLUMNS, "columns")):
        if count > most and resolve(location)[1].lower().endswith(".xlsx"):
            raise InputError(
                f"{location} would have over {most:,} {what}, which no sheet holds. {OTHER_FORMATS}"
            )


def write_table(
    location: str,
    tables: Iterable[pa.Table | Lines],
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
    if (first := next(remaining := iter(tables), None)) is None:
        raise ValueError("write_table needs at least one table, to take the schema from.")
    count, failure = 0, None

    def batches() -> Iterator[Any]:
        nonlocal count, failure
        try:
            for table in chain([first], remaining):
                count += table.num_rows
                check_room(location, count, len(table.schema))
                most = None if name.endswith(".parquet") else BATCH_ROWS
                yield from [table] if isinstance(table, Lines) else filter(len, table.to_batches(most))
        except OSError as error:  # which must not be blamed on the destination
            failure = error
            raise

    try:
        with Location.of(location).writing() as stream:
            if name.endswith(".xlsx"):
                write_workbook(stream, first.schema, batches(), location, drop_down, warn)
            elif name.endswith(".parquet"):
                _write_parquet(stream, first.schema, batches())
            else:
                _write_text(stream, first.schema, batches(), name)
            if not replace:
                check_output(location)  # a file of that name may have appeared since
    except OSError as error:
        if error is failure:
            raise
        raise ResourceError(f"Cannot write {location}: {error.strerror or error}.") from error
    return count


def _write_parquet(stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    schema = pa.schema(map(pa.Field.with_name, schema, _distinct(schema.names)), schema.metadata)
    with pq.ParquetWriter(stream, schema, write_page_checksum=True) as writer:
        for rows in batches:
            writer.write_table(pa.table(rows.columns, _distinct(rows.schema.names)).cast(schema))


def _write_text(
    stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch | Lines], name: str
) -> None:
    with gzip.GzipFile("", "wb", 4, stream, mtime=0) if name.endswith(".gz") else nullcontext(stream) as sink:
        if separator := _separator(name):
            sink.write((separator.join(map(_header_cell, schema.names)) or '""').encode() + b"\n")
        for rows in batches:
            sink.write((rows if isinstance(rows, Lines) else _lines(name, rows, schema)).content)


def _separator(name: str) -> str | None:
    return {"tsv": "\t", "csv": ","}.get(name.removesuffix(".gz").rpartition(".")[2])


def _lines(name: str, rows: pa.Table | pa.RecordBatch, schema: pa.Schema | None = None) -> Lines:
    schema = schema or rows.schema
    if not (separator := _separator(name)):
        return Lines(schema, rows.num_rows, _json_lines(rows, schema).encode())
    columns = [own if is_number(own.type) else _guarded(as_text(own)) for own in map(decoded, rows.columns)]
    if len(columns) == 1 and columns[0].null_count:  # an empty line would be skipped on reading
        columns = [as_text(columns[0]).fill_null("")]
    options = csv.WriteOptions(include_header=False, delimiter=separator)
    csv.write_csv(pa.table(columns, schema.names), sink := pa.BufferOutputStream(), options)
    return Lines(schema, rows.num_rows, sink.getvalue())


def _header_cell(name: str) -> str:
    """Arrow would quote every name."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    return '"' + _guarded(pa.array([name]))[0].as_py().replace('"', '""') + '"'


def _json_lines(rows: pa.RecordBatch, schema: pa.Schema) -> str:
    keys = [json.dumps(name, ensure_ascii=False) + ": " for name in _distinct(schema.names)]
    columns = [
        column.fill_null("null").to_pylist() if field.metadata == NESTED else as_json(column)
        for field, column in zip(schema, rows.columns, strict=True)
    ]
    return "".join("{" + ", ".join(map(str.__add__, keys, row)) + "}\n" for row in zip(*columns, strict=True))


def _guarded(cells: pa.Array) -> pa.Array:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA_START), pc.match_substring_regex(cells, _PLAIN_NUMBER)
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    suspect = pc.match_substring_regex(cells, _MAY_HOLD_FORMULA).fill_null(False)
    guarded = [_INNER_FORMULA.sub("'", cell) for cell in cells.filter(suspect).to_pylist()]
    return pc.replace_with_mask(cells, suspect, pa.array(guarded, pa.string()))


def _distinct(names: Sequence[str]) -> list[str]:
    """A blank name becomes "column 3", and a repeated one "note.1", as in pandas."""
    taken, distinct = set(names), []
    for position, name in enumerate(names):
        if not name.strip() or names.index(name) < position:
            stem, count = name if name.strip() else f"column {position + 1}", 0
            while (name := f"{stem}.{count}" if count else stem) in taken:
                count += 1
            taken.add(name)
        distinct.append(name)
    return distinct
