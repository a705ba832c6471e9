"""What an audit measures, by how the answers came."""

import numpy as np
import pandas as pd
import pytest

from tests.support.reviews import other_than
from tfr_dist import TFR, Review


def by_program(truth, wrong_every=3):
    return pd.Series(
        [label if at % wrong_every else other_than(label) for at, label in enumerate(truth)], truth.index
    )


def audit(review, truth, rows, seed=0):
    ids = review.audit(rows, seed=seed).id
    review.answer(truth[ids])
    return ids


def accuracy(review, truth):
    return np.mean(review.predictions().prediction.to_numpy() == truth.to_numpy())


def holds(review, truth):
    """With room for one unlucky draw. Labels that are measured wrongly miss by far more."""
    found = review.estimates()["accuracy"]
    return found["low"] - 0.03 <= accuracy(review, truth) <= found["high"] + 0.03


def test_a_programs_labels_are_measured_and_not_believed(review, truth):
    review.answer(by_program(truth[:300]))
    assert review.estimates()["accuracy"] == {"value": None, "low": None, "high": None}
    assert review.routing(0.9)["auto"] == 0
    ids = audit(review, truth, 60)
    assert ids.isin(truth.index[:300]).sum() > 30
    assert review._state.audit_summary["rows"] == 60
    assert holds(review, truth)
    assert review.estimates()["accuracy"]["high"] < 0.95
    table = review.predictions(0.9).set_index("id").drop(ids).query("route == 'auto'")
    assert (table.prediction == truth[table.index]).sum() >= 0.9 * len(table)


def test_good_picked_labels_are_routed_once_an_audit_proves_them(review, truth):
    review.answer(truth)
    audit(review, truth, 100)
    assert review.estimates()["accuracy"]["value"] == 1
    assert review.routing(0.9)["review"] == 0


def test_a_few_picked_answers_leave_a_guess_that_does_not_count_them_as_right(review, truth):
    review.answer(truth[:20])
    confidence = review.predictions().confidence.mean()
    assert confidence - 20 / 400 < review.estimates()["accuracy"]["value"] < confidence


@pytest.mark.slow
def test_what_the_fit_was_given_is_measured_too(job, truth):
    inputs, truth = (job[0].text, job[0].label, job[1].text), truth.reset_index(drop=True)
    model = TFR(embed=False, adaptation="cautious").fit(*inputs, checked=by_program(truth[:300]).to_dict())
    assert model.summary()["estimates"]["accuracy"]["value"] is None
    review = Review(model, *inputs)
    audit(review, truth, 100)
    assert holds(review, truth)
    assert review.routing(0.9)["unread"] == 0


def test_labels_that_come_after_an_audit_need_another(review, truth):
    first = audit(review, truth, 60)
    review.answer(by_program(truth.drop(first), wrong_every=2))
    assert review.estimates()["accuracy"]["value"] is None
    assert holds(review, truth)
    assert review.routing(0.6)["unread"] < 200
    audit(review, truth, 100)
    found = review.estimates()["accuracy"]
    assert review._state.audit_summary.items() >= {"rows": 100, "replaced": 0, "not_counted": 0}.items()
    assert holds(review, truth)
    assert found["low"] < found["value"] < found["high"] < found["low"] + 0.2


def test_a_few_corrections_after_an_audit_only_widen_it(review, truth):
    audit(review, truth, 100)
    table = review.predictions().set_index("id")
    review.answer(truth[table.prediction != truth][:5])
    assert review._state.audit_summary["rows"] == 100
    assert 0 < review._state.audit_summary["replaced"] <= 5
    assert review.estimates()["accuracy"]["value"] is not None
    assert holds(review, truth)


def test_labels_for_just_the_drawn_rows_do_not_flatter_the_rest(review, truth):
    ids = review.audit(100, seed=0).id
    review.answer(truth[ids], origin="picked")
    assert review.audit(100).id.tolist() == ids.tolist()
    review.answer(truth[ids], origin="audit")
    assert holds(review, truth)
    assert review.estimates()["accuracy"]["high"] < 1


def test_a_picked_class_that_the_audit_corrects_was_an_error_and_is_gone(review, truth):
    row = review.audit(1, seed=0).id[0]
    review._begin(review._target)
    review.answer({**truth, row: "weather"}, new_classes=["weather"])
    audit(review, truth, 20)
    assert review._state.audit.is_wrong.sum() == 1
    assert "weather" not in review.estimates()["shares"]


def test_suggested_answers_count_as_right_and_are_not_asked_again(review, truth):
    ids = review.to_check().id
    review.answer(truth[ids])
    assert review.routing(0.9)["auto"] == len(ids)
    assert not audit(review, truth, 50).isin(ids).any()
    assert review._state.audit_summary.items() >= {"rows": 50, "picked": 0, "narrows_at": 100}.items()


def test_the_plan_is_the_size_asked_for_before_the_first_interval(review, truth):
    review.audit(30, seed=0)
    audit(review, truth, 50)
    audit(review, truth, 20)
    assert (review._state.audit.plan, len(review._state.audit.checkpoint.rows)) == (50, 50)


def test_an_audit_of_no_stated_size_is_planned_for_a_hundred(review, truth):
    review.answer(truth.iloc[review._answers.draw(20, review._state, 0, is_planned=False)])
    audit(review, truth, 30)
    assert review._state.audit.plan == 100
