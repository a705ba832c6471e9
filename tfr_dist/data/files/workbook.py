"""One sheet of an Excel or OpenDocument workbook."""

import datetime as dt
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tfr_dist.data.files import header, whole
from tfr_dist.data.files.columns import PREVIEW_ROWS, Preview
from tfr_dist.data.files.file import OLD_WORKBOOK_START, UNPACKED_BYTES, File, ParsingError
from tfr_dist.data.files.header import Cells, Row
from tfr_dist.data.table import TEXT_COLUMN, Request, listed, loosely
from tfr_dist.errors import InputError, ResourceError

SHEET_MEMORY_BYTES = 2**30
_SCRIPT = Path(__file__).with_name("sheet_process.py")
_UNREADABLE = 65  # the exit status by which the script blames the file
_TOO_LARGE = ("cell limit", "memory allocation", "memoryerror", "out of memory")


def preview(file: File) -> Preview:
    tops, remarks, doubt = next(_messages(file, tops_only=True)), [], ""
    sheet = _chosen(tops, file)
    if others := [own for own in tops if own != sheet]:
        flag, shown = file.parsing.spelled("sheet"), listed(others)
        remarks = [
            f"Of {file.name}, the sheet {sheet!r} was read, not {shown}. To read another, pass {flag}."
        ]
        doubt = f"The sheet {sheet!r} was read. If the column is in another ({shown}), pass {flag}."
    head = list(_filled(tops[sheet]))
    if titles := _count_titles(head, file):
        remarks.append(header.title_remark(head[titles][0], file))
    remarks += header.survey_remarks(head[titles + 1 :], file)
    return header.preview_of(*_table(head[titles:], file), file, doubt, tuple(remarks))


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    tops = next(messages := _messages(file))
    sheet = _chosen(tops, file)
    if len(tops) > 1:
        next(messages := _messages(file.parsed(sheet=sheet)))
    head = list(_filled(tops[sheet]))
    body = chain(head[_count_titles(head, file) :], _filled(chain.from_iterable(messages)))
    names, rows = _table(body, file)
    if request is None:
        for chunk in header.chunked(rows, header.row_weight):
            columns = zip(*(cells for _, cells in chunk), strict=True)
            yield whole.typed_table(names, [[cell or None for cell in column] for column in columns])
    yield from header.text_tables(names, rows, file, request)  # with no rows left, only the names


def _table(rows: Iterable[Row], file: File) -> tuple[Cells, Iterator[Row]]:
    names, body = header.split_header(iter(rows), file)
    may_repeat = len(names) > 1 and file.parsing.header is not False
    return list(map(str, names)), (row for row in body if not (may_repeat and row[1] == names))


def _chosen(tops: dict[str, Any], file: File) -> str:
    """The only sheet whose header has the wanted columns, of which the earlier count for more."""
    left, names = list(tops), {}
    for sheet, top in tops.items():
        head = [] if file.parsing.header is False else list(_filled(top))
        names[sheet] = set(map(loosely, head[_count_titles(head, file)][1] if head else ()))
    for wanted in (*file.parsing.named, TEXT_COLUMN):
        left = [sheet for sheet in left if loosely(wanted) in names[sheet]] or left
    if len(left) > 1:
        raise _which_sheet(left, file)
    return left[0]


def _count_titles(head: list[Row], file: File) -> int:
    """Above unknown names, a title is narrower than the header, or has an empty row under it."""
    rows = [cells for _, cells in head]
    if (found := header.wanted_header(rows, file.parsing)) is not None:
        return found
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    top = range(min(len(rows), header.MOST_TITLE_ROWS + 1))
    is_wider = [at > 0 and widths[at] > max(widths[:at]) for at in top]
    is_apart = [at > 0 and head[at][0] > head[at - 1][0] + 1 for at in top]
    for at in top:
        may_be_header = at == 0 or is_wider[at] or (is_apart[at] and max(widths[:at]) == 1)
        if may_be_header and header.has_usual_name(rows[at]):
            return at
    for at in top[1:]:
        row, body = rows[at], rows[at + 1 :]
        if is_wider[at] and is_apart[at] and not header.seems_data(row, body):
            return at
        # In one column, a short document after an empty row must not pass for the header.
        is_terser = is_apart[at] and len(" ".join(rows[0]).split()) > len(" ".join(row).split())
        if (
            max(widths[:at]) == 1
            and (is_wider[at] or (at == 1 and is_terser))
            and header.stands_out(row, body)
        ):
            return at
    return 0


def _filled(rows: Iterable[tuple[int, list[Any]]]) -> Iterator[Row]:
    every = ((number, list(map(_text, values))) for number, values in rows)
    return (row for row in every if any(map(str.strip, row[1])))


def _text(value: Any) -> str:
    """What the cell would hold in a CSV file, whatever the locale."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return whole.Typed(str(value).lower())
    if isinstance(value, int | float):
        # int(value) would invent digits past the seventeenth.
        return whole.Typed(int(Decimal(repr(value))) if value % 1 == 0 else value)
    text = str(value)
    return whole.Typed(text.removesuffix(" 00:00:00")) if isinstance(value, dt.date) else text


def _messages(file: File, *, tops_only: bool = False) -> Iterator[Any]:
    """From `sheet_process.py`: the first rows of each sheet that could be meant, then the rest if one is."""
    parsing = file.parsing
    arguments = [parsing.sheet, parsing.header_row or 1, PREVIEW_ROWS, tops_only, SHEET_MEMORY_BYTES]
    with tempfile.TemporaryFile(buffering=0) as copy, tempfile.TemporaryFile() as output:
        with file.open_bytes() as stream:
            shutil.copyfileobj(stream, copy)
            _check_container(copy, file)
        copy.seek(0)
        # -P keeps this folder, with its json.py, off the script's path.
        command = [sys.executable, "-P", str(_SCRIPT), json.dumps(arguments)]
        process = subprocess.run(command, stdin=copy, stdout=output, stderr=subprocess.PIPE)
        if process.returncode:
            raise _failure(process.stderr.decode(errors="replace"), process.returncode, file)
        output.seek(0)
        sheets, tops = pickle.load(output)
        if not tops:
            raise _which_sheet(sheets, file)
        yield tops
        while output.peek(1):
            yield pickle.load(output)


def _check_container(stream: IO[bytes], file: File) -> None:
    stream.seek(0)
    if stream.read(4) == OLD_WORKBOOK_START:
        if file.format != ".xls":
            raise InputError(
                f"{file.name} has a password, or is in Excel's old format. "
                "Save it as .xlsx without a password."
            )
    elif sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > UNPACKED_BYTES:
        raise InputError(
            f"{file.name} unpacks to over {UNPACKED_BYTES >> 30} GiB. Save the sheet as CSV UTF-8."
        )


def _which_sheet(names: list[str], file: File) -> InputError:
    wanted = file.parsing.sheet
    problem = "has several sheets" if wanted is None else f"has no sheet {wanted!r}. Its sheets are"
    return ParsingError(
        f"{file.name} {problem}: {listed(names)}.", f"Name one with {file.parsing.spelled('sheet')}."
    )


def _failure(complaint: str, status: int, file: File) -> Exception:
    if any(sign in complaint.lower() for sign in _TOO_LARGE):
        return InputError(
            f"{file.name} has a sheet that needs over {SHEET_MEMORY_BYTES >> 30} GiB of memory. Delete any "
            "stray cells far below or to the right of the table, or save the sheet as CSV UTF-8."
        )
    cause = complaint.strip().rpartition("\n")[2] or f"exit status {status}"
    if status == _UNREADABLE or "panic" in complaint.lower():
        return file.damaged(cause)
    return ResourceError(f"The process that reads {file.name} stopped ({cause}).")
