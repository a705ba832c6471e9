"""CSV and TSV: how a file separates and quotes its cells, its rows, and where it can be cut."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from statistics import median

import numpy as np
import pyarrow as pa

from tfr_dist.data.files import header
from tfr_dist.data.files.columns import LETTERS_JUDGED, PREVIEW_ROWS, Preview, count_words
from tfr_dist.data.files.file import DOCUMENT_BYTES, NO_SEPARATOR, SCAN_BYTES, File, ParsingError
from tfr_dist.data.files.header import Cells, Row
from tfr_dist.data.table import Request, listed

SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_TITLE_LINES = 20  # a misfit this early may be the real header
_JOINED_JUDGED = 8
_SIGNS = {
    "backslash": 'If a quote inside a cell is written \\"',
    "none": "If quotes are ordinary characters in this file",
    "single": "If cells are in single quotes",
}


class _MisfitError(ParsingError):
    """The rows do not form a table in this dialect, though they might in another."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: str
    header_line: int
    spaced: bool = False  # a space follows every separator
    has_title: bool = False
    remarks: tuple[str, ...] = ()  # on choices that could have gone the other way

    @property
    def quote(self) -> str:
        return "'" if self.quoting == "single" else '"'

    def rows(self, lines: Iterable[str], where: str, *, strict: bool = True) -> Iterator[Row]:
        """Each row from the header on that is not empty."""
        # The module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), DOCUMENT_BYTES))
        lines, line = islice(lines, self.header_line - 1, None), self.header_line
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
        try:
            for cells in reader:
                # A lone "" is how a table of one column writes an empty document.
                if cells == [""] or any(map(str.strip, cells)):
                    yield line, cells
                line = self.header_line + reader.line_num
        except csv.Error as error:
            cause = (
                f"a document is over {DOCUMENT_BYTES >> 20} MiB, or a quote is never closed. "
                "Shorten the document, or close the quote."
                if "field limit" in str(error)
                else "a quote is not closed, or text follows the closing quote. "
                f"Put the whole cell in quotes, and write each quote inside it twice ({2 * self.quote})."
            )
            raise _MisfitError(f"{where}, line {line}: {cause}", line=line) from error

    def _keep_lone_backslashes(self, line: str) -> str:
        """The csv module would drop the one in C:\\temp."""
        special = ('"', "\\", self.separator)
        return re.sub(r"\\(.?)", lambda found: found[0] if found[1] in special else "\\" + found[0], line)


def preview(file: File) -> Preview:
    spelled, doubt = file.parsing.spelled, ""
    with _opened(file) as (dialect, names, rows):
        if dialect.has_title and not file.parsing.separator:
            doubt = (
                f"What stands above line {dialect.header_line} was taken for a title. If it is the header of "
                f"the only column, pass {spelled('separator', 'none')}."
            )
        elif len(names) == 1 and not file.parsing.separator:
            doubt = f"If it should have more columns, pass {spelled('separator')}."
        return header.preview_of(names, rows, file, doubt, dialect.remarks)


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    with _opened(file) as (_, names, rows):
        yield from header.text_tables(names, rows, file, request)


def settled(files: Iterable[File]) -> Iterator[File]:
    """The first file of each ending gets its dialect now, and so do the others if they have tabs.

    A worker could not tell the user of a doubt about their quotes.
    """
    is_due = {".csv": True, ".tsv": True}
    for file in files:
        if is_due.get(file.format):
            file = replace(file, dialect=_dialect_of(file))
            has_tabs = file.format == ".tsv" or file.dialect.separator == "\t"
            is_due[file.format] = has_tabs and not file.parsing.quoting
        yield file


def cuts(file: File, step: int) -> Iterator[int]:
    """All come after the first row, so the first part has the header."""
    with _opened(file) as (dialect, _, rows):
        first_row = next(rows, None)
    is_plain = dialect.separator in SEPARATORS + NO_SEPARATOR and dialect.quoting != "backslash"
    if first_row is None or not file.can_be_cut or not is_plain:
        return iter(())
    one_character_a_byte = file.parsed(encoding="latin-1")
    start = sum(map(len, islice(one_character_a_byte.lines(), first_row[0] - 1)))
    if dialect.quoting == "none":
        return file.line_starts(step, start)
    return _quoted_row_starts(file, dialect, start, step)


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


@contextmanager
def _opened(file: File) -> Iterator[tuple[Dialect, Cells, Iterator[Row]]]:
    dialect = _dialect_of(file.whole)
    try:
        yield dialect, *_table(file, dialect)
    except _MisfitError as error:
        if file.start:  # the whole file is then read, for its line numbers
            raise
        _refuse_carriage_return(file.whole, error.line)
        advice = _advice(file.whole, dialect, error.line)
        if file.parsing.guesses_header and error.line <= _TITLE_LINES:
            advice = f"{advice} {header.further_down(file.parsing)}".strip()
        raise ParsingError(error.cause, advice) from error


def _refuse_carriage_return(file: File, misfit: int) -> None:
    """In a file whose rows end otherwise, it has cut one in two. Most editors do not show it."""
    if next(file.lines()).endswith("\n"):
        for number, line in islice(enumerate(file.lines(), 1), max(0, misfit - 2), misfit):
            if line.endswith("\r"):
                raise ParsingError(
                    f"{file.name}, line {number}: a cell holds a carriage return, which ends a row unless it "
                    "is in quotes. Remove it, or write the file with every text quoted."
                )


def _table(file: File, dialect: Dialect) -> tuple[Cells, Iterator[Row]]:
    top = file.whole if file.start else file
    names, rows = header.split_header(dialect.rows(top.lines(), file.name), file)
    if not file.start:
        return names, _checked(rows, names, file)
    # A later part must be as wide as the file's first row, which is checked with it and then left out.
    own = replace(dialect, header_line=1).rows(file.lines(), file.name)
    first = islice((row for row in rows if row[1] not in _skipped(names, file)), 1)
    return names, islice(_checked(chain(first, own), names, file), 1, None)


def _skipped(names: Cells, file: File) -> list[Cells]:
    """Joining files end to end repeats the header."""
    return [] if len(names) == 1 else [[""]] if file.parsing.header is False else [names, [""]]


def _checked(rows: Iterable[Row], names: Cells, file: File) -> Iterator[Row]:
    """Each as wide as the header, or wider by empty cells."""
    skipped, width = _skipped(names, file), 0
    for line, cells in rows:
        if cells in skipped:
            continue
        # Empty cells at the end are padding only if every row has them; else a stray separator moved them.
        width = width or len(cells)
        if len(cells) != width or not _fits(cells, names):
            is_by_header = file.parsing.header is not False and not _fits(cells, names)
            expected = f"the header has {len(names)} ({listed(names)})"
            raise _MisfitError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but "
                f"{expected if is_by_header else f'those above have {width}'}. Put quotes around text that "
                "holds a separator or a line break, and remove any notes above or below the table.",
                line=line,
            )
        yield line, cells if width >= len(names) else cells + [""] * (len(names) - width)


def _fits(cells: Cells, names: Cells) -> bool:
    width = len(names)
    return len(cells) == width or (len(cells) >= _filled_width(names) and _filled_width(cells) <= width)


def _filled_width(cells: Cells) -> int:
    """The width without the empty cells that spreadsheets leave at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def _first_misfit(file: File, dialect: Dialect, rows: int | None = None) -> float:
    """Its line, or infinity if so many rows, or all, form a table."""
    try:
        deque(islice(_table(file, dialect)[1], rows), maxlen=0)
    except _MisfitError as error:
        return error.line
    return math.inf


def _advice(file: File, dialect: Dialect, line: int) -> str:
    """Names a setting only after trying it on the rows at fault."""
    spelled = file.parsing.spelled
    for quoting, sign in _SIGNS.items():
        if _first_misfit(file, replace(dialect, quoting=quoting), line + PREVIEW_ROWS) == math.inf:
            return f"{sign}, pass {spelled('quoting', quoting)}."
    if file.parsing.separator:
        return ""
    if file.parsing.header is False or [*map(len, _top(file.lines(), dialect)[1][:1])] == [1]:
        return f"If the file has only one column, pass {spelled('separator', 'none')}."
    if _first_misfit(file, dialect, 1) == math.inf:
        return ""
    return f"If {dialect.separator!r} is not the separator, pass {spelled('separator')}."


def _dialect_of(file: File) -> Dialect:
    """The separator that best explains the first rows. Only the quoting of TSV needs the others too."""
    if file.dialect:
        return file.dialect
    parsing, (lines,) = file.parsing, tee(file.lines(), 1)  # each copy starts over, without opening the file
    declared = _SEPARATOR_LINE.fullmatch(next(copy(lines), ""))
    named = parsing.delimiter or (declared and declared[1])
    separators = dict.fromkeys(named or ("\t" if file.format == ".tsv" else ",") + SEPARATORS)
    header_line = parsing.header_row or (2 if declared else 1)
    candidates = [Dialect(separator, parsing.quoting or "double", header_line) for separator in separators]
    ranked = [_ranked(copy(lines), own, file, bool(named)) for own in candidates]
    if parsing.quoting is None and candidates[0].separator == "\t" and ranked[0][0][:2] < (True, True):
        # A stray quote may have hidden the tabs.
        ranked.append(_ranked(lines, replace(candidates[0], quoting="none"), file, bool(named)))
    _, dialect = max(ranked, key=lambda pair: pair[0])
    return dialect if parsing.quoting or dialect.separator != "\t" else _with_tab_quoting(file, dialect)


def _top(lines: Iterable[str], dialect: Dialect) -> tuple[list[int], list[Cells]]:
    """The first rows' lines, and their cells. A misfit is reported once the dialect is known."""
    head: list[Row] = []
    with suppress(_MisfitError):
        head = header.first_rows(dialect.rows(lines, "", strict=False), header.row_weight)
    return [line for line, _ in head], [cells for _, cells in head]


def _ranked(
    lines: Iterable[str], dialect: Dialect, file: File, is_named: bool
) -> tuple[tuple[float, ...], Dialect]:
    """How well a separator explains the first rows, and the dialect that follows from it."""
    numbers, rows = _top(lines, dialect)
    if not rows:
        return (False,), dialect
    if (titles := header.wanted_header(rows, file.parsing)) is None:
        titles = _count_titles(numbers, rows, is_certain=is_named or dialect.separator == "\t")
    (names, *body), line = rows[titles:], numbers[titles]
    share = sum(_fits(cells, names) for cells in body) / len(body) if body else 1
    spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    remarks = (header.title_remark(line, file),) * bool(titles)
    remarks += header.survey_remarks(list(zip(numbers[titles + 1 :], body, strict=True)), file)
    dialect = replace(dialect, header_line=line, spaced=spaced, has_title=titles > 0, remarks=remarks)
    if len(names) == 1:
        return (False,), dialect
    if file.parsing.header is False:
        # A comma in the first document says nothing unless the other rows agree, and nor does their count.
        return ((True, share) if share > 0.5 else (False,)), dialect
    has_wanted = any(header.is_wanted(name, file.parsing) for name in names)
    return (True, share > 0.5, has_wanted, -titles, header.has_usual_name(names), share, len(names)), dialect


def _count_titles(numbers: list[int], rows: list[Cells], *, is_certain: bool) -> int:
    """Rows of one cell are a title only if a regular table follows; otherwise the table has one column."""
    titles = next((count for count, cells in enumerate(rows) if _filled_width(cells) > 1), 0)
    names, *body = rows[titles:]
    fitting = sum(_fits(cells, names) for cells in body)
    is_table = fitting == len(body) > 0 or (header.has_usual_name(names) and 2 * fitting > len(body))
    if not (0 < titles <= header.MOST_TITLE_ROWS and is_table):
        return 0
    # Documents may each hold one semicolon, so unless that is certain to separate, more must mark a title.
    is_set_apart = len(rows[0]) > 1 or numbers[titles] > numbers[titles - 1] + 1
    is_wordier = len(rows[0][0].split()) > max(len(name.split()) for name in names)
    is_title = is_certain or len(body) == 1 or is_set_apart or is_wordier or header.stands_out(names, body)
    return titles if is_title else 0


def _with_tab_quoting(file: File, dialect: Dialect) -> Dialect:
    """Many programs write TSV with no quoting at all. Then two stray quotes would hide the rows between."""
    quoted, literal = replace(dialect, quoting="double"), replace(dialect, quoting="none")
    with file.open_text() as text:
        if not any('"' in block for block in iter(lambda: text.read(SCAN_BYTES), "")):
            return literal
    quotes = _Quotes(file, quoted)
    if quotes.misfit:
        is_damaged = quotes.rows.total() >= PREVIEW_ROWS and quotes.are_everywhere
        return literal if not is_damaged and _first_misfit(file, literal) > quotes.misfit else quoted
    if not quotes.joined:
        return quoted
    alike, is_regular = quotes.likeness(), _first_misfit(file, literal) == math.inf
    is_certain = quotes.are_everywhere or quotes.rows["needed"] or quotes.own_endings == quotes.rows["joined"]
    if is_certain and not is_regular:
        return quoted
    where, spelled = f"{file.name}, line {quotes.joined[0][0]}", file.parsing.spelled
    found = f"{where}: a quoted cell holds lines that look like rows"
    as_rows, as_document = spelled("quoting", "none"), spelled("quoting", "double")
    if is_certain or alike < 0 or (alike == 0 and (quotes.is_doubled or not is_regular)):
        remark = f"{found}, and was read as one document. If they are rows, pass {as_rows}."
        return replace(quoted, remarks=(*dialect.remarks, remark))
    if is_regular and len(quotes.names) > 1 and (alike > 0 or not quotes.rows["optional"]):
        remark = (
            f"{where}: the lines from a quote here to the next one were read as rows. "
            f"If they are one document, pass {as_document}."
        )
        return replace(literal, remarks=(*dialect.remarks, remark))
    raise ParsingError(
        f"{found}.", f"Pass {as_rows} if they are rows, or {as_document} if they are one document."
    )


class _Quotes:
    """What the rows of a TSV file show when quotes are taken to enclose cells."""

    def __init__(self, file: File, dialect: Dialect) -> None:
        self.rows = Counter[str]()  # by `_kind`
        self.names: Cells = []
        self.joined: list[Row] = []  # the first few of that kind
        self.samples: list[Cells] = []  # the first rows of one line
        self.own_endings = 0  # joined rows whose inner lines end otherwise than the table's
        self.is_doubled = False  # some quoted cell has a doubled quote inside
        self.misfit = 0  # the line at which the rows stop forming a table
        try:
            self._survey(file, dialect)
        except _MisfitError as error:
            self.misfit = error.line

    @property
    def are_everywhere(self) -> bool:
        """As from a program that quotes every text. Its header may be plain."""
        return self.rows["needed"] + self.rows["optional"] > 0 and self.rows["plain"] <= 1

    def _survey(self, file: File, dialect: Dialect) -> None:
        read: list[str] = []  # the lines of the row at hand

        def recorded() -> Iterator[str]:
            for number, line in enumerate(file.lines(), start=1):
                if number >= dialect.header_line and line.strip():
                    read.append(line)
                yield line

        for at, (line, cells) in enumerate(dialect.rows(recorded(), file.name)):
            if not at:
                self.names, ends_in_return = cells, read[0].endswith("\r\n")
            elif not _fits(cells, self.names) and cells != [""]:
                self.misfit = line
                return
            elif len(read) == 1 and at <= PREVIEW_ROWS:
                self.samples.append([cell[:LETTERS_JUDGED] for cell in cells])
            self.rows[kind := self._kind(cells, read)] += 1
            if kind == "joined":
                self.own_endings += ends_in_return and not any(own.endswith("\r\n") for own in read[:-1])
                self.joined += [(line, cells)] if len(self.joined) < _JOINED_JUDGED else []
            read.clear()

    def _kind(self, cells: Cells, lines: list[str]) -> str:
        if '"' not in (source := "".join(lines)):
            return "plain"
        self.is_doubled |= any('"' + cell.replace('"', '""') + '"' in source for cell in cells if '"' in cell)
        unquoted = [line.rstrip("\r\n").split("\t") for line in lines]
        fitting = sum(_fits(own, self.names) for own in unquoted)
        if len(lines) > 1 and 2 * fitting > len(lines):
            return "joined"  # its lines could each be a row
        if fitting < len(lines) or (len(self.names) == 1 and '""' in lines[0][1:] and unquoted != [cells]):
            return "needed"  # it makes sense only as quoted
        return "plain" if unquoted == [cells] else "optional"

    def likeness(self) -> int:
        """How many more of the lines inside the joined rows are like the other rows than unlike them."""
        judges = [_judge(list(filter(str.strip, column))) for column in zip(*self.samples, strict=False)]
        scores = [
            sum(judges[at](cell) for at, cell in line if at < len(judges) and cell.strip())
            for _, cells in self.joined
            for line in _inner_lines(cells)
        ]
        return sum((score > 0) - (score < 0) for score in scores)


def _inner_lines(row: Cells) -> Iterator[list[tuple[int, str]]]:
    """Only the cells on which the two readings differ, each with the column that it would fall in."""
    for column, cell in enumerate(row):
        first, *others = cell.splitlines()[:PREVIEW_ROWS] or [""]
        yield list(enumerate(first.split("\t"), column))[1:]
        yield from (list(enumerate(line.split("\t"))) for line in others)


def _judge(column: list[str]) -> Callable[[str], int]:
    """Above zero for a cell that would be at home in the column, and below zero for a stranger."""
    if len(column) < 3:
        return lambda cell: 0
    seen, words = set(column), median(map(count_words, column))
    if words >= header.SENTENCE_WORDS:
        return lambda cell: 1 if 2 * count_words(cell) >= words else -1
    if all(map(_has_digit, seen)):  # ids, dates or amounts
        taken = seen if len(seen) == len(column) else set()
        return lambda cell: -2 if not _has_digit(cell) else -1 if cell in taken else 1
    if 2 * len(seen) <= len(column):
        return lambda cell: 1 if cell in seen else -1
    return lambda cell: 0


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
