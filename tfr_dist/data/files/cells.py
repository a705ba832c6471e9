"""From an Arrow table to a batch: the rules for documents, ids, labels and vectors in every format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfr_dist.data.files.file import DOCUMENT_BYTES, document_too_long
from tfr_dist.data.files.reader import is_list, is_number, is_text
from tfr_dist.data.table import TAG_SEPARATOR, Batch, ColumnNames, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix

LABEL_COLUMN = "label"


@dataclass(frozen=True)
class Place:
    """Where a run of rows came from. Messages count data rows from 1, without the header."""

    where: str
    first_row: int

    def cell(self, row: int, column: str) -> str:
        return f"{self.where}, row {self.first_row + row + 1}, column {column!r}"


def to_batch(table: pa.Table, request: Request, where: str, first_row: int = 0) -> Batch:
    """`where` names the table in messages, and `first_row` counts the rows that came before it."""
    positions = ColumnNames(table.column_names, where).positions(request)
    columns = {name: _plain(table.column(position)) for name, position in positions.items()}
    place = Place(where, first_row)
    return Batch(
        size=table.num_rows,
        texts={name: _documents(columns[name], name, place) for name in request.texts},
        vectors={
            group: np.hstack([_block(columns[name], name, place) for name in group])
            for group in request.vectors
        },
        ids=None if request.id is None else columns[request.id],
        labels=None if request.label is None else _labels(columns[request.label], request.label, place),
    )


def row_batches(
    header: Sequence[str], chunks: Iterable[Sequence[Sequence[str]]], request: Request, where: str
) -> Iterator[Batch]:
    """A batch from each chunk of rows whose cells are all text."""
    positions = ColumnNames(header, where).positions(request)
    done = 0
    for chunk in chunks:
        columns = {name: pa.array([row[at] for row in chunk], pa.string()) for name, at in positions.items()}
        yield to_batch(pa.table(columns or {"": pa.nulls(len(chunk))}), request, where, done)
        done += len(chunk)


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


def _plain(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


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


def _documents(column: pa.Array, name: str, place: Place) -> pa.Array:
    documents = _strings(column, name, place).fill_null("")
    too_long = pc.index(pc.greater(pc.binary_length(documents), DOCUMENT_BYTES), True).as_py()
    if too_long >= 0:
        raise document_too_long(place.cell(too_long, name))
    return documents


def _labels(column: pa.Array, name: str, place: Place) -> pa.Array:
    if is_list(column.type):
        items = _strings(column.flatten(), name, place).fill_null("")
        ends = np.cumsum([0, *pc.list_value_length(column).fill_null(0).to_numpy()])
        separator = pa.scalar(TAG_SEPARATOR, pa.large_string())
        column = pc.binary_join(pa.LargeListArray.from_arrays(ends, items), separator)
    labels = pc.utf8_trim_whitespace(_strings(column, name, place))
    return pc.if_else(pc.equal(labels, ""), None, labels).cast(pa.string())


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
