"""Columns of JSON and workbooks, where each cell has a type of its own.

They travel as text, marked with the forms seen, since only the last row shows which type suits them all.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TypeAlias

import pyarrow as pa

Form: TypeAlias = Literal["text", "boolean", "whole", "long", "real", "date", "moment", "nested"]

# On a column of text whose cells are JSON lists or objects.
NESTED = {b"tfr_dist": b"json"}
_FORMS = b"forms"
_WHOLE = re.compile(r"0|-?[1-9]\d*")
_TYPES: list[tuple[set[str], pa.DataType]] = [
    ({"boolean"}, pa.bool_()),
    ({"whole", "long"}, pa.int64()),
    ({"whole", "real"}, pa.float64()),
    ({"date"}, pa.date32()),
    ({"date", "moment"}, pa.timestamp("us")),
]


def form_of_number(text: str) -> Form:
    """Text, if neither int64 nor float64 would hold all its digits."""
    digits = len(text.lower().partition("e")[0].replace(".", "").lstrip("-0"))
    if _WHOLE.fullmatch(text):
        return "whole" if digits <= 15 else "long" if digits <= 19 and abs(int(text)) < 2**63 else "text"
    return "real" if digits <= 17 and math.isfinite(float(text)) else "text"


def table_of(names: Sequence[str], columns: Sequence[Sequence[tuple[str | None, Form]]]) -> pa.Table:
    fields = [
        pa.field(
            name, pa.string(), metadata={_FORMS: " ".join({form for text, form in cells if text is not None})}
        )
        for name, cells in zip(names, columns, strict=True)
    ]
    return pa.table([text_array([text for text, _ in cells]) for cells in columns], schema=pa.schema(fields))


def without_rows(names: Sequence[str]) -> pa.Table:
    """Its columns have no type, so as not to overrule those of another file."""
    return pa.table([pa.nulls(0)] * len(names), list(names))


def text_array(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON allows half a surrogate pair, as in a post cut off inside an emoji
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def forms_of(field: pa.Field) -> set[str | pa.DataType]:
    """A column that is not marked has one type throughout."""
    if _FORMS in (field.metadata or {}):
        return set(field.metadata[_FORMS].decode().split())
    return set() if pa.types.is_null(field.type) else {field.type}


def field_for(name: str, forms: Collection[str | pa.DataType]) -> pa.Field:
    """Text wherever another type would change a cell."""
    first = next(iter(forms), None)
    if len(forms) == 1 and isinstance(first, pa.DataType):
        return pa.field(name, first)
    if forms and all(isinstance(form, str) for form in forms):
        for suited, column_type in _TYPES:
            if suited.issuperset(forms):
                return pa.field(name, column_type)
        if set(forms) == {"nested"}:
            return pa.field(name, pa.string(), metadata=NESTED)
    return pa.field(name, pa.string())


def numbered(names: Iterable[str]) -> list[tuple[str, int]]:
    """Each name with how often it has come so far, which tells repeated ones apart."""
    counts: dict[str, int] = {}
    keys = []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        keys.append((name, counts[name]))
    return keys
