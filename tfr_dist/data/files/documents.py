"""A folder of text files: one document in each, and a subfolder for each class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tfr_dist.data.files.batching import coalesce
from tfr_dist.data.files.columns import LABEL_COLUMN, to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.kinds import Kind
from tfr_dist.data.files.limits import DOCUMENT_BYTES, chunked, document_too_long
from tfr_dist.data.table import TEXT_COLUMN, Batch, Request


@dataclass(frozen=True)
class DocumentsPiece:
    files: tuple[File, ...]
    location: str
    columns: tuple[str, ...]

    def batches(self, request: Request) -> Iterator[Batch]:
        rows = (_row(file, with_text=request.texts != () or request.vectors != ()) for file in self.files)
        schema = pa.schema(dict.fromkeys(self.columns, pa.string()))
        return coalesce(
            to_batch(pa.Table.from_pylist(chunk, schema), request, self.location)
            for chunk in chunked(rows, lambda row: len(row[TEXT_COLUMN]))
        )


def document_columns(files: Sequence[File]) -> dict[str, Kind]:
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
