"""The headline result, on one task of each kind."""

from statistics import fmean

import pytest

from pipelines.scores import plain_score, tfr_figures
from pipelines.tasks import SUITES


def accuracies(tasks, **settings):
    """TFR's mean, and its least gain over plain."""
    pairs = [(tfr_figures(task, settings)["accuracy"], plain_score(task)["accuracy"]) for task in tasks]
    return fmean(own for own, _ in pairs), min(own - plain for own, plain in pairs)


@pytest.mark.slow
def test_adaptation_gains_on_newsgroups(data_dir):
    accuracy, gain = accuracies([next(SUITES["newsgroups"]())], embed=False)
    assert accuracy >= 98
    assert gain >= 10


@pytest.mark.slow
def test_adaptation_gains_on_digits(data_dir):
    accuracy, gain = accuracies(SUITES["digits"]())
    assert accuracy >= 75
    assert gain >= 25


@pytest.mark.slow
def test_adaptation_gains_on_every_reuters_task(data_dir):
    accuracy, gain = accuracies(SUITES["reuters"]())
    assert accuracy >= 72
    assert gain >= 2
