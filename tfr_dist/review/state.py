"""The labels, their estimates and the rows to ask about, given a batch and the answers so far."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.evaluation.audit import Audit
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.base import TINY, labels_by_row
from tfr_dist.model.drift import Profile
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.learning import Learning
from tfr_dist.review.sample import Sample

DOUBTFUL_ODDS = 5  # for the model's label, against the answer
MOST_DOUBTFUL = 20


@dataclass(frozen=True)
class ReviewState(Learning):
    sample: Sample = field(default_factory=Sample)
    revisited: frozenset[int] = frozenset()

    @classmethod
    def of(cls, batch: LabelledBatch, answers: Answers) -> "ReviewState":
        if np.any(batch.checked[withdrawn := list(answers.withdrawn)] != UNKNOWN):
            batch = replace(batch, checked=batch.checked.copy())
            batch.checked[withdrawn] = UNKNOWN
        return cls(
            batch,
            dict(answers.labels),
            dict(answers.origins),
            tuple(answers.sample.drawn),
            tuple(answers.opinions),
            sample=deepcopy(answers.sample),
            revisited=frozenset(answers.revisited),
        )

    def is_of(self, answers: Answers) -> bool:
        same = list(self.given.items()) == list(answers.labels.items())
        same = same and self.origins == answers.origins and len(self.opinions) == len(answers.opinions)
        same = same and bool(np.all(self.batch.checked[list(answers.withdrawn)] == UNKNOWN))
        return same and self.sample == answers.sample and self.revisited == answers.revisited

    @cached_property
    def listed(self) -> dict[int, str]:
        """By row, the answers that count, with those that the fit was given."""
        return labels_by_row(self.targets.written, self.own_answers)

    @cached_property
    def audit(self) -> Audit:
        return self.sample.audit(self)

    @property
    def audit_summary(self) -> dict[str, int]:
        return self.sample.summary(self.audit)

    @cached_property
    def estimates(self) -> dict[str, Any]:
        if not (votes := self.votes):
            return self.audit.estimates()
        by_name = zip(votes.names, votes.given.T, strict=True)
        return self.audit.estimates() | {"opinions": {name: self.audit.beside(own) for name, own in by_name}}

    def routing(self, precision: float) -> Routing:
        return Routing.of(self.audit, self.batch.is_empty, precision)

    def promise(self, precision: float | None) -> dict[str, Any]:
        """The attribute by which the model routes new rows. Those have no opinions, and no picked labels."""
        if precision is None:
            return {}
        audit = replace(self.audit, guesses=self.held_out.widened(self.audit.guesses.outputs), delivered=None)
        is_unjudged = self.batch.is_empty | (self.batch.checked != UNKNOWN)
        is_unjudged[[] if self.batch.repeats is None else self.batch.repeats] = True
        threshold = (
            np.inf if self.votes else Routing.of(audit, is_unjudged, precision).for_new_rows(is_unjudged)
        )
        return {"routing_": {"precision": precision, "threshold": None if threshold == np.inf else threshold}}

    @property
    def _mix(self) -> dict[str, Any]:
        """How the model sees its target, unless opinions have a part in that."""
        predictor, rows = self.predictor, self.batch.is_own & ~self.batch.is_empty
        guesses = predictor.readout.guess(self.scores[rows], predictor.classes)
        return {"mix_": None if self.votes else Profile.of_guesses(guesses).sums}

    @cached_property
    def to_check(self) -> Array:
        return self.suggestions(without=())

    def suggestions(self, without: Iterable[int]) -> Array:
        """Rows of the audit are left to it, since they must be answered without sight of a guess."""
        eligible = ~self.is_answered & ~self.batch.is_empty & self.batch.is_first_copy
        if (
            sampled := self.batch.sampled
        ):  # without its hardest rows, the random sample would flatter the rest
            eligible &= sampled.is_spare
        eligible[[*self.sample.drawn, *without]] = False
        usual = self.held_out.to_check(self.scores, eligible)
        if not self.votes:
            return usual
        disputed = self.held_out.to_check(
            self.scores, eligible & self.votes.disagree_with(self.held_out.values)
        )
        turns = np.argsort(np.r_[: len(disputed), : len(usual)], kind="stable")
        return np.asarray(pd.unique(np.r_[disputed, usual][turns])[: len(usual)])

    def brief_columns(self, rows: Array) -> dict[str, Any]:
        """For a person who checks these rows."""
        columns: dict[str, Any] = self.guesses[rows].brief_columns()
        if self.votes:
            said = (self.votes.said(row, self.targets.written) for row in rows)
            columns["opinions"] = np.array(
                [" / ".join(f"{label} ({name})" for name, label in own) for own in said], str
            )
        return columns

    @cached_property
    def doubtful(self) -> Array:
        """Answers that the rest speak against. A second look at the audit's would flatter the model."""
        rows = np.setdiff1d(list(self.given), [*self.sample.drawn, *self.revisited]).astype(int)
        guesses = self.held_out[rows]
        odds = guesses.confidence / np.maximum(
            guesses.chance_of(self.targets.values(self.answers[rows])), TINY
        )
        return rows[np.argsort(-odds, kind="stable")[: min(MOST_DOUBTFUL, np.sum(odds >= DOUBTFUL_ODDS))]]

    @property
    def attributes(self) -> dict[str, Any]:
        """Those of an estimator that answers change."""
        ids, guesses, rows = self.batch.ids, self.guesses, np.flatnonzero(self.own_answers != UNKNOWN)
        return guesses.attributes(self.predictor.classes) | {
            **self._mix,
            "predictor_": self.predictor,
            "transduction_": guesses.labels,
            "target_confidence_": guesses.confidence,
            "to_check_": ids.take(self.to_check).to_numpy(),
            "checked_": dict(
                zip(ids.take(rows), self.targets.shown(self.own_answers[rows]).tolist(), strict=True)
            ),
        }

    @property
    def doubt_columns(self) -> dict[str, Array]:
        """For a person who looks at the doubtful answers again."""
        rows = self.doubtful
        return {"answer": self.targets.brief(self.answers[rows]), **self.held_out[rows].brief_columns()}

    def as_batch(self) -> LabelledBatch:
        """With the answers as part of the fit, which later ones build on."""
        return replace(
            self.batch,
            predictor=self.predictor,
            targets=self.targets,
            scores=self.scores,
            checked=self.own_answers,
        )
