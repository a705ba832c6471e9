"""TFR's fit, in the five steps of docs/method.md."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.banks.landmarks import LandmarkBank
from tfr_dist.kernels.banks.tiles import TileBank, Tiles
from tfr_dist.kernels.formulas import Kernel
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import NearestRow
from tfr_dist.methods.pipeline import fit_fingerprint
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Diagnostics, Learned, kernel_shares
from tfr_dist.methods.tfr.constants import EQUAL_PART
from tfr_dist.methods.tfr.graph import Geometry, exact_geometry, searched_geometry
from tfr_dist.methods.tfr.labelling import LabellingRule
from tfr_dist.methods.tfr.metric import metric_embedding
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.teacher import teach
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
        lessons, taught_notes = teach(self.settings, self.data, self.features.workspace)
        bank, geometry = self.bank_and_geometry()
        objective = self._objective(np.r_[self.data.labels, self.data.checked], self.features, geometry)
        objective = objective.with_lessons(lessons)
        search = self._learn_weights(objective, bank, geometry)
        if self.settings.embedding == "metric":
            learned = self._learn_metric(objective, search, bank)
        else:
            learned = self._learn_scores(objective, search, bank, geometry)
        notes = list(dict.fromkeys([*taught_notes, *learned.notes, *shortfall_notes(search.shortfalls)]))
        if self.settings.learn_weights and search.gap >= GAP_TOLERANCE:
            notes.append(f"The kernel weights stopped at a gap of {search.gap:.3g}, above {GAP_TOLERANCE}.")
        diagnostics = replace(
            learned.diagnostics,
            kernel_weights=kernel_shares(self.kernels, search.weights),
            duality_gap=search.gap,
            homophily=geometry.homophily,
            graph_weights=geometry.graph_weights,
            graph_recall=geometry.recall,
            history=learned.diagnostics.history or search.history,
        )
        return replace(learned, notes=notes, diagnostics=diagnostics), search.weights

    @property
    def _equal_part(self) -> float:
        """The source alone can favour a view that does not transfer, so no chosen view is dropped."""
        return EQUAL_PART if self.data.choice else 0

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
        search = WeightSearch(
            objective, bank, dense, settings.step, settings.learn_weights, start, self._equal_part
        )
        if history:
            search.history, search.gap = history, history[-1]["gap"]
        else:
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
            search = WeightSearch(objective, bank, True, settings.step, True, weights, self._equal_part)
            search.descend("sample")
            weights = search.weights
        spares = self.plan.form == "landmarks" and not self._equal_part
        return sparing_panels(weights, self.kernels) if spares else weights

    def _learn_scores(
        self, objective: ClassObjective, search: WeightSearch, bank: Bank, geometry: Geometry
    ) -> Learned:
        self.features.workspace.progress.begin("Labelling the target")
        rule = LabellingRule(self.settings, objective, search, geometry, self.features, self.data)
        labelled = rule.choose()
        return Learned(
            bank.feature_map(search.weights, labelled.solution.coefficients),
            labelled.head,
            labelled.solution.scores,
            rule.notes_on(labelled),
            Diagnostics(history=labelled.history, adaptation=labelled.adaptation, evidence=labelled.evidence),
            rule.features_of_empty(labelled),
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
