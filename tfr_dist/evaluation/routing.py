"""Which rows can go through unread. docs/method.md, "Routing", has the reasoning."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import bdtr, pdtr

from tfr_dist.errors import InputError
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.numerics.arrays import Array

RISK = 0.05  # that an audit misleads
LEAST_MORE_ROWS = 20


def require_precision(precision: object) -> None:
    if isinstance(precision, bool) or not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(f"`precision` must lie between 0 and 1, such as 0.95, not {precision!r}.")


@dataclass(frozen=True)
class Routing:
    precision: float
    is_auto: Array  # an answered row always is
    unread: int  # of those
    more_audit_rows: int | None  # if no unread row passes: about how many would do, if any would

    @classmethod
    def of(cls, audit: Audit, is_empty: Array, precision: float) -> "Routing":
        require_precision(precision)
        confidence = np.where(is_empty, -1, audit.probabilities.max(axis=1))
        order = np.argsort(-confidence, kind="stable")[: np.sum(~is_empty)]
        is_auto = audit.is_answered.copy()
        is_auto[order[: _longest_proven(audit, order, 1 - precision)]] = True
        unread = int(np.sum(is_auto & ~audit.is_answered))
        more = 0 if unread or is_auto.all() else _more_rows(audit, order, 1 - precision)
        return cls(precision, is_auto, unread, more)

    def summary(self) -> dict[str, Any]:
        return {
            "precision": self.precision,
            "confidence": 1 - RISK,
            "auto": int(self.is_auto.sum()),
            "unread": self.unread,
            "review": int(np.sum(~self.is_auto)),
            "more_audit_rows": self.more_audit_rows,
        }


def _longest_proven(audit: Audit, order: Array, tolerance: float) -> int:
    """How many of the surest rows pass. Ever longer runs are tested, until one fails.

    Stopping there keeps the risk of all the tests at that of one.
    """
    if not len(at := np.flatnonzero(np.isin(order, audit.rows))):
        return 0
    from scipy.stats import hypergeom  # slow to import, and most runs have no audit

    # Each run reaches up to the next audited row.
    sizes, sampled = np.r_[at[1:], len(order)], np.arange(1, len(at) + 1)
    is_answered, is_wrong = audit.is_answered[order], (audit.guesses != audit.answers)[order]
    errors = np.cumsum(is_wrong[at])  # a blank row is among them
    unread, mended = (np.cumsum(own)[sizes - 1] for own in (~is_answered, is_wrong & is_answered))
    too_many = np.floor(tolerance * unread + 1e-9).astype(int) + 1
    breaking = np.minimum(mended + too_many, sizes)
    passes = (too_many > unread) | (hypergeom.cdf(errors, sizes, breaking, sampled) <= RISK)

    # Between two runs that allow the same number of errors, the longer only has more to lose.
    allowed = np.searchsorted(
        _rows_to_allow(tolerance, len(at)), sampled / np.sqrt(1 - (sampled - 1) / sizes), "right"
    )
    stops = np.union1d(np.flatnonzero(np.diff(allowed, prepend=0) > 0), [len(at) - 1])
    # The first test is the one that the model's own confidence makes likeliest to pass.
    expected = np.cumsum(1 - audit.probabilities.max(axis=1)[order[at]])
    first = np.argmax(np.nan_to_num(pdtr(allowed[stops] - 1, expected[stops])))
    proven = stops[first:][np.logical_and.accumulate(passes[stops[first:]])]
    return int(sizes[proven[-1]]) if len(proven) else 0


def _rows_to_allow(tolerance: float, count: int) -> Array:
    """For 0, 1, ... errors, about how many audited rows of a large target prove the tolerance."""
    from scipy.special import bdtrin

    return np.asarray(bdtrin(np.arange(count), RISK, tolerance))


def _more_rows(audit: Audit, order: Array, tolerance: float) -> int | None:
    """Enough to pass if the errors come as often as expected."""
    if not len(order):
        return None
    ends = np.unique(np.ceil(np.linspace(0.05, 1, 20) * len(order)).astype(int))
    size, is_filled = len(audit.answers), np.isin(order, audit.filled)
    doubt, seen, errors = (
        np.cumsum(own)[ends - 1]
        for own in (
            1 - audit.probabilities.max(axis=1)[order],
            is_filled,
            is_filled & (audit.guesses != audit.answers)[order],
        )
    )
    for more in np.unique(
        np.geomspace(LEAST_MORE_ROWS, max(size, LEAST_MORE_ROWS), 60).round(-1).astype(int)
    ):
        if len(audit.filled) + more >= size:
            break
        added = more * ends / size
        found = np.ceil(errors + added * doubt / ends)
        rows = (seen + added).astype(int)
        if (bdtr(np.minimum(found, rows), rows, tolerance) <= RISK).any():
            return int(more)
    return None
