"""What a fit predicts. Another kind of target, such as tags or numbers, would stand beside `Classes`."""

import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array

MAX_CLASSES = 1000
# Half stars from 0 to 10 are classes. More fractional values than that are probably measurements.
MOST_FRACTIONAL_CLASSES = 21


@dataclass(frozen=True)
class Classes:
    names: Array  # in ascending order
    labels: Array  # for each labelled source row, its position in `names`

    @classmethod
    def of(cls, labels: Array, where: str) -> "Classes":
        try:
            codes, names = pd.factorize(labels, sort=True)
            sorted(names)
        except TypeError as error:
            raise InputError(
                f"The labels of {where} are of mixed types. Use all strings or all numbers."
            ) from error
        if len(names) < 2:
            found = f"only one class, {names.tolist()[0]!r}" if len(names) else "no labelled row"
            raise InputError(f"{where} has {found}. At least two classes are needed.")
        if 2 * len(names) > len(labels) and _look_continuous(names):
            raise InputError(
                f"The labels of {where} are continuous: {len(names):,} different numbers in {len(labels):,} "
                "rows. This method predicts classes, so group the numbers into a few first."
            )
        if len(names) > MAX_CLASSES:
            raise InputError(
                f"{where} has {len(names):,} different labels, and the limit is {MAX_CLASSES:,} classes. "
                "Is it the right label column?"
            )
        if names.dtype == object and not isinstance(names[0], str):
            names = np.array(names.tolist())
        return cls(names.astype(labels.dtype) if labels.dtype.kind == "U" else names, codes)

    def keep(self, mask: Array) -> "Classes":
        return replace(self, labels=self.labels[mask])

    def notes(self) -> list[str]:
        if _look_continuous(self.names):
            return [f"The labels look like measurements, but count as {len(self.names):,} unordered classes."]
        # Two names that differ only in letter case, or in how an accent is encoded.
        seen: dict[str, str] = {}
        for name in map(str, self.names):
            if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
                return [f"The labels {other!a} and {name!a} look alike, but count as two classes."]
        return []


def is_labelled(labels: Array) -> Array:
    """A missing value or blank text is no label."""
    if labels.dtype.kind not in "OU":
        return ~pd.isna(labels)
    blank = [isinstance(label, str) and not label.strip() for label in labels.tolist()]
    return ~pd.isna(labels) & ~np.array(blank, bool)


def _look_continuous(names: Array) -> bool:
    if len(names) <= MOST_FRACTIONAL_CLASSES:
        return False
    numbers = pd.to_numeric(pd.Series(names, dtype=str), errors="coerce")
    return bool(numbers.notna().all() and (numbers % 1 != 0).any())
