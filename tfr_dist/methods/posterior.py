"""The most probable Gaussian process behind some rows' labels, for several subsets of the rows at once.

Arrays are outputs x subsets x rows, so that one product with the kernel serves them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tfr_dist.methods.heads import LargestScore, MedianCurve, ScoreHead
from tfr_dist.numerics.arrays import Array

# Thousands of answers reach the first, by when further steps change few labels.
MOST_STEPS, LONGEST_STEP, TOLERANCE = 30, 3.0, 0.003
# A number that is off by more typical errors than this counts as off by only so many.
WILD_ERROR = 3.0
TINY = 1e-30

Operator = Callable[[Array], Array]


@dataclass(frozen=True)
class Likelihood:
    """The softmax for classes, and Huber's for tags and numbers. It reads scores in its `unit`, as logits."""

    head: ScoreHead
    wrong: float = 0  # the chance that an answer is

    @property
    def unit(self) -> float:
        if isinstance(self.head, MedianCurve):
            return float(self.head.errors.mean())
        return self.head.temperature if isinstance(self.head, LargestScore) else 1

    def logits(self, scores: Array) -> Array:
        return stacked(scores / self.unit)

    def expected(self, logits: Array) -> Array:
        return softmax(logits, axis=0) if isinstance(self.head, LargestScore) else logits

    def slope(self, logits: Array, truth: Array) -> tuple[Array, Operator]:
        """The gradient of the log, and a bound on each entry's part in its curvature along a step."""
        expected = self.expected(logits)
        errors = truth - expected
        if not isinstance(self.head, LargestScore):
            trust = WILD_ERROR / np.maximum(np.abs(errors), WILD_ERROR)
            return trust * errors, lambda step: trust * step**2
        right = (1 - self.wrong) * (expected * truth).sum(axis=0) + TINY
        trust = right / (right + self.wrong / len(logits))
        return trust * errors, lambda step: trust * expected * (step - (expected * step).sum(axis=0)) ** 2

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
