"""A random sample of the target, and what it shows of the labels. See docs/explanation/audits.md."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln, ndtri

from tfr_dist.labels.base import Guesses, flags
from tfr_dist.labels.numbers import NumberGuesses
from tfr_dist.labels.tags import TagGuesses
from tfr_dist.numerics.arrays import UNKNOWN, Array, centred

# More picked answers than either of these decide too much of what the model believes.
MOST_PICKED_ROWS, MOST_PICKED_SHARE = 100, 0.1
# Figures come in threes: a value, a low and a high. The most errors give the lowest accuracy.
REVERSED = [0, 2, 1]
SIDES = np.array([[0], [-1], [1]])
F1_GRID = np.linspace(0, 1, 21)


Estimate = dict[str, float | None]
Range = tuple[Array | float, Array | float]

RISK = 0.05  # that an audit ever misleads
# Its shares at the planned size, at all the smaller checkpoints and at all the larger ones.
PLANNED, EARLIER, LATER = 0.68, 0.08, 0.24
LEAST_ROWS = 10


class Checkpoint(NamedTuple):
    rows: Array
    risk: float
    width: float  # roughly, of the accuracy's interval


@dataclass(frozen=True)
class Evidence:
    guesses: Guesses  # each row's label, and how sure it is, as they would be without the row's own answer
    answers: Array  # in the form of the guesses' values; of no account on a row without one
    is_answered: Array  # by the user, when we asked. A picked answer is only a label among the guesses
    rows: Array = field(default_factory=lambda: np.zeros(0, int))  # in random order; some may lack an answer
    plan: int | None = None  # the size that was set beforehand; by default, all those rows
    is_audited: Array | bool = True  # of the answered rows, those answered for the audit
    is_settled: Array | bool = False  # and those answered before it, among which it does not draw
    picked: int = 0  # rows that have only a picked answer
    delivered: Guesses | None = None  # if labels may have been replaced since the audit began
    stands_for: Array | None = None  # how many rows of the target each counts as, if not one

    @cached_property
    def counts(self) -> Array:
        return np.ones(len(self.answers)) if self.stands_for is None else self.stands_for

    @cached_property
    def size(self) -> int:
        return round(self.counts.sum())

    def count(self, flags: Array) -> Array:
        """Of the target's rows, for each column."""
        return np.rint(self.counts @ flags).astype(int)

    @cached_property
    def is_eligible(self) -> Array:
        """The rows of which this is a sample."""
        return ~(self.is_answered & self.is_settled)

    @cached_property
    def is_wrong(self) -> Array:
        """As far as is known."""
        return self.is_answered & ~self.guesses.matches(self.answers)

    @cached_property
    def labels(self) -> Array:
        """As delivered, on the rows without an answer."""
        return (
            self.guesses if self.delivered is None else self.delivered.widened(self.guesses.outputs)
        ).values

    @cached_property
    def is_replaced(self) -> Array:
        """No row of the sample speaks for these labels."""
        differs = (self.labels != self.guesses.values).reshape(len(self.labels), -1).any(axis=1)
        return np.asarray(differs & ~self.is_answered)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The one that gives the narrowest bounds, which assume the worst of its blank rows."""
        found, replaced = [], 2 * self.count(self.is_replaced) / self.size
        for size, risk in self.checkpoints(len(self.rows)).items():
            rows, reach = self.rows[:size], -ndtri(risk / 2)
            known = self.is_answered[rows].mean() * (1 - reach / np.sqrt(size + reach**2))
            found.append(Checkpoint(rows, risk, 1 - known + replaced))
        return min(found, key=lambda own: own.width, default=Checkpoint(self.rows, 0, np.inf))

    def checkpoints(self, most: int) -> dict[int, float]:
        return checkpoints(self.plan or len(self.rows), most) if len(self.rows) else {}

    @cached_property
    def reached(self) -> Array:
        """The rows as far down as the user has worked. A blank among them was skipped."""
        is_worked = (self.is_answered & self.is_audited)[self.rows]
        lead = np.cumsum([0, *(is_worked.astype(int) - ~self.is_answered[self.rows])]).argmax()
        return self.rows[
            : max(lead, np.flatnonzero(is_worked[: len(self.checkpoint.rows)]).max(initial=-1) + 1)
        ]

    @cached_property
    def filled(self) -> Array:
        return self.reached[self.is_answered[self.reached]]

    @cached_property
    def fair(self) -> Array:
        """The answered rows that give the values, or none if what is unknown could bias them materially.

        That is by more than one row and the standard error of the count of mistakes.
        """
        sizes, errors = np.arange(1, len(self.reached) + 1), np.cumsum(self.is_wrong[self.reached])
        unknown = (
            np.cumsum(~self.is_answered[self.reached]) + sizes * self.count(self.is_replaced) / self.size
        )
        is_fair = unknown <= 1 + np.sqrt(errors * (1 - errors / sizes))
        is_fair &= sizes >= min(len(sizes), len(self.checkpoint.rows))
        rows = self.reached[: sizes[is_fair].max(initial=0)]
        return rows[self.is_answered[rows]]

    @property
    def has_values(self) -> bool:
        if len(self.filled):
            return bool(len(self.fair))
        has_few_picked = self.picked <= min(MOST_PICKED_ROWS, MOST_PICKED_SHARE * len(self.answers))
        return has_few_picked and self.guesses.is_calibrated

    def summary(self) -> dict[str, int]:
        later = [size for size in self.checkpoints(int(self.is_eligible.sum())) if size > len(self.reached)]
        return {
            "rows": len(self.filled),
            "blank": len(self.reached) - len(self.filled),
            "not_counted": 0,
            "picked": self.picked,
            "replaced": int(self.count(self.is_replaced)),
            "narrows_at": later[0] if later else 0,
        }


class Audit(Evidence):
    def estimates(self) -> dict[str, Any]:
        """Without an audit, the values are the model's own guesses and have no bounds."""
        guesses, size, replaced = self.guesses, self.size, self.count(self.is_replaced)
        rows = np.ones((len(guesses), 1), bool), self.is_wrong[:, None], 1 - guesses.confidence[:, None]
        accuracy = self._at_worst(
            lambda side: 1 - self._counted(*rows, replaced, replaced, side)[REVERSED, 0] / size
        )
        found: dict[str, Any] = {"accuracy": self._worded(accuracy)}
        if isinstance(guesses, NumberGuesses):
            return found | self._of_numbers(guesses)
        has_tags = isinstance(guesses, TagGuesses)
        given, true, now = (
            flags(own, len(guesses.outputs)) for own in (guesses.values, self.answers, self.labels)
        )
        true = true & self.is_answered[:, None]
        delivered = self.count(np.where(self.is_answered[:, None], true, now))
        lost, gained = (self.count(own & self.is_replaced[:, None]) for own in _changes(given, now))
        found |= self._by_output(guesses, given, true, delivered, lost, gained, sum_to_one=not has_tags)
        if has_tags:
            found["micro_f1"] = self._micro_f1(guesses, true, delivered.sum(), (lost + gained).sum())
        return found

    def beside(self, opinions: Array) -> dict[str, Any]:
        """On the rows that have one, the accuracy of these classes and of the labels, and their agreement.

        A label is judged as it was without its row's own answer, since an opinion is.
        """
        among, none = (opinions != UNKNOWN)[:, None], np.zeros(1, int)
        replaced, count = self.count(among & self.is_replaced[:, None]), self.count(among)
        is_wrong = among & (self.is_answered & (opinions != self.answers))[:, None]

        def accuracy(is_error: Array, mended: Array, replaced: Array) -> Estimate:
            def figures(side: int) -> Array:
                errors = self._counted(among, is_error, np.zeros(among.shape), replaced, replaced, side)
                return np.asarray(
                    1 - (errors + mended)[REVERSED, 0] / np.maximum(count + self._unheld(among, side), 1)
                )

            found = self._worded(np.clip(self._at_worst(figures), 0, 1))
            return found if among[self.fair].any() else found | {"value": None}

        labels = np.where(self.is_answered, self.guesses.values, self.labels)
        return {
            "rows": int(among.sum()),
            "agreement": float(np.mean(opinions[among[:, 0]] == labels[among[:, 0]]))
            if among.any()
            else None,
            "accuracy": accuracy(is_wrong, self.count(is_wrong), none),
            "labels_accuracy": accuracy(
                self.is_wrong[:, None], self.count(among & self.is_wrong[:, None]), replaced
            ),
        }

    def _worded(self, figures: Array) -> Estimate:
        value, low, high = (None if np.isnan(each) else float(each) for each in figures)
        return {"value": value if self.has_values else None} | (
            {"low": low, "high": high} if len(self.filled) else {"low": None, "high": None}
        )

    @cached_property
    def _unread(self) -> Array:
        return np.asarray(self.counts * ~self.is_answered)

    def _with_sampling(self, totals: Array, values: Array) -> Array:
        """Wider bounds, where the totals include that of these values over a sample of the rows."""
        weights = self.counts * np.maximum(self.counts - 1, 0)
        variance = weights @ np.square(values - self.counts @ values / self.size)
        margins = np.square(totals - totals[0]) + ndtri(self.checkpoint.risk / 2) ** 2 * variance
        return np.asarray(totals[0] + SIDES * np.sqrt(margins))

    def _unheld(self, among: Array, side: int) -> Array:
        """For each column, how many more unanswered rows, or fewer, the target may have than it counts."""
        if not (side and (n_random := np.sum(is_random := self.counts > 1))):
            return np.zeros(among.shape[1], int)
        found, reach = (
            (among & (is_random & ~self.is_answered)[:, None]).sum(axis=0),
            -ndtri(self.checkpoint.risk / 2),
        )
        # Wilson's bound, which allows for a class that the held rows miss.
        middle = (found + reach**2 / 2) / (n_random + reach**2)
        margin = reach * np.sqrt(found * (1 - found / n_random) + reach**2 / 4) / (n_random + reach**2)
        return np.rint((middle + side * margin - found / n_random) * self.counts[is_random].sum()).astype(int)

    def _at_worst(self, figures: Callable[[int], Array]) -> Array:
        """Of the figures with the counts as they are, and at either side."""
        found = figures(0)
        if len(self.filled) and self.counts.max() > 1:
            every = np.array([found, figures(-1), figures(1)])
            found[1], found[2] = np.fmin.reduce(every[:, 1]), np.fmax.reduce(every[:, 2])
        return found

    @cached_property
    def _valued(self) -> Array:
        return self.fair if len(self.fair) else self.filled

    def _counted(
        self, among: Array, is_error: Array, chances: Array, lost: Array, gained: Array, side: int
    ) -> Array:
        """For each column, the errors among its unanswered rows. Those on answered rows have been mended.

        Replaced labels have taken the `lost` rows from it, and brought it the `gained`.
        """
        more = self._unheld(among, side)
        unread, expected = np.rint(self._unread @ among) + more, self._unread @ (among * chances)
        if not len(self.filled):
            return np.tile(expected, (3, 1))
        rows, tail, valued = self.checkpoint.rows, self.checkpoint.risk / 2, self._valued
        among = among & self.is_eligible[:, None]
        is_error = is_error & among & self.is_answered[:, None]
        size, mended = self.count(among) + more, self.count(is_error)
        sampled, blank, hits, met, seen = (
            own.sum(axis=0)
            for own in (
                among[rows],
                among[rows[~self.is_answered[rows]]],
                is_error[rows],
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
        return np.clip([np.clip(value, low, high), low, high], 0, unread - lost + gained)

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
            int(self.count(self.is_eligible)),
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
        return np.asarray(
            (totals - self.counts[self._met[is_known]] @ seen[is_known]) * (not self.is_answered.all())
        )

    def _by_output(
        self,
        guesses: Guesses,
        given: Array,
        true: Array,
        delivered: Array,
        lost: Array,
        gained: Array,
        *,
        sum_to_one: bool,
    ) -> dict[str, Any]:
        chances = guesses.expected()

        def precision_and_recall(side: int) -> Array:
            size = delivered + self._unheld(given, side)
            right = size - self._counted(given, ~true, 1 - chances, lost, gained, side)[REVERSED]
            missed = self._counted(~given, true, chances, gained, lost, -side)
            recall = right / (right + missed[REVERSED])
            # With no row given the class, it has none of its rows, however few those are.
            recall[1:] = np.where(np.isnan(recall[1:]), [[0], [1]], recall[1:])
            return np.hstack([right / size, recall])

        with np.errstate(invalid="ignore"):
            precision, recall = np.hsplit(self._at_worst(precision_and_recall), 2)
            shares = self._shares(chances, true, sum_to_one=sum_to_one)
        by_output = {"shares": shares, "precision": precision, "recall": recall}
        # The guesses may have further classes, of picked answers that an audit has since corrected.
        names = (guesses if self.delivered is None else self.delivered).outputs
        return {
            measure: {str(name): self._worded(own) for name, own in zip(names, figures.T, strict=False)}
            for measure, figures in by_output.items()
        }

    def _shares(self, chances: Array, true: Array, *, sum_to_one: bool) -> Array:
        """Prediction-powered inference: the model's total, less its bias on the audit, as far as it helps."""
        unread, counts = self._unread.sum(), np.tile(self._unread @ chances, (3, 1))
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
            counts = self._with_sampling(counts, np.where(self.is_answered[:, None], true, trust * chances))
        return np.clip((self.counts @ true + counts) / self.size, 0, 1)

    def _micro_f1(self, guesses: Guesses, true: Array, delivered: int, replaced: int) -> Estimate:
        """It is at least f if (2 - f) wrong + f missed <= 2 (1 - f) delivered, each counted in tags."""

        def weighed(wrong: Array, missed: Array) -> Array:
            return np.asarray(np.multiply.outer(wrong, 2 - F1_GRID) + np.multiply.outer(missed, F1_GRID))

        given, chances, unread = guesses.values, guesses.expected(), self._unread
        if len(self.filled):
            met, sizes = self._met, np.maximum(given.sum(axis=1), true.sum(axis=1))
            seen = weighed(*(own.sum(axis=1) for own in _changes(given[met], true[met])))
            # At worst, a row's tags are all wrong and as many are missing as any row has.
            worst = weighed(given[met].sum(axis=1), np.full(len(met), max(sizes.max(), 1)))
            errors = (
                self._total(seen, (0, worst), (0, 2 * np.maximum(sizes, 1).mean())) + SIDES * 2 * replaced
            )
        else:
            expected = (unread @ (given * (1 - chances))).sum(), (unread @ (~given * chances)).sum()
            errors = np.tile(weighed(*expected), (3, 1))
        excess = np.maximum.accumulate(np.maximum(errors, 0) - 2 * (1 - F1_GRID) * delivered, axis=1)
        return self._worded(np.array([np.interp(0, own, F1_GRID) for own in excess[REVERSED]]))

    def _of_numbers(self, guesses: NumberGuesses) -> dict[str, Estimate]:
        values, unread, known = guesses.values, self._unread, self.answers[self.is_answered]
        errors, total = np.full((3, 1), unread @ guesses.errors), np.full((3, 1), unread @ values)
        if len(self.filled):
            low, high = min(guesses.span[0], known.min()), max(guesses.span[1], known.max())
            truth, guessed = self.answers[self._met, None], values[self._met, None]
            furthest = np.maximum(high - values, values - low)
            errors = self._total(np.abs(truth - guessed), (0, furthest[self._met, None]), (0, furthest.max()))
            errors += SIDES * (unread @ np.abs(self.labels - values))
            trust = _trust(self.answers[self._valued], values[self._valued])
            total = trust * total + self._total(
                truth - trust * guessed,
                (low - trust * guessed, high - trust * guessed),
                (low - trust * values.max(), high - trust * values.min()),
            )
            total = self._with_sampling(
                total, np.where(self.is_answered, self.answers, trust * values)[:, None]
            )
        return {
            "mean_absolute_error": self._worded(np.maximum(errors[:, 0], 0) / self.size),
            "mean": self._worded((self.counts[self.is_answered] @ known + total[:, 0]) / self.size),
        }


def _changes(before: Array, after: Array) -> tuple[Array, Array]:
    return before & ~after, ~before & after


def _trust(truth: Array, guessed: Array) -> float:
    """The weight on the model that leaves the least variance."""
    spread = np.square(centred(guessed)).sum()
    return float(np.clip(np.vdot(centred(truth), centred(guessed)) / (spread or 1), 0, 1))


def share_of(hits: int, count: int) -> Estimate:
    """Among independent trials, with Clopper and Pearson's interval."""
    if not count:
        return dict.fromkeys(("value", "low", "high"))
    low = float(betaincinv(hits, count - hits + 1, RISK / 2)) if hits else 0.0
    high = float(betaincinv(hits + 1, count - hits, 1 - RISK / 2)) if hits < count else 1.0
    return {"value": hits / count, "low": low, "high": high}


def checkpoints(plan: int, most: int) -> dict[int, float]:
    """The sizes, up to `most`, at which a sample may be judged, each with its share of the risk.

    They follow from the plan alone, so all their bounds hold at once, whichever a user stops at.
    """
    halves = (round(plan * share / 2**times) for times in count() for share in (0.75, 0.5))
    doubles = (plan * factor * 2**times for times in count() for factor in (2, 3))
    smaller = takewhile(lambda size: size > LEAST_ROWS, halves)
    larger = takewhile(lambda size: size <= most, doubles)
    risks = {plan: RISK * PLANNED}
    for share, sizes in ((EARLIER, [*smaller, *[LEAST_ROWS] * (plan > LEAST_ROWS)]), (LATER, larger)):
        risks |= {size: RISK * share / (step * (step + 1)) for step, size in enumerate(sizes, 1)}
    return {size: risks[size] for size in sorted(risks) if size <= most}


def are_too_few(hits: Array, sampled: Array, total: Array, size: Array, tail: float) -> Array:
    """Whether so few hits in a sample without replacement rule out that `size` rows have `total` of them.

    It sums the hypergeometric tail, for which SciPy takes a hundred times as long in a large population.
    """
    is_low = hits * size < sampled * total
    hits, sampled, total, size = (
        own[is_low][:, None] for own in np.broadcast_arrays(hits, sampled, total, size)
    )
    # Below the mean the terms fall fast, and those past six standard deviations are lost in rounding.
    fewer = np.maximum(hits - np.arange(10 + 6 * int(np.sqrt(hits.max(initial=0)))), 0)
    ratios = fewer * (size - total - sampled + fewer) / ((total - fewer + 1) * (sampled - fewer + 1))
    chance = np.exp(
        _log_ways(total, hits) + _log_ways(size - total, sampled - hits) - _log_ways(size, sampled)
    )
    is_low[is_low] = chance[:, 0] * (1 + np.maximum(ratios, 0).cumprod(axis=1).sum(axis=1)) <= tail
    return np.asarray(is_low)


def _log_ways(size: Array, chosen: Array) -> Array:
    ways = -np.log1p(size) - betaln(np.maximum(size - chosen, 0) + 1, np.maximum(chosen, 0) + 1)
    return np.where((chosen >= 0) & (chosen <= size), ways, -np.inf)


def most_hits(hits: Array, sampled: Array, size: Array, tail: float) -> Array:
    """The exact upper bound on the hits in a population, given those in a sample without replacement."""
    low, high = np.array(hits), size - (sampled - hits)
    while (low < high).any():
        middle = (low + high + 1) // 2
        is_out = are_too_few(hits, sampled, middle, size, tail)
        low, high = np.where(is_out, low, middle), np.where(is_out, np.maximum(low, middle - 1), high)
    return low


def highest_mean(sample: Array, unseen: Array | float, size: int, tail: float) -> Array:
    """For each column, an upper bound on the mean of `size` rows, any of which may be as high as `unseen`.

    It is that of a Bayesian bootstrap with one more row, of that height. The row counts in full while the
    sample has none like it, which gives the exact bound for rare events, and for less as it shows some.
    """
    mean, top = sample.mean(axis=0), np.maximum(sample.max(axis=0), unseen)
    room = np.maximum(top - mean, 1e-300)
    rows = np.vstack([(sample - mean) / room, np.ones_like(mean)])
    counts = np.ones_like(rows)
    counts[-1] = 1 / (1 + np.square(np.maximum(rows[:-1], 0)).sum(axis=0))
    # The tail is too thin for random draws. This is Barndorff-Nielsen's saddlepoint form of it.
    near, far, all_rows = np.full_like(mean, -20), np.full_like(mean, 10), counts.sum(axis=0)
    for _ in range(18):
        middle = (near + far) / 2
        weights = 1 / (np.exp(middle) + 1 - rows)
        weights *= all_rows / (counts * weights).sum(axis=0)
        root = np.sqrt(np.maximum(-2 * (counts * np.log(weights)).sum(axis=0), 1e-18))
        spread = np.sqrt(np.maximum((counts * np.square(weights - 1)).sum(axis=0), 1e-18))
        is_out = (root > 0.1) & (root + np.log(spread / root) / root > -ndtri(tail))
        near, far = np.where(is_out, middle, near), np.where(is_out, far, middle)
    margin = room * (counts * weights * rows).sum(axis=0) / all_rows
    return np.asarray(mean + margin * np.sqrt(1 - len(sample) / size))
