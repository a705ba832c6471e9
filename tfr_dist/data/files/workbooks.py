"""One sheet of an Excel or OpenDocument workbook."""

import datetime as dt
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tfr_dist.data.files import headers, typed
from tfr_dist.data.files.cells import row_batches
from tfr_dist.data.files.file import File
from tfr_dist.data.files.packed import UNPACKED_BYTES
from tfr_dist.data.files.reader import Preview, chunked, first_rows
from tfr_dist.data.table import TEXT_COLUMN, Batch, Request, listed
from tfr_dist.errors import InputError, ResourceError

SHEET_MEMORY_BYTES = 2**30
_SCRIPT = Path(__file__).with_name("sheet_process.py")
_TOO_LARGE = ("cell limit", "memory allocation", "memoryerror", "out of memory")
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"


class _Row(NamedTuple):
    number: int
    values: list[Any]
    cells: list[str]


class _Sheet(NamedTuple):
    header: list[str]
    rows: Iterator[_Row]
    remarks: tuple[str, ...] = ()
    doubt: str = ""


class _SeveralSheetsError(Exception):
    """Carries the first rows of each sheet that could be meant."""


def preview(file: File) -> Preview:
    sheet = _open_table(file)
    found = headers.preview_of(
        sheet.header, [row.cells for row in first_rows(sheet.rows, _weight)], file.parsing
    )
    return replace(found, doubt=f"{sheet.doubt} {found.doubt}".strip(), remarks=sheet.remarks)


def batches(file: File, request: Request) -> Iterator[Batch]:
    header, rows, *_ = _open_table(file)
    if header:
        chunks = ([row.cells for row in chunk] for chunk in chunked(rows, _weight))
        yield from row_batches(header, chunks, request, file.name)


def whole_rows(file: File) -> Iterator[pa.Table]:
    header, rows, *_ = _open_table(file)
    is_empty = True
    for chunk in chunked(rows, _weight):
        is_empty = False
        columns = [
            [(row.cells[at] or None, _form(row.values[at], row.cells[at])) for row in chunk]
            for at in range(len(header))
        ]
        yield typed.table_of(header, columns)
    if is_empty and header:
        yield typed.without_rows(header)


def _open_table(file: File) -> _Sheet:
    try:
        return _open_sheet(file)
    except _SeveralSheetsError as several:
        tops = several.args[0]
    name, flag = _choose_sheet(tops, file), file.parsing.spelled("sheet")
    sheet = _open_sheet(replace(file, parsing=replace(file.parsing, sheet=name)))
    others = listed([own for own in tops if own != name])
    remark = f"Of {file.name}, the sheet {name!r} was read, not {others}. To read another, pass {flag}."
    doubt = f"The sheet {name!r} was read. If the column is in another ({others}), pass {flag}."
    return sheet._replace(remarks=(remark, *sheet.remarks), doubt=doubt)


def _choose_sheet(tops: dict[str, list[tuple[int, list[Any]]]], file: File) -> str:
    """The only one whose header has the wanted columns, of which the earlier count for more."""
    names = {}
    for sheet, top in tops.items():
        head = list(_filled(top))
        header = head[_header_position(head, file)].cells if head and file.parsing.header != "no" else []
        names[sheet] = {cell.strip().casefold() for cell in header}
    left = list(tops)
    for wanted in (*file.parsing.named, TEXT_COLUMN):
        left = [sheet for sheet in left if wanted.strip().casefold() in names[sheet]] or left
    if len(left) > 1:
        raise _which_sheet(left, file)
    return left[0]


def _filled(rows: Iterable[tuple[int, list[Any]]]) -> Iterator[_Row]:
    every = (_Row(number, values, list(map(_text, values))) for number, values in rows)
    return (row for row in every if any(map(str.strip, row.cells)))


def _open_sheet(file: File) -> _Sheet:
    parsing, rows = file.parsing, _filled(_sheet_rows(file))
    head = first_rows(rows, _weight)
    if parsing.header_row and (not head or head[0].number != parsing.header_row):
        raise headers.no_header_at(file.name, parsing)
    if not head:
        return _Sheet([], rows)
    if parsing.header == "no":
        return _Sheet(headers.positions(len(head[0].cells)), chain(head, rows))
    titles = _header_position(head, file)
    number, _, header = head[titles]
    headers.refuse_numbers(list(filter(None, header)), file.name, parsing)
    body = chain(head[titles + 1 :], rows)
    remarks = headers.title_remarks([row.cells for row in head], titles, number, file.name, parsing)
    return _Sheet(header, (row for row in body if row.cells != header or len(header) == 1), remarks)


def _header_position(head: list[_Row], file: File) -> int:
    if not file.parsing.guesses_header:
        return 0
    found = headers.wanted_header([row.cells for row in head], file.parsing)
    return _count_titles(head) if found is None else found


def _count_titles(head: list[_Row]) -> int:
    """A title is narrower than the header, or has an empty row under it."""
    rows = [row.cells for row in head]
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    top = range(min(len(rows), headers.MOST_TITLE_ROWS + 1))
    is_wider = [at > 0 and widths[at] > max(widths[:at]) for at in top]
    is_apart = [at > 0 and head[at].number > head[at - 1].number + 1 for at in top]
    for at in top:
        may_be_header = at == 0 or is_wider[at] or (is_apart[at] and max(widths[:at]) == 1)
        if may_be_header and headers.has_usual_name(rows[at]):
            return at
    for at in top[1:]:
        row, body = rows[at], rows[at + 1 :]
        if is_wider[at] and is_apart[at] and not headers.seems_data(row, body):
            return at
        # In one column, a short document after an empty row must not pass for the header.
        is_terser = is_apart[at] and len(" ".join(rows[0]).split()) > len(" ".join(row).split())
        if (
            max(widths[:at]) == 1
            and (is_wider[at] or (at == 1 and is_terser))
            and headers.stands_out(row, body)
        ):
            return at
    return 0


def _weight(row: _Row) -> int:
    return sum(map(len, row.cells)) + 16 * len(row.cells)


def _text(value: Any) -> str:
    """What the cell would hold in a CSV file, whatever the locale."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))  # int(value) would invent digits past the seventeenth
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _form(value: Any, text: str) -> typed.Form:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return typed.form_of_number(text)
    if isinstance(value, dt.date):
        return "moment" if " " in text else "date"
    return "text"


def _sheet_rows(file: File) -> Iterator[tuple[int, list[Any]]]:
    arguments = json.dumps([file.parsing.sheet, file.parsing.header_row or 1, SHEET_MEMORY_BYTES])
    with tempfile.TemporaryFile() as copy, tempfile.TemporaryFile() as complaints:
        with file.open_bytes() as stream:
            shutil.copyfileobj(stream, copy)
            _check_container(copy, file)
        copy.seek(0)
        os.lseek(copy.fileno(), 0, os.SEEK_SET)  # Python may only have moved within its buffer
        with subprocess.Popen(
            [sys.executable, "-P", _SCRIPT, arguments], stdin=copy, stdout=subprocess.PIPE, stderr=complaints
        ) as process:
            try:
                yield from _received(process.stdout, file)
                status = process.wait()
            finally:
                process.kill()
        if status:
            complaints.seek(0)
            raise _failure(complaints.read().decode(errors="replace"), status, file)


def _check_container(stream: IO[bytes], file: File) -> None:
    stream.seek(0)
    if stream.read(4) == _OLD_CONTAINER:
        if file.format != ".xls":
            raise InputError(
                f"{file.name} has a password, or is in Excel's old format. "
                "Save it as .xlsx without a password."
            )
    elif sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > UNPACKED_BYTES:
        raise InputError(
            f"{file.name} unpacks to over {UNPACKED_BYTES >> 30} GiB. Save the sheet as CSV UTF-8."
        )


def _received(stream: Any, file: File) -> Iterator[tuple[int, list[Any]]]:
    while True:
        try:
            kind, content = pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):  # the exit status tells whether that was all
            return
        if kind == "error":
            raise _refusal(content, file)
        if kind == "sheets":
            raise _which_sheet(content, file)
        if kind == "tops":
            raise _SeveralSheetsError(content)
        yield from content


def _which_sheet(names: list[str], file: File) -> InputError:
    wanted = file.parsing.sheet
    problem = "has several sheets" if wanted is None else f"has no sheet {wanted!r}. Its sheets are"
    return InputError(
        f"{file.name} {problem}: {listed(names)}. Name one with {file.parsing.spelled('sheet')}."
    )


def _failure(complaint: str, status: int, file: File) -> Exception:
    if any(sign in complaint.lower() for sign in (*_TOO_LARGE, "panic")):
        return _refusal(complaint, file)
    cause = complaint.strip().rpartition("\n")[2] or f"exit status {status}"
    return ResourceError(f"The process that reads {file.name} stopped ({cause}).")


def _refusal(cause: str, file: File) -> InputError:
    if any(sign in cause.lower() for sign in _TOO_LARGE):
        return InputError(
            f"{file.name} has a sheet that needs over {SHEET_MEMORY_BYTES >> 30} GiB of memory. Delete any "
            "stray cells far below or to the right of the table, or save the sheet as CSV UTF-8."
        )
    return file.damaged(cause.strip().rpartition("\n")[2])
