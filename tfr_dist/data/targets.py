"""What a fit predicts: one class, any number of tags, or a number."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from tfr_dist.data.spelling import is_placeholder, reconcile, respelled
from tfr_dist.data.table import TAG_SEPARATOR
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import UNKNOWN, Array

MAX_CLASSES = 1000
# Half stars from 0 to 10 are classes. More fractional values than that are probably measurements.
MOST_FRACTIONAL_CLASSES = 21
# The answer for a document that has no tag, since a blank cell is no answer.
NO_TAGS = "(none)"
LARGEST_NUMBER = 1e100
AS_TAGS, AS_NUMBERS = "`task='tags'`", "`task='number'`"


@dataclass(frozen=True)
class Targets:
    """A row's label is its position among the different labels, be those classes, sets of tags or numbers."""

    task: ClassVar[str]
    names: Array
    labels: Array  # of each labelled source row

    @classmethod
    def of(cls, labels: Array, where: str) -> Self:
        raise NotImplementedError

    @classmethod
    def from_file(cls, cells: Array) -> Array:
        """A file's labels as Python would give them."""
        return cells

    @classmethod
    def is_labelled(cls, labels: Array) -> Array:
        return is_labelled(labels)

    @classmethod
    def reconciled(cls, files: Sequence[tuple[str, Array]]) -> tuple[list[Array], list[str]]:
        """The labels of these named files, spelled alike. With warnings."""
        spellings, notes = reconcile(files)
        return [respelled(labels, own) for (_, labels), own in zip(files, spellings, strict=True)], notes

    @property
    def outputs(self) -> Array:
        """The classes or tags, each of which has a score. A number has one score, and no name for it."""
        return self.names

    @property
    def width(self) -> int:
        return len(self.outputs)

    @property
    def strata(self) -> Array:
        """For each source row, its group: a sample should take from every one."""
        return np.zeros(len(self.labels), int)

    @cached_property
    def written(self) -> list[str]:
        """Each name as a cell holds it."""
        return [str(name) for name in self.names]

    @cached_property
    def codes(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.written)}

    def including(self, labels: Iterable[str]) -> Self:
        """With these written labels too. The present ones keep their positions."""
        new = [label for label in dict.fromkeys(labels) if label not in self.codes]
        return replace(self, names=self._joined(new)) if new else self

    def _joined(self, new: list[str]) -> Array:
        return np.array([*self.names.tolist(), *new], object)

    def values(self, codes: Array) -> Array:
        """In the form of predictions. That of an UNKNOWN code means nothing."""
        return codes

    def vectors(self, codes: Array) -> Array:
        """The scores that a perfect model would give."""
        return self.values(codes).reshape(len(codes), self.width).astype(np.float64)

    def shown(self, codes: Array) -> Array:
        """For a caller in Python."""
        return self.names[codes]

    def afresh(self) -> Self:
        """With only the names that a row has."""
        return self.of(self.names[self.labels], "The sound sources")

    @property
    def has_blanks(self) -> bool:
        """Whether a blank cell is a label in the source. If not, it is none in the target either."""
        return "" in self.codes

    def keep(self, mask: Array) -> Self:
        return replace(self, labels=self.labels[mask])

    def notes(self) -> list[str]:
        return _name_notes(self.outputs)


@dataclass(frozen=True)
class Classes(Targets):
    """The source's are in ascending order, and those that only answers have follow."""

    task = "classes"

    @classmethod
    def of(cls, labels: Array, where: str) -> Self:
        if labels.dtype == object and any(isinstance(own, list | set | np.ndarray) for own in labels):
            raise InputError(f"The labels of {where} are lists. For several tags a row, use {AS_TAGS}.")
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
                f"rows. To predict numbers, use {AS_NUMBERS}. For classes, group them into a few first."
            )
        if len(names) > MAX_CLASSES:
            advice = _hint(names, in_file=True) or "Is it the right label column?"
            raise InputError(
                f"{where} has {len(names):,} different labels, and the limit is {MAX_CLASSES:,} classes. "
                f"{advice}"
            )
        if names.dtype == object and not isinstance(names[0], str):
            names = np.array(names.tolist())
        return cls(names.astype(labels.dtype) if labels.dtype.kind == "U" else names, codes)

    @property
    def strata(self) -> Array:
        return self.labels

    def vectors(self, codes: Array) -> Array:
        return (codes[:, None] == np.arange(self.width)) - 1 / self.width

    def _joined(self, new: list[str]) -> Array:
        if self.names.dtype == bool:
            raise InputError(f"The classes are True and False, so none can be added: {new}.")
        if self.names.dtype.kind in "iuf":
            numbers = to_numbers(np.array(new))
            if np.isnan(numbers).any() or (numbers.astype(self.names.dtype) != numbers).any():
                raise InputError(
                    f"The classes are numbers like {self.written[0]}, so a new one must be too: {new}."
                )
            return np.r_[self.names, numbers.astype(self.names.dtype)]
        return np.r_[self.names, new] if self.names.dtype.kind == "U" else super()._joined(new)

    def hints(self, *, in_file: bool) -> list[str]:
        """For a user who has not said that these are classes."""
        hint = _hint(self.names, in_file=in_file)
        return [f"The labels count as {len(self.names):,} unordered classes. {hint}"] if hint else []


@dataclass(frozen=True)
class Tags(Targets):
    """A name is a row's tags in ascending order, joined."""

    task = "tags"
    tags: Array  # the source's in ascending order, and then those that only answers have
    as_matrix: bool = False  # the caller gave a column for each tag, and wants the same back

    @classmethod
    def of(cls, labels: Array, where: str) -> Self:
        if as_matrix := labels.ndim == 2:
            if not np.isin(labels, (0, 1)).all():
                raise InputError(
                    f"A matrix of tags holds only 0 and 1, but that of {where} has other values."
                )
            tags, rows = (
                np.arange(labels.shape[1]),
                [[str(at) for at in np.flatnonzero(own)] for own in labels],
            )
        else:
            rows = list(map(split_tags, labels))
            tags = np.array(sorted(set(chain.from_iterable(rows))), object)
        codes, names = pd.factorize(np.array(list(map(join_tags, rows)), object), sort=True)
        if len(names) < 2:
            raise InputError(
                f"Every row of {where} has the same tags, or none, so there is nothing to learn."
            )
        if len(tags) > MAX_CLASSES:
            raise InputError(
                f"{where} has {len(tags):,} different tags, and the limit is {MAX_CLASSES:,}. Is it the "
                f"right label column, with {TAG_SEPARATOR!r} between a row's tags?"
            )
        return cls(names, codes, tags, as_matrix)

    @classmethod
    def from_file(cls, cells: Array) -> Array:
        """Among cells of tags, a blank one means none."""
        is_blank = pd.isna(cells)
        return cells if is_blank.all() else np.where(is_blank, "", cells)

    @classmethod
    def is_labelled(cls, labels: Array) -> Array:
        return ~pd.isna(labels).reshape(len(labels), -1).any(axis=1)

    @classmethod
    def reconciled(cls, files: Sequence[tuple[str, Array]]) -> tuple[list[Array], list[str]]:
        cells = [pd.unique(labels[~pd.isna(labels)]) for _, labels in files]
        tags = [np.array([tag for cell in own for tag in split_tags(cell)], object) for own in cells]
        spellings, notes = reconcile([(name, own) for (name, _), own in zip(files, tags, strict=True)])
        return [
            respelled(labels, {cell: join_tags(map(spelling.__getitem__, split_tags(cell))) for cell in own})
            for (_, labels), own, spelling in zip(files, cells, spellings, strict=True)
        ], notes

    @property
    def outputs(self) -> Array:
        return self.tags

    def including(self, labels: Iterable[str]) -> Self:
        wider, known = super().including(labels), set(map(str, self.tags))
        tags = (tag for name in wider.names[len(self.names) :] for tag in split_tags(name))
        new = [tag for tag in dict.fromkeys(tags) if tag not in known]
        return replace(wider, tags=np.array([*self.tags.tolist(), *new], object)) if new else wider

    @cached_property
    def _has(self) -> Array:
        places = {str(tag): at for at, tag in enumerate(self.tags)}
        has = np.zeros((len(self.names), self.width), bool)
        for row, name in zip(has, self.names, strict=True):
            row[[places[tag] for tag in split_tags(name)]] = True
        return has

    def values(self, codes: Array) -> Array:
        return self._has[codes]

    def shown(self, codes: Array) -> Array:
        return tag_lists(self.tags, self.values(codes))

    def afresh(self) -> Self:
        return self if self.as_matrix else super().afresh()

    def notes(self) -> list[str]:
        notes, untagged = super().notes(), int(np.sum(~self._has[self.labels].any(axis=1)))
        if 2 * untagged > len(self.labels):
            notes.append(
                f"{untagged:,} of {len(self.labels):,} source rows have no tag, and teach that none applies. "
                "Remove any that nobody has read."
            )
        joined = [tag for tag in map(str, self.tags) if "," in tag or "|" in tag]
        if 4 * len(joined) > self.width:
            notes.append(
                f"{joined[0]!r} counts as one tag. Put {TAG_SEPARATOR!r} between the tags in a cell."
            )
        return notes


@dataclass(frozen=True)
class Numbers(Targets):
    task = "number"

    @classmethod
    def of(cls, labels: Array, where: str) -> Self:
        numbers = to_numbers(labels)
        if np.isnan(numbers).any():
            raise InputError(
                f"{where} has the label {labels.tolist()[np.isnan(numbers).argmax()]!r}. {NOT_A_NUMBER}"
            )
        names, codes = np.unique(numbers, return_inverse=True)
        if len(names) < 2:
            found = f"only one value, {names[0]:g}" if len(names) else "no labelled row"
            raise InputError(f"{where} has {found}. At least two different numbers are needed.")
        return cls(names, codes)

    @classmethod
    def is_labelled(cls, labels: Array) -> Array:
        has_cell = is_labelled(labels)
        return (
            has_cell & ~np.array(list(map(is_placeholder, labels)), bool)
            if labels.dtype == object
            else has_cell
        )

    @classmethod
    def reconciled(cls, files: Sequence[tuple[str, Array]]) -> tuple[list[Array], list[str]]:
        for name, labels in files:  # while the file is known
            if len(wrong := labels[cls.is_labelled(labels) & np.isnan(to_numbers(labels))]):
                raise InputError(f"{name} has the label {wrong[0]!r}. {NOT_A_NUMBER}")
        return [labels for _, labels in files], []

    @property
    def outputs(self) -> Array:
        return np.zeros(0, object)

    @property
    def width(self) -> int:
        return 1

    @cached_property
    def written(self) -> list[str]:
        return list(map(number_text, self.names.tolist()))

    def _joined(self, new: list[str]) -> Array:
        return np.r_[self.names, list(map(float, new))]

    def values(self, codes: Array) -> Array:
        return self.names[codes]


TASKS: dict[str, type[Targets]] = {kind.task: kind for kind in (Classes, Tags, Numbers)}
NOT_A_NUMBER = "That is not a number: write them like -1234.5, with a decimal point and no units."


def is_labelled(labels: Array) -> Array:
    """A missing value or blank text is no label."""
    if labels.dtype.kind not in "OU":
        return ~pd.isna(labels)
    blank = [isinstance(label, str) and not label.strip() for label in labels.tolist()]
    return ~pd.isna(labels) & ~np.array(blank, bool)


def split_tags(label: Any) -> list[str]:
    """Of a cell or a list."""
    if isinstance(label, str) or not isinstance(label, Iterable):
        label = [label]
    tags = (tag.strip() for own in label if own is not None for tag in str(own).split(TAG_SEPARATOR))
    return [tag for tag in tags if tag and tag != NO_TAGS]


def join_tags(tags: Iterable[object]) -> str:
    return TAG_SEPARATOR.join(sorted(set(map(str, tags))))


def tag_lists(tags: Array, has: Array) -> Array:
    return np.fromiter((tags[row].tolist() for row in has), object, len(has))


def to_numbers(labels: Array) -> Array:
    """NaN for whatever is not a number that can be squared."""
    numbers = np.array(pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce"), np.float64)
    return np.where(np.abs(numbers) < LARGEST_NUMBER, numbers, math.nan)


def number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def codes_of(targets: Targets, size: int, labels: dict[int, str]) -> Array:
    """For each of so many rows, the position of its written label, or UNKNOWN."""
    codes = np.full(size, UNKNOWN)
    codes[list(labels)] = [targets.codes[label] for label in labels.values()]
    return codes


def labels_by_row(written: Sequence[str], codes: Array) -> dict[int, str]:
    """The reverse of `codes_of`."""
    return {int(row): written[codes[row]] for row in np.flatnonzero(codes != UNKNOWN)}


def _name_notes(names: Array) -> list[str]:
    notes, seen = [], dict[str, str]()
    for name in map(str, names):
        if is_placeholder(name):
            notes.append(f"{name!r} counts as a label. If it marks rows that have none, use `missing_label`.")
        # Two names that differ only in letter case, or in how an accent is encoded.
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
            return [*notes, f"The labels {other!a} and {name!a} look alike, but count as two."]
    return notes


def _hint(names: Array, *, in_file: bool) -> str | None:
    """In Python, whole numbers are the usual way to name classes."""
    parts = Counter(tag for name in names if isinstance(name, str) for tag in set(split_tags(name)))
    for name in names:
        if (
            isinstance(name, str)
            and TAG_SEPARATOR in name
            and any(parts[tag] > 1 for tag in split_tags(name))
        ):
            return f"Some, such as {name!r}, look like several tags. For those, use {AS_TAGS}."
    written = names[[not is_placeholder(name) for name in names]]
    if _look_continuous(names) or (in_file and len(written) > 2 and not np.isnan(to_numbers(written)).any()):
        return f"They look like ratings or measurements. To predict numbers, use {AS_NUMBERS}."
    return None


def _look_continuous(names: Array) -> bool:
    if len(names) <= MOST_FRACTIONAL_CLASSES:
        return False
    numbers = to_numbers(names)
    return bool(not np.isnan(numbers).any() and (numbers % 1 != 0).any())
