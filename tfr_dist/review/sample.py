"""The audit's random sample: which rows have been drawn, and which of them answered for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfr_dist.evaluation.estimates import Audit
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.learning import Learning
from tfr_dist.review.origins import Origin

LEAST_AUDIT_ROWS = 10


@dataclass
class Sample:
    """It follows from the log of answers, which tells it of each entry in turn."""

    drawn: dict[int, bool] = field(default_factory=dict)  # in order; whether it was answered for the audit

    def extend(self, rows: Sequence[int], is_planned: bool) -> None:
        """`is_planned` says that the user has set out to answer all the rows so far."""
        self.drawn |= {row: False for row in rows if row not in self.drawn}

    def note(self, row: int, label: str | None, origin: Origin) -> None:
        """Any row's answer from now on. None withdraws it."""
        if row in self.drawn and origin != Origin.SUGGESTED:
            self.drawn[row] = label is not None

    def waiting(self, learning: Learning) -> Array:
        """The drawn rows that have yet to be answered, in order."""
        drawn = np.array([*self.drawn], int)
        return drawn[~learning.is_answered[drawn]]

    def further(self, count: int, learning: Learning, seed: int | None) -> list[int]:
        """The rows to draw, so that `count` are waiting."""
        is_answered, lacking = learning.is_answered, count - len(self.waiting(learning))
        if lacking <= 0:
            return []
        # Answered rows are drawn too, or the sample would miss the hardest ones.
        order = np.random.default_rng(seed).permutation(
            np.setdiff1d(np.arange(len(is_answered)), [*self.drawn])
        )
        return order[: np.searchsorted(np.cumsum(~is_answered[order]), lacking) + 1].tolist()

    def audit(self, learning: Learning) -> Audit:
        answers, is_answered = learning.targets.values(learning.answers), learning.is_answered
        return Audit(learning.held_out, answers, is_answered, audited_rows(self.drawn, is_answered))

    def summary(self, audit: Audit) -> dict[str, int]:
        stranded = sum(self.drawn.values()) - sum(self.drawn[row] for row in audit.rows)
        return audit.summary() | {"not_counted": stranded}


def audited_rows(drawn: Mapping[int, bool], is_answered: Array) -> Array:
    """The sample, as far down as the user has worked: to where the audit's answers lead blanks by the most.

    A row that has its answer from elsewhere is part of the sample, but no sign that the user has got there.
    """
    rows, is_worked = np.array([*drawn], int), np.array([*drawn.values()], int)
    end = np.cumsum([0, *(is_worked - ~is_answered[rows])]).argmax()
    return rows[: end if is_worked[:end].sum() >= min(LEAST_AUDIT_ROWS, len(is_answered)) else 0]
