"""Fitting a cascade: what its second model teaches the first, and which rows it reads again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from tfr_dist.labels.base import ScoreHead
from tfr_dist.methods.base import Learned
from tfr_dist.model.predictor import Cascade, Predictor
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.budget import SecondStage, tokens_of
from tfr_dist.problem.dataset import Dataset, Supervision
from tfr_dist.problem.plan import FITTED_ROWS_A_TRIED_ROW
from tfr_dist.runtime.workspace import Workspace

# Of the tokens that the second model's own fit has left.
TEACHING_SHARE = 1 / 3


class LabelledRows(NamedTuple):
    predictor: Predictor
    features: Array
    is_empty: Array


@dataclass
class CascadeFit:
    """Its arrays have an entry for each target row of the parts. The first part is the fitted one."""

    parts: Sequence[Dataset]
    stage: SecondStage
    second: Predictor
    workspace: Workspace
    is_empty: Array
    theirs: Array  # the second model's features, or NaN where it has not read the row
    is_unreadable: Array  # for the second model
    spare: float  # tokens

    @classmethod
    def of(
        cls,
        parts: Sequence[Dataset],
        stage: SecondStage,
        second: LabelledRows,
        is_empty: Array,
        workspace: Workspace,
    ) -> "CascadeFit":
        """`second` has the target rows of the stage's sample. `is_empty` begins with the source's rows."""
        is_empty = is_empty[len(parts[0].source) :]
        theirs, is_unreadable = (
            np.full((len(is_empty), second.features.shape[1]), np.nan),
            np.zeros_like(is_empty),
        )
        theirs[stage.in_target], is_unreadable[stage.in_target] = second.features, second.is_empty
        return cls(parts, stage, second.predictor, workspace, is_empty, theirs, is_unreadable, stage.spare)

    def taught(self, learn: Callable[[Supervision], Learned]) -> Learned:
        """The first model. It learns most from the second on the rows that it was least sure of itself."""
        rows, start = self.stage.in_target, len(self.parts[0].source)
        first = learn(self._supervision(rows, self.second.guesses(self.theirs[rows]).expected()))
        if not any(view.cost for view in self.second.views.values()):  # another fit would cost more than all
            return first
        features, fitted = first.embedding[start:], slice(len(self.parts[0].target))
        costs, is_empty = self._costs[fitted], self.is_empty[fitted]
        cascade = self._cascade(first, features, costs * ~is_empty, TEACHING_SHARE * self.spare)
        rows = np.union1d(rows, cascade.unsure(features, is_empty))
        joined = cascade.joined(features[rows], self._read(rows)[0], is_empty[rows])
        self.spare -= costs[rows].sum()
        guesses = first.head.guess(first.head.scores(joined), self.second.classes)
        return learn(self._supervision(rows, guesses.expected()))

    def finished(self, first: Learned, features: Array) -> tuple[Cascade, Array, Array]:
        """From the first model's `features` of the target. With the final ones, and the empty rows."""
        costs = self._costs
        if self.parts[1:]:
            # A few of the rows that it has not learned from stand for all, whichever others are at hand.
            count = len(self.parts[0].target)
            tried = count + np.argsort(self.parts[1].target.digests)[: 1 + count // FITTED_ROWS_A_TRIED_ROW]
            each = max(1, self.stage.unfitted / max(1, costs[tried].sum()))
            costs[count:], costs[tried] = 0, each * costs[tried]
        spare = self.spare - costs[self.is_empty].sum()
        cascade = self._cascade(first, features, costs * ~self.is_empty, spare)
        return cascade, *cascade.finished(features, self.is_empty, self._read)

    def _supervision(self, rows: Array, expected: Array) -> Supervision:
        has_terms = ~self.is_empty[rows]
        return Supervision(rows[has_terms], expected[has_terms], 1, "the second model")

    @property
    def _costs(self) -> Array:
        return np.concatenate([tokens_of(data)[-1] for data in self.parts]) * np.isnan(self.theirs[:, 0])

    def _cascade(self, first: Learned, features: Array, costs: Array, tokens: float) -> Cascade:
        """Its threshold lets the least sure rows use up so many tokens."""
        head, rows = cast(ScoreHead, first.head), np.flatnonzero(costs)
        confidence = head.guess(head.scores(features[rows]), self.second.classes).confidence
        order = np.argsort(confidence, kind="stable")
        count = np.searchsorted(np.cumsum(costs[rows[order]]), tokens, "right")
        # Halfway, so that rounding moves none of these rows across it.
        threshold = float(np.r_[0, confidence[order], 2][count : count + 2].mean())
        # The first scores add only what the second model's own rows did not show it.
        weight = 1 - (len(self.stage.sample.source) + len(self.stage.in_target)) / len(first.embedding)
        return Cascade(first.feature_map, head, threshold, self.second, weight, np.eye(features.shape[1]))

    def _read(self, rows: Array) -> tuple[Array, Array]:
        new = rows[np.isnan(self.theirs[rows, 0])]
        self.theirs[new], self.is_unreadable[new] = read_again(self.second, self.parts, self.workspace, new)
        return self.theirs[rows], self.is_unreadable[rows]


def with_findings_of(second: Learned, first: Learned) -> Learned:
    """The first model follows the second, so it has the second's warnings and its strong adaptation."""
    first, found = replace(first, notes=[*dict.fromkeys([*second.notes, *first.notes])]), second.diagnostics
    if found.adaptation != "strong":
        return first
    diagnostics = replace(first.diagnostics, adaptation=found.adaptation, evidence=found.evidence)
    attributes = first.attributes | {"adaptation_": found.adaptation}
    return replace(first, diagnostics=diagnostics, attributes=attributes)


def read_again(
    second: Predictor, parts: Sequence[Dataset], workspace: Workspace, rows: Array
) -> tuple[Array, Array]:
    """Its features of these target rows of the parts, which are in ascending order, and which are empty."""
    features, is_empty, start = [second.no_rows], [np.zeros(0, bool)], 0
    for data in parts:
        if len(own := rows[(rows >= start) & (rows < start + len(data.target))] - start):
            unread = data.keep(np.zeros(0, int), own).with_views(second.views)
            encoded = unread.encode(second.encoders, workspace, "Reading the least sure rows again")
            features.append(encoded.mapped(replace(second, encoders={}).features))
            is_empty.append(encoded.empty_rows())
        start += len(data.target)
    return np.concatenate(features), np.concatenate(is_empty)
