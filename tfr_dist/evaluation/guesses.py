"""What a model says of some rows: a class, tags or a number for each, and how sure it is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tfr_dist.data.targets import NO_TAGS, join_tags, tag_lists
from tfr_dist.evaluation.review import rows_to_check
from tfr_dist.evaluation.scores import NumberScorer, Scorer, TagScorer
from tfr_dist.numerics.arrays import Array, margins

TINY = 1e-300
# The chance that a number lies between its `low` and its `high`.
RANGE_CHANCE = 0.8


class Guesses(ABC):
    """`values` are positions among the classes, a row of flags for the tags, or numbers."""

    outputs: Array  # the classes or the tags
    values: Array
    is_calibrated: bool = True  # whether their confidence supports an estimate

    def __len__(self) -> int:
        return len(self.values)

    @abstractmethod
    def __getitem__(self, rows: Any) -> Self: ...

    @abstractmethod
    def answered(self, rows: Array, values: Array) -> Self:
        """These rows are certain of these values."""

    @abstractmethod
    def chance_of(self, values: Array) -> Array:
        """That each row would be right with its value."""

    @abstractmethod
    def matches(self, values: Array) -> Array:
        """Whether each row is right, if these are the truth."""

    @abstractmethod
    def shown(self, values: Array) -> Array:
        """For a caller in Python."""

    @abstractmethod
    def expected(self) -> Array:
        """Each row's probabilities, or its number."""

    @abstractmethod
    def scorer(self) -> Scorer | TagScorer | NumberScorer: ...

    @abstractmethod
    def shares(self, values: Array) -> dict[str, float]:
        """Of the rows, by class or tag."""

    @cached_property
    def confidence(self) -> Array:
        return self.chance_of(self.values)

    @property
    def labels(self) -> Array:
        return self.shown(self.values)

    def columns(self) -> dict[str, Array]:
        """Those that follow the confidence in a table."""
        return {f"p_{name}": own for name, own in zip(self.outputs.tolist(), self.expected().T, strict=True)}

    def differs(self, values: Array) -> Array:
        """Whether these would be another prediction for each row."""
        return ~self.matches(values)

    def cells(self, values: Array) -> Array:
        """As a table holds them."""
        return self.shown(values)

    def brief(self, values: Array) -> Array:
        """For a person to read."""
        return self.cells(values)

    def log_likelihood(self, values: Array) -> float:
        return float(np.log(np.maximum(self.chance_of(values), TINY)).sum())

    def widened(self, outputs: Array) -> Self:
        """With further classes or tags, which no row has."""
        return self

    def translated(self, values: Array, outputs: Array) -> Array:
        """Values from when there were those classes or tags."""
        return values

    def _places(self, outputs: Array) -> Array:
        return np.asarray(pd.Index(self.outputs.astype(str)).get_indexer(outputs.astype(str)))

    def to_check(self, scores: Array, eligible: Array) -> Array:
        return rows_to_check(self._groups(), self.confidence, eligible)

    @abstractmethod
    def _groups(self) -> Array:
        """They take turns among the rows to check."""

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(map(str, self.outputs), values.tolist(), strict=True))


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
        return Scorer(self.outputs)

    def shares(self, values: Array) -> dict[str, float]:
        return self._by_name(np.bincount(values, minlength=len(self.outputs)) / max(1, len(values)))

    def widened(self, outputs: Array) -> Self:
        return replace(self, outputs=outputs, probabilities=_padded(self.probabilities, len(outputs)))

    def translated(self, values: Array, outputs: Array) -> Array:
        return self._places(outputs)[values]

    def to_check(self, scores: Array, eligible: Array) -> Array:
        return rows_to_check(self._groups(), margins(scores), eligible, self.unlike)

    def _groups(self) -> Array:
        return self.values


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

    def expected(self) -> Array:
        return self.probabilities

    def scorer(self) -> TagScorer:
        return TagScorer(self.outputs)

    def shares(self, values: Array) -> dict[str, float]:
        return self._by_name(values.sum(axis=0) / max(1, len(values)))

    def widened(self, outputs: Array) -> Self:
        probabilities, values = (_padded(own, len(outputs)) for own in (self.probabilities, self.values))
        return replace(self, outputs=outputs, probabilities=probabilities, values=values)

    def translated(self, values: Array, outputs: Array) -> Array:
        # A tag that is gone lands in the last column, which is dropped.
        wider = np.zeros((len(values), len(self.outputs) + 1), bool)
        wider[:, self._places(outputs)] = values
        return wider[:, :-1]

    def _groups(self) -> Array:
        return np.abs(self.probabilities - 0.5).argmin(axis=1)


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

    def scorer(self) -> NumberScorer:
        return NumberScorer(self.tolerance)

    def shares(self, values: Array) -> dict[str, float]:
        return {}

    def _groups(self) -> Array:
        return np.floor(self.values / self.tolerance)


def _padded(matrix: Array, width: int) -> Array:
    return np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])))
