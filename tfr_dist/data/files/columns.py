"""Columns in every format: what kind each is, and the rules for documents, ids, labels and vectors."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import mean
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfr_dist.data import totals
from tfr_dist.data.cells import Labelling, named_classes
from tfr_dist.data.files import arrow, tools
from tfr_dist.data.files.file import DOCUMENT_BYTES, document_too_long
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Batch, ColumnNames, Request, loosely
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix

Kind: TypeAlias = Literal["text", "number", "vector"]

LABEL_COLUMN = "label"
PREVIEW_ROWS = 100
# On a column of text whose cells are JSON lists or objects.
NESTED = {b"tfr_dist": b"json"}

# Wider than what can be read: "1,5" and "12 %" should be refused as numbers, not quietly used as words.
_NUMBER = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?[-%)$€£]?")
_VECTOR = re.compile(r"\[\s*[-+.\d][-+.,\deE\s]*\]")
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "?", "-"}
LETTERS_JUDGED = 300
_FEWEST_WORDS = 2.5  # on average; a person's name has two
_MOST_CATEGORY_WORDS = 6
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han leave no spaces. Two of their letters count as a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}")
_WORD = re.compile(r"[^\W\d_]\S*")


@dataclass(frozen=True)
class Preview:
    """What a file's first rows show."""

    columns: dict[str, Kind]
    has_rows: bool
    prose: tuple[str, ...] = ()  # the columns that could hold the documents
    doubt: str = ""  # a guess that may explain a missing column
    remarks: tuple[str, ...] = ()  # guesses that the user should hear of anyway


def is_list(column_type: pa.DataType) -> bool:
    return isinstance(column_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(column_type: pa.DataType) -> bool:
    return column_type in (pa.string(), pa.large_string(), pa.string_view())


def is_number(column_type: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(column_type) for check in checks)


def _is_vector(column_type: pa.DataType) -> bool:
    return is_list(column_type) and is_number(column_type.value_type)


def kind_of_cell(cell: str) -> Kind | None:
    cell = cell.strip()
    if cell.lower() in _GAPS:
        return None
    if _NUMBER.fullmatch(cell):
        return "number"
    return "vector" if _VECTOR.fullmatch(cell) else "text"


def commonest(kinds: Iterable[Kind | None]) -> Kind:
    """One bad cell must not turn a column of numbers into text, or it would never be reported."""
    counts = Counter(kind for kind in kinds if kind)
    return counts.most_common(1)[0][0] if counts else "text"


def count_words(cell: str) -> int:
    rest, unspaced = _UNSPACED.subn(" ", cell[:LETTERS_JUDGED])
    return unspaced + len(_WORD.findall(rest))


def prose_columns(samples: Mapping[str, Iterable[object]]) -> tuple[str, ...]:
    """From each column's first cells. None is needed if one is called "text"."""
    if not lacks_text(samples):
        return ()
    is_alone = sum(loosely(name) not in RESERVED for name in samples) == 1
    return tuple(name for name, cells in samples.items() if _is_prose(cells, is_alone=is_alone))


def lacks_text(names: Iterable[str]) -> bool:
    return TEXT_COLUMN not in map(loosely, names)


def _is_prose(cells: Iterable[object], *, is_alone: bool) -> bool:
    texts = [cell[:LETTERS_JUDGED] for cell in cells if isinstance(cell, str) and cell.strip()]
    joined = "".join(texts)
    words = mean(map(count_words, texts)) if texts else 0
    # However a date is spelled, it is short, and a quarter of it is digits.
    if words <= _MOST_CATEGORY_WORDS and 4 * sum(map(str.isdigit, joined)) >= len(joined):
        return False
    if 2 * len(set(texts)) <= len(texts):
        return words > _MOST_CATEGORY_WORDS
    return words >= _FEWEST_WORDS or (is_alone and words > 1)


class Place(NamedTuple):
    """Where a run of rows came from. Messages count data rows from 1, without the header."""

    where: str
    first_row: int

    def row(self, row: int) -> str:
        return f"{self.where}, row {self.first_row + row + 1}"

    def cell(self, row: int, column: str) -> str:
        return f"{self.row(row)}, column {column!r}"


def typed_preview(tables: Iterator[pa.Table]) -> Preview:
    """For a format whose columns have types."""
    if (table := next(tables, None)) is None:
        return Preview({}, has_rows=False)
    rows = flattened(table.slice(0, PREVIEW_ROWS))
    kinds: dict[str, Kind] = {}
    samples = {}
    for name, column in zip(rows.column_names, map(decoded, rows.columns), strict=True):
        if name.startswith("__index_level_"):  # the unnamed index of a pandas frame
            continue
        kinds[name] = "vector" if _is_vector(column.type) else "number" if is_number(column.type) else "text"
        if kinds[name] == "text" and lacks_text(rows.column_names):
            samples[name] = column.to_pylist() if is_text(column.type) else []
    return Preview(kinds, rows.num_rows > 0, prose_columns(samples))


def flattened(table: pa.Table) -> pa.Table:
    """A field inside another is a column with a dotted name."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def to_batch(
    table: pa.Table, request: Request, where: str, first_row: int = 0, labelling: Labelling | None = None
) -> Batch:
    """`where` names the table in messages, and `first_row` counts the rows that came before it."""
    positions, place = ColumnNames(table.column_names, where).positions(request), Place(where, first_row)
    columns = {name: [decoded(table.column(at)) for at in own] for name, own in positions.items()}
    batch = Batch(
        size=table.num_rows,
        texts={name: _documents(columns[name], name, place) for name in request.texts},
        vectors={
            group: np.hstack([_block(columns[name][0], name, place) for name in group])
            for group in request.vectors
        },
        ids=None if request.id is None else columns[request.id][0],
    )
    labels = request.label and _labels(table, request.label, batch, labelling or Labelling(), place)
    return replace(batch, labels=labels)


def require_finite_cells(matrix: Matrix, name: str, place: Place) -> None:
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    finite = np.isfinite(values)
    if finite.all():
        return
    position = int(finite.argmin())
    if sparse.issparse(matrix):
        row, index = int(np.searchsorted(matrix.indptr, position, "right")) - 1, matrix.indices[position]
    else:
        row, index = divmod(position, matrix.shape[1])
    cell = place.cell(row, name) + (f", index {index}" if matrix.shape[1] > 1 else "")
    found = "missing or NaN" if np.isnan(values[position]) else "infinite"
    raise InputError(f"{cell}: the value is {found}. Put a finite number there, or remove the row.")


def _strings(column: pa.Array, name: str, place: Place) -> pa.Array:
    if pa.types.is_floating(column.type):
        # Arrow prints large whole floats with an exponent, and NaN as a word.
        values = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        integers = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string())
        column = pc.if_else(pc.is_nan(values), None, pc.coalesce(integers, column.cast(pa.string())))
    try:
        strings = column.cast(pa.large_string())
        strings.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{place.where}: column {name!r} ({column.type}) cannot be read as UTF-8 text. "
            "Name a column with one piece of text in each row."
        ) from error
    return strings


def _documents(columns: list[pa.Array], name: str, place: Place) -> pa.Array:
    documents, *others = (_strings(own, name, place).fill_null("") for own in columns)
    if others:
        rows = zip(*(own.to_pylist() for own in (documents, *others)), strict=True)
        documents = pa.array(["\n\n".join(filter(str.strip, row)) for row in rows], pa.large_string())
    if is_number(columns[0].type):
        # With three decimals, it would look like thousands as much of Europe writes them.
        documents = pc.replace_substring_regex(documents, r"\.\d{3}$", r"\00")
    too_long = pc.index(pc.greater(pc.binary_length(documents), DOCUMENT_BYTES), True).as_py()
    if too_long >= 0:
        raise document_too_long(place.cell(too_long, name))
    return documents


def _labels(table: pa.Table, label: str, batch: Batch, labelling: Labelling, place: Place) -> pa.Array:
    names, task = ColumnNames(table.column_names, place.where), labelling.task
    positions, fields = names.of_label(label), [] if names.all(label) else names.inside(label)
    columns = [_label_cells(table, at, task == "number" or len(positions) > 1, place) for at in positions]
    columns, is_total = totals.without_totals(columns, batch)
    beside = {own: table[at].to_pylist() for own in tools.companions(label) for at in names.all(own)}
    if beside and len(columns) == 1:
        columns = [tools.upheld(label, columns[0].to_pylist(), beside, task, place.row)]
    titles = [names.names[at][(len(label) + 1) * bool(fields) :] for at in positions]
    return labelling.cells(columns, titles if len(titles) > 1 or fields else None, is_total, place.row)


def _label_cells(table: pa.Table, at: int, as_numbers: bool, place: Place) -> pa.Array:
    """As text, unless they are lists."""
    name, column = table.column_names[at], decoded(table.column(at))
    if known := arrow.class_names(table.schema, name):
        column = pa.array(named_classes(column.to_pylist(), None if as_numbers else known, place.row))
    return column if is_list(column.type) else pc.utf8_trim_whitespace(_strings(column, name, place))


def _block(column: pa.Array, name: str, place: Place) -> Array:
    if len(column) == 0:
        return np.empty((0, 1))
    if is_text(column.type):
        column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        if (column[0].as_py() or "").startswith("["):
            column = _split_lists(column, name, place)
    width = 1
    if is_list(column.type):
        width = _common_length(column, name, place)
        column = column.flatten()
    block = _numbers(column, width, name, place).reshape(-1, width)
    require_finite_cells(block, name, place)
    return block


def _split_lists(cells: pa.Array, name: str, place: Place) -> pa.Array:
    bracketed = pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]")).fill_null(False)
    if (row := pc.index(bracketed, False).as_py()) >= 0:
        raise InputError(f"{place.cell(row, name)}: expected a list of numbers such as [0.1, 0.2].")
    inside = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells, 1, -1))
    if pc.any(pc.match_substring(inside, ",")).as_py():
        return pc.split_pattern(inside, ",")
    return pc.utf8_split_whitespace(inside)  # as NumPy prints an array


def _common_length(lists: pa.Array, name: str, place: Place) -> int:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    odd = np.flatnonzero((lengths == 0) | (lengths != lengths[0]))
    if odd.size:
        row = int(odd[0])
        found = f"has length {lengths[row]}, not {lengths[0]}" if lengths[row] else "is missing or empty"
        raise InputError(f"{place.cell(row, name)}: the list {found}. Every row needs as many numbers.")
    return int(lengths[0])


def _numbers(values: pa.Array, width: int, name: str, place: Place) -> Array:
    """Missing values come back as NaN."""
    if is_text(values.type):
        values = pc.utf8_trim_whitespace(values)
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid:
            position = _first_non_number(values)
            cell = values[position].as_py()
            found = f"{cell[:40]!r} is not a number" if cell else "the value is missing"
            raise InputError(
                f"{place.cell(position // width, name)}: {found}. "
                "Write numbers like -1234.5, with a decimal point and no units or thousands separators."
            ) from None
    elif not (is_number(values.type) or pa.types.is_null(values.type)):
        raise InputError(f"{place.cell(0, name)}: the column holds {values.type}, not numbers.")
    narrow = values.type in (pa.float16(), pa.float32())
    return values.cast(pa.float32() if narrow else pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _first_non_number(cells: pa.Array) -> int:
    """By bisection, since Arrow says which value it cannot parse but not where."""
    start, stop = 0, len(cells)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            cells[start:middle].cast(pa.float64())
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    return start


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and without a dictionary."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Lists and objects become JSON, and bytes that are not text become base64."""
    column = decoded(column)
    if pa.types.is_nested(column.type):
        return pc.if_else(column.is_valid(), pa.array(as_json(column), pa.string()), None)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return column.cast(pa.string())
    return pa.array([None if own is None else _spelled(own) for own in column.to_pylist()], pa.string())


def as_json(column: pa.Array) -> list[str]:
    column = decoded(column)
    if _is_vector(column.type):
        lists = column.cast(pa.large_list(column.type.value_type)).cast(pa.large_list(pa.string()))
        return [
            "null" if own is None else f"[{', '.join(map(_json_number, own))}]" for own in lists.to_pylist()
        ]
    if is_number(column.type):  # Arrow spells a float32 without the digits that Python would add
        return list(map(_json_number, column.cast(pa.string()).to_pylist()))
    values = (
        map(_finite, column.to_pylist()) if pa.types.is_nested(column.type) else as_text(column).to_pylist()
    )
    return [json.dumps(value, ensure_ascii=False, default=_spelled) for value in values]


def _json_number(text: str | None) -> str:
    """JSON has no NaN or infinity."""
    return "null" if text is None or text.lstrip("-") in ("nan", "inf") else text


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float | Decimal) and not math.isfinite(value) else value


def _spelled(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
