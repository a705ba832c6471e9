"""A class that only the target has."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.tables import read_csv, read_summary
from tests.support.wider import topics
from tfr_dist import TFR, InputError, Review, load, open_run
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.server import make_app

SOURCE, TARGET = topics(150, "mail", 0), topics(300, "chat", 1, ["billing", "delivery"] * 2 + ["politics"])
IS_NEW = (TARGET.label == "politics").to_numpy()
SEEDS = dict.fromkeys(np.flatnonzero(IS_NEW)[:10].tolist(), "politics")
INPUTS = SOURCE.text, SOURCE.label, TARGET.text


@pytest.fixture(scope="module")
def model():
    return TFR(embed=False).fit(*INPUTS)


def test_its_documents_are_less_sure_and_come_up_for_checking(model):
    sure = model.target_confidence_
    assert sure[IS_NEW].max() < 0.95 < np.median(sure[~IS_NEW])
    assert IS_NEW[model.to_check_[:20]].sum() >= 5
    assert model.predictor_.readout.reads_mean
    assert_allclose(model.predict_proba(TARGET.text), model.target_proba_, atol=1e-4)
    assert_allclose(model.transform(TARGET.text).sum(axis=1), 0, atol=1e-6)


def test_ten_answers_find_the_rest_and_the_saved_model_knows_it(model, tmp_path):
    review = Review(model, *INPUTS)
    review.answer(SEEDS)
    table = review.predictions()
    assert list(table)[-1] == "p_politics"
    assert np.mean(table.prediction == TARGET.label) > 0.98
    review.updated_model().save(tmp_path / "model.tfr")
    others = TARGET.drop(list(SEEDS))
    again = load(tmp_path / "model.tfr")
    assert again.classes_.tolist() == ["billing", "delivery", "politics"]
    assert_allclose(again.predict_proba(others.text), table.iloc[others.index, 3:], atol=1e-4)
    review.answer(dict.fromkeys(SEEDS, "billing"))
    assert "p_politics" not in review.predictions()


def test_a_fit_takes_such_answers_too():
    model = TFR(embed=False).fit(*INPUTS, checked=SEEDS)
    assert np.mean(model.transduction_ == TARGET.label) > 0.98
    assert np.mean(model.predict(TARGET.text) == TARGET.label) > 0.98
    assert (Review(model, *INPUTS).predictions().prediction == model.transduction_).all()


def test_a_class_of_unrelated_documents_does_not_spread(model):
    review = Review(model, *INPUTS)
    review.answer(dict.fromkeys(TARGET[~IS_NEW].groupby("label").head(4).index, "other"))
    assert np.mean(review.predictions().prediction[~IS_NEW] == "other") < 0.1


@pytest.mark.parametrize(
    "label",
    [
        "biling",
        "billnig",
        "bill",
        "?",
        "n/a",
        "skip",
        "y",
        "yes",
        "not sure",
        "1",
        "billing, delivery",
        "a whole sentence " * 5,
    ],
)
def test_a_likely_slip_is_queried_and_can_be_confirmed(model, label):
    review = Review(model, *INPUTS)
    with pytest.raises(InputError, match="new_classes"):
        review.answer({0: "politics", 1: label})
    assert review.answers().empty
    review.answer({1: label}, new_classes=[label])
    assert review.answers().label.tolist() == [label.strip()]


def test_classes_that_are_numbers_stay_numbers():
    X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    review = Review(TFR(n_neighbors=2).fit(X, y, X), X, y, X)
    review.answer({2: 5.0, 3: "5"})
    assert review.updated_model().transduction_.tolist() == [0, 0, 5, 5, 1, 1]
    with pytest.raises(InputError, match="numbers"):
        review.answer({2: "other"})


def test_one_and_zero_answer_for_true_and_false():
    X, y = [[0], [1], [2], [7], [8], [9]], np.arange(6) > 2
    review = Review(TFR(n_neighbors=2).fit(X, y, X), X, y, X)
    review.answer({0: 1, 5: "0"})
    assert review.answers().label.tolist() == [True, False]
    for label in ("maybe", ["zebra"]):
        with pytest.raises(InputError, match=r"True and False|one class"):
            review.answer({1: label})


@pytest.mark.slow
def test_a_sheet_and_the_page_may_name_one(tfr):
    SOURCE.to_csv("source.csv", index=False)
    TARGET.to_csv("target.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed")
    labels = ["politics", "Politics"] * 4 + ["politics", "politcs"]
    pd.DataFrame({"id": TARGET.id[list(SEEDS)], "label": labels}).to_csv("mine.csv", index=False)
    tfr(
        "update",
        "run",
        "mine.csv",
        refused="Did you mean 'politics'? If it is a new class, say so with --new-class",
    )
    assert "New classes: 'politcs', 'politics'" in tfr("update", "run", "mine.csv", "--new-class", "politcs")
    assert "New classes" not in tfr("update", "run", "mine.csv")
    assert np.mean(read_csv("run/predictions.csv").prediction == TARGET.label) > 0.97
    assert read_summary("run")["estimates"]["shares"]["politics"]["value"] == pytest.approx(
        IS_NEW.mean(), abs=0.03
    )

    desk = Desk(open_run("run"))
    client = make_app(desk, "secret").test_client()
    options = {"headers": {"X-Token": "secret", "Host": "localhost:80"}}
    path = f"/answer/{client.get('/state', **options).json['row']['row']}"
    assert (
        client.post(path, json={"label": "delivry"}, **options).json["query"]["doubt"]
        == "Did you mean 'delivery'?"
    )
    confirmed = client.post(path, json={"label": "delivry", "confirmed": ["delivry"]}, **options)
    assert "delivry" in dict(confirmed.json["classes"])
    assert "delivry" not in dict(client.post("/undo", **options).json["classes"])
    desk.close()
