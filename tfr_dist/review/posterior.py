"""The most probable Gaussian process behind some rows' labels, for several subsets of the rows at once.

Arrays are outputs x subsets x rows, so that one product with the kernel serves them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tfr_dist.labels.base import ScoreHead
from tfr_dist.labels.classes import LargestScore
from tfr_dist.numerics.arrays import Array, margins

# Thousands of answers reach the first, by when further steps change few labels.
MOST_STEPS, LONGEST_STEP, TOLERANCE = 30, 3.0, 0.003
# A number that is off by more typical errors than this counts as off by only so many.
WILD_ERROR = 3.0
USUAL_LEAD = 1.5  # of a row's class over the next, in logits
TINY = 1e-30

Operator = Callable[[Array], Array]


@dataclass(frozen=True)
class Likelihood:
    """Huber's, for tags and numbers. It reads scores in the head's unit, as logits."""

    variance = 1.0  # of the prior
    is_scaled = False  # whether answers may change the scale of the model's own scores

    head: ScoreHead
    wrong: float = 0  # the chance that an answer is

    @staticmethod
    def of(head: ScoreHead, wrong: float = 0) -> "Likelihood":
        return (Softmax if isinstance(head, LargestScore) else Likelihood)(head, wrong)

    def logits(self, scores: Array) -> Array:
        return stacked(scores / self.head.unit)

    def truth(self, vectors: Array) -> Array:
        return self.logits(vectors)

    def expected(self, logits: Array) -> Array:
        return logits

    def sureness(self, scores: Array) -> float:
        """Of the model on these rows, where 1 is usual."""
        return 1

    def slope(self, logits: Array, truth: Array) -> tuple[Array, Operator]:
        """The gradient of the log, and a bound on each entry's part in its curvature along a step."""
        errors = truth - logits
        trust = WILD_ERROR / np.maximum(np.abs(errors), WILD_ERROR)
        return trust * errors, lambda step: trust * step**2

    def mode(self, kernel: Operator, logits: Array, truth: Array, subsets: Array | None = None) -> Array:
        """The coefficients, whose product with the kernel is what the process adds to the logits.

        By conjugate gradients in the kernel's metric. Each subset, a row of flags, takes its own steps and
        stops by itself, so no label outside it has any effect on it.
        """
        weights = np.ones((1, logits.shape[2]), np.float32) if subsets is None else subsets
        coefficients = direction = moved = last = np.zeros((len(logits), *weights.shape), np.float32)
        last_size, goes_on = np.ones((len(weights), 1), np.float32), np.ones((len(weights), 1), bool)
        enough = TOLERANCE**2 * weights.sum(axis=1, keepdims=True)
        for _ in range(MOST_STEPS):
            slope, curvature = self.slope(logits, truth)
            residual = weights * slope - coefficients
            size = total(residual * (lifted := kernel(residual)))
            if not (goes_on := goes_on & (size > enough)).any():
                break
            kept = goes_on * np.maximum(size - total(last * lifted), 0) / np.maximum(last_size, TINY)
            direction, moved = residual + kept * direction, lifted + kept * moved
            length = total(residual * moved) / (total(direction * moved + weights * curvature(moved)) + TINY)
            # Newton's step overshoots from where the model is sure, as the likelihood is flat there.
            longest = LONGEST_STEP / (np.abs(weights * moved).max(axis=(0, 2))[:, None] + TINY)
            length = goes_on * np.clip(length, -longest, longest)
            coefficients, logits = coefficients + length * direction, logits + length * moved
            last, last_size = residual, size
        return coefficients


class Softmax(Likelihood):
    """For classes."""

    variance, is_scaled = 10.0, True

    def truth(self, vectors: Array) -> Array:
        return stacked(vectors > 0)

    def expected(self, logits: Array) -> Array:
        return softmax(logits, axis=0)

    def sureness(self, scores: Array) -> float:
        return float(margins(scores).mean()) / self.head.unit / USUAL_LEAD or 1

    def slope(self, logits: Array, truth: Array) -> tuple[Array, Operator]:
        expected = self.expected(logits)
        right = (1 - self.wrong) * (expected * truth).sum(axis=0) + TINY
        trust = right / (right + self.wrong / len(logits))
        return trust * (
            truth - expected
        ), lambda step: trust * expected * (step - (expected * step).sum(axis=0)) ** 2


class Noisy(Softmax):
    """For opinions. A row's truth is the log of the factor by which they raise each class's odds."""

    def truth(self, vectors: Array) -> Array:
        return stacked(vectors)

    def mode(self, kernel: Operator, logits: Array, truth: Array, subsets: Array | None = None) -> Array:
        """Towards what each row's opinions make of it, and no further, however many rows agree."""
        return super().mode(kernel, logits, self.expected(logits + truth), subsets)


def stacked(rows: Array) -> Array:
    """From rows x outputs."""
    return np.ascontiguousarray(rows.T[:, None], np.float32)


def summed(values: Array) -> Array:
    """Over the rows."""
    return values.sum(axis=2, keepdims=True)


def total(values: Array) -> Array:
    """Over the outputs and the rows."""
    return values.sum(axis=(0, 2))[:, None]


def times(matrix: Array) -> Operator:
    matrix = matrix.astype(np.float32)
    return lambda values: (values.reshape(-1, len(matrix)) @ matrix).reshape(values.shape)
