"""The headline result, on one task of each kind."""

import pytest

from pipelines.accuracy import evaluate
from pipelines.tasks import SUITES


@pytest.mark.parametrize(("suite", "least", "gain"), [("newsgroups", 98, 10), ("digits", 70, 25)])
def test_adaptation_gains_on_real_data(data_dir, suite, least, gain):
    result = evaluate(next(SUITES[suite]()), {})
    assert result.adapted.accuracy >= max(least, result.unadapted.accuracy + gain)
