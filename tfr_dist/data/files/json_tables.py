"""JSON objects as rows. A field inside another is a column with a dotted name."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_dist.data.files import label_studio, typed
from tfr_dist.data.files.cells import LABEL_COLUMN, to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.json_records import Number, Pairs, Record, as_json, is_in_lines, records
from tfr_dist.data.files.prose import prose_columns
from tfr_dist.data.files.reader import Kind, Preview, chunked, commonest, first_rows
from tfr_dist.data.table import (
    TAG_SEPARATOR,
    TEXT_COLUMN,
    Batch,
    ColumnNames,
    Request,
    listed,
    requested_names,
)
from tfr_dist.errors import InputError

_Cell = str | list[Any] | None


class _Unclear(NamedTuple):
    """Stands for the label once an export has shown answers to several questions."""

    columns: list[str]


def preview(file: File) -> Preview:
    head = first_rows(_rows(file), _weight)
    values: dict[str, list[Any]] = {}
    for record in head:
        for key, value in record.pairs:
            if type(value) is not tuple:  # an object's fields are the columns
                values.setdefault(key, []).append(value)
    kinds = {key: commonest(map(_kind, seen)) for key, seen in values.items()}
    doubt = ""
    if len(head) == 1 and any(isinstance(value, list | tuple) for _, value in head[0].pairs):
        doubt = (
            "It holds one object, which is one row. If the rows are inside that, save them as an array of "
            "objects, as pandas does with orient='records'."
        )
    remarks = tuple(
        f"{file.name} has spans, or answers to several questions, in {key!r}. "
        f"Those rows are unlabelled. For other labels, name a column with {file.parsing.spelled('label')}."
        for key, seen in values.items()
        if key.strip().casefold() == LABEL_COLUMN and _is_optional(key, file) and any(map(_is_no_label, seen))
    )
    return Preview(kinds, bool(head), () if doubt else prose_columns(values), doubt, remarks)


def batches(file: File, request: Request) -> Iterator[Batch]:
    names = requested_names(request)
    vector_names = {name for group in request.vectors for name in group}
    never_seen = set(names)
    optional = request.label if request.label and _is_optional(request.label, file) else None

    @lru_cache(maxsize=64)
    def positions_among(keys: tuple[str, ...]) -> list[int | None]:
        positions = list(map(ColumnNames(keys, file.name).find, names))
        never_seen.difference_update(
            name for name, position in zip(names, positions, strict=True) if position is not None
        )
        return positions

    done = 0
    for chunk in chunked(_rows(file), _weight):
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for record in chunk:
            positions = positions_among(tuple(key for key, _ in record.pairs))
            for (name, cells), position in zip(columns.items(), positions, strict=True):
                value = None if position is None else record.pairs[position][1]
                if name == optional and _is_no_label(value):
                    value = None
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
        for record in _rows(file.whole):
            positions_among(tuple(key for key, _ in record.pairs))
            if not never_seen:
                break
    if done:  # a row may leave a key out, so only the end of the file shows that none has it
        _refuse_absent(never_seen, file)


def whole_rows(file: File) -> Iterator[pa.Table]:
    """The objects' own keys, so that what was nested stays so."""
    for chunk in chunked(records(file), _weight):
        columns: dict[tuple[str, int], list[tuple[str | None, typed.Form]]] = {}
        for row, record in enumerate(chunk):
            keys = typed.numbered(key for key, _ in record.pairs)
            for key, (_, value) in zip(keys, record.pairs, strict=True):
                if key not in columns:
                    columns[key] = [(None, "text")] * len(chunk)
                columns[key][row] = _with_form(value)
        table = typed.table_of([key for key, _ in columns], list(columns.values()))
        yield table if columns else pa.table({"": pa.nulls(len(chunk))}).select([])


def cuts(file: File, step: int) -> Iterator[int]:
    return file.line_starts(0, step) if file.can_be_cut and is_in_lines(file) else iter(())


def _rows(file: File) -> Iterator[Record]:
    questions: dict[str, None] = {}
    for record in records(file):
        if not any(type(value) is tuple for _, value in record.pairs):
            yield record
            continue
        added = dict(_nested(record.pairs))
        if (answers := label_studio.answers(record.pairs)) is not None:
            columns = {f"annotations.{question}": chosen for question, chosen in answers.items()}
            questions |= dict.fromkeys(columns)
            label = _Unclear(list(questions)) if len(questions) > 1 else next(iter(columns.values()), None)
            added |= {LABEL_COLUMN: label, **columns}
            if (text := f"data.{TEXT_COLUMN}") in added:
                added[TEXT_COLUMN] = added[text]
        own = dict(record.pairs)
        yield record._replace(pairs=(*record.pairs, *(pair for pair in added.items() if pair[0] not in own)))


def _nested(pairs: Pairs, path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if path:
            yield path + key, value
        if type(value) is tuple:
            yield from _nested(value, f"{path}{key}.")


def _is_optional(label: str, file: File) -> bool:
    return file.parsing.label_optional and not file.parsing.is_named(label)


def _is_no_label(value: Any) -> bool:
    """An object, several questions' answers, or a list of spans."""
    return isinstance(value, tuple) or (
        isinstance(value, list) and any(isinstance(item, list | tuple) for item in value)
    )


def _weight(record: Record) -> int:
    return record.length


def _refuse_absent(names: set[str], file: File) -> None:
    if names:
        ColumnNames(preview(file.whole).columns, file.name).require(min(names))


def _kind(value: Any) -> Kind | None:
    if value is None:
        return None
    if isinstance(value, list) and all(item is None or isinstance(item, Number) for item in value):
        return "vector" if value else None
    return "number" if isinstance(value, Number | bool) else "text"


def _with_form(value: Any) -> tuple[str | None, typed.Form]:
    if isinstance(value, Number):
        return value, typed.form_of_number(value)
    if value is None or isinstance(value, str):
        return value, "text"
    return as_json(value), "boolean" if isinstance(value, bool) else "nested"


def _cell(value: Any, is_vector: bool, name: str, record: Record, file: File) -> _Cell:
    """A single value becomes what a CSV cell would hold, so that both formats follow the same rules."""
    if value is None or isinstance(value, str) or (is_vector and isinstance(value, list)):
        return value
    if isinstance(value, bool):
        return str(int(value)) if is_vector else str(value).lower()
    if isinstance(value, _Unclear):
        raise InputError(
            f"{file.name} has answers to several questions: {listed(value.columns)}. "
            f"Name one with {file.parsing.spelled('label')}."
        )
    inside = [f"{name}.{key}" for key, _ in value] if isinstance(value, tuple) else []
    raise InputError(
        f"{file.name}, line {record.line}: {name!r} holds a list or an object, where one value is needed."
        + (f" Its fields are: {listed(inside)}." if inside else "")
    )


def _array(cells: list[_Cell]) -> pa.Array:
    if all(isinstance(cell, list) for cell in cells):
        with suppress(pa.ArrowException, UnicodeEncodeError):
            return pa.array(cells, pa.list_(pa.string()))
    # Lists among other values, or of other things than numbers, are judged row by row as text.
    texts = [f"[{','.join(map(str, cell))}]" if isinstance(cell, list) else cell for cell in cells]
    return typed.text_array(texts)
