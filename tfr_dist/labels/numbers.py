"""A number for each row, such as a rating."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.labels.base import Guesses, ScoreHead, Scorer, Targets, is_labelled, to_numbers
from tfr_dist.labels.spelling import is_placeholder
from tfr_dist.numerics.arrays import Array

NOT_A_NUMBER = "That is not a number: write them like -1234.5, with a decimal point and no units."
# The chance that a number lies between its `low` and its `high`.
RANGE_CHANCE = 0.8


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
    def has_truth(cls, labels: Array, outputs: Array) -> Array:
        """-1 is a number like any other."""
        return cls.is_labelled(labels)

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

    def snapped(self, label: str) -> str:
        first, step = self._scale
        return number_text(float(first + round((Fraction(label) - first) / step) * step))

    @cached_property
    def _scale(self) -> tuple[Fraction, Fraction]:
        """A number, and the widest even step from it on which all lie, such as whole stars or halves."""
        first, *others = map(Fraction, self.written)
        gaps = [other - first for other in others]
        unit = math.lcm(*(gap.denominator for gap in gaps))
        return first, Fraction(math.gcd(*(int(gap * unit) for gap in gaps)), unit)

    def scorer(self) -> Scorer:
        """With no tolerance, a number is right only if it is exact."""
        return NumberScorer(0)


def number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


@dataclass(frozen=True)
class NumberGuesses(Guesses):
    """A row is right if it lies within `tolerance` of the truth. Errors follow Laplace's distribution."""

    values: Array
    errors: Array  # the mean size of each row's
    tolerance: float
    ends: tuple[float, float]  # of the scale
    span: tuple[float, float]  # of the source's numbers
    outputs = np.zeros(0, object)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows], errors=self.errors[rows])

    def answered(self, rows: Array, values: Array) -> Self:
        numbers, errors = self.values.copy(), self.errors.copy()
        numbers[rows], errors[rows] = values, 0
        return replace(self, values=numbers, errors=errors)

    def doubted(self, is_picked: Array, labels: Array, is_told: Array) -> Self:
        sure = self.answered(is_picked, labels[is_picked])
        doubts = np.where(is_told, self.errors.mean(), self.errors + np.abs(sure.values - self.values))
        return replace(sure, errors=np.where(is_picked, doubts / 2, self.errors))

    def chance_of(self, values: Array) -> Array:
        gaps, errors = np.abs(values - self.values), np.maximum(self.errors, 1e-9 * self.tolerance)
        near, far = (np.exp(-np.abs(gaps + side * self.tolerance) / errors) / 2 for side in (-1, 1))
        return np.where(gaps <= self.tolerance, 1 - near, near) - far

    def log_likelihood(self, values: Array) -> float:
        return -float(np.sum(np.abs(values - self.values) / self.errors + np.log(self.errors)))

    def matches(self, values: Array) -> Array:
        return np.asarray(np.abs(values - self.values) <= self.tolerance)

    def shown(self, values: Array) -> Array:
        return values

    def differs(self, values: Array) -> Array:
        return np.asarray(np.abs(values - self.values) > self.tolerance / 2)

    def brief(self, values: Array) -> Array:
        return values.round(max(0, 2 - int(np.floor(np.log10(self.tolerance)))))

    def columns(self) -> dict[str, Array]:
        reach = -np.log(1 - RANGE_CHANCE) * self.errors
        return {
            "low": np.minimum(self.values, np.maximum(self.values - reach, self.ends[0])),
            "high": np.maximum(self.values, np.minimum(self.values + reach, self.ends[1])),
        }

    def expected(self) -> Array:
        return self.values[:, None]

    def scorer(self) -> Scorer:
        return NumberScorer(self.tolerance)

    def shares(self, values: Array) -> dict[str, float]:
        return {}

    def attributes(self, outputs: Array) -> dict[str, Any]:
        return {"tolerance_": self.tolerance, "target_range_": np.column_stack([*self.columns().values()])}

    def spread(self, side: str, values: Array) -> dict[str, Any]:
        mean = {f"{side}_mean": float(values.mean()), "tolerance": self.tolerance}
        return super().spread(side, values) | mean

    def contrast(self, scores: Array) -> tuple[Array, object]:
        return np.ones(1), None

    def renamed(self, outputs: Array) -> Self:
        return self

    def _groups(self) -> Array:
        return np.floor(self.values / self.tolerance)


@dataclass(frozen=True)
class MedianCurve(ScoreHead):
    """A score is a row's mean. Its number is the median of source rows with such a score, which errs less."""

    kind = Numbers
    knots: Array  # scores, in ascending order
    medians: Array
    errors: Array  # their mean size at each knot
    ends: tuple[float, float]  # of the scale, or infinite
    tolerance: float
    span: tuple[float, float]  # of the source's numbers

    def guess(self, scores: Array, outputs: Array) -> NumberGuesses:
        scores = scores[:, 0]
        beyond = scores - np.clip(scores, self.knots[0], self.knots[-1])
        values = np.clip(np.interp(scores, self.knots, self.medians) + beyond, *self.ends)
        return NumberGuesses(
            values, np.interp(scores, self.knots, self.errors), self.tolerance, self.ends, self.span
        )

    def joined(self, features: Array, weight: Array, other: Self, theirs: Array) -> Array:
        return (weight * features + theirs) / (weight + 1)

    def softened(self, factor: float) -> Self:
        return replace(self, errors=self.errors * factor)

    @property
    def unit(self) -> float:
        return float(self.errors.mean())

    def lean(self, scores: Array) -> Array:
        return (scores - self.knots.mean()) / self.unit

    def beliefs(self, scores: Array) -> Array:
        """The pseudo-labels of rows with these scores."""
        return np.clip(scores, *self.ends)

    def for_target(self, scores: Array) -> Self:
        return self


class NumberScorer:
    measure = "mean_absolute_error"

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._sums, self.rows = tolerance, np.zeros(3), 0
        self._foreign_rows, self._foreign_example = 0, None

    def add(self, labels: Array, predicted: Array) -> Self:
        truth = to_numbers(labels)
        foreign = labels[is_labelled(labels) & np.isnan(truth)].tolist()
        self._foreign_rows += len(foreign)
        self._foreign_example = self._foreign_example or next(iter(foreign), None)
        errors = np.abs(predicted - truth)[~np.isnan(truth)]
        self._sums += np.sum(errors <= self._tolerance), errors.sum(), errors @ errors
        self.rows += len(errors)
        return self

    def scores(self) -> dict[str, Any]:
        right, absolute, squared = (self._sums / self.rows).tolist()
        return {"accuracy": right, "mean_absolute_error": absolute, "root_mean_squared_error": squared**0.5}

    def notes(self, rows: str) -> list[str]:
        if not self._foreign_rows:
            return []
        return [
            f"{rows} whose label is not a number, such as {self._foreign_example!r}: {self._foreign_rows:,}. "
            "They are not scored."
        ]
