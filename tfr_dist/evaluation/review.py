"""Which target rows are most worth a person's time."""

from collections.abc import Collection

import numpy as np

from tfr_dist.numerics.arrays import Array

MOST_TO_CHECK = 100
MOST_CHANGED = 8
ANSWERS_A_GAP = 4
# Its multiples fill an interval evenly, however many of them are taken.
GOLDEN_RATIO = (5**0.5 - 1) / 2


def rows_to_check(groups: Array, sureness: Array, eligible: Array, unlike: Array | None = None) -> Array:
    """The groups, such as predicted classes, take turns, so that a rare one is seen.

    Most picks are among the least sure. Some lie deeper, where a wrongly labelled cluster would hide. Rows
    that are `unlike` every class form a group of their own.
    """
    if unlike is not None:
        is_strange = unlike >= 0.5
        groups, sureness = np.where(is_strange, -1, groups), np.where(is_strange, -unlike, sureness)
    turns = np.full(len(groups), np.inf)
    for group in np.unique(groups[eligible]):
        rows = np.flatnonzero(eligible & (groups == group))
        rows = rows[np.argsort(sureness[rows], kind="stable")]
        depths = (np.arange(MOST_TO_CHECK) * GOLDEN_RATIO % 1) ** 3 * len(rows) / 2
        picks = list(dict.fromkeys([*depths.astype(int), *range(min(len(rows), MOST_TO_CHECK))]))
        turns[rows[picks]] = np.arange(len(picks))
    return np.argsort(turns, kind="stable")[: min(MOST_TO_CHECK, np.isfinite(turns).sum())]


def answered_top(offered: Array, answered: Collection[int]) -> Array:
    """The rows at the top of a list, as far down as it was answered with few gaps.

    Below that, the user may have chosen rows for their class, or for being wrong.
    """
    lead = np.cumsum([0, *np.where(np.isin(offered, [*answered]), 1, -ANSWERS_A_GAP)])
    return offered[: lead.argmax()]


def rows_that_changed(differs: Array, confidence: Array) -> Array:
    """A few, from the surest to the least sure: the surest alone would flatter the adaptation."""
    rows = np.flatnonzero(differs)
    rows = rows[np.argsort(-confidence[rows], kind="stable")]
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_CHANGED)).astype(int)]
