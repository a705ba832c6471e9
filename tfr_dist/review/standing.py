"""Where the labels stand, given a fit and the answers so far."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfr_dist.data.targets import NO_TAGS, Tags, labels_by_row
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.evaluation.guesses import TINY
from tfr_dist.evaluation.routing import Routing
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers
from tfr_dist.review.learning import Learning
from tfr_dist.review.sample import Sample
from tfr_dist.review.start import Start

DOUBTFUL_ODDS = 5  # for the model's label, against the answer
MOST_DOUBTFUL = 20


@dataclass(frozen=True)
class Standing(Learning):
    sample: Sample = field(default_factory=Sample)
    revisited: frozenset[int] = frozenset()

    @classmethod
    def of(cls, start: Start, answers: Answers) -> "Standing":
        if np.any(start.checked[withdrawn := list(answers.withdrawn)] != UNKNOWN):
            start = replace(start, checked=start.checked.copy())
            start.checked[withdrawn] = UNKNOWN
        return cls(
            start,
            dict(answers.labels),
            dict(answers.origins),
            tuple(answers.sample.drawn),
            sample=deepcopy(answers.sample),
            revisited=frozenset(answers.revisited),
        )

    def is_of(self, answers: Answers) -> bool:
        same = list(self.given.items()) == list(answers.labels.items())
        same = same and self.origins == answers.origins
        same = same and bool(np.all(self.start.checked[list(answers.withdrawn)] == UNKNOWN))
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
        eligible[[*self.sample.drawn, *without]] = False
        return self.held_out.to_check(self.scores, eligible)

    @cached_property
    def doubtful(self) -> Array:
        """Answers that the rest speak against. A second look at the audit's would flatter the model."""
        rows = np.setdiff1d(list(self.given), [*self.sample.drawn, *self.revisited]).astype(int)
        guesses = self.held_out[rows]
        odds = guesses.confidence / np.maximum(
            guesses.chance_of(self.targets.values(self.answers[rows])), TINY
        )
        return rows[np.argsort(-odds, kind="stable")[: min(MOST_DOUBTFUL, np.sum(odds >= DOUBTFUL_ODDS))]]
