"""Which reader a file needs, and the parts into which that can divide it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from tfr_dist.data.files import delimited, jsonlines, matrices, parquet
from tfr_dist.data.files.file import File
from tfr_dist.data.files.reader import Reader
from tfr_dist.errors import InputError

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_DELIMITED = Reader(delimited.preview, delimited.batches, delimited.cuts)
_JSON_LINES = Reader(jsonlines.preview, jsonlines.batches, jsonlines.cuts)
SVMLIGHT = Reader(matrices.preview_svmlight, matrices.svmlight_batches)
_READERS = {
    ".csv": _DELIMITED,
    ".tsv": _DELIMITED,
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".json": _JSON_LINES,
    ".parquet": Reader(parquet.preview, parquet.batches, parquet.cuts),
    ".npz": Reader(matrices.preview_npz, matrices.npz_batches),
    ".svm": SVMLIGHT,
    ".svmlight": SVMLIGHT,
    ".libsvm": SVMLIGHT,
}


def reader_for(file: File) -> Reader:
    """For a file that `are_tables` accepted: only svmlight goes without an ending."""
    return _READERS.get(file.ending, SVMLIGHT)


def are_tables(files: Sequence[File], location: str, *, named_directly: bool) -> bool:
    """Whether each file holds many rows, and not one document."""
    for file in files:
        if file.ending in _SPREADSHEETS:
            raise _spreadsheet(file)
    tables = [file for file in files if file.ending in _READERS]
    others = [file for file in files if file.ending not in _READERS and file.size != 0]
    if others and all(map(matrices.is_svmlight, others)):
        return True
    if tables and others:
        raise InputError(
            f"{location} holds both tables ({tables[0].relative_path}) and other files "
            f"({others[0].relative_path}). Choose with a glob, such as '*{tables[0].ending}'."
        )
    if named_directly and others:
        raise InputError(
            f"The format of {location} cannot be told from its name. Give it one of the endings "
            f"{', '.join(_READERS)}, or name a folder with one text file for each document."
        )
    if tables and reader_for(tables[0]) is _DELIMITED and tables[0].size != 0:
        with tables[0].open_bytes() as stream:
            if stream.read(4) in _SPREADSHEET_STARTS:
                raise _spreadsheet(tables[0])
    return not others


def split(file: File, part_bytes: int) -> list[File]:
    """Parts that together hold exactly the file's rows, in order, or only the file itself."""
    find_cuts = reader_for(file).cuts
    if find_cuts is None or file.compression or file.size is None or file.size < 2 * part_bytes:
        return [file]
    try:
        cuts = [cut for cut in find_cuts(file, part_bytes) if cut != file.size]
    except InputError:  # reported in its turn, when the file is read
        return [file]
    return [replace(file, start=start or 0, stop=stop) for start, stop in pairwise([None, *cuts, None])]


def _spreadsheet(file: File) -> InputError:
    return InputError(f"{file.name} looks like an Excel or other workbook. Save the sheet as CSV UTF-8.")
