"""What a fit gives a Python user: the target's labels, the summary, the report and progress."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.svm import LinearSVC

from tests.cli.conftest import tfr, tickets  # noqa: F401
from tests.fixtures.problems import blobs, documents
from tests.support.tables import read_csv, read_summary
from tfr_dist import TFR, InputError, TFRWarning, load
from tfr_dist.baselines import NoAdaptation
from tfr_dist.kernels import Linear
from tfr_dist.methods import unadapted
from tfr_dist.numerics import solvers

# ruff: noqa: F811

NUMBERS, TEXT = blobs(), documents()


def test_every_method_labels_the_target_as_predict_does(on_text):
    assert_array_equal(on_text.transduction_, on_text.predict(TEXT.Xt), strict=True)
    assert_allclose(on_text.target_proba_, on_text.predict_proba(TEXT.Xt), atol=2e-3)


def test_every_method_has_a_summary_under_its_own_name_and_a_report(new_model, on_text, tmp_path):
    summary = on_text.summary(TEXT.yt)
    assert summary["method"] == new_model.args[0]
    assert summary["scores"]["adapted"]["accuracy"] == np.mean(on_text.transduction_ == TEXT.yt)
    on_text.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert TEXT.Xt[on_text.to_check_[0]] in page
    assert "<code>--" not in page


@pytest.mark.slow
def test_python_and_the_command_line_give_the_same_labels_and_summary(tfr, tickets):
    source, target = map(read_csv, tickets)
    answers = target.set_index("id").label[:12]
    answers.to_csv("answers.csv")
    tfr("fit", *tickets, "--out", "run", "--checked", "answers.csv")
    model = TFR().fit(source, source.label, target, checked=answers)
    written, summary = read_summary("run"), model.summary(target.label)
    assert model.transduction_.tolist() == read_csv("run/predictions.csv").prediction.tolist()
    assert model.to_check_.tolist() == read_csv("run/to_check.csv").id.tolist()
    assert written.keys() - summary.keys() == {
        "files",
        "folder_version",
        "inputs",
        "out_format",
        "keep_columns",
    }
    for key in ("rows", "classes", "target_shares", "unadapted_shares", "agreement", "scores", "warnings"):
        assert summary[key] == written[key]


def test_the_target_keeps_its_order_among_mixed_domains():
    X, y, domain = NUMBERS.stacked()
    order = np.random.default_rng(0).permutation(len(X))
    model = TFR([Linear()]).fit(X[order], y[order], sample_domain=domain[order])
    assert_array_equal(model.transduction_, y[order][domain[order] < 0])


def test_true_labels_may_have_gaps_and_change_nothing():
    model = TFR([Linear()]).fit(*NUMBERS.training)
    truth = pd.Series(NUMBERS.yt).where(lambda labels: labels.index >= 4)
    truth[4] = 9
    scores = model.summary(truth)["scores"]
    assert (scores["rows"], scores["adapted"]["accuracy"]) == (20, 19 / 20)
    assert "scores" not in model.summary()
    assert model.summary()["warnings"] == model.warnings_ == []
    with pytest.raises(InputError, match="the target has 24 rows"):
        model.summary(NUMBERS.yt[1:])


def test_a_summary_needs_a_fit_that_kept_one(tmp_path):
    model = TFR([Linear()])
    with pytest.raises(NotFittedError):
        model.summary()
    summary = model.fit(*NUMBERS.training).summary()
    assert pickle.loads(pickle.dumps(model)).summary() == summary
    model.save(tmp_path / "model.tfr")
    model.fit(*NUMBERS.training, report=False)
    assert_array_equal(model.transduction_, NUMBERS.yt)
    for without in (model, load(tmp_path / "model.tfr")):
        assert not hasattr(without, "unadapted_")
        with pytest.raises(InputError, match="report=True"):
            without.summary()


def test_the_unadapted_model_is_a_whole_one(tmp_path):
    TFR([Linear()]).fit(*TEXT.training).unadapted_.save(tmp_path / "model.tfr")
    expected = NoAdaptation().fit(*TEXT.training).predict_proba(TEXT.Xt)
    assert_allclose(load(tmp_path / "model.tfr").predict_proba(TEXT.Xt), expected)


def test_the_plan_has_room_for_the_unadapted_model_or_it_trains_on_fewer_rows(monkeypatch):
    random, trained = np.random.default_rng(0), []
    rows, labels = random.standard_normal((120, 2000)), np.arange(100) % 2
    fit = LinearSVC.fit
    monkeypatch.setattr(LinearSVC, "fit", lambda *given: trained.append(len(given[2])) or fit(*given))
    roomy = TFR([Linear()]).fit(rows[:100], labels, rows[100:]).summary()["plan"]["driver_memory"]
    tight = TFR([Linear()], memory=roomy // 2).fit(rows[:100], labels, rows[100:]).summary()["plan"]
    assert roomy > unadapted.SAMPLE_COPIES * rows[:100].nbytes
    assert tight["driver_memory"] == roomy // 2
    assert trained[0] == 100
    assert 45 <= trained[1] <= 52


def test_progress_goes_to_a_function_or_to_standard_error_or_nowhere(capsys):
    calls = []
    TFR([Linear()], block_rows=20).fit(*TEXT.training, progress=lambda *call: calls.append(call))
    assert [call[1:] for call in calls if call[0] == "Counting terms"] == [(done, 4) for done in range(5)]
    TFR([Linear()]).fit(*TEXT.training)
    assert capsys.readouterr() == ("", "")
    TFR([Linear()]).fit(*TEXT.training, progress=True)
    assert "Learning kernel weights ...\n" in capsys.readouterr().err


def test_a_solver_that_does_not_converge_is_among_the_warnings(monkeypatch):
    monkeypatch.setattr(solvers, "MAX_ITERATIONS", 2)
    with pytest.warns(TFRWarning, match="cap of 2 iterations"):
        model = TFR(solver="iterative").fit(*NUMBERS.training)
    assert sum("cap of 2 iterations" in note for note in model.summary()["warnings"]) == 1


def test_measurements_are_not_taken_for_classes():
    rows = np.random.default_rng(0).standard_normal((90, 3))
    with pytest.raises(InputError, match="continuous: 60 different numbers in 60 rows"):
        TFR().fit(rows[:60], rows[:60, 0], rows[60:])
    rounded = NoAdaptation().fit(rows, np.arange(90) % 30 / 10, rows)
    assert any("look like ratings or measurements" in note for note in rounded.warnings_)
    half_stars = NoAdaptation().fit(rows[:10], np.arange(1, 11) / 2, rows)
    assert len(half_stars.classes_) == 10
    assert not any("measurements" in note for note in half_stars.warnings_)
