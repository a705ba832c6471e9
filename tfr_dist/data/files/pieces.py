"""A set of files as one table, divided into pieces that workers read on their own."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from scipy import sparse

from tfr_dist.data.files.cells import LABEL_COLUMN, to_batch
from tfr_dist.data.files.delimited import settled_if_tabbed
from tfr_dist.data.files.file import DOCUMENT_BYTES, File, document_too_long, locate
from tfr_dist.data.files.formats import LINES, SVMLIGHT, as_tables, reader_for, split
from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.files.reader import Kind, Preview, chunked
from tfr_dist.data.table import (
    BATCH_BYTES,
    BATCH_ROWS,
    MATRIX_COLUMN,
    TEXT_COLUMN,
    Batch,
    Piece,
    Request,
    Table,
)
from tfr_dist.errors import InputError, redact
from tfr_dist.numerics.arrays import Matrix, stack_rows
from tfr_dist.runtime.paths import resolve

PIECE_BYTES = 16 * 2**20
_MOST_REMARKS = 5


def open_table(location: str, *, encoding: str = "utf-8", parsing: Parsing | None = None) -> Table:
    """Open a file, a folder or a glob, local or at an fsspec URL. Only TSV is read past its first rows."""
    parsing = parsing or Parsing()
    _check_encoding(encoding, parsing)
    files = [replace(file, parsing=parsing) for file in locate(location, encoding)]
    tables = as_tables(files, location, named_directly=files[0].path == resolve(location)[1])
    pieces: list[Piece]
    if tables is None:
        preview, reader = Preview(_document_columns(files), has_table=True), None
        pieces = [DocumentsPiece(group, location, tuple(preview.columns)) for group in _grouped(files)]
    else:
        preview, reader = _preview(tables, location), reader_for(tables[0])
        tables = list(settled_if_tabbed(tables))
        pieces = [piece for group in _grouped(tables) for piece in _table_pieces(group)]
    columns = preview.columns
    is_matrix = columns.get(MATRIX_COLUMN) == "vector" and set(columns) <= {MATRIX_COLUMN, LABEL_COLUMN}
    return Table(
        redact(location),
        columns,
        tuple(pieces),
        tuple(file.url for file in files),
        bare=is_matrix or reader is LINES,
        open_ended=reader is SVMLIGHT,
        prose=preview.prose,
        doubt=preview.doubt,
        prefix=parsing.prefix,
        remarks=_remarks(preview, tables or ()),
    )


@dataclass(frozen=True)
class TablesPiece:
    """Several small files, or one file, or one part of a large file."""

    files: tuple[File, ...]

    def batches(self, request: Request) -> Iterator[Batch]:
        try:
            yield from _coalesced(self._parts(request))
        except InputError as error:
            if not self.files[0].start:
                raise
            # A part does not know how many lines came before it, so the whole file is made to fail.
            deque(TablesPiece((self.files[0].whole,)).batches(request), maxlen=0)
            raise InputError(f"{error} (Counted from the start of a later part of the file.)") from error

    def _parts(self, request: Request) -> Iterator[Batch]:
        widths: dict[tuple[str, ...], int] = {}
        for file in self.files:
            reader = reader_for(file)
            done = 0
            for part in reader.batches(file, request):
                for group, matrix in part.vectors.items():
                    width = matrix.shape[1]
                    if reader is not SVMLIGHT and widths.setdefault(group, width) != width:
                        raise InputError(
                            f"{file.name}, row {done + 1}, column {group[0]!r}: the vector has length "
                            f"{width}, not {widths[group]}. Every row needs as many numbers."
                        )
                yield part
                done += part.size


@dataclass(frozen=True)
class DocumentsPiece:
    """Text files: one document in each, and a subfolder for each class."""

    files: tuple[File, ...]
    location: str
    columns: tuple[str, ...]

    def batches(self, request: Request) -> Iterator[Batch]:
        tables = self.tables(with_text=request.texts != () or request.vectors != ())
        return _coalesced(to_batch(table, request, self.location) for table in tables)

    def tables(self, *, with_text: bool) -> Iterator[pa.Table]:
        rows = (_row(file, with_text=with_text) for file in self.files)
        schema = pa.schema(dict.fromkeys(self.columns, pa.string()))
        for chunk in chunked(rows, lambda row: len(row[TEXT_COLUMN])):
            yield pa.Table.from_pylist(chunk, schema)


def _check_encoding(encoding: str, parsing: Parsing) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{parsing.spelled('encoding')} {encoding!r} is unknown. Try utf-8, cp1252 or utf-16."
        ) from error


def _preview(files: Sequence[File], location: str) -> Preview:
    """Of the first file that has rows, or failing that, a header."""
    found = None
    for file in files:
        preview = reader_for(file).preview(file)
        if preview.has_table:
            return preview
        found = found or (preview if preview.columns else None)
    if found is None:
        raise InputError(f"{location} is empty.")
    return found


def _remarks(preview: Preview, files: Sequence[File]) -> tuple[str, ...]:
    later = (remark for file in files if file.dialect for remark in file.dialect.remarks)
    remarks = tuple(dict.fromkeys((*preview.remarks, *later)))
    if len(remarks) <= _MOST_REMARKS:
        return remarks
    return (*remarks[:_MOST_REMARKS], f"Remarks like these on further files: {len(remarks) - _MOST_REMARKS}.")


def _table_pieces(group: tuple[File, ...]) -> list[Piece]:
    parts = split(group[0], PIECE_BYTES)  # a large file is alone in its group
    return [TablesPiece((part,)) for part in parts] if len(parts) > 1 else [TablesPiece(group)]


def _grouped(files: Sequence[File]) -> Iterator[tuple[File, ...]]:
    group: list[File] = []
    total = 0
    for file in files:
        size = PIECE_BYTES if file.size is None else file.size
        if group and (total + size > PIECE_BYTES or len(group) == BATCH_ROWS):
            yield tuple(group)
            group, total = [], 0
        group.append(file)
        total += size
    if group:
        yield tuple(group)


def _document_columns(files: Sequence[File]) -> dict[str, Kind]:
    labelled = any("/" in file.relative_path for file in files)
    return dict.fromkeys(("id", TEXT_COLUMN, LABEL_COLUMN) if labelled else ("id", TEXT_COLUMN), "text")


def _row(file: File, *, with_text: bool) -> dict[str, str]:
    # A file's name need not be valid Unicode.
    path = file.relative_path.encode(errors="backslashreplace").decode()
    label = path.partition("/")[0] if "/" in path else ""
    return {"id": path, TEXT_COLUMN: _document(file) if with_text else "", LABEL_COLUMN: label}


def _document(file: File) -> str:
    with file.open_text() as stream:
        text = stream.read(DOCUMENT_BYTES + 1)
        if len(text.encode()) > DOCUMENT_BYTES:
            raise document_too_long(file.name)
    if "\0" in text[:4]:  # UTF-16 without a byte-order mark is also valid UTF-8
        raise file.wrong_encoding()
    return text


def _coalesced(parts: Iterable[Batch]) -> Iterator[Batch]:
    """The short runs of rows that readers produce, joined into as few batches as the limits allow."""
    pending: list[Batch] = []
    rows = weight = 0
    for part in parts:
        if pending and (rows + part.size > BATCH_ROWS or weight + _weight(part) > BATCH_BYTES):
            yield _joined(pending)
            pending, rows, weight = [], 0, 0
        pending.append(part)
        rows += part.size
        weight += _weight(part)
    if pending:
        yield _joined(pending)


def _weight(batch: Batch) -> int:
    """Without ids and labels: a fit reads once with them and once without, and needs the same batches."""
    arrays = list(batch.texts.values())
    for matrix in batch.vectors.values():
        arrays += [matrix.data, matrix.indices] if sparse.issparse(matrix) else [matrix]
    return sum(array.nbytes for array in arrays)


def _joined(parts: list[Batch]) -> Batch:
    first = parts[0]
    return Batch(
        size=sum(part.size for part in parts),
        texts={name: pa.concat_arrays([part.texts[name] for part in parts]) for name in first.texts},
        vectors={group: _stacked([part.vectors[group] for part in parts]) for group in first.vectors},
        ids=None if first.ids is None else _joined_ids([part.ids for part in parts]),
        labels=None if first.labels is None else pa.concat_arrays([part.labels for part in parts]),
    )


def _joined_ids(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) > 1:  # files of one folder may differ
        parts = [part.cast(pa.string()) for part in parts]
    return pa.concat_arrays(parts)


def _stacked(matrices: list[Matrix]) -> Matrix:
    """A run of svmlight rows is only as wide as its largest index."""
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        if sparse.issparse(matrix):
            matrix.resize((matrix.shape[0], width))
    return stack_rows(matrices)
