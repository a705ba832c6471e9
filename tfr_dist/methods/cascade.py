"""Fitting a cascade: what its second model teaches the first, and which rows it reads again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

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


@dataclass
class CascadeFit:
    """Its arrays have an entry for each target row of the parts. The first part is the fitted one."""

    parts: Sequence[Dataset]
    stage: SecondStage
    second: Predictor
    workspace: Workspace
    is_empty: Array
    theirs: Array  # the second model's features, or NaN where it has not read the row
    spare: float  # tokens

    @classmethod
    def of(
        cls,
        parts: Sequence[Dataset],
        stage: SecondStage,
        second: Predictor,
        features: Array,
        is_empty: Array,
        workspace: Workspace,
    ) -> "CascadeFit":
        """The `features` of the second fit's rows, and `is_empty`, begin with the source's."""
        is_empty = is_empty[len(parts[0].source) :]
        theirs = np.full((len(is_empty), features.shape[1]), np.nan)
        theirs[stage.in_target] = features[len(stage.sample.source) :]
        return cls(parts, stage, second, workspace, is_empty, theirs, stage.spare)

    def taught(self, learn: Callable[[Supervision], Learned]) -> Learned:
        """The first model. It learns most from the second on the rows that it was least sure of itself."""
        rows, start = self.stage.in_target, len(self.parts[0].source)
        expected = self.second.guesses(self.theirs[rows]).expected()
        first = learn(Supervision(rows, expected, 1, "the second model"))
        if not any(view.cost for view in self.second.views.values()):  # another fit would cost more than all
            return first
        features, fitted = first.embedding[start:], np.arange(len(self.parts[0].target))
        costs = self._costs[fitted]
        unsure = self._cascade(first, features, costs, TEACHING_SHARE * self.spare)
        self._read(asked := unsure.unsure(features, self.is_empty[fitted]))
        self.spare -= costs[asked].sum()
        rows = np.union1d(rows, asked)
        joined = first.head.scores(unsure.joined(features[rows], self.theirs[rows]))
        expected = first.head.guess(joined, self.second.classes).expected()
        return learn(Supervision(rows, expected, 1, "the second model"))

    def finished(self, first: Learned, features: Array) -> tuple[Cascade, Array]:
        """With the `features` of all the parts' rows, the source's too, as it changes them."""
        start, costs = len(self.parts[0].source), self._costs
        if self.parts[1:]:
            # A few of the rows that it has not learned from stand for all, whichever others are at hand.
            count = len(self.parts[0].target)
            tried = count + np.argsort(self.parts[1].target.digests)[: 1 + count // FITTED_ROWS_A_TRIED_ROW]
            each = max(1, self.stage.unfitted / max(1, costs[tried].sum()))
            costs[count:], costs[tried] = 0, each * costs[tried]
        cascade, features = self._cascade(first, features[start:], costs, self.spare), features.copy()
        self._read(rows := cascade.unsure(features[start:], self.is_empty))
        features[start + rows] = cascade.joined(features[start + rows], self.theirs[rows])
        return cascade, features

    @property
    def _costs(self) -> Array:
        tokens = np.concatenate([tokens_of(data)[-1] for data in self.parts])
        return tokens * (np.isnan(self.theirs[:, 0]) & ~self.is_empty)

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

    def _read(self, rows: Array) -> None:
        rows = rows[np.isnan(self.theirs[rows, 0])]
        self.theirs[rows] = read_again(self.second, self.parts, rows, self.workspace)


def read_again(second: Predictor, parts: Sequence[Dataset], rows: Array, workspace: Workspace) -> Array:
    """Its features of these target rows of the parts, which are in ascending order."""
    features, start = [second.no_rows], 0
    for data in parts:
        if len(own := rows[(rows >= start) & (rows < start + len(data.target))] - start):
            unread = data.keep(np.zeros(0, int), own).with_views(second.views)
            encoded = unread.encode(second.encoders, workspace, "Reading the least sure rows again")
            features.append(encoded.mapped(replace(second, encoders={}).features))
        start += len(data.target)
    return np.concatenate(features)
