"""Which reader a file needs, and the parts into which that can divide it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from tfr_dist.data.files import delimited, json_tables, lines, matrices, parquet, workbooks
from tfr_dist.data.files.file import File
from tfr_dist.data.files.parsing import NO_SEPARATOR
from tfr_dist.data.files.reader import Reader
from tfr_dist.errors import InputError

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TEXT = ".txt"

_DELIMITED = Reader(delimited.preview, delimited.batches, delimited.whole_rows, delimited.cuts)
_JSON = Reader(
    json_tables.preview, json_tables.batches, json_tables.whole_rows, json_tables.cuts, has_schema=False
)
_WORKBOOK = Reader(workbooks.preview, workbooks.batches, workbooks.whole_rows, has_schema=False)
LINES = Reader(lines.preview, lines.batches, lines.whole_rows, lines.cuts)
SVMLIGHT = Reader(matrices.preview_svmlight, matrices.svmlight_batches)
# In a folder, a file with any other ending is one document.
_BY_ENDING = {
    **dict.fromkeys((".csv", ".tsv"), _DELIMITED),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _WORKBOOK),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _JSON),
    ".parquet": Reader(parquet.preview, parquet.batches, parquet.whole_rows, parquet.cuts),
    ".npz": Reader(matrices.preview_npz, matrices.npz_batches),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), SVMLIGHT),
}
_READERS = _BY_ENDING | {_TEXT: LINES, lines.FASTTEXT: LINES}


def reader_for(file: File) -> Reader:
    """For a file from `as_tables`."""
    return _READERS[file.format]


def as_tables(files: Sequence[File], location: str, *, named_directly: bool) -> list[File] | None:
    """Those that are not empty, each with its format. None if each file is one document."""
    files = [replace(file, format=_ending(file)) for file in files]
    tables = [file for file in files if file.format in _BY_ENDING]
    others = [file for file in files if file.format not in _BY_ENDING and file.size != 0]
    found = _format_by_content(others) if others else None
    if others and not found:
        if tables:
            raise InputError(
                f"{location} holds both tables ({tables[0].relative_path}) and other files "
                f"({others[0].relative_path}). Choose with a glob, such as '*{tables[0].format}'."
            )
        if not named_directly:
            return None
        found = _format_of_lone_file(others[0], location)
    if tables and reader_for(tables[0]) is _DELIMITED and tables[0].size != 0:
        with tables[0].open_bytes() as stream:
            if stream.read(4) in _WORKBOOK_STARTS:
                raise InputError(
                    f"{tables[0].name} looks like an Excel or other workbook, or a zip archive. "
                    "Give it the right ending, such as .xlsx."
                )
    return [
        file if file.format in _BY_ENDING else replace(file, format=str(found))
        for file in files
        if file.size != 0
    ]


def split(file: File, part_bytes: int) -> list[File]:
    """Parts that together hold exactly the file's rows, in order, or only the file itself."""
    reader = reader_for(file)
    if reader.cuts is None or file.compression or file.size is None or file.size < 2 * part_bytes:
        return [file]
    try:
        file = delimited.settled(file) if reader is _DELIMITED else file
        cuts = [cut for cut in reader.cuts(file, part_bytes) if cut != file.size]
    except InputError:  # reported in its turn, when the file is read
        return [file]
    return [replace(file, start=start or 0, stop=stop) for start, stop in pairwise([None, *cuts, None])]


def _ending(file: File) -> str:
    is_plain_zip = file.compression == "zip" and file.ending not in _READERS and file.size != 0
    return file.inner_ending() if is_plain_zip else file.ending


def _format_by_content(files: Sequence[File]) -> str | None:
    if delimiter := files[0].parsing.delimiter:
        return _TEXT if delimiter == NO_SEPARATOR and not files[0].parsing.insists_on_header else ".csv"
    if all(map(matrices.is_svmlight, files)):
        return ".svm"
    return lines.FASTTEXT if all(map(lines.is_fasttext, files)) else None


def _format_of_lone_file(file: File, location: str) -> str:
    if file.format == _TEXT:
        return ".csv" if lines.is_table(file) else _TEXT
    raise InputError(
        f"The format of {location} cannot be told from its name. Give it one of the endings "
        f"{', '.join(_BY_ENDING)} or {_TEXT}, or name a folder with one text file for each document. "
        f"If it is a table in plain text, pass {file.parsing.spelled('separator')}."
    )
