"""How good the delivered labels are, from a random audit. See docs/explanation/audits.md."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from tfr_dist.evaluation.bounds import highest_mean, most_hits
from tfr_dist.evaluation.evidence import Evidence, with_picked
from tfr_dist.evaluation.guesses import ClassGuesses, Guesses, NumberGuesses, TagGuesses
from tfr_dist.numerics.arrays import Array, centred

# Figures come in threes: a value, a low and a high. The most errors give the lowest accuracy.
REVERSED = [0, 2, 1]
SIDES = np.array([[0], [-1], [1]])
F1_GRID = np.linspace(0, 1, 21)

Estimate = dict[str, float | None]
Range = tuple[Array | float, Array | float]


class Audit(Evidence):
    @classmethod
    def of_fit(cls, guesses: Guesses, is_checked: Array) -> Self:
        doubted = with_picked(guesses, is_checked, guesses.values, is_checked)
        return cls(doubted, guesses.values, np.zeros_like(is_checked), picked=int(is_checked.sum()))

    def estimates(self) -> dict[str, Any]:
        """Without an audit, the values are the model's own guesses and have no bounds."""
        guesses, size, replaced = self.guesses, len(self.answers), self.is_replaced.sum()
        wrong = self._counted(
            np.ones((size, 1), bool),
            self.is_wrong[:, None],
            1 - guesses.confidence[:, None],
            replaced,
            replaced,
        )
        found: dict[str, Any] = {"accuracy": self._worded(1 - wrong[REVERSED, 0] / size)}
        if isinstance(guesses, NumberGuesses):
            return found | self._of_numbers(guesses)
        assert isinstance(guesses, ClassGuesses | TagGuesses)
        given, true, now = (
            _flags(own, len(guesses.outputs)) for own in (guesses.values, self.answers, self.labels)
        )
        true = true & self.is_answered[:, None]
        delivered = true.sum(axis=0) + now[~self.is_answered].sum(axis=0)
        lost, gained = (own.sum(axis=0) for own in _changes(given[self.is_replaced], now[self.is_replaced]))
        found |= self._by_output(guesses, given, true, delivered, lost, gained)
        if isinstance(guesses, TagGuesses):
            found["micro_f1"] = self._micro_f1(guesses, true, delivered.sum(), (lost + gained).sum())
        return found

    def _worded(self, figures: Array) -> Estimate:
        value, low, high = (None if np.isnan(each) else float(each) for each in figures)
        return {"value": value if self.has_values else None} | (
            {"low": low, "high": high} if len(self.filled) else {"low": None, "high": None}
        )

    @cached_property
    def _valued(self) -> Array:
        return self.fair if len(self.fair) else self.filled

    def _counted(self, among: Array, is_error: Array, chances: Array, lost: Array, gained: Array) -> Array:
        """For each column, the errors among its unanswered rows. Those on answered rows have been mended.

        Replaced labels have taken the `lost` rows from it, and brought it the `gained`.
        """
        unread = among[~self.is_answered]
        expected = np.einsum("ij,ij->j", unread, chances[~self.is_answered])
        if not len(self.filled):
            return np.tile(expected, (3, 1))
        rows, tail, valued = self.checkpoint.rows, self.checkpoint.risk / 2, self._valued
        among = among & self.is_eligible[:, None]
        is_error = is_error & among & self.is_answered[:, None]
        size, sampled, blank, hits, mended, met, seen = (
            own.sum(axis=0)
            for own in (
                among,
                among[rows],
                among[rows[~self.is_answered[rows]]],
                is_error[rows],
                is_error,
                among[valued],
                is_error[valued],
            )
        )
        value = size * seen / np.maximum(met, 1) - mended
        # A blank row may have been the hard one, so each bound assumes the worst of it.
        low = size - most_hits(sampled - hits, sampled, size, tail) - mended
        high = most_hits(hits + blank, sampled, size, tail) - mended
        low, high = np.minimum(low, value) - lost, np.maximum(high, value) + gained
        if among.shape[1] > 1:
            # An audit hardly meets a rare class, so the model's expectation is only corrected by it.
            value = expected * (seen + 1) / (np.einsum("ij,ij->j", among[valued], chances[valued]) + 1)
        return np.clip([np.clip(value, low, high), low, high], 0, unread.sum(axis=0) - lost + gained)

    @cached_property
    def _met(self) -> Array:
        """The checkpoint's rows, and then every other eligible one that has its answer."""
        rows = self.checkpoint.rows
        return np.r_[rows, np.setdiff1d(np.flatnonzero(self.is_answered & self.is_eligible), rows)]

    def _total(self, seen: Array, if_blank: Range, if_unseen: Range) -> Array:
        """Over the unanswered rows, of the columns that are `seen` on the rows met.

        The ranges are those of each such row, should it be blank, and of any row that was not met.
        """
        size, count, is_known = (
            int(self.is_eligible.sum()),
            len(self.checkpoint.rows),
            self.is_answered[self._met],
        )
        mean = seen[np.isin(self._met, self._valued)].mean(axis=0)
        low, high = (
            side
            * highest_mean(
                side * np.where(is_known[:, None], seen, blank)[:count],
                side * unseen,
                size,
                self.checkpoint.risk / 2,
            )
            for side, blank, unseen in zip((-1, 1), if_blank, if_unseen, strict=True)
        )
        totals = size * np.array([mean, np.minimum(low, mean), np.maximum(high, mean)])
        return np.asarray((totals - seen[is_known].sum(axis=0)) * (not self.is_answered.all()))

    def _by_output(
        self,
        guesses: ClassGuesses | TagGuesses,
        given: Array,
        true: Array,
        delivered: Array,
        lost: Array,
        gained: Array,
    ) -> dict[str, Any]:
        chances = guesses.probabilities
        right = delivered - self._counted(given, ~true, 1 - chances, lost, gained)[REVERSED]
        missed = self._counted(~given, true, chances, gained, lost)
        with np.errstate(invalid="ignore"):
            recall = right / (right + missed[REVERSED])
            # With no row given the class, it has none of its rows, however few those are.
            recall[1:] = np.where(np.isnan(recall[1:]), [[0], [1]], recall[1:])
            shares = self._shares(chances, true, sum_to_one=isinstance(guesses, ClassGuesses))
            by_output = {"shares": shares, "precision": right / delivered, "recall": recall}
        # The guesses may have further classes, of picked answers that an audit has since corrected.
        names = (guesses if self.delivered is None else self.delivered).outputs
        return {
            measure: {str(name): self._worded(own) for name, own in zip(names, figures.T, strict=False)}
            for measure, figures in by_output.items()
        }

    def _shares(self, chances: Array, true: Array, *, sum_to_one: bool) -> Array:
        """Prediction-powered inference: the model's total, less its bias on the audit, as far as it helps."""
        unread = np.sum(~self.is_answered)
        counts = np.tile(chances[~self.is_answered].sum(axis=0), (3, 1))
        if len(self.filled):
            trust = _trust(true[self._valued].astype(float), chances[self._valued])
            guessed, unseen = (
                trust * chances[self._met],
                (-trust * chances.max(0), 1 - trust * chances.min(0)),
            )
            bias = self._total(true[self._met] - guessed, (-guessed, 1 - guessed), unseen)
            counts = np.clip(trust * counts + bias, 0, unread)
            if sum_to_one:
                counts[0] *= unread / (counts[0].sum() or 1)
                counts[1:] = counts.min(axis=0), counts.max(axis=0)
        return np.asarray((true.sum(axis=0) + counts) / len(true))

    def _micro_f1(self, guesses: TagGuesses, true: Array, delivered: int, replaced: int) -> Estimate:
        """It is at least f if (2 - f) wrong + f missed <= 2 (1 - f) delivered, each counted in tags."""

        def weighed(wrong: Array, missed: Array) -> Array:
            return np.asarray(np.multiply.outer(wrong, 2 - F1_GRID) + np.multiply.outer(missed, F1_GRID))

        given, chances, unread = guesses.values, guesses.probabilities, ~self.is_answered
        if len(self.filled):
            met, sizes = self._met, np.maximum(given.sum(axis=1), true.sum(axis=1))
            seen = weighed(*(own.sum(axis=1) for own in _changes(given[met], true[met])))
            # At worst, a row's tags are all wrong and as many are missing as any row has.
            worst = weighed(given[met].sum(axis=1), np.full(len(met), max(sizes.max(), 1)))
            errors = (
                self._total(seen, (0, worst), (0, 2 * np.maximum(sizes, 1).mean())) + SIDES * 2 * replaced
            )
        else:
            expected = (given * (1 - chances))[unread].sum(), (~given * chances)[unread].sum()
            errors = np.tile(weighed(*expected), (3, 1))
        excess = np.maximum.accumulate(np.maximum(errors, 0) - 2 * (1 - F1_GRID) * delivered, axis=1)
        return self._worded(np.array([np.interp(0, own, F1_GRID) for own in excess[REVERSED]]))

    def _of_numbers(self, guesses: NumberGuesses) -> dict[str, Estimate]:
        values, unread, known = guesses.values, ~self.is_answered, self.answers[self.is_answered]
        errors, total = np.full((3, 1), guesses.errors[unread].sum()), np.full((3, 1), values[unread].sum())
        if len(self.filled):
            low, high = min(guesses.span[0], known.min()), max(guesses.span[1], known.max())
            truth, guessed = self.answers[self._met, None], values[self._met, None]
            furthest = np.maximum(high - values, values - low)
            errors = self._total(np.abs(truth - guessed), (0, furthest[self._met, None]), (0, furthest.max()))
            errors += SIDES * np.abs(self.labels - values)[unread].sum()
            trust = _trust(self.answers[self._valued], values[self._valued])
            total = trust * total + self._total(
                truth - trust * guessed,
                (low - trust * guessed, high - trust * guessed),
                (low - trust * values.max(), high - trust * values.min()),
            )
        return {
            "mean_absolute_error": self._worded(np.maximum(errors[:, 0], 0) / len(values)),
            "mean": self._worded((known.sum() + total[:, 0]) / len(values)),
        }


def _flags(values: Array, width: int) -> Array:
    return values if values.ndim == 2 else values[:, None] == np.arange(width)


def _changes(before: Array, after: Array) -> tuple[Array, Array]:
    return before & ~after, ~before & after


def _trust(truth: Array, guessed: Array) -> float:
    """The weight on the model that leaves the least variance."""
    spread = np.square(centred(guessed)).sum()
    return float(np.clip(np.vdot(centred(truth), centred(guessed)) / (spread or 1), 0, 1))
