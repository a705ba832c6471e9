"""TFR's fit, in the five steps of docs/method.md."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.banks.landmarks import LandmarkBank
from tfr_dist.kernels.banks.tiles import TileBank, Tiles
from tfr_dist.kernels.formulas import Kernel
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import LargestScore, NearestRow
from tfr_dist.methods.pipeline import fit_fingerprint
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Diagnostics, Learned, kernel_shares
from tfr_dist.methods.tfr.graph import Geometry, exact_geometry, searched_geometry
from tfr_dist.methods.tfr.labelling import (
    answer_cautions,
    fit_temperature,
    resolve_prior,
    run_rounds,
    share_cautions,
    shares_of,
)
from tfr_dist.methods.tfr.metric import metric_embedding
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.weights import GAP_TOLERANCE, WeightSearch, sparing_panels, starting_sample
from tfr_dist.numerics.arrays import UNKNOWN, Array, unit_length
from tfr_dist.numerics.operators import DenseKernel
from tfr_dist.numerics.solvers import shortfall_notes
from tfr_dist.runtime.records import fingerprint

if TYPE_CHECKING:
    from tfr_dist.methods.tfr.estimator import TFR

DEFAULT_COMPONENTS = 100

Bank = TileBank | LandmarkBank


@dataclass(frozen=True)
class Fit:
    settings: "TFR"
    kernels: tuple[Kernel, ...]
    features: Features
    data: Dataset
    plan: Plan

    def run(self) -> tuple[Learned, Array]:
        """With the kernel weights."""
        bank, geometry = self.bank_and_geometry()
        objective = self._objective(np.r_[self.data.labels, self.data.checked], self.features, geometry)
        search = self._learn_weights(objective, bank, geometry)
        if self.settings.embedding == "metric":
            learned = self._learn_metric(objective, search, bank)
        else:
            learned = self._learn_scores(objective, search, bank, max(geometry.homophily.values()))
        notes = learned.notes + shortfall_notes(search.shortfalls)
        if self.settings.learn_weights and search.gap >= GAP_TOLERANCE:
            notes.append(f"The kernel weights stopped at a gap of {search.gap:.3g}, above {GAP_TOLERANCE}.")
        graphs = geometry.homophily, geometry.graph_weights, geometry.recall
        diagnostics = Diagnostics(
            kernel_shares(self.kernels, search.weights), search.gap, *graphs, search.history
        )
        return replace(learned, notes=notes, diagnostics=diagnostics), search.weights

    def bank_and_geometry(self) -> tuple[Bank, Geometry]:
        features, plan = self.features, self.plan
        graph = self.data.labels, self.settings.n_neighbors, self.settings.graph_weight
        bank: Bank
        if plan.form == "tiles":
            bank = self._tile_bank(features, "Computing kernel blocks")
            if plan.graph == "exact":
                return bank, exact_geometry(bank.tiles.neighbours, *graph)
        else:
            bank = LandmarkBank(features, self.kernels, plan.landmarks, plan.resident_bytes)
        return bank, searched_geometry(features, *graph, plan.graph == "approximate")

    def _tile_bank(self, features: Features, stage: str | None) -> TileBank:
        count = self.settings.n_neighbors
        return TileBank(
            Tiles(features, self.kernels, n_neighbors=count, shifted=True, dtype=np.float32, stage=stage)
        )

    def _objective(self, labels: Array, features: Features, geometry: Geometry) -> ClassObjective:
        settings, n_source = self.settings, features.layout.n_source
        penalties = settings.mmd_weight, settings.alpha / n_source
        return ClassObjective.of(labels, int(labels.max()) + 1, n_source, geometry.smoothness, *penalties)

    def _learn_weights(self, objective: ClassObjective, bank: Bank, geometry: Geometry) -> WeightSearch:
        settings, workspace = self.settings, self.features.workspace
        workspace.progress.begin("Learning kernel weights")
        # The weights are the costly part, so a resumed run finds them in the store.
        name = (
            f"checkpoints/{fingerprint(fit_fingerprint(settings, self.data), self.plan, self.features.seed)}"
        )
        history = workspace.recall(name)
        start = np.array(history[-1]["kernel_weights"]) if history else self._starting_weights(geometry)
        dense = self.plan.solver == "dense"
        search = WeightSearch(objective, bank, dense, settings.step, settings.learn_weights, start)
        if history:
            search.history, search.gap = history, history[-1]["gap"]
        elif settings.learn_weights or settings.embedding == "metric":
            search.descend("weights")
            workspace.keep(name, search.history)
        return search

    def _starting_weights(self, geometry: Geometry) -> Array:
        settings, weights = self.settings, np.full(len(self.kernels), 1 / len(self.kernels))
        if not settings.learn_weights or len(weights) == 1:
            return weights
        if sample := starting_sample(self.features, self.data.labels):
            (features, labels), graph_weight = sample, max(geometry.graph_weights.values())
            bank = self._tile_bank(features, None)
            geometry = exact_geometry(bank.tiles.neighbours, labels, settings.n_neighbors, graph_weight)
            labels = np.r_[labels, np.full(features.layout.n_target, UNKNOWN)]
            objective = self._objective(labels, features, geometry)
            search = WeightSearch(objective, bank, True, settings.step, True, weights)
            search.descend("sample")
            weights = search.weights
        return sparing_panels(weights, self.kernels) if self.plan.form == "landmarks" else weights

    def _learn_scores(
        self, objective: ClassObjective, search: WeightSearch, bank: Bank, homophily: float
    ) -> Learned:
        data, progress, contrasts = self.data, self.features.workspace.progress, objective.contrasts
        progress.begin("Labelling the target")
        known_shares = resolve_prior(self.settings.target_prior, data.classes, data.labels)
        rule = run_rounds(objective, search, homophily, known_shares)
        progress.begin("Checking kernel weights")
        search.descend("final weights")
        progress.begin("Calibrating")
        scores = objective.target_scores(search.solution)
        labelling = rule.label(scores)
        head = LargestScore(
            labelling.bias, fit_temperature(objective, search, labelling, self.features.ranks)
        )
        feature_map = bank.feature_map(search.weights, search.solution.coefficients @ contrasts)
        notes = share_cautions(rule, data.classes, shares_of(scores + labelling.bias))
        return Learned(
            feature_map, head, search.solution.scores @ contrasts, notes + answer_cautions(data.checked)
        )

    def _learn_metric(self, objective: ClassObjective, search: WeightSearch, bank: Bank) -> Learned:
        self.features.workspace.progress.begin("Embedding")
        kernel, count = search.solver.kernel, self.settings.n_components or DEFAULT_COMPONENTS
        assert isinstance(kernel, DenseKernel)
        solution = metric_embedding(objective, kernel, count, self.features.ranks)
        embedding = unit_length(solution.scores)
        feature_map = replace(bank.feature_map(search.weights, solution.coefficients), unit_rows=True)
        return Learned(
            feature_map, NearestRow.of(embedding[: objective.n_source], self.data.labels), embedding
        )
