"""Predictions against true labels. Each scorer takes rows a batch at a time."""

from collections import Counter
from typing import Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd

from tfr_dist.data.spelling import finder
from tfr_dist.data.targets import Numbers, Tags, Targets, is_labelled, split_tags, to_numbers
from tfr_dist.numerics.arrays import UNKNOWN, Array


class Scorer:
    """True labels that are none of the classes all count as one more."""

    measure = "accuracy"  # the one to compare models by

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
        for row, label in enumerate(labels):
            for tag in set(np.flatnonzero(label) if labels.ndim == 2 else split_tags(label)):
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


def scorer_for(targets: Targets) -> Scorer | TagScorer | NumberScorer:
    """With no model at hand. Numbers are then right only if they are exact."""
    if isinstance(targets, Numbers):
        return NumberScorer(0)
    return (TagScorer if isinstance(targets, Tags) else Scorer)(targets.outputs)
