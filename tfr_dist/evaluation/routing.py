"""Which rows can be used without review. See docs/explanation/audits.md."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import pdtr

from tfr_dist.errors import InputError
from tfr_dist.evaluation.audit import RISK, Evidence, are_too_few, checkpoints
from tfr_dist.labels.base import flags
from tfr_dist.numerics.arrays import Array

LEAST_MORE_ROWS, MOST_MORE_ROWS = 20, 5000
LIKELY = 0.7
MANY_ROWS = 10**7
# In errors at the rate allowed: a plan with too few can hardly prove that rate, and so many usually do.
FEW_ERRORS, ENOUGH_ERRORS = 10, 15


def require_precision(precision: object) -> None:
    if isinstance(precision, bool) or not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(f"`precision` must lie between 0 and 1, such as 0.95, not {precision!r}.")


@dataclass(frozen=True)
class Routing:
    audit: Evidence
    order: Array  # the rows that may pass, the surest first
    precision: float
    is_open_ended: bool = False  # the proof must hold for any number of further rows too

    @classmethod
    def of(cls, audit: Evidence, is_empty: Array, precision: float) -> "Routing":
        require_precision(precision)
        ranked = np.argsort(-audit.guesses.confidence, kind="stable")
        return cls(audit, ranked[(audit.is_eligible & ~is_empty)[ranked]], precision)

    @cached_property
    def _n_passing(self) -> int:
        audit, tolerance = self.audit, 1 - self.precision
        risks = _risks(audit.plan or len(audit.rows), len(audit.rows), tolerance) if len(audit.filled) else {}
        proven = [_longest_proven(self, size, risk) for size, risk in risks.items()]
        return max(proven, default=0)

    @property
    def threshold(self) -> float:
        """A row passes if its confidence is higher."""
        ranked = np.r_[self.audit.guesses.confidence[self.order], -np.inf]
        return float(ranked[self._n_passing]) if self._n_passing else np.inf

    @cached_property
    def is_auto(self) -> Array:
        """A row that the user answered when we asked always is."""
        audit, passes = self.audit, np.zeros_like(self.audit.is_answered)
        passes[self.order[: self._n_passing]] = True
        return np.asarray(audit.is_answered | (passes & ~audit.is_replaced))

    @property
    def unread(self) -> int:
        return int(self.audit.count(self.is_auto & ~self.audit.is_answered))

    @cached_property
    def more_audit_rows(self) -> int | None:
        """If no unread row passes: about how many would do, if any would."""
        return (
            0 if self.unread or self.is_auto.all() else _more_rows(self.audit, self.order, 1 - self.precision)
        )

    @property
    def _classes(self) -> dict[str, int]:
        """How many of the unread rows that pass have each class or tag."""
        audit, names = self.audit, self.audit.guesses.outputs
        if not len(names):
            return {}
        counts = audit.count(flags(audit.labels, len(names)) & (self.is_auto & ~audit.is_answered)[:, None])
        return dict(zip(map(str, names), counts.tolist(), strict=True))

    def for_new_rows(self, is_empty: Array) -> float:
        """The threshold. New rows have the like of those that were answered before the draw among them."""
        audit = self.audit
        passes = (audit.guesses.confidence > self.threshold) & ~is_empty
        drawn_from, mistakes = (
            audit.count(passes & audit.is_eligible),
            audit.count(passes & ~audit.is_eligible & audit.is_wrong),
        )
        allowed = (1 - self.precision) * audit.count(passes) - mistakes
        if not drawn_from or allowed <= 0:
            return np.inf
        stricter = replace(
            self, is_open_ended=True, precision=max(self.precision, float(1 - allowed / drawn_from))
        )
        return max(self.threshold, stricter.threshold, 0)

    def summary(self) -> dict[str, Any]:
        return {
            "precision": self.precision,
            "confidence": 1 - RISK,
            "auto": int(self.audit.count(self.is_auto)),
            "unread": self.unread,
            "review": int(self.audit.count(~self.is_auto)),
            "classes": self._classes,
            "more_audit_rows": self.more_audit_rows,
            "blank": len(self.audit.reached) - len(self.audit.filled),
        }


def _risks(plan: int, most: int, tolerance: float) -> dict[int, float]:
    """By checkpoint. A plan that is small for the precision shares its risk with one that suits it."""
    plans = [plan] if plan * tolerance > FEW_ERRORS - 1e-9 else [plan, round(ENOUGH_ERRORS / tolerance)]
    risks: dict[int, float] = {}
    for own in plans:
        for size, risk in checkpoints(own, most).items():
            risks[size] = risks.get(size, 0) + risk / len(plans)
    return dict(sorted(risks.items()))


def _longest_proven(routing: Routing, size: int, risk: float) -> int:
    """How many of the surest rows pass at a checkpoint. Ever longer runs are tested, until one fails.

    Stopping there keeps the risk of all the tests at that of one.
    """
    audit, order, tolerance = routing.audit, routing.order, 1 - routing.precision
    is_sampled, is_filled = (
        _among(order, rows, len(audit.answers)) for rows in (audit.rows[:size], audit.filled)
    )
    if not len(at := np.flatnonzero(is_sampled)):
        return 0
    # Each run reaches up to the next audited row.
    ends, sampled = np.r_[at[1:], len(order)], np.arange(1, len(at) + 1)
    is_answered, is_wrong = audit.is_answered[order], audit.is_wrong[order]
    sizes, unread, mended, seen, errors = (
        _counts_up_to(audit, order, ends, own)
        for own in (
            np.ones(len(order)),
            ~(is_answered | is_sampled | audit.is_replaced[order]),
            is_wrong & ~is_sampled,
            is_filled,
            is_filled & is_wrong,
        )
    )
    allowed = _errors_allowed(sampled, sizes, unread, mended, tolerance, risk)
    if routing.is_open_ended:
        many = np.full(len(sampled), MANY_ROWS)
        allowed = np.minimum(allowed, _errors_allowed(sampled, many, many, 0 * many, tolerance, risk))
    # A blank row counts as an error in the sample, and again among the unread rows.
    passes = np.cumsum(is_wrong[at] + 2 * ~is_answered[at]) <= allowed
    # An earlier checkpoint's promise is not kept up against what the answers since have shown.
    passes &= errors <= tolerance * seen

    # Of runs that allow the same number of errors, the shortest is likeliest to pass.
    stops = np.union1d(np.flatnonzero(np.diff(np.maximum.accumulate(allowed), prepend=-1)), [len(at) - 1])
    # The first test is the one that the model's own confidence makes likeliest to pass.
    expected = np.cumsum(1 - audit.guesses.confidence[order[at]])
    first = np.argmax(np.nan_to_num(pdtr(allowed[stops], expected[stops])))
    proven = stops[first:][np.logical_and.accumulate(passes[stops[first:]])]
    return int(ends[proven[-1]]) if len(proven) else 0


def _counts_up_to(audit: Evidence, order: Array, ends: Array, flags: Array) -> Array:
    """Of the target's rows, in the runs with these ends."""
    return np.rint(np.cumsum(audit.counts[order] * flags)[ends - 1]).astype(int)


def _among(order: Array, rows: Array, size: int) -> Array:
    return np.bincount(rows, minlength=size)[order] > 0


def _errors_allowed(
    sampled: Array, sizes: Array, unread: Array, mended: Array, tolerance: float, risk: float
) -> Array:
    """For each run, the most errors in its sample that still prove its unread rows good enough, or -1."""
    too_many = np.floor(tolerance * unread + 1e-9).astype(int) + 1
    low, high = np.full(len(sampled), -1), sampled
    while (low < high).any():
        middle = (low + high + 1) // 2
        proves = are_too_few(middle, sampled, np.minimum(middle + mended + too_many, sizes), sizes, risk)
        low, high = np.where(proves, middle, low), np.where(proves, high, np.maximum(low, middle - 1))
    return low


def _more_rows(audit: Evidence, order: Array, tolerance: float) -> int | None:
    """Enough to make a pass likely, if the model's confidence is right about the new rows."""
    if not len(order):
        return None
    ends = np.unique(np.ceil(np.linspace(0.05, 1, 20) * len(order)).astype(int))
    is_open, is_filled = ~audit.is_answered[order], _among(order, audit.filled, len(audit.answers))
    doubts, is_wrong = 1 - audit.guesses.confidence[order], audit.is_wrong[order]
    doubt = np.cumsum(audit.counts[order] * is_open * doubts)[ends - 1]
    sizes, unread, seen, errors, mended = (
        _counts_up_to(audit, order, ends, own)
        for own in (
            np.ones(len(order)),
            is_open,
            is_filled,
            is_filled & is_wrong,
            ~is_open & ~is_filled & is_wrong,
        )
    )
    left, done = int(audit.count(~audit.is_answered)), len(audit.filled)
    if done:
        risks = _risks(audit.plan or len(audit.rows), done + MOST_MORE_ROWS, tolerance)
    else:  # any size can still be the planned one
        plans = np.geomspace(LEAST_MORE_ROWS, MOST_MORE_ROWS, 30).round(-1).astype(int).tolist()
        risks = {plan: _risks(plan, plan, tolerance)[plan] for plan in plans}
    for size, risk in risks.items():
        if 0 < (more := size - done) < left:
            added = more * unread // left
            allowed = _errors_allowed(seen + added, sizes, unread - added, mended, tolerance, risk)
            if (pdtr(allowed - errors, doubt * more / left) >= LIKELY).any():
                return more
    return None
