"""A batch's model and scores after an update that was learned from a few of its rows."""

from typing import NamedTuple

import numpy as np

from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.correction import Update, Widening


class Taught(NamedTuple):
    predictor: Predictor
    scores: Array  # of every row
    # A further row's are `widening.scores(scores) + added.apply(views)`, as far as there are such.
    widening: Widening | None = None
    added: FeatureMap | None = None

    def widened(self, widening: Widening, predictor: Predictor) -> "Taught":
        """The new classes are the first that it gains."""
        added = self.added and self.added.times(widening.matrix, 0 * widening.shift)
        return Taught(predictor, widening.scores(self.scores), widening, added)

    def after(self, update: Update, batch: LabelledBatch, teachers: Array, votes: Matrix | None) -> "Taught":
        """The update's rows begin with the `teachers`. `votes` has the flags of every row's opinions."""
        _, scores, widening, earlier = self.widened(update.widening, update.predictor)
        corpus, places = batch.corpus, batch.positions - batch.corpus.n_source
        added = np.concatenate([update.added.apply(views) for views in corpus.shards(corpus.n_source)])
        if votes is not None:
            scores += votes @ update.by_vote
        added[places[teachers]] = update.scores[: len(teachers)] - scores[teachers]
        added = added[np.maximum(places, 0)]
        added[batch.is_empty] = update.added.offset if self.predictor.of_empty is None else 0
        whole = earlier.plus(update.added) if earlier else update.added
        return Taught(update.predictor, scores + added, widening, whole)


def sampled(batch: LabelledBatch, among: Array, count: int) -> Array:
    """So many different documents of these rows. By content, so that the file's order does not matter."""
    shuffled = np.random.default_rng(0).permutation(len(among))
    order = shuffled if batch.digests is None else np.argsort(batch.digests.values)
    return order[(among & batch.is_first_copy & ~batch.is_empty)[order]][:count]


def with_others(batch: LabelledBatch, teachers: Array, count: int) -> Array:
    """The teachers, and then a random sample of the other documents."""
    is_other = batch.is_own & ~np.isin(batch.positions, batch.positions[teachers])
    return np.r_[teachers, sampled(batch, is_other, count)]
