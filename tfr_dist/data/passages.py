"""A document's passages: those that it shares with others, and those that an encoder has time to read."""

import re
import zlib
from collections.abc import Iterable, Iterator, Set
from functools import cache
from math import ceil

import numpy as np

from tfr_dist.numerics.arrays import Array

# After a line, or a sentence.
BOUNDARY = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=[\u3002\uff01\uff1f])")
# Of each end of a document. Boilerplate lies there, and a sample stays small.
SURVEYED_LETTERS = 3000
FEWEST_LETTERS = 40
# About as a tokenizer splits text. It need not agree, and so serves every encoder.
TOKEN = r"(?>[A-Za-z]{1,10}|[\u00c0-\u07ff]{1,4}|\d{1,2}|\S)"
WORD_START = re.compile(r"(?<=\s)\S")
LONGEST_WORD = 20
CODE = re.compile(r"[_=|`#{}\[\]\\]|[A-Za-z\d][./:(][A-Za-z\d]|^[!-@]{2,}$")
# An excerpt that is a fifth code counts half.
PROSE_POWER = 3
PIECE = re.compile(r"[!-~]+|\S")


def _digest(passage: str) -> int:
    """Its length is the high part. A blank one's is 0."""
    plain = " ".join(passage.casefold().split())
    return len(plain) << 32 | zlib.crc32(plain.encode(errors="replace"))


def is_much(digests: Iterable[int]) -> bool:
    """Whether these passages together are more than a greeting or a "Thank you!"."""
    return sum(own >> 32 for own in digests) >= FEWEST_LETTERS


def passage_digests(document: str) -> Array:
    """Of its distinct lines and sentences."""
    if len(document) > 2 * SURVEYED_LETTERS:
        document = f"{document[:SURVEYED_LETTERS]}\n{document[-SURVEYED_LETTERS:]}"
    return np.array(sorted(set(map(_digest, BOUNDARY.split(document))) - {0}), np.int64)


def passages_of(document: str) -> list[tuple[str, int]]:
    """Its lines and sentences, each with its digest."""
    return [(own, _digest(own)) for own in BOUNDARY.split(document)]


def without_passages(document: str, digests: Set[int]) -> str:
    """A document that has little of them, or nothing else, stays as it is."""
    if not digests:
        return document
    passages = passages_of(document)
    if not is_much(digests & {digest for _, digest in passages}):
        return document
    return "".join(own for own, digest in passages if digest not in digests).strip() or document


@cache
def _tokens(count: int) -> re.Pattern[str]:
    return re.compile(rf"(?:\s*+{TOKEN}){{{count}}}+")


def end_of_start(document: str, tokens: int) -> int:
    """Where so many tokens end, or else the document."""
    found = _tokens(tokens).match(document) if len(document) > tokens else None
    return found.end() if found else len(document)


def excerpts_of(document: str, tokens: int, count: int) -> Iterator[tuple[str, float]]:
    """Up to `count` of what follows the first `tokens`, evenly spaced up to the end, and together as long.

    Each comes with the prose that it adds, as a share of those tokens.
    """
    start, end = end_of_start(document, tokens), len(document.rstrip())
    if end <= start or not count:
        return
    size, rest = start / count, end - start
    needed = min(count, ceil(rest / size))
    for number in range(1, needed + 1):
        stop = start + rest * number / needed
        first, last = (_at_word(document, round(place)) for place in (stop - size, stop))
        text = document[first:last]
        yield text, min(rest / needed, size) / start * _prose_share(text) ** PROSE_POWER


def _prose_share(text: str) -> float:
    """Logs, code and tables differ from one domain to the next, whatever the class."""
    words = PIECE.findall(text)
    return sum(len(word) for word in words if not CODE.search(word)) / max(1, sum(map(len, words)))


def _at_word(document: str, place: int) -> int:
    found = WORD_START.search(document, place, place + LONGEST_WORD)
    return found.start() if found else place
