"""Fitting a cascade: what its second model teaches the first, and which rows it reads again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from tfr_dist.labels.base import ScoreHead
from tfr_dist.methods.base import Learned
from tfr_dist.model.predictor import Cascade, Predictor
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.budget import SecondStage, tokens_of
from tfr_dist.problem.dataset import Dataset, Supervision
from tfr_dist.runtime.workspace import Workspace


@dataclass(frozen=True)
class SecondModel:
    """Fitted with the costly views too, on a sample of the rows of `data`."""

    data: Dataset
    stage: SecondStage
    predictor: Predictor
    learned: Learned

    @property
    def features(self) -> Array:
        """Of its target rows."""
        return self.learned.embedding[-len(self.stage.in_target) :]

    @property
    def supervision(self) -> Supervision:
        expected = self.predictor.guesses(self.features).expected()
        return Supervision(self.stage.in_target, expected, 1, "the costly views")

    def after(self, first: Learned, is_empty: Array) -> Cascade:
        """Its threshold lets the least sure rows use up their share of the tokens."""
        data, head = self.data, cast(ScoreHead, first.head)
        rows = slice(len(data.source), len(first.embedding))
        confidence = head.guess(head.scores(first.embedding[rows]), data.classes).confidence
        order = np.argsort(confidence, kind="stable")
        tokens = np.cumsum((tokens_of(data)[-1] * ~is_empty[rows])[order])
        count = np.searchsorted(tokens, self.stage.share * tokens[-1], "right")
        # Halfway, so that rounding moves no fitted row across it.
        threshold = np.r_[0, confidence[order], 2][count : count + 2].mean()
        # The first scores add only what this model's own rows did not show it.
        weight = 1 - len(self.learned.embedding) / len(first.embedding)
        widening = np.eye(data.targets.width)
        return Cascade(first.feature_map, head, float(threshold), self.predictor, weight, widening)


def read_again(
    cascade: Cascade,
    parts: Sequence[Dataset],
    first: Array,
    is_empty: Array,
    workspace: Workspace,
    second: SecondModel | None = None,
) -> Array:
    """The features of the parts' rows, from their `first` ones. The fit of `second` has read some already."""
    start, theirs, model = len(parts[0].source), np.full_like(first, np.nan), cascade.second
    rows = start + cascade.unsure(first[start:], is_empty[start:])
    if second:
        theirs[start + second.stage.in_target] = second.features
    for data in parts:
        unread = rows[(rows >= start) & (rows < start + len(data.target)) & np.isnan(theirs[rows, 0])]
        if len(unread):
            own = data.keep(np.zeros(0, int), unread - start).with_views(model.views)
            encoded = own.encode(model.encoders, workspace, "Reading the least sure rows again")
            theirs[unread] = encoded.mapped(replace(model, encoders={}).features)
        start += len(data.target)
    features = first.copy()
    features[rows] = cascade.joined(first[rows], theirs[rows])
    return features
