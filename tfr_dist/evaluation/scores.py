"""The one scorer: predictions against true labels."""

from collections import Counter
from typing import Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd

from tfr_dist.data.targets import is_labelled
from tfr_dist.numerics.arrays import UNKNOWN, Array


class Scorer:
    """Takes rows a batch at a time. True labels that are none of the classes all count as one more."""

    def __init__(self, classes: Array) -> None:
        self._classes, self._names = pd.Index(classes, dtype=object), pd.Index(map(str, classes))
        self._counts: Counter[tuple[int, int]] = Counter()
        self._foreign_example: object = None

    def add(self, labels: Array, predicted: Array) -> Self:
        """`predicted` holds positions among the classes. A row without a label is left out."""
        labelled = is_labelled(labels)
        given = pd.Index(labels[labelled], dtype=object)
        truth = self._classes.get_indexer(given)
        # A file's labels are text, whatever type the classes have.
        truth[truth == UNKNOWN] = self._names.get_indexer(given[truth == UNKNOWN].map(str))
        if self._foreign_example is None:
            self._foreign_example = next(iter(given[truth == UNKNOWN]), None)
        self._counts.update(zip(truth.tolist(), predicted[labelled].tolist(), strict=True))
        return self

    @property
    def rows(self) -> int:
        return self._counts.total()

    @property
    def foreign_rows(self) -> int:
        return sum(count for (true, _), count in self._counts.items() if true == UNKNOWN)

    @property
    def accuracy(self) -> float:
        return sum(count for (true, given), count in self._counts.items() if true == given) / self.rows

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
        return [
            f"{rows} whose label is no class of the source, such as {self._foreign_example!r}: "
            f"{self.foreign_rows:,}. They count as wrong in the accuracy."
        ]
