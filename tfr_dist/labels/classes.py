"""One class for each row."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from tfr_dist.data.table import TAG_SEPARATOR
from tfr_dist.errors import InputError
from tfr_dist.labels.base import (
    MAX_CLASSES,
    MOST_FRACTIONAL_CLASSES,
    Guesses,
    Head,
    ScoreHead,
    Scorer,
    Targets,
    is_labelled,
    padded,
    rows_to_check,
    to_numbers,
)
from tfr_dist.labels.spelling import finder, is_placeholder
from tfr_dist.labels.tags import split_tags
from tfr_dist.numerics.arrays import UNKNOWN, Array, centred, margins, squared_distances

AS_TAGS, AS_NUMBERS = "`task='tags'`", "`task='number'`"
COLLAPSE_SHARE = 0.97
# A share in the target, as a part of that in the source.
LOPSIDED, VANISHED = 0.25, 0.05
ROWS_AT_ONCE = 1024
# The fall in the mean of a row's scores at which it begins to count as unlike every class, and does fully.
UNLIKE_RAMP = (0.25, 0.75)
# The chance that such a row belongs to none of them.
UNLIKE_CHANCE = 0.5
EVEN_ROWS = 2
NEW_CLASS_LOGIT = -2.0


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

    @classmethod
    def restored(cls, names: Array, labels: Array, outputs: Array) -> Self:
        return cls(outputs, labels)

    @property
    def n_unknowns(self) -> int:
        """Class scores sum to zero."""
        return self.width - 1

    @property
    def strata(self) -> Array:
        return self.labels

    def vectors(self, codes: Array) -> Array:
        return (codes[:, None] == np.arange(self.width)) - 1 / self.width

    def scorer(self) -> Scorer:
        return ClassScorer(self.outputs)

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
        hint = _hint(self.names, in_file=in_file)
        return [f"The labels count as {len(self.names):,} unordered classes. {hint}"] if hint else []


def _hint(names: Array, *, in_file: bool) -> str | None:
    """In Python, whole numbers are the usual way to name classes."""
    if joined := [name for name in names if isinstance(name, str) and TAG_SEPARATOR in name]:
        parts = Counter(tag for name in names for tag in set(split_tags(name)))
        if found := [name for name in joined if any(parts[tag] > 1 for tag in split_tags(name))]:
            return f"Some, such as {found[0]!r}, look like several tags. For those, use {AS_TAGS}."
    if angled := [name for name in names if isinstance(name, str) and re.fullmatch(r"(<[^<>]+>){2,}", name)]:
        return f"Some, such as {angled[0]!r}, look like several tags. For those, use {AS_TAGS}."
    written = names[[not is_placeholder(name) for name in names]]
    if _look_continuous(names) or (in_file and len(written) > 2 and not np.isnan(to_numbers(written)).any()):
        return f"They look like ratings or measurements. To predict numbers, use {AS_NUMBERS}."
    return None


def _look_continuous(names: Array) -> bool:
    if len(names) <= MOST_FRACTIONAL_CLASSES:
        return False
    numbers = to_numbers(names)
    return bool(not np.isnan(numbers).any() and (numbers % 1 != 0).any())


@dataclass(frozen=True)
class ClassGuesses(Guesses):
    outputs: Array
    probabilities: Array
    unlike: Array | None = None  # from 0 to 1, how unlike every class each row is
    is_calibrated: bool = True

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return self.probabilities.argmax(axis=1)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, probabilities=self.probabilities[rows], unlike=None)

    def answered(self, rows: Array, values: Array) -> Self:
        probabilities = self.probabilities.copy()
        probabilities[rows] = values[:, None] == np.arange(len(self.outputs))
        return replace(self, probabilities=probabilities)

    def chance_of(self, values: Array) -> Array:
        return self.probabilities[np.arange(len(values)), values]

    def matches(self, values: Array) -> Array:
        return np.asarray(self.values == values)

    def shown(self, values: Array) -> Array:
        return self.outputs[values]

    def expected(self) -> Array:
        return self.probabilities

    def scorer(self) -> Scorer:
        return ClassScorer(self.outputs)

    def shares(self, values: Array) -> dict[str, float]:
        return self._by_name(np.bincount(values, minlength=len(self.outputs)) / max(1, len(values)))

    def share_notes(self, source: Array, advice: str) -> list[str]:
        names = self.outputs.tolist()
        found, usual = (np.bincount(own, minlength=len(names)) / len(own) for own in (self.values, source))
        if has_collapsed(found, usual):
            return [
                f"The class {names[found.argmax()]!r} takes {found.max():.1%} of the target. Unless you "
                f"expect that, the fit has collapsed: {advice}."
            ]
        # A class that is small in the source, or a small target, can miss out by chance.
        is_expected = (usual >= 0.5 / len(names)) & (VANISHED * usual * len(self) >= 1)
        if not len(lost := np.flatnonzero(is_expected & (found < VANISHED * usual))):
            return []
        label = lost[usual[lost].argmax()]
        return [
            f"The class {names[label]!r} has {usual[label]:.0%} of the source, but gets {found[label]:.1%} "
            f"of the target. Unless you expect that, the fit has missed it: {advice}."
        ]

    def criteria(self) -> dict[str, float]:
        chances = self.probabilities
        return super().criteria() | {
            "information": float(entr(chances.mean(axis=0)).sum() - entr(chances).sum(axis=1).mean()),
            "largest_share": max(self.shares(self.values).values()),
        }

    def widened(self, outputs: Array) -> Self:
        return replace(self, outputs=outputs, probabilities=padded(self.probabilities, len(outputs)))

    def translated(self, values: Array, outputs: Array) -> Array:
        return self._places(outputs)[values]

    def to_check(self, scores: Array, eligible: Array) -> Array:
        return rows_to_check(self._groups(), margins(scores), eligible, self.unlike)

    def _groups(self) -> Array:
        return self.values


def has_collapsed(found: Array, usual: Array) -> bool:
    """Whether one class takes nearly all of the target, though not of the source. Both are shares."""
    largest = found.argmax()
    return bool(found[largest] >= COLLAPSE_SHARE and 1 - found[largest] < LOPSIDED * (1 - usual[largest]))


class ClassHead(Head):
    kind = Classes

    def guess(self, scores: Array, outputs: Array) -> ClassGuesses:
        return ClassGuesses(outputs, self.probabilities(scores), is_calibrated=False)


@dataclass(frozen=True)
class LargestScore(ClassHead, ScoreHead):
    """The features are class scores already."""

    bias: Array
    temperature: float
    # Scores sum to zero, which leaves their mean free to carry how unlike every class a row is.
    reads_mean: bool = False
    is_calibrated: bool = True  # whether anything says that its probabilities hold on the target
    other: int = UNKNOWN  # the class, if any, of the rows whose best score is under a threshold

    def scores(self, features: Array) -> Array:
        return features + self.bias

    def probabilities(self, scores: Array) -> Array:
        probabilities = softmax(scores / self.temperature, axis=1)
        if not self.reads_mean:
            return probabilities
        doubt = UNLIKE_CHANCE * self._unlike(scores)[:, None]
        return (1 - doubt) * probabilities + doubt / scores.shape[1]

    def guess(self, scores: Array, outputs: Array) -> ClassGuesses:
        unlike = self._unlike(scores) if self.reads_mean else None
        return ClassGuesses(outputs, self.probabilities(scores), unlike, is_calibrated=self.is_calibrated)

    def transformed(self, features: Array) -> Array:
        return features - features.mean(axis=1, keepdims=True) if self.reads_mean else features

    def features_of_empty(self, others: Guesses) -> Array:
        """Nothing is known of it, so its probabilities are the shares. A few rows leave those near equal."""
        logs = np.log(others.expected().sum(axis=0) + EVEN_ROWS / len(self.bias))
        return centred(self.temperature * logs - self.bias)

    def _unlike(self, scores: Array) -> Array:
        return np.interp(-scores.mean(axis=1), UNLIKE_RAMP, (0, 1))

    def joined(self, features: Array, weight: Array, other: Self, theirs: Array) -> Array:
        wanted = weight * self.scores(features) + other.scores(theirs) * self.temperature / other.temperature
        change = wanted - self.scores(features)
        return features + change - change.mean(axis=1, keepdims=True)

    def softened(self, factor: float) -> Self:
        return replace(self, temperature=self.temperature * factor)

    @property
    def unit(self) -> float:
        return self.temperature

    def lean(self, scores: Array) -> Array:
        return np.eye(scores.shape[1])[scores.argmax(axis=1)] - 1 / scores.shape[1]

    def widened(self, old: int, width: int) -> tuple[Self, Array, Array]:
        """Each new score lies under the mean of the others, and the mean of all stays."""
        _, matrix, shift = super().widened(old, width)
        matrix[:, old:], shift[old:] = 1 / old, NEW_CLASS_LOGIT * self.temperature
        return replace(self, bias=self.bias @ matrix), matrix, centred(shift)


@dataclass(frozen=True)
class NearestRow(ClassHead):
    """1-NN. A class's score is minus the squared distance to its nearest labelled row."""

    rows: Array  # grouped by class
    starts: Array  # where each class begins

    @classmethod
    def of(cls, rows: Array, labels: Array) -> "NearestRow":
        order = np.argsort(labels, kind="stable")
        return cls(rows[order], np.searchsorted(labels[order], np.arange(labels.max() + 1)))

    def scores(self, features: Array) -> Array:
        scores = np.empty((len(features), len(self.starts)))
        for at in range(0, len(features), ROWS_AT_ONCE):
            distances = squared_distances(features[at : at + ROWS_AT_ONCE], self.rows, np.float64)
            scores[at : at + ROWS_AT_ONCE] = -np.minimum.reduceat(distances, self.starts, axis=1)
        return scores

    def probabilities(self, scores: Array) -> Array:
        """In inverse proportion to the squared distances."""
        return softmax(-np.log(np.maximum(-scores, 1e-300)), axis=1)


@dataclass(frozen=True)
class Margins(ClassHead):
    """An SVM's outputs: one for each class, or with two classes one that is positive for the second."""

    def scores(self, features: Array) -> Array:
        return features * np.array([-0.5, 0.5]) if features.shape[1] == 1 else features

    def probabilities(self, scores: Array) -> Array:
        return softmax(scores, axis=1)


class ClassScorer:
    """True labels that are none of the classes all count as one more."""

    measure = "accuracy"

    def __init__(self, classes: Array) -> None:
        self._classes, self._names = pd.Index(classes, dtype=object), pd.Index(map(str, classes))
        self._place = finder(self._names)
        self._counts: Counter[tuple[int, int]] = Counter()
        self._foreign_example: object = None

    def add(self, labels: Array, predicted: Array) -> Self:
        """`predicted` holds positions among the classes. A row without a label is left out."""
        labelled = is_labelled(labels)
        given = pd.Index(labels[labelled], dtype=object)
        truth = self._classes.get_indexer(given)
        # A file's labels are text, whatever type the classes have.
        truth[truth == UNKNOWN] = self._names.get_indexer(given[truth == UNKNOWN].map(str))
        truth[truth == UNKNOWN] = [self._place(own) for own in given[truth == UNKNOWN]]
        if self._foreign_example is None:
            self._foreign_example = next(iter(given[truth == UNKNOWN]), None)
        self._counts.update(zip(truth.tolist(), predicted[labelled].tolist(), strict=True))
        return self

    @property
    def rows(self) -> int:
        """0 if no label is a class, as in a test file whose labels are all -1."""
        return self._counts.total() if self.foreign_rows < self._counts.total() else 0

    @property
    def foreign_rows(self) -> int:
        return sum(count for (true, _), count in self._counts.items() if true == UNKNOWN)

    @property
    def accuracy(self) -> float:
        return (
            sum(count for (true, given), count in self._counts.items() if true == given)
            / self._counts.total()
        )

    def scores(self) -> dict[str, Any]:
        from sklearn.metrics import f1_score, recall_score  # slow to import, and most targets have no labels

        pairs, counts = zip(*sorted(self._counts.items()), strict=True)
        truth, predicted = np.array(pairs).T
        # Without the zeros, which would be most of a million cells for a thousand classes.
        confusion: dict[str, dict[str, int]] = {}
        for (true, given), count in zip(pairs, counts, strict=True):
            if true != UNKNOWN:
                confusion.setdefault(self._names[true], {})[self._names[given]] = count
        macro = {"y_true": truth, "y_pred": predicted, "sample_weight": counts, "average": "macro"}
        # There is one entry for each pair of classes, which scikit-learn takes for a sign of regression.
        with catch_warnings(action="ignore", category=UserWarning):
            return {
                "accuracy": self.accuracy,
                "balanced_accuracy": float(recall_score(**macro, labels=np.unique(truth))),
                "macro_f1": float(f1_score(**macro)),
                "confusion": confusion,
            }

    def notes(self, rows: str) -> list[str]:
        """`rows` says which were scored."""
        if not self.foreign_rows:
            return []
        if not self.rows:
            return [
                f"{rows} have labels, such as {self._foreign_example!r}, but none is a class of the source. "
                "They are taken for placeholders, and nothing is scored."
            ]
        return [
            f"{rows} whose label is no class of the source, such as {self._foreign_example!r}: "
            f"{self.foreign_rows:,}. They count as wrong in the accuracy."
        ]
