"""What a fit learns from the answers so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfr_dist.data.targets import Classes, Targets
from tfr_dist.evaluation.guesses import Guesses
from tfr_dist.methods.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, Correction, Widening
from tfr_dist.methods.heads import Head, MedianCurve, ScoreHead
from tfr_dist.methods.predictor import Predictor, fitted_attributes
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.origins import Origin
from tfr_dist.review.start import Start

# How far, in logarithms, the target's temperature is expected to lie from the source's.
TEMPERATURE_SPREAD = 0.5
ROUND = 20  # answers
# A round pays if it is expected to have mended this many labels, and this share of all.
PAYING_ROWS, PAYING_SHARE = 3, 0.003


@dataclass(frozen=True)
class Learning:
    start: Start
    given: Mapping[int, str]  # by row, the newest last
    origins: Mapping[int, Origin] = field(default_factory=dict)  # of those

    @property
    def learns(self) -> bool:
        """Whether answers reach other rows. The features of a comparison method are not class scores."""
        return isinstance(self.start.predictor.readout, ScoreHead)

    @cached_property
    def targets(self) -> Targets:
        """A new class lasts as long as an answer has it."""
        return self.start.targets.including(sorted(set(self.given.values())))

    @cached_property
    def own_answers(self) -> Array:
        answers = self.start.checked.copy()
        answers[list(self.given)] = [self.targets.codes[label] for label in self.given.values()]
        return answers

    @cached_property
    def answers(self) -> Array:
        """For each row, its label or UNKNOWN. The copies of a document share its newest answer."""
        start, own = self.start, self.own_answers
        by_position = np.full(start.corpus.bounds[-1] + 1, UNKNOWN)
        for row in [*np.flatnonzero(start.checked != UNKNOWN), *self.given]:
            by_position[start.positions[row]] = own[row]
        by_position[UNKNOWN] = UNKNOWN  # blank documents are not copies
        return np.where(own != UNKNOWN, own, by_position[start.positions])

    @cached_property
    def is_answered(self) -> Array:
        return self.answers != UNKNOWN

    @cached_property
    def teachers(self) -> Array:
        """A row for each document whose answer is news to the fit, the newest last."""
        start = self.start
        news = [
            row
            for row in self.given
            if self.own_answers[row] != start.checked[row] and not start.is_empty[row]
        ]
        distinct = {start.positions[row]: row for row in news}
        return np.array([*distinct.values()][-MOST_TEACHING_ANSWERS:] if self.learns else [], int)

    @cached_property
    def _taught(self) -> tuple[Predictor, Array]:
        """The model, and the scores of every row by all the answers but its own."""
        start, rows, targets = self.start, self.teachers, self.targets
        predictor, scores = start.predictor, start.scores
        if self.learns and len(targets.outputs) > len(predictor.classes):
            widening = Widening.of(predictor, targets.width)
            predictor, scores = widening.predictor(predictor, targets.outputs), widening.scores(scores)
        if not len(rows):
            return predictor, scores
        similarity, n_old = start.corpus.similarity, int(targets.labels.max()) + 1
        if isinstance(targets, Classes) and self.answers[rows].max() >= n_old:
            sample = self._growing_sample()
            views = start.corpus.vectors(start.positions[sample])
            growth = Correction.of_new_classes(similarity, views, scores[sample], self.answers[sample], n_old)
            predictor, scores = self._corrected(predictor, scores, growth, sample)
        errors = targets.vectors(self.answers[rows]) - scores[rows]
        if isinstance(head := predictor.readout, MedianCurve):  # one wild number must not move all the rest
            errors = errors.clip(-np.ptp(head.span), np.ptp(head.span))
        correction = Correction.of(similarity, start.corpus.vectors(start.positions[rows]), errors)
        return self._corrected(predictor, scores, correction, rows)

    def _growing_sample(self) -> Array:
        rows = np.random.default_rng(0).permutation(
            np.flatnonzero(self.start.is_first_copy & ~self.start.is_empty)
        )
        return np.union1d(rows[:GROWING_ROWS], rows[self.is_answered[rows]][:GROWING_ROWS])

    def _corrected(
        self, predictor: Predictor, scores: Array, correction: Correction, rows: Array
    ) -> tuple[Predictor, Array]:
        """`rows` are those that taught it."""
        start, corpus, held = self.start, self.start.corpus, self.is_answered[rows]
        added = np.concatenate(
            [correction.feature_map.apply(views) for views in corpus.shards(corpus.n_source)]
        )
        added[start.positions[rows[held]] - corpus.n_source] = correction.held_out[held]
        added = added[np.maximum(start.positions - corpus.n_source, 0)]
        added[start.is_empty] = correction.feature_map.offset if predictor.of_empty is None else 0
        return replace(
            predictor, feature_map=predictor.feature_map.plus(correction.feature_map)
        ), scores + added

    @property
    def scores(self) -> Array:
        return self._taught[1]

    @cached_property
    def head(self) -> Head:
        """Recalibrated on the answers, and the more so the more there are."""
        head, rows = self._taught[0].readout, self.teachers
        if not (isinstance(head, ScoreHead) and len(rows)):
            return head
        scores, truth, steps = (
            self.scores[rows],
            self.targets.values(self.answers[rows]),
            np.linspace(-2, 2, 81),
        )
        heads = [head.softened(float(factor)) for factor in np.exp(steps)]
        fits = [own.guess(scores, self.targets.outputs).log_likelihood(truth) for own in heads]
        return heads[np.argmax(fits - (steps / TEMPERATURE_SPREAD) ** 2 / 2)]

    @cached_property
    def held_out(self) -> Guesses:
        """At each row, by all the answers but its own."""
        told = self.start.checked != UNKNOWN
        guesses = self.head.guess(self.scores, self._taught[0].classes).widened(self.targets.outputs)
        # The fit has seen these answers, so no guess at them is honest. They were settled before any draw.
        return guesses.answered(told, self.targets.values(self.answers[told]))

    @cached_property
    def guesses(self) -> Guesses:
        """As delivered: an answered row is certain."""
        return self.held_out.answered(self.is_answered, self.targets.values(self.answers[self.is_answered]))

    @cached_property
    def last_round(self) -> dict[str, Any] | None:
        """What the newest answers did. None if there are too few to tell."""
        if len(self.given) < ROUND:
            return None
        before, now = (
            Learning(self.start, dict([*self.given.items()][:-ROUND]), self.origins).guesses,
            self.guesses,
        )
        earlier = now.translated(before.values, before.outputs)
        mended = float(np.sum(now.confidence - now.chance_of(earlier)))
        rows = np.array([*self.given][-ROUND:])
        corrected = int(np.sum(now.differs(earlier)[rows]))
        pays = mended >= max(PAYING_ROWS, PAYING_SHARE * len(earlier)) and not self.is_answered.all()
        changed = int(np.sum(now.differs(earlier)))
        return {"answers": ROUND, "changed": changed, "corrected": corrected, "pays": bool(pays)}

    @cached_property
    def predictor(self) -> Predictor:
        """It gives an unanswered row the probabilities that the row has here."""
        return replace(self._taught[0], readout=self.head)

    @property
    def fitted(self) -> dict[str, Any]:
        return fitted_attributes(self.predictor, self.guesses)
