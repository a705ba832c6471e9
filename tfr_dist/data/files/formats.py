"""Which reader a file needs."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from tfr_dist.data.files import delimited, jsonlines, npz, parquet, svmlight
from tfr_dist.data.files.file import File
from tfr_dist.data.files.kinds import Preview
from tfr_dist.data.table import Batch, Request
from tfr_dist.errors import InputError

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Reader(Protocol):
    def preview(self, file: File) -> Preview: ...

    def batches(self, file: File, request: Request) -> Iterator[Batch]: ...


_READERS: dict[str, Reader] = {
    ".csv": delimited,
    ".tsv": delimited,
    ".jsonl": jsonlines,
    ".ndjson": jsonlines,
    ".json": jsonlines,
    ".parquet": parquet,
    ".npz": npz,
    ".svm": svmlight,
    ".svmlight": svmlight,
    ".libsvm": svmlight,
}


def reader_for(file: File) -> Reader:
    """For a file that `are_tables` accepted: only svmlight goes without an ending."""
    return _READERS.get(file.ending, svmlight)


def are_tables(files: Sequence[File], location: str, *, named_directly: bool) -> bool:
    """Whether each file holds many rows, and not one document."""
    for file in files:
        if file.ending in _SPREADSHEETS:
            raise _spreadsheet(file)
    tables = [file for file in files if file.ending in _READERS]
    others = [file for file in files if file.ending not in _READERS and file.size != 0]
    if others and all(map(svmlight.recognises, others)):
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
    if tables and reader_for(tables[0]) is delimited and tables[0].size != 0:
        with tables[0].open_bytes() as stream:
            if stream.read(4) in _SPREADSHEET_STARTS:
                raise _spreadsheet(tables[0])
    return not others


def _spreadsheet(file: File) -> InputError:
    return InputError(f"{file.name} looks like an Excel or other workbook. Save the sheet as CSV UTF-8.")
