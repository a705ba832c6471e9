"""Rows of cells as a table: which row names the columns, judged by the rows under it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from statistics import median
from typing import TypeVar

import pyarrow as pa

from tfr_dist.data.files import tools
from tfr_dist.data.files.columns import (
    PREVIEW_ROWS,
    Preview,
    commonest,
    count_words,
    kind_of_cell,
    prose_columns,
)
from tfr_dist.data.files.file import File, Parsing, ParsingError
from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS, RESERVED, TEXT_COLUMN, ColumnNames, Request, loosely

MOST_TITLE_ROWS = 5
SENTENCE_WORDS = 4
# Rows are parsed in chunks well under a batch, because Python objects outweigh the text they came from.
CHUNK_BYTES = BATCH_BYTES // 8

_SURVEY_MARK = re.compile(r"""\{["']ImportId["']:.*\}|Open-Ended Response""")

Cells = list[str]
Row = tuple[int, Cells]  # with its line, or its number in a sheet
Item = TypeVar("Item")


def chunked(
    rows: Iterable[Item], weigh: Callable[[Item], int], least: int = 1, most: int = 0
) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    weight, most = 0, most or BATCH_ROWS
    for row in rows:
        chunk.append(row)
        weight += weigh(row)
        if (weight >= CHUNK_BYTES and len(chunk) >= least) or len(chunk) == most:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def first_rows(rows: Iterable[Item], weigh: Callable[[Item], int]) -> list[Item]:
    """Enough rows to judge a file's layout by: fewer if they are long, but always a handful."""
    return next(chunked(rows, weigh, least=8, most=PREVIEW_ROWS), [])


def row_weight(row: Row) -> int:
    return sum(map(len, row[1])) + 8 * len(row[1])


def text_tables(names: Cells, rows: Iterable[Row], file: File, request: Request | None) -> Iterator[pa.Table]:
    """The requested columns, or all. A table without rows keeps its names."""
    positions = tools.wanted(ColumnNames(names, file.name), request) if request and names else []
    wanted = [(names[at], at) for at in positions or range(len(names))]
    chunk = None
    for chunk in chunked(rows, row_weight):
        columns = [pa.array([cells[at] for _, cells in chunk], pa.string()) for _, at in wanted]
        yield pa.table(columns, [name for name, _ in wanted])
    if chunk is None:  # these columns have no type, so as not to overrule those of another file
        yield pa.table([pa.nulls(0)] * len(names), names)


def split_header(rows: Iterator[Row], file: File) -> tuple[Cells, Iterator[Row]]:
    """The names and the data, of rows that start under any title."""
    parsing, first = file.parsing, next(rows, None)
    if parsing.header_row and (first is None or first[0] != parsing.header_row):
        raise ParsingError(
            f"{file.name} has nothing in row {parsing.header_row}.",
            f"Give {parsing.spelled('header_row')} the row of the column names, counted from 1.",
        )
    if first is None:
        return [], rows
    if parsing.header is False:
        return _positions(len(first[1])), (
            row for row in chain([first], rows) if row[0] >= (parsing.data_row or 0)
        )
    names = [name for name in first[1] if name.strip()]
    if parsing.guesses_header and {*map(kind_of_cell, names)} == {"number"} and not _is_numbering(names):
        raise ParsingError(
            f"{file.name} starts with numbers, not a header.",
            f"Add a first row of column names, or {_without_header(parsing)} {further_down(parsing)}",
        )
    end = _survey_end(top := list(islice(rows, 2)))
    # A question with several options names only the first of their columns.
    names = list(accumulate(first[1], _own_or_left)) if end else first[1]
    return names, (row for row in chain(top, rows) if row[0] >= (parsing.data_row or end + 1))


def _own_or_left(left: str, own: str) -> str:
    return own or left


def _survey_end(rows: Sequence[Row]) -> int:
    """Of those under the names, the last that Qualtrics or SurveyMonkey has marked as a header, or 0."""
    marked = (number for number, cells in rows[:2] if any(_SURVEY_MARK.fullmatch(cell) for cell in cells))
    return max(marked, default=0)


def survey_remarks(rows: Sequence[Row], file: File) -> tuple[str, ...]:
    if file.parsing.data_row or not (end := _survey_end(rows)):
        return ()
    return (f"In {file.name}, all down to row {end} was taken for a survey's header, and skipped.",)


def _require_one_header(head: Sequence[Row], file: File) -> None:
    """Words over every column of numbers, and no cell that recurs, are more names."""
    columns = list(_columns(head[0][1], [cells for _, cells in head[1:]]))
    words = [cell for cell, below in columns if _holds_numbers(below)]
    are_names = all(kind_of_cell(cell) == "text" and not re.search(r"\d", cell) for cell in words)
    if words and are_names and not any(cell in below for cell, below in columns):
        skip, keep = (file.parsing.spelled("data_row", str(head[at][0])) for at in (1, 0))
        raise ParsingError(
            f"In {file.name}, row {head[0][0]} looks like a second header: {words[0][:40]!r} is no number.",
            f"If it is one, pass {skip}. If it is data, pass {keep}. {further_down(file.parsing)}",
        )


def preview_of(
    names: Cells, rows: Iterable[Row], file: File, doubt: str, remarks: tuple[str, ...]
) -> Preview:
    head, parsing = first_rows(rows, row_weight), file.parsing
    if parsing.data_row is None and parsing.header is not False and len(head) > MOST_TITLE_ROWS:
        _require_one_header(head, file)
    body = [cells for _, cells in head]
    # A column without a name may be the row numbers that pandas and R write.
    columns = {name: [cells[at] for cells in body] for at, name in enumerate(names) if name.strip()}
    prose = prose_columns(columns)
    if parsing.guesses_header and seems_data(names, body):
        prose = ()  # choosing a column for the user would lose its first row
        doubt += " Its header seems to be missing, as the first row looks like data."
        doubt += f" If so, {_without_header(parsing)}"
    if parsing.guesses_header and not any(is_wanted(name, parsing) for name in names):
        doubt += f" {further_down(parsing)}"
    kinds = {name: commonest(map(kind_of_cell, cells)) for name, cells in columns.items()}
    return Preview(kinds, bool(body), prose, doubt.strip(), remarks)


def title_remark(number: int, file: File) -> str:
    return (
        f"In {file.name}, row {number} was taken for the header, and all above it for a title. "
        f"If that is wrong, pass {file.parsing.spelled('header_row')}."
    )


def further_down(parsing: Parsing) -> str:
    return f"If the header is in another row, pass {parsing.spelled('header_row')}."


def _without_header(parsing: Parsing) -> str:
    return f"pass {parsing.spelled('no_header')} and name the columns by position, from 1."


def has_usual_name(row: Cells) -> bool:
    return any(loosely(cell) in (TEXT_COLUMN, *RESERVED) for cell in row)


def is_wanted(cell: str, parsing: Parsing) -> bool:
    return loosely(cell) == TEXT_COLUMN or parsing.is_named(cell)


def wanted_header(rows: Sequence[Cells], parsing: Parsing) -> int | None:
    """The position of the early row that names a wanted column, however wide those above it are."""
    if not parsing.guesses_header:
        return 0
    for at, row in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        if any(is_wanted(cell, parsing) for cell in row) and (at == 0 or _ends_title(rows, at, parsing)):
            return at
    return None


def seems_data(row: Cells, body: Sequence[Cells]) -> bool:
    if has_usual_name(row) or _is_numbering(row):
        return False
    columns = list(_columns(row, body))
    if any(cell in below for cell, below in columns):
        return True
    if over_numbers := [cell for cell, below in columns if _holds_numbers(below)]:
        return all(kind_of_cell(cell) == "number" for cell in over_numbers)
    # A survey's columns are named by its questions.
    return any(_is_sentence(cell) and not cell.endswith("?") for cell, _ in columns)


def stands_out(row: Cells, body: Sequence[Cells]) -> bool:
    """Enough like a header that what stands above it must be a title."""
    return has_usual_name(row) or (
        not seems_data(row, body)
        and any(
            _holds_numbers(below)
            or 2 * len(set(below)) <= len(below)
            or median(map(count_words, below)) >= max(SENTENCE_WORDS, 3 * count_words(cell))
            for cell, below in _columns(row, body)
        )
    )


def _ends_title(rows: Sequence[Cells], at: int, parsing: Parsing) -> bool:
    """As opposed to a row of data in which some cell happens to read "text"."""
    row = rows[at]
    columns = list(_columns(row, rows[at + 1 :]))
    if _has_number(row) or any(cell in below and not is_wanted(cell, parsing) for cell, below in columns):
        return False
    rival = next((above for above in range(at) if _could_head(rows[above], row)), None)
    if rival is not None and has_usual_name(rows[rival]):
        return False
    if any(kind_of_cell(cell) == "text" and _holds_numbers(below) for cell, below in columns):
        return True
    if rival is None:
        return not any(_is_sentence(cell) and not cell.endswith("?") for cell in row)
    # The rival would do as well, so it must read like a title, and the documents must start under this row.
    known = sum(is_wanted(cell, parsing) or has_usual_name([cell]) for cell in row)
    return (
        (known > 1 or any(len(cell.split()) > 1 for cell in rows[rival]))
        and not any(_is_sentence(cell) for above in rows[rival + 1 : at] for cell in above)
        and any(is_wanted(cell, parsing) and median(map(count_words, below)) > 1 for cell, below in columns)
    )


def _could_head(first: Cells, row: Cells) -> bool:
    """Whether `first` has a name over each cell of `row`, except perhaps over an index."""
    named = {at for at, cell in enumerate(first) if cell.strip()}
    filled = {at for at, cell in enumerate(row) if cell.strip()}
    return filled <= named | {0} and not _has_number(first)


def _has_number(row: Cells) -> bool:
    return any(kind_of_cell(cell) == "number" for cell in row)


def _is_sentence(cell: str) -> bool:
    return count_words(cell) >= SENTENCE_WORDS


def _positions(width: int) -> Cells:
    """The names of columns that have no header."""
    return [str(number + 1) for number in range(width)]


def _is_numbering(row: Cells) -> bool:
    names = [cell for cell in row if cell]
    return names in (_positions(len(names)), ["0", *_positions(len(names) - 1)])


def _columns(row: Cells, body: Sequence[Cells]) -> Iterator[tuple[str, list[str]]]:
    """Each filled cell, with the filled ones under it."""
    others = [other for other in body if other != row]  # files joined end to end repeat their header
    for position, cell in enumerate(row):
        below = [other[position].strip() for other in others if position < len(other)]
        if cell.strip() and any(below):
            yield cell.strip(), list(filter(None, below))


def _holds_numbers(cells: list[str]) -> bool:
    return commonest(map(kind_of_cell, cells)) != "text"
