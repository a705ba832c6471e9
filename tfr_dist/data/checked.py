"""Target rows whose label the user has checked."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array

# A checked target row counts for this many source rows.
CHECKED_WEIGHT = 10
# Without an exponent: a spreadsheet's 1E+11 is rounded, and may equal another row's id.
NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:\.(\d*?)0*)?")
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


def add_answers(
    known: Mapping[int, int],
    ids: pd.Series,
    class_names: Array,
    answers: Iterable[tuple[object, object]],
    name: str,
) -> dict[int, int]:
    """By target row, its class. `answers` pair an id with a label, or with none as yet."""
    given = [(key, label) for key, label in answers if pd.isna(label) is not True and str(label).strip()]
    checked = dict(known)
    if not given:
        return checked
    rows, classes = (
        _Names(pd.Index(as_written(ids)), _plain_id),
        _Names(pd.Index(class_names.astype(str)), _plain_label),
    )
    for key, label in given:
        row, position = _only_row(rows, key, name), classes.positions(label)
        if len(position) != 1:
            raise InputError(
                f"{name} gives the id {key!r} the label {label!r}, which is none of the source's classes: "
                f"{', '.join(classes.exact[:20])}{', ...' if len(classes.exact) > 20 else ''}."
            )
        if checked.setdefault(row, int(position[0])) != position[0]:
            raise InputError(f"{name} gives the id {key!r} a second, different label. Keep one.")
    return checked


def find_row(ids: pd.Series, key: object) -> int:
    return _only_row(_Names(pd.Index(as_written(ids)), _plain_id), key, "The request")


def _only_row(rows: "_Names", key: object, name: str) -> int:
    if len(found := rows.positions(key)) == 1:
        return int(found[0])
    problem = "no target row has" if len(found) == 0 else f"{len(found)} target rows share"
    remedy = (
        "A spreadsheet may have rounded it: import the id column as text."
        if ROUNDED.fullmatch(str(key))
        else "Each must name one row."
    )
    raise InputError(f"{name} has the id {key!r}, which {problem}. {remedy}")


def as_written(ids: pd.Series) -> pd.Series:
    """Parquet ids keep their type, and Python would spell some of them otherwise than to_check.csv does."""
    if not isinstance(ids.dtype, pd.ArrowDtype):
        return ids.map(str)
    try:
        return pa.array(ids).cast(pa.large_string()).fill_null("").to_pandas()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        kind = ids.dtype.pyarrow_dtype
        raise InputError(f"`checked` needs ids that are text or numbers, not {kind}.") from error


@dataclass(frozen=True)
class _Names:
    exact: pd.Index
    simplify: Callable[[str], str]

    @cached_property
    def plain(self) -> pd.Index:
        return self.exact.map(self.simplify)

    def positions(self, value: object) -> Array:
        """As it stands; or without the apostrophe that guards it in a CSV file; or in its plain form."""
        for text in (str(value), str(value).removeprefix("'")):
            if text in self.exact:
                return np.asarray(self.exact.get_indexer_for([text]))
        found = np.asarray(self.plain.get_indexer_for([self.simplify(str(value))]))
        return found[found >= 0]


def _plain_id(text: str) -> str:
    """What survives a spreadsheet or pandas, which write 007, +7 and 7.0 alike."""
    text = text.strip().removeprefix("'")
    number = NUMBER.fullmatch(text)
    return f"{number[1]}{number[2]}.{number[3] or ''}" if number else text


def _plain_label(text: str) -> str:
    """People type Billing for billing, and spreadsheets write TRUE for true."""
    return _plain_id(unicodedata.normalize("NFC", text).casefold())
