"""Opinions are evidence, and never the truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from pipelines.datasets import load_job_side
from tests.fixtures.commands import contents
from tests.support.evidence import FIT, INPUTS, TARGET, TRUTH, accuracy, fresh_review, opinions
from tests.support.reviews import CLASSES, fill, labels_in, other_than, write_answers
from tests.support.tables import read_csv
from tfr_dist import TFR, InputError, Review, TFRTagger, TFRWarning, load, open_run
from tfr_dist.review.asking import rows_to_ask
from tfr_dist.review.opinions import Opinions
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.tab import Tab


def with_opinions(given):
    review = fresh_review()
    review.add_opinions(given)
    return review


def audit(review, rows=100, seed=0):
    drawn = review.audit(rows, seed=seed).id
    review.answer(TRUTH[drawn])
    return TRUTH.index.difference(drawn)


def test_good_opinions_mend_their_own_rows_and_teach_the_others():
    given = opinions(0.9, 0.4)
    review, others = with_opinions(given), TRUTH.index.difference(given.index)
    assert accuracy(review, given.index) > accuracy(fresh_review(), given.index) + 0.04
    assert accuracy(review, others) > accuracy(fresh_review(), others) + 0.005
    assert review.answers().empty
    assert review.predictions().confidence.max() < 1
    assert review.estimates()["accuracy"]["low"] is None


@pytest.mark.parametrize(
    "given",
    [
        opinions(1 / 3),
        opinions(1 / 3, 0.2),
        pd.Series("fault", TRUTH.index),
        TRUTH.map(other_than),
        {"one": opinions(1 / 3), "its copy": opinions(1 / 3)},
    ],
    ids=["random", "few", "constant", "wrong", "twice"],
)
def test_worthless_opinions_cost_next_to_nothing(given):
    assert accuracy(with_opinions(given)) >= accuracy(fresh_review()) - 0.015


def test_a_rule_for_one_class_does_not_sweep_the_other_rows_into_it():
    given = TRUTH[TRUTH == "fault"][::2]
    others = TRUTH.index.difference(given.index)
    review = with_opinions(given)
    assert accuracy(review, given.index) > 0.93
    assert accuracy(review, others) >= accuracy(fresh_review(), others) - 0.01


@pytest.mark.slow
def test_answers_teach_which_class_of_an_opinion_can_be_trusted():
    """Without a source, nothing else shows that it swaps two classes."""
    given, target = TRUTH.replace({"billing": "delivery", "delivery": "billing"}), INPUTS[2]
    review = Review(TFR(embed=False).fit(target, opinions=given), target)
    assert accuracy(review) < 0.4
    assert accuracy(review, audit(review)) > 0.9


def test_an_answer_outranks_an_opinion():
    review, row = with_opinions(opinions(0.95)), TRUTH.index[3]
    review.answer({row: other_than(TRUTH[row])})
    assert review.predictions().prediction[3] == other_than(TRUTH[row])


def test_without_a_source_the_labels_are_no_worse_than_the_opinions(tfr):
    given = opinions(0.7)
    write_answers("llm.csv", given.str.upper())
    tfr("fit", "target.csv", "--opinions", "llm.csv", "--no-embed", "--out", "run")
    assert (labels_in("run").str.lower() == TRUTH).mean() >= (given[TRUTH.index] == TRUTH).mean()
    assert json.loads(Path("run/summary.json").read_text())["estimates"]["accuracy"]["value"] is None
    assert (np.char.lower(load("run/model.tfr").predict(TARGET.text).astype(str)) == TRUTH).mean() > 0.6


@pytest.mark.slow
def test_opinions_at_the_fit_and_later_give_the_same_labels(tfr):
    write_answers("llm.csv", given := opinions(0.85, 0.3))
    write_answers("rule.csv", rule := opinions(0.7, 0.5, seed=1))
    flags = "--opinions", "llm.csv", "--opinions", "rule.csv"
    tfr(*FIT[:-1], "early", *flags)
    tfr(*FIT)
    for _ in range(2):
        tfr("update", "run", *flags)
    model = TFR(embed=False).fit(*INPUTS, opinions={"llm": given, "rule": rule})
    again = Review(model, *INPUTS).predictions()
    for found in (pd.read_csv("early/predictions.csv"), pd.read_csv("run/predictions.csv"), again):
        assert_allclose(found.filter(like="p_"), model.target_proba_, atol=2e-3)
    assert len(list(Path("run/review/log").iterdir())) == 2
    others = ~TARGET.id.isin([*given.index, *rule.index])
    assert_allclose(
        load("run/model.tfr").predict_proba(TARGET.text[others]), model.target_proba_[others], atol=2e-3
    )


def test_checked_rows_teach_the_trust_too():
    given = TRUTH.replace({"billing": "delivery", "delivery": "billing"})
    model = TFR(embed=False).fit(INPUTS[2], opinions=given, checked=TRUTH[:100])
    assert (model.transduction_ == TRUTH)[100:].mean() > 0.85


@pytest.mark.slow
def test_opinions_are_withdrawn_by_their_name(tfr):
    tfr(*FIT)
    before = Path("run/predictions.csv").read_bytes(), Path("run/model.tfr").read_bytes()
    write_answers("llm.csv", opinions(0.9))
    tfr("update", "run", "--opinions", "llm.csv")
    assert Path("run/predictions.csv").read_bytes() != before[0]
    tfr("update", "run", "--withdraw", "llm", refused="opinions are of: 'llm.csv'")
    tfr("update", "run", "--withdraw", "llm.csv")
    assert (Path("run/predictions.csv").read_bytes(), Path("run/model.tfr").read_bytes()) == before


@pytest.mark.slow
def test_an_audit_scores_each_beside_the_labels():
    given, held = {"good": opinions(0.9), "poor": opinions(0.55, 0.5, seed=1)}, []
    for seed in range(12):
        audit(review := with_opinions(given), seed=seed)
        for name, own in given.items():
            found = review.estimates()["opinions"][name]
            truths = {
                "accuracy": (own == TRUTH[own.index]).mean(),
                "labels_accuracy": (pd.Series(review._state.held_out.labels, TRUTH.index) == TRUTH)[
                    own.index
                ].mean(),
            }
            held += [found[key]["low"] <= truth <= found[key]["high"] for key, truth in truths.items()]
            assert found["accuracy"]["high"] - found["accuracy"]["low"] < 0.33
    assert np.mean(held) >= 0.94
    assert with_opinions(given).estimates()["opinions"]["good"]["accuracy"]["value"] is None


def test_opinions_on_just_the_audited_rows_do_not_flatter_the_labels():
    review = fresh_review()
    others = audit(review, 200)
    review.add_opinions(TRUTH.drop(others))
    found = review.estimates()["accuracy"]
    assert found["low"] <= accuracy(review) <= found["high"]


@pytest.mark.slow
def test_opinions_that_avoid_the_audited_rows_are_not_vouched_for():
    target = INPUTS[2]
    review = Review(TFR(embed=False).fit(target, opinions={"good": opinions(0.95)}), target)
    others = audit(review)
    review.add_opinions({"good": TRUTH[others].map(other_than)})
    found = review.estimates()["accuracy"]
    assert found["low"] <= accuracy(review) < 0.6


@pytest.mark.slow
def test_suggestions_begin_where_opinions_disagree_and_show_them(tfr):
    write_answers("llm.csv", given := opinions(0.7, 0.3))
    tfr(*FIT, "--opinions", "llm.csv")
    sheet = read_csv("run/to_check.csv")[:20]
    assert (sheet.id.map(given).fillna(sheet.prediction) != sheet.prediction).sum() >= 10
    assert sheet.opinions[0] == f"{given[sheet.id[0]]} (llm.csv)"
    tab = Tab(desk := Desk(open_run("run")))
    assert "opinions" not in tab.state()["row"]  # an audit row
    tab.choose("useful")
    row = tab.state()["row"]
    desk.close()
    assert row["opinions"] == [("llm.csv", given[row["id"]])]
    assert row["guess"] != given[row["id"]]
    tfr("audit", "run")
    fill("run/audit.csv", TRUTH)
    assert "llm.csv" in tfr("update", "run")
    assert "llm.csv" in Path("run/report.html").read_text()


def test_a_label_that_is_no_class_is_left_out_and_makes_none():
    review = fresh_review()
    with pytest.warns(TFRWarning, match="such as 'no idea', left out: 1"):
        review.add_opinions({"chat-0": "no idea", "chat-1": "Billing ", "chat-2": "fault"})
    assert list(review.estimates()["shares"]) == list(CLASSES)
    assert review.estimates()["opinions"]["opinions"]["rows"] == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [({"chat-0": "x1", "chat-1": "x2"}, "Most labels of"), ({"nowhere": "fault"}, "no target row has")],
)
def test_a_bad_file_changes_nothing(tfr, given, message):
    tfr(*FIT)
    write_answers("good.csv", opinions(0.9))
    write_answers("bad.csv", given)
    fill("run/to_check.csv", TRUTH, 5)
    before = contents("run")
    with pytest.raises(InputError, match=message):
        open_run("run").update(opinions=["good.csv", "bad.csv"])
    assert contents("run") == before


def test_tags_take_no_opinions():
    with pytest.raises(InputError, match="one class a row"):
        TFRTagger(embed=False).fit(*INPUTS, opinions=opinions(0.9))


@pytest.mark.slow
def test_an_old_system_that_learned_from_the_same_source_is_not_followed(data_dir):
    source, target = (load_job_side("airline_complaints", own)[:400] for own in ("united", "us_airways"))
    inputs, words = (source.text.tolist(), source.label.tolist(), target.text.tolist()), TfidfVectorizer()
    old = (
        LinearSVC().fit(words.fit_transform(source.text), source.label).predict(words.transform(target.text))
    )
    plain, advised = (TFR(embed=False).fit(*inputs, opinions=own) for own in (None, dict(enumerate(old))))
    right = [np.mean(own == target.label) for own in (old, advised.transduction_, plain.transduction_)]
    assert right[0] + 0.03 < right[2] <= right[1] + 0.01
    assert advised.target_confidence_.mean() < right[1]


def test_a_few_asked_rows_leave_the_others_confidence_alone_and_no_accuracy_is_guessed():
    review = fresh_review()
    rows = rows_to_ask(review._state, "model", np.arange(len(TRUTH)), 50).tolist()
    review._answers.hear(Opinions("model", dict(zip(rows, TRUTH.iloc[rows], strict=True)), is_asked=True))
    assert review.predictions().confidence.mean() < accuracy(review)
    assert review.estimates()["accuracy"]["value"] is None


def test_opinions_mean_the_old_names_and_stray_replies_make_no_class():
    given = TRUTH.mask(TRUTH.index == "chat-0", "**billing**").mask(TRUTH.index == "chat-1", "ERROR")
    swap = {"billing": "fault", "fault": "billing"}
    with pytest.warns(TFRWarning, match="such as 'ERROR', left out: 1"):
        model = TFR(embed=False).fit(INPUTS[2], opinions=given, map=swap)
    assert model.classes_.tolist() == list(CLASSES)
    assert model.transduction_[0] == "fault"
    assert model.transduction_[2:].tolist() == TRUTH.replace(swap)[2:].tolist()
