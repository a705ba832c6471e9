"""The headline result, on one task of each kind."""

from statistics import fmean

import pytest

from pipelines.accuracy import evaluate
from pipelines.tasks import SUITES


@pytest.mark.slow
def test_adaptation_gains_on_newsgroups(data_dir):
    result = evaluate(next(SUITES["newsgroups"]()), {"embed": False})
    assert result.adapted.accuracy >= max(98, result.plain.accuracy + 10)


@pytest.mark.slow
def test_adaptation_gains_on_digits(data_dir):
    results = [evaluate(task, {}) for task in SUITES["digits"]()]
    assert fmean(result.adapted.accuracy for result in results) >= 75
    assert all(result.adapted.accuracy >= result.plain.accuracy + 25 for result in results)


@pytest.mark.slow
def test_adaptation_gains_on_every_reuters_task(data_dir):
    results = [evaluate(task, {}) for task in SUITES["reuters"]()]
    assert fmean(result.adapted.accuracy for result in results) >= 74
    assert all(result.gain > 0 for result in results)
