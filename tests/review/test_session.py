"""The review in memory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.problems import blobs
from tests.support.reviews import other_than
from tfr_dist import TFR, InputError, Review, load
from tfr_dist.baselines import JDA, NoAdaptation


def accuracy(review, truth, rows=slice(None)):
    return (review.predictions().set_index("id").prediction == truth)[rows].mean()


def answer_rounds(review, truth, rounds):
    for _ in range(rounds):
        review.answer(truth[review.to_check().id[:20]])


def test_without_answers_it_is_the_fit(review, model):
    assert_allclose(review.predictions().filter(like="p_"), model.target_proba_, atol=1e-3)
    assert review.estimates()["accuracy"] == pytest.approx(model.summary()["estimates"]["accuracy"], abs=1e-3)
    assert review.estimates()["accuracy"]["low"] is None


def test_answers_mend_other_rows_too(review, truth):
    before = review.predictions().set_index("id").prediction == truth
    assert before.mean() < 0.85
    answer_rounds(review, truth, 5)
    others = ~truth.index.isin(review.answers().id)
    assert accuracy(review, truth, ~others) == 1
    assert accuracy(review, truth, others) > before[others].mean() + 0.03


def test_one_wrong_answer_costs_little(review, truth):
    before = accuracy(review, truth)
    row = review.to_check().id[0]
    review.answer({row: other_than(truth[row])})
    assert accuracy(review, truth) >= before - 0.01


def test_the_updated_model_gives_the_same_probabilities_and_can_be_saved(review, model, job, truth, tmp_path):
    first = model.predict_proba(job[1][["text"]])
    answer_rounds(review, truth, 2)
    review.updated_model().save(tmp_path / "model.tfr")
    others = ~truth.index.isin(review.answers().id)
    found = load(tmp_path / "model.tfr").predict_proba(job[1][["text"]])
    assert_allclose(found[others], review.predictions().filter(like="p_")[others], atol=1e-4)
    assert np.abs(found - first).max() > 0.1
    assert_allclose(model.predict_proba(job[1][["text"]]), first)


def test_confidence_falls_when_the_answers_show_it_to_be_unfounded(review, truth):
    before = review.predictions().confidence[200:].mean()
    shuffled = pd.Series(np.random.default_rng(0).permutation(truth[:200]), truth.index[:200])
    review.answer(shuffled, origin="suggested")
    assert review.predictions().confidence[200:].mean() < before - 0.15


def test_only_a_random_sample_gives_intervals(review, truth):
    answer_rounds(review, truth, 2)
    assert review.estimates()["accuracy"]["low"] is None
    sheet = review.audit(80, seed=0)
    assert list(sheet) == ["id", "text"]
    assert not {*sheet.id} & {*review.answers().id, *review.to_check().id}
    assert review.estimates()["accuracy"]["low"] is None
    review.answer(truth[sheet.id])
    found = review.estimates()["accuracy"]
    assert found["low"] < accuracy(review, truth) < found["high"] < found["low"] + 0.2


def test_a_draw_that_is_not_answered_changes_no_estimate(review, truth):
    answer_rounds(review, truth, 12)
    review.audit(30, seed=0)
    assert review.estimates()["accuracy"]["low"] is None
    review.answer(truth[review.audit(30).id])
    before = review.estimates()
    review.audit(100, seed=1)
    assert review.estimates() == before


def test_an_audit_can_stop_early_and_go_on(review, truth):
    first = review.audit(60).id.tolist()
    review.answer(truth[first[:25]])
    assert review._state.audit_summary.items() >= {"rows": 25, "blank": 0, "not_counted": 0}.items()
    second = review.audit(50).id.tolist()
    assert second[:35] == first[25:]
    review.answer(truth[second[3:]])
    assert review._state.audit_summary.items() >= {"rows": 72, "blank": 3, "not_counted": 0}.items()
    assert len(review.audit(10_000)) == 400 - 72


def test_a_wrong_answer_is_offered_again_until_it_is_repeated(review, truth):
    table = review.predictions().set_index("id")
    slip = table.confidence[table.prediction == truth].idxmax()
    review.answer({**truth[review.to_check().id[:30]], slip: other_than(truth[slip])})
    assert review.to_recheck().iloc[0][["id", "prediction"]].tolist() == [slip, truth[slip]]
    review.answer({slip: other_than(truth[slip])})
    assert slip not in review.to_recheck().id.tolist()


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"chat-0": "billing", "nobody": "fault"}, "no target row"),
        ({"chat-0": "billing", "chat-1": "faults?"}, "Did you mean 'fault'"),
        (["billing"], "must map"),
    ],
)
def test_a_bad_batch_of_answers_is_refused_whole(review, answers, message):
    with pytest.raises(InputError, match=message):
        review.answer(answers)
    assert review.answers().empty


def test_copies_share_an_answer_and_blank_documents_do_not(job):
    source, target = job[0], [*job[1].text[:100], job[1].text[0], "", ""]
    model = TFR(embed=False).fit(source.text, source.label, target)
    review, label = Review(model, source.text, source.label, target), other_than(model.transduction_[0])
    review.answer({100: label, 101: "fault"})
    table = review.predictions()
    assert table.prediction[[0, 100]].tolist() == [label, label]
    assert table.confidence[101] == 1 > table.confidence[102]
    assert review.explain(102)["nearest"] == []


def test_the_fits_own_answers_stand_until_they_are_changed(job, truth):
    source, target = job[0], job[1].text
    model = TFR(embed=False).fit(source.text, source.label, target, checked=dict(enumerate(truth[:12])))
    review = Review(model, source.text, source.label, target)
    assert_allclose(review.predictions().filter(like="p_"), model.target_proba_, atol=1e-3)
    review.answer({3: other_than(truth.iloc[3])})
    assert (review.answers().label != truth[:12].to_numpy()).tolist() == [row == 3 for row in range(12)]


def test_an_explanation_names_the_telling_word_and_a_document_that_shares_it():
    source = [
        "refund my invoice",
        "wrong invoice charge",
        "refund this charge",
        "parcel is late",
        "courier lost parcel",
        "late courier",
    ]
    labels, target = (
        ["billing"] * 3 + ["delivery"] * 3,
        ["Courier lost parcel, refund", "weird charge", "late"],
    )
    model = TFR(n_neighbors=2, embed=False).fit(source, labels, target)
    found = Review(model, source, labels, target).explain(0)
    assert (found["prediction"], found["runner_up"]) == ("delivery", "billing")
    assert {"courier", "parcel"} <= {own["word"] for own in found["words_for"]}
    assert found["words_against"][0]["word"] == "refund"
    assert found["nearest"][0] == {"from": "source", "label": "delivery", "text": "courier lost parcel"}


@pytest.mark.parametrize("method", [TFR(), NoAdaptation(), JDA(n_components=2)], ids=type)
def test_any_method_on_numbers_can_be_reviewed(method):
    problem = blobs()
    review = Review(method.fit(*problem.training), *problem.training)
    rows = review.audit(15).id
    review.answer({row: problem.yt[row] for row in rows})
    assert review.estimates()["accuracy"]["low"] > 0.5
    assert review.explain(0)["nearest"][0]["text"] is None
    others = np.setdiff1d(range(len(problem.yt)), rows)
    assert_allclose(
        review.updated_model().predict_proba(problem.Xt[others]),
        review.predictions().filter(like="p_").iloc[others],
        atol=1e-4,
    )


def test_an_unfitted_model_is_refused():
    with pytest.raises(InputError, match="fitted"):
        Review(TFR(), *blobs().training)
