"""The target's neighbour graph, trusted as far as neighbours share their label in the source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.neighbours import (
    approximate_target_neighbours,
    exact_target_neighbours,
    neighbours_of,
    recall,
)
from tfr_dist.methods.tfr.constants import HOMOPHILY_POWER, MOST_GRAPH_WEIGHT
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.numerics.graphs import (
    NEIGHBOUR_LIST_LENGTH,
    Neighbours,
    adjacency,
    homophily,
    normalised_laplacian,
)

HOMOPHILY_QUERIES = 1000
# An automatic weight below this does not repay a search for neighbours.
NEGLIGIBLE_WEIGHT = 0.05


@dataclass(frozen=True)
class Geometry:
    graph_weights: dict[str, float]  # gamma, by view
    homophily: dict[str, float]  # h, by view
    smoothness: Matrix  # gamma Ln / n2 on the target's rows, N x N
    neighbours: dict[str, Neighbours]  # within the target, in each view that was searched
    recall: dict[str, float] = field(default_factory=dict)  # of each approximate graph


def automatic_weight(homophily: float) -> float:
    """Neighbours share a topic but not a sentiment; gamma = 2 h^4 reads that off the source."""
    return MOST_GRAPH_WEIGHT * homophily**HOMOPHILY_POWER


def exact_geometry(
    neighbours: Mapping[str, Neighbours], labels: Array, n_neighbors: int, graph_weight: float | str
) -> Geometry:
    """From lists that hold the source's rows, then the target's."""
    n_source = len(labels)
    judged, weights, targets = {}, {}, {}
    for view, lists in neighbours.items():
        lists = lists.nearest(n_neighbors)
        source = Neighbours(lists.indices[:n_source], lists.distances[:n_source])
        judged[view] = homophily(labels, source, labels)
        weights[view] = automatic_weight(judged[view]) if graph_weight == "auto" else float(graph_weight)
        targets[view] = Neighbours(lists.indices[n_source:] - n_source, lists.distances[n_source:])
    smoothness = _smoothness(weights, targets, n_source, len(lists.indices) - n_source)
    return Geometry(weights, judged, smoothness, targets)


def searched_geometry(
    features: Features,
    views: Sequence[str],
    labels: Array,
    n_neighbors: int,
    graph_weight: float | str,
    approximate: bool,
) -> Geometry:
    """Without tiles. The weight is judged on a sample of the source, before any search of the target."""
    layout, length = features.layout, max(n_neighbors, NEIGHBOUR_LIST_LENGTH)
    search = approximate_target_neighbours if approximate else exact_target_neighbours
    rows = features.sample(np.arange(layout.n_source), HOMOPHILY_QUERIES)
    judged, weights, targets, recalls = {}, {}, {}, {}
    for view in views:
        near = neighbours_of(features, view, rows, length).nearest(n_neighbors)
        judged[view] = homophily(labels[rows], near, labels)
        automatic = automatic_weight(judged[view])
        weights[view] = (
            automatic * (automatic >= NEGLIGIBLE_WEIGHT) if graph_weight == "auto" else float(graph_weight)
        )
        if weights[view] > 0:
            lists = search(features, view, length).nearest(n_neighbors)
            targets[view] = Neighbours(lists.indices - layout.n_source, lists.distances)
            if approximate:
                recalls[view] = recall(features, view, lists)
    smoothness = _smoothness(weights, targets, layout.n_source, layout.n_target)
    return Geometry(weights, judged, smoothness, targets, recalls)


def _smoothness(
    weights: Mapping[str, float], targets: Mapping[str, Neighbours], n_source: int, n_target: int
) -> Matrix:
    """The views share the best one's weight in proportion to their own, so a useless view takes nothing."""
    scale = max(weights.values()) / (sum(weights.values()) or 1) / n_target
    laplacian = sparse.csr_array((n_target, n_target))
    for view, lists in targets.items():
        laplacian += scale * weights[view] * normalised_laplacian(adjacency(lists))
    return sparse.csr_array(sparse.block_diag([sparse.csr_array((n_source, n_source)), laplacian]))
