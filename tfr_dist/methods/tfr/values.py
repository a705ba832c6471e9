"""TFR for tags and for numbers: cautious rounds, and a head that suits the kind of label."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.tiles import TileBank
from tfr_dist.labels.numbers import MedianCurve, Numbers
from tfr_dist.labels.tags import Tags, TagThreshold
from tfr_dist.methods.base import Diagnostics, Learned, Method
from tfr_dist.methods.tfr.calibration import held_out_scores, median_curve, tag_chances
from tfr_dist.methods.tfr.cautious import CautiousRule
from tfr_dist.methods.tfr.constants import PILED_SHARE
from tfr_dist.methods.tfr.fit import Bank, KernelFit
from tfr_dist.methods.tfr.graph import Geometry
from tfr_dist.methods.tfr.objective import Objective, ValueObjective
from tfr_dist.methods.tfr.settings import KernelSettings
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.solvers import Solution
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import require_positive, unless

UNADAPTED_SETTINGS: dict[str, Any] = {"adaptation": "none", "learn_weights": False}

# From the source's labels, and some of its rows with their held-out scores.
HeadMaker = Callable[[Any, Array, Array], TagThreshold | MedianCurve]


class ValueTFR(KernelSettings):
    graph = "exact"  # none is made, so the plan need leave no room for an index

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        return replace(super().plan(data, resources), graph="")

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        ValueFit(self, self.bound_kernels(data), features, data, plan, self.head).bank_and_geometry()

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        return ValueFit(self, self.bound_kernels(data), features, data, plan, self.head).run()

    def unadapted(self) -> Method:
        return replace(self, **UNADAPTED_SETTINGS)

    @abstractmethod
    def head(self, targets: Any, rows: Array, scores: Array) -> TagThreshold | MedianCurve: ...


@dataclass(frozen=True, kw_only=True)
class TagTFR(ValueTFR):
    kind = Tags

    alpha: Annotated[float | str, require_positive] = 0.3

    def head(self, targets: Tags, rows: Array, scores: Array) -> TagThreshold:
        truth = targets.values(targets.labels)
        midpoint, temperature = tag_chances(scores, truth[rows])
        return TagThreshold(midpoint, temperature, midpoint, bool(truth.any(axis=1).all()), targets.as_matrix)


@dataclass(frozen=True, kw_only=True)
class NumberTFR(ValueTFR):
    kind = Numbers

    tolerance: Annotated[float | None, unless(None, require_positive)] = None

    def head(self, targets: Numbers, rows: Array, scores: Array) -> MedianCurve:
        truth = targets.values(targets.labels)
        return median_curve(scores[:, 0], truth[rows], _ends(truth), self.tolerance or usual_tolerance(truth))


@dataclass(frozen=True)
class ValueFit(KernelFit):
    """For tags and numbers. Neighbours need not share those, so there is no graph."""

    head_of: HeadMaker

    def _geometry(self, bank: Bank) -> Geometry:
        return Geometry({}, {}, None, {})

    def _objective(self, geometry: Geometry) -> Objective:
        vectors = self.data.targets.vectors(self.data.labels)
        return ValueObjective.of(vectors, len(self.data.target), self._alpha / len(vectors)).supervised(
            self.data.supervision
        )

    def _sample_objective(self, bank: TileBank, labels: Array, geometry: Geometry) -> Objective:
        vectors, n_target = self.data.targets.vectors(labels), bank.tiles.features.layout.n_target
        return ValueObjective.of(vectors, n_target, self._alpha / len(labels))

    def _label(self, search: WeightSearch, bank: Bank, geometry: Geometry) -> Learned:
        self.features.workspace.progress.begin("Labelling the target")
        assert isinstance(search.objective, ValueObjective)
        adaptation = "none" if self.settings.adaptation == "none" else "cautious"
        rule = ValueRule(
            search.objective, search, self.features, self.data, self.plan, self._readable, self.head_of
        )
        solution, head, changed = rule.label(adapt=adaptation != "none")
        usual = solution.scores[len(self.data.source) :][self._readable]
        return Learned(
            bank.feature_map(search.weights, solution.coefficients),
            head,
            solution.scores,
            [],
            Diagnostics(history=search.history_with(changed), adaptation=adaptation),
            (usual if len(usual) else solution.scores).mean(axis=0) if self.data.reads_text else None,
        )


@dataclass(frozen=True)
class ValueRule:
    objective: ValueObjective
    search: WeightSearch
    features: Features
    data: Dataset
    plan: Plan
    readable: Array  # whether each target row has anything in it
    head_of: HeadMaker

    def label(self, *, adapt: bool) -> tuple[Solution, TagThreshold | MedianCurve, list[float]]:
        """With the share of the labels that each round changed."""
        search, head, changed = self.search, self._head, list[float]()
        solution, rows = self.objective.in_own_units(search.solver.kernel, search.solution), self._rows
        if adapt:
            basis = np.eye(self.data.targets.width)
            rule = CautiousRule(
                search.solver.kernel,
                self.features.ranks,
                rows,
                self._beliefs,
                basis,
                search.shortfalls,
                self.plan.target_held_out,
            )
            solution, changed = rule.adapt(solution, self._differ)
        return solution, head.for_target(solution.scores[rows if len(rows) else slice(None)]), changed

    @property
    def _rows(self) -> Array:
        return self.objective.n_source + np.flatnonzero(self.readable)

    @cached_property
    def _head(self) -> TagThreshold | MedianCurve:
        rows, scores = held_out_scores(self.objective, self.search, self.features.ranks, self.plan)
        return self.head_of(self.data.targets, rows, self.objective.scale * scores + self.objective.centre)

    def _beliefs(self, scores: Array) -> Array:
        return self._head.beliefs(scores) - self.objective.centre

    def _differ(self, one: Array, other: Array) -> Array:
        outputs = self.data.classes
        return self._head.guess(one, outputs).differs(self._head.guess(other, outputs).values)


def _ends(numbers: Array) -> tuple[float, float]:
    """A value on which rows pile up, such as five stars, ends the scale. Otherwise it may go on."""
    low, high = (
        float(end) if np.sum(numbers == end) >= max(2, PILED_SHARE * len(numbers)) else side * np.inf
        for end, side in ((numbers.min(), -1), (numbers.max(), 1))
    )
    return low, high


def usual_tolerance(numbers: Array) -> float:
    """A quarter of the range without its outliers, to two digits: one star of five."""
    low, high = np.quantile(numbers, (0.01, 0.99), method="nearest")
    return float(f"{((high - low) or np.ptp(numbers) or 1) / 4:.2g}")
