"""When two ways of writing a label mean the same, and when one may be a slip for the other."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np
import pandas as pd

from tfr_dist.data.table import UNREAD
from tfr_dist.numerics.arrays import UNKNOWN, Array

# What programs write in a cell that has no value.
PLACEHOLDERS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null"))
_WHOLE = re.compile(r"(-?\d+)\.0+")
# Between words, but not as in A- or 1-2.
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")
# What a language model puts around a label.
DECORATION = " \t\r\n\"'`*."
NEAR_RATIO, SHORTEST_WORD = 0.8, 3


def meaning(label: object) -> str:
    """Programs write 1 as 1.0 and true as True, and compose accents in two ways."""
    text = unicodedata.normalize("NFC", str(label).strip())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def loosely(label: object) -> str:
    """People write lost_luggage as Lost luggage."""
    text = unicodedata.normalize("NFKC", meaning(label)).casefold()
    return _SEPARATORS.sub("", text)


def finder(names: Iterable[object]) -> Callable[[object], int]:
    """From a label to the position of the one name that it spells, or UNKNOWN."""
    tables: list[tuple[Callable[[object], str], dict[str, int]]] = [(str, {}), (meaning, {}), (loosely, {})]
    for at, name in enumerate(names):
        for plain, places in tables:
            places[plain(name)] = UNKNOWN if plain(name) in places else at

    @lru_cache(maxsize=4096, typed=True)
    def find(label: object) -> int:
        return next((places[plain(label)] for plain, places in tables if plain(label) in places), UNKNOWN)

    return find


def is_placeholder(label: object) -> bool:
    return str(label).strip().lower() in PLACEHOLDERS


def stands_for_none(label: object) -> bool:
    """As people mark a target's rows. Unlike a placeholder, it may well be a class."""
    return is_placeholder(label) or loosely(label) in (
        "-1",
        "?",
        "none",
        "unknown",
        "unlabelled",
        "unlabeled",
    )


def nearest(label: str, known: Iterable[str]) -> str | None:
    """The known label for which this one is likeliest a slip, if there is any."""
    own = loosely(label)
    close = {name: likeness for name in known if (likeness := _likeness(own, loosely(name))) >= NEAR_RATIO}
    return max(close, key=close.__getitem__, default=None)


def _likeness(one: str, other: str) -> float:
    if one == other:
        return 1
    if min(len(one), len(other)) < SHORTEST_WORD or one.isdigit():
        return 0
    # In a short word, one slip changes much of it.
    is_slip = len(one) == len(other) and (
        sorted(one) == sorted(other) or sum(map(str.__ne__, one, other)) == 1
    )
    return max(SequenceMatcher(None, one, other).ratio(), NEAR_RATIO * (is_slip or other.startswith(one)))


def commonest_spellings(labels: Array) -> dict[str, str]:
    """For each of a file's labels, the commonest of those with its meaning."""
    counts, first = pd.Series(labels, dtype=object).value_counts().sort_index(), dict[str, str]()
    return {
        label: first.setdefault(meaning(label), label)
        for label in counts.sort_values(ascending=False, kind="stable").index
    }


def reconcile(files: Sequence[tuple[str, Array]]) -> tuple[list[dict[str, str]], list[str]]:
    """For each named file, how to write its labels: as the first file that has them does. With warnings."""
    homes: dict[str, str] = {}  # by label, the first file that has it
    spellings, notes = [], []
    for name, labels in files:
        own = commonest_spellings(labels)
        present = set(own.values())
        absent = [label for label in homes if label not in present]
        by_sound, renamed = {loosely(label): label for label in absent}, {}
        for label in sorted(present - homes.keys()):
            if (same := by_sound.get(loosely(label))) is not None:
                renamed[label] = same
            elif (near := nearest(label, absent)) is not None and not _differ_in_digits(label, near):
                notes.append(
                    f"{name} has the label {label!r}, and {homes[near]} {near!r}. They count as two. If they "
                    "mean the same, spell them alike."
                )
        if unlike := [(label, same) for label, same in renamed.items() if meaning(label) != meaning(same)]:
            (label, same), more = unlike[0], f" So do {len(unlike) - 1} more such pairs." * (len(unlike) > 1)
            notes.append(
                f"{name} has the label {label!r}, and {homes[same]} {same!r}. They count as one.{more}"
            )
        spellings.append({label: renamed.get(usual, usual) for label, usual in own.items()})
        homes |= {label: name for label in sorted(spellings[-1].values()) if label not in homes}
    return spellings, notes


def _differ_in_digits(one: str, other: str) -> bool:
    return re.sub(r"\d+", "", one) == re.sub(r"\d+", "", other)


def respelled(labels: Array, spellings: dict[str, str]) -> Array:
    codes, names = pd.factorize(labels)
    return np.array([*(spellings.get(name, name) for name in names), None], object)[codes]


def without(labels: Array, missing: Collection[str]) -> Array:
    """With None for each label that means none."""
    meanings = {UNREAD, *map(meaning, missing)}
    found = [label for label in pd.unique(labels) if meaning(label) in meanings]
    return np.where(pd.Series(labels).isin(found), None, labels) if found else labels  # type: ignore[call-overload]
