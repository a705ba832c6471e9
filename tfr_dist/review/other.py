"""The class of the documents that fit no other: those whose best score is under a threshold."""

from dataclasses import replace
from typing import cast

import numpy as np

from tfr_dist.labels.base import Targets
from tfr_dist.labels.classes import LargestScore
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.review.correction import Widening

UNSURE_SHARE = 0.1


def with_other(
    predictor: Predictor, features: Array, n_source: int, targets: Targets, name: str
) -> tuple[Predictor, Array]:
    """And its features of the same rows. `targets` has the class, which the source may have too."""
    widening = Widening.of(predictor, targets.width)
    widening = replace(widening, shift=0 * widening.shift)
    predictor, features = widening.predictor(predictor, targets.outputs), widening.scores(features)
    head, other = cast(LargestScore, predictor.readout), targets.codes[name]
    # A document that resembles no class has equal scores. It is then as likely this one as any of the rest.
    lead, is_other = head.unit * np.log(targets.width - 1), np.arange(targets.width) == other
    if not head.is_calibrated:  # the scores' scale means nothing, but their order does
        scores = head.scores(features[n_source:])
        lead = max(0, np.quantile(scores[:, ~is_other].max(axis=1) - scores[:, other], UNSURE_SHARE))
    bias = head.bias + centred(lead * is_other)
    return replace(predictor, readout=replace(head, bias=bias, other=other)), features
