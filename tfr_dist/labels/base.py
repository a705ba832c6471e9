"""What every kind of label has: the source's labels, a model's head, its guesses, and their scores."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.labels.spelling import finder, is_placeholder, reconcile, respelled, stands_for_none
from tfr_dist.numerics.arrays import UNKNOWN, Array

MAX_CLASSES = 1000
# Half stars from 0 to 10 are classes. More fractional values than that are probably measurements.
MOST_FRACTIONAL_CLASSES = 21
LARGEST_NUMBER = 1e100
TINY = 1e-300
# A picked label against the model's guess. It is just over a half, so that the label is the likeliest.
PICKED_WEIGHT = 0.501
MOST_TO_CHECK = 100
# Its multiples fill an interval evenly, however many of them are taken.
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Scorer(Protocol):
    """Predictions against true labels, a batch of rows at a time."""

    measure: str  # the one to compare models by

    @property
    def rows(self) -> int: ...

    def add(self, labels: Array, predicted: Array) -> Self: ...

    def scores(self) -> dict[str, Any]: ...

    def notes(self, rows: str) -> list[str]: ...


@dataclass(frozen=True)
class Targets:
    """A row's label is its position among the different labels, be those classes, sets of tags or numbers."""

    task: ClassVar[str]
    names: Array
    labels: Array  # of each labelled source row
    former: Mapping[str, Any] = field(default_factory=dict, kw_only=True)  # new names, by those they replaced

    @classmethod
    def of(cls, labels: Array, where: str) -> Self:
        raise NotImplementedError

    @classmethod
    def restored(cls, names: Array, labels: Array, outputs: Array) -> Self:
        """From a run folder, whose model has these outputs."""
        return cls(names, labels)

    @classmethod
    def from_file(cls, cells: Array) -> Array:
        """A file's labels as Python would give them."""
        return cells

    @classmethod
    def is_labelled(cls, labels: Array) -> Array:
        return is_labelled(labels)

    @classmethod
    def has_truth(cls, labels: Array, outputs: Array) -> Array:
        """Whether each row can be scored. A placeholder that is none of the outputs is no label."""
        if labels.ndim == 2:
            return cls.is_labelled(labels) & (labels >= 0).all(axis=1)
        find = finder(outputs)
        is_meant = [not stands_for_none(text) or find(text) != UNKNOWN for text in map(str, labels)]
        return cls.is_labelled(labels) & is_meant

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
    def n_unknowns(self) -> int:
        """How many scores of a row a fit must solve for."""
        return self.width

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

    def brief(self, codes: Array) -> Array:
        """As a sheet of answers has them."""
        return self.names[codes]

    def snapped(self, label: str) -> str:
        """The nearest label that the source could have."""
        return label

    def scorer(self) -> Scorer:
        """With no model at hand."""
        raise NotImplementedError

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

    def hints(self, *, in_file: bool) -> list[str]:
        """For a user who has not said what kind of label these are."""
        return []


class Guesses(ABC):
    """What a model says of some rows.

    `values` are positions among the classes, a row of flags for the tags, or numbers.
    """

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

    def doubted(self, is_picked: Array, labels: Array, is_told: Array) -> Self:
        """With picked labels in place of the model's own, and believed as much as the model is.

        A fit has no honest guess at a row whose label it was told, so the average guess stands in there.
        """
        sure = self.answered(is_picked, labels[is_picked])
        chances = np.where(is_told[:, None], self.expected().mean(axis=0), self.expected())
        chances[is_picked] += PICKED_WEIGHT * (sure.expected()[is_picked] - chances[is_picked])
        return replace(sure, probabilities=chances)  # type: ignore[type-var]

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
    def scorer(self) -> Scorer: ...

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

    def table(self, ids: pd.Series, is_empty: Array | None = None, is_auto: Array | None = None) -> pa.Table:
        """As predictions.csv has them."""
        cells = self.cells(self.values)
        # With no row, text would have no type.
        columns = {
            "id": pa.array(ids),
            "prediction": pa.array(cells, None if len(cells) or cells.dtype != object else pa.string()),
        }
        columns |= {"confidence": self.confidence} | self.columns()
        if is_empty is not None:
            columns["empty"] = is_empty
        if is_auto is not None:
            columns["route"] = np.where(is_auto, "auto", "review")
        return pa.table(columns)

    def brief_columns(self) -> dict[str, Array]:
        """For a person to read."""
        return {"prediction": self.brief(self.values), "confidence": self.confidence.round(3)}

    def attributes(self, outputs: Array) -> dict[str, Any]:
        """Those of an estimator whose target these are. It may lack outputs that only answers have."""
        shares = np.array([*self.shares(self.values).values()])[: len(outputs)]
        return {"classes_": outputs, "target_shares_": shares, "target_proba_": self.expected()}

    def spread(self, side: str, values: Array) -> dict[str, Any]:
        """The summary's entries on the labels of the "source", of the "target", or the "unadapted" ones."""
        return {f"{side}_shares": self.shares(values)}

    def compared(self, unadapted: Array) -> dict[str, Any]:
        """The summary's entries on these labels beside the unadapted ones. Each is a mean over the rows."""
        agreement = {"agreement": float(np.mean(~self.differs(unadapted)))}
        return self.spread("target", self.values) | self.spread("unadapted", unadapted) | agreement

    def share_notes(self, source: Array, advice: str) -> list[str]:
        """Warnings of shares that are far from those of the source, whose values these are."""
        return []

    def criteria(self) -> dict[str, float]:
        """By which a sweep can choose among models."""
        return {"confidence": float(self.confidence.mean())}

    @property
    def choices(self) -> list[str]:
        """What an answer can be."""
        return list(map(str, self.outputs))

    def contrast(self, scores: Array) -> tuple[Array, object]:
        """For one row: each score's weight in its lead over the next likeliest class or tag, and that one."""
        chosen = flags(self.values, len(self.outputs))[0, : len(scores)]
        direction = chosen.astype(float)
        if chosen.all():
            return direction, None
        direction[rival := np.where(chosen, -np.inf, scores).argmax()] = -1
        return direction, self.outputs.tolist()[rival]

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

    def renamed(self, outputs: Array) -> Self:
        """Only to spell values from when there were those classes or tags."""
        return replace(self, outputs=outputs)  # type: ignore[type-var]

    def translated(self, values: Array, outputs: Array) -> Array:
        """Values from when there were those classes or tags."""
        return values

    def _places(self, outputs: Array) -> Array:
        return np.asarray(pd.Index(map(str, self.outputs)).get_indexer([*map(str, outputs)]))

    def to_check(self, scores: Array, eligible: Array) -> Array:
        return rows_to_check(self._groups(), self.confidence, eligible)

    @abstractmethod
    def _groups(self) -> Array:
        """They take turns among the rows to check."""

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(map(str, self.outputs), values.tolist(), strict=True))


class Head(ABC):
    """From a row's features to its scores, and from those to a guess. Model files hold the subclasses."""

    kind: ClassVar[type[Targets]]

    def scores(self, features: Array) -> Array:
        return features

    @abstractmethod
    def guess(self, scores: Array, outputs: Array) -> Guesses: ...

    def probabilities(self, scores: Array) -> Array:
        raise NotImplementedError

    def transformed(self, features: Array) -> Array:
        """Without what only the head should read."""
        return features

    def truth_of(self, cells: Array) -> Array:
        """A file's labels, with which this model is scored."""
        return cells


class ScoreHead(Head):
    """Its scores are fitted to the labels by least squares, so answers can correct them."""

    reads_mean, other = False, UNKNOWN

    @property
    def unit(self) -> float:
        """The difference of scores that answers count as one logit."""
        return 1

    @abstractmethod
    def joined(self, features: Array, weight: Array, other: Self, theirs: Array) -> Array:
        """Features that say what another model's do, and add so much of what each of these says."""

    @abstractmethod
    def softened(self, factor: float) -> Self: ...

    @abstractmethod
    def lean(self, scores: Array) -> Array:
        """For each row, the direction in which its scores would grow surer of its present label."""

    def widened(self, old: int, width: int) -> tuple[Self, Array, Array]:
        """For further classes or tags, which no row has. With the matrix and shift that give their scores."""
        return self, np.eye(old, width), np.zeros(width)

    def features_of_empty(self, others: Guesses) -> Array | None:
        """Those of an empty document, if they follow from the guesses at the other documents."""
        return None


def is_labelled(labels: Array) -> Array:
    """A missing value or blank text is no label."""
    if labels.dtype.kind not in "OU":
        return ~pd.isna(labels)
    blank = [isinstance(label, str) and not label.strip() for label in labels.tolist()]
    return ~pd.isna(labels) & ~np.array(blank, bool)


def to_numbers(labels: Array) -> Array:
    """NaN for whatever is not a number that can be squared."""
    numbers = np.array(pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce"), np.float64)
    return np.where(np.abs(numbers) < LARGEST_NUMBER, numbers, math.nan)


def codes_of(targets: Targets, size: int, labels: dict[int, str]) -> Array:
    """For each of so many rows, the position of its written label, or UNKNOWN."""
    codes = np.full(size, UNKNOWN)
    codes[list(labels)] = [targets.codes[label] for label in labels.values()]
    return codes


def labels_by_row(written: Sequence[str], codes: Array) -> dict[int, str]:
    """The reverse of `codes_of`."""
    return {int(row): written[codes[row]] for row in np.flatnonzero(codes != UNKNOWN)}


def flags(values: Array, width: int) -> Array:
    """Classes or tags, with a column for each."""
    return values if values.ndim == 2 else values[:, None] == np.arange(width)


def padded(matrix: Array, width: int) -> Array:
    return np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])))


def rows_to_check(groups: Array, sureness: Array, eligible: Array, unlike: Array | None = None) -> Array:
    """The groups, such as predicted classes, take turns, so that a rare one is seen.

    Most picks are among the least sure. Some lie deeper, where a wrongly labelled cluster would hide. Rows
    that are `unlike` every class form a group of their own.
    """
    if unlike is not None:
        is_strange = unlike >= 0.5
        groups, sureness = np.where(is_strange, -1, groups), np.where(is_strange, -unlike, sureness)
    turns = np.full(len(groups), np.inf)
    for group in np.unique(groups[eligible]):
        rows = np.flatnonzero(eligible & (groups == group))
        rows = rows[np.argsort(sureness[rows], kind="stable")]
        depths = (np.arange(MOST_TO_CHECK) * GOLDEN_RATIO % 1) ** 3 * len(rows) / 2
        picks = list(dict.fromkeys([*depths.astype(int), *range(min(len(rows), MOST_TO_CHECK))]))
        turns[rows[picks]] = np.arange(len(picks))
    return np.argsort(turns, kind="stable")[: min(MOST_TO_CHECK, np.isfinite(turns).sum())]


def _name_notes(names: Array) -> list[str]:
    notes, seen = [], dict[str, str]()
    for name in map(str, names):
        if is_placeholder(name):
            notes.append(f"{name!r} counts as a label. If it marks rows that have none, use `missing_label`.")
        # Two names that differ only in letter case, or in how an accent is encoded.
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
            return [*notes, f"The labels {other!a} and {name!a} look alike, but count as two."]
    return notes
