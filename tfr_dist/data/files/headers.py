"""Whether a row names the columns, judged by the rows under it."""

from collections.abc import Iterator, Sequence
from statistics import median

from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.files.prose import count_words, prose_columns
from tfr_dist.data.files.reader import Preview, commonest, kind_of_cell
from tfr_dist.data.table import RESERVED, TEXT_COLUMN
from tfr_dist.errors import InputError

MOST_TITLE_ROWS = 5
_SENTENCE_WORDS = 4

Row = Sequence[str]


def positions(width: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(number + 1) for number in range(width)]


def has_usual_name(row: Row) -> bool:
    return any(cell.strip().casefold() in (TEXT_COLUMN, *RESERVED) for cell in row)


def seems_data(row: Row, body: Sequence[Row]) -> bool:
    if has_usual_name(row) or _is_numbering(row):
        return False
    columns = list(_columns(row, body))
    if any(cell in below for cell, below in columns):
        return True
    if over_numbers := [cell for cell, below in columns if _holds_numbers(below)]:
        return all(kind_of_cell(cell) == "number" for cell in over_numbers)
    # A survey's columns are named by its questions.
    return any(count_words(cell) >= _SENTENCE_WORDS and not cell.endswith("?") for cell, _ in columns)


def stands_out(row: Row, body: Sequence[Row]) -> bool:
    """Enough like a header that what stands above it must be a title."""
    return has_usual_name(row) or (
        not seems_data(row, body)
        and any(
            _holds_numbers(below)
            or 2 * len(set(below)) <= len(below)
            or median(map(count_words, below)) >= max(_SENTENCE_WORDS, 3 * count_words(cell))
            for cell, below in _columns(row, body)
        )
    )


def refuse_numbers(header: Row, where: str, parsing: Parsing) -> None:
    is_numbers = header and all(kind_of_cell(name) == "number" for name in header)
    if parsing.header == "guess" and is_numbers and not _is_numbering(header):
        raise InputError(
            f"{where} starts with numbers, not a header. Add a first row of column names, or pass "
            f"{parsing.spelled('no_header')} and name the columns by position, from 1."
        )


def preview_of(header: Row, body: Sequence[Row], parsing: Parsing, doubt: str = "") -> Preview:
    """For a table whose cells are all text."""
    cells = {
        name: [row[position] for row in body]
        for position, name in enumerate(header)
        if name.strip()  # such as the row numbers that pandas and R write
    }
    prose = prose_columns(cells)
    if parsing.header == "guess" and seems_data(header, body):
        prose = ()  # choosing a column for the user would lose its first row
        doubt = (
            "Its header seems to be missing, as the first row looks like data. If so, pass "
            f"{parsing.spelled('no_header')} and name the columns by position, from 1."
        )
    kinds = {name: commonest(map(kind_of_cell, own)) for name, own in cells.items()}
    return Preview(kinds, bool(body), prose, doubt)


def _is_numbering(row: Row) -> bool:
    names = [cell for cell in row if cell]
    return names in (positions(len(names)), ["0", *positions(len(names) - 1)])


def _columns(row: Row, body: Sequence[Row]) -> Iterator[tuple[str, list[str]]]:
    """Each filled cell, with the filled ones under it."""
    others = [other for other in body if other != row]  # files joined end to end repeat their header
    for position, cell in enumerate(row):
        below = [other[position].strip() for other in others if position < len(other)]
        if cell.strip() and any(below):
            yield cell.strip(), list(filter(None, below))


def _holds_numbers(cells: list[str]) -> bool:
    return commonest(map(kind_of_cell, cells)) != "text"
