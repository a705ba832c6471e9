"""A row of totals under a table, whose sums and counts are no labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.data.table import Batch
from tfr_dist.numerics.arrays import Array

# As people and spreadsheets caption one.
_CAPTION = (
    r"(?i)^\s*(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|(gesamt)?ergebnis|count|average"
    r"|итого|合計|合计)( rows| count| g[eé]n[eé]ral)?[\s:]*$"
)
_AMOUNT, _NO_WORDS = r"^\s*(\d[\d.,\s]*\pL*|=.*)\s*$", r"^[\d.,\s]*$"
_LONGEST_CAPTION = 32  # bytes
FEWEST_ROWS = 10


def without_totals(labels: Sequence[pa.Array], batch: Batch) -> tuple[list[pa.Array], Array]:
    """The columns of labels, blank on each row that has a caption beside an amount, and those rows' flags."""
    is_total = np.zeros(batch.size, bool)
    written = [own for own in labels if pa.types.is_large_string(own.type)]
    for documents in batch.texts.values():
        is_total[_captioned(documents, written)] = True
    if batch.ids is not None and batch.ids.type in (pa.string(), pa.large_string()):
        is_total[_captioned(batch.ids.fill_null(""), written, may_be_label=False)] = True
    kept = pa.array(np.arange(batch.size), mask=is_total)
    return [own.take(kept) for own in labels] if is_total.any() else [*labels], is_total


def _captioned(documents: pa.Array, labels: Sequence[pa.Array], *, may_be_label: bool = True) -> Array:
    """The positions of rows with a caption here and an amount for a label, or the other way round."""
    rows = np.flatnonzero(pc.binary_length(documents).to_numpy() <= _LONGEST_CAPTION)

    def match(cells: pa.Array, pattern: str) -> Array:
        found = pc.match_substring_regex(cells.take(rows), pattern).fill_null(False)
        return np.asarray(found.to_numpy(zero_copy_only=False))

    is_caption, has_no_words = (
        match(documents, _CAPTION),
        match(documents, _NO_WORDS) if may_be_label else np.zeros(len(rows), bool),
    )
    if not (is_caption.any() or has_no_words.any()):
        return rows[:0]
    is_total = np.zeros(len(rows), bool)
    for cells in labels:
        is_total |= (is_caption & match(cells, _AMOUNT)) | (has_no_words & match(cells, _CAPTION))
    return rows[is_total]


def among(cells: Array, is_blank: Array) -> Array:
    """In any language, which of a source's labels are totals.

    They are amounts that only rows without a document have, and perhaps the last label.
    """
    is_total = is_blank & ~pd.Series(cells).isin(set(cells[~is_blank])).to_numpy() & (~is_blank).any()
    is_total[is_total] = [bool(re.search(r"\d", own or "")) for own in cells[is_total]]
    is_total[-1] |= ends_in_total(cells)
    return np.asarray(is_total)


def ends_in_total(cells: Array) -> bool:
    """Whether the last label is the only number, or counts or sums those above it."""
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
