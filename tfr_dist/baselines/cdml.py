"""Cross-Domain Metric Learning (Wang and colleagues, 2014), reconstructed from the TFR paper."""

import os
from collections.abc import Mapping

import numpy as np

from tfr_dist.baselines.base import Projection, inverse_root, reduction, unreduced_entries
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.methods.plan import JobSize
from tfr_dist.numerics.arrays import Array, squared_distances
from tfr_dist.numerics.graphs import adjacency, nearest_in, normalised_laplacian, same_class_laplacian
from tfr_dist.settings import require_count, require_number, require_positive
from tfr_dist.views.base import View

GRAPH_MATRICES = 7
# The paper's grid reaches e^100, where float64 would keep nothing of the smooth directions.
LARGEST_EXPONENT = 20.0


class CDML(Projection):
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

    _rules = Projection._rules | {
        "mmd_weight": require_number,
        "diffusion": require_number,
        "edge_width": require_positive,
        "n_neighbors": require_count,
    }

    def __init__(
        self,
        *,
        n_components: int = 100,
        mmd_weight: float = 1.0,
        diffusion: float = 1.0,
        edge_width: float = 1.0,
        n_neighbors: int = 3,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.n_components, self.mmd_weight, self.diffusion = n_components, mmd_weight, diffusion
        self.edge_width, self.n_neighbors = edge_width, n_neighbors

    def _square_entries(self, shape: JobSize) -> int:
        graphs = GRAPH_MATRICES * max(shape.n_source, shape.n_target) ** 2
        return graphs + unreduced_entries(shape.width, self.n_components)

    def _project(self, table: TrainingRows) -> tuple[FeatureMap, Array]:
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
        return feature_map, feature_map.apply(table.views)

    def _roughness(self, laplacian: Array, rows: Array) -> Array:
        """F, where F'F = X' expm(sd^2/2 Ln) X."""
        values, vectors = np.linalg.eigh(laplacian)
        exponents = np.minimum(self.diffusion**2 / 2 * values, LARGEST_EXPONENT)
        return np.exp(exponents / 2)[:, None] * (vectors.T @ rows)
