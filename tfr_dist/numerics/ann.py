"""Likely neighbours, from an inverted-file index over a truncated SVD of the rows."""

import os
import sys
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy import sparse

from tfr_dist.numerics.arrays import Array, Matrix, to_dense

DIMENSIONS = 128
MOST_COLUMNS = 50_000
LIST_ROWS = 256
LISTS_SEARCHED = 8
QUERIES_AT_ONCE = 65_536


@dataclass(frozen=True)
class Reduction:
    columns: Array
    centre: Array
    axes: Array
    by_angle: bool

    @classmethod
    def fit(cls, sample: Matrix) -> "Reduction":
        from sklearn.utils.extmath import randomized_svd

        width = sample.shape[1]
        if not sparse.issparse(sample) or width <= DIMENSIONS:
            columns, centre = np.arange(width), to_dense(sample).mean(axis=0)
            sample = to_dense(sample) - centre
        else:
            counts = np.bincount(sample.indices, minlength=width)
            columns = np.sort(
                np.argsort(-counts, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(counts))]
            )
            centre, sample = np.zeros(0), sample[:, columns]
        if len(columns) <= DIMENSIONS:
            return cls(columns, centre, np.eye(len(columns), dtype=np.float32), by_angle=False)
        axes = randomized_svd(sample.astype(np.float32), DIMENSIONS, n_iter=2, random_state=0)[2]
        # Most of a sparse row's length is lost, and short remainders would be near everything.
        return cls(columns, centre, np.ascontiguousarray(axes.T), by_angle=sparse.issparse(sample))

    def apply(self, rows: Matrix) -> Array:
        rows = to_dense(rows) - self.centre if len(self.centre) else rows[:, self.columns]
        points = rows.astype(np.float32, copy=False) @ self.axes
        if self.by_angle:
            points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        return points


def _faiss() -> ModuleType:
    """On macOS its wheel and scikit-learn's each bring OpenMP. Two runtimes abort, or crash in threads."""
    if clashes := sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import faiss

    if clashes:
        faiss.omp_set_num_threads(1)
    return faiss


def propose_neighbours(points: Array, count: int) -> Array:
    """For each point, the positions of `count` near ones, itself among them; -1 where there are too few."""
    faiss, width = _faiss(), points.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(width), width, max(1, len(points) // LIST_ROWS))
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 5, 1, 32
    index.nprobe = LISTS_SEARCHED
    index.train(points)
    index.add(points)
    starts = range(0, len(points), QUERIES_AT_ONCE)
    return np.concatenate(
        [index.search(points[at : at + QUERIES_AT_ONCE], count)[1].astype(np.int32) for at in starts]
    )
