"""What a fit learns from the answers so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfr_dist.data.targets import Targets
from tfr_dist.evaluation.guesses import Guesses
from tfr_dist.evaluation.review import answered_top
from tfr_dist.methods.copies import shared_by_copies
from tfr_dist.methods.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, OVERLAP_ROWS, Update, Widening
from tfr_dist.methods.heads import LargestScore, ScoreHead
from tfr_dist.methods.predictor import Predictor, fitted_attributes
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.origins import Origin
from tfr_dist.review.start import Start

ROUND = 20  # answers
# A round pays if this many of its suggested rows had a wrong label, and it changed this share of all.
PAYING_ROWS, PAYING_SHARE = 3, 0.003


@dataclass(frozen=True)
class Learning:
    start: Start
    given: Mapping[int, str]  # by row, the newest last
    origins: Mapping[int, Origin] = field(default_factory=dict)  # of those
    drawn: Sequence[int] = ()  # for the audit, in order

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
        rows = [*np.flatnonzero(start.checked != UNKNOWN).tolist(), *self.given]
        return shared_by_copies(
            start.positions, {row: own[row] for row in reversed(dict.fromkeys(rows[::-1]))}
        )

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

    def _is_picked(self, rows: Array) -> Array:
        """Or audited among many gaps, which may be no less of a choice."""
        drawn = np.array(self.drawn, int)
        sparse = drawn[len(answered_top(drawn, drawn[self.is_answered[drawn]].tolist())) :]
        origins = np.array([self.origins.get(row, Origin.PICKED) for row in rows])
        return np.asarray((origins == Origin.PICKED) | ((origins == Origin.AUDIT) & np.isin(rows, sparse)))

    def _update(self, *, hold_out: bool) -> tuple[Predictor, Array]:
        """The model, and the scores of every row."""
        start, corpus, teachers, targets = self.start, self.start.corpus, self.teachers, self.targets
        if not len(teachers):
            if not self.learns:
                return start.predictor, start.scores
            widening = Widening.of(start.predictor, targets.width)
            return widening.predictor(start.predictor, targets.outputs), widening.scores(start.scores)
        is_picked = self._is_picked(teachers)
        is_other = (
            start.is_first_copy & ~start.is_empty & ~np.isin(start.positions, start.positions[teachers])
        )
        # Only shares that must be kept, and classes that must grow, need many.
        count = GROWING_ROWS if is_picked.any() or targets.width > start.scores.shape[1] else OVERLAP_ROWS
        # By content, so that the order of the file does not matter.
        shuffled = np.random.default_rng(0).permutation(len(is_other))
        order = shuffled if start.digests is None else np.argsort(start.digests.values)
        others = order[is_other[order]][:count]
        rows = np.r_[teachers, others]
        update = Update.of(
            start.predictor,
            targets,
            corpus.similarity,
            corpus.vectors(start.positions[rows]),
            start.scores[rows],
            np.pad(self.answers[teachers], (0, len(others)), constant_values=UNKNOWN),
            np.pad(is_picked, (0, len(others))),
            hold_out=hold_out,
        )
        scores, places = update.widening.scores(start.scores), start.positions - corpus.n_source
        added = np.concatenate([update.added.apply(views) for views in corpus.shards(corpus.n_source)])
        added[places[teachers]] = update.scores[: len(teachers)] - scores[teachers]
        added = added[np.maximum(places, 0)]
        added[start.is_empty] = update.added.offset if start.predictor.of_empty is None else 0
        return self._with_shares(update.predictor, scores + added)

    def _with_shares(self, predictor: Predictor, scores: Array) -> tuple[Predictor, Array]:
        """Nothing is known of an empty document, so its probabilities are the other documents' shares."""
        head, is_empty, is_answered = predictor.readout, self.start.is_empty, self.is_answered
        if not (isinstance(head, LargestScore) and self.start.corpus.columns):
            return predictor, scores
        guesses = head.guess(scores, predictor.classes).answered(is_answered, self.answers[is_answered])
        scores[is_empty] = of_empty = head.scores_of_shares(guesses.probabilities[~is_empty])
        return replace(predictor, of_empty=of_empty - head.bias), scores

    @cached_property
    def _taught(self) -> tuple[Predictor, Array]:
        return self._update(hold_out=True)

    @property
    def predictor(self) -> Predictor:
        """It gives an unanswered row the probabilities that the row has here."""
        return self._taught[0]

    @property
    def scores(self) -> Array:
        """An answered row's have not seen its answer."""
        return self._taught[1]

    def _guesses(self, predictor: Predictor, scores: Array, certain: Array) -> Guesses:
        guesses = predictor.readout.guess(scores, predictor.classes).widened(self.targets.outputs)
        return guesses.answered(certain, self.targets.values(self.answers[certain]))

    @cached_property
    def held_out(self) -> Guesses:
        """No row's guess has seen its answer."""
        # But the fit has seen these, so no guess at them is honest. They were settled before any draw.
        return self._guesses(*self._taught, self.start.checked != UNKNOWN)

    @cached_property
    def guesses(self) -> Guesses:
        """As delivered: an answered row is certain."""
        return self.held_out.answered(self.is_answered, self.targets.values(self.answers[self.is_answered]))

    @cached_property
    def last_round(self) -> dict[str, Any] | None:
        """What the newest answers did. None if there are too few to tell."""
        if len(self.given) < ROUND:
            return None
        rows, now = [*self.given][-ROUND:], self.guesses
        then = Learning(self.start, dict([*self.given.items()][:-ROUND]), self.origins, self.drawn)
        before = then._guesses(*then._update(hold_out=False), then.is_answered)
        differs = now.differs(now.translated(before.values, before.outputs))
        corrected, changed = int(differs[rows].sum()), int(differs.sum())
        # Suggested rows are the likeliest errors, so more is asked of them.
        suggested = np.mean([self.origins.get(row) == Origin.SUGGESTED for row in rows])
        pays = corrected >= max(1, suggested * PAYING_ROWS) and changed >= PAYING_SHARE * len(now)
        return {
            "answers": ROUND,
            "changed": changed,
            "corrected": corrected,
            "pays": bool(pays and not self.is_answered.all()),
        }

    @property
    def fitted(self) -> dict[str, Any]:
        return fitted_attributes(self.predictor, self.guesses)
