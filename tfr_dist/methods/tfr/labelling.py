"""The labelling rule: cautious labels, unless the target itself speaks for the strong ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.formulas import Base
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import LargestScore
from tfr_dist.methods.tfr import cautions
from tfr_dist.methods.tfr.calibration import held_out_temperature, unadapted_temperature
from tfr_dist.methods.tfr.cautious import CautiousRule, HalvedRidge
from tfr_dist.methods.tfr.constants import FEW_ROWS, TRIAL_DISCORD, WEAK_HOMOPHILY
from tfr_dist.methods.tfr.evidence import Witness, unlikeness
from tfr_dist.methods.tfr.graph import Geometry
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.shares import bias_for_shares, resolve_prior
from tfr_dist.methods.tfr.strong import Settled, StrongRule
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.numerics.solvers import Solution

if TYPE_CHECKING:
    from tfr_dist.methods.tfr.estimator import TFR


@dataclass(frozen=True)
class Labelled:
    adaptation: str
    solution: Solution  # a column for each class
    head: LargestScore
    history: list[dict[str, Any]]
    evidence: dict[str, float] = field(default_factory=dict)
    rivals: Sequence[Array] = ()  # other labellings of the target, which suit it about as well


@dataclass(frozen=True)
class LabellingRule:
    """It leaves `search` at the kernel weights of the labels that it takes."""

    settings: "TFR"
    objective: ClassObjective
    search: WeightSearch
    geometry: Geometry
    features: Features
    data: Dataset
    readable: Array  # whether each target row has anything in it

    def choose(self) -> Labelled:
        adaptation, homophily = self.settings.adaptation, max(self.geometry.homophily.values())
        if adaptation == "cautious" or (adaptation == "auto" and homophily < WEAK_HOMOPHILY):
            return self._cautious()
        rule = StrongRule(
            self.objective, homophily, self.known_shares, self.data.checked, self.readable, self.data.copies
        )
        witness = Witness(self.geometry.neighbours, self._target_scores(self._unadapted), homophily)
        cautious = None if adaptation == "strong" else self._cautious()
        to_beat = TRIAL_DISCORD * witness.discord(self.labels_of(cautious)) if cautious else np.inf
        places = rule.settle(self.search, lambda labels: witness.discord(labels) >= to_beat)
        settled, rivals = witness.best_of(places, np.bincount(self.data.labels) / len(self.data.labels))
        if cautious is None:
            return replace(self._strong(rule, settled), rivals=rivals)
        evidence = witness.compare(settled.labelling.labels, self.labels_of(cautious))
        chosen = replace(self._strong(rule, settled), rivals=rivals) if evidence.is_for_strong else cautious
        return replace(chosen, evidence=asdict(evidence))

    def doubting(self, labelled: Labelled) -> Labelled:
        """With all the scores of rows that are unlike every class lowered alike. No label changes."""
        solution, rows, kernel = labelled.solution, self._rows, self.search.solver.kernel
        unlike = unlikeness(labelled.head.scores(self._target_scores(solution)), self.geometry.neighbours)
        unlike = (unlike * ~self.data.is_checked)[self.readable, None]
        if unlike.sum() < FEW_ROWS:
            return labelled
        ridge = HalvedRidge(kernel, rows, self.features.ranks, np.ones((1, 1)), self.search.shortfalls)
        fall = ridge.map_to(unlike, unlike.mean(axis=0))
        lowered = Solution(solution.coefficients - fall.coefficients, solution.scores - fall.scores)
        return replace(labelled, solution=lowered, head=replace(labelled.head, reads_mean=True))

    def notes_on(self, labelled: Labelled) -> list[str]:
        labels, classes = self.labels_of(labelled), self.data.classes
        unadapted = self._target_scores(self._unadapted) + self._given_bias(self._unadapted)
        changed = (labels != unadapted.argmax(axis=1)) & self.readable & ~self.data.is_checked
        return [
            *cautions.near_copies(self._signatures if self.data.reads_text else np.zeros(0)),
            *cautions.few_answers(self.data.checked),
            *cautions.small_target(changed, len(classes)),
            *cautions.rival_labelling(labels, labelled.rivals, classes),
        ]

    def labels_of(self, labelled: Labelled) -> Array:
        labels = labelled.head.scores(self._target_scores(labelled.solution)).argmax(axis=1)
        return np.where(self.data.is_checked, self.data.checked, labels)

    def features_of_empty(self, labelled: Labelled) -> Array | None:
        """Nothing is known of an empty document, so its probabilities are the target's shares."""
        if not self.data.reads_text:
            return None
        counts = np.bincount(self.labels_of(labelled)[self.readable], minlength=self.objective.n_classes)
        logs = np.log(counts + 1)
        return labelled.head.temperature * (logs - logs.mean()) - labelled.head.bias

    @cached_property
    def known_shares(self) -> Array | None:
        return resolve_prior(self.settings.target_prior, self.data.classes, self.data.labels)

    @property
    def _signatures(self) -> Array:
        """Equal for target rows that the first view, usually the words, cannot tell apart."""
        first, target = (
            self.features.summary(Base(next(iter(self.features.views)))),
            slice(self.objective.n_source, None),
        )
        return first.signatures[target][first.norms[target] > 0]

    @cached_property
    def _without_graph(self) -> ClassObjective:
        return replace(self.objective, smoothness=sparse.csr_array(self.objective.smoothness.shape))

    @cached_property
    def _unadapted(self) -> Solution:
        alone = self._without_graph
        if not self.objective.smoothness.count_nonzero():
            return self._by_class(self.search.solution)
        return self._by_class(self.search.iterative_solver(alone).solve(alone.rhs, alone.no_matching()))

    def _cautious(self) -> Labelled:
        objective, search = self.objective, self.search
        temperature = unadapted_temperature(self._without_graph, search, self.features.ranks)
        # A graph that the user has asked for stays.
        solution = (
            self._unadapted if self.settings.graph_weight == "auto" else self._by_class(search.solution)
        )
        changed: list[float] = []
        if objective.mmd_weight:
            beliefs = partial(self._beliefs, temperature)
            rule = CautiousRule(
                search.solver.kernel,
                self.features.ranks,
                self._rows,
                beliefs,
                objective.contrasts,
                search.shortfalls,
            )
            solution, changed = rule.adapt(
                solution, lambda one, other: one.argmax(axis=1) != other.argmax(axis=1)
            )
        head = LargestScore(self._given_bias(solution), temperature)
        return Labelled("cautious", solution, head, search.history_with(changed))

    @property
    def _rows(self) -> Array:
        return self.objective.n_source + np.flatnonzero(self.readable)

    def _beliefs(self, temperature: float, scores: Array) -> Array:
        if self.known_shares is not None:
            copies = np.broadcast_to(self.data.copies, len(self.readable))[self.readable]
            scores = scores + bias_for_shares(np.repeat(scores, copies, axis=0), self.known_shares)
        labels, checked = softmax(scores / temperature, axis=1), self.data.checked[self.readable]
        labels[checked != UNKNOWN] = np.eye(scores.shape[1])[checked[checked != UNKNOWN]]
        return labels - 1 / scores.shape[1]

    def _strong(self, rule: StrongRule, settled: Settled) -> Labelled:
        objective, search = self.objective, self.search
        search.history += settled.history
        search.move_to(settled.matching, settled.solution)
        search.descend("final weights")
        solution = self._by_class(search.solution)
        labelling = rule.label(self._target_scores(solution))
        temperature = held_out_temperature(objective, search, self.features.ranks, labelling)
        bias = labelling.bias if self.known_shares is None else self._given_bias(solution)
        return Labelled("strong", solution, LargestScore(bias, temperature), search.history)

    def _by_class(self, solution: Solution) -> Solution:
        contrasts = self.objective.contrasts
        return Solution(solution.coefficients @ contrasts, solution.scores @ contrasts)

    def _target_scores(self, solution: Solution) -> Array:
        return solution.scores[self.objective.n_source :]

    def _given_bias(self, solution: Solution) -> Array:
        """Shares that the user gives describe the file, so copies count."""
        if self.known_shares is None:
            return np.zeros(self.objective.n_classes)
        scores = np.repeat(self._target_scores(solution), self.data.copies * self.readable, axis=0)
        return bias_for_shares(scores, self.known_shares)
