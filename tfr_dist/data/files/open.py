"""A set of files as one table: each file's format, and the pieces that workers read on their own."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePosixPath

import pyarrow as pa
from scipy import sparse

from tfr_dist.data.cells import Labelling
from tfr_dist.data.files import arrow, delimited, json, lines, mail, matrices, parquet, tools, workbook
from tfr_dist.data.files.columns import LABEL_COLUMN, Preview, flattened, to_batch, typed_preview
from tfr_dist.data.files.file import (
    DOCUMENT_BYTES,
    NO_SEPARATOR,
    File,
    Parsing,
    ParsingError,
    document_too_long,
    locate,
)
from tfr_dist.data.files.header import chunked
from tfr_dist.data.table import (
    BATCH_BYTES,
    BATCH_ROWS,
    MATRIX_COLUMN,
    TEXT_COLUMN,
    Batch,
    ColumnNames,
    Request,
    Table,
)
from tfr_dist.errors import InputError, redact
from tfr_dist.numerics.arrays import Matrix, stack_rows
from tfr_dist.runtime.paths import resolve

PIECE_BYTES = 16 * 2**20
_MOST_REMARKS = 5


@dataclass(frozen=True)
class Format:
    """A new one needs only `tables`, and its endings in `_BY_ENDING`."""

    # A file's rows, BATCH_ROWS at most at a time: at least the requested columns, or without a request all.
    tables: Callable[..., Iterator[pa.Table | Batch]]  # a matrix comes as batches, since it may be sparse
    # Where a file may be divided into parts of about so many bytes.
    cuts: Callable[[File, int], Iterable[int]] | None = None
    preview: Callable[[File], Preview] | None = None  # if the types of its first table do not tell
    has_schema: bool = True  # its first table shows every column and type


_DELIMITED = Format(delimited.tables, delimited.cuts, delimited.preview)
_WORKBOOK = Format(workbook.tables, preview=workbook.preview, has_schema=False)
_JSON = Format(json.tables, json.cuts, json.preview, has_schema=False)
_NPZ = Format(matrices.npz_batches, preview=matrices.preview_npz)
_SVMLIGHT = Format(matrices.svmlight_batches, preview=matrices.preview_svmlight)
# In a folder, a file with any other ending is one document.
_BY_ENDING = {
    **dict.fromkeys((".csv", ".tsv"), _DELIMITED),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _WORKBOOK),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _JSON),
    ".parquet": Format(parquet.tables, parquet.cuts),
    **dict.fromkeys((".arrow", ".feather"), Format(arrow.tables)),
    ".npz": _NPZ,
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), _SVMLIGHT),
}
_FORMATS = _BY_ENDING | {
    ".txt": Format(lines.tables, File.line_starts),
    "fastText": Format(lines.fasttext_tables, File.line_starts),
}
_NOT_READ = {
    ".arff": "is in Weka's ARFF, which is not read. Save it as CSV.",
    ".mbox": "is a mailbox, which is not read. Export its messages to a folder of .eml files.",
}
# What Hugging Face's save_to_disk leaves beside the rows.
_BESIDE_ARROW = re.compile(r"(.*/)?(state\.json|dataset_info\.json|cache-\w+\.arrow)")


def open_table(location: str, parsing: Parsing | None = None) -> Table:
    """Open a file, a folder or a glob, local or at an fsspec URL. Only TSV is read past its first rows."""
    files = _data_files(locate(location, parsing), location)
    tables = _with_formats(files, location)
    pieces: list[DocumentsPiece | TablesPiece]
    if tables is None:
        labelled = any("/" in file.relative_path for file in files)
        names = ("id", TEXT_COLUMN, LABEL_COLUMN) if labelled else ("id", TEXT_COLUMN)
        preview, kind = Preview(dict.fromkeys(names, "text"), has_rows=True), ""
        pieces = [DocumentsPiece(group, location, names) for group in _grouped(files)]
    else:
        tables = list(delimited.settled(tables))
        preview, kind = _preview(tables, location), tables[0].format
        pieces = [TablesPiece(own) for group in _grouped(tables) for own in _divided(group)]
    columns, usual = preview.columns, tools.usual_label(ColumnNames(preview.columns, location))
    is_matrix = columns.get(MATRIX_COLUMN) == "vector" and set(columns) <= {MATRIX_COLUMN, LABEL_COLUMN}
    return Table(
        redact(location),
        columns,
        tuple(pieces),
        tuple(file.url for file in files),
        bare=is_matrix or kind in (".txt", "fastText"),
        open_ended=_FORMATS.get(kind) is _SVMLIGHT,
        prose=preview.prose,
        doubt=preview.doubt,
        prefix=files[0].parsing.prefix,
        aliases={LABEL_COLUMN: usual} if usual else {},
        remarks=_remarks(preview, tables or ()),
    )


@dataclass(frozen=True)
class TablesPiece:
    """Several small files, or one file, or one part of a large file."""

    files: tuple[File, ...]

    def batches(self, request: Request) -> Iterator[Batch]:
        try:
            yield from coalesced(self._parts(request))
        except InputError as error:
            if not self.files[0].start:
                raise
            # A part does not know how many lines came before it, so the whole file is made to fail.
            deque(TablesPiece((self.files[0].whole,)).batches(request), maxlen=0)
            raise InputError(f"{error} (Counted from the start of a later part of the file.)") from error

    def whole_rows(self, *, for_schema: bool) -> Iterator[pa.Table]:
        # A large file is read in one go, so that a message counts lines from its start.
        for file in (own.whole for own in self.files if not own.start):
            kind = _FORMATS[file.format]
            if kind in (_NPZ, _SVMLIGHT):
                raise InputError(f"{file.name} holds a matrix, so it has no columns to keep.")
            yield from islice(kind.tables(file, None), 1 if for_schema and kind.has_schema else None)

    def _parts(self, request: Request) -> Iterator[Batch]:
        widths: dict[tuple[str, ...], int] = {}
        for file in self.files:
            kind, done, labelling = _FORMATS[file.format], 0, Labelling(file.parsing.task)
            for part in kind.tables(file, request):
                if isinstance(part, pa.Table):
                    if not part.num_rows:
                        continue
                    part = to_batch(flattened(part), request, file.name, done, labelling)
                for group, matrix in part.vectors.items():
                    width = matrix.shape[1]
                    if kind is not _SVMLIGHT and widths.setdefault(group, width) != width:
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
        tables = self.whole_rows(for_schema=not (request.texts or request.vectors))
        return coalesced(to_batch(table, request, self.location) for table in tables)

    def whole_rows(self, *, for_schema: bool) -> Iterator[pa.Table]:
        rows = (_document_row(file, with_text=not for_schema) for file in self.files)
        schema = pa.schema(dict.fromkeys(self.columns, pa.string()))
        for chunk in chunked(rows, lambda row: len(row[TEXT_COLUMN])):
            yield pa.Table.from_pylist(chunk, schema)


def _document_row(file: File, *, with_text: bool) -> dict[str, str]:
    # A file's name need not be valid Unicode.
    path, text = file.relative_path.encode(errors="backslashreplace").decode(), ""
    if with_text and file.ending == mail.ENDING:
        text = mail.document(file)
    elif with_text:
        with file.open_text() as stream:
            text = stream.read(DOCUMENT_BYTES + 1)
    if len(text.encode()) > DOCUMENT_BYTES:
        raise document_too_long(file.name)
    if "\0" in text[:4]:  # UTF-16 without a byte-order mark is also valid UTF-8
        raise file.not_text()
    return {"id": path, TEXT_COLUMN: text, LABEL_COLUMN: path.partition("/")[0] if "/" in path else ""}


def _data_files(files: Sequence[File], location: str) -> list[File]:
    if refused := next((own for own in files if own.ending in _NOT_READ), None):
        raise InputError(f"{refused.name} {_NOT_READ[refused.ending]}")
    if shard := next((own for own in files if own.ending == ".arrow"), None):
        if any(own.relative_path == "dataset_dict.json" for own in files):
            split = f"{location.rstrip('/')}/{shard.relative_path.partition('/')[0]}"
            raise InputError(f"{location} holds a dataset's splits. Name one, such as {split}.")
        files = [own for own in files if not _BESIDE_ARROW.fullmatch(own.relative_path)] or files
    return [own for file in files for own in (file.members() if file.compression == "zip" else [file])]


def _with_formats(files: Sequence[File], location: str) -> list[File] | None:
    """Those that are not empty, each with its format. None if each file is one document."""
    files = [replace(file, format=_ending(file)) for file in files]
    tables = [file for file in files if file.format in _BY_ENDING]
    others = [file for file in files if file.format not in _BY_ENDING and file.size != 0]
    is_mail = any(file.format == mail.ENDING for file in others)
    found = _format_by_content(others) if others and not is_mail else ""
    if others and not found:
        if tables:
            largest = max(tables, key=lambda file: file.size or 0)
            path = PurePosixPath(largest.relative_path)
            glob = (
                "**/" * (len(path.parts) > 1) + "*" + "".join(path.suffixes[-1 - bool(largest.compression) :])
            )
            raise InputError(
                f"{location} holds both tables ({path}) and other files ({others[0].relative_path}). "
                f"Choose with a glob, such as '{glob}'."
            )
        if is_mail or files[0].path != resolve(location)[1]:  # a folder or a glob
            return None
        if files[0].format != ".txt":
            raise ParsingError(
                f"The format of {location} cannot be told from its name. Give it one of the endings "
                f"{', '.join(_BY_ENDING)} or .txt, or name a folder with one text file for each document.",
                f"If it is a table in plain text, pass {files[0].parsing.spelled('separator')}.",
            )
        found = ".csv" if lines.is_table(files[0]) else ".txt"
    return [own if own.format in _BY_ENDING else replace(own, format=found) for own in files if own.size != 0]


def _ending(file: File) -> str:
    if file.compression != "zip" or file.ending in _FORMATS or file.size == 0:
        return file.ending
    with file.open_bytes() as member:
        return posixpath.splitext(member.name)[1].lower()


def _format_by_content(files: Sequence[File]) -> str:
    if delimiter := files[0].parsing.delimiter:
        return ".txt" if delimiter == NO_SEPARATOR and not files[0].parsing.insists_on_header else ".csv"
    if all(map(matrices.is_svmlight, files)):
        return ".svm"
    return "fastText" if all(map(lines.is_fasttext, files)) else ""


def _preview(files: Sequence[File], location: str) -> Preview:
    """Of the first file that has rows, or failing that, a header."""
    found = None
    for file in files:
        kind = _FORMATS[file.format]
        preview = kind.preview(file) if kind.preview else typed_preview(kind.tables(file, None))
        if preview.has_rows:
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


def _divided(group: tuple[File, ...]) -> list[tuple[File, ...]]:
    """A large file is alone in its group. Its parts together hold exactly its rows, in order."""
    file, cuts = group[0], _FORMATS[group[0].format].cuts
    if cuts is None or file.compression or (file.size or 0) < 2 * PIECE_BYTES:
        return [group]
    (file,) = delimited.settled([file])  # so that its parts need not each find the dialect
    bounds = [cut for cut in cuts(file, PIECE_BYTES) if cut != file.size]
    spans = zip([0, *bounds], [*bounds, None], strict=True)
    return [(replace(file, start=start, stop=stop),) for start, stop in spans]


def coalesced(parts: Iterable[Batch], most_rows: int | None = None) -> Iterator[Batch]:
    """The short runs of rows that readers produce, joined into as few batches as the limits allow."""
    pending: list[Batch] = []
    rows = weight = 0
    for part in parts:
        if pending and (rows + part.size > (most_rows or BATCH_ROWS) or weight + _weight(part) > BATCH_BYTES):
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
