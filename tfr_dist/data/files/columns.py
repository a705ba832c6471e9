"""From an Arrow table to a batch: the rules for documents, ids and labels that every format shares."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.data.files.kinds import Kind, Preview
from tfr_dist.data.files.limits import DOCUMENT_BYTES, document_too_long
from tfr_dist.data.files.place import Place
from tfr_dist.data.files.vectors import require_finite_cells, to_matrix
from tfr_dist.data.table import MATRIX_COLUMN, Batch, ColumnNames, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Matrix

LABEL_COLUMN = "label"


def to_batch(table: pa.Table, request: Request, where: str, first_row: int = 0) -> Batch:
    """`where` names the table in messages, and `first_row` counts the rows that came before it."""
    positions = ColumnNames(table.column_names, where).positions(request)
    columns = {name: _plain(table.column(position)) for name, position in positions.items()}
    place = Place(where, first_row)
    return Batch(
        size=table.num_rows,
        texts={name: _documents(columns[name], name, place) for name in request.texts},
        vectors={
            group: to_matrix([(name, columns[name]) for name in group], place) for group in request.vectors
        },
        ids=None if request.id is None else columns[request.id],
        labels=None if request.label is None else _labels(columns[request.label], request.label, place),
    )


def matrix_preview(*, labelled: bool, has_table: bool) -> Preview:
    columns: dict[str, Kind] = {MATRIX_COLUMN: "vector"}
    if labelled:
        columns[LABEL_COLUMN] = "text"
    return Preview(columns, has_table)


def matrix_to_batch(matrix: Matrix, labels: pa.Array | None, request: Request, place: Place) -> Batch:
    """For the formats that hold one matrix and perhaps labels."""
    table = pa.table({MATRIX_COLUMN: pa.nulls(matrix.shape[0])})
    if labels is not None:
        table = table.append_column(LABEL_COLUMN, labels)
    names = ColumnNames(table.column_names, place.where)
    as_matrix = {name for name, position in names.positions(request).items() if position == 0}
    if as_matrix & {*request.texts, request.id, request.label} or any(
        len(group) != 1 or group[0] not in as_matrix for group in request.vectors
    ):
        raise InputError(f"{place.where} holds a matrix: use {MATRIX_COLUMN!r}, on its own, as the vectors.")
    require_finite_cells(matrix, MATRIX_COLUMN, place)
    batch = to_batch(table, replace(request, vectors=()), place.where, place.first_row)
    return replace(batch, vectors=dict.fromkeys(request.vectors, matrix))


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
    labels = pc.utf8_trim_whitespace(_strings(column, name, place))
    return pc.if_else(pc.equal(labels, ""), None, labels).cast(pa.string())
