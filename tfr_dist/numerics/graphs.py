"""Nearest-neighbour lists, the graphs made from them, and an inverted-file index that proposes them."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from types import ModuleType

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from tfr_dist.numerics.arrays import Array, Matrix, to_dense

# Lists are at least this long, so that fits with different n_neighbors share their blocks.
NEIGHBOUR_LIST_LENGTH = 10

DIMENSIONS = 128
MOST_COLUMNS = 50_000
LIST_ROWS = 256
LISTS_SEARCHED = 8
POINTS_A_CENTRE = 32
MOST_INDEXED = 2**19


@dataclass(frozen=True)
class Neighbours:
    """For each row, other rows from the nearest on. An infinite distance marks an unused place."""

    indices: Array
    distances: Array  # squared

    @property
    def found(self) -> Array:
        return np.isfinite(self.distances)

    def nearest(self, count: int) -> "Neighbours":
        return Neighbours(self.indices[:, :count], self.distances[:, :count])


def pack_candidates(distances: Array, ranks: Array) -> Array:
    """One integer that sorts by distance, then by the row's rank, so that ties never depend on the tiling."""
    packed = np.abs(distances, dtype=np.float32).view(np.uint32).astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= ranks.astype(np.uint64)
    return packed


def best_candidates(packed: Array, count: int) -> Array:
    """The `count` smallest of each row in order, padded with infinitely distant ones."""
    if packed.shape[1] <= count:
        nobody = pack_candidates(np.full((len(packed), count + 1), np.inf), np.zeros(1))
        packed = np.hstack([packed, nobody])
    return np.sort(np.partition(packed, count, axis=1)[:, :count], axis=1)


def nearest_candidates(distances: Array, ranks: Array, count: int) -> Array:
    """The best of each row, packed. A few rows at a time stay in the processor's cache."""
    strips = (np.ascontiguousarray(distances[at : at + 32]) for at in range(0, len(distances), 32))
    return np.concatenate([best_candidates(pack_candidates(strip, ranks), count) for strip in strips])


def unpack_candidates(packed: Array, ranks: Array) -> Neighbours:
    distances = (packed >> np.uint64(32)).astype(np.uint32).view(np.float32)
    return Neighbours(np.argsort(ranks)[packed.astype(np.uint32)], distances.astype(np.float64))


def nearest_in(distances: Array, count: int) -> Neighbours:
    """From the squared distances among all the rows. It overwrites their diagonal."""
    np.fill_diagonal(distances, np.inf)
    count = min(count, len(distances))
    indices = np.argpartition(distances, np.arange(count), axis=1)[:, :count]
    return Neighbours(indices, np.take_along_axis(distances, indices, axis=1))


def adjacency(neighbours: Neighbours, squared_width: float | None = None) -> Matrix:
    """Gaussian edge weights, symmetrised by maximum. The width defaults to the edges' own mean."""
    size, found = len(neighbours.indices), neighbours.found
    distances = neighbours.distances[found]
    if squared_width is None:
        squared_width = float(distances.mean()) if distances.any() else 1.0
    edges = (np.nonzero(found)[0], neighbours.indices[found])
    directed = sparse.csr_array((np.exp(-distances / (2 * squared_width)), edges), shape=(size, size))
    return directed.maximum(directed.T)


def normalised_laplacian(weights: Matrix) -> Matrix:
    """I - D^-1/2 W D^-1/2, with a zero row for a row that has no edge."""
    return sparse.csr_array(laplacian(weights, normed=True))


def same_class_laplacian(distances: Array, labels: Array, width: float) -> Array:
    """Normalised and dense, with Gaussian edges between all the rows of a class."""
    edges = np.exp(distances / (-2 * width**2))
    edges *= labels[:, None] == labels
    np.fill_diagonal(edges, 0)
    return np.asarray(normalised_laplacian(sparse.csr_array(edges)).toarray())


def homophily(own_labels: Array, neighbours: Neighbours, labels: Array) -> float:
    """How much more often than chance neighbours share a label: 0 for no more, 1 for always."""
    if not neighbours.found.any():
        return 0.0
    rows, places = np.nonzero(neighbours.found)
    agreement = np.mean(labels[neighbours.indices[rows, places]] == own_labels[rows])
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return max(0.0, float((agreement - chance) / (1 - chance))) if chance < 1 else 0.0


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


@dataclass(frozen=True)
class Points:
    points: Array
    lists: Array  # for each, the nearest few; -1 for none
    rows: Array

    @classmethod
    def joined(cls, parts: Iterable["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def find_centres(points: Array, count: int) -> Array:
    means = _faiss().Kmeans(points.shape[1], count, niter=5, min_points_per_centroid=1)
    means.train(points)
    return np.asarray(means.centroids)


def nearest_lists(centres: Array, points: Array) -> Array:
    return np.asarray(_faiss().knn(points, centres, min(LISTS_SEARCHED, len(centres)))[1], np.int32)


def propose_neighbours(centres: Array, queries: Points, parts: Iterable[Points], count: int) -> Array:
    """For each query, the rows of `count` near points, itself among them; -1 where there are too few.

    The index is emptied whenever it is full, so its memory does not grow with the points.
    """
    faiss, (size, width) = _faiss(), queries.points.shape
    from faiss.contrib.ivf_tools import add_preassigned, search_preassigned

    quantiser, best = faiss.IndexFlatL2(width), faiss.ResultHeap(size, count)
    quantiser.add(centres)
    index = faiss.IndexIVFFlat(quantiser, width, len(centres))
    index.nprobe = queries.lists.shape[1]
    # Queries of one list look at the same points, which then stay in the processor's cache.
    order = np.argsort(queries.lists[:, 0], kind="stable")
    points, lists = queries.points[order], queries.lists[order].astype(np.int64)
    for part in chain(parts, [None]):
        if part is not None:
            add_preassigned(index, part.points, part.lists[:, 0].astype(np.int64), part.rows)
        if index.ntotal and (part is None or index.ntotal >= MOST_INDEXED):
            best.add_result(*search_preassigned(index, points, count, lists))
            index.reset()
    best.finalize()
    return np.asarray(best.I[np.argsort(order)], np.int32)
