import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.banks import shifted_classes
from tfr_dist import TFR, InputError, PaperTFR

XS, YS, XT, YT = shifted_classes((40, 40), (60, 60), noise=0.3)


def test_checked_rows_correct_a_target_that_the_source_gets_backwards():
    first = TFR().fit(XS, YS, XT)
    assert len(set(first.to_check_)) == 100
    rows = first.to_check_[:20]
    second = TFR().fit(XS, YS, XT, checked={row: 1 - YT[row] for row in rows})
    assert first.score(XT, 1 - YT) < 0.1 < 0.5 < second.score(XT, 1 - YT)
    assert not set(rows) & set(second.to_check_)


def test_rows_are_named_by_position_or_by_id_in_both_conventions():
    expected = TFR().fit(XS, YS, XT, checked={3: 1 - YT[3]}).decision_function(XT)
    assert not np.allclose(expected, TFR().fit(XS, YS, XT).decision_function(XT), atol=0.01)
    frame = pd.DataFrame(XT).assign(id=[f"t{row}" for row in range(len(XT))])
    answers = pd.Series({"t3": 1 - YT[3], "t4": None}, dtype=float)
    by_id = TFR().fit(pd.DataFrame(XS), YS, frame, checked=answers)
    assert_allclose(by_id.decision_function(frame), expected, atol=1e-4)
    assert set(by_id.to_check_) < set(frame.id)
    domain = np.repeat([1, -1], [len(XS), len(XT)])
    together = TFR().fit(np.vstack([XS, XT]), np.r_[YS, YT], sample_domain=domain, checked={83: 1 - YT[3]})
    assert_allclose(together.decision_function(XT), expected, atol=1e-4)


def test_a_whole_number_names_a_class_that_is_a_float():
    assert 3 not in TFR().fit(XS, YS.astype(float), XT, checked={3: 1}).to_check_


@pytest.mark.parametrize(
    ("model", "checked", "message"),
    [
        (TFR(), {999: 0}, "no target row has"),
        (TFR(), {0: "cat"}, "none of the source's classes: 0, 1"),
        (TFR(), {0: 0, "0": 1}, "second, different label"),
        (TFR(), [0, 1], "must map"),
        (TFR(), pd.DataFrame({"id": [0, 1], "label": [1, 0]}), "must map"),
        (PaperTFR(), {0: 0}, "Only TFR"),
    ],
)
def test_bad_answers_are_refused(model, checked, message):
    with pytest.raises(InputError, match=message):
        model.fit(XS, YS, XT, checked=checked)


@pytest.mark.parametrize(("count", "warned"), [(0, False), (1, True), (10, False)])
def test_very_few_answers_get_a_warning(count, warned):
    model = TFR().fit(XS, YS, XT, checked={row: YT[row] for row in range(count)})
    assert any("one wrong answer" in note for note in model.warnings_) == warned
