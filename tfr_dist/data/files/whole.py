"""Every column of an input, to be given back beside the predictions.

In JSON and workbooks each cell has a type of its own. Their columns travel as text, marked with the forms
seen, since only the last row shows which type suits them all.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tfr_dist.data.files.columns import NESTED, as_text
from tfr_dist.data.table import Table, loosely
from tfr_dist.errors import InputError

_FORMS = b"forms"
_WHOLE = re.compile(r"0|-?[1-9]\d*")
_DATE = re.compile(r"\d{4}-")
_TYPES: list[tuple[set[str], pa.DataType]] = [
    ({"boolean"}, pa.bool_()),
    ({"whole", "long"}, pa.int64()),
    ({"whole", "real"}, pa.float64()),
    ({"date"}, pa.date32()),
    ({"date", "moment"}, pa.timestamp("us")),
]


class Typed(str):
    """A cell that is not text, as JSON or ISO 8601 spells it. An id must not pass through a float."""

    __slots__ = ()


class WholeRows:
    """The rows that `table.batches` yields, in the same order, for a table from `open_table`.

    Names are as in the file, even if blank or repeated. A column that only some files have is null in the
    others. For JSON and workbooks, finding the schema takes a pass over the rows.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        names: dict[tuple[str, int], str] = {}
        forms: dict[tuple[str, int], set[str | pa.DataType]] = defaultdict(set)
        for rows in self._tables(for_schema=True):
            # Files of one folder may spell a name differently.
            for key, field in numbered((loosely(field.name), field) for field in rows.schema).items():
                names.setdefault(key, field.name)
                forms[key] |= _forms_of(field)
        self._keys = list(names)
        self.schema = pa.schema(_field_for(names[key], forms[key]) for key in names)
        self._ahead, self._held = iter(self), self.schema.empty_table()

    def __iter__(self) -> Iterator[pa.Table]:
        """From the first row, in tables of a few megabytes."""
        for rows in self._tables(for_schema=False):
            if not rows.num_rows:
                continue
            found = numbered(zip(map(loosely, rows.column_names), rows.columns, strict=True))
            columns = [
                _cast(found[key], field.type) if key in found else pa.nulls(rows.num_rows, field.type)
                for key, field in zip(self._keys, self.schema, strict=True)
            ]
            yield pa.Table.from_arrays(columns, schema=self.schema)

    def take(self, count: int) -> pa.Table:
        """The next rows, so as to keep step with batches of any size."""
        while self._held.num_rows < count:
            if (more := next(self._ahead, None)) is None:
                raise InputError(f"{self._table.name} changed while it was being read. Run again.")
            self._held = pa.concat_tables([self._held, more])
        taken, self._held = self._held.slice(0, count), self._held.slice(count)
        return taken

    def _tables(self, *, for_schema: bool) -> Iterator[pa.Table]:
        return (rows for piece in self._table.pieces for rows in piece.whole_rows(for_schema=for_schema))


def typed_table(names: Sequence[str], columns: Sequence[Sequence[str | None]]) -> pa.Table:
    forms = (" ".join({_form(cell) for cell in cells if cell is not None}) for cells in columns)
    fields = [
        pa.field(name, pa.string(), metadata={_FORMS: own}) for name, own in zip(names, forms, strict=True)
    ]
    return pa.table(list(map(text_array, columns)), schema=pa.schema(fields))


def text_array(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON allows half a surrogate pair, as in a post cut off inside an emoji
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def numbered(pairs: Iterable[tuple[str, Any]]) -> dict[tuple[str, int], Any]:
    """Keyed by name and by how often that came before, which tells repeated ones apart."""
    values, counts = {}, Counter[str]()
    for name, value in pairs:
        values[name, counts[name]] = value
        counts[name] += 1
    return values


def _form(cell: str) -> str:
    if not isinstance(cell, Typed):
        return "text"
    if cell.startswith(("[", "{", "true", "false")):
        return "nested" if cell[0] in "[{" else "boolean"
    if _DATE.match(cell):
        return "moment" if " " in cell else "date"
    # It stays text if neither int64 nor float64 would hold all its digits.
    digits = len(cell.lower().partition("e")[0].replace(".", "").lstrip("-0"))
    if _WHOLE.fullmatch(cell):
        return "whole" if digits <= 15 else "long" if digits <= 19 and abs(int(cell)) < 2**63 else "text"
    return "real" if digits <= 17 and math.isfinite(float(cell)) else "text"


def _forms_of(field: pa.Field) -> set[str | pa.DataType]:
    """A column that is not marked has one type throughout."""
    if _FORMS in (field.metadata or {}):
        return set(field.metadata[_FORMS].decode().split())
    return set() if pa.types.is_null(field.type) else {field.type}


def _field_for(name: str, forms: set[str | pa.DataType]) -> pa.Field:
    """Text wherever another type would change a cell."""
    if len(forms) == 1 and isinstance(only := next(iter(forms)), pa.DataType):
        return pa.field(name, only)
    suited = (column_type for held, column_type in _TYPES if forms and held >= forms)
    return pa.field(name, next(suited, pa.string()), metadata=NESTED if forms == {"nested"} else None)


def _cast(column: pa.ChunkedArray, wanted: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == wanted:
        return column
    return as_text(column) if wanted == pa.string() else column.cast(wanted)


def beside(theirs: pa.Table, ours: pa.Table, has_ids: bool) -> pa.Table:
    """The user's columns as they are, and then ours. One of ours gives way if its name is taken."""
    taken = {name.strip().casefold() for name in theirs.column_names}
    for name in ours.column_names[has_ids:]:
        own = name
        while own.casefold() in taken:
            own = f"tfr_{own}"
        theirs = theirs.append_column(own, ours[name])
    return theirs
