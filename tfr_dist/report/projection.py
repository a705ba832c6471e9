"""A sample of both domains in two dimensions, before and after the fit."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from tfr_dist.arrays import Array, Matrix
from tfr_dist.blocks.features import Features
from tfr_dist.estimator.adapter import Outcome

ROWS_A_DOMAIN = 350
# A shard is read whole, so a large corpus is sampled from a few, evenly spaced.
SHARDS_A_DOMAIN = 12
FLAT = 1e-3


@dataclass(frozen=True)
class Projection:
    points: Array  # two columns, each from 0 to 1
    is_target: Array
    is_flat: bool  # the rows lie on a line, so the second column is random


def before_and_after(outcome: Outcome) -> tuple[Projection, Projection]:
    features, layout = outcome.features, outcome.features.layout
    rows = np.concatenate([_sample(features, layout.source_shards), _sample(features, layout.target_shards)])
    views = [matrix.take(features.workspace, rows) for matrix in features.views.values()]
    is_target = rows >= layout.n_source
    # On a busy machine, threads make this small problem many times slower.
    with threadpool_limits(1):
        return project(views, is_target), project([outcome.embedding[rows]], is_target)


def _sample(features: Features, shards: range) -> Array:
    spaced = np.linspace(shards[0], shards[-1], min(len(shards), SHARDS_A_DOMAIN)).round().astype(int)
    return features.sample(np.r_[tuple(map(features.layout.rows, spaced))], ROWS_A_DOMAIN)


def project(views: list[Matrix], is_target: Array) -> Projection:
    """On the two principal components, with every view counting alike."""
    gram, size = np.sum([_unit_gram(view) for view in views], axis=0), len(is_target)
    variances, directions = linalg.eigh(gram, subset_by_index=(size - 2, size - 1))
    points = directions[:, ::-1] * (variances[::-1] > 0)
    if is_flat := bool(variances[0] <= FLAT * variances[1]):
        points[:, 1] = np.random.default_rng(0).random(size)
    spans = np.ptp(points, axis=0)
    points = np.divide(points - points.min(axis=0), spans, out=np.full_like(points, 0.5), where=spans > 0)
    return Projection(points, is_target, is_flat)


def _unit_gram(rows: Matrix) -> Array:
    """Centred, and of trace 1."""
    rows = rows.astype(np.float64)
    if sparse.issparse(rows):
        gram = sparse.csr_array(rows @ rows.T).toarray()
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    else:
        rows = rows - rows.mean(axis=0)
        gram = rows @ rows.T
    return gram / (gram.trace() or 1)
