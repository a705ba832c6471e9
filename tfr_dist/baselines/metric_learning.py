"""Learned metrics: CDML (Wang and colleagues, 2014), from the TFR paper, and IGML (Wang and Jin, 2009)."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.baselines.base import (
    Projected,
    Projection,
    class_centres,
    inverse_root,
    reduction,
    unreduced_entries,
)
from tfr_dist.estimators.base import DomainAdapter, constructor
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.numerics.arrays import Array, squared_distances
from tfr_dist.numerics.graphs import adjacency, nearest_in, normalised_laplacian, same_class_laplacian
from tfr_dist.problem.plan import JobSize
from tfr_dist.settings import Count, NonNegative, Positive

GRAPH_MATRICES = 7
# The paper's grid reaches e^100, where float64 would keep nothing of the smooth directions.
LARGEST_EXPONENT = 20.0


@dataclass(frozen=True, kw_only=True)
class CDMLMethod(Projection):
    name = "cdml"

    mmd_weight: NonNegative = 1.0
    diffusion: NonNegative = 1.0
    edge_width: Positive = 1.0
    n_neighbors: Count = 3

    def square_entries(self, shape: JobSize) -> int:
        graphs = GRAPH_MATRICES * max(shape.n_source, shape.n_target) ** 2
        return graphs + unreduced_entries(shape.width, self.n_components)

    def project(self, table: TrainingRows) -> Projected:
        axes = reduction(table.rows, self.n_components)
        rows = table.rows @ axes
        source, target = np.split(rows, [table.n_source])
        same_class = same_class_laplacian(
            squared_distances(source, source, np.float64), table.labels, self.edge_width
        )
        factors = [self._roughness(same_class, source)]
        del same_class
        neighbours = nearest_in(squared_distances(target, target, np.float64), self.n_neighbors)
        factors.append(
            self._roughness(normalised_laplacian(adjacency(neighbours, self.edge_width**2)).toarray(), target)
        )
        factors.append(np.sqrt(self.mmd_weight) * table.mean_difference @ rows)
        feature_map = table.linear_map(axes @ inverse_root(np.vstack(factors)) * np.sqrt(2))
        return Projected(feature_map, feature_map.apply(table.views))

    def _roughness(self, laplacian: Array, rows: Array) -> Array:
        """F, where F'F = X' expm(sd^2/2 Ln) X."""
        values, vectors = np.linalg.eigh(laplacian)
        exponents = np.minimum(self.diffusion**2 / 2 * values, LARGEST_EXPONENT)
        return np.exp(exponents / 2)[:, None] * (vectors.T @ rows)


class CDML(DomainAdapter):
    """Cross-Domain Metric Learning, as reconstructed from the TFR paper. It labels by 1-NN.

    It is the printed TFR objective with the rows in place of the kernel, which has a closed form.

    Parameters
    ----------
    n_components : int, default=100
        Wider rows are first reduced to this many by an SVD. They are not centred.
    mmd_weight, diffusion, edge_width : float, default=1.0
        As for `PaperTFR`.
    n_neighbors : int, default=3
        Neighbours of each row in the target graph.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    tfr_dist.PaperTFR : The same objective on learned kernels.
    IGML : A metric from the source alone.

    Examples
    --------
    >>> from tfr_dist.baselines import CDML
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> CDML().fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = CDMLMethod
    __init__ = constructor(CDMLMethod)


@dataclass(frozen=True, kw_only=True)
class IGMLMethod(Projection):
    name = "igml"

    lam: Positive = 0.5

    def square_entries(self, shape: JobSize) -> int:
        return unreduced_entries(shape.width, self.n_components)

    def project(self, table: TrainingRows) -> Projected:
        source = table.rows[: table.n_source]
        axes = reduction(source, self.n_components)
        source, sizes = source @ axes, np.bincount(table.labels)[:, None]
        means = class_centres(source, table.labels)
        between = means * np.sqrt(self.lam * sizes / (self.lam + sizes))
        root = inverse_root(np.vstack([source - means[table.labels], between]) / np.sqrt(self.lam))
        feature_map = table.linear_map(axes @ root)
        return Projected(feature_map, feature_map.apply(table.views))


class IGML(DomainAdapter):
    """Information Geometry Metric Learning. It labels by 1-NN.

    It learns the metric whose kernel on the source is nearest the labels' kernel. That does not use the
    target, which adds only to the vocabulary and the term weights.

    Parameters
    ----------
    n_components : int, default=100
        Wider rows are first reduced to this many by an SVD of the source. They are not centred.
    lam : float, default=0.5
        Added to the diagonal of the labels' kernel.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    CDML : A metric that uses the target too.

    Examples
    --------
    >>> from tfr_dist.baselines import IGML
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> IGML().fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = IGMLMethod
    __init__ = constructor(IGMLMethod)
