"""CSV and TSV. Parsed by the csv module, because Arrow lets an unclosed quote swallow the rows after it."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from tfr_dist.data.files.columns import to_batch
from tfr_dist.data.files.cutting import can_cut, line_starts, quoted_row_starts, start_of_line
from tfr_dist.data.files.dialects import SEPARATORS, filled_width, find_dialect, fits, row_weight
from tfr_dist.data.files.file import File
from tfr_dist.data.files.kinds import Preview, commonest, kind_of_cell
from tfr_dist.data.files.limits import chunked, first_rows
from tfr_dist.data.table import Batch, ColumnNames, Request, listed
from tfr_dist.errors import InputError

_Rows = Iterator[tuple[int, list[str]]]


def preview(file: File) -> Preview:
    header, rows = _open_table(file)
    head = first_rows(rows, row_weight)
    columns = {
        name: commonest(kind_of_cell(cells[position]) for _, cells in head)
        for position, name in enumerate(header)
        if name.strip()  # such as the row numbers that pandas and R write
    }
    return Preview(columns, bool(head))


def batches(file: File, request: Request) -> Iterator[Batch]:
    header, rows = _open_table(file)
    if not header:
        return
    positions = ColumnNames(header, file.name).positions(request)
    done = 0
    for chunk in chunked(rows, row_weight):
        columns = {
            name: pa.array([cells[position] for _, cells in chunk], pa.string())
            for name, position in positions.items()
        }
        yield to_batch(pa.table(columns or {"": pa.nulls(len(chunk))}), request, file.name, done)
        done += len(chunk)


def cuts(file: File, step: int) -> Iterator[int]:
    """All come after the first row, so the first part has the header."""
    dialect = find_dialect(file)
    first_row = next(_open_table(file)[1], None)
    if first_row is None or not can_cut(file) or dialect.separator not in SEPARATORS:
        return iter(())
    start = start_of_line(file, first_row[0])
    return quoted_row_starts(file, dialect, start, step) if dialect.quoted else line_starts(file, start, step)


def _open_table(file: File) -> tuple[list[str], _Rows]:
    dialect = find_dialect(file.whole)
    rows = dialect.rows(file.whole if file.start else file)
    _, header = next(rows, (0, []))
    names = header[: filled_width(header)]
    if names and _looks_like_data(names):
        raise InputError(f"{file.name} starts with numbers, not a header. Add a first row of column names.")
    if not file.start:
        return names, _checked(rows, header, file)
    _, first_row = next(_checked(rows, header, file), (0, []))
    return names, _checked(replace(dialect, header_line=1).rows(file), header, file, len(first_row))


def _looks_like_data(names: list[str]) -> bool:
    numbered = [str(number) for number in range(len(names) + 1)]
    is_numbering = names in (numbered[:-1], numbered[1:])
    return not is_numbering and all(kind_of_cell(name) == "number" for name in names)


def _checked(rows: _Rows, header: list[str], file: File, width: int = 0) -> _Rows:
    has_columns = len(header) > 1
    for line, cells in rows:
        if has_columns and cells in (header, [""]):  # joining files end to end repeats the header
            continue
        if not fits(cells, header):
            raise InputError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but the header has "
                f"{len(header)} ({listed(header)}). Put quotes around text that holds a separator or a line "
                "break, and remove any notes above or below the table."
            )
        # Empty cells at the end are padding only if every row has them; else a stray separator moved them.
        width = width or len(cells)
        if len(cells) != width:
            raise InputError(
                f"{file.name}, line {line}: the row has {len(cells)} cell(s), but those above have {width}. "
                "Put quotes around text that holds a separator."
            )
        yield line, cells
