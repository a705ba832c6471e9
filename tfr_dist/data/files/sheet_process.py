"""A script that reads a workbook from its input, and writes one sheet's rows to its output.

calamine holds a sheet as a full rectangle and aborts if that does not fit, which a file of a few kilobytes
can bring about. So it runs in a process of its own, with limited memory, and imports nothing of ours.
Each message is a pickled pair: ("rows", some rows), ("sheets", names to choose from) or ("error", why).
"""

import json
import pickle
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_ROWS_A_MESSAGE = 128
_HEADER_ROWS = 20


def _send(kind: str, content: Any) -> None:
    pickle.dump((kind, content), sys.stdout.buffer)


def _limit_memory(limit: int) -> None:
    # Windows has no such limit, and one that is already lower cannot be raised.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _has_column(sheet: CalamineSheet, name: str) -> bool:
    top = sheet.to_python(nrows=_HEADER_ROWS)
    return any(str(cell).strip().casefold() == name for row in top for cell in row)


def _candidates(book: CalamineWorkbook, wanted: str | None, column: str) -> list[str]:
    """Exactly one, or else those that the user could choose from."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        similar = [own.name for own in sheets if own.name.strip().casefold() == wanted.strip().casefold()]
        return [wanted] if wanted in similar else similar
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(shown) == 1:
        return shown
    loaded = map(book.get_sheet_by_name, shown)
    filled = {sheet.name: _has_column(sheet, column) for sheet in loaded if sheet.start is not None}
    return [name for name, has_column in filled.items() if has_column] or list(filled) or shown[:1]


def _send_rows(sheet: CalamineSheet) -> None:
    if sheet.start is None:
        return
    rows = (
        (number, row) for number, row in enumerate(sheet.iter_rows(), start=1) if row.count("") < len(row)
    )
    while some := list(islice(rows, _ROWS_A_MESSAGE)):
        _send("rows", some)


def main(wanted: str | None, column: str, memory: int) -> None:
    _limit_memory(memory)
    try:
        book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
        names = _candidates(book, wanted, column)
        if len(names) == 1:
            _send_rows(book.get_sheet_by_name(names[0]))
        else:
            _send("sheets", names or book.sheet_names)
    except CalamineError as error:
        _send("error", str(error))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
