"""What answers teach: a Gaussian process, added to the model's log-probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from tfr_dist.data.targets import Targets
from tfr_dist.kernels.maps import FeatureMap, Similarity, Views, rows_of
from tfr_dist.methods.growth import class_members, tag_members
from tfr_dist.methods.heads import Head, LargestScore, ScoreHead, TagThreshold
from tfr_dist.methods.posterior import Likelihood, stacked, summed, times, total
from tfr_dist.methods.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array, margins

# docs/answers.md has the reason for each.
VARIANCE, VALUE_VARIANCE = 10.0, 1.0  # for classes, and for tags or numbers
# As parts of the variance.
INTERCEPT, SLOPE, PICKED_FOR_CLASS, PICKED_FOR_ERRORS = 0.1, 0.025, 0.03, 0.1
WRONG_CHANCE, HALF_TRUST_ANSWERS = 0.02, 40
USUAL_LEAD, LEAST_SLOPE = 1.5, 0.25
MOST_OVERLAP, OVERLAP_ROWS = 0.1, 64
TEMPERATURE_SPREAD = 0.5
NEW_CLASS_LOGIT, FEWEST_SEEDS = -2.0, 5
MOST_TEACHING_ANSWERS, GROWING_ROWS = 5000, 2000
FEWEST_FOLDS, FOLDED_ENTRIES = 5, 30_000


@dataclass(frozen=True)
class Update:
    """A row's features become `widening.scores(features) + added.apply(views)`."""

    predictor: Predictor  # with all of that in it
    widening: "Widening"
    added: FeatureMap
    scores: Array  # of the rows given; with `hold_out`, an answered row's have not seen its answer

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
        *,
        hold_out: bool = False,
    ) -> "Update":
        """From the target's answered rows, and a random sample of the others, whose answer is UNKNOWN.

        Answers are codes of `targets`, which may have more classes or tags than the predictor. The
        probabilities are calibrated again only with `hold_out`.
        """
        head, n_old, is_answered = predictor.readout, scores.shape[1], answers != UNKNOWN
        assert isinstance(head, ScoreHead)
        process = _Process.of(head, similarity, views, scores, is_answered)
        widening, added = Widening.of(predictor, targets.width), FeatureMap((), np.zeros(targets.width))
        predictor, scores = widening.predictor(predictor, targets.outputs), widening.scores(scores)
        if targets.width > n_old:
            added = _growth(head, similarity, views, scores, answers, targets.vectors(answers) > 0, n_old)
            scores = scores + added.apply(views)
        # The picked come first: so they never see an audit's answer, and the others can mend what they skew.
        for picked in (True, False):
            if len(rows := np.flatnonzero(is_answered & (is_picked == picked))):
                own, change = process.learn(scores, rows, targets.vectors(answers[rows]), picked, hold_out)
                added, scores = added.plus(own), scores + change
        head = predictor.readout
        assert isinstance(head, ScoreHead)
        if hold_out and (judges := is_answered & ~is_picked).any():
            head = _calibrated(head, scores[judges], targets.values(answers[judges]), targets.outputs)
        predictor = replace(predictor, feature_map=predictor.feature_map.plus(added), readout=head)
        return cls(predictor, widening, added, scores)


def _growth(
    head: Head, similarity: Similarity, views: Views, scores: Array, answers: Array, flags: Array, n_old: int
) -> FeatureMap:
    """Classes or tags from `n_old` on spread from their answers, which `flags` spell out, to like rows."""
    assert isinstance(head, LargestScore | TagThreshold)
    width, is_answered = scores.shape[1], answers != UNKNOWN
    rows = np.r_[np.flatnonzero(~is_answered)[:GROWING_ROWS], np.flatnonzero(is_answered)[-GROWING_ROWS:]]
    scores, answers, is_answered, flags = scores[rows], answers[rows], is_answered[rows], flags[rows]
    if not (grows := (flags[is_answered].sum(axis=0) >= FEWEST_SEEDS) & (np.arange(width) >= n_old)).any():
        return FeatureMap((), np.zeros(width))
    likelihood, among = Likelihood(head), similarity.among(views := rows_of(views, rows))
    logits = likelihood.logits(scores)
    if isinstance(head, TagThreshold):
        truth = logits.copy()
        truth[grows] = stacked(tag_members(among, flags[:, grows] & is_answered[:, None]))
    else:
        # The rows that stay out are told only that, and are otherwise as likely of each class as before.
        members = stacked(class_members(among, scores[:, :n_old].argmax(axis=1), answers, grows))
        others = likelihood.expected(np.where(members.any(axis=2, keepdims=True), -np.inf, logits))
        truth = np.where(members.any(axis=0), members, others)
    kernel = VARIANCE * (among + INTERCEPT)
    coefficients = likelihood.unit * likelihood.mode(times(kernel), logits, truth)[:, 0].T.astype(np.float64)
    if isinstance(head, LargestScore) and head.reads_mean:
        # The members are no longer unlike every class.
        fall = scores.mean(axis=1) * members.any(axis=(0, 1))
        coefficients -= np.linalg.solve(kernel + np.eye(len(rows)), fall)[:, None]
    return similarity.map_to(views, VARIANCE * coefficients, INTERCEPT)


@dataclass(frozen=True)
class _Process:
    """The prior, on a sample of the target."""

    head: ScoreHead
    similarity: Similarity
    views: Views
    reach: float  # the similarity's weight, at most 1
    sureness: float  # the mean lead of a row's class over the next, in logits, over the usual one

    @classmethod
    def of(
        cls, head: ScoreHead, similarity: Similarity, views: Views, scores: Array, is_answered: Array
    ) -> "_Process":
        rows = np.random.default_rng(0).permutation(len(scores))
        rows = rows[np.argsort(is_answered[rows], kind="stable")][: max(OVERLAP_ROWS, np.sum(~is_answered))]
        # With few features every row is like or unlike every other, so an answer must move each less.
        among = similarity.among(rows_of(views, rows[:OVERLAP_ROWS]))
        np.fill_diagonal(among, 0)
        reach, sureness = MOST_OVERLAP / max(MOST_OVERLAP, float(np.sqrt(np.mean(among**2)))), 1.0
        if isinstance(head, LargestScore):
            sureness = float(margins(scores[rows]).mean()) / head.temperature / USUAL_LEAD or 1
        return cls(head, similarity, views, reach, sureness)

    def learn(
        self, scores: Array, rows: Array, truth: Array, picked: bool, hold_out: bool
    ) -> tuple[FeatureMap, Array]:
        """What the answers of `rows` add to the map, and to the scores of the sample."""
        # A model that is far too timid would be swamped by a few answers.
        likelihood = Likelihood(self.head.softened(min(1, self.sureness)), WRONG_CHANCE)
        is_classes, (count, width) = isinstance(self.head, LargestScore), truth.shape
        # A few answers cannot outvote a wrong one among them, so they count for little.
        variance = (VARIANCE if is_classes else VALUE_VARIANCE) * count / (count + HALF_TRUST_ANSWERS)
        views, others = rows_of(self.views, rows), np.delete(np.arange(len(scores)), rows)
        among, logits = times(self.similarity.among(views)), likelihood.logits(scores[rows])
        # Two terms stand beside the similarity. Of picked rows, they take up why those were picked.
        if picked:
            barred, intercept = self._barred(scores[others], others), PICKED_FOR_CLASS
            lean = PICKED_FOR_ERRORS**0.5 * stacked(self._lean(scores[rows]))
        else:
            barred, intercept = FeatureMap((), np.zeros(width)), INTERCEPT
            lean = SLOPE**0.5 * is_classes * logits
        along = stacked(barred.apply(views))

        def like(values: Array) -> Array:
            return self.reach * (among(values) - along * total(along * values))

        def kernel(values: Array) -> Array:
            return variance * (like(values) + intercept * summed(values) + lean * total(lean * values))

        subsets, own_subset = _folds(count, width) if hold_out else (None, 0)
        truth = stacked(truth > 0) if is_classes else likelihood.logits(truth)
        found = variance * likelihood.mode(kernel, logits, truth, subsets)
        # The model's own scores stay as they are, so the rest is divided by their slope.
        slope = 1 if picked else np.maximum(1 + SLOPE**0.5 * total(lean * found), LEAST_SLOPE)
        found = likelihood.unit * found.astype(np.float64) / slope
        added = self.similarity.map_to(views, self.reach * found[:, 0].T).plus(
            barred.times(-self.reach * total(along * found)[0, 0] * np.eye(width), np.zeros(width))
        )
        change = added.apply(self.views)
        level = (
            stacked(self._level(scores[others], change[others])[None])
            if picked
            else intercept * summed(found)
        )
        change += level[:, 0, 0]
        change[rows] = (like(found) + level)[:, own_subset, np.arange(count)].T
        return added.plus(FeatureMap((), level[:, 0, 0])), change

    def _lean(self, scores: Array) -> Array:
        """Towards the model's own labels."""
        head = self.head
        if isinstance(head, LargestScore):
            return np.eye(scores.shape[1])[scores.argmax(axis=1)] - 1 / scores.shape[1]
        if isinstance(head, TagThreshold):
            return (scores >= head.threshold).astype(float)
        return (scores - head.knots.mean()) / head.errors.mean()

    def _barred(self, scores: Array, rows: Array) -> FeatureMap:
        """The function, of unit length, that makes these rows surer of their labels, or less sure."""
        if not len(rows):
            return FeatureMap((), np.zeros(scores.shape[1]))
        views, lean = rows_of(self.views, rows), self._lean(scores)
        lean -= lean.mean(axis=0)
        length = np.sum(lean * self.similarity.map_to(views, lean).apply(views))
        return self.similarity.map_to(views, lean / np.sqrt(max(length, 1e-9)))

    def _level(self, scores: Array, change: Array) -> Array:
        """The shift with which these rows keep their class shares, or the means of their tags or numbers."""
        if not len(scores):
            return np.zeros(scores.shape[1])
        # Otherwise, in a very sure model, the few rows that the answers have turned would take all of it.
        likelihood = Likelihood(self.head.softened(self.sureness))
        found = likelihood.mode(
            lambda values: np.broadcast_to(summed(values), values.shape),
            likelihood.logits(scores + change),
            likelihood.expected(likelihood.logits(scores)),
        )
        return likelihood.unit * found[:, 0].sum(axis=1, dtype=np.float64)


def _folds(count: int, width: int) -> tuple[Array, Array]:
    """The first subset has all the rows, and each other lacks a fold. With the one that lacks each row."""
    n_folds = min(count, max(FEWEST_FOLDS, FOLDED_ENTRIES // (count * width)))
    folds = 1 + np.arange(count) % n_folds
    return (np.arange(1 + n_folds)[:, None] != folds).astype(np.float32), folds


def _calibrated(head: ScoreHead, scores: Array, truth: Array, outputs: Array) -> ScoreHead:
    """The more answers there are, the further it may move."""

    def loss(step: float) -> float:
        fit = head.softened(float(np.exp(step))).guess(scores, outputs).log_likelihood(truth)
        return (step / TEMPERATURE_SPREAD) ** 2 / 2 - fit

    return head.softened(float(np.exp(minimize_scalar(loss, bounds=(-4, 4), options={"xatol": 1e-3}).x)))


@dataclass(frozen=True)
class Widening:
    """Scores for further classes or tags, which as yet no row has."""

    matrix: Array
    shift: Array

    @classmethod
    def of(cls, predictor: Predictor, width: int) -> "Widening":
        old, head = len(predictor.feature_map.offset), predictor.readout
        matrix, shift = np.eye(old, width), np.zeros(width)
        if isinstance(head, LargestScore):
            # Each lies under the mean of the others, and the mean of all stays.
            matrix[:, old:], shift[old:] = 1 / old, NEW_CLASS_LOGIT * head.temperature
            shift -= shift.mean()
        return cls(matrix, shift)

    def scores(self, scores: Array) -> Array:
        return scores @ self.matrix + self.shift

    def predictor(self, predictor: Predictor, outputs: Array) -> Predictor:
        head, of_empty = predictor.readout, predictor.of_empty
        if len(self.shift) == len(self.matrix):
            return predictor
        return replace(
            predictor,
            feature_map=predictor.feature_map.times(self.matrix, self.shift),
            readout=replace(head, bias=head.bias @ self.matrix) if isinstance(head, LargestScore) else head,
            classes=outputs,
            of_empty=None if of_empty is None else self.scores(of_empty),
        )
