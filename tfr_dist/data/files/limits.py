"""How much the readers hold at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS
from tfr_dist.errors import InputError

Item = TypeVar("Item")

DOCUMENT_BYTES = 16 * 2**20
# Room for a document whose every character is escaped, and for its neighbours in the row.
LINE_CHARACTERS = 8 * DOCUMENT_BYTES
PIECE_BYTES = 16 * 2**20
# Rows are parsed in chunks well under a batch, because Python objects outweigh the text they came from.
CHUNK_BYTES = BATCH_BYTES // 8
PREVIEW_ROWS = 100


def document_too_long(where: str) -> InputError:
    return InputError(f"{where}: a document is over {DOCUMENT_BYTES >> 20} MiB. Shorten it or split it.")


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
