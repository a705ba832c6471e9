"""Labels from the classes' descriptions, alone or beside labelled rows."""

from dataclasses import replace
from typing import cast

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.labels.classes import LargestScore
from tfr_dist.methods.base import Learned
from tfr_dist.methods.tfr import constants
from tfr_dist.methods.tfr.calibration import spread
from tfr_dist.methods.tfr.labelling import LEAST_SOFTENING, Labelled, LabellingRule, with_lead
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.numerics.solvers import shifted
from tfr_dist.problem.dataset import Dataset


class DescribedRule(LabellingRule):
    """For a source of descriptions alone, which leaves nothing to hold out."""

    boldness = constants.DESCRIBED_BOLDNESS

    def label(self) -> Labelled:
        solution, changed = self._by_class(self.search.solution), list[float]()
        if len(self._rows) >= constants.FEW_ROWS and not self.data.supervision:
            # How near a name lies to all the documents says more of its wording than of its class's size.
            mean = solution.scores[self._rows].mean(axis=0)
            solution = shifted(self.search.solver.kernel, solution, -mean)
        scores = solution.scores[self._rows]
        if len(scores) >= constants.FEW_ROWS:
            solution, changed = self._adapted(_head_for(scores), solution)
        head = _head_for(solution.scores[self._rows])
        history = self.search.history_with(changed)
        return Labelled("cautious", solution, self._with_known_shares(head, solution), history)

    def notes_on(self, labelled: Labelled) -> list[str]:
        return []


def _head_for(scores: Array) -> LargestScore:
    width = scores.shape[1]
    sharp = LargestScore(np.zeros(width), LEAST_SOFTENING * (float(scores.std()) or 1))
    return with_lead(sharp, scores, constants.DESCRIBED_LEAD * (1 - 1 / width))


def with_descriptions(
    learned: Learned, described: Learned, places: tuple[Array, Array], data: Dataset, features: Features
) -> Learned:
    """A class's description counts as much as a few of its rows.

    `places` says where the classes of each of the two models lie among those of `data`.
    """
    head, theirs = cast(LargestScore, learned.head), cast(LargestScore, described.head)
    width = len(data.classes)
    sizes = np.bincount(data.labels[~data.is_description], minlength=width)
    # A class without rows starts at the mean of the others.
    own = np.full((len(places[0]), width), 1 / len(places[0])) * (sizes == 0)
    own[np.arange(len(own)), places[0]] = 1
    say = constants.DESCRIPTION_ROWS / (constants.DESCRIPTION_ROWS + sizes) * head.unit / theirs.unit
    target = slice(-len(data.target), None)
    usual = spread(learned.embedding[target]) / (spread(described.embedding[target]) or np.inf)
    say[sizes == 0] = np.maximum(say[sizes == 0], constants.UNSEEN_SPREAD * usual)
    added = centred((np.eye(width)[places[1]] * say).T).T
    joined = learned.feature_map.times(own, np.zeros(width))
    joined = joined.plus(described.feature_map.times(added, np.zeros(width)))
    head = replace(head, bias=head.bias @ own)
    embedding = features.mapped(joined.apply)
    of_empty = head.features_of_empty(head.guess(head.scores(embedding[target]), data.classes))
    return replace(learned, feature_map=joined, head=head, embedding=embedding, of_empty=of_empty)
