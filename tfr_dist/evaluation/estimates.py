"""How good the delivered labels are, from a random audit. docs/method.md, "Estimates", has the reasoning."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv

from tfr_dist.evaluation.guesses import ClassGuesses, Guesses, NumberGuesses, TagGuesses
from tfr_dist.numerics.arrays import Array, centred

TAIL = 0.025  # on either side of an interval
# A class that the audit has hardly met would otherwise seem to be known exactly.
UNSEEN_ERRORS = 0.5
DRAWS = 1000
# The most errors give the lowest accuracy.
REVERSED = [0, 2, 1]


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


Estimate = dict[str, float | None]


@dataclass(frozen=True)
class Audit:
    guesses: Guesses  # at every target row, by a model that has not seen the row's own answer
    answers: Array  # in the form of the guesses' values; of no account on a row without one
    is_answered: Array
    rows: Array = field(default_factory=lambda: np.zeros(0, int))  # a random sample; some may lack an answer

    @cached_property
    def is_wrong(self) -> Array:
        """As far as is known."""
        return self.is_answered & ~self.guesses.matches(self.answers)

    @cached_property
    def blank(self) -> Array:
        return self.rows[~self.is_answered[self.rows]]

    @cached_property
    def filled(self) -> Array:
        return self.rows[self.is_answered[self.rows]]

    def summary(self) -> dict[str, int]:
        return {"rows": len(self.filled), "blank": len(self.blank), "not_counted": 0}

    def estimates(self) -> dict[str, Any]:
        """Without an audit, the values are the model's own guesses and have no bounds."""
        guesses, size = self.guesses, len(self.answers)
        wrong = self._counted(
            np.ones((size, 1), bool), self.is_wrong[:, None], 1 - guesses.confidence[:, None]
        )
        found: dict[str, Any] = {"accuracy": self._worded(1 - wrong[REVERSED, 0] / size)}
        if isinstance(guesses, NumberGuesses):
            return found | self._of_numbers(guesses)
        assert isinstance(guesses, ClassGuesses | TagGuesses)
        given, true = (_flags(own, len(guesses.outputs)) for own in (guesses.values, self.answers))
        true = true & self.is_answered[:, None]
        found |= self._by_output(guesses, given, true)
        return found | (
            {"micro_f1": self._micro_f1(guesses, true)} if isinstance(guesses, TagGuesses) else {}
        )

    def _worded(self, values: Array) -> Estimate:
        value, low, high = (None if np.isnan(each) else float(each) for each in values)
        return {"value": value} | (
            {"low": low, "high": high} if len(self.filled) else {"low": None, "high": None}
        )

    def _counted(self, among: Array, is_error: Array, chances: Array) -> Array:
        """For each column, the errors among its unanswered rows: a value, a low and a high.

        Errors on answered rows have been mended.
        """
        unread = among[~self.is_answered]
        expected = np.einsum("ij,ij->j", unread, chances[~self.is_answered])
        if not len(self.filled):
            return np.tile(expected, (3, 1))
        is_error = is_error & among & self.is_answered[:, None]
        size, filled, blank, hits, mended = (
            own.sum(axis=0)
            for own in (among, among[self.filled], among[self.blank], is_error[self.filled], is_error)
        )
        if among.shape[1] == 1:
            value = size * hits / filled - mended
        else:
            # An audit hardly meets a rare class, so the model's expectation is only corrected by it.
            value = (
                expected * (hits + 1) / (np.einsum("ij,ij->j", among[self.filled], chances[self.filled]) + 1)
            )
        # A blank row may have been the hard one, so each bound assumes the worst of it.
        low = size - most_hits(filled + blank - hits, filled + blank, size, TAIL) - mended
        high = most_hits(hits + blank, filled + blank, size, TAIL) - mended
        return np.clip([np.clip(value, low, high), low, high], 0, unread.sum(axis=0))

    def _by_output(self, guesses: ClassGuesses | TagGuesses, given: Array, true: Array) -> dict[str, Any]:
        chances = guesses.probabilities
        wrong, missed = self._counted(given, ~true, 1 - chances), self._counted(~given, true, chances)
        delivered = true.sum(axis=0) + given[~self.is_answered].sum(axis=0)
        right = delivered - wrong[REVERSED]
        with np.errstate(invalid="ignore"):
            recall = right / (right + missed[REVERSED])
            # With no row given the class, it has none of its rows, however few those are.
            recall[1:] = np.where(np.isnan(recall[1:]), [[0], [1]], recall[1:])
            shares = self._shares(chances, true, sum_to_one=isinstance(guesses, ClassGuesses))
            by_output = {"shares": shares, "precision": right / delivered, "recall": recall}
        return {
            measure: {
                str(name): self._worded(own) for name, own in zip(guesses.outputs, values.T, strict=True)
            }
            for measure, values in by_output.items()
        }

    def _shares(self, probabilities: Array, true: Array, *, sum_to_one: bool) -> Array:
        """Prediction-powered inference: the model's mean, less its bias on the audit, as far as it helps."""
        size = len(true)
        least = true.sum(axis=0) / size
        most = least + np.mean(~self.is_answered)
        if not (count := len(self.filled)):
            return np.tile(least + probabilities[~self.is_answered].sum(axis=0) / size, (3, 1))
        truth, chances = true[self.filled].astype(float), probabilities[self.filled]
        trust = _trust(truth, chances)
        residuals = truth - trust * chances
        unread = np.maximum(trust * probabilities.mean(axis=0) + residuals.mean(axis=0) - least, 0)
        value = np.minimum(
            least + unread * ((1 - least.sum()) / (unread.sum() or 1) if sum_to_one else 1), most
        )
        variance = (np.square(centred(residuals)).sum(axis=0) + UNSEEN_ERRORS) / count**2 * (1 - count / size)
        # Korn and Graubard: Clopper and Pearson's bounds, for as many plain rows as would give this variance.
        rows = np.maximum(value * (1 - value) / np.maximum(variance, 1e-12), count)
        hits, misses = np.maximum([value * rows, (1 - value) * rows], 1e-9)
        low, high = betaincinv(hits, misses + 1, TAIL), betaincinv(hits + 1, misses, 1 - TAIL)
        unknown = len(self.blank) / len(self.rows)
        return np.clip([value, low * (1 - unknown), high * (1 - unknown) + unknown], least, most)

    def _micro_f1(self, guesses: TagGuesses, true: Array) -> Estimate:
        """1 - (wrong + missed) / (given + true), each counted in tags."""
        given, chances = guesses.values, guesses.probabilities
        wrong, missed = (
            self._total(seen.sum(axis=1), expected.sum(axis=1), possible=(0, 1))
            for seen, expected in ((given & ~true, given * (1 - chances)), (~given & true, ~given * chances))
        )
        errors = self._total(
            (given != true).sum(axis=1), np.abs(given - chances).sum(axis=1), possible=(0, 1)
        )
        both = 2 * (true.sum() + given[~self.is_answered].sum()) - max(wrong[0], 0) + max(missed[0], 0)
        return self._worded(np.clip(1 - errors[REVERSED] / (both or 1), 0, 1))

    def _of_numbers(self, guesses: NumberGuesses) -> dict[str, Estimate]:
        size, values, unread = len(self.answers), guesses.values, ~self.is_answered
        low, high = guesses.span
        errors = self._total(
            np.abs(values - self.answers), guesses.errors, (0, np.maximum(high - values, values - low).max())
        )
        trust = _trust(self.answers[self.filled], values[self.filled]) if len(self.filled) else 1
        usual = trust * values.mean()
        rest = self._total(self.answers - trust * values, np.zeros(size), (low - usual, high - usual))
        total = self.answers[self.is_answered].sum() + trust * values[unread].sum() + rest
        return {
            "mean_absolute_error": self._worded(np.maximum(errors, 0) / size),
            "mean": self._worded(total / size),
        }

    def _total(self, seen: Array, expected: Array, possible: tuple[float, float]) -> Array:
        """Over the unanswered rows, of something that is `seen` on answered ones: a value, a low and a high.

        Clopper and Pearson's bounds are those of a Bayesian bootstrap with one more row, of the worst kind.
        These are too: that row is as extreme as any that was seen or is `possible`. Each blank adds one.
        """
        size, count = len(seen), len(self.filled)
        if not count or self.is_answered.all():
            return np.full(3, expected[~self.is_answered].sum())
        sample, random = seen[self.filled].astype(float), np.random.default_rng(0)
        weights, extra = (
            random.exponential(size=(DRAWS, count)),
            random.gamma(1 + len(self.blank), size=DRAWS),
        )
        low, high = (
            np.quantile((weights @ sample + extra * extreme) / (weights.sum(axis=1) + extra), tail)
            for extreme, tail in (
                (min(sample.min(), possible[0]), TAIL),
                (max(sample.max(), possible[1]), 1 - TAIL),
            )
        )
        mean = sample.mean()
        means = mean + (np.array([mean, low, high]) - mean) * np.sqrt(1 - count / size)
        return np.asarray(size * means - seen[self.is_answered].sum())


def _flags(values: Array, width: int) -> Array:
    return values if values.ndim == 2 else values[:, None] == np.arange(width)


def _trust(truth: Array, guessed: Array) -> float:
    """The weight on the model that leaves the least variance."""
    spread = np.square(centred(guessed)).sum()
    return float(np.clip(np.vdot(centred(truth), centred(guessed)) / (spread or 1), 0, 1))
