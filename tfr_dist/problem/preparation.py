"""From a dataset to the problem that a method solves: its views, its sources, and one copy of each row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfr_dist.data.identity import BLANK
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.sources import appraised
from tfr_dist.problem.views import Wish
from tfr_dist.runtime.workspace import Workspace


@dataclass(frozen=True)
class Preparation:
    """What a method asks for. By default it takes the rows as they are."""

    wish: Wish | None = None  # if it wants views chosen for documents
    judges_sources: bool = False  # and leaves out those that would mislead it; otherwise they are pooled
    drops_copies: bool = False  # and empty documents, which would both pull the fit their way


@dataclass(frozen=True)
class Problem:
    given: Dataset  # with the fit's views and sources, and every row of those
    data: Dataset  # of the rows that the fit sees
    # For each given row, the source's first: the fitted row that stands for it, or UNKNOWN.
    positions: Array

    @classmethod
    def of(cls, data: Dataset, *, drops_copies: bool) -> "Problem":
        """For data whose views and sources are settled."""
        if not drops_copies:
            return cls(data, data, np.arange(len(data.source) + len(data.target)))
        # Rows of a few numbers repeat by nature, and how often they do is what the source has to teach.
        in_source = _distinct_source(data) if data.reads_text else np.ones(len(data.source), bool)
        in_target, weighed = _distinct_target(data), data
        source = _stand_ins(data.source.digests, in_source)
        target = _stand_ins(data.target.digests, in_target)
        if data.weights is not None and data.reads_text:  # the copy that is kept stands for all
            copied = pd.Series(data.weights).groupby([data.source.digests, data.labels])
            weighed = replace(data, weights=copied.transform("mean").to_numpy())
        fitted = replace(
            weighed.keep(in_source, in_target),
            copies=np.bincount(target[target != UNKNOWN]),
            supervision=[own.moved(target) for own in data.supervision],
        )
        return cls(
            data, fitted, np.r_[source, np.where(target == UNKNOWN, UNKNOWN, target + in_source.sum())]
        )

    def spread(self, values: Array, filler: Array | bool) -> Array:
        """From a value for each fitted row, one for each given row."""
        spread = values[self.positions]
        spread[self.positions == UNKNOWN] = filler
        return spread


def prepare(data: Dataset, wanted: Preparation, workspace: Workspace) -> Problem:
    """Where the user has named no view, `data` comes with the words of each text column."""
    viewed = _with_views(data, wanted.wish, workspace)
    if wanted.judges_sources and data.origins is not None:
        judged = appraised(viewed, workspace)
        # Sources are judged in the fit's views, but one that is left out must have no say in those.
        if len(judged.source) < len(data.source):
            judged = _with_views(replace(data.with_sources(judged.sources), notes=judged.notes), wanted.wish)
        viewed = judged
    return Problem.of(viewed, drops_copies=wanted.drops_copies)


def _with_views(data: Dataset, wish: Wish | None, workspace: Workspace | None = None) -> Dataset:
    if wish and data.reads_text:
        return data.with_choice(data.choose_views(wish, workspace))
    if wish and wish.demand:
        raise InputError(f"{wish.demand} is for documents, and these rows are numbers.")
    return data


def _distinct_source(data: Dataset) -> Array:
    """One copy of each document, with the label that most of its copies have. A tie keeps both."""
    rows = pd.DataFrame({"digest": data.source.digests, "label": data.labels})
    votes = rows.groupby(["digest", "label"])["label"].transform("size")
    kept = ~rows.duplicated() & (votes == votes.groupby(rows["digest"]).transform("max"))
    kept &= rows["digest"] != BLANK
    # No class may vanish.
    return (kept | (~rows["label"].isin(rows["label"][kept]) & ~rows.duplicated())).to_numpy()


def _distinct_target(data: Dataset) -> Array:
    digests = pd.Series(data.target.digests)
    kept = ~digests.duplicated() & (digests != BLANK)
    return kept.to_numpy() if kept.any() else np.arange(len(kept)) == 0


def _stand_ins(digests: Array, kept: Array) -> Array:
    values, first = np.unique(digests[kept], return_index=True)
    at = np.minimum(np.searchsorted(values, digests), len(values) - 1)
    return np.where(kept, np.cumsum(kept) - 1, np.where(values[at] == digests, first[at], UNKNOWN))
