from functools import partial
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.banks import shifted_classes
from tfr_dist import TFR, InputError, PaperTFR
from tfr_dist.baselines import NoAdaptation
from tfr_dist.kernels import Linear

XS, YS, XT, YT = shifted_classes((40, 40), (60, 60), noise=0.3)


def test_checked_rows_correct_a_target_that_the_source_gets_backwards():
    first = TFR().fit(XS, YS, XT)
    assert len(set(first.to_check_)) == 100
    rows = first.to_check_[:20]
    second = TFR().fit(XS, YS, XT, checked={row: 1 - YT[row] for row in rows})
    # Every source row contradicts the answers, so they win only part of the target.
    assert first.score(XT, 1 - YT) < 0.1 < 0.5 < second.score(XT, 1 - YT)
    assert not set(rows) & set(second.to_check_)


def test_rows_are_named_by_position_or_by_id_in_both_conventions():
    expected = TFR().fit(XS, YS, XT, checked={3: 1 - YT[3]}).decision_function(XT)
    assert not np.allclose(expected, TFR().fit(XS, YS, XT).decision_function(XT), atol=1e-3)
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
        (TFR(), {0: "cat"}, "The classes are numbers"),
        (TFR(), {0: 0, "0": 1}, "second, different label"),
        (TFR(), [0, 1], "must map"),
        (TFR(), pd.DataFrame({"id": [0, 1], "label": [1, 0]}), "must map"),
        (PaperTFR(), {0: 0}, "Only TFR"),
    ],
)
def test_bad_answers_are_refused(model, checked, message):
    with pytest.raises(InputError, match=message):
        model.fit(XS, YS, XT, checked=checked)


def test_one_wrong_answer_relabels_little():
    assert TFR().fit(XS, YS, XT, checked={3: 1 - YT[3]}).score(XT, YT) > 0.97


@pytest.mark.slow
def test_rows_picked_for_their_class_leave_the_shares_and_suggested_rows_may_move_them():
    source, labels, target, truth = shifted_classes((100, 100), (300, 300), width=30, noise=2)
    first = TFR().fit(source, labels, target)
    picked = TFR().fit(source, labels, target, checked=dict.fromkeys(np.flatnonzero(truth == 0)[:20], 0))
    assert picked.target_shares_[0] == pytest.approx(first.target_shares_[0], abs=0.03)
    assert np.mean(picked.transduction_ == truth) >= np.mean(first.transduction_ == truth)
    suggested = TFR().fit(source, labels, target, checked=dict.fromkeys(first.to_check_[:20], 0))
    assert suggested.target_shares_[0] > first.target_shares_[0] + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("column", ["id", "ID", " Id "])
@pytest.mark.parametrize(
    "form", [pd.DataFrame, partial(dd.from_pandas, npartitions=3)], ids=["pandas", "Dask"]
)
def test_whole_number_ids_name_the_same_rows_in_any_frame(form, column):
    ids = np.random.default_rng(0).permutation(len(XT))
    target = form(pd.DataFrame(XT).rename(columns=str).assign(**{column: ids}))
    model = TFR([Linear()]).fit(pd.DataFrame(XS), YS, target, checked={ids[3]: 1 - YT[3]})
    by_position = TFR([Linear()]).fit(XS, YS, XT, checked={3: 1 - YT[3]})
    assert model.transduction_[3] == 1 - YT[3]
    assert model.to_check_.tolist() == ids[by_position.to_check_].tolist()


def test_ids_come_back_as_the_values_that_they_were():
    ids = [UUID(int=row) if row % 2 else row for row in range(len(XT))]
    model = TFR([Linear()]).fit(pd.DataFrame(XS), YS, pd.DataFrame(XT).assign(id=ids), checked={ids[3]: 0})
    assert set(model.to_check_) <= set(ids) - {ids[3]}


def test_the_unadapted_model_learns_from_the_same_answers():
    answers = {row: 1 - YT[row] for row in NoAdaptation().fit(XS, YS, XT).to_check_[:20]}
    without, model = (TFR([Linear()]).fit(XS, YS, XT, checked=checked) for checked in (None, answers))
    assert without.unadapted_.score(XT, 1 - YT) < 0.1 < 0.5 < model.unadapted_.score(XT, 1 - YT)
    assert model.unadapted_.transduction_[list(answers)].tolist() == list(answers.values())
    alone = NoAdaptation().fit(XS, YS, XT, checked=answers)
    assert_allclose(model.unadapted_.target_proba_, alone.target_proba_)
