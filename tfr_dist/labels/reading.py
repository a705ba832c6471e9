"""Labels as users give them: `y` in Python, and answers, which may hold typos or new classes."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from dask import is_dask_collection
from scipy import sparse

from tfr_dist.data.cells import cells_across, cells_of
from tfr_dist.data.identity import locate, plain_id, unguarded
from tfr_dist.data.memory import as_labels
from tfr_dist.data.table import TAG_SEPARATOR, listed
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.labels.base import MAX_CLASSES, MOST_FRACTIONAL_CLASSES, Targets, to_numbers
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.numbers import NOT_A_NUMBER, Numbers, number_text
from tfr_dist.labels.spelling import (
    DECORATION,
    SHORTEST_WORD,
    finder,
    is_placeholder,
    loosely,
    meaning,
    nearest,
    without,
)
from tfr_dist.labels.tags import Tags, join_tags, split_tags
from tfr_dist.numerics.arrays import UNKNOWN, Array

# More new classes at once, or a longer name, and it is probably another column.
MOST_NEW_CLASSES, LONGEST_NEW_NAME = 10, 60
NOT_CLASSES = "skip unsure notsure idk correct wrong right yes true false none".split()  # noqa: SIM905
FLAGS = {"0": "false", "1": "true"}
NO_TAG_WORDS = ("none", "-")


def labels_for(kind: type[Targets], y: Any, count: int, rows: str = "X") -> Array:
    """Tags come in any form that a file may have, and go as cells, or as a matrix if they have no names."""
    y = as_labels(y.compute() if is_dask_collection(y) else y)
    if kind is Tags or (
        isinstance(y, list | tuple) and any(isinstance(own, list | set) and len(own) != 1 for own in y)
    ):
        y = y.toarray() if sparse.issparse(y) else y.tolist() if isinstance(y, pd.Series) else y
        if isinstance(y, pd.DataFrame) and y.shape[1] > 1 and (_tag_columns(y) or not _is_numeric(y)):
            y = cells_across([(str(name), own.tolist()) for name, own in y.items()], "tags", _row_of_y)
        elif isinstance(y, pd.DataFrame) and _is_numeric(y):
            y = y.to_numpy(float, na_value=np.nan)
        if isinstance(y, list | tuple) and not _is_matrix_of_flags(y):
            y = np.fromiter(y, object, len(y))
        if (matrix := np.asarray(y)).ndim == 2 and len(matrix) == count and matrix.dtype.kind in "biuf":
            return matrix if kind is Tags else np.fromiter(matrix, object, count)
    labels = one_for_each_row(y, "y", count, rows)
    return without(np.array(cells_of(labels, "tags", _row_of_y), object), ()) if kind is Tags else labels


def in_columns_of(y: Any, targets: Targets) -> Targets:
    """Tags keep the order of a data frame's columns, and go back as a matrix."""
    return (
        targets.in_columns(names)
        if isinstance(targets, Tags) and (names := _tag_columns(as_labels(y)))
        else targets
    )


def _tag_columns(y: Any) -> list[str]:
    """The names of a data frame of flags, unless they only count its columns."""
    if not (isinstance(y, pd.DataFrame) and _is_numeric(y)) or y.columns.equals(pd.RangeIndex(y.shape[1])):
        return []
    names = [str(name).strip() for name in y.columns]
    if len(set(names)) < len(names) or any(split_tags(name) != [name] for name in names):
        raise InputError(
            f"The columns of y need different names, without {TAG_SEPARATOR!r}: {listed(names)}."
        )
    return names if len(names) > 1 else []


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(map(pd.api.types.is_numeric_dtype, frame.dtypes))


def _row_of_y(at: int) -> str:
    return f"y, row {at + 1}"


def _is_matrix_of_flags(rows: Sequence[Any]) -> bool:
    """A target row's placeholders are -1."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 0 for row in rows):
        return False
    return all(
        isinstance(flag, int | float | np.number | np.bool_) and flag in (-1, 0, 1)
        for row in rows
        for flag in row
    )


def one_for_each_row(values: Any, name: str, count: int, rows: str = "X") -> Array:
    if is_dask_collection(values):
        values = values.compute()
    # As objects, a list's labels keep their type whatever stands on the target rows.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has shape {array.shape}, but {rows} has {count} rows. Expected shape ({count},)."
        )
    return array.ravel()


def reconciled_sources(
    kind: type[Targets], labels: Array, origins: Array, names: Sequence[str]
) -> tuple[Array, list[str]]:
    """Only text can be spelled in two ways."""
    if kind is Tags and labels.ndim == 1 and len(names) > 1:
        labels = np.where(
            kind.is_labelled(labels), np.array([join_tags(split_tags(own)) for own in labels], object), None
        )  # type: ignore[call-overload]
    if len(names) < 2 or not all(isinstance(own, str) for own in labels[kind.is_labelled(labels)]):
        return labels, []
    rows = [np.flatnonzero(origins == at) for at in range(len(names))]
    parts, notes = kind.reconciled(
        [(name, labels[own].astype(object)) for name, own in zip(names, rows, strict=True)]
    )
    if not notes:
        return labels, []
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))], notes


class DoubtfulLabelError(InputError):
    """A label that is new, and may be a slip."""

    def __init__(self, message: str, label: str = "", doubt: str = "") -> None:
        super().__init__(message)
        self.label, self.doubt = label, doubt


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


def named_opinions(opinions: Any) -> dict[str, Any]:
    """From one mapping of rows to labels, or a dictionary of such by name."""
    if opinions is None:
        return {}
    is_nested = isinstance(opinions, Mapping) and any(hasattr(own, "items") for own in opinions.values())
    named = {str(name): own for name, own in opinions.items()} if is_nested else {"opinions": opinions}
    if not all(
        name.strip() and hasattr(own, "items") and not hasattr(own, "columns") for name, own in named.items()
    ):
        raise InputError(
            "`opinions` must map target rows to labels, as a dictionary or a Series does, or names to such."
        )
    return named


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


def require_classes(targets: Targets) -> None:
    if not isinstance(targets, Classes):
        raise InputError(f"Opinions are for one class a row, not for `task='{targets.task}'`.")


def opinions_by_row(
    ids: pd.Series, targets: Targets, opinions: Iterable[tuple[object, object]], name: str
) -> tuple[dict[int, str], list[str]]:
    """Like answers, but they add no class. With warnings."""
    require_classes(targets)
    given, speller = [(key, str(label)) for key, label in opinions if is_given(label)], Speller(targets)
    spelled = {label: speller.of_opinion(label) for label in {label for _, label in given}}
    is_former = finder(targets.former)
    foreign = {label for label, own in spelled.items() if own is None and is_former(label) == UNKNOWN}
    strays = [label for _, label in given if label in foreign]
    if 2 * len(strays) > len(given):
        raise InputError(
            f"Most labels of {name}, such as {strays[0]!r}, are none of {listed(targets.written)}. Spell "
            "them alike, or give the fit `map` or `classes`."
        )
    labels: dict[int, str] = {}
    for (row, key), (_, label) in zip(locate(ids, [key for key, _ in given], name), given, strict=True):
        if (written := spelled[label]) is not None and labels.setdefault(row, written) != written:
            raise InputError(f"{name} gives the id {key!r} a second, different label. Keep one.")
    if given and not labels:
        raise InputError(f"Every label of {name} is one that the fit has dropped.")
    notes = [
        f"Labels of {name} that are no class, such as {own!r}, left out: {len(strays):,}."
        for own in strays[:1]
    ]
    return labels, notes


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
            return join_tags(targets.tags[np.flatnonzero(label)])
        tags = split_tags(
            cells_of([label], "tags", lambda _: where)[0] if isinstance(label, str | Mapping) else label
        )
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
            self._seen[label] = (
                self._find(label) or self._renamed(label) or self._add(unguarded(label.strip()), where)
            )
        return self._seen[label]

    def of_opinion(self, label: str) -> str | None:
        """Unlike a user, who has seen the new names, it means the old one first."""
        for own in (label, label.strip(DECORATION)):
            if finder(self._targets.former)(own) != UNKNOWN:
                return self._renamed(own)
            if found := self._find(own):
                return found
        return None

    def _renamed(self, label: str) -> str | None:
        """The class or tag that `map` has made of it."""
        former = self._targets.former
        new = None if (at := finder(former)(label)) == UNKNOWN else [*former.values()][at]
        return None if new is None else self._find(str(new))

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


def _plain_flag(text: str) -> str:
    return FLAGS.get(meaning(text), meaning(text))
