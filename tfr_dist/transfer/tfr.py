"""The default estimator."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.landmark_bank import LandmarkBank
from tfr_dist.blocks.plan import Plan, Resources
from tfr_dist.blocks.tile_bank import TileBank
from tfr_dist.blocks.tiles import Tiles
from tfr_dist.errors import InputError, require_choice, require_count, require_flag, require_number
from tfr_dist.estimator.adapter import DomainAdapter, Learned
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import shape_of
from tfr_dist.kernels.binding import bind_kernels, group_by_base
from tfr_dist.kernels.definitions import Kernel, Linear
from tfr_dist.kernels.maps import unit_length
from tfr_dist.numerics.operators import DenseKernel, KernelBank
from tfr_dist.numerics.readouts import LargestScore, NearestRow
from tfr_dist.numerics.simplex import STEPS
from tfr_dist.storage.records import fingerprint
from tfr_dist.transfer.calibration import fit_temperature
from tfr_dist.transfer.cautions import answer_cautions, share_cautions
from tfr_dist.transfer.checkpoints import Checkpoints
from tfr_dist.transfer.geometry import Geometry, exact_geometry, searched_geometry
from tfr_dist.transfer.labelling import shares_of
from tfr_dist.transfer.metric import metric_embedding
from tfr_dist.transfer.objective import Objective
from tfr_dist.transfer.planning import Choices
from tfr_dist.transfer.rounds import run_rounds
from tfr_dist.transfer.shares import resolve_prior
from tfr_dist.transfer.starting import sparing_panels, starting_sample
from tfr_dist.transfer.weights import GAP_TOLERANCE, WeightSearch
from tfr_dist.views import View

DEFAULT_COMPONENTS = 100

Bank = TileBank | LandmarkBank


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
        self.views = views
        self.store = store
        self.block_rows = block_rows
        self.form = form
        self.n_landmarks = n_landmarks
        self.graph = graph
        self.memory = memory
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("alpha", self.alpha, strict=True)
        require_number("mmd_weight", self.mmd_weight)
        if self.graph_weight != "auto":
            require_number('graph_weight, unless "auto",', self.graph_weight)
        require_count("n_neighbors", self.n_neighbors)
        require_flag("learn_weights", self.learn_weights)
        require_choice("step", self.step, STEPS)
        require_choice("embedding", self.embedding, ("scores", "metric"))
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        if self.embedding == "scores" and self.n_components is not None:
            raise InputError(
                'n_components needs embedding="metric": the scores have one column for each class.'
            )
        if self.embedding == "metric" and (self.solver == "iterative" or self.target_prior != "auto"):
            raise InputError(
                'embedding="metric" uses the dense solver and 1-NN: leave solver and target_prior at "auto".'
            )
        self._choices()

    def _takes_checked(self) -> bool:
        return self.embedding == "scores"

    def _choices(self) -> Choices:
        solver = "dense" if self.embedding == "metric" and self.solver == "auto" else self.solver
        return Choices(self.form, solver, self.graph, self.n_landmarks, self.block_rows, self.memory)

    def _bound_kernels(self, data: TrainingData) -> tuple[Kernel, ...]:
        # Weights fitted to the source's classes favour narrow Gaussians, which tell nothing of other classes.
        given = Linear() if self.kernels is None and self.embedding == "metric" else self.kernels
        return bind_kernels(given, list(data.views))

    def _plan(self, data: TrainingData, resources: Resources) -> Plan:
        resolve_prior(self.target_prior, data.classes, data.labels)
        kernels = self._bound_kernels(data)
        return self._choices().plan(shape_of(data, len(group_by_base(kernels))), resources, kernels)

    def _build_shared(self, features: Features, data: TrainingData, plan: Plan) -> None:
        self.kernels_ = self._bound_kernels(data)
        self._bank(features, data.labels, plan)

    def _learn(self, features: Features, data: TrainingData, plan: Plan) -> Learned:
        self.kernels_ = self._bound_kernels(data)
        bank, geometry = self._bank(features, data.labels, plan)
        features.workspace.progress.begin("Learning kernel weights")
        checkpoints = Checkpoints(
            features.workspace, fingerprint(self._fingerprint(data), plan, features.seed)
        )
        search = self._learn_weights(features, bank, geometry, data, plan, checkpoints)
        if self.embedding == "metric":
            learned = self._learn_metric(search, bank, features)
        else:
            learned = self._learn_scores(search, bank, features, data, max(geometry.homophily.values()))
        self.kernel_weights_, self.duality_gap_, self.history_ = search.weights, search.gap, search.history
        self.graph_weights_, self.graph_recall_ = geometry.graph_weights, geometry.recall
        self.homophily_ = geometry.homophily
        if self.learn_weights and search.gap >= GAP_TOLERANCE:
            learned.notes.append(
                f"The kernel weights stopped at a gap of {search.gap:.3g}, above {GAP_TOLERANCE}."
            )
        return learned

    def _learn_weights(
        self,
        features: Features,
        bank: Bank,
        geometry: Geometry,
        data: TrainingData,
        plan: Plan,
        checkpoints: Checkpoints,
    ) -> WeightSearch:
        history = checkpoints.history()
        if history:
            start = np.array(history[-1]["kernel_weights"])
        else:
            start = self._starting_weights(features, data.labels, geometry)
            start = (
                sparing_panels(start, self.kernels_)
                if plan.form == "landmarks" and self.learn_weights
                else start
            )
        search = self._search(bank, geometry, data.labels, data.checked, plan.solver == "dense", start)
        search.checkpoints = checkpoints
        if history:
            search.history, search.gap = history, history[-1]["gap"]
        elif self.learn_weights or self.embedding == "metric":
            search.descend("weights")
            checkpoints.keep_history(search.history)
        return search

    def _bank(self, features: Features, labels: Array, plan: Plan) -> tuple[Bank, Geometry]:
        bank: Bank
        if plan.form == "tiles":
            bank, geometry = self._exact_bank(features, labels, self.graph_weight, "Computing kernel blocks")
            if plan.graph == "exact":
                return bank, geometry
        else:
            bank = LandmarkBank(features, self.kernels_, plan.landmarks, plan.resident_bytes)
        approximate = plan.graph == "approximate"
        return bank, searched_geometry(features, labels, self.n_neighbors, self.graph_weight, approximate)

    def _exact_bank(
        self, features: Features, labels: Array, graph_weight: float | str, stage: str | None
    ) -> tuple[TileBank, Geometry]:
        tiles = Tiles(
            features, self.kernels_, n_neighbors=self.n_neighbors, shifted=True, dtype=np.float32, stage=stage
        )
        return TileBank(tiles), exact_geometry(tiles.neighbours, labels, self.n_neighbors, graph_weight)

    def _search(
        self, bank: KernelBank, geometry: Geometry, labels: Array, checked: Array, dense: bool, start: Array
    ) -> WeightSearch:
        objective = Objective(
            np.r_[labels, checked],
            int(labels.max()) + 1,
            len(labels),
            geometry.smoothness,
            self.mmd_weight,
            self.alpha / len(labels),
        )
        return WeightSearch(objective, bank, dense, self.step, self.learn_weights, start)

    def _starting_weights(self, features: Features, labels: Array, geometry: Geometry) -> Array:
        equal = np.full(len(self.kernels_), 1 / len(self.kernels_))
        if not self.learn_weights or len(equal) == 1 or not (sample := starting_sample(features, labels)):
            return equal
        bank, geometry = self._exact_bank(*sample, max(geometry.graph_weights.values()), None)
        search = self._search(
            bank, geometry, sample[1], np.full(sample[0].layout.n_target, UNKNOWN), True, equal
        )
        search.descend("sample")
        return search.weights

    def _learn_scores(
        self, search: WeightSearch, bank: Bank, features: Features, data: TrainingData, homophily: float
    ) -> Learned:
        progress, contrasts = features.workspace.progress, search.objective.contrasts
        progress.begin("Labelling the target")
        rule = run_rounds(search, homophily, resolve_prior(self.target_prior, data.classes, data.labels))
        progress.begin("Checking kernel weights")
        search.descend("final weights")
        progress.begin("Calibrating")
        scores = search.objective.target_scores(search.solution)
        labelling = rule.label(scores)
        readout = LargestScore(labelling.bias, fit_temperature(search, labelling, features.ranks))
        feature_map = bank.feature_map(search.weights, search.solution.coefficients @ contrasts)
        notes = share_cautions(rule, data.classes, shares_of(scores + labelling.bias))
        notes += answer_cautions(data.checked)
        return Learned(feature_map, readout, search.solution.scores @ contrasts, notes)

    def _learn_metric(self, search: WeightSearch, bank: Bank, features: Features) -> Learned:
        features.workspace.progress.begin("Embedding")
        objective, kernel = search.objective, search.solver.kernel
        assert isinstance(kernel, DenseKernel)
        solution = metric_embedding(
            objective, kernel, self.n_components or DEFAULT_COMPONENTS, features.ranks
        )
        embedding = unit_length(solution.scores)
        readout = NearestRow.of(embedding[: objective.n_source], objective.labels[: objective.n_source])
        feature_map = replace(bank.feature_map(search.weights, solution.coefficients), unit_rows=True)
        return Learned(feature_map, readout, embedding)
