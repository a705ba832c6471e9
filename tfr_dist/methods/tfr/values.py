"""TFR for tags and for numbers: cautious rounds, and a head that suits the kind of label."""

from abc import abstractmethod
from dataclasses import dataclass, replace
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
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import require_positive, unless

UNADAPTED_SETTINGS: dict[str, Any] = {"adaptation": "none", "learn_weights": False}


class ValueTFR(KernelSettings):
    graph = "exact"  # none is made, so the plan need leave no room for an index

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        return replace(super().plan(data, resources), graph="")

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        ValueFit(self, self.bound_kernels(data), features, data, plan).bank_and_geometry()

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        return ValueFit(self, self.bound_kernels(data), features, data, plan).run()

    def unadapted(self) -> Method:
        return replace(self, **UNADAPTED_SETTINGS)

    @abstractmethod
    def head(self, targets: Any, rows: Array, scores: Array) -> TagThreshold | MedianCurve:
        """From the source's labels, and some of its rows with their held-out scores."""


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


class ValueFit(KernelFit):
    """For tags and numbers. Neighbours need not share those, so there is no graph."""

    settings: ValueTFR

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
        objective, kernel, ranks = search.objective, search.solver.kernel, self.features.ranks
        assert isinstance(objective, ValueObjective)
        judged, held_out = held_out_scores(objective, search, ranks, self.plan)
        head = self.settings.head(self.data.targets, judged, objective.scale * held_out + objective.centre)

        def beliefs(scores: Array) -> Array:
            return head.beliefs(scores) - objective.centre

        def differ(one: Array, other: Array) -> Array:
            return head.guess(one, self.data.classes).differs(head.guess(other, self.data.classes).values)

        solution, changed = objective.in_own_units(kernel, search.solution), list[float]()
        rows = objective.n_source + np.flatnonzero(self._readable)
        adaptation = "none" if self.settings.adaptation == "none" else "cautious"
        if adaptation == "cautious":
            basis = np.eye(self.data.targets.width)
            rule = CautiousRule(
                kernel, ranks, rows, beliefs, basis, search.shortfalls, self.plan.target_held_out
            )
            solution, changed = rule.adapt(solution, differ)
        usual = solution.scores[rows if len(rows) else slice(None)]
        return Learned(
            bank.feature_map(search.weights, solution.coefficients),
            head.for_target(usual),
            solution.scores,
            diagnostics=Diagnostics(history=search.history_with(changed), adaptation=adaptation),
            of_empty=usual.mean(axis=0) if self.data.reads_text else None,
        )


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
