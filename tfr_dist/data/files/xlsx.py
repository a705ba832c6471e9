"""Writing a table as an Excel workbook in which text stays text."""

import datetime as dt
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tfr_dist.data.files.reader import PREVIEW_ROWS, is_number
from tfr_dist.data.files.values import as_text, decoded
from tfr_dist.data.table import BATCH_ROWS
from tfr_dist.errors import InputError

SHEET_ROWS = 2**20 - 1  # under the header
SHEET_COLUMNS = 2**14
CELL_LETTERS = 32_767  # as UTF-16 counts them
_EXACT_DIGITS = 15
_NARROWEST, _WIDEST = 10, 80
_OTHER_FORMATS = "Use .csv, .jsonl or .parquet instead."
# XlsxWriter spells a control character as _x0001_, and misses such a form where two of them overlap.
_OVERLAP = re.compile("(?<=_x[0-9A-Fa-f]{4})(?=_x[0-9A-Fa-f]{4}|[\x00-\x08\x0b-\x1f\ufffe\uffff])")


@dataclass(frozen=True)
class DropDown:
    """Choices to offer in each cell of a column. Any other value can still be typed."""

    column: str
    choices: Sequence[str]


def check_size(location: str, rows: int, columns: int = 0) -> None:
    for count, most, what in ((rows, SHEET_ROWS, "rows"), (columns, SHEET_COLUMNS, "columns")):
        if count > most:
            raise InputError(
                f"{location} would have over {most:,} {what}, which no sheet holds. {_OTHER_FORMATS}"
            )


def write_workbook(
    stream: IO[bytes],
    schema: pa.Schema,
    tables: Iterable[pa.Table],
    location: str,
    drop_down: DropDown | None,
    warn: Callable[[str], None] | None,
) -> None:
    from xlsxwriter import Workbook  # no other format needs it
    from xlsxwriter.exceptions import FileCreateError

    check_size(location, 0, len(schema))
    # A zip file is written out of order, which a remote stream does not allow.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "book.xlsx")
        book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = _Sheet(book, schema, location, drop_down, may_change=warn is not None)
        try:
            for table in tables:
                check_size(location, sheet.rows + table.num_rows)
                for rows in table.to_batches(BATCH_ROWS):
                    sheet.add(rows.columns)
            sheet.finish()
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for own in book.worksheets():
                own.row_data_fh.close()
        with path.open("rb") as written:
            shutil.copyfileobj(written, stream)
    for (problem, remedy), places in sheet.changed.items():
        assert warn is not None
        warn(
            f"Cells of {location} that {problem} were {remedy}: {len(places)}, the first in {places[0]}. "
            "Other formats keep them as they are."
        )


class _Sheet:
    def __init__(
        self, book: Any, schema: pa.Schema, location: str, drop_down: DropDown | None, *, may_change: bool
    ) -> None:
        self._book, self._sheet = book, book.add_worksheet("rows")
        self._names, self._location = schema.names, location
        self._drop_down, self._may_change = drop_down, may_change
        self._widths = [len(name) for name in self._names]
        self._is_text = [not (is_number(field.type) or pa.types.is_temporal(field.type)) for field in schema]
        # "@" keeps a cell as text when it is edited, so that a typed 007 or 1-2 stays so.
        self._text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        self._formats = {
            kind: book.add_format({"num_format": form, "valign": "top"})
            for kind, form in {
                int: "0",
                float: "General",
                dt.date: "yyyy-mm-dd",
                dt.datetime: "yyyy-mm-dd hh:mm:ss",
            }.items()
        }
        self.rows = 0
        self.changed: dict[tuple[str, str], list[str]] = {}
        bold = book.add_format({"num_format": "@", "bold": True})
        for column, name in enumerate(self._names):
            self._write_text(0, column, name, bold)
        self._sheet.freeze_panes(1, 0)

    def add(self, columns: Sequence[pa.Array]) -> None:
        for values in zip(*map(_values, columns), strict=True):
            self.rows += 1
            for column, value in enumerate(values):
                if value is not None and value != "":
                    self._write(column, value)

    def finish(self) -> None:
        if self._drop_down and self._drop_down.choices:
            self._offer(self._names.index(self._drop_down.column), self._drop_down.choices)
        for column, width in enumerate(self._widths):
            style = self._text if self._is_text[column] else None
            self._sheet.set_column(column, column, min(max(width + 2, _NARROWEST), _WIDEST), style)

    def _write(self, column: int, value: Any) -> None:
        if self.rows <= PREVIEW_ROWS:
            width = _NARROWEST if isinstance(value, float) else len(str(value))
            self._widths[column] = max(self._widths[column], width)
        if isinstance(value, str):
            self._write_text(self.rows, column, value, self._text)
        elif isinstance(value, bool):
            self._sheet.write_boolean(self.rows, column, value, self._formats[float])
        elif isinstance(value, dt.date):
            self._sheet.write_datetime(self.rows, column, value, self._formats[type(value)])
        else:
            self._sheet.write_number(self.rows, column, value, self._formats[type(value)])

    def _write_text(self, row: int, column: int, text: str, style: Any) -> None:
        if "_x" in text and _OVERLAP.search(text):
            self._change(
                row, column, "hold codes such as _x0041_ side by side", "given a space between those"
            )
            text = _OVERLAP.sub(" ", text)
        if 2 * len(text) > CELL_LETTERS and len(units := text.encode("utf-16-le")) > 2 * CELL_LETTERS:
            self._change(row, column, f"have over {CELL_LETTERS:,} letters", "cut")
            text = units[: 2 * CELL_LETTERS].decode("utf-16-le", "ignore")
        self._sheet.write_string(row, column, text, style)

    def _change(self, row: int, column: int, problem: str, remedy: str) -> None:
        place = f"row {row}, column {self._names[column][:60]!r}"
        if not self._may_change:
            raise InputError(f"{self._location}, {place}: a sheet's cells cannot {problem}. {_OTHER_FORMATS}")
        self.changed.setdefault((problem, remedy), []).append(place)

    def _offer(self, column: int, choices: Sequence[str]) -> None:
        # A list inside the rule could hold no comma, and only 255 letters.
        listing = self._book.add_worksheet("choices")
        for row, choice in enumerate(choices):
            listing.write_string(row, 0, choice, self._text)
        listing.hide()
        rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}", "show_error": False}
        self._sheet.data_validation(1, column, max(self.rows, 1), column, rule)
        self._widths[column] = max(self._widths[column], *map(len, choices))
        self._is_text[column] = True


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
