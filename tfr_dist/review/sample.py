"""The audit's random sample: which rows have been drawn, and which labels they can measure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tfr_dist.evaluation.audit import LEAST_ROWS, Audit, are_too_few
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.batch import shared_by_copies
from tfr_dist.review.learning import Learning, Origin

DEFAULT_PLAN = 100
# Once picked answers have replaced more than this share of the labels, a new sample may measure better.
STALE_SHARE = 0.02
# A large target's random rows tell the sizes of its classes, which must be far surer than an audit is.
HELD_ROWS_A_DRAW = 4
UNEVEN_CHANCE = 0.005


@dataclass
class Sample:
    """It follows from the log of answers, which tells it of each entry in turn."""

    drawn: dict[int, bool] = field(default_factory=dict)  # in order; whether it was answered for the audit
    plans: list[tuple[int, int]] = field(default_factory=list)  # how far down answers went, and the new size
    picked: dict[int, dict[int, str | None]] = field(default_factory=dict)  # by its size then, and by row
    settled: set[int] = field(default_factory=set)  # rows that we suggested, answered before any draw
    # By its size then, how many batches of opinions came before one that favoured or avoided its rows.
    uneven: dict[int, int] = field(default_factory=dict)

    def extend(self, rows: Sequence[int], is_planned: bool) -> None:
        """`is_planned` says that the user has set out to answer all the rows so far."""
        self.drawn |= {row: False for row in rows if row not in self.drawn}
        if rows and is_planned:
            reach = max((at for at, is_done in enumerate(self.drawn.values(), 1) if is_done), default=0)
            self.plans.append((reach, len(self.drawn)))

    def note(self, row: int, label: str | None, origin: Origin) -> None:
        """Any row's answer from now on. None withdraws it."""
        if row in self.drawn:
            self.drawn[row] = label is not None and origin == Origin.AUDIT
        if label is None:
            self.settled.discard(row)
        elif origin == Origin.SUGGESTED and not self.drawn:
            self.settled.add(row)
        was_picked = label is None and any(row in own for own in self.picked.values())
        if was_picked or (label is not None and origin == Origin.PICKED):
            self.picked.setdefault(len(self.drawn), {})[row] = label

    def note_opinions(self, rows: Collection[int], size: int, number: int) -> None:
        """The batch of that number has opinions on these rows, of a target of this size."""
        for own in ([*self.drawn], [row for row, is_done in self.drawn.items() if is_done]):
            hits, count = sum(row in rows for row in own), len(own)
            found, totals = np.array([hits, count - hits]), np.array([len(rows), size - len(rows)])
            if count and are_too_few(found, np.array(count), totals, np.array(size), UNEVEN_CHANCE).any():
                self.uneven.setdefault(len(self.drawn), number)

    def waiting(self, learning: Learning) -> Array:
        """The drawn rows that have yet to be answered, in order. A picked answer does not count."""
        drawn = np.array([*self.drawn], int)
        return drawn[~_is_read(learning)[drawn]]

    def further(self, count: int, learning: Learning, seed: int | None) -> list[int]:
        """The rows to draw, so that `count` are waiting."""
        is_read, lacking = _is_read(learning), count - len(self.waiting(learning))
        if lacking <= 0:
            return []
        # Answered rows are drawn too, or the sample would miss the hardest ones.
        sampled = learning.batch.sampled
        rows = np.flatnonzero(sampled.is_random) if sampled else np.arange(len(is_read))
        order = np.random.default_rng(seed).permutation(np.setdiff1d(rows, [*self.drawn]))
        new = order[: np.searchsorted(np.cumsum(~is_read[order]), lacking) + 1].tolist()
        return new[: max(0, len(rows) // HELD_ROWS_A_DRAW - len(self.drawn))] if sampled else new

    def audit(self, learning: Learning) -> Audit:
        """Rows measure only the labels that came before their draw, since later ones may depend on it."""
        is_read = _is_read(learning)
        later = np.cumsum([len(own) for own in reversed(self.picked.values())])[::-1]
        stale = [
            at
            for at, count in zip(self.picked, later, strict=True)
            if count > STALE_SHARE * learning.batch.size
        ]
        starts = {0, *stale[-1:], *[*self.uneven][-1:]}
        audits = [self._from(first, first, learning, is_read) for first in sorted(starts)]
        if measured := [audit for audit in audits if len(audit.rows)]:
            return min(measured, key=lambda audit: audit.checkpoint.width)
        return self._from(0, len(self.drawn), learning, is_read) if any(self.picked) else audits[0]

    def summary(self, audit: Audit) -> dict[str, int]:
        left = self.drawn.keys() - set(audit.reached.tolist())
        return audit.summary() | {
            "not_counted": sum(self.drawn[row] and bool(audit.is_eligible[row]) for row in left)
        }

    def _from(self, first: int, until: int, learning: Learning, is_read: Array) -> Audit:
        """The audit that starts so far down the drawn rows, of the labels that came by the `until`th."""
        batch, drawn = learning.batch, np.array([*self.drawn], int)
        picked = {row: own for at, some in self.picked.items() if at <= until for row, own in some.items()}
        labels = {row: own for row, own in picked.items() if own is not None}
        targets = learning.targets.including(sorted(set(labels.values())))
        is_told = batch.checked != UNKNOWN
        told = {int(row): int(batch.checked[row]) for row in np.flatnonzero(is_told)}
        codes = shared_by_copies(
            batch.positions, told | {row: targets.codes[own] for row, own in labels.items()}
        )
        later = [number for at, number in self.uneven.items() if at > until]
        judged = replace(learning, opinions=learning.opinions[: later[0]]) if later else learning
        guesses = judged.held_out.widened(targets.outputs)

        before = (
            shared_by_copies(batch.positions, dict.fromkeys([*self.settled, *drawn[:first]], 0)) != UNKNOWN
        )
        is_eligible, is_audited = ~(before & is_read), np.zeros_like(is_read)
        is_audited[drawn] = [*self.drawn.values()]
        rows = drawn[is_eligible[drawn]]
        # A plan can be changed until the first interval is shown.
        plans = [
            int(is_eligible[drawn[:size]].sum()) for at, size in self.plans if at < first + LEAST_ROWS <= size
        ]
        plan = plans[-1] if plans and plans[-1] >= LEAST_ROWS else DEFAULT_PLAN
        answered = int(is_audited[rows].sum())
        return Audit(
            guesses.doubted(codes != UNKNOWN, targets.values(codes), is_told)
            if np.any(codes != UNKNOWN)
            else guesses,
            targets.values(learning.answers),
            is_read,
            rows if answered >= LEAST_ROWS or (answered and is_read.all()) else rows[:0],
            min(plan, int(is_eligible.sum())),
            is_audited,
            before,
            int(np.sum(learning.is_answered & ~is_read)),
            learning.guesses,
            learning.stands_for,
        )


def _is_read(learning: Learning) -> Array:
    """Whether each row has the answer that the user gave its document when we asked."""
    asked = [row for row in learning.given if learning.origins.get(row, Origin.PICKED) != Origin.PICKED]
    codes = shared_by_copies(learning.batch.positions, dict(zip(asked, learning.answers[asked], strict=True)))
    return np.asarray(learning.is_answered & (codes == learning.answers))
