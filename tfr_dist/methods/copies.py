"""The rows that a fit sees. Copies and empty documents would pull it their way, so it can leave them out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfr_dist.data.domain import BLANK
from tfr_dist.methods.dataset import Dataset
from tfr_dist.numerics.arrays import UNKNOWN, Array

LEFT_OUT = -1


@dataclass(frozen=True)
class FittedRows:
    data: Dataset  # of those rows alone
    # For each row that the user gave, the source's first: the fitted row that stands for it, or LEFT_OUT.
    positions: Array

    @classmethod
    def every(cls, data: Dataset) -> "FittedRows":
        return cls(data, np.arange(len(data.source) + len(data.target)))

    @classmethod
    def distinct(cls, data: Dataset) -> "FittedRows":
        # Rows of a few numbers repeat by nature, and how often they do is what the source has to teach.
        in_source = _distinct_source(data) if data.reads_text else np.ones(len(data.source), bool)
        in_target = _distinct_target(data)
        source, target = (
            _stand_ins(data.source.digests, in_source),
            _stand_ins(data.target.digests, in_target),
        )
        copies = np.bincount(target[target != LEFT_OUT])
        target[target != LEFT_OUT] += in_source.sum()
        if data.weights is not None and data.reads_text:  # the copy that is kept stands for all
            copied = pd.Series(data.weights).groupby([data.source.digests, data.labels])
            data = replace(data, weights=copied.transform("mean").to_numpy())
        return cls(replace(data.keep(in_source, in_target), copies=copies), np.r_[source, target])

    def spread(self, values: Array, filler: Array | bool) -> Array:
        """From a value for each fitted row, one for each row that the user gave."""
        spread = values[self.positions]
        spread[self.positions == LEFT_OUT] = filler
        return spread


def shared_by_copies(positions: Array, codes: Mapping[int, int]) -> Array:
    """For each row its own code, or else the newest of its copies', or else UNKNOWN."""
    rows, by_position = np.array([*codes], int), np.full(positions.max() + 2, UNKNOWN)
    by_position[positions[rows]] = [*codes.values()]
    by_position[LEFT_OUT] = UNKNOWN  # blank documents are not copies
    shared = by_position[positions]
    shared[rows] = [*codes.values()]
    return np.asarray(shared)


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
    return np.where(kept, np.cumsum(kept) - 1, np.where(values[at] == digests, first[at], LEFT_OUT))
