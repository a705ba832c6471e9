"""Text with one document on each line, and fastText's form of it, in which words mark the labels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from tfr_dist.data.files.cells import LABEL_COLUMN, row_batches
from tfr_dist.data.files.file import File
from tfr_dist.data.files.prose import lacks_text
from tfr_dist.data.files.reader import Preview, chunked, first_rows
from tfr_dist.data.table import TAG_SEPARATOR, TEXT_COLUMN, Batch, Request
from tfr_dist.errors import InputError

FASTTEXT = "fasttext"
_MARK = "__label__"
_LABEL = re.compile(rf"(?<!\S){_MARK}(\S+)\s*")


def is_fasttext(file: File) -> bool:
    """By content, since these files end in .train as often as in .txt."""
    # In the wrong encoding it is fastText still, and reading it will say what is wrong.
    for encoding in (file.encoding, "latin-1", "utf-16"):
        with suppress(InputError):
            head = first_rows(_lines(replace(file, encoding=encoding)), len)
            return 2 * sum(bool(_LABEL.search(line)) for line in head) > len(head)
    return False


def is_table(file: File) -> bool:
    """Spreadsheets save tab-separated text as .txt too."""
    head = first_rows(_lines(file), len)
    names = [name.strip('"') for name in re.split("[,;\t|]", head[0])] if head else []
    parsing = file.parsing
    if parsing.insists_on_header or (parsing.guesses_header and any(map(parsing.is_named, names))):
        return True
    if not lacks_text(names) and all(len(name.split()) <= 3 for name in names):
        return True
    if head and 2 * sum("\t" in line.strip() for line in head) > len(head):
        spelled = file.parsing.spelled
        raise InputError(
            f"{file.name} has tabs in its lines. Pass {spelled('separator', 'tab')} if they divide columns, "
            f"or {spelled('separator', 'none')} if each line is one document."
        )
    return False


def preview(file: File) -> Preview:
    has_rows = next(_lines(file), None) is not None
    return Preview(dict.fromkeys(_names(file) if has_rows else (), "text"), has_rows)


def batches(file: File, request: Request) -> Iterator[Batch]:
    return row_batches(_names(file), _chunks(file), request, file.name)


def whole_rows(file: File) -> Iterator[pa.Table]:
    return (pa.table(list(zip(*chunk, strict=True)), _names(file)) for chunk in _chunks(file))


def cuts(file: File, step: int) -> Iterator[int]:
    return file.line_starts(0, step) if file.can_be_cut else iter(())


def _names(file: File) -> list[str]:
    return [LABEL_COLUMN, TEXT_COLUMN] if file.format == FASTTEXT else [TEXT_COLUMN]


def _lines(file: File) -> Iterator[str]:
    return (line.rstrip("\r\n") for line in file.lines() if not line.isspace())


def _chunks(file: File) -> Iterator[list[list[str]]]:
    for chunk in chunked(_lines(file), len):
        yield [_labelled(line) if file.format == FASTTEXT else [line] for line in chunk]


def _labelled(line: str) -> list[str]:
    return [TAG_SEPARATOR.join(_LABEL.findall(line)), _LABEL.sub("", line).strip()]
