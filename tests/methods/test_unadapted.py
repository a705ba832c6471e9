import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from tfr_dist.baselines import NoAdaptation
from tfr_dist.kernels import descent
from tfr_dist.methods import unadapted

RANDOM = np.random.default_rng(0)
ROWS = sparse.random_array((120, 300), density=0.05, format="csr", random_state=0)
LABELS, WEIGHTS = RANDOM.integers(5, size=80), RANDOM.uniform(0.2, 3, 80)


def probabilities(order):
    model = NoAdaptation(C=0.5).fit(
        ROWS[order], LABELS[order], ROWS[80:], sample_weight=WEIGHTS[order], report=False
    )
    return model.target_proba_


def test_large_work_finds_liblinears_model_in_any_order_of_rows(monkeypatch):
    expected, calls, train = probabilities(np.arange(80)), [], descent.svm_weights
    monkeypatch.setattr(descent, "svm_weights", lambda *given: calls.append(1) or train(*given))
    monkeypatch.setattr(unadapted, "LARGE_WORK", 0)
    assert_allclose(probabilities(RANDOM.permutation(80)), probabilities(np.arange(80)), atol=1e-6)
    monkeypatch.setattr(unadapted, "DUAL_TOLERANCE", 1e-4)
    assert_allclose(probabilities(np.arange(80)), expected, atol=1e-4)
    assert len(calls) == 3
