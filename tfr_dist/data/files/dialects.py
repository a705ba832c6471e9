"""How a CSV or TSV file separates and quotes its cells, and where its header is."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from tfr_dist.data.files.file import DOCUMENT_BYTES, SCAN_BYTES, File
from tfr_dist.data.files.headers import (
    MOST_TITLE_ROWS,
    has_usual_name,
    is_wanted,
    stands_out,
    title_remarks,
    wanted_header,
)
from tfr_dist.data.files.likeness import likeness
from tfr_dist.data.files.reader import PREVIEW_ROWS, first_rows
from tfr_dist.errors import InputError

SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_BACKSLASHED = re.compile(r"\\(.?)")
_JOINED_KEPT = 8
_LETTERS_KEPT = 300

Rows = Iterator[tuple[int, list[str]]]


class LayoutError(InputError):
    """The rows do not form a table in this dialect, though they might in another."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: str = "double"
    header_line: int = 1
    spaced: bool = False  # a space follows every separator
    has_title: bool = False
    remarks: tuple[str, ...] = ()  # on choices that could have gone the other way

    @property
    def quote(self) -> str:
        return "'" if self.quoting == "single" else '"'

    def lines(self, file: File) -> Iterator[str]:
        return islice(file.lines(), self.header_line - 1, None)

    def rows(self, file: File, lines: Iterable[str] | None = None, *, strict: bool = True) -> Rows:
        """Each row from the header on that is not empty, with the line on which it starts."""
        # The module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), DOCUMENT_BYTES))
        lines = self.lines(file) if lines is None else lines
        is_escaped = self.quoting == "backslash"
        # Not Arrow's reader, which lets an unclosed quote swallow the rows after it.
        reader = csv.reader(
            map(self._keep_lone_backslashes, lines) if is_escaped else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            quotechar=self.quote,
            escapechar="\\" if is_escaped else None,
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
            raise LayoutError(f"{file.name}, line {line}: {self._explained(error)}", line) from error

    def is_regular(self, file: File, rows: int | None = None) -> bool:
        """Whether so many rows, or all, fit the header and each other."""
        try:
            found = islice(self.rows(file), rows)
            _, header = next(found, (0, []))
            widths = set()
            for _, cells in found:
                if cells not in (header, [""]):
                    widths.add(len(cells))
                    if len(widths) > 1 or not fits(cells, header):
                        return False
        except LayoutError:
            return False
        return True

    def _keep_lone_backslashes(self, line: str) -> str:
        """The csv module would drop the one in C:\\temp."""
        special = ('"', "\\", self.separator)
        return _BACKSLASHED.sub(lambda found: found[0] if found[1] in special else "\\" + found[0], line)

    def _explained(self, error: csv.Error) -> str:
        if "field limit" in str(error):
            return (
                f"a document is over {DOCUMENT_BYTES >> 20} MiB, or a quote is never closed. "
                "Shorten the document, or close the quote."
            )
        return (
            "a quote is not closed, or text follows the closing quote. "
            f"Put the whole cell in quotes, and write each quote inside it twice ({2 * self.quote})."
        )


def row_weight(row: tuple[int, list[str]]) -> int:
    return sum(map(len, row[1])) + 8 * len(row[1])


def filled_width(cells: list[str]) -> int:
    """The width without the empty cells that spreadsheets leave at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def fits(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) or (
        len(cells) >= filled_width(header) and filled_width(cells) <= len(header)
    )


def guess_dialect(file: File) -> Dialect:
    """From the first rows. That is enough for all but the quoting of a TSV file."""
    parsing, declared = file.parsing, _SEPARATOR_LINE.fullmatch(next(file.lines(), ""))
    named = parsing.delimiter or (declared and declared[1])
    separators = named or ("\t" if file.format == ".tsv" else ",") + SEPARATORS
    candidates = [
        Dialect(
            separator, parsing.quoting or "double", header_line=parsing.header_row or (2 if declared else 1)
        )
        for separator in dict.fromkeys(separators)
    ]
    fitted = [_fitted(file, own, bool(named)) for own in candidates]
    if parsing.quoting is None and separators[0] == "\t" and fitted[0][0][:2] < (True, True):
        # A stray quote may have hidden the tabs.
        fitted.append(_fitted(file, replace(candidates[0], quoting="none"), bool(named)))
    _, dialect = max(fitted, key=lambda pair: pair[0])
    if parsing.quoting or dialect.separator != "\t":
        return dialect
    # Many programs write TSV with no quoting at all, so a quote is an ordinary character.
    readings = [replace(dialect, quoting=quoting) for quoting in ("double", "none")]
    return next((own for own in readings if own.is_regular(file, PREVIEW_ROWS)), readings[0])


def settle_dialect(file: File) -> Dialect:
    """With the quoting of a TSV file judged from all its rows, so that none is lost in another's cell."""
    if file.dialect:
        return file.dialect
    dialect = guess_dialect(file)
    if file.parsing.quoting or dialect.separator != "\t":
        return dialect
    quoted, literal = (replace(dialect, quoting=quoting) for quoting in ("double", "none"))
    with file.open_text() as text:
        if not any('"' in block for block in iter(lambda: text.read(SCAN_BYTES), "")):
            return literal
    quotes = _survey_quotes(file, quoted)
    if not quotes.is_regular:
        is_damaged = quotes.rows >= PREVIEW_ROWS and quotes.are_everywhere
        return literal if not is_damaged and literal.is_regular(file) else dialect
    return _settle_joined(file, quoted, literal, quotes) if quotes.joined else quoted


def _settle_joined(file: File, quoted: Dialect, literal: Dialect, quotes: "_Quotes") -> Dialect:
    """Between two quotes stand lines that could each be a row."""
    spelled, where = file.parsing.spelled, f"{file.name}, line {quotes.joined[0]}"
    alike, is_regular = likeness(quotes.joined_rows, quotes.plain_rows), literal.is_regular(file)
    is_certain = quotes.are_everywhere or quotes.needed or quotes.own_endings == len(quotes.joined)
    if is_certain and not is_regular:
        return quoted
    if is_certain or alike < 0 or (alike == 0 and (quotes.doubled or not is_regular)):
        remark = (
            f"{where}: a quoted cell holds lines that look like rows, and was read as one document. "
            f"If they are rows, pass {spelled('quoting', 'none')}."
        )
        return replace(quoted, remarks=(*quoted.remarks, remark))
    if is_regular and quotes.width > 1 and (alike > 0 or not quotes.optional):
        remark = (
            f"{where}: the lines from a quote here to the next one were read as rows. "
            f"If they are one document, pass {spelled('quoting', 'double')}."
        )
        return replace(literal, remarks=(*literal.remarks, remark))
    raise InputError(
        f"{where}: a quoted cell holds lines that look like rows. Pass "
        f"{spelled('quoting', 'none')} if they are rows, or "
        f"{spelled('quoting', 'double')} if they are one document."
    )


@dataclass
class _Quotes:
    """What the rows of a TSV file show when quotes are taken to enclose cells."""

    joined: list[int]  # where a row starts whose several lines could each be a row
    is_regular: bool = False
    width: int = 0
    rows: int = 0  # after the first
    needed: int = 0  # rows that make sense only so
    optional: int = 0  # rows with a quoted cell that also make sense as they stand
    doubled: int = 0  # rows with a doubled quote inside a quoted cell
    own_endings: int = 0  # joined rows whose inner lines end otherwise than the table's
    # The first few of each kind.
    joined_rows: list[list[str]] = field(default_factory=list)
    plain_rows: list[list[str]] = field(default_factory=list)

    @property
    def are_everywhere(self) -> bool:
        """As from a program that quotes every text."""
        return self.needed + self.optional > 0 and self.needed + self.optional + len(self.joined) >= self.rows


def _survey_quotes(file: File, dialect: Dialect) -> _Quotes:
    quotes, header = _Quotes([]), None
    read: list[str] = []
    ends_in_return = next(dialect.lines(file), "").endswith("\r\n")

    def recorded() -> Iterator[str]:
        for line in dialect.lines(file):
            if line.strip():
                read.append(line)
            yield line

    try:
        for line, cells in dialect.rows(file, recorded()):
            quotes.rows += header is not None
            header = header or cells
            if not fits(cells, header) and cells != [""]:
                return quotes
            if len(read) == 1 and 0 < quotes.rows <= PREVIEW_ROWS:
                quotes.plain_rows.append([cell[:_LETTERS_KEPT] for cell in cells])
            if any('"' in own for own in read):
                quotes.doubled += any('"' in cell and _quoted(cell) in "".join(read) for cell in cells)
                plain = [own.rstrip("\r\n").split("\t") for own in read]
                fitting = sum(fits(own, header) for own in plain)
                if len(plain) > 1 and 2 * fitting > len(plain):
                    quotes.joined.append(line)
                    quotes.own_endings += ends_in_return and not any(
                        own.endswith("\r\n") for own in read[:-1]
                    )
                    if len(quotes.joined) <= _JOINED_KEPT:
                        quotes.joined_rows.append(cells)
                elif fitting < len(plain) or (len(header) == 1 and '""' in read[0][1:] and plain != [cells]):
                    quotes.needed += 1
                elif plain != [cells]:
                    quotes.optional += 1
            read.clear()
    except LayoutError:
        return quotes
    return replace(quotes, is_regular=True, width=len(header or ()))


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _fitted(file: File, dialect: Dialect, is_named: bool) -> tuple[tuple[float, ...], Dialect]:
    """How well a separator explains the first rows, and the dialect that follows from it."""
    try:
        head = first_rows(dialect.rows(file, strict=False), row_weight)
    except InputError:  # reported when the file is read with the dialect that wins
        head = []
    if not head:
        return (False,), dialect
    is_certain = is_named or dialect.separator == "\t"
    parsing, rows = file.parsing, [cells for _, cells in head]
    titles = wanted_header(rows, parsing) if parsing.guesses_header else 0
    if titles is None:
        titles = _count_titles(head, is_certain)
    (line, header), *body = head[titles:]
    share = sum(fits(cells, header) for _, cells in body) / len(body) if body else 1
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    remarks = title_remarks(rows, titles, line, file.name, parsing)
    dialect = replace(dialect, header_line=line, spaced=spaced, has_title=titles > 0, remarks=remarks)
    if len(header) == 1:
        return (False,), dialect
    if file.parsing.header == "no":
        # A comma in the first document says nothing unless the other rows agree, and nor does their count.
        return ((True, share) if share > 0.5 else (False,)), dialect
    has_wanted = any(is_wanted(name, parsing) for name in header)
    return (True, share > 0.5, has_wanted, -titles, has_usual_name(header), share, len(header)), dialect


def _count_titles(head: list[tuple[int, list[str]]], is_certain: bool) -> int:
    """Rows of one cell are a title only if a regular table follows; otherwise the table has one column."""
    rows = [cells for _, cells in head]
    titles = next((count for count, cells in enumerate(rows) if filled_width(cells) > 1), 0)
    header, *body = rows[titles:]
    fitting = sum(fits(cells, header) for cells in body)
    is_table = fitting == len(body) > 0 or (has_usual_name(header) and 2 * fitting > len(body))
    if not (0 < titles <= MOST_TITLE_ROWS and is_table):
        return 0
    # Documents may each hold one semicolon, so unless that is certain to separate, more must mark a title.
    is_set_apart = len(rows[0]) > 1 or head[titles][0] > head[titles - 1][0] + 1
    is_wordier = len(rows[0][0].split()) > max(len(name.split()) for name in header)
    return (
        titles
        if is_certain or len(body) == 1 or is_set_apart or is_wordier or stands_out(header, body)
        else 0
    )
