"""A script that reads a workbook from its input, and writes one sheet's rows to its output.

calamine holds a sheet as a full rectangle and aborts if that does not fit, which a file of a few kilobytes
can bring about. So it runs in a process of its own, with limited memory, and imports nothing of ours.
"""

import json
import pickle
import sys
from contextlib import suppress
from itertools import islice

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    """Those of the wanted name, or else all that are visible."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        similar = [own.name for own in sheets if own.name.strip().casefold() == wanted.strip().casefold()]
        return [wanted] if wanted in similar else similar
    return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]


def main(wanted: str | None, first_row: int, height: int, tops_only: bool, memory: int) -> None:
    """Pickles all the sheets' names with each candidate's first rows, and then the rest of a sole one."""
    # Windows has no such limit, and one that is already lower cannot be raised.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    names, tops = _candidates(book, wanted), {}
    for sheet in map(book.get_sheet_by_name, names):
        if sheet.start is not None:
            every = enumerate(sheet.iter_rows(), start=1)
            rows = (
                (number, row) for number, row in every if number >= first_row and row.count("") < len(row)
            )
            tops[sheet.name] = list(islice(rows, height))
    pickle.dump((book.sheet_names, tops or {name: [] for name in names[:1]}), sys.stdout.buffer)
    while len(tops) == 1 and not tops_only and (some := list(islice(rows, height))):
        pickle.dump(some, sys.stdout.buffer)


if __name__ == "__main__":
    try:
        main(*json.loads(sys.argv[1]))
    except CalamineError as error:
        print(error, file=sys.stderr)
        sys.exit(65)  # EX_DATAERR
