"""Tasks with target rows that the fit does not see."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from pipelines.datasets import Matrix
from pipelines.plain import vectorizer
from pipelines.tasks import Rows, Task


@dataclass(frozen=True)
class Split:
    task: Task  # its target is the part that the fit sees
    size: int  # of that part, in the experiment's own unit
    test: Rows
    test_labels: np.ndarray

    def plain_error(self, nearest: str, metric: str) -> float:
        """Of 1-NN from the rows of the "source" or the "target", in percent."""
        task = self.task
        rows, labels = (
            (task.source, task.source_labels) if nearest == "source" else (task.target, task.target_labels)
        )
        if task.is_text:
            encode = vectorizer(task.ngrams).fit([*task.source, *task.target]).transform
            return self.error(encode(rows), labels, encode(self.test), metric)
        return self.error(rows, labels, self.test, metric)

    def error(self, known: Matrix, labels: np.ndarray, test: Matrix, metric: str = "euclidean") -> float:
        return 100 * (
            1 - float(KNeighborsClassifier(1, metric=metric).fit(known, labels).score(test, self.test_labels))
        )
