"""The rule for tags and for numbers: cautious rounds, and a head that suits the kind of label."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfr_dist.data.targets import Tags
from tfr_dist.kernels.features import Features
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import MedianCurve, TagThreshold
from tfr_dist.methods.tfr.calibration import held_out_scores, median_curve, tag_chances
from tfr_dist.methods.tfr.cautious import CautiousRule
from tfr_dist.methods.tfr.constants import PILED_SHARE
from tfr_dist.methods.tfr.objective import ValueObjective
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.solvers import Solution


@dataclass(frozen=True)
class ValueRule:
    objective: ValueObjective
    search: WeightSearch
    features: Features
    data: Dataset
    readable: Array  # whether each target row has anything in it
    tolerance: float | None

    def label(self, *, adapt: bool) -> tuple[Solution, TagThreshold | MedianCurve, list[float]]:
        """With the share of the labels that each round changed."""
        search, head, changed = self.search, self._head, list[float]()
        solution, rows = self.objective.in_own_units(search.solver.kernel, search.solution), self._rows
        if adapt:
            basis = np.eye(self.data.targets.width)
            rule = CautiousRule(
                search.solver.kernel, self.features.ranks, rows, self._beliefs, basis, search.shortfalls
            )
            solution, changed = rule.adapt(solution, self._differ)
        if isinstance(head, TagThreshold):
            head = replace(
                head, threshold=_best_threshold(head, solution.scores[rows if len(rows) else slice(None)])
            )
        return solution, head, changed

    @property
    def _rows(self) -> Array:
        return self.objective.n_source + np.flatnonzero(self.readable)

    @cached_property
    def _head(self) -> TagThreshold | MedianCurve:
        targets, objective = self.data.targets, self.objective
        rows, scores = held_out_scores(objective, self.search, self.features.ranks)
        scores, truth = objective.scale * scores + objective.centre, targets.values(targets.labels)
        if isinstance(targets, Tags):
            midpoint, temperature = tag_chances(scores, truth[rows])
            return TagThreshold(
                midpoint, temperature, midpoint, bool(truth.any(axis=1).all()), targets.as_matrix
            )
        return median_curve(scores[:, 0], truth[rows], _ends(truth), self.tolerance or usual_tolerance(truth))

    def _beliefs(self, scores: Array) -> Array:
        head = self._head
        beliefs = (
            head.probabilities(scores) if isinstance(head, TagThreshold) else np.clip(scores, *head.ends)
        )
        return beliefs - self.objective.centre

    def _differ(self, one: Array, other: Array) -> Array:
        outputs = self.data.classes
        return self._head.guess(one, outputs).differs(self._head.guess(other, outputs).values)


def _best_threshold(head: TagThreshold, scores: Array) -> float:
    """The one that gives the target the highest micro-F1, if the probabilities are right."""
    falling = np.sort(scores, axis=None)[::-1]
    hits = np.cumsum(head.probabilities(falling))
    last = int(np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1])))
    # Tags that pass have at least half that F1 as their chance. A threshold on a score would flicker.
    chance = np.clip(hits[last] / (last + 1 + hits[-1]), 1e-6, 0.5)
    return float(head.midpoint + head.temperature * np.log(chance / (1 - chance)))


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
