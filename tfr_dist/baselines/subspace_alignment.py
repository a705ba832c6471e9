"""Subspace alignment (Fernando, Habrard, Sebban and Tuytelaars, 2013)."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from tfr_dist.baselines.base import Projection
from tfr_dist.errors import InputError
from tfr_dist.kernels.banks.features import TrainingRows
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.methods.predictor import Predictor, answer_rows
from tfr_dist.numerics.arrays import Array, skew_signs
from tfr_dist.numerics.eigen import principal_axes
from tfr_dist.views.base import View


class SubspaceAlignment(Projection):
    """Each domain on its own principal components, with the source's turned onto the target's.

    The domains have different maps. New rows count as the target's, unless `transform` is told otherwise.

    Parameters
    ----------
    n_components : of each domain.
    """

    __metadata_request__transform: ClassVar[dict[str, object]] = {"sample_domain": True}

    def __init__(
        self,
        *,
        n_components: int = 30,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.n_components = n_components

    def _project(self, table: TrainingRows) -> tuple[FeatureMap, Array]:
        rows = table.rows
        domains = rows[: table.n_source], rows[table.n_source :]
        centres = [domain.mean(axis=0) for domain in domains]
        source, target = (
            principal_axes(*own) for own in zip(domains, [self.n_components] * 2, centres, strict=True)
        )
        target = target * skew_signs(rows @ target)
        self.source_map_ = table.linear_map(source @ (source.T @ target), centres[0])
        target_map = table.linear_map(target, centres[1])
        embedding = target_map.apply(table.views)
        embedding[: table.n_source] = self.source_map_.apply(table.views)[: table.n_source]
        return target_map, embedding

    def transform(self, X: Any, *, sample_domain: Any = None) -> Array:
        """Rows whose `sample_domain` is not negative take the source's map. One number serves every row."""
        features = super().transform(X)
        if sample_domain is None:
            return features
        domain = np.reshape(sample_domain, (-1, 1))
        if domain.dtype.kind not in "iuf" or len(domain) not in (1, features.shape[0]):
            raise InputError("sample_domain must be one number, or one a row; negative for the target.")
        as_source = answer_rows(
            replace(self.predictor_, feature_map=self.source_map_), Predictor.unchanged, X
        )
        return np.where(domain < 0, features, as_source)

    def _transform_training_rows(self, X: Any, sample_domain: Any) -> Array:
        return self.transform(X, sample_domain=1 if sample_domain is None else sample_domain)

    def _method_name(self) -> str:
        return "sa"
