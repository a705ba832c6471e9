"""Subspace alignment (Fernando, Habrard, Sebban and Tuytelaars, 2013)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfr_dist.baselines.base import Projected, Projection
from tfr_dist.errors import InputError
from tfr_dist.estimators.base import DomainAdapter, constructor
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.model.predictor import Predictor, answer_rows
from tfr_dist.numerics.arrays import Array, skew_signs
from tfr_dist.numerics.eigen import principal_axes
from tfr_dist.settings import Count


@dataclass(frozen=True, kw_only=True)
class AlignmentMethod(Projection):
    name = "sa"

    n_components: Count = 30

    def project(self, table: TrainingRows) -> Projected:
        rows = table.rows
        domains = rows[: table.n_source], rows[table.n_source :]
        centres = [domain.mean(axis=0) for domain in domains]
        source, target = (
            principal_axes(*own) for own in zip(domains, [self.n_components] * 2, centres, strict=True)
        )
        target = target * skew_signs(rows @ target)
        source_map = table.linear_map(source @ (source.T @ target), centres[0])
        target_map = table.linear_map(target, centres[1])
        embedding = target_map.apply(table.views)
        embedding[: table.n_source] = source_map.apply(table.views)[: table.n_source]
        return Projected(target_map, embedding, {"source_map_": source_map})


class SubspaceAlignment(DomainAdapter):
    """Each domain on its own principal components, with the source's turned onto the target's.

    It labels by 1-NN. The domains have different maps. New rows count as the target's, unless `transform`
    is told otherwise. `fit_transform` gives each row its own.

    Parameters
    ----------
    n_components : int, default=30
        The most principal components of each domain.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    TCA : One map for both domains.

    Examples
    --------
    >>> from tfr_dist.baselines import SubspaceAlignment
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> SubspaceAlignment(n_components=1).fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = AlignmentMethod
    __init__ = constructor(AlignmentMethod)

    def transform(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The learned features of rows, by their own domain's map.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : number or array-like of shape (n_rows,), default=None
            Rows for which it is not negative take the source's map. One number serves every row.
            By default, all take the target's.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            At most `n_components` features.

        Raises
        ------
        InputError
            If `sample_domain` is neither one number nor one for each row.
        """
        features = super().transform(X)
        if sample_domain is None:
            return features
        domain = np.reshape(sample_domain, (-1, 1))
        if domain.dtype.kind not in "iuf" or len(domain) not in (1, features.shape[0]):
            raise InputError("sample_domain must be one number, or one a row; negative for the target.")
        as_source = answer_rows(
            replace(self.predictor_, feature_map=self.source_map_), Predictor.transformed, X
        )
        return np.where(domain < 0, features, as_source)
