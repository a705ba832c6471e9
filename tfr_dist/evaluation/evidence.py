"""A random sample of the target, and how far its answers can be used. See docs/explanation/audits.md."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tfr_dist.evaluation.bounds import checkpoints
from tfr_dist.evaluation.guesses import Guesses, NumberGuesses
from tfr_dist.numerics.arrays import Array

# More picked answers than either of these decide too much of what the model believes.
MOST_PICKED_ROWS, MOST_PICKED_SHARE = 100, 0.1
# A picked label against the model's guess. It is just over a half, so that the label is the likeliest.
PICKED_WEIGHT = 0.501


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
        found, replaced = [], 2 * np.mean(self.is_replaced)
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
        unknown = np.cumsum(~self.is_answered[self.reached]) + sizes * np.mean(self.is_replaced)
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
            "replaced": int(self.is_replaced.sum()),
            "narrows_at": later[0] if later else 0,
        }


def with_picked(guesses: Guesses, is_picked: Array, labels: Array, is_told: Array) -> Guesses:
    """With picked labels in place of the model's own, and believed as much as the model is.

    A fit has no honest guess at a row whose label it was told, so the average guess stands in there.
    """
    if not is_picked.any():
        return guesses
    sure = guesses.answered(is_picked, labels[is_picked])
    if isinstance(guesses, NumberGuesses):
        doubts = np.where(
            is_told, guesses.errors.mean(), guesses.errors + np.abs(sure.values - guesses.values)
        )
        return replace(sure, errors=np.where(is_picked, doubts / 2, guesses.errors))  # type: ignore[type-var]
    chances = np.where(is_told[:, None], guesses.expected().mean(axis=0), guesses.expected())
    chances[is_picked] += PICKED_WEIGHT * (sure.expected()[is_picked] - chances[is_picked])
    return replace(sure, probabilities=chances)  # type: ignore[type-var]
