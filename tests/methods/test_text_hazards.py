import unicodedata

import pytest
from numpy.testing import assert_allclose

from tfr_dist import TFR, InputError

SOURCE = ["café crème", "café thé", "vélo route", "vélo pédale"] * 3
TARGET = ["café crème noir", "vélo route pneu", "thé noir", "pédale pneu"] * 3


def test_accents_count_alike_in_either_encoding():
    model = TFR().fit(SOURCE, list("aabb") * 3, TARGET)
    decomposed = [unicodedata.normalize("NFD", text) for text in TARGET]
    assert_allclose(model.predict_proba(decomposed), model.predict_proba(TARGET))


def test_labels_that_look_alike_are_reported():
    model = TFR().fit(SOURCE, list("aAbb") * 3, TARGET)
    assert any("'A' and 'a' look alike" in note for note in model.warnings_)


def test_a_source_of_empty_documents_is_refused():
    with pytest.raises(InputError, match="Every document in X is empty"):
        TFR().fit([""] * 12, list("aabb") * 3, TARGET)
