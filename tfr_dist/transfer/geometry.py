"""The target's neighbour graph, trusted as far as neighbours share their label in the source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfr_dist.arrays import Array, Matrix
from tfr_dist.numerics.graphs import Neighbours, adjacency, homophily, normalised_laplacian


@dataclass(frozen=True)
class Geometry:
    graph_weights: dict[str, float]  # gamma, by view
    smoothness: Matrix  # gamma Ln / n2 on the target's rows, N x N


def automatic_weight(own_labels: Array, neighbours: Neighbours, labels: Array) -> float:
    """Neighbours share a topic but not a sentiment; gamma = 2 h^4 reads that off the source."""
    return 2 * homophily(own_labels, neighbours, labels) ** 4


def exact_geometry(
    neighbours: Mapping[str, Neighbours], labels: Array, n_neighbors: int, graph_weight: float | str
) -> Geometry:
    """From lists that hold the source's rows, then the target's."""
    n_source = len(labels)
    weights, targets = {}, {}
    for view, lists in neighbours.items():
        lists = lists.nearest(n_neighbors)
        source = Neighbours(np.minimum(lists.indices[:n_source], n_source - 1), lists.distances[:n_source])
        weights[view] = (
            automatic_weight(labels, source, labels) if graph_weight == "auto" else float(graph_weight)
        )
        targets[view] = Neighbours(lists.indices[n_source:] - n_source, lists.distances[n_source:])
    return combine_graphs(weights, targets, n_source, len(lists.indices) - n_source)


def combine_graphs(
    weights: dict[str, float], targets: Mapping[str, Neighbours], n_source: int, n_target: int
) -> Geometry:
    laplacian = sparse.csr_array((n_target, n_target))
    for view, lists in targets.items():
        laplacian += weights[view] / len(weights) * normalised_laplacian(adjacency(lists))
    smoothness = sparse.block_diag(
        [sparse.csr_array((n_source, n_source)), laplacian / n_target], format="csr"
    )
    return Geometry(weights, sparse.csr_array(smoothness))
