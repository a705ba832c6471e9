"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_dist.data.files.cells import to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.reader import Kind, Preview, chunked, commonest, first_rows
from tfr_dist.data.table import TAG_SEPARATOR, Batch, ColumnNames, Request, requested_names
from tfr_dist.errors import InputError

# Objects are decoded as tuples of pairs, so that a key given twice is noticed.
_BY_VALUE = json.JSONDecoder(object_pairs_hook=tuple, parse_int=float, strict=False)
# Numbers stay as typed: an id or a label must not pass through a float.
_AS_TYPED = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
)

_Cell = str | list[Any] | None


class _Record(NamedTuple):
    line: int
    length: int
    pairs: tuple[tuple[str, Any], ...]


def preview(file: File) -> Preview:
    head = _head(file)
    kinds: dict[str, list[Kind | None]] = {}
    for record in head:
        for key, value in record.pairs:
            kinds.setdefault(key, []).append(_kind(value))
    return Preview({key: commonest(seen) for key, seen in kinds.items()}, bool(head))


def batches(file: File, request: Request) -> Iterator[Batch]:
    names = requested_names(request)
    vector_names = {name for group in request.vectors for name in group}
    never_seen = set(names)

    @lru_cache(maxsize=64)
    def positions_among(keys: tuple[str, ...]) -> list[int | None]:
        positions = list(map(ColumnNames(keys, file.name).find, names))
        never_seen.difference_update(
            name for name, position in zip(names, positions, strict=True) if position is not None
        )
        return positions

    done = 0
    for chunk in chunked(_records(file, _AS_TYPED), lambda record: record.length):
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for record in chunk:
            positions = positions_among(tuple(key for key, _ in record.pairs))
            for (name, cells), position in zip(columns.items(), positions, strict=True):
                value = None if position is None else record.pairs[position][1]
                if name == request.label and isinstance(value, list):
                    value = TAG_SEPARATOR.join(
                        str(_cell(own, False, name, record, file) or "") for own in value
                    )
                cells.append(_cell(value, name in vector_names, name, record, file))
        _refuse_absent(never_seen & vector_names, file)
        table = pa.table(
            {name: _array(cells) for name, cells in columns.items()} or {"": pa.nulls(len(chunk))}
        )
        yield to_batch(table, request, file.name, done)
        done += len(chunk)
    if done and never_seen and file.is_part:  # another part may have the key
        for record in _records(file.whole, _AS_TYPED):
            positions_among(tuple(key for key, _ in record.pairs))
            if not never_seen:
                break
    if done:  # a row may leave a key out, so only the end of the file shows that none has it
        _refuse_absent(never_seen, file)


def cuts(file: File, step: int) -> Iterator[int]:
    return file.line_starts(0, step) if file.can_be_cut else iter(())


def _head(file: File) -> list[_Record]:
    return first_rows(_records(file, _BY_VALUE), lambda record: record.length)


def _records(file: File, decoder: json.JSONDecoder) -> Iterator[_Record]:
    for number, line in enumerate(file.lines(), start=1):
        if line.isspace():
            continue
        try:
            pairs = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise _not_json_lines(file, number, getattr(error, "msg", "too deeply nested")) from error
        if not isinstance(pairs, tuple):
            raise _not_json_lines(file, number, "an array or a bare value")
        yield _Record(number, len(line), pairs)


def _not_json_lines(file: File, line: int, cause: str) -> InputError:
    return InputError(
        f"{file.name}, line {line}: not a complete JSON object ({cause}). JSON Lines has one {{...}} on each "
        "line; `jq -c '.[]'` makes that from a JSON array."
    )


def _refuse_absent(names: set[str], file: File) -> None:
    if names:
        ColumnNames(preview(file.whole).columns, file.name).require(min(names))


def _kind(value: Any) -> Kind | None:
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(item, float) for item in value):
        return "vector" if value else None
    return "number" if isinstance(value, float | bool) else "text"


def _cell(value: Any, is_vector: bool, name: str, record: _Record, file: File) -> _Cell:
    """A single value becomes what a CSV cell would hold, so that both formats follow the same rules."""
    if value is None or isinstance(value, str) or (is_vector and isinstance(value, list)):
        return value
    if isinstance(value, bool):
        return str(int(value)) if is_vector else str(value).lower()
    raise InputError(
        f"{file.name}, line {record.line}: {name!r} holds a list or an object, where one value is needed."
    )


def _array(cells: list[_Cell]) -> pa.Array:
    if all(isinstance(cell, list) for cell in cells):
        with suppress(pa.ArrowException, UnicodeEncodeError):
            return pa.array(cells, pa.list_(pa.string()))
    # Lists among other values, or of other things than numbers, are judged row by row as text.
    texts = [f"[{','.join(map(str, cell))}]" if isinstance(cell, list) else cell for cell in cells]
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON allows half a surrogate pair, as in a post cut off inside an emoji
        return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
