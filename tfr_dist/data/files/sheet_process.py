"""A script that reads a workbook from its input, and writes one sheet's rows to its output.

calamine holds a sheet as a full rectangle and aborts if that does not fit, which a file of a few kilobytes
can bring about. So it runs in a process of its own, with limited memory, and imports nothing of ours.
Each message is a pickled pair: ("rows", some rows), ("tops", the first rows of each sheet that could be
meant), ("sheets", all names, if the wanted one is not among them) or ("error", why).
"""

import json
import pickle
import sys
from collections.abc import Iterator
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
_TOP_ROWS = 100


def _send(kind: str, content: Any) -> None:
    pickle.dump((kind, content), sys.stdout.buffer)


def _limit_memory(limit: int) -> None:
    # Windows has no such limit, and one that is already lower cannot be raised.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    """Those of the wanted name, or else all that are visible."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        similar = [own.name for own in sheets if own.name.strip().casefold() == wanted.strip().casefold()]
        return [wanted] if wanted in similar else similar
    return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]


def _rows(sheet: CalamineSheet, first: int) -> Iterator[tuple[int, list[Any]]]:
    every = enumerate(sheet.iter_rows() if sheet.start is not None else (), start=1)
    return ((number, row) for number, row in every if number >= first and row.count("") < len(row))


def main(wanted: str | None, first: int, memory: int) -> None:
    _limit_memory(memory)
    try:
        book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
        names = _candidates(book, wanted)
        if wanted is None and len(names) > 1:
            loaded = map(book.get_sheet_by_name, names)
            tops = {
                own.name: list(islice(_rows(own, first), _TOP_ROWS))
                for own in loaded
                if own.start is not None
            }
            if len(tops) > 1:
                _send("tops", tops)
                return
            names = list(tops) or names[:1]
        if len(names) != 1:
            _send("sheets", names or book.sheet_names)
            return
        rows = _rows(book.get_sheet_by_name(names[0]), first)
        while some := list(islice(rows, _ROWS_A_MESSAGE)):
            _send("rows", some)
    except CalamineError as error:
        _send("error", str(error))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
