"""Whether the lines inside a quoted TSV cell are like the table's rows, or like a pasted table."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from tfr_dist.data.files.headers import SENTENCE_WORDS, Row
from tfr_dist.data.files.prose import count_words
from tfr_dist.data.files.reader import PREVIEW_ROWS

_FEWEST_CELLS = 3


def likeness(joined: Sequence[Row], plain: Sequence[Row]) -> int:
    """How many more of the lines inside `joined` are like the `plain` rows than unlike them."""
    judges = [_judge([cell for cell in column if cell.strip()]) for column in zip(*plain, strict=False)]
    scores = [
        sum(judges[at](cell) for at, cell in line if at < len(judges) and cell.strip())
        for row in joined
        for line in _inner_lines(row)
    ]
    return sum((score > 0) - (score < 0) for score in scores)


def _inner_lines(row: Row) -> Iterator[list[tuple[int, str]]]:
    """Only the cells on which the two readings differ, each with the column that it would fall in."""
    for column, cell in enumerate(row):
        first, *others = cell.splitlines()[:PREVIEW_ROWS] or [""]
        yield list(enumerate(first.split("\t"), column))[1:]
        yield from (list(enumerate(line.split("\t"))) for line in others)


def _judge(column: list[str]) -> Callable[[str], int]:
    """Above zero for a cell that would be at home in the column, and below zero for a stranger."""
    if len(column) < _FEWEST_CELLS:
        return lambda cell: 0
    seen, words = set(column), median(map(count_words, column))
    if words >= SENTENCE_WORDS:
        return lambda cell: 1 if 2 * count_words(cell) >= words else -1
    if all(map(_has_digit, seen)):  # ids, dates or amounts
        taken = seen if len(seen) == len(column) else set()
        return lambda cell: -2 if not _has_digit(cell) else -1 if cell in taken else 1
    if 2 * len(seen) <= len(column):
        return lambda cell: 1 if cell in seen else -1
    return lambda cell: 0


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
