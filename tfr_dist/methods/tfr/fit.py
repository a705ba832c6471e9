"""TFR's fit, in the five steps of docs/explanation/method.md."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse

from tfr_dist.kernels.centres import without_own_rows
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.kernels.landmarks import LandmarkBank
from tfr_dist.kernels.tiles import TileBank, Tiles
from tfr_dist.labels.classes import LargestScore, NearestRow
from tfr_dist.methods.base import Diagnostics, Learned, kernel_shares
from tfr_dist.methods.tfr.constants import EQUAL_PART, SAMPLED_GAP
from tfr_dist.methods.tfr.described import DescribedRule, with_descriptions
from tfr_dist.methods.tfr.graph import Geometry, exact_geometry, searched_geometry
from tfr_dist.methods.tfr.labelling import LabellingRule
from tfr_dist.methods.tfr.metric import DEFAULT_COMPONENTS, metric_embedding
from tfr_dist.methods.tfr.objective import ClassObjective, Objective
from tfr_dist.methods.tfr.settings import ClassSettings, KernelSettings
from tfr_dist.methods.tfr.shares import bias_for_shares, resolve_prior
from tfr_dist.methods.tfr.weights import GAP_TOLERANCE, WeightSearch, sparing_panels, starting_sample
from tfr_dist.numerics.arrays import UNKNOWN, Array, unit_length
from tfr_dist.numerics.graphs import Neighbours
from tfr_dist.numerics.solvers import DenseKernel, shortfall_notes
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.runtime.executors import thread_pools
from tfr_dist.runtime.records import fingerprint

Bank = TileBank | LandmarkBank


@dataclass(frozen=True)
class KernelFit(ABC):
    """What every kind of label shares."""

    settings: KernelSettings
    kernels: tuple[Kernel, ...]
    features: Features
    data: Dataset
    plan: Plan

    def run(self) -> Learned:
        # Beside workers the driver's products are small, and BLAS's idle threads would spin after each.
        with thread_pools().limit(limits=1, user_api="blas") if self.plan.spread_bytes else nullcontext():
            return self._run()

    def _run(self) -> Learned:
        bank, geometry = self.bank_and_geometry()
        search = self._learn_weights(self._objective(geometry).weighted(self.data.weights), bank, geometry)
        learned = self._label(search, bank, geometry)
        if self.data.choice and not all(isinstance(kernel, Linear) for kernel in self.kernels):
            feature_map, change = without_own_rows(learned.feature_map, self.features)
            learned = replace(learned, feature_map=feature_map, embedding=learned.embedding + change)
        notes = list(dict.fromkeys([*learned.notes, *shortfall_notes(search.shortfalls)]))
        if self.settings.learn_weights and search.gap >= search.tolerance:
            notes.append(
                f"The kernel weights stopped at a gap of {search.gap:.3g}, above {search.tolerance}."
            )
        diagnostics = replace(
            learned.diagnostics,
            kernel_weights=kernel_shares(self.kernels, search.weights),
            duality_gap=search.gap,
            homophily=geometry.homophily,
            graph_weights=geometry.graph_weights,
            graph_recall=geometry.recall,
            history=learned.diagnostics.history or search.history,
        )
        attributes = {
            "kernels_": self.kernels,
            "kernel_weights_": search.weights,
            "duality_gap_": search.gap,
            "history_": diagnostics.history,
            "adaptation_": diagnostics.adaptation,
        }
        return replace(
            learned, notes=notes, diagnostics=diagnostics, attributes=attributes, plan=self._placed_plan
        )

    @property
    def _alpha(self) -> float:
        return 1.0 if self.settings.alpha == "auto" else float(self.settings.alpha)

    @property
    def _least_weights(self) -> Array:
        """The source alone can favour a view that does not transfer, so most views cannot be dropped."""
        if not self.data.choice:
            return np.zeros(len(self.kernels))
        is_kept = np.array([self.data.views[str(kernel.view)].is_always_weighted for kernel in self.kernels])
        return EQUAL_PART * is_kept / is_kept.sum()

    @cached_property
    def _placed_plan(self) -> Plan:
        return self.plan.with_widths(self.features, self.kernels)

    def bank_and_geometry(self) -> tuple[Bank, Geometry]:
        features, plan = self.features, self.plan
        bank: Bank
        if plan.form == "tiles":
            bank = self._tile_bank(features, "Computing kernel blocks")
        else:
            bank = LandmarkBank(features, self.kernels, self._placed_plan)
        return bank, self._geometry(bank)

    @abstractmethod
    def _geometry(self, bank: Bank) -> Geometry: ...

    @abstractmethod
    def _objective(self, geometry: Geometry) -> Objective: ...

    @abstractmethod
    def _sample_objective(self, bank: TileBank, labels: Array, geometry: Geometry) -> Objective:
        """`labels` are the sample's, and `geometry` is that of all the rows."""

    @abstractmethod
    def _label(self, search: WeightSearch, bank: Bank, geometry: Geometry) -> Learned: ...

    def _tile_bank(self, features: Features, stage: str | None) -> TileBank:
        count = self.settings.n_neighbors
        return TileBank(
            Tiles(features, self.kernels, n_neighbors=count, shifted=True, dtype=np.float32, stage=stage)
        )

    @cached_property
    def _readable(self) -> Array:
        """Whether each target row has anything in it. If none has, all count."""
        has_terms = ~self.features.empty_rows()[len(self.data.source) :] | (not self.data.reads_text)
        return has_terms | (not has_terms.any())

    def _learn_weights(self, objective: Objective, bank: Bank, geometry: Geometry) -> WeightSearch:
        settings, workspace = self.settings, self.features.workspace
        workspace.progress.begin("Learning kernel weights")
        # The weights are the costly part, so a resumed run finds them in the store.
        name = f"checkpoints/{fingerprint(settings.fingerprint(self.data), self.plan, self.features.seed)}"
        history = workspace.recall(name)
        start = np.array(history[-1]["kernel_weights"]) if history else self._starting_weights(geometry)
        dense = self.plan.solver == "dense"
        tolerance = SAMPLED_GAP if self.data.choice and self.plan.weight_sample else GAP_TOLERANCE
        search = WeightSearch(
            objective,
            bank,
            dense,
            settings.step,
            settings.learn_weights,
            start,
            self._least_weights,
            tolerance,
        )
        if history:
            search.history, search.gap = history, history[-1]["gap"]
        else:
            search.descend("weights")
            workspace.keep(name, search.history)
        return search

    def _starting_weights(self, geometry: Geometry) -> Array:
        settings, weights = self.settings, np.full(len(self.kernels), 1 / len(self.kernels))
        if not settings.learn_weights or len(weights) == 1 or not self.plan.weight_sample:
            return weights
        sample = starting_sample(self.features, self.data.targets.strata, self.plan.weight_sample)
        bank = self._tile_bank(sample[0], None)
        objective = self._sample_objective(bank, self.data.labels[sample[1]], geometry)
        search = WeightSearch(objective, bank, True, settings.step, True, weights, self._least_weights)
        search.descend("sample")
        spares = self.plan.form == "landmarks" and not self.data.choice
        return sparing_panels(search, self.kernels) if spares else search.weights


class ClassFit(KernelFit):
    settings: ClassSettings
    rule = LabellingRule

    def _geometry(self, bank: Bank) -> Geometry:
        graph = self.data.labels, self.settings.n_neighbors, self.settings.graph_weight
        if isinstance(bank, TileBank) and self.plan.graph == "exact":
            return exact_geometry(self._neighbours(bank), *graph)
        return searched_geometry(self.features, self._graph_views, *graph, self.plan.graph == "approximate")

    @property
    def _graph_views(self) -> list[str]:
        names = list(self.features.views)
        return [name for name in names if not self.data.views[name].is_column] or names

    def _neighbours(self, bank: TileBank) -> dict[str, Neighbours]:
        return {name: own for name, own in bank.tiles.neighbours.items() if name in self._graph_views}

    def _objective(self, geometry: Geometry) -> Objective:
        return self._of_labels(self.data.labels, geometry).supervised(self.data.supervision)

    def _sample_objective(self, bank: TileBank, labels: Array, geometry: Geometry) -> Objective:
        weight, count = max(geometry.graph_weights.values()), self.settings.n_neighbors
        return self._of_labels(labels, exact_geometry(self._neighbours(bank), labels, count, weight))

    def _of_labels(self, source: Array, geometry: Geometry) -> ClassObjective:
        penalties = self.settings.mmd_weight, self._alpha / len(source)
        labels = np.pad(source, (0, geometry.smoothness.shape[0] - len(source)), constant_values=UNKNOWN)
        return ClassObjective.of(labels, len(self.data.classes), len(source), geometry.smoothness, *penalties)

    def _label(self, search: WeightSearch, bank: Bank, geometry: Geometry) -> Learned:
        objective = search.objective
        assert isinstance(objective, ClassObjective)
        self.features.workspace.progress.begin("Labelling the target")
        rule = self.rule(
            self.settings, objective, search, geometry, self.features, self.data, self.plan, self._readable
        )
        labelled = rule.label()
        return Learned(
            bank.feature_map(search.weights, labelled.solution.coefficients),
            labelled.head,
            labelled.solution.scores,
            rule.notes_on(labelled),
            Diagnostics(history=labelled.history, adaptation=labelled.adaptation, evidence=labelled.evidence),
            rule.features_of_empty(labelled),
        )


class MetricFit(ClassFit):
    """It learns the kernel weights as for scores, and labels by 1-NN."""

    def _label(self, search: WeightSearch, bank: Bank, geometry: Geometry) -> Learned:
        self.features.workspace.progress.begin("Embedding")
        kernel, count = search.solver.kernel, self.settings.n_components or DEFAULT_COMPONENTS
        objective = search.objective
        assert isinstance(kernel, DenseKernel)
        assert isinstance(objective, ClassObjective)
        solution = metric_embedding(objective, kernel, count, self.features.ranks)
        embedding = unit_length(solution.scores)
        feature_map = replace(bank.feature_map(search.weights, solution.coefficients), unit_rows=True)
        return Learned(
            feature_map, NearestRow.of(embedding[: objective.n_source], self.data.labels), embedding
        )


class DescribedFit(ClassFit):
    """One row a class can judge neither the kernels nor a graph."""

    rule = DescribedRule

    def _geometry(self, bank: Bank) -> Geometry:
        size = self.features.layout.size
        return Geometry({}, {}, sparse.csr_array((size, size)), {})


class ClassTFR(ClassSettings):
    def _fit(self, data: Dataset, features: Features, plan: Plan) -> ClassFit:
        if data.is_description.all():
            settings = replace(self, learn_weights=False)
            return DescribedFit(settings, self.bound_kernels(data), features, data, plan)
        kind = MetricFit if self.embedding == "metric" else ClassFit
        return kind(self, self.bound_kernels(data), features, data, plan)

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        self._fit(data, features, plan).bank_and_geometry()

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        if data.is_description.any() and not data.is_description.all():
            return self._learn_from_both(data, features, plan)
        learned = self._fit(data, features, plan).run()
        graphs = {
            f"{name}_": getattr(learned.diagnostics, name)
            for name in ("homophily", "graph_weights", "graph_recall")
        }
        return replace(learned, attributes=learned.attributes | graphs)

    def _learn_from_both(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        """The rows and the descriptions each teach a model. The user's shares hold for the two together."""
        apart, models, places = replace(self, target_prior="auto"), [], []
        for rows in (~data.is_description, data.is_description):
            part = replace(data.of_source(rows), copies=data.copies)
            kept = np.r_[np.flatnonzero(rows), len(rows) : features.layout.size]
            own = replace(features.subset(kept, plan.block_rows), workspace=features.workspace)
            models.append(apart.learn(part, own, plan))
            places.append(np.unique(data.labels[rows]))
        learned = with_descriptions(models[0], models[1], (places[0], places[1]), data, features)
        shares = resolve_prior(self.target_prior, data.classes, data.labels)
        if shares is None:
            return learned
        scores = np.repeat(learned.embedding[len(data.source) :], data.copies, axis=0)
        head = replace(cast(LargestScore, learned.head), bias=bias_for_shares(scores, shares))
        return replace(learned, head=head)
