"""Joint Distribution Adaptation (Long, Wang, Ding, Sun and Yu, 2013)."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.baselines.kernel_components import KernelProjection, centred
from tfr_dist.baselines.projecting import Table
from tfr_dist.errors import require_count, require_number
from tfr_dist.kernels.maps import FeatureMap, unit_length
from tfr_dist.numerics.eigen import Whitening
from tfr_dist.numerics.readouts import NearestRow
from tfr_dist.views import View


class JDA(KernelProjection):
    """`TCA` that also matches each class's means, on labels that 1-NN renews. Features have unit length.

    Parameters
    ----------
    n_components, kernel : as for `TCA`.
    lam : the penalty on the directions' length.
    max_iter : the most passes. It stops sooner if no label changes.
    """

    lam: float
    max_iter: int

    def __init__(
        self,
        *,
        n_components: int = 100,
        lam: float = 1.0,
        max_iter: int = 10,
        kernel: Any = None,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_settings(locals())

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("lam", self.lam, strict=True)
        require_count("max_iter", self.max_iter)

    def _project(self, table: Table) -> tuple[FeatureMap, Array]:
        basis, guesses = self._basis(table), None
        for done in range(1, self.max_iter + 1):
            constraint = Whitening.of_low_rank(self.lam, basis.design.T @ _differences(table, guesses))
            directions = basis.directions(constraint, centred, self.n_components)
            embedding = unit_length(basis.design @ directions)
            source, target = np.split(embedding, [table.n_source])
            previous, guesses = guesses, NearestRow.of(source, table.labels).scores(target).argmax(axis=1)
            self.n_iter_ = done
            if previous is not None and np.array_equal(previous, guesses):
                break
        return replace(basis.feature_map(directions), unit_rows=True), embedding


def _differences(table: Table, guesses: Array | None) -> Array:
    """E, where the matching term E E' has unit Frobenius norm."""
    n_classes = table.labels.max() + 1
    columns = np.sqrt(n_classes) * table.mean_difference[:, None]
    if guesses is not None:
        source, target = (np.eye(n_classes)[labels] for labels in (table.labels, guesses))
        by_class = np.vstack([source / source.sum(axis=0), -target / np.maximum(target.sum(axis=0), 1)])
        columns = np.hstack([columns, by_class])
    return columns / np.sqrt(np.linalg.norm(columns.T @ columns))
