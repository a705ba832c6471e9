"""Semi-supervised Transfer Component Analysis (Pan, Tsang, Kwok and Yang, 2011)."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.arrays import Array, Matrix
from tfr_dist.baselines.kernel_components import KERNEL_MATRICES, KernelProjection, centred
from tfr_dist.baselines.projecting import Table
from tfr_dist.blocks.plan import Shape
from tfr_dist.errors import InputError, require_count, require_flag, require_number
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.kernels.pairs import squared_distances
from tfr_dist.numerics.eigen import Whitening, matrix_of
from tfr_dist.numerics.graphs import adjacency, nearest_in
from tfr_dist.views import View


class SSTCA(KernelProjection):
    """`TCA` that also follows the source's labels, and keeps neighbours close.

    Parameters
    ----------
    n_components, mu, kernel, whiten : as for `TCA`.
    gamma : from 0 to 1, how much the labels count against the variance.
    lam : the weight of the neighbour graph, before division by N^2.
    n_neighbors : for that graph, whose edge width is the mean distance between rows.
    """

    mu: float
    gamma: float
    lam: float
    n_neighbors: int
    whiten: bool

    def __init__(
        self,
        *,
        n_components: int = 30,
        mu: float = 1.0,
        gamma: float = 0.5,
        lam: float = 1.0,
        n_neighbors: int = 5,
        kernel: Any = None,
        whiten: bool = False,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_settings(locals())

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("mu", self.mu, strict=True)
        require_number("lam", self.lam)
        require_number("gamma", self.gamma)
        if self.gamma > 1:
            raise InputError(f"gamma must be from 0 to 1, not {self.gamma!r}.")
        require_count("n_neighbors", self.n_neighbors)
        require_flag("whiten", self.whiten)

    def _square_entries(self, shape: Shape) -> int:
        return KERNEL_MATRICES * shape.size**2

    def _project(self, table: Table) -> tuple[FeatureMap, Array]:
        laplacian, basis = self._laplacian(table.rows), self._basis(table)
        design, shift = basis.design, table.mean_difference[:, None]
        members = np.zeros((table.size, table.labels.max() + 1))
        members[np.arange(table.n_source), table.labels] = 1
        members = centred(members)

        def penalty(columns: Array) -> Array:
            scores = design @ columns
            return self.mu * columns + design.T @ (shift @ (shift.T @ scores) + laplacian @ scores)

        def spread(scores: Array) -> Array:
            return self.gamma * members @ (members.T @ scores) + (1 - self.gamma) * centred(scores)

        try:
            constraint = Whitening.of_matrix(matrix_of(penalty, design.shape[1]))
        except np.linalg.LinAlgError:
            raise InputError(
                f"mu={self.mu:g} is lost in rounding beside the kernel. Raise it, or scale the rows down."
            ) from None
        directions = basis.directions(constraint, spread, self.n_components, self.whiten)
        return basis.feature_map(directions), design @ directions

    def _laplacian(self, rows: Matrix) -> Matrix:
        distances = squared_distances(rows, rows, np.float64)
        size = len(distances)
        width = np.sqrt(distances).sum() / (size * (size - 1)) or 1.0
        edges = adjacency(nearest_in(distances, self.n_neighbors), width**2)
        return (sparse.diags_array(edges.sum(axis=1)) - edges) * (self.lam / size**2)
