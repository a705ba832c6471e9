"""The most probable Gaussian process, against a plain search of the formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

from tfr_dist.labels.classes import LargestScore
from tfr_dist.labels.tags import TagThreshold
from tfr_dist.review.posterior import Likelihood, stacked, times

ROWS, WIDTH = 24, 4
RANDOM = np.random.default_rng(0)
POINTS, SCORES = RANDOM.normal(size=(ROWS, 6)) / 2, RANDOM.normal(size=(ROWS, WIDTH))
KERNEL, TRUTH = POINTS @ POINTS.T, np.eye(WIDTH)[RANDOM.integers(WIDTH, size=ROWS)]


@pytest.mark.parametrize("wrong", [0, 0.02])
def test_each_subset_gets_the_mode_of_its_own_rows(wrong):
    subsets = np.array([np.ones(ROWS), np.arange(ROWS) % 3 > 0], np.float32)
    likelihood = Likelihood.of(LargestScore(np.zeros(WIDTH), 0.5), wrong)
    found = times(KERNEL)(likelihood.mode(times(KERNEL), likelihood.logits(SCORES), stacked(TRUTH), subsets))
    for at, subset in enumerate(subsets):

        def loss(weights, subset=subset):
            chances = softmax(SCORES / 0.5 + POINTS @ weights.reshape(-1, WIDTH), axis=1)[TRUTH > 0]
            return weights @ weights / 2 - subset @ np.log((1 - wrong) * chances + wrong / WIDTH)

        best = minimize(loss, np.zeros(6 * WIDTH)).x.reshape(-1, WIDTH)
        assert_allclose(found[:, at].T, POINTS @ best, atol=0.03)


def test_for_tags_it_is_ridge_regression():
    likelihood, scores = Likelihood.of(TagThreshold(0.5, 0.1, 0.4, False)), SCORES / 4
    found = likelihood.mode(times(KERNEL), likelihood.logits(scores), stacked(TRUTH))
    expected = np.linalg.solve(KERNEL + np.eye(ROWS), TRUTH - scores)
    assert_allclose(KERNEL @ found[:, 0].T, KERNEL @ expected, atol=0.02)
