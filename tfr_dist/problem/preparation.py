"""From a dataset to the problem that a method solves: its views, its sources, and one copy of each row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfr_dist.data.domain import RawColumn
from tfr_dist.data.identity import BLANK
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.budget import SecondStage, budget_of, budgeted, tokens_of
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.sources import appraised
from tfr_dist.problem.views import Wish
from tfr_dist.runtime.progress import roughly
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.embedding import Embedding


@dataclass(frozen=True)
class Preparation:
    """What a method asks for. By default it takes the rows as they are."""

    wish: Wish | None = None  # if it wants views chosen for documents
    judges_sources: bool = False  # and leaves out those that would mislead it; otherwise they are pooled
    drops_copies: bool = False  # and empty documents, which would both pull the fit their way
    most_rows: int | None = None  # of the target's different ones, that it learns from
    counts_copies: bool = False  # so a sample must have the documents of which there are many


DISTINCT = Preparation(drops_copies=True)


@dataclass(frozen=True)
class Problem:
    given: Dataset  # with the fit's views and sources, and every row of those
    data: Dataset  # of the rows that the fit sees
    # For each given row, the source's first: the row of the parts that stands for it, or UNKNOWN.
    positions: Array
    rest: Dataset | None = None  # the target's other documents, which are only labelled
    second: SecondStage | None = None

    @classmethod
    def of(cls, data: Dataset, wanted: Preparation) -> "Problem":
        """For data whose sources are settled, and whose views are given or chosen."""
        if not wanted.drops_copies:
            return cls(data, data, np.arange(len(data.source) + len(data.target)))
        # Rows of a few numbers repeat by nature, and how often they do is what the source has to teach.
        in_source = _distinct_source(data) if data.reads_text else np.ones(len(data.source), bool)
        is_first, weighed = _distinct_target(data), data
        source, target = _stand_ins(data.source.digests, in_source), _stand_ins(data.target.digests, is_first)
        if data.weights is not None and data.reads_text:  # the copy that is kept stands for all
            copied = pd.Series(data.weights).groupby([data.source.digests, data.labels])
            weighed = replace(data, weights=copied.transform("mean").to_numpy())
        firsts, copies = np.flatnonzero(is_first), np.bincount(target[target != UNKNOWN])
        if data.sampled:
            copies = 1 + (copies - 1) * data.sampled.rows_each
        is_fitted, rate = _fitted(data.target.digests[firsts], copies, wanted)
        # The fitted documents come first.
        target = np.where(
            target == UNKNOWN, UNKNOWN, np.argsort(np.argsort(~is_fitted, kind="stable"))[target]
        )
        fitted = replace(
            weighed.keep(in_source, firsts[is_fitted]),
            copies=np.maximum(np.rint(rate * copies[is_fitted]), 1).astype(int),
            supervision=[
                own.moved(np.where(target < is_fitted.sum(), target, UNKNOWN)) for own in data.supervision
            ],
        )
        choice, second = budgeted(fitted, rate)
        if choice:
            data, fitted = data.with_choice(choice), fitted.with_choice(choice)
        rest = None if is_fitted.all() else data.keep(np.zeros(0, int), firsts[~is_fitted])
        positions = np.r_[source, np.where(target == UNKNOWN, UNKNOWN, target + in_source.sum())]
        return cls(data, fitted, positions, rest, second)

    @property
    def parts(self) -> list[Dataset]:
        return [self.data, self.rest] if self.rest else [self.data]

    def spread(self, values: Array, filler: Array | bool) -> Array:
        """From a value for each fitted row, one for each given row."""
        spread = values[self.positions]
        spread[self.positions == UNKNOWN] = filler
        return spread


def prepare(data: Dataset, wanted: Preparation, workspace: Workspace) -> Problem:
    """Where the user has named no view, `data` comes with the words of each text column."""
    viewed = _with_views(data, wanted.wish)
    foretell(viewed, wanted.wish, workspace)
    if wanted.judges_sources and data.origins is not None:
        judged = appraised(viewed, workspace)
        # Sources are judged in the fit's views, but one that is left out must have no say in those.
        if len(judged.source) < len(data.source):
            judged = _with_views(replace(data.with_sources(judged.sources), notes=judged.notes), wanted.wish)
        viewed = judged
    return Problem.of(viewed, wanted)


def foretell(data: Dataset, wish: Wish | None, workspace: Workspace) -> None:
    """The user hears how long a slow choice of views will take, by a trial on this processor."""
    if not (wish and wish.quality == "best" and data.choice) or workspace.executor.for_encoder().cards:
        return
    # Copies and empty rows cost an encoder nothing.
    counts = [len(np.unique(domain.digests)) for domain in data.domains]
    counts[-1] = counts[-1] * data.n_target // max(1, len(data.target))
    total = sum(count * own.mean() for count, own in zip(counts, tokens_of(data), strict=True) if count)
    encoders = {
        (view.model, view.column): (name, view)
        for name, view in data.views.items()
        if isinstance(view, Embedding)
    }
    each = sum(view.seconds_each(RawColumn(data.domains, name)) for name, view in encoders.values())
    seconds = each * sum(counts) * min(1, budget_of(data.choice, total) / total) / workspace.executor.slots()
    workspace.progress.tell(f"Reading the documents at the best quality will take {roughly(seconds)}.")


def _with_views(data: Dataset, wish: Wish | None) -> Dataset:
    if wish and data.reads_text:
        return data.with_choice(data.choose_views(wish))
    if wish and wish.demand:
        raise InputError(f"{wish.demand} is for documents, and these rows are numbers.")
    return data


def _fitted(digests: Array, copies: Array, wanted: Preparation) -> tuple[Array, float]:
    """Whether the fit learns from each different document, and the chance of that.

    Digests are evenly spread, so the lowest are a random sample that no order of the rows changes.
    """
    if wanted.most_rows is None or len(digests) <= wanted.most_rows:
        return np.ones(len(digests), bool), 1
    draws = digests / 2.0**64
    rate = float(np.partition(draws, wanted.most_rows - 1)[wanted.most_rows - 1])
    return draws <= rate * (copies if wanted.counts_copies else 1), rate


def _distinct_source(data: Dataset) -> Array:
    """One copy of each document, with the label that most of its copies have. A tie keeps both."""
    rows = pd.DataFrame({"digest": data.source.digests, "label": data.labels})
    votes = rows.groupby(["digest", "label"])["label"].transform("size")
    kept = ~rows.duplicated() & (votes == votes.groupby(rows["digest"]).transform("max"))
    kept = (kept & (rows["digest"] != BLANK)) | data.is_description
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
