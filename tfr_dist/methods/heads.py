"""From a row's features to a score and a probability for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tfr_dist.numerics.arrays import Array, squared_distances

ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class LargestScore:
    """The features are class scores already."""

    bias: Array
    temperature: float

    def scores(self, features: Array) -> Array:
        return features + self.bias

    def probabilities(self, scores: Array) -> Array:
        return softmax(scores / self.temperature, axis=1)


@dataclass(frozen=True)
class NearestRow:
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
class Margins:
    """An SVM's outputs: one for each class, or with two classes one that is positive for the second."""

    def scores(self, features: Array) -> Array:
        return features * np.array([-0.5, 0.5]) if features.shape[1] == 1 else features

    def probabilities(self, scores: Array) -> Array:
        return softmax(scores, axis=1)


Head = LargestScore | NearestRow | Margins
