"""Target rows whose label the user has checked."""

import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.spelling import SHORTEST_WORD, is_placeholder, loosely, meaning, nearest
from tfr_dist.data.table import listed
from tfr_dist.data.targets import (
    MAX_CLASSES,
    MOST_FRACTIONAL_CLASSES,
    NOT_A_NUMBER,
    Numbers,
    Tags,
    Targets,
    join_tags,
    number_text,
    split_tags,
    to_numbers,
)
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.numerics.arrays import Array

# Without an exponent: a spreadsheet's 1E+11 is rounded, and may equal another row's id.
NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:\.(\d*?)0*)?")
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")
GUARD = re.compile(r"^'|(?<=[;,\t\r\n])'(?=\"*[-=+@])")
# More new classes at once, or a longer name, and it is probably another column.
MOST_NEW_CLASSES, LONGEST_NEW_NAME = 10, 60
NOT_CLASSES = (
    "skip",
    "unsure",
    "notsure",
    "idk",
    "correct",
    "wrong",
    "right",
    "yes",
    "true",
    "false",
    "none",
)
FLAGS = {"0": "false", "1": "true"}
NO_TAG_WORDS = ("none", "-")


class DoubtfulLabelError(InputError):
    """A label that is new, and may be a slip."""

    def __init__(self, message: str, label: str = "", doubt: str = "") -> None:
        super().__init__(message)
        self.label, self.doubt = label, doubt


class Located(NamedTuple):
    row: int
    key: object  # what the user called it


def is_given(label: object) -> bool:
    return pd.isna(label) is not True and bool(str(label).strip())


def pairs_of(answers: Any, index: pd.Index | None, name: str) -> list[tuple[object, object]]:
    """From a mapping in Python. `index` is the target's, if that is neither its positions nor beside ids."""
    if not hasattr(answers, "items") or hasattr(answers, "columns"):
        raise InputError(f"{name} must map target rows to labels, as a dictionary or a Series does.")
    pairs, is_series = list(answers.items()), isinstance(answers, pd.Series)
    if index is None or not pairs:
        return pairs
    if is_series and not index.is_unique:
        raise InputError(
            f"The target's index repeats, so a Series as {name} cannot name its rows. Fit on the target "
            "after reset_index(drop=True), or give a dictionary by position."
        )
    could_be_positions = all(isinstance(key, Integral) and 0 <= int(key) < len(index) for key, _ in pairs)
    if not is_series and index.is_unique and could_be_positions:
        warnings.warn(
            f"The keys of {name} are read as labels of the target's index, and not as positions. A Series "
            "says so without this warning.",
            TFRWarning,
            stacklevel=3,
        )
    return pairs


def add_answers(
    known: Mapping[int, str],
    ids: pd.Series,
    targets: Targets,
    answers: Iterable[tuple[object, object]],
    name: str,
    new_classes: Collection[object] = (),
) -> dict[int, str]:
    """By target row, its label as `targets` writes it. `answers` pair an id with a label, or with none."""
    given = [(key, label) for key, label in answers if is_given(label)]
    checked = dict(known)
    if not given:
        return checked
    speller = Speller(targets.including(known.values()), new_classes)
    for (row, key), (_, label) in zip(locate(ids, [key for key, _ in given], name), given, strict=True):
        written = speller.spell(label, f"{name} gives the id {key!r}")
        if checked.setdefault(row, written) != written:
            raise InputError(f"{name} gives the id {key!r} a second, different label. Keep one.")
    return checked


class Speller:
    """Reads answers. A label that is none of the classes or tags becomes one, unless it looks like a slip."""

    def __init__(self, targets: Targets, new_classes: Collection[object] = ()) -> None:
        self._targets, self._known = targets, [str(name) for name in targets.outputs]
        self._confirmed = {
            loosely(name) for name in ([new_classes] if isinstance(new_classes, str) else new_classes)
        }
        self._noun, self._n_new = "tag" if isinstance(targets, Tags) else "class", 0
        self._seen = {name: name for name in self._known}

    def spell(self, label: Any, where: str) -> str:
        targets = self._targets
        if isinstance(targets, Numbers):
            if np.isnan(number := to_numbers(np.fromiter([label], object))[0]):
                raise InputError(f"{where} the label {label!r}. {NOT_A_NUMBER}")
            return self._number(number, where)
        if not isinstance(targets, Tags):
            if isinstance(label, list | tuple | set | np.ndarray):
                raise InputError(f"{where} the list {label!r}, but a row has one class.")
            return self._name(str(label), where)
        if targets.as_matrix and np.shape(label) == (targets.width,) and np.isin(label, (0, 1)).all():
            return join_tags(np.flatnonzero(label))
        tags = split_tags(label)
        if len(tags) == 1 and tags[0].lower() in NO_TAG_WORDS and self._find(tags[0]) is None:
            return ""
        return join_tags(self._name(tag, where) for tag in tags)

    def _number(self, number: float, where: str) -> str:
        """A scale of a few steps has no others. Measurements may lie well outside the source's."""
        written, known = number_text(number), self._source_numbers
        margin = np.ptp(known) * (len(known) > MOST_FRACTIONAL_CLASSES)
        is_meant = written in self._targets.codes or meaning(written) in self._confirmed
        if not (is_meant or known[0] - margin <= number <= known[-1] + margin):
            doubt = f"The source's numbers run from {known[0]:g} to {known[-1]:g}."
            raise DoubtfulLabelError(
                f"{where} the label {written}. {doubt} If it is meant, say so with `new_classes`.",
                written,
                doubt,
            )
        return written

    @cached_property
    def _source_numbers(self) -> Array:
        return self._targets.names[np.unique(self._targets.labels)]

    def _name(self, label: str, where: str) -> str:
        if label not in self._seen:
            self._seen[label] = self._find(label) or self._add(unguarded(label.strip()), where)
        return self._seen[label]

    def _find(self, label: str) -> str | None:
        """People type Billing for billing, and spreadsheets write TRUE for true and 7 for 007."""
        if (label := unguarded(label)) in self._known:
            return label
        for plain in (meaning, lambda text: plain_id(loosely(text)), _plain_flag):
            if len(found := [name for name in self._known if plain(name) == plain(label)]) == 1:
                return found[0]
        return None

    def _add(self, label: str, where: str) -> str:
        if len(self._known) >= MAX_CLASSES:
            raise InputError(f"{where} the new label {label!r}, but {MAX_CLASSES:,} are the limit.")
        if loosely(label) not in self._confirmed and (doubt := self._doubt(label)):
            raise DoubtfulLabelError(
                f"{where} the label {label!r}, which is none of {listed(self._known)}. {doubt} If it is a "
                f"new {self._noun}, say so with `new_classes`.",
                label,
                doubt,
            )
        # As a class of that type is written, so that 4 and 4.0 are one.
        label = self._targets.including([label]).written[-1]
        self._known.append(label)
        self._n_new += 1
        return label

    def _doubt(self, label: str) -> str | None:
        if (near := nearest(label, self._known)) is not None:
            return f"Did you mean {near!r}?"
        if (
            is_placeholder(label)
            or loosely(label) in NOT_CLASSES
            or not re.search(r"\w", label)
            or "?" in label
        ):
            return "To give no answer, leave it blank."
        are_numbers = ~np.isnan(to_numbers(np.array([label, *self._known])))
        is_short = len(label) < SHORTEST_WORD <= min(map(len, self._known)) and label.isascii()
        if not are_numbers.all() and (is_short or (are_numbers[0] and not are_numbers[1:].any())):
            return "Write the name in full."
        parts = [part.strip() for part in re.split(r"[;,|/]", label)]
        if len(parts) > 1 and any(map(self._find, parts)):
            return "Put ';' between tags." if self._noun == "tag" else "A row has one class."
        if len(label) > LONGEST_NEW_NAME or self._n_new >= MOST_NEW_CLASSES:
            return "Is it the right column?"
        return None


def unguarded(cell: str) -> str:
    """Without the apostrophes that keep a spreadsheet from running a CSV cell as formulas."""
    return GUARD.sub("", cell)


def is_same_id(given: str, written: str) -> bool:
    """But for what a spreadsheet does to it."""
    return plain_id(unguarded(given)) == plain_id(unguarded(written)) or bool(ROUNDED.fullmatch(given))


def find_row(ids: pd.Series, key: object) -> int:
    return locate(ids, [key], "The request")[0].row


def locate(ids: pd.Series, keys: Sequence[object], name: str) -> list[Located]:
    if len(found := [key for key in keys if isinstance(key, Located)]) == len(keys):
        return found
    rows = _Names(pd.Index(as_written(ids)), plain_id)
    return [Located(_only_row(rows, key, name), key) for key in keys]


def _only_row(rows: "_Names", key: object, name: str) -> int:
    if len(found := rows.positions(pd.Timestamp(key) if isinstance(key, np.datetime64) else key)) == 1:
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
        for text in (str(value), unguarded(str(value))):
            if text in self.exact:
                return np.asarray(self.exact.get_indexer_for([text]))
        found = np.asarray(self.plain.get_indexer_for([self.simplify(str(value))]))
        return found[found >= 0]


def plain_id(text: str) -> str:
    """What survives a spreadsheet or pandas, which write 007, +7 and 7.0 alike."""
    text = text.strip().removeprefix("'")
    number = NUMBER.fullmatch(text)
    return f"{number[1]}{number[2]}.{number[3] or ''}" if number else text


def _plain_flag(text: str) -> str:
    return FLAGS.get(meaning(text), meaning(text))
