"""Finding the separator and the header of a delimited file from its first rows."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from tfr_dist.data.files.file import File
from tfr_dist.data.files.limits import DOCUMENT_BYTES, first_rows
from tfr_dist.data.table import TEXT_COLUMN
from tfr_dist.errors import InputError

SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_MOST_TITLE_ROWS = 5


@dataclass(frozen=True)
class Dialect:
    separator: str
    header_line: int = 1
    quoted: bool = True
    spaced: bool = False  # a space follows every separator

    def rows(self, file: File, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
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


def row_weight(row: tuple[int, list[str]]) -> int:
    return sum(map(len, row[1])) + 8 * len(row[1])


def filled_width(cells: list[str]) -> int:
    """The width without the empty cells that spreadsheets leave at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def fits(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) or (
        len(cells) >= filled_width(header) and filled_width(cells) <= len(header)
    )


def find_dialect(file: File) -> Dialect:
    if declared := _SEPARATOR_LINE.fullmatch(next(file.lines(), "")):
        candidates = [Dialect(declared[1], header_line=2)]
    else:
        usual = "\t" if file.ending == ".tsv" else ","
        candidates = [Dialect(separator) for separator in dict.fromkeys(usual + SEPARATORS)]
    _, dialect = max((_fitted(file, candidate) for candidate in candidates), key=lambda pair: pair[0])
    if dialect.separator == "\t" and not _is_regular(file, dialect):
        # Many programs write TSV with no quoting at all, so a quote is an ordinary character.
        literal = replace(dialect, quoted=False)
        return literal if _is_regular(file, literal) else dialect
    return dialect


def _fitted(file: File, dialect: Dialect) -> tuple[tuple[bool, int, int], Dialect]:
    """How well a separator explains the first rows, and the dialect that follows from it."""
    try:
        head = first_rows(dialect.rows(file, strict=False), row_weight)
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
    titles = next((count for count, cells in enumerate(rows) if filled_width(cells) > 1), 0)
    header, *body = rows[titles:]
    is_text_column = rows[0][0].strip().casefold() == TEXT_COLUMN
    is_table = bool(body) and all(fits(cells, header) for cells in body)
    return titles if is_table and titles <= _MOST_TITLE_ROWS and not is_text_column else 0


def _is_regular(file: File, dialect: Dialect) -> bool:
    try:
        head = first_rows(dialect.rows(file), row_weight)
    except InputError:
        return False
    return all(fits(cells, head[0][1]) for _, cells in head)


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
