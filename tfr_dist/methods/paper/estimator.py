"""The method as published: Algorithm 1, then Equation 8's embedding and 1-NN."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfr_dist.errors import RefusedError
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base, bind_kernels, group_by_base
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.kernels.tiles import Tiles
from tfr_dist.methods.base import DomainAdapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import NearestRow
from tfr_dist.methods.paper.objective import PaperObjective, PaperPoint
from tfr_dist.methods.plan import Plan, plan_tiles
from tfr_dist.methods.result import Diagnostics, Learned, kernel_shares
from tfr_dist.numerics.arrays import Array, squared_distances
from tfr_dist.numerics.graphs import (
    NEIGHBOUR_LIST_LENGTH,
    Neighbours,
    adjacency,
    normalised_laplacian,
    same_class_laplacian,
)
from tfr_dist.numerics.simplex import SUFFICIENT_DECREASE, move, reduced_gradient_direction
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import (
    one_of,
    require_count,
    require_flag,
    require_number,
    require_positive,
    require_whole,
)
from tfr_dist.views.base import View

MAX_ROWS = 10_000
MATRICES_IN_MEMORY = 12
# Added to K's diagonal, as a share of its mean: the paper inverts K, and wide Gaussians are singular.
JITTER = 1e-6
SMALLEST_MOVE = 1e-3


class PaperTFR(DomainAdapter):
    """The algorithm of Wang, Wang, Zhang and Xu (AAAI 2015) as printed. For good labels, use `TFR`.

    It labels by 1-NN, gives one feature for each training row, and takes at most 10,000 rows in all.

    Parameters
    ----------
    kernels : list of Kernel or callable, default=None
        By default the paper's eleven, with absolute widths. They are not centred.
    mmd_weight : float, default=1.0
        The paper's lambda: how strongly the domains' means are drawn together.
    diffusion : float, default=1.0
        The paper's sigma_d: how far likeness spreads along the graphs.
    edge_width : float, default=1.0
        The paper's sigma: the width of the Gaussian that weighs the graphs' edges.
    n_neighbors : int, default=3
        The paper's k: neighbours of each row in the target graph.
    ridge : float, default=0.0
        Added in A* = 2 (K B K + ridge I)^-1. The paper has none, and without it J does not depend on d.
    init : {"random", "equal"}, default="random"
        The starting weights.
    learn_weights : bool, default=True
        False gives the paper's TFR-avg, with equal weights throughout.
    max_iter : int, default=20
        A cap on Algorithm 1, which otherwise stops when no weight moves by 0.001.
    views, store, block_rows, random_state
        As for `TFR`. The graphs are built on the first view.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.
    kernels_, kernel_weights_
        As for `TFR`.
    history_ : list of dict
        At each iteration J, the weights and, where a step was tried, Equation 15's gradient.

    See Also
    --------
    TFR : The same goals, with an objective that labels better.

    Examples
    --------
    >>> from tfr_dist import PaperTFR
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> model = PaperTFR(learn_weights=False).fit(source, labels, target)
    >>> model.kernel_weights_.shape, model.transform(target).shape
    ((11,), (4, 10))
    """

    _rules = DomainAdapter._rules | {
        **dict.fromkeys(("mmd_weight", "diffusion", "ridge"), require_number),
        "edge_width": require_positive,
        "n_neighbors": require_count,
        "max_iter": require_whole,
        "learn_weights": require_flag,
        "init": one_of("random", "equal"),
    }

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        mmd_weight: float = 1.0,
        diffusion: float = 1.0,
        edge_width: float = 1.0,
        n_neighbors: int = 3,
        ridge: float = 0.0,
        init: str = "random",
        learn_weights: bool = True,
        max_iter: int = 20,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.kernels = kernels
        self.mmd_weight = mmd_weight
        self.diffusion = diffusion
        self.edge_width = edge_width
        self.n_neighbors = n_neighbors
        self.ridge = ridge
        self.init = init
        self.learn_weights = learn_weights
        self.max_iter = max_iter

    def _method_name(self) -> str:
        return "paper" if self.learn_weights else "paper-avg"

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        shape = data.size(len(group_by_base(bind_kernels(self.kernels, list(data.views)))) + 1)
        advice = "Pass fewer rows, or use the default method, TFR."
        if shape.size > MAX_ROWS:
            raise RefusedError(
                f"The paper's method inverts N x N matrices, so it takes at most {MAX_ROWS:,} rows; "
                f"this job has {shape.size:,}. {advice}"
            )
        return plan_tiles(shape, resources, "dense", self.block_rows, MATRICES_IN_MEMORY, 8).check(
            resources, advice
        )

    def _shared_settings(self) -> object:
        return self.kernels, max(self.n_neighbors, NEIGHBOUR_LIST_LENGTH)

    def _build_shared(self, features: Features, data: Dataset, plan: Plan) -> None:
        self._tiles(features)

    def _tiles(self, features: Features) -> Tiles:
        kernels = bind_kernels(self.kernels, list(features.views), relative=False)
        # K is inverted, which float32's rounding would not survive.
        return Tiles(features, kernels, n_neighbors=self.n_neighbors, shifted=False, dtype=np.float64)

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        tiles = self._tiles(features)
        self.kernels_ = tuple(tiles.kernels)
        features.workspace.progress.begin("Building diffusion kernels")
        objective = PaperObjective(
            self._laplacians(tiles, data.labels), self.diffusion, self.mmd_weight, self.ridge
        )
        weights = np.full(len(self.kernels_), 1 / len(self.kernels_))
        if self.learn_weights and self.init == "random":
            weights = np.random.default_rng(features.seed).dirichlet(np.ones(len(weights)))
        self.history_: list[dict[str, object]] = []
        while True:
            features.workspace.progress.begin("Learning kernel weights")
            point = PaperPoint(objective, _jittered_kernel(tiles, weights))
            self.history_.append(
                {"stage": "weights", "objective": point.value, "kernel_weights": weights.tolist()}
            )
            going_on = self.learn_weights and len(self.history_) <= self.max_iter
            if not going_on or (moved := self._step(tiles, point, weights)) is None:
                break
            weights = moved
            del point
        self.kernel_weights_ = weights
        # Without the jitter, as for new rows: a training row passed to transform then lands on itself.
        embedding = tiles.assemble(weights) @ point.root
        terms = tiles.kernel_terms(weights, np.flatnonzero(weights), point.root)
        head = NearestRow.of(embedding[: len(data.labels)], data.labels)
        diagnostics = Diagnostics(kernel_shares(self.kernels_, weights), history=self.history_)
        return Learned(FeatureMap(tuple(terms), np.zeros(len(embedding))), head, embedding, [], diagnostics)

    def _laplacians(self, tiles: Tiles, labels: Array) -> tuple[Array, Array]:
        features, n_source = tiles.features, len(labels)
        view = next(iter(features.views))
        rows = features.matrix(Base(view)).take(features.workspace, np.arange(n_source))
        source = same_class_laplacian(squared_distances(rows, rows, np.float64), labels, self.edge_width)
        lists = tiles.neighbours[view].nearest(self.n_neighbors)
        nearest = adjacency(
            Neighbours(lists.indices[n_source:] - n_source, lists.distances[n_source:]), self.edge_width**2
        )
        return source, normalised_laplacian(nearest).toarray()

    def _step(self, tiles: Tiles, point: PaperPoint, weights: Array) -> Array | None:
        """Equation 16 with a line search on F(., A*), since J is flat. None once d would barely move."""
        gradient = tiles.inner_products(point.gradient_matrix())
        self.history_[-1]["gradient"] = gradient.tolist()
        direction = reduced_gradient_direction(weights, gradient)
        slope, reach, length = float(direction @ gradient), float(np.abs(direction).max()), 1.0
        if slope >= 0:
            return None
        value_at = point.along(tiles.assemble(direction))
        # A full step, however short, clears a weight and so opens the way for longer ones.
        while length == 1 or length * reach >= SMALLEST_MOVE:
            if value_at(length) <= point.value + SUFFICIENT_DECREASE * length * slope:
                return move(weights, direction, length)
            length /= 2
        return None


def _jittered_kernel(tiles: Tiles, weights: Array) -> Array:
    kernel = tiles.assemble(weights)
    kernel[np.diag_indices_from(kernel)] += JITTER * (np.trace(kernel) / len(kernel) or 1.0)
    return kernel
