"""Information Geometry Metric Learning (Wang and Jin, 2009)."""

import os
from collections.abc import Mapping

import numpy as np

from tfr_dist.baselines.base import Projection, class_centres, inverse_root, reduction, unreduced_entries
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.methods.plan import JobSize
from tfr_dist.numerics.arrays import Array
from tfr_dist.settings import require_positive
from tfr_dist.views.base import View


class IGML(Projection):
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

    _rules = Projection._rules | {"lam": require_positive}

    def __init__(
        self,
        *,
        n_components: int = 100,
        lam: float = 0.5,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.n_components, self.lam = n_components, lam

    def _square_entries(self, shape: JobSize) -> int:
        return unreduced_entries(shape.width, self.n_components)

    def _project(self, table: TrainingRows) -> tuple[FeatureMap, Array]:
        source = table.rows[: table.n_source]
        axes = reduction(source, self.n_components)
        source, sizes = source @ axes, np.bincount(table.labels)[:, None]
        means = class_centres(source, table.labels)
        between = means * np.sqrt(self.lam * sizes / (self.lam + sizes))
        root = inverse_root(np.vstack([source - means[table.labels], between]) / np.sqrt(self.lam))
        feature_map = table.linear_map(axes @ root)
        return feature_map, feature_map.apply(table.views)
