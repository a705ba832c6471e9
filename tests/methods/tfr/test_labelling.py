import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.banks import shifted_classes
from tfr_dist import TFR
from tfr_dist.methods.tfr.shares import mixture_shares, shares_of
from tfr_dist.methods.tfr.strong import StrongRule


def two_class_scores(counts, gap, offset=0):
    random = np.random.default_rng(0)
    lead = np.repeat([gap / 2, -gap / 2], counts) + offset + random.standard_normal(sum(counts))
    return np.column_stack([lead, -lead])


def rule(size, known=None, checked=None):
    return StrongRule(
        None, 0.95, known, np.full(size, -1) if checked is None else checked, np.ones(size, bool)
    )


def test_the_mixture_takes_back_a_rare_classs_false_positives():
    scores = two_class_scores((4500, 500), gap=3)
    assert 0.1 < mixture_shares(scores, 0.8)[1] < 0.9 * shares_of(scores)[1]


def test_the_mixture_finds_a_boundary_that_has_moved():
    scores = two_class_scores((2500, 2500), gap=5, offset=1.5)
    assert shares_of(scores)[0] > 0.57
    assert mixture_shares(scores, 0.8)[0] == pytest.approx(0.5, abs=0.01)


def test_rows_on_the_boundary_do_not_count_in_the_means():
    scores = two_class_scores((500, 500), gap=2)
    labelling = rule(1000, known=np.array([0.5, 0.5])).label(scores)
    by_margin = labelling.weights[np.argsort(np.abs(scores[:, 0] + labelling.bias[0]))]
    assert not by_margin[:20].any()
    assert (by_margin[400:] == 1).all()


@pytest.mark.parametrize("scores", [[[0.3, -0.1, -0.2]], [[0.0, 0.0, 0.0]] * 4, [[1, 0, -1], [0, 1, -1]]])
def test_a_tiny_target_shuts_no_class_out(scores):
    labelling = rule(len(scores)).label(np.array(scores, float))
    assert np.abs(labelling.bias).max() < 0.1
    assert (labelling.weights > 0).all()


def test_checked_rows_keep_their_labels_against_their_scores():
    checked = np.r_[1, np.full(199, -1)]
    labelling = rule(200, checked=checked).label(two_class_scores((100, 100), gap=10))
    assert (labelling.labels[0], labelling.weights[0], labelling.labels[1]) == (1, 1, 0)


def test_weak_evidence_keeps_the_unadapted_shares_and_says_so():
    source, labels, target, _ = shifted_classes((150, 150), (240, 60), width=30, noise=2)
    model, unmatched = (TFR(mmd_weight=weight).fit(source, labels, target) for weight in (10, 0))
    assert model.homophily_["features"] < 0.4
    assert_array_equal(model.target_shares_, unmatched.target_shares_)
    assert any("says little about its own class shares" in note for note in model.warnings_)
    assert not TFR(target_prior={0: 0.8, 1: 0.2}).fit(source, labels, target).warnings_


def test_a_rare_class_is_found_and_mentioned():
    source, labels, target, truth = shifted_classes((100, 100), (380, 20), noise=0.5)
    model = TFR().fit(source, labels, target)
    assert model.score(target, truth) > 0.98
    assert any("rare class" in note for note in model.warnings_)
