"""Rows that a fit is given as checked, and what later happens to them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.tables import read_csv, read_summary
from tests.support.wider import tagged, topics
from tfr_dist import Review, TFRTagger, load
from tfr_dist.baselines import TCA

SOURCE, TARGET = tagged(120, "mail", 0), tagged(100, "chat", 1)
TAGGED = SOURCE.text, SOURCE.label, TARGET.text


def test_a_new_tag_leaves_the_other_rows_as_sure_as_they_were():
    first = TFRTagger(embed=False).fit(*TAGGED, report=False)
    second = TFRTagger(embed=False).fit(*TAGGED, checked={first.to_check_[0]: ["plum"]}, report=False)
    assert second.target_confidence_.mean() == pytest.approx(first.target_confidence_.mean(), abs=0.03)


def test_with_every_row_checked_nothing_is_left_to_score():
    model = TFRTagger(embed=False).fit(*TAGGED, checked=TARGET.label.replace("", "(none)"))
    assert "scores" not in model.summary(TARGET.label)


def test_a_subclass_with_its_own_constructor_gets_an_unadapted_model():
    class Words(TFRTagger):
        def __init__(self):
            super().__init__(embed=False)

    model = Words().fit(*TAGGED)
    assert (model.adaptation_, model.unadapted_.adaptation_, model.adaptation) == ("cautious", "none", "auto")


def test_a_method_that_cannot_learn_a_new_class_does_not_list_it():
    source, target = topics(40, "mail", 0), topics(30, "chat", 1)
    inputs = source.text, source.label, target.text
    review = Review(TCA().fit(*inputs, report=False), *inputs)
    review.answer({0: "zebra"})
    model = review.updated_model()
    assert model.transduction_[0] == "zebra"
    assert len(model.classes_) == len(model.target_shares_) == model.predict_proba(target.text).shape[1] == 2


@pytest.fixture
def checked_run(tfr):
    """Only its checked rows have the class 'politics'."""
    target = topics(120, "chat", 1, ["billing", "delivery", "politics"])
    topics(80, "mail", 0).to_csv("source.csv", index=False)
    target.to_csv("target.csv", index=False)
    target[target.label == "politics"][:10][["id", "label"]].to_csv("answers.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed", "--checked", "answers.csv")
    return read_summary("run")


@pytest.mark.slow
def test_after_a_repair_the_unadapted_model_still_knows_them(checked_run, tfr):
    Path("run/review/start.npz").unlink()
    tfr("update", "run", "--source", "source.csv", "--target", "target.csv")
    before, after = (own["scores"]["unadapted"]["accuracy"] for own in (checked_run, read_summary("run")))
    assert after == pytest.approx(before, abs=0.02)
    assert before > 0.8


def test_they_are_listed_at_once_and_withdrawing_them_reaches_the_model(checked_run, tfr):
    listed = read_csv("run/review/answers.csv")
    assert listed.label.tolist() == ["politics"] * 10
    listed[:0].to_csv("run/review/answers.csv", index=False)
    tfr("update", "run")
    summary = read_summary("run")
    assert (summary["update"]["withdrawn"], summary["rows"]["checked"]) == (10, 0)
    assert_allclose(load("run/model.tfr").target_shares_, np.array([*summary["target_shares"].values()]))
