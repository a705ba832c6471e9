"""A row of totals under a table, whose sums and counts are no labels."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.numerics.arrays import Array

# As people and spreadsheets caption one.
_CAPTION = (
    r"(?i)^\s*(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|(gesamt)?ergebnis|count|итого|合計|合计)"
    r"( rows| count| g[eé]n[eé]ral)?[\s:]*$"
)
_AMOUNT, _NO_WORDS = r"^\s*(\d[\d.,\s]*\pL*|=.*)\s*$", r"^[\d.,\s]*$"
_LONGEST_CAPTION = 32  # bytes
FEWEST_ROWS = 10


def captioned(texts: Iterable[pa.Array], labels: Sequence[pa.Array], size: int) -> Array:
    """Whether each row has a caption beside an amount, in either order."""
    is_total = np.zeros(size, bool)
    for documents in texts:
        is_total[_captioned(documents, labels)] = True
    return is_total


def _captioned(documents: pa.Array, labels: Sequence[pa.Array]) -> Array:
    rows = np.flatnonzero(pc.binary_length(documents).to_numpy() <= _LONGEST_CAPTION)

    def match(cells: pa.Array, pattern: str) -> Array:
        found = pc.match_substring_regex(cells.take(rows), pattern).fill_null(False)
        return np.asarray(found.to_numpy(zero_copy_only=False))

    is_caption, has_no_words = match(documents, _CAPTION), match(documents, _NO_WORDS)
    if not (is_caption.any() or has_no_words.any()):
        return rows[:0]
    is_total = np.zeros(len(rows), bool)
    for cells in labels:
        is_total |= (is_caption & match(cells, _AMOUNT)) | (has_no_words & match(cells, _CAPTION))
    return rows[is_total]


def ends_in_total(cells: Array) -> bool:
    """In any language: whether the last label is the only number, or counts or sums those above it."""
    if len(cells) <= FEWEST_ROWS or np.isnan(last := _numbers(cells[-1:])[0]):
        return False
    above = pd.Series(cells[:-1]).dropna().value_counts()
    numbers, counts = _numbers(above.index.to_numpy()), above.to_numpy()
    if np.isnan(numbers).all():
        return len(above) > 0
    totals = len(cells) - 1, counts.sum(), numbers @ counts
    return bool(last > 2 * numbers.max() and np.isclose(last, totals).any())


def _numbers(cells: Array) -> Array:
    return np.array(pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce"), float)
