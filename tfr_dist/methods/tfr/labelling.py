"""From class scores to the target's labels: the rule, its rounds, and what the user is told of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.shares import bias_for_shares
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array, margins

# Below this homophily, nearness says too little about the label for the target to correct a wrong share.
WEAK_HOMOPHILY = 0.47
MIXTURE_STEPS = 2
SHARE_STRENGTH = 0.8
# A row's margin, over its class's mean margin, at which it begins to count and at which it counts fully.
MARGIN_RAMP = (0.1, 0.4)

MAX_ROUNDS = 10
# With weak evidence, later rounds mostly reinforce their own errors.
WEAK_ROUNDS = 2
SETTLED_SHARE = 0.001

# A class is rare below this part of an equal share.
RARE_PART = 0.3
FEW_ANSWERS = 10
REMEDY = (
    "It helps to give the shares with `target_prior`, or to answer rows of `to_check_` and pass `checked`."
)


@dataclass(frozen=True)
class Labelling:
    labels: Array  # of the target rows
    weights: Array  # how much each counts in its class's mean
    bias: Array


@dataclass(frozen=True)
class LabellingRule:
    homophily: float
    known_shares: Array | None
    unadapted_shares: Array
    checked: Array  # for each target row, its class or UNKNOWN

    @property
    def is_weak(self) -> bool:
        return self.homophily < WEAK_HOMOPHILY

    @property
    def keeps_unadapted_shares(self) -> bool:
        return self.is_weak and self.known_shares is None

    def label(self, scores: Array) -> Labelling:
        if self.known_shares is not None:
            bias = bias_for_shares(scores, self.known_shares)
        else:
            strength = SHARE_STRENGTH * self.homophily**4
            shares = self.unadapted_shares if self.is_weak else mixture_shares(scores, strength)
            bias = bias_for_shares(scores, shares, firm=False)
        is_checked = self.checked != UNKNOWN
        labels = np.where(is_checked, self.checked, (scores + bias).argmax(axis=1))
        return Labelling(labels, np.where(is_checked, 1, _sureness(margins(scores + bias), labels)), bias)


def shares_of(scores: Array) -> Array:
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)


def mixture_shares(scores: Array, strength: float) -> Array:
    """EM steps for equally wide, round Gaussians. `strength` tempers the pull of a class's own size."""
    size, n_classes = scores.shape
    fits, members = scores, np.eye(n_classes)[scores.argmax(axis=1)]
    total = np.square(scores).sum()
    for _ in range(MIXTURE_STEPS):
        sizes = members.sum(axis=0) + 1e-6
        means = members.T @ scores / sizes[:, None]
        lengths = np.square(means).sum(axis=1)
        variance = max(total - sizes @ lengths, 1e-12) / (size * (n_classes - 1))
        fits = (scores @ means.T - lengths / 2) / variance + strength * np.log(sizes)
        members = softmax(fits, axis=1)
    return shares_of(fits)


def _sureness(margin: Array, labels: Array) -> Array:
    """Rows on the boundary are the likeliest errors, and would drag their class's mean toward it."""
    typical = np.bincount(labels, margin)[labels] / np.bincount(labels)[labels]
    return np.interp((margin + 1e-12) / (typical + 1e-12), MARGIN_RAMP, (0, 1))


def run_rounds(
    objective: ClassObjective, search: WeightSearch, homophily: float, known_shares: Array | None
) -> LabellingRule:
    """Takes `search` from its solution without mean matching to the last round's."""
    solution = search.solution
    scores = objective.target_scores(solution)
    rule = LabellingRule(homophily, known_shares, shares_of(scores), objective.labels[objective.n_source :])
    if not rule.keeps_unadapted_shares:
        # The full MMD assumes equal class shares, and with none a small class can be swallowed: go halfway.
        solution = search.solve(objective.domain_matching(), solution)
        scores = (scores + objective.target_scores(solution)) / 2
    labelling = rule.label(scores)
    for _ in range(WEAK_ROUNDS if rule.is_weak else MAX_ROUNDS):
        matching = objective.class_matching(labelling.labels, labelling.weights)
        solution = search.solve(matching, solution)
        previous, labelling = labelling, rule.label(objective.target_scores(solution))
        changed = float(np.mean(previous.labels != labelling.labels))
        search.history.append(
            {"stage": "round", "objective": objective.value(matching, solution), "changed": changed}
        )
        if changed < SETTLED_SHARE:
            break
    search.move_to(matching, solution)
    return rule


def share_cautions(rule: LabellingRule, classes: Array, shares: Array) -> list[str]:
    if rule.known_shares is not None:
        return []
    if rule.is_weak:
        return [
            "Similar source rows often have different labels, so the target says little about its own class "
            f"shares. They were kept as the unadapted fit gives them, and the gain may be small. {REMEDY}"
        ]
    rarest = int(shares.argmin())
    if shares[rarest] * len(shares) < RARE_PART:
        return [
            f"The class {classes.tolist()[rarest]!r} gets only {shares[rarest]:.1%} of the target. "
            f"A rare class is the hardest to find without labels. {REMEDY}"
        ]
    return []


def answer_cautions(checked: Array) -> list[str]:
    if not 0 < (count := int((checked != UNKNOWN).sum())) < min(FEW_ANSWERS, len(checked)):
        return []
    return [
        f"Checked rows: only {count}. With so few, one wrong answer can relabel all the rows that resemble "
        f"it. Answer at least {FEW_ANSWERS}."
    ]
