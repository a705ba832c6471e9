"""Tags and numbers, through the whole product."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.preprocessing import MultiLabelBinarizer

from tests.support.reviews import fill
from tests.support.tables import read_csv, read_summary
from tests.support.wider import TAGS, rated, tagged
from tfr_dist import TFR, InputError, Review, TFRRegressor, TFRTagger, TFRWarning, load, open_run, sweep
from tfr_dist.evaluation.audit import Audit
from tfr_dist.labels.numbers import NumberGuesses
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.tab import Tab

JOBS = {
    "tags": (tagged(200, "mail", 0), tagged(150, "chat", 1)),
    "number": (rated(200, "mail", 0), rated(150, "chat", 1)),
}
KINDS = {"tags": TFRTagger, "number": TFRRegressor}
MEASURES = {"tags": "micro_f1", "number": "mean_absolute_error"}
flags = MultiLabelBinarizer(classes=TAGS).fit([]).transform


def lists(cells):
    return [[tag for tag in cell.split(";") if tag] if isinstance(cell, str) else cell for cell in cells]


def score(task, truth, predicted):
    if task == "number":
        return mean_absolute_error(truth, np.asarray(predicted, float))
    return f1_score(flags(lists(truth)), flags(lists(predicted)), average="micro")


def is_good(task, value):
    """A constant errs by 1.2 stars."""
    return value > 0.85 if task == "tags" else value < 0.5


def write(task):
    for name, table in zip(("source", "target"), JOBS[task], strict=True):
        table.to_csv(f"{name}.csv", index=False)
    return JOBS[task][1].set_index("id").label


@pytest.fixture(scope="module", params=JOBS)
def fitted(request):
    source, target = JOBS[request.param]
    return (
        request.param,
        KINDS[request.param](embed=False).fit(source.text, source.label, target.text),
        target,
    )


def test_the_labels_are_good_and_a_saved_model_repeats_them(fitted, tmp_path):
    task, model, target = fitted
    value = score(task, target.label, model.transduction_)
    assert is_good(task, value)
    assert model.summary(target.label)["scores"]["adapted"][MEASURES[task]] == pytest.approx(value)
    model.save(tmp_path / "model.tfr")
    again = load(tmp_path / "model.tfr")
    assert score(task, target.label, again.predict(target.text)) == pytest.approx(value, abs=1e-4)
    assert (is_classifier(again), is_regressor(again)) == (task == "tags", task == "number")


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"form": "landmarks"}, {"solver": "iterative"}], ids=str)
def test_the_large_scale_forms_are_as_good(fitted, settings, monkeypatch):
    task, _, target = fitted
    monkeypatch.setattr("tfr_dist.problem.plan.MOST_INVERTED_ROWS", 50)
    source = JOBS[task][0]
    model = KINDS[task](embed=False, **settings).fit(source.text, source.label, target.text, report=False)
    assert is_good(task, value := score(task, target.label, model.transduction_))
    assert score(task, target.label, model.predict(target.text)) == pytest.approx(value, abs=1e-3)


def test_checked_rows_keep_their_labels_in_a_fit_and_its_review(fitted):
    task, _, target = fitted
    source, label = JOBS[task][0], {"tags": ["fault", "refund"], "number": 4.5}[task]
    model = KINDS[task](embed=False).fit(source.text, source.label, target.text, checked={3: label})
    assert model.transduction_[3] == label
    assert Review(model, source.text, source.label, target.text).answers().label.tolist() == [label]


@pytest.mark.slow
def test_an_audits_intervals_hold_the_truth(fitted):
    task, model, target = fitted
    source, held = JOBS[task][0], []
    first = Review(model, source.text, source.label, target.text)
    truth = lists(target.label) if task == "tags" else target.label
    for seed in range(10):
        first._begin(first._target)
        first.answer({row: truth[row] for row in first.audit(60, seed=seed).id})
        found, predicted = first.estimates(), first.predictions().prediction
        true = {MEASURES[task]: score(task, truth, predicted)} | (
            {"mean": truth.mean()} if task == "number" else {}
        )
        held += [
            found[name]["low"] <= own <= found[name]["high"] < found[name]["low"] + 0.5
            for name, own in true.items()
        ]
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("task", JOBS)
@pytest.mark.slow
def test_a_run_is_fitted_answered_audited_explained_and_applied(tfr, task):
    truth = write(task)
    said = tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed", "--task", task)
    assert {"tags": "Micro-F1 on 150", "number": "Mean absolute error on 150"}[task] in said
    assert "Warning" not in said
    first = read_csv("run/predictions.csv")
    assert list(first)[:4] == ["id", "prediction", "confidence", {"tags": "p_billing", "number": "low"}[task]]
    assert is_good(task, before := score(task, truth, first.prediction))

    answers = truth.astype(str).replace("", "none")
    tfr("audit", "run", "--rows", 40, "--seed", 0)
    answered = [*fill("run/audit.csv", answers), *fill("run/to_check.csv", answers, 20)]
    tfr("update", "run", "--precision", 0.6)
    now, summary = read_csv("run/predictions.csv").set_index("id"), read_summary("run")
    assert (now.prediction[answered].astype(truth.dtype) == truth[answered]).all()
    assert (score(task, truth, now.prediction) > before) == (task == "tags")
    assert summary["estimates"][MEASURES[task]]["low"] is not None
    assert summary["routing"]["unread"] > 0
    assert tfr("update", "run").startswith(
        f"Answers used: {len(set(answered))}, of which 0 are new. Labels changed: 0"
    )
    assert "Words for" in tfr("explain", "run", "chat-0", "chat-1")

    tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    again = read_csv("again.csv").set_index("id").drop(answered)
    assert_allclose(again.confidence.astype(float), now.confidence[again.index].astype(float), atol=1e-3)
    tfr("update", "run", "--source", "source.csv", "--target", "target.csv")
    assert_allclose(
        read_csv("run/predictions.csv").confidence.astype(float), now.confidence.astype(float), atol=1e-3
    )

    desk = Desk(open_run("run"))
    tab = Tab(desk)
    tab.choose("useful")
    row = tab.state()["row"]
    assert tab.why(row["row"])["nearest"]
    tab.answer(row["row"], {"tags": [], "number": "2.5"}[task])
    assert desk.progress()["measures"]
    desk.close()
    assert open_run("run").answers().set_index("id").label[row["id"]] == {"tags": [], "number": 2.5}[task]


@pytest.mark.slow
@pytest.mark.parametrize("task", JOBS)
def test_a_sweep_chooses_by_the_tasks_own_measure(tfr, task):
    write(task)
    files = {"source": "source.csv", "target": "target.csv", "validation": "target.csv"}
    grid = {
        "tasks": [files],
        "columns": {"task": task, "no_embed": True},
        "methods": {"tfr": {"alpha": [1e4, 1]}},
    }
    results = sweep(grid, "run")
    column = results[f"validation_{MEASURES[task]}"]
    assert column[results.chosen].item() == (column.max() if task == "tags" else column.min()) != column[0]
    assert results.agreement[0] < results.agreement[1]
    assert isinstance(load("run/chosen/task-1/model.tfr"), KINDS[task])


@pytest.mark.parametrize("task", JOBS)
def test_labels_that_look_like_tags_or_numbers_are_pointed_out(tfr, task):
    write(task)
    fit = "fit", "source.csv", "target.csv", "--method", "none"
    assert f"use --task {task}" in tfr(*fit, "--out", "run")
    assert "--task" not in tfr(*fit, "--out", "sure", "--task", "classes")
    tfr(*fit[:4], "tca", "--task", task, "--out", "other", refused="predicts only classes")


def test_tags_come_as_cells_lists_or_a_matrix_and_return_alike():
    X = np.array([[0, 0], [0, 9], [9, 0], [9, 9]] * 5)
    cells, matrix = ["", "up", "right", " up ; right;"] * 5, X // 9
    for y in (cells, lists(cells), pd.Series(lists(cells)), [set(own) for own in lists(cells)]):
        assert TFRTagger().fit(X, y, X[:4], report=False).predict(X[:4]).tolist() == [
            [],
            ["up"],
            ["right"],
            ["right", "up"],
        ]
    for y in (
        matrix,
        matrix.tolist(),
        sparse.csr_array(matrix),
        matrix.astype(bool),
        pd.Series(list(matrix)),
        pd.DataFrame(matrix, dtype="Int64"),
    ):
        model = TFRTagger().fit(X, y, X[:4], report=False)
        assert_array_equal(model.predict(da.from_array(X, chunks=7)).compute(), matrix)
        assert model.score(X, y) == 1
    both = TFRTagger().fit(
        np.r_[X, X[:4]], np.r_[matrix, np.full((4, 2), -1)], sample_domain=[1] * 20 + [-1] * 4
    )
    assert_array_equal(both.transduction_, matrix[:4])
    with pytest.raises(InputError, match="tags"):
        TFR().fit(X, lists(cells), X)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_file_may_hold_lists_of_tags(tfr, ending):
    write("tags")
    source = JOBS["tags"][0].assign(label=lists(JOBS["tags"][0].label))
    source.to_parquet("s.parquet") if ending == "parquet" else source.to_json(
        "s.jsonl", orient="records", lines=True
    )
    for name in ("source.csv", f"s.{ending}"):
        tfr(
            "fit",
            name,
            "target.csv",
            "--out",
            f"{name}-run",
            "--task",
            "tags",
            "--method",
            "none",
            "--no-embed",
        )
    assert read_csv(f"s.{ending}-run/predictions.csv").equals(read_csv("source.csv-run/predictions.csv"))


def test_numbers_follow_their_unit_and_stay_on_a_scale_that_ends():
    source, target = JOBS["number"]
    stars, prices = (
        TFRRegressor(embed=False).fit(source.text, y, target.text, report=False)
        for y in (source.label, 1e6 + 100 * source.label)
    )
    assert_allclose((prices.transduction_ - 1e6) / 100, stars.transduction_, atol=1e-2)
    assert (stars.transduction_.min(), stars.transduction_.max(), stars.tolerance_) == (1, 5, 1)
    low, high = stars.target_range_.T
    assert 0.7 < np.mean((low <= target.label) & (target.label <= high)) < 0.95


def test_a_number_off_the_scale_is_queried_and_teaches_little():
    source, target = JOBS["number"]
    inputs = source.text, source.label, target.text
    review = Review(TFRRegressor(embed=False).fit(*inputs, report=False), *inputs)
    before = review.predictions().prediction
    with pytest.raises(InputError, match="run from 1 to 5"):
        review.answer({0: 555})
    review.answer({0: 555}, new_classes=[555])
    assert (review.predictions().prediction - before)[1:].abs().max() < 0.2


def test_an_audit_of_equal_numbers_leaves_room_for_others():
    truth, size = np.where(np.arange(1000) >= 900, 1.0, 5.0), 1000
    guesses = NumberGuesses(np.full(size, 5.0), np.ones(size), 1, (1, 5), (1, 5))
    found = Audit(guesses, truth, np.arange(size) < 20, np.arange(20)).estimates()
    assert found["mean"]["low"] < truth.mean() < found["mean"]["value"]
    assert found["mean_absolute_error"]["high"] > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("task", JOBS)
def test_a_sweep_by_folds_leaves_a_model_that_labels_empty_documents(tfr, task):
    write(task)
    sweep(
        {
            "tasks": [{"source": "source.csv", "folds": 2, "task": task, "no_embed": True}],
            "methods": {"none": {}},
        },
        "run",
    )
    with pytest.warns(TFRWarning, match="empty"):
        assert np.isfinite(load("run/chosen/task-1/model.tfr").transform([""])).all()


def test_blank_target_cells_are_not_scored_if_every_source_row_has_a_tag(tfr):
    source, target = (own[own.label != ""] for own in JOBS["tags"])
    source.to_csv("source.csv", index=False)
    target.assign(label=target.label[:30]).to_csv("target.csv", index=False)
    assert "on 30 labelled" in tfr(
        "fit", "source.csv", "target.csv", "--out", "run", "--task", "tags", "--no-embed"
    )
    assert "on 30 labelled" in tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")


def test_a_label_that_is_no_number_is_named(tfr):
    write("number")
    JOBS["number"][0].astype({"label": str}).replace({"label": {"3": "3,5"}}).to_csv(
        "source.csv", index=False
    )
    tfr(
        "fit",
        "source.csv",
        "target.csv",
        "--out",
        "run",
        "--task",
        "number",
        refused="source.csv has the label '3,5'",
    )
