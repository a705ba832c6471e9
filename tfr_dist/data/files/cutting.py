"""Finding the bytes of a text file at which a record is certain to start."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from tfr_dist.data.files.dialects import Dialect
from tfr_dist.data.files.file import File

# These keep no state, and never use an ASCII byte inside another character.
_CUTTABLE_ENCODING = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d")
_BLOCK_BYTES = 2**20


def can_cut(file: File) -> bool:
    # A web server need not serve byte ranges.
    return not file.is_on_web and bool(_CUTTABLE_ENCODING.fullmatch(codecs.lookup(file.encoding).name))


def start_of_line(file: File, line: int) -> int:
    one_character_per_byte = replace(file, encoding="latin-1")
    return sum(map(len, islice(one_character_per_byte.lines(), line - 1)))


def line_starts(file: File, start: int, step: int) -> Iterator[int]:
    """About `step` bytes apart. Only the bytes near each cut are read."""
    with file.open_bytes() as stream:
        position = stream.seek(start + step)
        while block := stream.read(min(step, _BLOCK_BYTES)):
            if length := block.find(b"\n") + 1:
                yield position + length
                position = stream.seek(position + length + step)
            else:
                position += len(block)


def quoted_row_starts(file: File, dialect: Dialect, start: int, step: int) -> Iterator[int]:
    """Line starts with an even count of quotes since `start`, up to the first quote that spoils the count."""
    separator = ord(dialect.separator)
    position, due, quotes_seen, before = start, start + step, 0, b"\n\n"
    with file.open_bytes() as stream:
        stream.seek(start)
        while block := stream.read(min(step, _BLOCK_BYTES)):
            padded = np.frombuffer(before + block, np.uint8)
            two_back, one_back, current = padded[:-2], padded[1:-1], padded[2:]
            quotes = np.flatnonzero(current == ord('"'))
            # Every other quote must open a cell, or be the second of a doubled pair.
            opening = quotes[quotes_seen % 2 :: 2]
            is_proper = np.isin(one_back[opening], [separator, *b'\r\n"'])
            if dialect.spaced:
                is_proper |= (one_back[opening] == ord(" ")) & (two_back[opening] == separator)
            if not is_proper.all():
                return
            if position + len(block) > due:
                ends = np.flatnonzero(current == ord("\n"))
                is_outside = (quotes_seen + np.searchsorted(quotes, ends)) % 2 == 0
                for end in ends[is_outside & (ends >= due - position)][:1].tolist():
                    yield position + end + 1
                    due = position + end + 1 + step
            position += len(block)
            quotes_seen += len(quotes)
            before = padded[-2:].tobytes()
