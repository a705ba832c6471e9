import numpy as np
import pytest
from scipy.special import betaincinv
from scipy.stats import hypergeom

from tfr_dist.evaluation.audit import RISK, are_too_few, checkpoints, highest_mean


@pytest.mark.parametrize("plan", [3, 10, 11, 20, 100, 333, 5000])
def test_checkpoints_share_one_risk_and_the_plan_has_most_of_it(plan):
    risks = checkpoints(plan, 10**7)
    assert sum(risks.values()) <= RISK < 1.5 * risks[plan]
    assert min(risks) == min(plan, 10)
    assert checkpoints(plan, 700) == {size: risk for size, risk in risks.items() if size <= 700}


@pytest.mark.parametrize("size", [30, 1000, 10**6])
@pytest.mark.parametrize("tail", [0.03, 1e-5])
def test_the_tail_is_scipys(size, tail):
    random = np.random.default_rng(0)
    sampled, total = random.integers(0, min(size, 3000) + 1, 200), random.integers(0, size + 1, 200)
    spread = np.sqrt(sampled * total / size * (1 - total / size) * (1 - sampled / size))
    hits = np.clip(sampled * total / size - random.uniform(-1, 6, 200) * (spread + 0.3), 0, sampled).astype(
        int
    )
    expected = (hypergeom.cdf(hits, size, total, sampled) <= tail) & (sampled > 0)
    assert 0 < expected.mean() < 1
    assert are_too_few(hits, sampled, total, size, tail).tolist() == expected.tolist()


@pytest.mark.parametrize("tail", [0.02, 1e-5])
def test_an_event_that_was_never_seen_gets_the_exact_bound(tail):
    found = highest_mean(np.zeros((100, 1)), 1, 10**9, tail)
    assert found == pytest.approx(betaincinv(1, 100, 1 - tail), rel=0.01)


def test_the_bound_on_a_mean_is_the_bootstraps_quantile():
    random = np.random.default_rng(0)
    sample = random.exponential(size=(40, 1))
    weight = 1 / (1 + np.sum(np.maximum((sample - sample.mean()) / (9 - sample.mean()), 0) ** 2))
    means = random.dirichlet([*[1] * 40, weight], 40_000) @ np.r_[sample[:, 0], 9]
    assert highest_mean(sample, 9, 10**9, 0.02) == pytest.approx(np.quantile(means, 0.98), rel=0.01)
