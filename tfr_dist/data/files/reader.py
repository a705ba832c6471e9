"""What the formats' readers share: their interface, how much they hold, and a guess at each column."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import pyarrow as pa

from tfr_dist.data.files.file import File
from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS, Batch, Request

Kind: TypeAlias = Literal["text", "number", "vector"]
Item = TypeVar("Item")

# Rows are parsed in chunks well under a batch, because Python objects outweigh the text they came from.
CHUNK_BYTES = BATCH_BYTES // 8
PREVIEW_ROWS = 100

# Wider than what can be read: "1,5" and "12 %" should be refused as numbers, not quietly used as words.
_NUMBER = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?[-%)$€£]?")
_VECTOR = re.compile(r"\[\s*[-+.\d][-+.,\deE\s]*\]")
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "?", "-"}


@dataclass(frozen=True)
class Preview:
    columns: dict[str, Kind]
    has_table: bool
    prose: tuple[str, ...] = ()  # the columns that could hold the documents
    doubt: str = ""  # a guess that may explain a missing column
    remarks: tuple[str, ...] = ()  # guesses that the user should hear of anyway


@dataclass(frozen=True)
class Reader:
    """One format. To add another, write these functions and list its endings in `formats.py`."""

    preview: Callable[[File], Preview]
    batches: Callable[[File, Request], Iterator[Batch]]  # each of 1 to BATCH_ROWS rows
    # The same rows with all their columns. A matrix has none.
    whole_rows: Callable[[File], Iterator[pa.Table]] | None = None
    # Where a file may be divided into parts of about so many bytes.
    cuts: Callable[[File, int], Iterable[int]] | None = None
    has_schema: bool = True  # its first rows show every column and type


def chunked(rows: Iterable[Item], weigh: Callable[[Item], int]) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    weight = 0
    for row in rows:
        chunk.append(row)
        weight += weigh(row)
        if weight >= CHUNK_BYTES or len(chunk) == BATCH_ROWS:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def first_rows(rows: Iterable[Item], weigh: Callable[[Item], int]) -> list[Item]:
    """Enough rows to judge a file's layout by: fewer if they are long, but always a handful."""
    head: list[Item] = []
    weight = 0
    for row in rows:
        head.append(row)
        weight += weigh(row)
        if len(head) == PREVIEW_ROWS or (weight >= CHUNK_BYTES and len(head) >= 8):
            break
    return head


def is_list(column_type: pa.DataType) -> bool:
    return isinstance(column_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(column_type: pa.DataType) -> bool:
    return column_type in (pa.string(), pa.large_string(), pa.string_view())


def is_number(column_type: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(column_type) for check in checks)


def kind_of_type(column_type: pa.DataType) -> Kind:
    if pa.types.is_dictionary(column_type):
        return kind_of_type(column_type.value_type)
    if is_list(column_type) and is_number(column_type.value_type):
        return "vector"
    return "number" if is_number(column_type) else "text"


def kind_of_cell(cell: str) -> Kind | None:
    cell = cell.strip()
    if cell.lower() in _GAPS:
        return None
    if _NUMBER.fullmatch(cell):
        return "number"
    return "vector" if _VECTOR.fullmatch(cell) else "text"


def commonest(kinds: Iterable[Kind | None]) -> Kind:
    """One bad cell must not turn a column of numbers into text, or it would never be reported."""
    counts = Counter(kind for kind in kinds if kind)
    return counts.most_common(1)[0][0] if counts else "text"
