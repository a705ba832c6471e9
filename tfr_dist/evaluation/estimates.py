"""How good the delivered labels are, from a random audit. docs/method.md, "Estimates", has the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv

from tfr_dist.numerics.arrays import UNKNOWN, Array, centred

TAIL = 0.025  # on either side of an interval
# A class that the audit has hardly met would otherwise seem to be known exactly.
UNSEEN_ERRORS = 0.5


def most_hits(hits: Array, sampled: Array, size: Array, tail: float) -> Array:
    """The exact upper bound on the hits in a population, given those in a sample without replacement."""
    from scipy.stats import hypergeom  # slow to import, and most runs have no audit

    low, high = np.array(hits), size - (sampled - hits)
    while (low < high).any():
        middle = (low + high + 1) // 2
        is_possible = (sampled == 0) | (hypergeom.cdf(hits, size, middle, sampled) > tail)
        low, high = (
            np.where(is_possible, middle, low),
            np.where(is_possible, high, np.maximum(low, middle - 1)),
        )
    return low


@dataclass(frozen=True)
class Audit:
    probabilities: Array  # of every target row, by a model that has not seen the row's own answer
    answers: Array  # each row's class, or UNKNOWN
    rows: Array = field(default_factory=lambda: np.zeros(0, int))  # a random sample; some may lack an answer

    @cached_property
    def guesses(self) -> Array:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def is_answered(self) -> Array:
        return self.answers != UNKNOWN

    @cached_property
    def blank(self) -> Array:
        return self.rows[~self.is_answered[self.rows]]

    @cached_property
    def filled(self) -> Array:
        return self.rows[self.is_answered[self.rows]]

    def summary(self) -> dict[str, int]:
        return {"rows": len(self.filled), "blank": len(self.blank), "not_counted": 0}

    def estimates(self, names: Sequence[str]) -> dict[str, Any]:
        """Without an audit, the values are the model's own guesses and have no bounds."""
        size, known = len(self.answers), self._by_class(self.answers[self.is_answered])
        unread = self._by_class(self.guesses[~self.is_answered])
        wrong, wrong_by_class, missed = (
            self._counted_errors() if len(self.filled) else self._expected_errors()
        )
        right = known + unread - wrong_by_class[[0, 2, 1]]
        with np.errstate(invalid="ignore"):
            recall = right / (right + missed[[0, 2, 1]])
            # With no row given the class, it has none of its rows, however few those are.
            recall[1:] = np.where(np.isnan(recall[1:]), [[0], [1]], recall[1:])
            by_class = {"shares": self._shares(), "precision": right / (known + unread), "recall": recall}
        return {"accuracy": self._worded(1 - wrong[[0, 2, 1]] / size)} | {
            measure: {name: self._worded(own) for name, own in zip(names, values.T, strict=True)}
            for measure, values in by_class.items()
        }

    def _worded(self, values: Array) -> dict[str, float | None]:
        value, low, high = (None if np.isnan(each) else float(each) for each in values)
        return {"value": value} | (
            {"low": low, "high": high} if len(self.filled) else {"low": None, "high": None}
        )

    def _by_class(self, labels: Array) -> Array:
        return np.bincount(labels, minlength=self.probabilities.shape[1])

    def _expected_errors(self) -> tuple[Array, Array, Array]:
        """Among unanswered rows: in all, by the class given, and by the true class. Each three times over."""
        chances, guesses = self.probabilities[~self.is_answered], self.guesses[~self.is_answered]
        right = np.bincount(guesses, chances.max(axis=1), chances.shape[1])
        wrong, missed = self._by_class(guesses) - right, np.maximum(chances.sum(axis=0) - right, 0)
        return np.full(3, wrong.sum()), np.tile(wrong, (3, 1)), np.tile(missed, (3, 1))

    def _counted_errors(self) -> tuple[Array, Array, Array]:
        """The same counts, each as a value, a low and a high. Errors on answered rows have been mended."""
        is_wrong = self.is_answered & (self.guesses != self.answers)
        seen = self.filled[is_wrong[self.filled]]
        given = np.array(
            [
                self._by_class(self.guesses[rows])
                for rows in (self.filled, self.blank, slice(None), ~self.is_answered)
            ]
        )
        anywhere = given.sum(axis=1, keepdims=True)
        # A column for all rows, then one for the rows given each class, then one for those not given it.
        filled, blank, size, unread = np.hstack([anywhere, given, anywhere - given])
        hits, mended = (
            np.r_[len(rows), self._by_class(self.guesses[rows]), self._by_class(self.answers[rows])]
            for rows in (seen, np.flatnonzero(is_wrong))
        )
        expected = np.hstack([own[0] for own in self._expected_errors()])
        value = np.where(filled, size * hits / np.maximum(filled, 1) - mended, expected)
        # A blank row may have been the hard one, so each bound assumes the worst of it.
        low = size - most_hits(filled + blank - hits, filled + blank, size, TAIL) - mended
        high = most_hits(hits + blank, filled + blank, size, TAIL) - mended
        counts = np.clip([value, np.minimum(low, value), np.maximum(high, value)], 0, unread)
        return counts[:, 0], *np.split(counts[:, 1:], 2, axis=1)  # type: ignore[return-value]

    def _shares(self) -> Array:
        """Prediction-powered inference: the model's mean, less its bias on the audit, as far as it helps."""
        size, n_classes = self.probabilities.shape
        least = self._by_class(self.answers[self.is_answered]) / size
        most = least + np.mean(~self.is_answered)
        if not (count := len(self.filled)):
            return np.tile(least + self.probabilities[~self.is_answered].sum(axis=0) / size, (3, 1))
        truth, chances = np.eye(n_classes)[self.answers[self.filled]], self.probabilities[self.filled]
        spread = np.square(centred(chances)).sum()
        trust = np.clip(np.vdot(centred(truth), centred(chances)) / (spread or 1), 0, 1)
        residuals = truth - trust * chances
        unread = np.maximum(trust * self.probabilities.mean(axis=0) + residuals.mean(axis=0) - least, 0)
        value = least + unread * (1 - least.sum()) / (unread.sum() or 1)
        variance = (np.square(centred(residuals)).sum(axis=0) + UNSEEN_ERRORS) / count**2 * (1 - count / size)
        # Korn and Graubard: Clopper and Pearson's bounds, for as many plain rows as would give this variance.
        rows = np.maximum(value * (1 - value) / np.maximum(variance, 1e-12), count)
        hits, misses = np.maximum([value * rows, (1 - value) * rows], 1e-9)
        low, high = betaincinv(hits, misses + 1, TAIL), betaincinv(hits + 1, misses, 1 - TAIL)
        unknown = len(self.blank) / len(self.rows)
        return np.clip([value, low * (1 - unknown), high * (1 - unknown) + unknown], least, most)
