"""A set of files as one table, divided into pieces that workers read on their own."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfr_dist.data.files import svmlight
from tfr_dist.data.files.batching import coalesce
from tfr_dist.data.files.documents import DocumentsPiece, document_columns
from tfr_dist.data.files.file import File
from tfr_dist.data.files.formats import are_tables, reader_for
from tfr_dist.data.files.kinds import Kind
from tfr_dist.data.files.limits import PIECE_BYTES
from tfr_dist.data.files.locating import locate
from tfr_dist.data.files.splitting import split
from tfr_dist.data.table import BATCH_ROWS, MATRIX_COLUMN, Batch, Piece, Request, Table
from tfr_dist.errors import InputError
from tfr_dist.runtime.paths import resolve


@dataclass(frozen=True)
class TablesPiece:
    files: tuple[File, ...]

    def batches(self, request: Request) -> Iterator[Batch]:
        return coalesce(self._parts(request))

    def _parts(self, request: Request) -> Iterator[Batch]:
        widths: dict[tuple[str, ...], int] = {}
        for file in self.files:
            reader = reader_for(file)
            done = 0
            for part in reader.batches(file, request):
                for group, matrix in part.vectors.items():
                    width = matrix.shape[1]
                    if reader is not svmlight and widths.setdefault(group, width) != width:
                        raise InputError(
                            f"{file.name}, row {done + 1}, column {group[0]!r}: the vector has length "
                            f"{width}, not {widths[group]}. Every row needs as many numbers."
                        )
                yield part
                done += part.size


@dataclass(frozen=True)
class PartPiece:
    part: File

    def batches(self, request: Request) -> Iterator[Batch]:
        try:
            yield from TablesPiece((self.part,)).batches(request)
        except InputError as error:
            if not self.part.start:
                raise
            # A part does not know how many lines came before it, so the whole file is made to fail.
            deque(TablesPiece((self.part.whole,)).batches(request), maxlen=0)
            raise InputError(f"{error} (Counted from the start of a later part of the file.)") from error


def open_table(location: str, *, encoding: str = "utf-8") -> Table:
    """Open a file, a folder or a glob, local or at an fsspec URL. Only the first rows are parsed."""
    _check_encoding(encoding)
    files = locate(location, encoding)
    pieces: list[Piece]
    open_ended = False
    if are_tables(files, location, named_directly=files[0].path == resolve(location)[1]):
        filled = [file for file in files if file.size != 0]
        columns = _table_columns(filled, location)
        pieces = [piece for group in _grouped(filled) for piece in _table_pieces(group)]
        open_ended = reader_for(filled[0]) is svmlight
    else:
        columns = document_columns(files)
        pieces = [DocumentsPiece(group, location, tuple(columns)) for group in _grouped(files)]
    bare = columns.get(MATRIX_COLUMN) == "vector" and set(columns) <= {MATRIX_COLUMN, "label"}
    urls = tuple(file.url for file in files)
    return Table(location, columns, tuple(pieces), urls, bare=bare, open_ended=open_ended)


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    except (LookupError, ValueError) as error:
        raise InputError(f"`encoding` {encoding!r} is unknown. Try utf-8, cp1252 or utf-16.") from error


def _table_columns(files: Sequence[File], location: str) -> dict[str, Kind]:
    """The columns of the first file that has rows, or failing that, a header."""
    columns: dict[str, Kind] = {}
    for file in files:
        preview = reader_for(file).preview(file)
        if preview.has_table:
            return preview.columns
        columns = columns or preview.columns
    if not columns:
        raise InputError(f"{location} is empty.")
    return columns


def _table_pieces(group: tuple[File, ...]) -> list[Piece]:
    parts = split(group[0], PIECE_BYTES)  # a large file is alone in its group
    return [PartPiece(part) for part in parts] if len(parts) > 1 else [TablesPiece(group)]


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
