"""Where the labels stand, given a fit and the answers so far."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from tfr_dist.evaluation.estimates import Audit
from tfr_dist.evaluation.review import rows_to_check
from tfr_dist.evaluation.routing import Routing
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.methods.heads import Head, LargestScore
from tfr_dist.methods.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers, audited_rows
from tfr_dist.review.correction import MOST_TEACHING_ANSWERS, Correction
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
    given: Mapping[int, int]  # by row, the newest last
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
        return isinstance(self.start.predictor.readout, LargestScore)

    @cached_property
    def own_answers(self) -> Array:
        answers = self.start.checked.copy()
        answers[list(self.given)] = list(self.given.values())
        return answers

    @cached_property
    def answers(self) -> Array:
        """For each row, its class or UNKNOWN. The copies of a document share its newest answer."""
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
            for row, label in self.given.items()
            if label != start.checked[row] and not start.is_empty[row]
        ]
        distinct = {start.positions[row]: row for row in news}
        return np.array([*distinct.values()][-MOST_TEACHING_ANSWERS:] if self.learns else [], int)

    @cached_property
    def correction(self) -> Correction | None:
        if not len(rows := self.teachers):
            return None
        errors = np.eye(len(self.start.classes))[self.answers[rows]] - self.start.scores[rows]
        return Correction.of(
            self.start.corpus, self.start.positions[rows], errors - errors.mean(axis=1, keepdims=True)
        )

    @cached_property
    def scores(self) -> Array:
        """Of every row, by all the answers but its own."""
        start, corpus, correction = self.start, self.start.corpus, self.correction
        if correction is None:
            return start.scores
        added = np.concatenate(
            [correction.feature_map.apply(views) for views in corpus.shards(corpus.n_source)]
        )
        added[start.positions[self.teachers] - corpus.n_source] = correction.held_out
        added = added[np.maximum(start.positions - corpus.n_source, 0)]
        added[start.is_empty] = correction.feature_map.offset if start.predictor.of_empty is None else 0
        return start.scores + added

    @cached_property
    def head(self) -> Head:
        """Recalibrated on the answers, and the more so the more there are."""
        head, rows = self.start.predictor.readout, self.teachers
        if not (isinstance(head, LargestScore) and len(rows)):
            return head
        scores, own = self.scores[rows], (np.arange(len(rows)), self.answers[rows])
        steps = np.linspace(-2, 2, 81)
        fits = [log_softmax(scores / (head.temperature * np.exp(step)), axis=1)[own].sum() for step in steps]
        best = steps[np.argmax(fits - (steps / TEMPERATURE_SPREAD) ** 2 / 2)]
        return replace(head, temperature=float(head.temperature * np.exp(best)))

    @cached_property
    def audit(self) -> Audit:
        probabilities, told = self.head.probabilities(self.scores), self.start.checked != UNKNOWN
        # The fit has seen these answers, so no guess at them is honest. They were settled before any draw.
        probabilities[told] = np.eye(probabilities.shape[1])[self.answers[told]]
        return Audit(probabilities, self.answers, audited_rows(self.drawn, self.is_answered))

    @property
    def audit_summary(self) -> dict[str, int]:
        stranded = sum(self.drawn.values()) - sum(self.drawn[row] for row in self.audit.rows)
        return self.audit.summary() | {"not_counted": stranded}

    @cached_property
    def probabilities(self) -> Array:
        """As delivered: an answered row is certain."""
        probabilities = self.audit.probabilities.copy()
        probabilities[self.is_answered] = np.eye(probabilities.shape[1])[self.answers[self.is_answered]]
        return probabilities

    @cached_property
    def labels(self) -> Array:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def estimates(self) -> dict[str, Any]:
        return self.audit.estimates(self.start.names)

    def routing(self, precision: float) -> Routing:
        return Routing.of(self.audit, self.start.is_empty, precision)

    @cached_property
    def to_check(self) -> Array:
        return self.suggestions(without=())

    def suggestions(self, without: Iterable[int]) -> Array:
        """Rows of the audit are left to it, since they must be answered without sight of a guess."""
        eligible = ~self.is_answered & ~self.start.is_empty & self.start.is_first_copy
        eligible[[*self.drawn, *without]] = False
        return rows_to_check(self.scores, eligible)

    @cached_property
    def doubtful(self) -> Array:
        """Answers that the rest speak against. A second look at the audit's would flatter the model."""
        rows = np.setdiff1d(list(self.given), [*self.drawn, *self.revisited]).astype(int)
        chances = self.audit.probabilities[rows]
        odds = chances.max(axis=1) / np.maximum(chances[np.arange(len(rows)), self.answers[rows]], 1e-300)
        return rows[np.argsort(-odds, kind="stable")[: min(MOST_DOUBTFUL, np.sum(odds >= DOUBTFUL_ODDS))]]

    @cached_property
    def last_round(self) -> dict[str, Any] | None:
        """What the newest answers did. None if there are too few to tell."""
        if len(self.given) < ROUND:
            return None
        before = Standing(self.start, dict([*self.given.items()][:-ROUND]))
        earlier = np.where(before.is_answered, before.answers, before.scores.argmax(axis=1))
        rows = np.flatnonzero(earlier != self.labels)
        mended = float(np.sum(self.probabilities[rows].max(axis=1) - self.probabilities[rows, earlier[rows]]))
        pays = mended >= max(PAYING_ROWS, PAYING_SHARE * len(earlier)) and len(self.to_check) > 0
        return {"answers": ROUND, "changed": len(rows), "mended": round(mended), "pays": bool(pays)}

    @cached_property
    def predictor(self) -> Predictor:
        """It gives an unanswered row the probabilities that the row has here."""
        predictor = self.start.predictor
        if self.correction is None:
            return predictor
        own, added = predictor.feature_map, self.correction.feature_map
        # Folded into the model's own linear terms, so that its file does not grow.
        weights = {term.kernel: term.weights for term in added.terms if isinstance(term, LinearTerm)}
        terms = [
            replace(term, weights=term.weights + weights.pop(term.kernel))
            if isinstance(term, LinearTerm) and term.kernel in weights
            else term
            for term in own.terms
        ]
        terms += [LinearTerm(*rest) for rest in weights.items()]
        return replace(
            predictor, feature_map=FeatureMap(tuple(terms), own.offset + added.offset), readout=self.head
        )

    @property
    def fitted(self) -> dict[str, Any]:
        """The attributes of a saved model that answers change."""
        shares = np.bincount(self.labels, minlength=len(self.start.classes)) / len(self.labels)
        return {"predictor_": self.predictor, "target_shares_": shares}
