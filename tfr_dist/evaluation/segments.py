"""Estimates for parts of a target, and for the change between two targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.errors import InputError
from tfr_dist.evaluation.audit import Audit, Estimate
from tfr_dist.numerics.arrays import Array

MOST_SEGMENTS, MOST_DAYS = 200, 31
BLANK = "(blank)"
ENDS = {"value": "", "low": "_low", "high": "_high"}


@dataclass(frozen=True)
class _Part(Audit):
    """Those of a random sample's rows that lie in a segment are a random sample of it."""

    risk: float = 0  # of the whole audit's checkpoint

    def checkpoints(self, most: int) -> dict[int, float]:
        return {len(self.rows): self.risk} if len(self.rows) else {}

    @classmethod
    def of(cls, whole: Audit, inside: Array) -> "_Part":
        def own(values: Any) -> Any:
            return values if values is None or isinstance(values, bool) else values[inside]

        rows, risk, _ = whole.checkpoint
        each = ("guesses", "answers", "is_answered", "is_audited", "is_settled", "delivered", "stands_for")
        return cls(
            **{name: own(getattr(whole, name)) for name in each},
            rows=(np.cumsum(inside) - 1)[rows[inside[rows]]],
            picked=round(whole.picked * inside.mean()),
            risk=risk,
        )


def by_segment(audit: Audit, values: pd.Series) -> pd.DataFrame:
    """`values` has each row's segment, and its name heads the table's first column."""
    codes, names = pd.factorize(_segments(values), sort=True)
    if len(names) > MOST_SEGMENTS:
        raise InputError(
            f"{values.name!r} has {len(names):,} different values, and the limit is {MOST_SEGMENTS}. Group "
            "them into fewer first."
        )
    rows, numbers = [], pd.to_numeric(pd.Series(names), errors="coerce")
    for at in numbers.sort_values(kind="stable").index:
        if audit.counts[codes == at].any():
            part = _Part.of(audit, codes == at)
            figures = figures_of(part.estimates()).items()
            cells = {f"{key}{suffix}": own[end] for key, own in figures for end, suffix in ENDS.items()}
            rows.append({"": names[at], "rows": part.size, "audited": len(part.filled)} | cells)
    table = pd.DataFrame(rows).astype(dict.fromkeys([*rows[0]][3:], float))
    return table.rename(columns={"": "segment" if values.name in (None, *table) else str(values.name)})


def _segments(values: pd.Series) -> pd.Series:
    """Many dates are grouped by month."""
    cells = values.astype(object).where(values.notna(), "").map(str).str.strip()
    filled = cells[cells != ""]
    if filled.nunique() > MOST_DAYS and filled.str.match(r"\d{4}-\d\d-\d\d").all():
        cells = cells.str[: len("2000-01")]
    return cells.replace("", BLANK)


def figures_of(estimates: Mapping[str, Any]) -> dict[str, Estimate]:
    """Those that a table shows: the accuracy, and each share or the mean."""
    shares = {f"share_{name}": own for name, own in estimates.get("shares", {}).items()}
    return {name: estimates[name] for name in ("accuracy", "mean") if name in estimates} | shares


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> pd.DataFrame:
    """From two runs' estimates. Their audits are independent, so the margins add in squares."""
    sides = figures_of(before), figures_of(after)
    if not (sides[0].keys() & sides[1].keys()) - {"accuracy"}:
        raise InputError("These runs have no class or tag in common, so they cannot be compared.")
    rows = []
    for name in {**sides[0], **sides[1]}:
        ends = [[own.get(name, {}).get(end) for end in ENDS] for own in sides]
        (old, old_low, old_high), (new, new_low, new_high) = np.array(ends, float)
        low, high = new_low - old_high, new_high - old_low
        if not np.isnan(change := new - old):
            low = change - np.hypot(new - new_low, old_high - old)
            high = change + np.hypot(new_high - new, old - old_low)
        rows.append([name, old, old_low, old_high, new, new_low, new_high, change, low, high])
    columns = [f"{side}{suffix}" for side in ("before", "after", "change") for suffix in ENDS.values()]
    return pd.DataFrame(rows, columns=["measure", *columns])
