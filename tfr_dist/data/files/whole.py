"""Every column of an input, to be given back beside the predictions."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from tfr_dist.data.files import typed
from tfr_dist.data.files.formats import reader_for
from tfr_dist.data.files.pieces import DocumentsPiece
from tfr_dist.data.files.values import as_text
from tfr_dist.data.table import Table
from tfr_dist.errors import InputError

_Key = tuple[str, int]


class WholeRows:
    """The rows that `table.batches` yields, in the same order, for a table from `open_table`.

    Names are as in the file, even if blank or repeated. A column that only some files have is null in the
    others. For JSON and workbooks, finding the schema takes a pass over the rows.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        names: dict[_Key, str] = {}
        forms: dict[_Key, set[str | pa.DataType]] = {}
        for rows in _tables(table, for_schema=True):
            for key, field in zip(_keys(rows), rows.schema, strict=True):
                names.setdefault(key, field.name)
                forms.setdefault(key, set()).update(typed.forms_of(field))
        self._keys = list(names)
        self.schema = pa.schema(typed.field_for(names[key], forms[key]) for key in names)
        self._ahead, self._held = iter(self), self.schema.empty_table()

    def __iter__(self) -> Iterator[pa.Table]:
        """From the first row, in tables of a few megabytes."""
        for rows in _tables(self._table, for_schema=False):
            if not rows.num_rows:
                continue
            found = dict(zip(_keys(rows), rows.columns, strict=True))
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


def _tables(table: Table, *, for_schema: bool) -> Iterator[pa.Table]:
    for piece in table.pieces:
        if isinstance(piece, DocumentsPiece):
            yield from piece.tables(with_text=not for_schema)
            continue
        # A large file is read in one go, so that a message counts lines from its start.
        for file in (own.whole for own in piece.files if not own.start):
            reader = reader_for(file)
            if reader.whole_rows is None:
                raise InputError(f"{file.name} holds a matrix, so it has no columns to keep.")
            yield from islice(reader.whole_rows(file), 1 if for_schema and reader.has_schema else None)


def _keys(rows: pa.Table) -> list[_Key]:
    """Files of one folder may spell a name differently."""
    return typed.numbered(name.strip().casefold() for name in rows.column_names)


def _cast(column: pa.ChunkedArray, wanted: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == wanted:
        return column
    return as_text(column.combine_chunks()) if wanted == pa.string() else column.cast(wanted)
