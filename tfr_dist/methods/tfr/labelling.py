"""The labelling rule: cautious labels, unless the target itself speaks for the strong ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base
from tfr_dist.labels.classes import LargestScore
from tfr_dist.methods.tfr.calibration import HeldOut, spread
from tfr_dist.methods.tfr.cautious import CautiousRule, HalvedRidge
from tfr_dist.methods.tfr.constants import (
    FEW_ROWS,
    LIGHT_PENALTY,
    LOPSIDED_RAMP,
    NOTABLE_CHANGE,
    TRIAL_DISCORD,
    WEAK_HOMOPHILY,
)
from tfr_dist.methods.tfr.evidence import Diagnosis, Shift, unlikeness
from tfr_dist.methods.tfr.graph import Geometry
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.settings import ClassSettings
from tfr_dist.methods.tfr.shares import bias_for_shares, resolve_prior, shares_of
from tfr_dist.methods.tfr.strong import Labelling, Settled, StrongRule
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.solvers import Solution
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan

LEAST_SOFTENING, MOST_SOFTENING = 0.1, 100  # factors on the temperature

UNRELATED = (
    "The target is unlike the source: little of what tells the source's classes apart appears in it. Its "
    "labels are unsure, and may mean nothing. Are these the right files? An audit will show."
)


@dataclass(frozen=True)
class Labelled:
    adaptation: str
    solution: Solution  # a column for each class
    head: LargestScore
    history: list[dict[str, Any]]
    evidence: dict[str, float] = field(default_factory=dict)
    rivals: Sequence[Array] = ()  # labellings of the target that suit it about equally


@dataclass(frozen=True)
class LabellingRule:
    """It leaves `search` at the kernel weights of the labels that it takes."""

    boldness = 1.0  # as `CautiousRule` takes it

    settings: ClassSettings
    objective: ClassObjective
    search: WeightSearch
    geometry: Geometry
    features: Features
    data: Dataset
    plan: Plan
    readable: Array  # whether each target row has anything in it

    def label(self) -> Labelled:
        chosen = self._choose()
        chosen = self._doubting_target(chosen) if self._is_unrelated else self._with_found_shares(chosen)
        labelled = self._doubting_rows(chosen)
        return replace(labelled, evidence=labelled.evidence | {"domain_auc": self._shift.auc})

    def _choose(self) -> Labelled:
        adaptation, homophily = self.settings.adaptation, max(self.geometry.homophily.values())
        cautious, insists = self._cautious, adaptation == "strong"
        if self._is_unrelated and not insists:
            return cautious
        unadapted = self._target_scores(self._unadapted)
        shares = np.bincount(self.data.labels) / len(self.data.labels)
        diagnosis = Diagnosis(
            self.geometry.neighbours, unadapted, self.labels_of(cautious), homophily, shares
        )
        if adaptation == "cautious" or not (
            insists or (homophily >= WEAK_HOMOPHILY and diagnosis.leaves_room)
        ):
            return cautious
        rule = StrongRule(self.objective, homophily, self.known_shares, self.readable, self.data.copies)
        to_beat = np.inf if insists else TRIAL_DISCORD * diagnosis.cautious_discord
        places = rule.settle(self.search, lambda labels: diagnosis.discord(labels) >= to_beat)
        best = diagnosis.best_of(places)
        if insists:
            return replace(self._strong(rule, best[0]), rivals=[own.labelling.labels for own in best])
        evidence = diagnosis.compare(best[0].labelling.labels)
        if not evidence.is_for_strong:
            return replace(cautious, evidence=asdict(evidence))
        chosen = self._strong(rule, best[0]) if len(best) == 1 else self._compromise(best, cautious)
        return replace(chosen, evidence=asdict(evidence))

    def _with_found_shares(self, labelled: Labelled) -> Labelled:
        """Cautious labels that depart from the source's shares go further, if a shift cannot be the cause.

        There is none between like domains, and one seldom sweeps nearly all rows into a single class.
        """
        is_free = self.known_shares is None and self.objective.mmd_weight
        if labelled.adaptation != "cautious" or not is_free:
            return labelled
        head, scores = labelled.head, labelled.solution.scores[self._rows]
        lopsided = np.interp(shares_of(head.scores(scores)).max(), LOPSIDED_RAMP, (0, 1))
        moved = max(self._shift.likeness, lopsided) * self._held_out.share_bias(head, scores)
        return replace(labelled, head=replace(head, bias=head.bias + moved))

    def _doubting_target(self, labelled: Labelled) -> Labelled:
        """On an unrelated target, confidence keeps only as much of its lead over chance as the scores do."""
        head = labelled.head
        scores = head.scores(labelled.solution.scores[self._rows])
        return replace(labelled, head=with_lead(head, scores, self._spread * lead_of(head, scores)))

    def _doubting_rows(self, labelled: Labelled) -> Labelled:
        """With all the scores of rows that are unlike every class lowered alike. No label changes."""
        solution, rows, kernel = labelled.solution, self._rows, self.search.solver.kernel
        unlike = unlikeness(labelled.head.scores(self._target_scores(solution)), self.geometry.neighbours)
        unlike = unlike[self.readable, None]
        if unlike.sum() < FEW_ROWS:
            return labelled
        ridge = HalvedRidge(kernel, rows, self.features.ranks, np.ones((1, 1)), self.search.shortfalls)
        fall = ridge.map_to(unlike, unlike.mean(axis=0))
        lowered = Solution(solution.coefficients - fall.coefficients, solution.scores - fall.scores)
        return replace(labelled, solution=lowered, head=replace(labelled.head, reads_mean=True))

    def notes_on(self, labelled: Labelled) -> list[str]:
        return [
            *near_copies(self._signatures if self.data.reads_text else np.zeros(0)),
            *[UNRELATED] * self._is_unrelated,
            *rival_labellings(labelled.rivals, self.data.classes),
        ]

    def labels_of(self, labelled: Labelled) -> Array:
        return labelled.head.scores(self._target_scores(labelled.solution)).argmax(axis=1)

    def features_of_empty(self, labelled: Labelled) -> Array | None:
        head = labelled.head
        others = head.guess(head.scores(labelled.solution.scores[self._rows]), self.data.classes)
        return head.features_of_empty(others) if self.data.reads_text else None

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
    def _shift(self) -> Shift:
        # A row's twin in the other domain would teach the regression the opposite of the truth.
        is_twin = np.isin(self.data.target.digests, self.data.source.digests)[self.readable]
        return Shift.of(
            self.search.solver.kernel, self.features, self._rows[~is_twin], self.settings.n_neighbors
        )

    @cached_property
    def _spread(self) -> float:
        """Of the target's unadapted scores, as a share of the source's held-out ones."""
        usual = spread(self._held_out.scores)
        return spread(self._unadapted.scores[self._rows]) / usual if usual else 1

    @cached_property
    def _is_unrelated(self) -> bool:
        """Numbers are left out, since another instrument may move them all and keep their meaning."""
        return self.data.reads_text and self._shift.is_unrelated(self._spread, self.labels_of(self._cautious))

    @cached_property
    def _held_out(self) -> HeldOut:
        alone = replace(self.objective, smoothness=sparse.csr_array(self.objective.smoothness.shape))
        if self.plan.source_held_out == "parts":
            return HeldOut.of_sample(alone, self.search, self.features.ranks, None)
        is_free = self.settings.alpha == "auto" and self.settings.graph_weight in ("auto", 0)
        return HeldOut.unadapted(alone, self.search, self.features.ranks, (1, LIGHT_PENALTY)[: 1 + is_free])

    @cached_property
    def _unadapted(self) -> Solution:
        alone = self._held_out.objective
        if alone.mu == self.objective.mu and not self.objective.smoothness.count_nonzero():
            return self._by_class(self.search.solution)
        return self._by_class(self.search.iterative_solver(alone).solve(alone.rhs, alone.no_matching()))

    @cached_property
    def _cautious(self) -> Labelled:
        search = self.search
        head = self._held_out.head(self._unadapted.scores[self._rows], self._shift.likeness)
        # A graph that the user has asked for stays.
        solution = (
            self._unadapted if self.settings.graph_weight in ("auto", 0) else self._by_class(search.solution)
        )
        solution, changed = self._adapted(head, solution)
        head = self._with_known_shares(head, solution)
        # A shift dims the scores. That is no cause for doubt where the labels are the target's own groups.
        support = self._shift.support(head.scores(self._target_scores(solution)).argmax(axis=1))
        head = head.softened(float(np.clip(self._spread, LEAST_SOFTENING, 1) ** support))
        return Labelled("cautious", solution, head, search.history_with(changed))

    def _adapted(self, head: LargestScore, start: Solution) -> tuple[Solution, list[float]]:
        """After the cautious rounds, with the share of the labels that each changed."""
        if not self.objective.mmd_weight:
            return start, []
        rule = CautiousRule(
            self.search.solver.kernel,
            self.features.ranks,
            self._rows,
            partial(self._beliefs, head),
            self.objective.contrasts,
            self.search.shortfalls,
            self.plan.target_held_out,
            self.boldness,
        )
        return rule.adapt(
            start, lambda one, other: head.scores(one).argmax(axis=1) != head.scores(other).argmax(axis=1)
        )

    @property
    def _rows(self) -> Array:
        return self.objective.n_source + np.flatnonzero(self.readable)

    def _beliefs(self, head: LargestScore, scores: Array) -> Array:
        if self.known_shares is not None:
            copies = np.broadcast_to(self.data.copies, len(self.readable))[self.readable]
            head = replace(head, bias=bias_for_shares(np.repeat(scores, copies, axis=0), self.known_shares))
        return head.probabilities(head.scores(scores)) - 1 / scores.shape[1]

    def _strong(self, rule: StrongRule, settled: Settled) -> Labelled:
        search = self.search
        search.history += settled.history
        search.move_to(settled.matching, settled.solution)
        search.descend("final weights")
        solution = self._by_class(search.solution)
        head = self._strong_head(rule.label(self._target_scores(solution)), solution)
        return Labelled("strong", solution, self._with_known_shares(head, solution), search.history)

    def _compromise(self, rivals: Sequence[Settled], cautious: Labelled) -> Labelled:
        """Rows follow the rivals where those agree. Elsewhere they cancel, and the cautious labels stay."""
        own = [self._by_class(place.solution) for place in rivals]
        head, parts = self._strong_head(rivals[0].labelling, own[0]), [*own, cautious.solution]
        solution = Solution(
            np.mean([part.coefficients for part in parts], axis=0),
            np.mean([part.scores for part in parts], axis=0),
        )
        bias = np.mean([*(place.labelling.bias for place in rivals), cautious.head.bias], axis=0)
        history = self.search.history_with([step["changed"] for step in rivals[0].history])
        head = self._with_known_shares(replace(head, bias=bias), solution)
        return Labelled(
            "strong", solution, head, history, rivals=[place.labelling.labels for place in rivals]
        )

    def _strong_head(self, labelling: Labelling, solution: Solution) -> LargestScore:
        held_out = HeldOut.of_sample(self.objective, self.search, self.features.ranks, labelling)
        head = held_out.head(solution.scores[self._rows], likeness=0)
        return replace(head, bias=labelling.bias)

    def _by_class(self, solution: Solution) -> Solution:
        contrasts = self.objective.contrasts
        return Solution(solution.coefficients @ contrasts, solution.scores @ contrasts)

    def _target_scores(self, solution: Solution) -> Array:
        return solution.scores[self.objective.n_source :]

    def _with_known_shares(self, head: LargestScore, solution: Solution) -> LargestScore:
        """Shares that the user gives describe the file, so copies count."""
        if self.known_shares is None:
            return head
        scores = np.repeat(self._target_scores(solution), self.data.copies * self.readable, axis=0)
        return replace(head, bias=bias_for_shares(scores, self.known_shares))


def lead_of(head: LargestScore, scores: Array) -> float:
    """Of the mean confidence over chance."""
    return float(head.probabilities(scores).max(axis=1).mean() - 1 / scores.shape[1])


def with_lead(head: LargestScore, scores: Array, lead: float) -> LargestScore:
    """As near to it as softening can bring it. Nothing then says that the probabilities hold."""
    wanted = np.clip(lead, lead_of(head.softened(MOST_SOFTENING), scores), lead_of(head, scores))
    factor = brentq(lambda at: lead_of(head.softened(at), scores) - wanted, 1, MOST_SOFTENING)
    return replace(head.softened(float(factor)), is_calibrated=False)


def near_copies(signatures: Array) -> list[str]:
    """Exact copies are left out of a fit, but these differ in a number or a name."""
    most = np.unique(signatures.astype(np.float32), return_counts=True)[1].max(initial=0)
    if most < max(FEW_ROWS, NOTABLE_CHANGE * len(signatures)):
        return []
    return [
        f"{most:,} target rows have the same words, as automatic replies do, and may have pulled other rows' "
        "labels their way. Fit on a target with only one of them, and predict the rest."
    ]


def rival_labellings(rivals: Sequence[Array], classes: Array) -> list[str]:
    """Only rivals with other class shares are named, since those are what a user can judge."""
    if len(rivals) < 2:
        return []
    one, other = (np.bincount(each, minlength=len(classes)) / len(each) for each in rivals)
    gaps = np.abs(other - one)
    if gaps.max() < NOTABLE_CHANGE:
        return []
    # Two classes have the same gap, and the smaller one shows it better.
    label = min(np.flatnonzero(np.isclose(gaps, gaps.max())), key=one.__getitem__)
    return [
        f"Two labellings suit the target about equally. The class {classes.tolist()[label]!r} gets "
        f"{one[label]:.0%} of it in one, and {other[label]:.0%} in the other. To settle it, answer the "
        "rows suggested for checking, or give the shares with `target_prior`."
    ]
