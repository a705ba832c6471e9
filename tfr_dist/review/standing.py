"""Where the labels stand, given a fit and the answers so far."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfr_dist.data.targets import NO_TAGS, Classes, Tags, Targets
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.evaluation.guesses import TINY, Guesses
from tfr_dist.evaluation.routing import Routing
from tfr_dist.methods.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, Correction, Widening
from tfr_dist.methods.heads import Head, MedianCurve, ScoreHead
from tfr_dist.methods.predictor import Predictor, fitted_attributes
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers, audited_rows
from tfr_dist.review.start import Start

# How far, in logarithms, the target's temperature is expected to lie from the source's.
TEMPERATURE_SPREAD = 0.5
ROUND = 20  # answers
# A round pays if it is expected to have mended this many labels, and this share of all.
PAYING_ROWS, PAYING_SHARE = 3, 0.003
DOUBTFUL_ODDS = 5  # for the model's label, against the answer
MOST_DOUBTFUL = 20


@dataclass(frozen=True)
class Standing:
    start: Start
    given: Mapping[int, str]  # by row, the newest last
    drawn: Mapping[int, bool] = field(default_factory=dict)  # as Answers has it
    revisited: frozenset[int] = frozenset()

    @classmethod
    def of(cls, start: Start, answers: Answers) -> "Standing":
        return cls(start, dict(answers.labels), dict(answers.drawn), frozenset(answers.revisited))

    def is_of(self, answers: Answers) -> bool:
        same = list(self.given.items()) == list(answers.labels.items())
        return same and self.drawn == answers.drawn and self.revisited == answers.revisited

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
    def audit(self) -> Audit:
        told, answers = self.start.checked != UNKNOWN, self.targets.values(self.answers)
        guesses = self.head.guess(self.scores, self._taught[0].classes).widened(self.targets.outputs)
        # The fit has seen these answers, so no guess at them is honest. They were settled before any draw.
        guesses = guesses.answered(told, answers[told])
        return Audit(guesses, answers, self.is_answered, audited_rows(self.drawn, self.is_answered))

    @property
    def audit_summary(self) -> dict[str, int]:
        stranded = sum(self.drawn.values()) - sum(self.drawn[row] for row in self.audit.rows)
        return self.audit.summary() | {"not_counted": stranded}

    @cached_property
    def guesses(self) -> Guesses:
        """As delivered: an answered row is certain."""
        return self.audit.guesses.answered(self.is_answered, self.audit.answers[self.is_answered])

    @cached_property
    def estimates(self) -> dict[str, Any]:
        return self.audit.estimates()

    def brief(self, labels: Array) -> Array:
        """As a sheet of answers has them."""
        names = self.targets.names[labels]
        return np.where(names == "", NO_TAGS, names) if isinstance(self.targets, Tags) else names

    def routing(self, precision: float) -> Routing:
        return Routing.of(self.audit, self.start.is_empty, precision)

    @cached_property
    def to_check(self) -> Array:
        return self.suggestions(without=())

    def suggestions(self, without: Iterable[int]) -> Array:
        """Rows of the audit are left to it, since they must be answered without sight of a guess."""
        eligible = ~self.is_answered & ~self.start.is_empty & self.start.is_first_copy
        eligible[[*self.drawn, *without]] = False
        return self.audit.guesses.to_check(self.scores, eligible)

    @cached_property
    def doubtful(self) -> Array:
        """Answers that the rest speak against. A second look at the audit's would flatter the model."""
        rows = np.setdiff1d(list(self.given), [*self.drawn, *self.revisited]).astype(int)
        guesses = self.audit.guesses[rows]
        odds = guesses.confidence / np.maximum(guesses.chance_of(self.audit.answers[rows]), TINY)
        return rows[np.argsort(-odds, kind="stable")[: min(MOST_DOUBTFUL, np.sum(odds >= DOUBTFUL_ODDS))]]

    @cached_property
    def last_round(self) -> dict[str, Any] | None:
        """What the newest answers did. None if there are too few to tell."""
        if len(self.given) < ROUND:
            return None
        before, now = Standing(self.start, dict([*self.given.items()][:-ROUND])).guesses, self.guesses
        earlier = now.translated(before.values, before.outputs)
        mended = float(np.sum(now.confidence - now.chance_of(earlier)))
        pays = mended >= max(PAYING_ROWS, PAYING_SHARE * len(earlier)) and len(self.to_check) > 0
        changed = int(np.sum(now.differs(earlier)))
        return {"answers": ROUND, "changed": changed, "mended": round(mended), "pays": bool(pays)}

    @cached_property
    def predictor(self) -> Predictor:
        """It gives an unanswered row the probabilities that the row has here."""
        return replace(self._taught[0], readout=self.head)

    @property
    def fitted(self) -> dict[str, Any]:
        return fitted_attributes(self.predictor, self.guesses)
