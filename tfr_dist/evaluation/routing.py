"""Which rows can go through unread. docs/method.md, "Routing", has the reasoning."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import pdtr

from tfr_dist.errors import InputError
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.numerics.arrays import Array

RISK = 0.05  # that an audit misleads
LEAST_MORE_ROWS, MOST_MORE_ROWS = 20, 5000
LIKELY = 0.7


def require_precision(precision: object) -> None:
    if isinstance(precision, bool) or not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(f"`precision` must lie between 0 and 1, such as 0.95, not {precision!r}.")


@dataclass(frozen=True)
class Routing:
    precision: float
    is_auto: Array  # an answered row always is
    unread: int  # of those
    more_audit_rows: int | None  # if no unread row passes: about how many would do, if any would
    blank: int  # rows of the audit

    @classmethod
    def of(cls, audit: Audit, is_empty: Array, precision: float) -> "Routing":
        require_precision(precision)
        confidence = np.where(is_empty, -1, audit.guesses.confidence)
        order = np.argsort(-confidence, kind="stable")[: np.sum(~is_empty)]
        is_auto = audit.is_answered.copy()
        is_auto[order[: _longest_proven(audit, order, 1 - precision)]] = True
        unread = int(np.sum(is_auto & ~audit.is_answered))
        more = 0 if unread or is_auto.all() else _more_rows(audit, order, 1 - precision)
        return cls(precision, is_auto, unread, more, len(audit.blank))

    def summary(self) -> dict[str, Any]:
        return {
            "precision": self.precision,
            "confidence": 1 - RISK,
            "auto": int(self.is_auto.sum()),
            "unread": self.unread,
            "review": int(np.sum(~self.is_auto)),
            "more_audit_rows": self.more_audit_rows,
            "blank": self.blank,
        }


def _longest_proven(audit: Audit, order: Array, tolerance: float) -> int:
    """How many of the surest rows pass. Ever longer runs are tested, until one fails.

    Stopping there keeps the risk of all the tests at that of one.
    """
    if not len(at := np.flatnonzero(np.isin(order, audit.rows))):
        return 0
    # Each run reaches up to the next audited row.
    sizes, sampled = np.r_[at[1:], len(order)], np.arange(1, len(at) + 1)
    is_answered, is_wrong = audit.is_answered[order], (audit.is_wrong | ~audit.is_answered)[order]
    is_audited = np.isin(order, audit.rows)
    others, mended = (
        np.cumsum(own & ~is_audited)[sizes - 1] for own in (~is_answered, is_wrong & is_answered)
    )
    allowed = _errors_allowed(sampled, sizes, others, mended, tolerance)
    # A blank row counts as an error in the sample, and again among the unread rows.
    passes = np.cumsum(is_wrong[at] * (2 - is_answered[at])) <= allowed

    # Of runs that allow the same number of errors, the shortest is likeliest to pass.
    stops = np.union1d(np.flatnonzero(np.diff(np.maximum.accumulate(allowed), prepend=-1)), [len(at) - 1])
    # The first test is the one that the model's own confidence makes likeliest to pass.
    expected = np.cumsum(1 - audit.guesses.confidence[order[at]])
    first = np.argmax(np.nan_to_num(pdtr(allowed[stops], expected[stops])))
    proven = stops[first:][np.logical_and.accumulate(passes[stops[first:]])]
    return int(sizes[proven[-1]]) if len(proven) else 0


def _errors_allowed(
    sampled: Array, sizes: Array, unread: Array, mended: Array | int, tolerance: float
) -> Array:
    """For each run, the most errors in its sample that still prove its unread rows good enough, or -1."""
    from scipy.stats import hypergeom  # slow to import, and most runs have no audit

    too_many = np.floor(tolerance * unread + 1e-9).astype(int) + 1
    low, high = np.full(len(sampled), -1), sampled
    while (low < high).any():
        middle = (low + high + 1) // 2
        proves = hypergeom.cdf(middle, sizes, np.minimum(middle + mended + too_many, sizes), sampled) <= RISK
        low, high = np.where(proves, middle, low), np.where(proves, high, np.maximum(low, middle - 1))
    return low


def _more_rows(audit: Audit, order: Array, tolerance: float) -> int | None:
    """Enough to make a pass likely, if the model's confidence is right about the new rows."""
    if not len(order):
        return None
    ends = np.unique(np.ceil(np.linspace(0.05, 1, 20) * len(order)).astype(int))
    is_open, is_filled = ~audit.is_answered[order], np.isin(order, audit.filled)
    doubts, is_wrong = 1 - audit.guesses.confidence[order], audit.is_wrong[order]
    unread, doubt, seen, errors, mended = (
        np.cumsum(own)[ends - 1]
        for own in (
            is_open,
            is_open * doubts,
            is_filled,
            is_filled & is_wrong,
            ~is_open & ~is_filled & is_wrong,
        )
    )
    left = int(np.sum(~audit.is_answered))
    for more in np.unique(np.geomspace(LEAST_MORE_ROWS, MOST_MORE_ROWS, 30).round(-1).astype(int)):
        if more >= left:
            break
        added = more * unread // left
        allowed = _errors_allowed(seen + added, ends, unread - added, mended, tolerance)
        if (pdtr(allowed - errors, doubt * more / left) >= LIKELY).any():
            return int(more)
    return None
