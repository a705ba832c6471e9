"""How the vectors of a document's passages become one, and how much each place in a document counts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfr_dist.numerics.arrays import Array, centred, unit_length

# docs/reference/constants.md has the reason for each.
REST_WEIGHT = 0.75
SKILL_POWER, LEAST_START_WEIGHT = 4, 0.02
FEWEST_JUDGED, MOST_JUDGED = 50, 1000


class Passages(NamedTuple):
    """Those of some documents, one document after another. Each has its start, then any excerpts."""

    vectors: Array
    lengths: Array  # of each passage's prose, where the start's is 1
    counts: Array  # by document. An empty one has none

    @classmethod
    def joined(cls, parts: Sequence["Passages"]) -> "Passages":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def is_long(self) -> Array:
        return self.counts > 1

    @property
    def _owners(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def of(self, documents: Array) -> "Passages":
        own = np.split(np.arange(len(self.lengths)), np.cumsum(self.counts)[:-1])
        taken = np.concatenate([own[at] for at in documents])
        return Passages(self.vectors[taken], self.lengths[taken], self.counts[documents])

    def _places(self, excerpts: int) -> Array:
        """0 for a start. A document's last excerpt has the last place, however many it has."""
        ends, positions = np.cumsum(self.counts)[self._owners], np.arange(len(self.lengths))
        is_start = positions == ends - self.counts[self._owners]
        return np.where(is_start, 0, excerpts + 1 + positions - ends)

    def pooled(self, weights: Sequence[float] | Array) -> Array:
        """A unit row for each document, or zeros for an empty one. `weights` are by place."""
        shares = np.array(weights)[self._places(len(weights) - 1)] * self.lengths
        is_long = self.is_long
        shares[~is_long[self._owners]] = 1
        mixing = shares.astype(np.float32), (self._owners, np.arange(len(shares)))
        rows = sparse.csr_array(mixing, shape=(len(self.counts), len(shares))) @ self.vectors
        rows[is_long] = unit_length(rows[is_long])
        return rows


def usual_weights(excerpts: int) -> tuple[float, ...]:
    return (1.0, *[REST_WEIGHT] * excerpts)


def learned_weights(source: Passages, labels: Array, target: Passages, excerpts: int) -> tuple[float, ...]:
    """A place counts by how much it alone tells of a long document's label. `labels` are the source's."""
    if source.is_long.sum() >= FEWEST_JUDGED:
        judged, skill = source, partial(_correlation, centred(labels[source.is_long].astype(np.float64)))
    elif target.is_long.sum() >= FEWEST_JUDGED:
        rows, inverse = _ridge(source.pooled(usual_weights(excerpts)))
        judged, skill = (
            target,
            partial(_spread_along, rows.T @ (inverse @ centred(labels.astype(np.float64)))),
        )
    else:
        return usual_weights(excerpts)
    alone = np.eye(excerpts + 1)
    start, *places, rest = (
        skill(judged.pooled(own)[judged.is_long]) ** SKILL_POWER for own in (*alone, 1 - alone[0])
    )
    if not rest:
        return usual_weights(excerpts)
    # The start is as long as all the excerpts, so it is compared with them together.
    weights = np.r_[start, REST_WEIGHT * rest * np.array(places) / np.mean(places)] / max(start, rest)
    return max(float(weights[0]), LEAST_START_WEIGHT), *weights[1:].tolist()


def _ridge(vectors: Array) -> tuple[Array, Array]:
    rows = centred(vectors.astype(np.float64))
    among = rows @ rows.T
    return rows, np.linalg.inv(among / (among.diagonal().mean() or 1) + np.eye(len(rows)))


def _correlation(truth: Array, vectors: Array) -> float:
    """With a ridge regression's leave-one-out predictions. Under two standard errors, all are alike."""
    inverse = _ridge(vectors)[1]
    told = truth - inverse @ truth / inverse.diagonal()[:, None]
    found = np.sum(told * truth) / (np.linalg.norm(told) * np.linalg.norm(truth) or 1)
    return float(max(found, 2 / np.sqrt(len(truth))))


def _spread_along(directions: Array, vectors: Array) -> float:
    """Without labels: how much of the vectors' spread lies where the source's classes differ."""
    rows = centred(vectors.astype(np.float64))
    return float(np.linalg.norm(rows @ directions) / (np.linalg.norm(rows) or 1))
