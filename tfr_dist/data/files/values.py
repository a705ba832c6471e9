"""Arrow values for formats that have fewer types than Arrow."""

import base64
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tfr_dist.data.files.reader import is_list, is_number


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_text(column: pa.Array) -> pa.Array:
    """Lists and objects become JSON, and bytes that are not text become base64."""
    column = decoded(column)
    if not pa.types.is_nested(column.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    spell = _json if pa.types.is_nested(column.type) else _spelled
    values = as_json(column) if _is_vector(column.type) else map(spell, column.to_pylist())
    return pa.array(
        [
            value if is_valid else None
            for value, is_valid in zip(values, column.is_valid().to_pylist(), strict=True)
        ],
        pa.string(),
    )


def as_json(column: pa.Array) -> list[str]:
    column = decoded(column)
    if _is_vector(column.type):
        lists = column.cast(pa.large_list(column.type.value_type)).cast(pa.large_list(pa.string()))
        return ["null" if own is None else f"[{', '.join(map(_number, own))}]" for own in lists.to_pylist()]
    if is_number(column.type):  # Arrow spells a float32 without the digits that Python would add
        return list(map(_number, column.cast(pa.string()).to_pylist()))
    return list(map(_json, (column if pa.types.is_nested(column.type) else as_text(column)).to_pylist()))


def distinct_names(names: Sequence[str]) -> list[str]:
    """A blank name becomes "column 3", and a repeated one "note.1", as in pandas."""
    taken, distinct = set(names), []
    for position, name in enumerate(names):
        if not name.strip() or names.index(name) < position:
            stem, count = name if name.strip() else f"column {position + 1}", 0
            while (name := f"{stem}.{count}" if count else stem) in taken:
                count += 1
            taken.add(name)
        distinct.append(name)
    return distinct


def _is_vector(column_type: pa.DataType) -> bool:
    return is_list(column_type) and is_number(column_type.value_type)


def _number(text: str | None) -> str:
    """JSON has no NaN or infinity."""
    return "null" if text is None or text.lstrip("-") in ("nan", "inf") else text


def _json(value: Any) -> str:
    return json.dumps(
        value if isinstance(value, str) else _plain(value), ensure_ascii=False, default=_spelled
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float | Decimal) and not math.isfinite(value) else value


def _spelled(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
