"""What answers add to a model: a Gaussian process on its log-probabilities, and the rows of new classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse.linalg import eigsh
from scipy.special import softmax

from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import FeatureMap, Similarity, rows_of
from tfr_dist.labels.base import TINY, Guesses, ScoreHead, Targets
from tfr_dist.labels.tags import TagThreshold
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array, Matrix, unit_length
from tfr_dist.review.posterior import Likelihood, Noisy, Operator, Softmax, stacked, summed, times, total

# As parts of the prior's variance.
INTERCEPT, SLOPE, PICKED_FOR_CLASS, PICKED_FOR_ERRORS = 0.1, 0.025, 0.03, 0.1
THRESHOLD, BY_VOTE, BY_NAME = 1.0, 0.25, 0.25
WRONG_CHANCE, HALF_TRUST_ANSWERS = 0.02, 40
LEAST_SLOPE = 0.25
MOST_OVERLAP, OVERLAP_ROWS = 0.1, 64
TEMPERATURE_SPREAD = 0.5
STEP_SPREAD, MOST_STEP = 1.0, 3.0
FEWEST_SEEDS = 5
MOST_TEACHING_ANSWERS, GROWING_ROWS = 5000, 2000
FEWEST_FOLDS, FOLDED_ENTRIES = 5, 30_000

# docs/explanation/answers.md or docs/reference/constants.md has the reason for each.
GROWING_ROUNDS = 3
SEEDS_SAY = 0.25
LEAST_FOUND = 0.6
CLEAR_LEAD = 0.5
THEMES = 50
MOST_TAGGED = 0.25


@dataclass(frozen=True)
class Update:
    """A row's features become `widening.scores(features) + added.apply(views)`."""

    predictor: Predictor  # with all of that in it
    widening: "Widening"
    added: FeatureMap
    scores: Array  # of the rows given; with `hold_out`, an answered row's have not seen its answer
    by_vote: Array | None = None  # what each flag of a row's opinions adds besides

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        targets: Targets,
        similarity: Similarity,
        views: Views,
        scores: Array,
        answers: Array,
        is_picked: Array,
        votes: Matrix | None = None,
        *,
        hold_out: bool = False,
    ) -> "Update":
        """From the target's answered rows, and a random sample of the others, whose answer is UNKNOWN.

        Answers are codes of `targets`, which may have more classes or tags than the predictor. The
        probabilities are calibrated again only with `hold_out`. `votes` flags the rows' opinions.
        """
        head, n_old, is_answered = cast(ScoreHead, predictor.readout), scores.shape[1], answers != UNKNOWN
        process = replace(_Process.of(head, similarity, views, scores, is_answered), votes=votes)
        widening, added = Widening.of(predictor, targets.width), FeatureMap((), np.zeros(targets.width))
        predictor, scores = widening.predictor(predictor, targets.outputs), widening.scores(scores)
        if targets.width > n_old:
            added = _growth(head, similarity, views, scores, answers, targets.vectors(answers) > 0, n_old)
            scores = scores + added.apply(views)
        rows = np.flatnonzero(is_answered)
        own, scores, by_vote = process.learn_in_turn(
            scores, rows, targets.vectors(answers[rows]), is_picked[rows], hold_out
        )
        head, added = widening.head, added.plus(own)
        # No temperature would make the model expect a class or a tag that it has never seen.
        is_known = ~(targets.vectors(answers)[:, n_old:] > 0).any(axis=1)
        if hold_out and (judges := is_answered & ~is_picked & is_known).any():
            truth = targets.values(answers[judges])
            head = _calibrated(head, scores[judges], targets.outputs, lambda own: own.log_likelihood(truth))
        predictor = replace(predictor, feature_map=predictor.feature_map.plus(added), readout=head)
        return cls(predictor, widening, added, scores, by_vote)

    @classmethod
    def of_opinions(
        cls,
        predictor: Predictor,
        similarity: Similarity,
        views: Views,
        scores: Array,
        evidence: Array,
        is_picked: Array,
        *,
        calibrates: bool,
    ) -> "Update":
        """Likewise, but the first rows have `evidence` in place of answers, as `Noisy` takes it."""
        head, rows = cast(ScoreHead, predictor.readout), np.arange(len(evidence))
        if len(judges := rows[~is_picked]) and calibrates:
            head, _ = _stacked(head, scores[judges], 0 * scores[judges], evidence[judges], True)
        process = _Process.of(head, similarity, views, scores, np.arange(len(scores)) < len(rows))
        process = replace(process, is_noisy=True)
        added, learned, _ = process.learn_in_turn(scores, rows, evidence, is_picked, True)
        change, step = learned - scores, 1.0
        if len(judges):
            head, step = _stacked(head, scores[judges], change[judges], evidence[judges], calibrates)
        added, scores = added.times(step * np.eye(scores.shape[1]), 0 * added.offset), scores + step * change
        widening = Widening.of(predictor, scores.shape[1])
        return cls(
            replace(predictor, feature_map=predictor.feature_map.plus(added), readout=head),
            widening,
            added,
            scores,
        )


def _growth(
    head: ScoreHead,
    similarity: Similarity,
    views: Views,
    scores: Array,
    answers: Array,
    flags: Array,
    n_old: int,
) -> FeatureMap:
    """Classes or tags from `n_old` on spread from their answers, which `flags` spell out, to like rows."""
    width, is_answered = scores.shape[1], answers != UNKNOWN
    rows = np.r_[np.flatnonzero(~is_answered)[:GROWING_ROWS], np.flatnonzero(is_answered)[-GROWING_ROWS:]]
    scores, answers, is_answered, flags = scores[rows], answers[rows], is_answered[rows], flags[rows]
    if not (grows := (flags[is_answered].sum(axis=0) >= FEWEST_SEEDS) & (np.arange(width) >= n_old)).any():
        return FeatureMap((), np.zeros(width))
    likelihood, among = Likelihood.of(head), similarity.among(views := rows_of(views, rows))
    logits = likelihood.logits(scores)
    if isinstance(head, TagThreshold):
        truth = logits.copy()
        truth[grows] = stacked(tag_members(among, flags[:, grows] & is_answered[:, None]))
    else:
        # The rows that stay out are told only that, and are otherwise as likely of each class as before.
        members = stacked(class_members(among, scores[:, :n_old].argmax(axis=1), answers, grows))
        others = likelihood.expected(np.where(members.any(axis=2, keepdims=True), -np.inf, logits))
        truth = np.where(members.any(axis=0), members, others)
    kernel = Softmax.variance * (among + INTERCEPT)
    coefficients = likelihood.head.unit * likelihood.mode(times(kernel), logits, truth)[:, 0].T.astype(
        np.float64
    )
    if head.reads_mean:
        # The members are no longer unlike every class.
        fall = scores.mean(axis=1) * members.any(axis=(0, 1))
        coefficients -= np.linalg.solve(kernel + np.eye(len(rows)), fall)[:, None]
    return similarity.map_to(views, Softmax.variance * coefficients, INTERCEPT)


@dataclass(frozen=True)
class _Process:
    """The prior, on a sample of the target."""

    head: ScoreHead
    similarity: Similarity
    views: Views
    reach: float  # the similarity's weight, at most 1
    sureness: float  # the mean lead of a row's class over the next, in logits, over the usual one
    votes: Matrix | None = None
    is_noisy: bool = False

    @classmethod
    def of(
        cls, head: ScoreHead, similarity: Similarity, views: Views, scores: Array, is_answered: Array
    ) -> "_Process":
        rows = np.random.default_rng(0).permutation(len(scores))
        rows = rows[np.argsort(is_answered[rows], kind="stable")][: max(OVERLAP_ROWS, np.sum(~is_answered))]
        # With few features every row is like or unlike every other, so an answer must move each less.
        among = similarity.among(rows_of(views, rows[:OVERLAP_ROWS]))
        np.fill_diagonal(among, 0)
        reach = MOST_OVERLAP / max(MOST_OVERLAP, float(np.sqrt(np.mean(among**2))))
        return cls(head, similarity, views, reach, Likelihood.of(head).sureness(scores[rows]))

    def learn_in_turn(
        self, scores: Array, rows: Array, truth: Array, is_picked: Array, hold_out: bool
    ) -> tuple[FeatureMap, Array, Array]:
        """What these rows add to the map, the sample's new scores, and what each flag of the votes adds."""
        width = scores.shape[1]
        added, by_vote = FeatureMap((), np.zeros(width)), np.zeros((self._flags(rows).shape[1], width))
        # The picked come first: so they never see an audit's answer, and the others can mend what they skew.
        for picked in (True, False):
            if (chosen := is_picked == picked).any():
                own, change, table = self._learn(scores, rows[chosen], truth[chosen], picked, hold_out)
                added, scores, by_vote = added.plus(own), scores + change, by_vote + table
        return added, scores, by_vote

    def _flags(self, rows: Array) -> Matrix:
        return sparse.csr_array((len(rows), 0)) if self.votes is None else self.votes[rows]

    def _learn(
        self, scores: Array, rows: Array, truth: Array, picked: bool, hold_out: bool
    ) -> tuple[FeatureMap, Array, Array]:
        # A model that is far too timid would be swamped by a few answers.
        head = self.head.softened(min(1, self.sureness))
        likelihood = Noisy(self.head) if self.is_noisy else Likelihood.of(head, WRONG_CHANCE)
        count, width = truth.shape
        # A few answers cannot outvote a wrong one among them, so they count for little.
        variance = likelihood.variance * count / (count + HALF_TRUST_ANSWERS)
        views, others = rows_of(self.views, rows), np.delete(np.arange(len(scores)), rows)
        among, logits = times(self.similarity.among(views)), likelihood.logits(scores[rows])
        # Two terms stand beside the similarity. Of picked rows, they take up why those were picked.
        intercept: Array | float
        if picked:
            barred, intercept = self._barred(scores[others], others), PICKED_FOR_CLASS
            lean = PICKED_FOR_ERRORS**0.5 * stacked(self.head.lean(scores[rows]))
        else:
            is_other = np.arange(width)[:, None, None] == self.head.other
            barred = FeatureMap((), np.zeros(width))
            intercept = (INTERCEPT + THRESHOLD * is_other).astype(np.float32)
            lean = SLOPE**0.5 * likelihood.is_scaled * logits
        along, votes = stacked(barred.apply(views)), _VoteKernel(self._flags(rows), width)

        def like(values: Array) -> Array:
            return self.reach * (among(values) - along * total(along * values)) + votes.times(values)

        def kernel(values: Array) -> Array:
            return variance * (like(values) + intercept * summed(values) + lean * total(lean * values))

        subsets, own_subset = _folds(count, width) if hold_out else (None, 0)
        found = variance * likelihood.mode(kernel, logits, likelihood.truth(truth), subsets)
        # The model's own scores stay as they are, so the rest is divided by their slope.
        slope = 1 if picked else np.maximum(1 + SLOPE**0.5 * total(lean * found), LEAST_SLOPE)
        found = likelihood.head.unit * found.astype(np.float64) / slope
        added = self.similarity.map_to(views, self.reach * found[:, 0].T).plus(
            barred.times(-self.reach * total(along * found)[0, 0] * np.eye(width), np.zeros(width))
        )
        by_vote = votes.table(found)
        change = added.apply(self.views) + self._flags(np.arange(len(scores))) @ by_vote
        level = (
            stacked(self._level(scores[others], change[others])[None])
            if picked
            else intercept * summed(found)
        )
        change += level[:, 0, 0]
        change[rows] = (like(found) + level)[:, own_subset, np.arange(count)].T
        return added.plus(FeatureMap((), level[:, 0, 0])), change, by_vote

    def _barred(self, scores: Array, rows: Array) -> FeatureMap:
        """The function, of unit length, that makes these rows surer of their labels, or less sure."""
        if not len(rows):
            return FeatureMap((), np.zeros(scores.shape[1]))
        views, lean = rows_of(self.views, rows), self.head.lean(scores)
        lean -= lean.mean(axis=0)
        length = np.sum(lean * self.similarity.map_to(views, lean).apply(views))
        return self.similarity.map_to(views, lean / np.sqrt(max(length, 1e-9)))

    def _level(self, scores: Array, change: Array) -> Array:
        """The shift with which these rows keep their class shares, or the means of their tags or numbers."""
        if not len(scores):
            return np.zeros(scores.shape[1])
        # Otherwise, in a very sure model, the few rows that the answers have turned would take all of it.
        likelihood = Likelihood.of(self.head.softened(self.sureness))
        found = likelihood.mode(
            lambda values: np.broadcast_to(summed(values), values.shape),
            likelihood.logits(scores + change),
            likelihood.expected(likelihood.logits(scores)),
        )
        return likelihood.head.unit * found[:, 0].sum(axis=1, dtype=np.float64)


@dataclass(frozen=True)
class _VoteKernel:
    """Rows are alike if they have the same opinion, and all that one name says is trusted more or less."""

    flags: Matrix
    width: int

    @cached_property
    def _leans(self) -> list[Array]:
        starts = range(0, self.flags.shape[1], self.width)
        blocks = (self.flags[:, at : at + self.width].toarray() for at in starts)
        return [stacked(own - own.mean(axis=1, keepdims=True)) for own in blocks]

    @cached_property
    def _agreement(self) -> Operator:
        return times((self.flags @ self.flags.T).toarray())

    def times(self, values: Array) -> Array | int:
        if not self._leans:
            return 0
        return BY_VOTE * self._agreement(values) + BY_NAME * sum(
            own * total(own * values) for own in self._leans
        )

    def table(self, coefficients: Array) -> Array:
        """For each flag, what the first subset's coefficients add to a row that has it."""
        trusts = np.array([total(own * coefficients)[0, 0] for own in self._leans])
        by_name = np.kron(trusts[:, None], np.eye(self.width) - 1 / self.width)
        return np.asarray(BY_VOTE * (self.flags.T @ coefficients[:, 0].T) + BY_NAME * by_name)


def _folds(count: int, width: int) -> tuple[Array, Array]:
    """The first subset has all the rows, and each other lacks a fold. With the one that lacks each row."""
    n_folds = min(count, max(FEWEST_FOLDS, FOLDED_ENTRIES // (count * width)))
    folds = 1 + np.arange(count) % n_folds
    return (np.arange(1 + n_folds)[:, None] != folds).astype(np.float32), folds


def _calibrated(
    head: ScoreHead, scores: Array, outputs: Array, log_likelihood: Callable[[Guesses], float]
) -> ScoreHead:
    """The more answers there are, the further it may move."""

    def loss(step: float) -> float:
        fit = log_likelihood(head.softened(float(np.exp(step))).guess(scores, outputs))
        return (step / TEMPERATURE_SPREAD) ** 2 / 2 - fit

    return head.softened(float(np.exp(minimize_scalar(loss, bounds=(-4, 4), options={"xatol": 1e-3}).x)))


def _stacked(
    head: ScoreHead, scores: Array, change: Array, evidence: Array, calibrates: bool
) -> tuple[ScoreHead, float]:
    """The head, and the multiple of the held-out `change`, under which the opinions are likeliest.

    The classes' shares are held, as guesses that favour some class would otherwise count as knowledge.
    """
    shares, factors = softmax(scores / head.unit, axis=1).mean(axis=0), np.expm1(evidence)

    def loss(point: Array) -> float:
        chances = softmax((scores + point[1] * change) / (head.unit * np.exp(point[0])), axis=1)
        chances *= shares / (chances.mean(axis=0) + TINY)
        prior = (point[0] / TEMPERATURE_SPREAD) ** 2 + ((point[1] - 1) / STEP_SPREAD) ** 2
        return float(prior / 2 - np.log1p(np.sum(chances * factors, axis=1)).sum())

    softening, step = minimize(loss, [0, 1], bounds=[(-4 * calibrates, 4 * calibrates), (0, MOST_STEP)]).x
    return head.softened(float(np.exp(softening))), float(step)


@dataclass(frozen=True)
class Widening:
    """Scores for further classes or tags, which as yet no row has."""

    head: ScoreHead
    matrix: Array
    shift: Array

    @classmethod
    def of(cls, predictor: Predictor, width: int) -> "Widening":
        return cls(*cast(ScoreHead, predictor.readout).widened(len(predictor.feature_map.offset), width))

    def scores(self, scores: Array) -> Array:
        return scores @ self.matrix + self.shift

    def predictor(self, predictor: Predictor, outputs: Array) -> Predictor:
        of_empty, cascade = predictor.of_empty, predictor.cascade
        if len(self.shift) == len(self.matrix):
            return predictor
        return replace(
            predictor,
            feature_map=predictor.feature_map.times(self.matrix, self.shift),
            readout=self.head,
            classes=outputs,
            of_empty=None if of_empty is None else self.scores(of_empty),
            cascade=cascade and replace(cascade, widening=cascade.widening @ self.matrix),
        )


def class_members(among: Array, old: Array, answers: Array, grows: Array) -> Array:
    """Flags, for each row and each class that `grows`. `old` is the class that the model gives a row.

    An answered row joins as any other does, so that an audit can judge the result.
    """
    return _grown(_by_theme(among), old, answers, grows)[:, None] == np.arange(len(grows))


def tag_members(among: Array, seeds: Array) -> Array:
    """Flags, for each column of `seeds`: the rows that resemble those answers more than most of them do.

    A tag is a few words and no group of documents, so a ridge regression tells its answers from other rows.
    """
    inverse, centred = np.linalg.inv(among + np.eye(len(among))), seeds - seeds.mean(axis=0)
    held_out = centred - inverse @ centred / inverse.diagonal()[:, None]
    members = held_out > np.nanmedian(np.where(seeds, held_out, np.nan), axis=0)
    # By chance half of all rows would.
    return members & (members.mean(axis=0) < MOST_TAGGED)


def _by_theme(among: Array) -> Array:
    """Cosines in the leading components. Otherwise a short document, near nothing, joins any class."""
    if len(among) <= 2 * THEMES or not among.any():
        return among
    values, vectors = eigsh(among, THEMES, v0=np.random.default_rng(0).standard_normal(len(among)))
    points = unit_length(vectors * np.sqrt(np.maximum(values, 0)))
    return points @ points.T


def _grown(among: Array, old: Array, answers: Array, grows: Array) -> Array:
    """A row joins a class if that class's mean, without the row itself, is the nearest."""
    is_answered, own, classes = answers != UNKNOWN, among.diagonal()[:, None], np.arange(len(grows))
    seeds, labels, found = answers[:, None] == classes, np.where(is_answered, answers, old), []
    for _ in range(GROWING_ROUNDS):
        within = labels[:, None] == classes
        weights = within / np.maximum(within.sum(axis=0), 1)
        weights[:, grows] += SEEDS_SAY * (seeds[:, grows] / seeds[:, grows].sum(axis=0) - weights[:, grows])
        along = (among @ weights - own * weights) / np.maximum(1 - weights, 1e-9)
        nearness = along - (weights * along).sum(axis=0) / 2
        leads = nearness - nearness[:, np.unique(old)].max(axis=1, keepdims=True)
        nearest = np.where(grows, leads, -np.inf).argmax(axis=1)
        joined = np.where(grows[nearest] & (leads[np.arange(len(old)), nearest] > 0), nearest, UNKNOWN)
        found.append((seeds & (joined == answers)[:, None]).sum(axis=0) / np.maximum(seeds.sum(axis=0), 1))
        for label in np.flatnonzero(grows):
            # Half of the class leads by more than its median answer, so twice as many are about all of it.
            lead, usual = leads[:, label], np.median(leads[seeds[:, label], label])
            beyond = np.argsort(-lead, kind="stable")[2 * np.sum(lead >= usual) :]
            joined[beyond[(joined[beyond] == label) & (lead[beyond] < CLEAR_LEAD * usual)]] = UNKNOWN
        labels = np.where(is_answered, answers, np.where(joined == UNKNOWN, old, joined))
    # Answers that do not find one another, as those of a class for "other" may not, find nothing.
    holds = grows & ((found[0] + found[-1]) / 2 > LEAST_FOUND)
    return joined if (holds == grows).all() else _grown(among, old, answers, holds)
