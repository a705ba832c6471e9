"""What answers teach: a ridge regression of the model's errors on them, added to its scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.kernels.similarity import Similarity, Views
from tfr_dist.methods.heads import LargestScore
from tfr_dist.methods.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array, unit_length

# docs/method.md, "Answers" and "New classes", has the experiment behind each.
RIDGE = 1.0
INTERCEPT = 0.1
HALF_TRUST_ANSWERS = 10
MOST_TEACHING_ANSWERS = 5000
GROWING_ROWS = 2000
FEWEST_SEEDS = 5
GROWING_ROUNDS = 3
SEEDS_SAY = 0.25
LEAST_FOUND = 0.6
THEMES = 50


@dataclass(frozen=True)
class Correction:
    feature_map: FeatureMap
    held_out: Array  # for each of the rows, what the others alone add to its scores

    @classmethod
    def of(
        cls, similarity: Similarity, views: Views, errors: Array, among: Array | None = None
    ) -> "Correction":
        """`errors` are what these rows' scores lack. `among` is their similarity, and is overwritten."""
        system = similarity.among(views) if among is None else among
        system += INTERCEPT
        # A few answers cannot outvote a wrong one among them, so they count for little.
        system[np.diag_indices_from(system)] += RIDGE + (HALF_TRUST_ANSWERS / len(errors)) ** 2
        inverse = linalg.inv(system, overwrite_a=True, check_finite=False)
        coefficients = inverse @ errors
        return cls(
            similarity.map_to(views, coefficients, INTERCEPT),
            errors - coefficients / inverse.diagonal()[:, None],
        )

    @classmethod
    def of_new_classes(
        cls, similarity: Similarity, views: Views, scores: Array, answers: Array, n_old: int
    ) -> "Correction":
        """For a sample of the target. Classes from `n_old` on spread from their answers to like rows."""
        among, width = similarity.among(views), scores.shape[1]
        grows = (np.bincount(answers[answers != UNKNOWN], minlength=width) >= FEWEST_SEEDS) & (
            np.arange(width) >= n_old
        )
        labels = _grown(
            _by_theme(among) if grows.any() else among, scores[:, :n_old].argmax(axis=1), answers, grows
        )
        errors = (np.eye(width)[labels] - 1 / width - scores) * (labels >= n_old)[:, None]
        return cls.of(similarity, views, errors, among)


def _by_theme(among: Array) -> Array:
    """Cosines in the leading components. Otherwise a short document, near nothing, joins any class."""
    if len(among) <= 2 * THEMES or not among.any():
        return among
    values, vectors = eigsh(among, THEMES, v0=np.random.default_rng(0).standard_normal(len(among)))
    points = unit_length(vectors * np.sqrt(np.maximum(values, 0)))
    return points @ points.T


def _grown(among: Array, old: Array, answers: Array, grows: Array) -> Array:
    """A row joins a class that `grows` if that class's mean, without the row itself, is the nearest."""
    is_answered, own, classes = answers != UNKNOWN, among.diagonal()[:, None], np.arange(len(grows))
    seeds, labels, found = answers[:, None] == classes, np.where(is_answered, answers, old), []
    for _ in range(GROWING_ROUNDS):
        members = labels[:, None] == classes
        weights = members / np.maximum(members.sum(axis=0), 1)
        weights[:, grows] += SEEDS_SAY * (seeds[:, grows] / seeds[:, grows].sum(axis=0) - weights[:, grows])
        along = (among @ weights - own * weights) / np.maximum(1 - weights, 1e-9)
        nearness = along - (weights * along).sum(axis=0) / 2
        nearest = np.where(grows | np.isin(classes, old), nearness, -np.inf).argmax(axis=1)
        found.append((seeds & (nearest == answers)[:, None]).sum(axis=0) / np.maximum(seeds.sum(axis=0), 1))
        labels = np.where(is_answered, answers, np.where(grows[nearest], nearest, old))
    # Answers that do not find one another, as those of a class for "other" may not, find nothing.
    holds = grows & ((found[0] + found[-1]) / 2 > LEAST_FOUND)
    return labels if (holds == grows).all() else _grown(among, old, answers, holds)


@dataclass(frozen=True)
class Widening:
    """Scores for further classes or tags, which as yet no row has."""

    matrix: Array
    shift: Array

    @classmethod
    def of(cls, predictor: Predictor, width: int) -> "Widening":
        old = len(predictor.feature_map.offset)
        matrix, shift = np.eye(old, width), np.zeros(width)
        if isinstance(predictor.readout, LargestScore):
            # Each lies 1/c under the mean of the others, and the mean of all stays.
            matrix[:, old:], shift[old:] = 1 / old, -1 / old
            shift -= shift.mean()
        return cls(matrix, shift)

    def scores(self, scores: Array) -> Array:
        return scores @ self.matrix + self.shift

    def predictor(self, predictor: Predictor, outputs: Array) -> Predictor:
        head, of_empty = predictor.readout, predictor.of_empty
        return replace(
            predictor,
            feature_map=predictor.feature_map.times(self.matrix, self.shift),
            readout=replace(head, bias=head.bias @ self.matrix) if isinstance(head, LargestScore) else head,
            classes=outputs,
            of_empty=None if of_empty is None else self.scores(of_empty),
        )
