import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from tests.support import oracle
from tests.support.banks import shifted_classes
from tfr_dist.labels import classes
from tfr_dist.labels.classes import LargestScore, NearestRow

SOURCE, LABELS, TARGET, _ = shifted_classes(noise=1.5)


def test_nearest_row_is_one_nearest_neighbour(monkeypatch):
    monkeypatch.setattr(classes, "ROWS_AT_ONCE", 7)
    readout, apart = NearestRow.of(SOURCE, LABELS), oracle.distances(TARGET, SOURCE)
    scores = readout.scores(TARGET)
    assert_array_equal(scores.argmax(axis=1), oracle.nearest_label(TARGET, SOURCE, LABELS))
    closeness = 1 / np.column_stack([apart[:, k == LABELS].min(axis=1) for k in range(3)])
    assert_allclose(readout.probabilities(scores), closeness / closeness.sum(axis=1, keepdims=True))


def test_a_labelled_row_is_certain_of_its_class():
    readout = NearestRow.of(SOURCE, LABELS)
    assert_allclose(readout.probabilities(readout.scores(SOURCE)), np.eye(3)[LABELS], atol=1e-9)


def test_largest_score_survives_a_low_temperature():
    readout = LargestScore(np.array([0.5, 0, 0, -0.5]), 1e-4)
    expected = softmax((TARGET + readout.bias) / 1e-4, axis=1)
    assert_allclose(readout.probabilities(readout.scores(TARGET)), expected, atol=1e-12)
