"""Whether a row names the columns, judged by the rows under it."""

from collections.abc import Iterator, Sequence
from statistics import median

from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.files.prose import count_words, prose_columns
from tfr_dist.data.files.reader import Preview, commonest, kind_of_cell
from tfr_dist.data.table import RESERVED, TEXT_COLUMN
from tfr_dist.errors import InputError

MOST_TITLE_ROWS = 5
SENTENCE_WORDS = 4

Row = Sequence[str]


def positions(width: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(number + 1) for number in range(width)]


def has_usual_name(row: Row) -> bool:
    return any(cell.strip().casefold() in (TEXT_COLUMN, *RESERVED) for cell in row)


def is_wanted(cell: str, parsing: Parsing) -> bool:
    return cell.strip().casefold() == TEXT_COLUMN or parsing.is_named(cell)


def wanted_header(rows: Sequence[Row], parsing: Parsing) -> int | None:
    """The position of the early row that names a wanted column, however wide those above it are."""
    for at, row in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        if any(is_wanted(cell, parsing) for cell in row) and (at == 0 or _ends_title(rows, at, parsing)):
            return at
    return None


def title_remarks(
    rows: Sequence[Row], titles: int, number: int, where: str, parsing: Parsing
) -> tuple[str, ...]:
    """If a title could be the header, or the header a title. `number` is as the user sees it."""
    # A line such as "Exported, 2024-01-01" is wider than the title's first, and so passes for a header.
    is_dated = titles > 0 and any(
        not count_words(cell) and any(map(str.isdigit, cell)) for cell in rows[titles]
    )
    if _rival(rows, titles) is None and not is_dated:
        return ()
    return (
        f"In {where}, row {number} was taken for the header, and all above it for a title. "
        f"If that is wrong, pass {parsing.spelled('header_row')}.",
    )


def no_header_at(where: str, parsing: Parsing) -> InputError:
    return InputError(
        f"{where} has nothing in row {parsing.header_row}. "
        f"Give {parsing.spelled('header_row')} the row of the column names, counted from 1."
    )


def seems_data(row: Row, body: Sequence[Row]) -> bool:
    if has_usual_name(row) or _is_numbering(row):
        return False
    columns = list(_columns(row, body))
    if any(cell in below for cell, below in columns):
        return True
    if over_numbers := [cell for cell, below in columns if _holds_numbers(below)]:
        return all(kind_of_cell(cell) == "number" for cell in over_numbers)
    # A survey's columns are named by its questions.
    return any(_is_sentence(cell) and not cell.endswith("?") for cell, _ in columns)


def stands_out(row: Row, body: Sequence[Row]) -> bool:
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


def refuse_numbers(header: Row, where: str, parsing: Parsing) -> None:
    is_numbers = header and all(kind_of_cell(name) == "number" for name in header)
    if parsing.guesses_header and is_numbers and not _is_numbering(header):
        raise InputError(
            f"{where} starts with numbers, not a header. Add a first row of column names, or pass "
            f"{parsing.spelled('no_header')} and name the columns by position, from 1. "
            f"{further_down(parsing)}"
        )


def preview_of(header: Row, body: Sequence[Row], parsing: Parsing, doubt: str = "") -> Preview:
    """For a table whose cells are all text."""
    cells = {
        name: [row[position] for row in body]
        for position, name in enumerate(header)
        if name.strip()  # such as the row numbers that pandas and R write
    }
    prose = prose_columns(cells)
    if parsing.guesses_header and seems_data(header, body):
        prose = ()  # choosing a column for the user would lose its first row
        doubt = (
            "Its header seems to be missing, as the first row looks like data. If so, pass "
            f"{parsing.spelled('no_header')} and name the columns by position, from 1."
        )
    if parsing.guesses_header and not any(is_wanted(name, parsing) for name in header):
        doubt = f"{doubt} {further_down(parsing)}".strip()
    kinds = {name: commonest(map(kind_of_cell, own)) for name, own in cells.items()}
    return Preview(kinds, bool(body), prose, doubt)


def further_down(parsing: Parsing) -> str:
    return f"If the header is in another row, pass {parsing.spelled('header_row')}."


def _ends_title(rows: Sequence[Row], at: int, parsing: Parsing) -> bool:
    """As opposed to a row of data in which some cell happens to read "text"."""
    row = rows[at]
    columns = list(_columns(row, rows[at + 1 :]))
    if _has_number(row) or any(cell in below and not is_wanted(cell, parsing) for cell, below in columns):
        return False
    rival = _rival(rows, at)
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


def _rival(rows: Sequence[Row], at: int) -> int | None:
    """The first row above this one that has the shape of its header."""
    return next((above for above in range(at) if _could_head(rows[above], rows[at])), None)


def _could_head(first: Row, row: Row) -> bool:
    """Whether `first` has a name over each cell of `row`, except perhaps over an index."""
    named = {at for at, cell in enumerate(first) if cell.strip()}
    filled = {at for at, cell in enumerate(row) if cell.strip()}
    return filled <= named | {0} and not _has_number(first)


def _has_number(row: Row) -> bool:
    return any(kind_of_cell(cell) == "number" for cell in row)


def _is_sentence(cell: str) -> bool:
    return count_words(cell) >= SENTENCE_WORDS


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
