"""CSV and TSV."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from tfr_dist.data.files import headers, typed
from tfr_dist.data.files.cells import row_batches
from tfr_dist.data.files.dialects import (
    SEPARATORS,
    Dialect,
    LayoutError,
    Rows,
    filled_width,
    fits,
    guess_dialect,
    row_weight,
    settle_dialect,
)
from tfr_dist.data.files.file import SCAN_BYTES, File
from tfr_dist.data.files.parsing import NO_SEPARATOR
from tfr_dist.data.files.reader import PREVIEW_ROWS, Preview, chunked, first_rows
from tfr_dist.data.table import Batch, Request, listed
from tfr_dist.errors import InputError

_TITLE_LINES = 20  # a misfit this early may be the real header
_SIGNS = {
    "backslash": 'If a quote inside a cell is written \\"',
    "none": "If quotes are ordinary characters in this file",
    "single": "If cells are in single quotes",
}


def preview(file: File) -> Preview:
    dialect = guess_dialect(file)
    header, rows = _open_table(file, dialect)
    head = [cells for _, cells in first_rows(rows, row_weight)]
    found = headers.preview_of(_names(header), head, file.parsing, _doubt(file, dialect, header))
    return replace(found, remarks=dialect.remarks)


def batches(file: File, request: Request) -> Iterator[Batch]:
    header, rows = _open_table(file, settle_dialect(file.whole))
    if header:
        chunks = ([cells for _, cells in chunk] for chunk in chunked(rows, row_weight))
        yield from row_batches(_names(header), chunks, request, file.name)


def whole_rows(file: File) -> Iterator[pa.Table]:
    header, rows = _open_table(file, settle_dialect(file.whole))
    is_empty = True
    for chunk in chunked(rows, row_weight):
        is_empty = False
        columns = [
            pa.array([cells[position] if position < len(cells) else "" for _, cells in chunk], pa.string())
            for position in range(len(header))
        ]
        yield pa.table(columns, header)
    if is_empty and header:
        yield typed.without_rows(header)


def settled(file: File) -> File:
    return replace(file, dialect=settle_dialect(file))


def settled_if_tabbed(files: Sequence[File]) -> Iterator[File]:
    """Done on opening, since a worker could not tell the user of a doubt about the quotes."""
    are_tabbed: dict[str, bool] = {}  # by ending, judged by the first file
    for file in files:
        with suppress(InputError):  # reported in its turn, when the file is read
            if file.format in (".csv", ".tsv") and not file.parsing.quoting:
                if file.format not in are_tabbed:
                    are_tabbed[file.format] = file.format == ".tsv" or guess_dialect(file).separator == "\t"
                file = settled(file) if are_tabbed[file.format] else file
        yield file


def cuts(file: File, step: int) -> Iterator[int]:
    """All come after the first row, so the first part has the header."""
    dialect = settle_dialect(file)
    first_row = next(_open_table(file, dialect)[1], None)
    is_plain = dialect.separator in SEPARATORS + NO_SEPARATOR and dialect.quoting != "backslash"
    if first_row is None or not file.can_be_cut or not is_plain:
        return iter(())
    one_character_per_byte = replace(file, encoding="latin-1")
    start = sum(map(len, islice(one_character_per_byte.lines(), first_row[0] - 1)))
    if dialect.quoting == "none":
        return file.line_starts(start, step)
    return _quoted_row_starts(file, dialect, start, step)


def _open_table(file: File, dialect: Dialect) -> tuple[list[str], Rows]:
    rows = _advised(dialect.rows(file.whole if file.start else file), file, dialect)
    first = next(rows, None)
    if file.parsing.header_row and (first is None or first[0] != file.parsing.header_row):
        raise headers.no_header_at(file.name, file.parsing)
    if first is None:
        return [], rows
    header = first[1]
    if file.parsing.header == "no":
        header, rows = headers.positions(len(header)), chain([first], rows)
    headers.refuse_numbers(_names(header), file.name, file.parsing)
    width = 0
    if file.start:
        width = len(next(_checked(rows, header, file), (0, []))[1])
        rows = replace(dialect, header_line=1).rows(file)
    return header, _advised(_checked(rows, header, file, width), file, dialect)


def _names(header: list[str]) -> list[str]:
    return header[: filled_width(header)]


def _checked(rows: Rows, header: list[str], file: File, width: int = 0) -> Rows:
    has_header = file.parsing.header != "no"
    # Joining files end to end repeats the header.
    skipped = () if len(header) == 1 else (header, [""]) if has_header else ([""],)
    for line, cells in rows:
        if cells in skipped:
            continue
        if not fits(cells, header):
            expected = f"the header has {len(header)} ({listed(header)})"
            raise LayoutError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but "
                f"{expected if has_header else f'the first has {len(header)}'}. Put quotes around text that "
                "holds a separator or a line break, and remove any notes above or below the table.",
                line,
            )
        # Empty cells at the end are padding only if every row has them; else a stray separator moved them.
        width = width or len(cells)
        if len(cells) != width:
            raise LayoutError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but those above have {width}. "
                "Put quotes around text that holds a separator.",
                line,
            )
        yield line, cells


def _advised(rows: Rows, file: File, dialect: Dialect) -> Rows:
    try:
        yield from rows
    except LayoutError as error:
        advice = "" if file.start else _advice(file.whole, dialect, error.line + PREVIEW_ROWS)
        if file.parsing.guesses_header and not file.start and error.line <= _TITLE_LINES:
            advice = f"{advice} {headers.further_down(file.parsing)}".strip()
        raise InputError(f"{error} {advice}".strip()) from error


def _advice(file: File, dialect: Dialect, rows: int) -> str:
    """Names a setting only after trying it on the rows at fault."""
    spelled = file.parsing.spelled
    if dialect.is_regular(file, rows):  # so another would fail in the same way
        return ""
    for quoting, sign in _SIGNS.items():
        if replace(dialect, quoting=quoting).is_regular(file, rows):
            return f"{sign}, pass {spelled('quoting', quoting)}."
    if file.parsing.separator:
        return ""
    if file.parsing.header == "no" or len(next(dialect.rows(file, strict=False))[1]) == 1:
        return f"If the file has only one column, pass {spelled('separator', 'none')}."
    is_wrong_at_once = not dialect.is_regular(file, 2)
    return (
        f"If {dialect.separator!r} is not the separator, pass {spelled('separator')}."
        if is_wrong_at_once
        else ""
    )


def _doubt(file: File, dialect: Dialect, header: list[str]) -> str:
    spelled = file.parsing.spelled
    if file.parsing.separator:
        return ""
    if dialect.has_title:
        return (
            f"What stands above line {dialect.header_line} was taken for a title. If it is the header of "
            f"the only column, pass {spelled('separator', 'none')}."
        )
    return f"If it should have more columns, pass {spelled('separator')}." if len(header) == 1 else ""


def _quoted_row_starts(file: File, dialect: Dialect, start: int, step: int) -> Iterator[int]:
    """Line starts with an even count of quotes since `start`, up to the first quote that spoils the count."""
    separator = ord(dialect.separator)
    position, due, quotes_seen, before = start, start + step, 0, b"\n\n"
    with file.open_bytes() as stream:
        stream.seek(start)
        while block := stream.read(min(step, SCAN_BYTES)):
            padded = np.frombuffer(before + block, np.uint8)
            two_back, one_back, current = padded[:-2], padded[1:-1], padded[2:]
            quotes = np.flatnonzero(current == ord(dialect.quote))
            # Every other quote must open a cell, or be the second of a doubled pair.
            opening = quotes[quotes_seen % 2 :: 2]
            is_proper = np.isin(one_back[opening], [separator, ord(dialect.quote), *b"\r\n"])
            if dialect.spaced:
                is_proper |= (one_back[opening] == ord(" ")) & (two_back[opening] == separator)
            if not is_proper.all():
                return
            if position + len(block) > due:
                ends = np.flatnonzero(current == ord("\n"))
                is_outside = (quotes_seen + np.searchsorted(quotes, ends)) % 2 == 0
                for end in ends[is_outside & (ends >= due - position)][:1].tolist():
                    yield position + end + 1
                    due = position + end + 1 + step
            position += len(block)
            quotes_seen += len(quotes)
            before = padded[-2:].tobytes()
