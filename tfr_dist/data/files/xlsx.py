"""Writing a table as an Excel workbook in which text stays text."""

import datetime as dt
import math
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tfr_dist.data.files.columns import PREVIEW_ROWS, as_text, decoded, is_number
from tfr_dist.errors import InputError

SHEET_ROWS = 2**20 - 1  # under the header
SHEET_COLUMNS = 2**14
CELL_LETTERS = 32_767  # as UTF-16 counts them
_EXACT_DIGITS = 15
_NARROWEST, _WIDEST = 12, 80
# By a column's type. Any other is text, and "@" keeps it so when it is edited: a typed 007 or 1-2 stays.
_NUMBER_FORMATS = {
    pa.types.is_integer: "0",
    is_number: "General",
    pa.types.is_date: "yyyy-mm-dd",
    pa.types.is_timestamp: "yyyy-mm-dd hh:mm:ss",
}
OTHER_FORMATS = "Use .csv, .jsonl or .parquet instead."
# XlsxWriter spells a control character as _x0001_, and misses such a form where two of them overlap.
_OVERLAP = re.compile("(?<=_x[0-9A-Fa-f]{4})(?=_x[0-9A-Fa-f]{4}|[\x00-\x08\x0b-\x1f\ufffe\uffff])")


class DropDown(NamedTuple):
    """Choices to offer in each cell of a column. Any other value can still be typed."""

    column: str
    choices: Sequence[str]


def write_workbook(
    stream: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    location: str,
    drop_down: DropDown | None,
    warn: Callable[[str], None] | None,
) -> None:
    from xlsxwriter import Workbook  # no other format needs it
    from xlsxwriter.exceptions import FileCreateError

    changed: dict[tuple[str, str], list[str]] = defaultdict(list)

    def write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
        text, changes = _fitted(text)
        for problem, remedy in changes:
            place = f"row {row}, column {schema.names[column][:60]!r}"
            if warn is None:
                raise InputError(f"{location}, {place}: a sheet's cells cannot {problem}. {OTHER_FORMATS}")
            changed[problem, remedy].append(place)
        return sheet.write_string(row, column, text, *style) if text else 0

    # A zip file is written out of order, which a remote stream does not allow.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "book.xlsx")
        book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet("rows")
        sheet.add_write_handler(str, write_text)  # XlsxWriter's own would make formulas and links
        try:
            _fill(book, sheet, schema, batches, drop_down)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for own in book.worksheets():
                own.row_data_fh.close()
        with path.open("rb") as written:
            shutil.copyfileobj(written, stream)
    for (problem, remedy), places in changed.items():
        assert warn is not None
        warn(
            f"Cells of {location} that {problem} were {remedy}: {len(places)}, the first in {places[0]}. "
            "Other formats keep them as they are."
        )


def _fill(
    book: Any, sheet: Any, schema: pa.Schema, batches: Iterable[pa.RecordBatch], drop_down: DropDown | None
) -> None:
    styles, widths, count = [_style(book, own) for own in schema.types], list(map(len, schema.names)), 0
    for column, style in enumerate(styles):  # a cell takes its column's, as its row is written
        sheet.set_column(column, column, None, style)
    sheet.write_row(0, 0, schema.names, book.add_format({"num_format": "@", "bold": True}))
    sheet.freeze_panes(1, 0)
    for rows in batches:
        for values in zip(*map(_values, rows.columns), strict=True):
            sheet.write_row(count := count + 1, 0, values)
            if count <= PREVIEW_ROWS:
                widths = list(
                    map(max, widths, (0 if type(own) is float else len(str(own)) for own in values))
                )
    if drop_down and (choices := drop_down.choices):
        # A list inside the rule could hold no comma, and only 255 letters.
        listing, column = book.add_worksheet("choices"), schema.names.index(drop_down.column)
        listing.hide()
        styles[column] = _style(book, pa.string())
        for row, choice in enumerate(choices):
            listing.write_string(row, 0, choice, styles[column])
        rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}", "show_error": False}
        sheet.data_validation(1, column, max(count, 1), column, rule)
        widths[column] = max(widths[column], *map(len, choices))
    for column, (width, style) in enumerate(zip(widths, styles, strict=True)):
        sheet.set_column(column, column, min(max(width + 2, _NARROWEST), _WIDEST), style)


def _style(book: Any, column_type: pa.DataType) -> Any:
    plain = column_type.value_type if pa.types.is_dictionary(column_type) else column_type
    form = next((form for suits, form in _NUMBER_FORMATS.items() if suits(plain)), "@")
    return book.add_format({"num_format": form, "text_wrap": form == "@", "valign": "top"})


def _fitted(text: str) -> tuple[str, list[tuple[str, str]]]:
    """As a cell can hold it, with each problem and its remedy."""
    changes = []
    if "_x" in text and _OVERLAP.search(text):
        changes.append(("hold codes such as _x0041_ side by side", "given a space between those"))
        text = _OVERLAP.sub(" ", text)
    if 2 * len(text) > CELL_LETTERS and len(units := text.encode("utf-16-le")) > 2 * CELL_LETTERS:
        changes.append((f"have over {CELL_LETTERS:,} letters", "cut"))
        text = units[: 2 * CELL_LETTERS].decode("utf-16-le", "ignore")
    return text, changes


def _values(column: pa.Array) -> list[Any]:
    """Text wherever a spreadsheet would change the value."""
    column = decoded(column)
    texts = as_text(column).to_pylist()
    if pa.types.is_boolean(column.type):
        return column.to_pylist()
    if pa.types.is_floating(column.type):
        return [text and _real(text) for text in texts]
    if is_number(column.type):
        return [text and _exact(text) for text in texts]
    if pa.types.is_date(column.type) or (pa.types.is_timestamp(column.type) and column.type.tz is None):
        return [text and _moment(text) for text in texts]
    return texts


def _real(text: str) -> float | str | None:
    return float(text) if math.isfinite(float(text)) else None if "nan" in text else text


def _exact(text: str) -> int | float | str:
    if len(Decimal(text).as_tuple().digits) > _EXACT_DIGITS:
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _moment(text: str) -> dt.date | str:
    """A sheet counts days from 1900, gets that year wrong, and keeps milliseconds at best."""
    if not re.fullmatch(r"(?!1900)(19|[2-9]\d)\d\d-\d\d-\d\d( [\d:]{8}(\.\d{3}0*)?)?", text):
        return text
    return dt.datetime.fromisoformat(text) if " " in text else dt.date.fromisoformat(text)
