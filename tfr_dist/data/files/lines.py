"""Text with one document on each line, and fastText's form of it, in which words mark the labels."""

import re
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from tfr_dist.data.files.columns import LABEL_COLUMN, lacks_text
from tfr_dist.data.files.file import File, ParsingError
from tfr_dist.data.files.header import chunked, first_rows
from tfr_dist.data.table import TAG_SEPARATOR, TEXT_COLUMN, Request
from tfr_dist.errors import InputError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def is_fasttext(file: File) -> bool:
    """By content, since these files end in .train as often as in .txt."""
    # In the wrong encoding it is fastText still, and reading it will say what is wrong.
    for encoding in (file.parsing.encoding, "latin-1", "utf-16"):
        with suppress(InputError):
            head = first_rows(_lines(file.parsed(encoding=encoding)), len)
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
        as_table, as_lines = (parsing.spelled("separator", own) for own in ("tab", "none"))
        raise ParsingError(
            f"{file.name} has tabs in its lines.",
            f"Pass {as_table} if they divide columns, or {as_lines} if each line is one document.",
        )
    return False


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    return (pa.table({TEXT_COLUMN: chunk}) for chunk in chunked(_lines(file), len))


def fasttext_tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    for chunk in chunked(_lines(file), len):
        labels = [TAG_SEPARATOR.join(_LABEL.findall(line)) for line in chunk]
        yield pa.table({LABEL_COLUMN: labels, TEXT_COLUMN: [_LABEL.sub("", line).strip() for line in chunk]})


def _lines(file: File) -> Iterator[str]:
    return (line.rstrip("\r\n") for line in file.lines() if not line.isspace())
