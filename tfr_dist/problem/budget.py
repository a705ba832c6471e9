"""The budget of tokens, and how a cascade spends it. docs/reference/scale.md has the reasons."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import (
    CHARACTER_TOKENS,
    ENCODER_SHARE,
    ENCODER_TOKENS,
    FEWEST_SECOND_ROWS,
    MOST_TOKENS_WITH_CHARACTERS,
)
from tfr_dist.problem.views import Choice

# The prompt and the marks add a few tokens. An encoder reads a document's start, and as much of the rest.
BYTES_A_TOKEN, ADDED_TOKENS, MOST_TOKENS = 4, 4, 256
LEAST_FOR_FIT = 1 / 3


@dataclass(frozen=True)
class SecondStage:
    """What the costly views read of a corpus that exceeds the budget."""

    sample: Dataset  # from which they learn, beside the cheap views
    in_target: Array  # the sample's rows, among those that the cheap views learn from
    spare: float  # the tokens that it leaves
    unread: float  # those of the target's other rows
    unfitted: float  # those of the rows that no view learns from

    @property
    def share(self) -> float:
        return min(1, self.spare / max(self.unread, 1))


def budgeted(data: Dataset, rate: float) -> tuple[Choice | None, SecondStage | None]:
    """The views that read every row, and what the others do. `data` has that `rate` of the target."""
    if not (choice := data.choice) or not choice.costly:
        return choice, None
    source, target = tokens_of(data)
    total = source.sum() + target.sum() / rate
    if total <= (budget := budget_of(choice, total)):
        return choice, None
    if not budget:
        return choice.cheap(), None
    # Just past the budget nearly every row is learned from, and nearly every other one is read again.
    for_fit = budget * (1 - (1 - LEAST_FOR_FIT) * math.sqrt(1 - budget / total))
    # The classes take turns, so that the rarest is in the sample.
    turns = pd.Series(data.source.digests).groupby(data.targets.strata).rank(method="first")
    in_source = _first(
        np.lexsort((data.source.digests, turns)),
        source,
        max(for_fit / 2, for_fit - target.sum()),
        max(FEWEST_SECOND_ROWS, int(np.sum(turns <= 2))),
    )
    in_source = np.union1d(in_source, np.flatnonzero(data.is_description))
    left = for_fit - source[in_source].sum()
    in_target = _first(np.argsort(data.target.digests), target, left, FEWEST_SECOND_ROWS)
    spare = budget - source[in_source].sum() - target[in_target].sum()
    unread = target.sum() / rate - target[in_target].sum()
    sample = data.keep(in_source, in_target).with_choice(replace(choice, costly=()))
    return choice.cheap(), SecondStage(
        sample, in_target, max(0, spare), unread, target.sum() * (1 / rate - 1)
    )


def budget_of(choice: Choice, total: float) -> float:
    if not isinstance(choice.budget, str):
        return choice.budget
    if choice.has_encoder:
        return max(ENCODER_TOKENS, ENCODER_SHARE * total)
    return float(np.interp(total, (CHARACTER_TOKENS, MOST_TOKENS_WITH_CHARACTERS), (CHARACTER_TOKENS, 0)))


def tokens_of(data: Dataset) -> list[Array]:
    """For each row of each domain, about how many a costly view reads."""
    columns = {view.column: name for name, view in data.views.items() if view.reads_text}
    return [
        np.sum(
            [
                np.minimum(own.lengths(name) / BYTES_A_TOKEN + ADDED_TOKENS, MOST_TOKENS)
                for name in columns.values()
            ],
            axis=0,
        )
        for own in data.domains
    ]


def _first(order: Array, tokens: Array, most: float, fewest: int) -> Array:
    return np.sort(order[: max(fewest, int(np.searchsorted(np.cumsum(tokens[order]), most, "right")))])
