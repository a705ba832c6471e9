"""Rows of both domains in two dimensions."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from tfr_dist.numerics.arrays import Array, Matrix

FLAT = 1e-3


@dataclass(frozen=True)
class Scatter:
    points: Array  # two columns, each from 0 to 1
    is_target: Array
    is_flat: bool  # the rows lie on a line, so the second column is random


def scatter_of(views: list[Matrix], is_target: Array) -> Scatter:
    """On the two principal components, with every view counting alike."""
    gram, size = np.sum([_unit_gram(view) for view in views], axis=0), len(is_target)
    variances, directions = linalg.eigh(gram, subset_by_index=(size - 2, size - 1))
    points = directions[:, ::-1] * (variances[::-1] > 0)
    if is_flat := bool(variances[0] <= FLAT * variances[1]):
        points[:, 1] = np.random.default_rng(0).random(size)
    spans = np.ptp(points, axis=0)
    points = np.divide(points - points.min(axis=0), spans, out=np.full_like(points, 0.5), where=spans > 0)
    return Scatter(points, is_target, is_flat)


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
