"""Any number of tags for each row."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from tfr_dist.data.table import TAG_SEPARATOR
from tfr_dist.errors import InputError
from tfr_dist.labels.base import MAX_CLASSES, Guesses, ScoreHead, Scorer, Targets, padded
from tfr_dist.labels.spelling import finder, reconcile, respelled
from tfr_dist.numerics.arrays import UNKNOWN, Array

# The answer for a document that has no tag, since a blank cell is no answer.
NO_TAGS = "(none)"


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
    def restored(cls, names: Array, labels: Array, outputs: Array) -> Self:
        return cls(names.astype(object), labels, outputs)

    @classmethod
    def from_file(cls, cells: Array) -> Array:
        """Among cells of tags, a blank one means none."""
        is_blank = pd.isna(cells)
        return cells if is_blank.all() else np.where(is_blank, "", cells)

    @classmethod
    def is_labelled(cls, labels: Array) -> Array:
        return ~pd.isna(labels).any(axis=tuple(range(1, labels.ndim)))

    @classmethod
    def reconciled(cls, files: Sequence[tuple[str, Array]]) -> tuple[list[Array], list[str]]:
        cells = [pd.unique(labels[~pd.isna(labels)]) for _, labels in files]
        tags = [np.array([tag for cell in own for tag in split_tags(cell)], object) for own in cells]
        spellings, notes = reconcile([(name, own) for (name, _), own in zip(files, tags, strict=True)])
        return [
            respelled(labels, {cell: join_tags(map(spelling.__getitem__, split_tags(cell))) for cell in own})
            for (_, labels), own, spelling in zip(files, cells, spellings, strict=True)
        ], notes

    def in_columns(self, names: Sequence[str]) -> Self:
        """As a data frame of flags had them."""
        return replace(self, tags=np.array(names, object), as_matrix=True)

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

    def brief(self, codes: Array) -> Array:
        return np.where(self.names[codes] == "", NO_TAGS, self.names[codes])

    def scorer(self) -> Scorer:
        return TagScorer(self.outputs)

    def afresh(self) -> Self:
        return self if self.as_matrix else super().afresh()

    def notes(self) -> list[str]:
        notes, untagged = super().notes(), int(np.sum(~self._has[self.labels].any(axis=1)))
        if 2 * untagged > len(self.labels):
            notes.append(
                f"{untagged:,} of {len(self.labels):,} source rows have no tag, and count as examples "
                "without any. Remove any that nobody has read."
            )
        joined = [tag for tag in map(str, self.tags) if "," in tag or "|" in tag]
        if 4 * len(joined) > self.width:
            notes.append(
                f"{joined[0]!r} counts as one tag. Put {TAG_SEPARATOR!r} between the tags in a cell."
            )
        return notes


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


@dataclass(frozen=True)
class TagGuesses(Guesses):
    """A row is right if all its tags are, and none is missing."""

    outputs: Array
    probabilities: Array
    values: Array
    as_matrix: bool = False

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, probabilities=self.probabilities[rows], values=self.values[rows])

    def answered(self, rows: Array, values: Array) -> Self:
        probabilities, chosen = self.probabilities.copy(), self.values.copy()
        probabilities[rows] = chosen[rows] = values
        return replace(self, probabilities=probabilities, values=chosen)

    def chance_of(self, values: Array) -> Array:
        return np.where(values, self.probabilities, 1 - self.probabilities).prod(axis=1)

    def matches(self, values: Array) -> Array:
        return np.asarray((self.values == values).all(axis=1))

    def shown(self, values: Array) -> Array:
        return values.astype(int) if self.as_matrix else tag_lists(self.outputs, values)

    def cells(self, values: Array) -> Array:
        return np.array([join_tags(self.outputs[row]) for row in values], object)

    def brief(self, values: Array) -> Array:
        return np.array([cell or NO_TAGS for cell in self.cells(values)], object)

    @property
    def choices(self) -> list[str]:
        return [*super().choices, NO_TAGS]

    def expected(self) -> Array:
        return self.probabilities

    def scorer(self) -> Scorer:
        return TagScorer(self.outputs)

    def shares(self, values: Array) -> dict[str, float]:
        return self._by_name(values.sum(axis=0) / max(1, len(values)))

    def widened(self, outputs: Array) -> Self:
        probabilities, values = (padded(own, len(outputs)) for own in (self.probabilities, self.values))
        return replace(self, outputs=outputs, probabilities=probabilities, values=values)

    def translated(self, values: Array, outputs: Array) -> Array:
        # A tag that is gone lands in the last column, which is dropped.
        wider = np.zeros((len(values), len(self.outputs) + 1), bool)
        wider[:, self._places(outputs)] = values
        return wider[:, :-1]

    def _groups(self) -> Array:
        return np.abs(self.probabilities - 0.5).argmin(axis=1)


@dataclass(frozen=True)
class TagThreshold(ScoreHead):
    """A row has each tag whose score reaches the threshold."""

    kind = Tags
    midpoint: float  # the score at which a tag is as likely as not
    temperature: float
    threshold: float
    at_least_one: bool  # as in every row of the source
    as_matrix: bool = False

    def probabilities(self, scores: Array) -> Array:
        return expit((scores - self.midpoint) / self.temperature)

    def guess(self, scores: Array, outputs: Array) -> TagGuesses:
        chosen = scores >= self.threshold
        if self.at_least_one:
            chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return TagGuesses(outputs, self.probabilities(scores), chosen, self.as_matrix)

    def joined(self, features: Array, weight: Array, other: Self, theirs: Array) -> Array:
        """Most tags are far under even odds, so a sum would silence them all. This is a mean."""
        theirs = self.midpoint + (theirs - other.midpoint) * self.temperature / other.temperature
        return (weight * features + theirs) / (weight + 1)

    def softened(self, factor: float) -> Self:
        return replace(self, temperature=self.temperature * factor)

    def truth_of(self, cells: Array) -> Array:
        return cells if self.at_least_one else Tags.from_file(cells)

    def lean(self, scores: Array) -> Array:
        return (scores >= self.threshold).astype(float)

    def beliefs(self, scores: Array) -> Array:
        """The pseudo-labels of rows with these scores."""
        return self.probabilities(scores)

    def for_target(self, scores: Array) -> Self:
        """With the threshold that gives these rows the highest micro-F1, if the probabilities are right."""
        hits = np.cumsum(self.probabilities(np.sort(scores, axis=None)[::-1]))
        last = int(np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1])))
        # Tags that pass have at least half that F1 as their chance. A threshold on a score would flicker.
        chance = np.clip(hits[last] / (last + 1 + hits[-1]), 1e-6, 0.5)
        return replace(self, threshold=float(self.midpoint + self.temperature * logit(chance)))


class TagScorer:
    """A true tag that the model lacks counts as missed."""

    measure = "micro_f1"

    def __init__(self, tags: Array) -> None:
        self._names, self._place = list(map(str, tags)), finder(tags)
        self._hits, self._given, self._true = np.zeros((3, len(tags)), int)
        self._foreign: Counter[str] = Counter()
        self._rows = self._exact = self._untagged = 0

    def add(self, labels: Array, predicted: Array) -> Self:
        labelled = Tags.is_labelled(labels)
        labels, predicted = labels[labelled], predicted[labelled]
        truth, is_known = np.zeros(predicted.shape, bool), np.ones(len(labels), bool)
        by_column: dict[Any, str] = dict(enumerate(self._names))
        for row, label in enumerate(labels):
            tags = (
                (by_column.get(at, at) for at in np.flatnonzero(label))
                if labels.ndim == 2
                else split_tags(label)
            )
            for tag in set(tags):
                if (place := self._place(tag)) != UNKNOWN:
                    truth[row, place] = True
                else:
                    self._foreign[str(tag)] += 1
                    is_known[row] = False
        self._hits += (truth & predicted).sum(axis=0)
        self._given += predicted.sum(axis=0)
        self._true += truth.sum(axis=0)
        self._rows += len(labels)
        self._untagged += int(np.sum(~truth.any(axis=1) & is_known))
        self._exact += int(np.sum((truth == predicted).all(axis=1) & is_known))
        return self

    @property
    def rows(self) -> int:
        """0 if every tag is foreign."""
        return self._rows if self._true.any() or not self._foreign else 0

    def scores(self) -> dict[str, Any]:
        sizes = self._given + self._true
        by_tag = {self._names[at]: float(2 * self._hits[at] / sizes[at]) for at in np.flatnonzero(sizes)}
        total = int(sizes.sum()) + self._foreign.total()
        return {
            "accuracy": self._exact / self._rows,
            "micro_f1": 2 * int(self._hits.sum()) / total if total else 1.0,
            "macro_f1": sum(by_tag.values()) / (len(by_tag) + len(self._foreign)) if total else 1.0,
            "f1": by_tag,
        }

    def notes(self, rows: str) -> list[str]:
        notes = []
        if 2 * self._untagged > self._rows:
            notes.append(
                f"{rows} that have no tag, and are scored as needing none: {self._untagged:,} of "
                f"{self._rows:,}."
            )
        if not self._foreign:
            return notes
        effect = "They count as missed." if self.rows else "They have no others, so nothing is scored."
        return [
            *notes,
            f"{rows} have tags that the source lacks, such as {next(iter(self._foreign))!r}. {effect}",
        ]
