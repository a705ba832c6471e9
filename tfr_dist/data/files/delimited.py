"""CSV and TSV. Parsed by the csv module, because Arrow lets an unclosed quote swallow the rows after it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from tfr_dist.data.files.cells import to_batch
from tfr_dist.data.files.file import DOCUMENT_BYTES, SCAN_BYTES, File
from tfr_dist.data.files.reader import Preview, chunked, commonest, first_rows, kind_of_cell
from tfr_dist.data.table import TEXT_COLUMN, Batch, ColumnNames, Request, listed
from tfr_dist.errors import InputError

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_MOST_TITLE_ROWS = 5

_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Dialect:
    separator: str
    header_line: int = 1
    quoted: bool = True
    spaced: bool = False  # a space follows every separator

    def rows(self, file: File, *, strict: bool = True) -> _Rows:
        """Each row from the header on that is not empty, with the line on which it starts."""
        # The module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), DOCUMENT_BYTES))
        reader = csv.reader(
            islice(file.lines(), self.header_line - 1, None),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = self.header_line
        try:
            for cells in reader:
                # A lone "" is how a table of one column writes an empty document.
                if cells == [""] or any(map(str.strip, cells)):
                    yield line, cells
                line = self.header_line + reader.line_num
        except csv.Error as error:
            raise _unparsable(f"{file.name}, line {line}", error) from error


def preview(file: File) -> Preview:
    header, rows = _open_table(file)
    head = first_rows(rows, _row_weight)
    columns = {
        name: commonest(kind_of_cell(cells[position]) for _, cells in head)
        for position, name in enumerate(header)
        if name.strip()  # such as the row numbers that pandas and R write
    }
    return Preview(columns, bool(head))


def batches(file: File, request: Request) -> Iterator[Batch]:
    header, rows = _open_table(file)
    if not header:
        return
    positions = ColumnNames(header, file.name).positions(request)
    done = 0
    for chunk in chunked(rows, _row_weight):
        columns = {
            name: pa.array([cells[position] for _, cells in chunk], pa.string())
            for name, position in positions.items()
        }
        yield to_batch(pa.table(columns or {"": pa.nulls(len(chunk))}), request, file.name, done)
        done += len(chunk)


def cuts(file: File, step: int) -> Iterator[int]:
    """All come after the first row, so the first part has the header."""
    dialect = _find_dialect(file)
    first_row = next(_open_table(file)[1], None)
    if first_row is None or not file.can_be_cut or dialect.separator not in _SEPARATORS:
        return iter(())
    one_character_per_byte = replace(file, encoding="latin-1")
    start = sum(map(len, islice(one_character_per_byte.lines(), first_row[0] - 1)))
    return _quoted_row_starts(file, dialect, start, step) if dialect.quoted else file.line_starts(start, step)


def _open_table(file: File) -> tuple[list[str], _Rows]:
    dialect = _find_dialect(file.whole)
    rows = dialect.rows(file.whole if file.start else file)
    _, header = next(rows, (0, []))
    names = header[: _filled_width(header)]
    if names and _looks_like_data(names):
        raise InputError(f"{file.name} starts with numbers, not a header. Add a first row of column names.")
    if not file.start:
        return names, _checked(rows, header, file)
    _, first_row = next(_checked(rows, header, file), (0, []))
    return names, _checked(replace(dialect, header_line=1).rows(file), header, file, len(first_row))


def _looks_like_data(names: list[str]) -> bool:
    numbered = [str(number) for number in range(len(names) + 1)]
    is_numbering = names in (numbered[:-1], numbered[1:])
    return not is_numbering and all(kind_of_cell(name) == "number" for name in names)


def _checked(rows: _Rows, header: list[str], file: File, width: int = 0) -> _Rows:
    has_columns = len(header) > 1
    for line, cells in rows:
        if has_columns and cells in (header, [""]):  # joining files end to end repeats the header
            continue
        if not _fits(cells, header):
            raise InputError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but the header has "
                f"{len(header)} ({listed(header)}). Put quotes around text that holds a separator or a line "
                "break, and remove any notes above or below the table."
            )
        # Empty cells at the end are padding only if every row has them; else a stray separator moved them.
        width = width or len(cells)
        if len(cells) != width:
            raise InputError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but those above have {width}. "
                "Put quotes around text that holds a separator."
            )
        yield line, cells


def _row_weight(row: tuple[int, list[str]]) -> int:
    return sum(map(len, row[1])) + 8 * len(row[1])


def _filled_width(cells: list[str]) -> int:
    """The width without the empty cells that spreadsheets leave at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def _fits(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) or (
        len(cells) >= _filled_width(header) and _filled_width(cells) <= len(header)
    )


def _find_dialect(file: File) -> Dialect:
    if declared := _SEPARATOR_LINE.fullmatch(next(file.lines(), "")):
        candidates = [Dialect(declared[1], header_line=2)]
    else:
        usual = "\t" if file.ending == ".tsv" else ","
        candidates = [Dialect(separator) for separator in dict.fromkeys(usual + _SEPARATORS)]
    _, dialect = max((_fitted(file, candidate) for candidate in candidates), key=lambda pair: pair[0])
    if dialect.separator == "\t" and not _is_regular(file, dialect):
        # Many programs write TSV with no quoting at all, so a quote is an ordinary character.
        literal = replace(dialect, quoted=False)
        return literal if _is_regular(file, literal) else dialect
    return dialect


def _fitted(file: File, dialect: Dialect) -> tuple[tuple[bool, int, int], Dialect]:
    """How well a separator explains the first rows, and the dialect that follows from it."""
    try:
        head = first_rows(dialect.rows(file, strict=False), _row_weight)
    except InputError:  # reported when the file is read with the dialect that wins
        head = []
    if not head:
        return (False, 0, 1), dialect
    titles = _count_titles([cells for _, cells in head])
    line, header = head[titles]
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    return (len(header) > 1, -titles, len(header)), replace(dialect, header_line=line, spaced=spaced)


def _count_titles(rows: list[list[str]]) -> int:
    """Rows of one cell are a title only if a regular table follows; otherwise the table has one column."""
    titles = next((count for count, cells in enumerate(rows) if _filled_width(cells) > 1), 0)
    header, *body = rows[titles:]
    is_text_column = rows[0][0].strip().casefold() == TEXT_COLUMN
    is_table = bool(body) and all(_fits(cells, header) for cells in body)
    return titles if is_table and titles <= _MOST_TITLE_ROWS and not is_text_column else 0


def _is_regular(file: File, dialect: Dialect) -> bool:
    try:
        head = first_rows(dialect.rows(file), _row_weight)
    except InputError:
        return False
    return all(_fits(cells, head[0][1]) for _, cells in head)


def _unparsable(where: str, error: csv.Error) -> InputError:
    if "field limit" in str(error):
        return InputError(
            f"{where}: a document is over {DOCUMENT_BYTES >> 20} MiB, or a quote is never closed. "
            "Shorten the document, or close the quote."
        )
    return InputError(
        f"{where}: a quote is not closed, or text follows the closing quote. "
        'Put the whole cell in quotes, and write each quote inside it twice ("").'
    )


def _quoted_row_starts(file: File, dialect: Dialect, start: int, step: int) -> Iterator[int]:
    """Line starts with an even count of quotes since `start`, up to the first quote that spoils the count."""
    separator = ord(dialect.separator)
    position, due, quotes_seen, before = start, start + step, 0, b"\n\n"
    with file.open_bytes() as stream:
        stream.seek(start)
        while block := stream.read(min(step, SCAN_BYTES)):
            padded = np.frombuffer(before + block, np.uint8)
            two_back, one_back, current = padded[:-2], padded[1:-1], padded[2:]
            quotes = np.flatnonzero(current == ord('"'))
            # Every other quote must open a cell, or be the second of a doubled pair.
            opening = quotes[quotes_seen % 2 :: 2]
            is_proper = np.isin(one_back[opening], [separator, *b'\r\n"'])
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
