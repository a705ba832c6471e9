"""The default estimator."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.kernels.spec import bind_kernels, group_by_base
from tfr_dist.methods.base import DomainAdapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Learned
from tfr_dist.methods.tfr.fit import Fit
from tfr_dist.methods.tfr.forms import choose_form
from tfr_dist.methods.tfr.labelling import resolve_prior
from tfr_dist.numerics.graphs import NEIGHBOUR_LIST_LENGTH
from tfr_dist.numerics.simplex import STEPS
from tfr_dist.runtime.workspace import Resources, memory_bytes
from tfr_dist.settings import (
    one_of,
    require_count,
    require_flag,
    require_number,
    require_positive,
    unless,
)
from tfr_dist.views.base import View


class TFR(DomainAdapter):
    """Transfer Feature Representation: learns kernel weights, and a map that serves both domains.

    Parameters
    ----------
    kernels : kernels or functions `f(X, Z)`; by default linear and ten Gaussians, for each view.
    alpha : the penalty on the size of the map.
    mmd_weight : how strongly the domains' class means are drawn together.
    graph_weight : how strongly neighbouring target rows get like scores. "auto" judges that on the source.
    n_neighbors : neighbours of each row in the target graph.
    target_prior : "auto", "source", or a mapping from each class to its share of the target.
    learn_weights : False keeps equal kernel weights.
    step : "newton" or "reduced-gradient".
    solver : "auto", "dense" or "iterative".
    embedding : "scores" gives one feature a class. "metric" gives `n_components` (100) of unit length,
        predicts by 1-NN, and by default uses the linear kernel alone.
    views : names mapped to views; by default words for text, and the numbers themselves otherwise.
    store : a folder or URL that keeps the blocks; by default a temporary folder.
    block_rows : rows in a block. It changes speed and memory, not the answer.
    form : "tiles" is exact, "landmarks" scales; "auto" chooses by size.
    n_landmarks : rows that stand in for all, in the landmark form's non-linear kernels.
    graph : "exact" or "approximate" neighbours; "auto" chooses by size.
    memory : the most that the plan may give the driver, such as "8GiB"; by default what is free.
    random_state : seeds the samples that the fit draws.

    Attributes
    ----------
    classes_, target_shares_ : the classes, and the share of the target's rows that each was given.
    kernels_, kernel_weights_ : the basis kernels, and their weights, which sum to 1.
    duality_gap_ : a bound on how far the objective is above its minimum over the weights, as a share of it.
    homophily_, graph_weights_ : by view, how well nearness predicts a source label, and the graph's weight.
    graph_recall_ : by view, the share of a sample's true neighbours that an approximate graph found.
    history_ : one dictionary for each weight step and labelling round.
    to_check_ : up to 100 target rows whose labels are most worth checking. It is not saved.
    warnings_ : what deserves a second look, in words.
    """

    _rules = DomainAdapter._rules | {
        "alpha": require_positive,
        "mmd_weight": require_number,
        "graph_weight": unless("auto", require_number),
        "n_neighbors": require_count,
        "learn_weights": require_flag,
        "step": one_of(*STEPS),
        "solver": one_of("auto", "dense", "iterative"),
        "embedding": one_of("scores", "metric"),
        "n_components": unless(None, require_count),
        "form": one_of("auto", "tiles", "landmarks"),
        "n_landmarks": partial(require_count, least=2),
        "graph": one_of("auto", "exact", "approximate"),
    }
    _collapse_advice = "give the shares with `target_prior`"

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        alpha: float = 1.0,
        mmd_weight: float = 10.0,
        graph_weight: float | str = "auto",
        n_neighbors: int = 5,
        target_prior: Mapping[Any, float] | str = "auto",
        learn_weights: bool = True,
        step: str = "newton",
        solver: str = "auto",
        embedding: str = "scores",
        n_components: int | None = None,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        form: str = "auto",
        n_landmarks: int = 1000,
        graph: str = "auto",
        memory: int | str | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.kernels = kernels
        self.alpha = alpha
        self.mmd_weight = mmd_weight
        self.graph_weight = graph_weight
        self.n_neighbors = n_neighbors
        self.target_prior = target_prior
        self.learn_weights = learn_weights
        self.step = step
        self.solver = solver
        self.embedding = embedding
        self.n_components = n_components
        self.form = form
        self.n_landmarks = n_landmarks
        self.graph = graph
        self.memory = memory

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.embedding == "scores" and self.n_components is not None:
            raise InputError(
                'n_components needs embedding="metric": the scores have one column for each class.'
            )
        if self.embedding == "metric" and (self.solver == "iterative" or self.target_prior != "auto"):
            raise InputError(
                'embedding="metric" uses the dense solver and 1-NN: leave solver and target_prior at "auto".'
            )
        if self.form == "landmarks" and (self.solver == "dense" or self.embedding == "metric"):
            raise InputError('The dense solver and embedding="metric" need tiles: leave form at "auto".')
        memory_bytes(self.memory)

    def _takes_checked(self) -> bool:
        return self.embedding == "scores"

    def _bound_kernels(self, data: Dataset) -> tuple[Kernel, ...]:
        # Weights fitted to the source's classes favour narrow Gaussians, which tell nothing of other classes.
        given = Linear() if self.kernels is None and self.embedding == "metric" else self.kernels
        return bind_kernels(given, list(data.views))

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        resolve_prior(self.target_prior, data.classes, data.labels)
        kernels = self._bound_kernels(data)
        return choose_form(self, data.size(len(group_by_base(kernels))), resources, kernels)

    def _shared_settings(self) -> object:
        return self.kernels, self.embedding, max(self.n_neighbors, NEIGHBOUR_LIST_LENGTH)

    def _build_shared(self, features: Features, data: Dataset, plan: Plan) -> None:
        Fit(self, self._bound_kernels(data), features, data, plan).bank_and_geometry()

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        self.kernels_ = self._bound_kernels(data)
        learned, self.kernel_weights_ = Fit(self, self.kernels_, features, data, plan).run()
        own = learned.diagnostics
        self.duality_gap_, self.history_, self.homophily_ = own.duality_gap, own.history, own.homophily
        self.graph_weights_, self.graph_recall_ = own.graph_weights, own.graph_recall
        return learned
