"""From class scores to the target's labels: class shares, the rule and its rounds, and the temperature."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from tfr_dist.errors import InputError
from tfr_dist.methods.tfr.objective import ClassObjective
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN, Array, margins
from tfr_dist.numerics.solvers import IterativeSolver
from tfr_dist.settings import require_choice, require_number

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

MAX_SWEEPS = 200
# Scores this close, as a share of their range, differ by float32's rounding alone.
TIE_SHARE = 1e-6
EDGE_SHARE = 1e-3

HELD_OUT_EVERY = 5
MOST_HELD_OUT = 2000
CALIBRATION_TOLERANCE = 1e-3
# For a source too small to spare any row.
DEFAULT_TEMPERATURE = 0.25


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


def resolve_prior(prior: object, classes: Array, labels: Array) -> Array | None:
    """The target's class shares, or None to let the fit find them."""
    if not isinstance(prior, Mapping):
        require_choice("target_prior, unless it maps classes to shares,", prior, ("auto", "source"))
        return None if prior == "auto" else np.bincount(labels) / len(labels)
    names = classes.tolist()
    if set(prior) != set(names):
        raise InputError(
            f"target_prior must give a share to each of the classes {names}, but names {list(prior)}."
        )
    for name in names:
        require_number(f"The target_prior of {name!r}", prior[name])
    shares = np.array([prior[name] for name in names], dtype=np.float64)
    if abs(shares.sum() - 1) > 0.02:
        raise InputError(f"The shares in target_prior must sum to 1, but they sum to {shares.sum():g}.")
    return shares / shares.sum()


def bias_for_shares(scores: Array, shares: Array, *, firm: bool = True) -> Array:
    """Each class in turn takes the bias that wins it its count of rows, until all have theirs.

    A class without rows is shut out if the shares are `firm`. Otherwise new rows can still get it.
    """
    size, n_classes = scores.shape
    bias = np.zeros(n_classes)
    counts = np.diff(np.round(np.cumsum([0, *shares]) * size)).astype(int)
    reach = np.ptp(scores) + 1
    biased = np.array(scores, order="F")
    for _ in range(MAX_SWEEPS):
        if np.abs(np.bincount(biased.argmax(axis=1), minlength=n_classes) - counts).max() <= size // 5000:
            break
        before = bias.copy()
        for label, count in enumerate(counts):
            biased[:, label] = -np.inf
            needed = np.sort(biased.max(axis=1) - scores[:, label])
            cut = _cut(needed, count, reach)
            if not firm and not needed[0] < cut < needed[-1]:
                edge = EDGE_SHARE * reach
                cut = (
                    min(bias[label], needed[0] - edge)
                    if cut < needed[0]
                    else max(bias[label], needed[-1] + edge)
                )
            bias[label] = cut
            biased[:, label] = scores[:, label] + bias[label]
        if np.allclose(before, bias, rtol=0, atol=1e-9):
            break
    return bias - bias.mean()


def _cut(ascending: Array, count: int, reach: float) -> float:
    """A threshold with about `count` values below it. Never on a tie, which rounding would decide."""
    padded = np.r_[ascending[0] - reach, ascending, ascending[-1] + reach]
    gaps = np.flatnonzero(np.diff(padded) > TIE_SHARE * reach)
    nearest = gaps[np.abs(gaps - count).argmin()]
    return float(padded[nearest : nearest + 2].mean())


def fit_temperature(
    objective: ClassObjective, search: WeightSearch, labelling: Labelling, ranks: Array
) -> float:
    """One more solve, without a fifth of each class, gives scores that have not seen their labels."""
    held_out = _held_out_rows(objective.labels[: objective.n_source], ranks)
    if len(held_out) < objective.n_classes:
        return DEFAULT_TEMPERATURE
    labels = objective.labels.copy()
    labels[held_out] = UNKNOWN
    reduced = objective.with_labels(labels)
    solver = IterativeSolver(
        search.solver.kernel, reduced.sparse_part, reduced.mu, CALIBRATION_TOLERANCE, search.shortfalls
    )
    solution = solver.solve(reduced.rhs, reduced.class_matching(labelling.labels, labelling.weights))
    return _best_temperature(solution.scores[held_out] @ objective.contrasts, objective.labels[held_out])


def _held_out_rows(labels: Array, ranks: Array) -> Array:
    order = np.lexsort((ranks[: len(labels)], labels))
    turn = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    every = max(HELD_OUT_EVERY, len(labels) // MOST_HELD_OUT)
    return order[turn % every == HELD_OUT_EVERY - 1]


def _best_temperature(scores: Array, labels: Array) -> float:
    count, n_classes = scores.shape
    # As in Platt scaling, the labels are softened, or a source without errors would give certainty.
    soft_labels = (count * np.eye(n_classes)[labels] + 1) / (count + n_classes)
    weights = 1 / np.bincount(labels)[labels]

    def loss(log_temperature: float) -> float:
        return -float(
            weights @ (soft_labels * log_softmax(scores / np.exp(log_temperature), axis=1)).sum(axis=1)
        )

    return float(np.exp(minimize_scalar(loss, bounds=(-10, 3), method="bounded").x))
