"""Transfer Component Analysis (Pan, Tsang, Kwok and Yang, 2011)."""

import os
from collections.abc import Mapping
from typing import Any

from tfr_dist.arrays import Array
from tfr_dist.baselines.kernel_components import KernelProjection, centred
from tfr_dist.baselines.projecting import Table
from tfr_dist.errors import require_flag, require_number
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.numerics.eigen import Whitening
from tfr_dist.views import View


class TCA(KernelProjection):
    """The kernel directions with most variance for the least distance between the domains' means.

    Parameters
    ----------
    n_components : the most features.
    mu : the penalty on the directions' length.
    kernel : a kernel object, a function, or text such as "gaussian:2". The default is linear.
    whiten : scale the features to equal variance, instead of the directions to unit length.
    """

    mu: float
    whiten: bool

    def __init__(
        self,
        *,
        n_components: int = 30,
        mu: float = 1.0,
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
        require_flag("whiten", self.whiten)

    def _project(self, table: Table) -> tuple[FeatureMap, Array]:
        basis = self._basis(table)
        constraint = Whitening.of_low_rank(self.mu, basis.design.T @ table.mean_difference[:, None])
        directions = basis.directions(constraint, centred, self.n_components, self.whiten)
        return basis.feature_map(directions), basis.design @ directions
