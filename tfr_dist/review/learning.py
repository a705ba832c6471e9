"""What a fit learns from the answers so far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, cast

import numpy as np

from tfr_dist.labels.base import Guesses, ScoreHead, Targets
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.batch import LabelledBatch, shared_by_copies
from tfr_dist.review.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, OVERLAP_ROWS, Update, Widening
from tfr_dist.review.opinions import Opinions, Votes
from tfr_dist.review.taught import Taught, with_others
from tfr_dist.views.base import text_columns

ANSWERS_A_GAP = 4
ROUND = 20  # answers
# A round pays if this many of its suggested rows had a wrong label, and it changed this share of all.
PAYING_ROWS, PAYING_SHARE = 3, 0.003


class Origin(StrEnum):
    """How an answer came, which settles what it may teach and what it may measure."""

    AUDIT = "audit"  # to a random row, shown without the model's guess
    SUGGESTED = "suggested"  # to a row that the model chose, without knowing its label
    PICKED = "picked"  # to a row that the user chose, perhaps for its label or for being wrong


@dataclass(frozen=True)
class Learning:
    batch: LabelledBatch
    given: Mapping[int, str] = field(default_factory=dict)  # by row, the newest last
    origins: Mapping[int, Origin] = field(default_factory=dict)  # of those
    drawn: Sequence[int] = ()  # for the audit, in order
    opinions: Sequence[Opinions] = ()

    @property
    def learns(self) -> bool:
        """Whether answers reach other rows. The features of a comparison method are not class scores."""
        return isinstance(self.batch.predictor.readout, ScoreHead)

    @cached_property
    def targets(self) -> Targets:
        """A new class lasts as long as an answer has it."""
        return self.batch.targets.including(sorted(set(self.given.values())))

    @cached_property
    def own_answers(self) -> Array:
        answers = self.batch.checked.copy()
        answers[list(self.given)] = [self.targets.codes[label] for label in self.given.values()]
        return answers

    @cached_property
    def answers(self) -> Array:
        """For each row, its label or UNKNOWN. The copies of a document share its newest answer."""
        batch, own = self.batch, self.own_answers
        rows = [*np.flatnonzero(batch.checked != UNKNOWN).tolist(), *self.given]
        return shared_by_copies(
            batch.positions, {row: own[row] for row in reversed(dict.fromkeys(rows[::-1]))}
        )

    @cached_property
    def is_answered(self) -> Array:
        return self.answers != UNKNOWN

    @cached_property
    def stands_for(self) -> Array:
        """How many rows of the target each counts as. In a large one, random rows share those not named."""
        if not (sampled := self.batch.sampled):
            return np.ones(len(self.batch.ids))
        is_named = self.own_answers != UNKNOWN
        is_named[list(self.drawn)] = True
        others = sampled.is_random & ~is_named
        return np.where(is_named, 1, others * (sampled.size - is_named.sum()) / max(1, others.sum()))

    @cached_property
    def teachers(self) -> Array:
        """A row for each document whose answer is news to the fit, the newest last."""
        batch = self.batch
        news = [
            row
            for row in self.given
            if self.own_answers[row] != batch.checked[row] and not batch.is_empty[row]
        ]
        distinct = {batch.positions[row]: row for row in news}
        return np.array([*distinct.values()][-MOST_TEACHING_ANSWERS:] if self.learns else [], int)

    def _is_picked(self, rows: Array) -> Array:
        """Or audited among many gaps, which may be no less of a choice."""
        drawn = np.array(self.drawn, int)
        sparse = drawn[len(answered_top(drawn, drawn[self.is_answered[drawn]].tolist())) :]
        origins = np.array([self.origins.get(row, Origin.PICKED) for row in rows])
        return np.asarray((origins == Origin.PICKED) | ((origins == Origin.AUDIT) & np.isin(rows, sparse)))

    @cached_property
    def votes(self) -> Votes | None:
        return Votes.of(self.opinions, self.batch, self.targets)

    def _update(self, *, hold_out: bool) -> Taught:
        batch, teachers, targets, votes = self.batch, self.teachers, self.targets, self.votes
        start = votes.taught(batch) if votes else Taught(batch.predictor, batch.scores)
        if not len(teachers):
            if not self.learns or targets.width == batch.scores.shape[1]:
                return start
            widening = Widening.of(start.predictor, targets.width)
            return start.widened(widening, widening.predictor(start.predictor, targets.outputs))
        is_picked, flags = self._is_picked(teachers), votes.flags(targets.width) if votes else None
        # Only shares that must be kept, and classes that must grow, need many.
        count = GROWING_ROWS if is_picked.any() or targets.width > batch.scores.shape[1] else OVERLAP_ROWS
        rows = with_others(batch, teachers, count)
        others = 0, len(rows) - len(teachers)
        update = Update.of(
            start.predictor,
            targets,
            batch.similarity,
            batch.corpus.vectors(batch.positions[rows]),
            start.scores[rows],
            np.pad(self.answers[teachers], others, constant_values=UNKNOWN),
            np.pad(is_picked, others),
            None if flags is None else flags[rows],
            hold_out=hold_out,
        )
        return self._with_shares(start.after(update, batch, teachers, flags))

    def _with_shares(self, taught: Taught) -> Taught:
        """An empty document follows the others, unless it has an opinion."""
        predictor, is_empty = taught.predictor, self.batch.is_empty
        head = cast(ScoreHead, predictor.readout)
        others = self._guesses(taught, self.is_answered)[~is_empty & self.batch.is_own]
        if not text_columns(predictor.views) or (of_empty := head.features_of_empty(others)) is None:
            return taught
        taught.scores[is_empty & ~self.votes.has_any if self.votes else is_empty] = head.scores(of_empty)
        return taught._replace(predictor=replace(predictor, of_empty=of_empty))

    @cached_property
    def taught(self) -> Taught:
        return self._update(hold_out=True)

    @property
    def predictor(self) -> Predictor:
        """It gives an unanswered row the probabilities that the row has here."""
        return self.taught.predictor

    @property
    def scores(self) -> Array:
        """An answered row's have not seen its answer."""
        return self.taught.scores

    def _guesses(self, taught: Taught, certain: Array) -> Guesses:
        predictor, scores = taught.predictor, taught.scores
        guesses = predictor.readout.guess(scores, predictor.classes)
        if self.targets.width > scores.shape[1]:
            guesses = guesses.widened(self.targets.outputs)
        return self._certain(guesses, certain)

    def _certain(self, guesses: Guesses, rows: Array) -> Guesses:
        return guesses.answered(rows, self.targets.values(self.answers[rows])) if rows.any() else guesses

    @cached_property
    def held_out(self) -> Guesses:
        """No row's guess has seen its answer."""
        # But the fit has seen these, so no guess at them is honest. They were settled before any draw.
        return self._guesses(self.taught, self.batch.checked != UNKNOWN)

    @cached_property
    def guesses(self) -> Guesses:
        """As delivered: an answered row is certain."""
        return self._certain(self.held_out, self.is_answered)

    @cached_property
    def last_round(self) -> dict[str, Any] | None:
        """What the newest answers did. None if there are too few to tell."""
        if len(self.given) < ROUND:
            return None
        rows, now = [*self.given][-ROUND:], self.guesses
        then = Learning(
            self.batch, dict([*self.given.items()][:-ROUND]), self.origins, self.drawn, self.opinions
        )
        before = then._guesses(then._update(hold_out=False), then.is_answered)
        differs = now.differs(now.translated(before.values, before.outputs))
        corrected, changed = int(differs[rows].sum()), round(self.stands_for[differs].sum())
        # Suggested rows are the likeliest errors, so more is asked of them.
        suggested = np.mean([self.origins.get(row) == Origin.SUGGESTED for row in rows])
        pays = corrected >= max(1, suggested * PAYING_ROWS) and changed >= PAYING_SHARE * self.batch.size
        return {
            "answers": ROUND,
            "changed": changed,
            "corrected": corrected,
            "pays": bool(pays and not self.is_answered.all()),
        }


def answered_top(offered: Array, answered: Collection[int]) -> Array:
    """The rows at the top of a list, as far down as it was answered with few gaps.

    Below that, the user may have chosen rows for their class, or for being wrong.
    """
    lead = np.cumsum([0, *np.where(np.isin(offered, [*answered]), 1, -ANSWERS_A_GAP)])
    return offered[: lead.argmax()]
