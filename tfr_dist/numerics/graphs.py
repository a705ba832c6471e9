"""Nearest-neighbour lists, and the graphs made from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from tfr_dist.numerics.arrays import Array, Matrix

# Lists are at least this long, so that fits with different n_neighbors share their blocks.
NEIGHBOUR_LIST_LENGTH = 10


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
