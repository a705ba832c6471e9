"""From a row's features to its scores, and from those to a class, tags or a number."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from tfr_dist.evaluation.guesses import ClassGuesses, NumberGuesses, TagGuesses
from tfr_dist.numerics.arrays import Array, squared_distances

ROWS_AT_ONCE = 1024
# The fall in the mean of a row's scores at which it begins to count as unlike every class, and does fully.
UNLIKE_RAMP = (0.25, 0.75)
# The chance that such a row belongs to none of them.
UNLIKE_CHANCE = 0.5
EVEN_ROWS = 2


class ClassHead:
    def scores(self, features: Array) -> Array:
        raise NotImplementedError

    def probabilities(self, scores: Array) -> Array:
        raise NotImplementedError

    def guess(self, scores: Array, outputs: Array) -> ClassGuesses:
        return ClassGuesses(outputs, self.probabilities(scores), is_calibrated=False)


@dataclass(frozen=True)
class LargestScore(ClassHead):
    """The features are class scores already."""

    bias: Array
    temperature: float
    # Scores sum to zero, which leaves their mean free to carry how unlike every class a row is.
    reads_mean: bool = False
    is_calibrated: bool = True  # whether anything says that its probabilities hold on the target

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

    def scores_of_shares(self, probabilities: Array) -> Array:
        """Those that give the mean of these probabilities. A few rows leave it near equal shares."""
        logs = np.log(probabilities.sum(axis=0) + EVEN_ROWS / probabilities.shape[1])
        return self.temperature * (logs - logs.mean())

    def _unlike(self, scores: Array) -> Array:
        return np.interp(-scores.mean(axis=1), UNLIKE_RAMP, (0, 1))

    def softened(self, factor: float) -> Self:
        return replace(self, temperature=self.temperature * factor)


@dataclass(frozen=True)
class TagThreshold:
    """A row has each tag whose score reaches the threshold."""

    midpoint: float  # the score at which a tag is as likely as not
    temperature: float
    threshold: float
    at_least_one: bool  # as in every row of the source
    as_matrix: bool = False

    def scores(self, features: Array) -> Array:
        return features

    def probabilities(self, scores: Array) -> Array:
        return expit((scores - self.midpoint) / self.temperature)

    def guess(self, scores: Array, outputs: Array) -> TagGuesses:
        chosen = scores >= self.threshold
        if self.at_least_one:
            chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return TagGuesses(outputs, self.probabilities(scores), chosen, self.as_matrix)

    def softened(self, factor: float) -> Self:
        return replace(self, temperature=self.temperature * factor)


@dataclass(frozen=True)
class MedianCurve:
    """A score is a row's mean. Its number is the median of source rows with such a score, which errs less."""

    knots: Array  # scores, in ascending order
    medians: Array
    errors: Array  # their mean size at each knot
    ends: tuple[float, float]  # of the scale, or infinite
    tolerance: float
    span: tuple[float, float]  # of the source's numbers

    def scores(self, features: Array) -> Array:
        return features

    def guess(self, scores: Array, outputs: Array) -> NumberGuesses:
        scores = scores[:, 0]
        beyond = scores - np.clip(scores, self.knots[0], self.knots[-1])
        values = np.clip(np.interp(scores, self.knots, self.medians) + beyond, *self.ends)
        return NumberGuesses(
            values, np.interp(scores, self.knots, self.errors), self.tolerance, self.ends, self.span
        )

    def softened(self, factor: float) -> Self:
        return replace(self, errors=self.errors * factor)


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


# Their scores are fitted to the labels by least squares, so answers can correct them.
ScoreHead = LargestScore | TagThreshold | MedianCurve
Head = ScoreHead | NearestRow | Margins
