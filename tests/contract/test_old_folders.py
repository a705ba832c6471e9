"""Run folders of every version still serve. Each test works on a copy."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.fixtures.commands import attempt, contents, tfr
from tests.fixtures.make import FIXTURES
from tfr_dist import load, open_run, sweep

# With the first named, its loss is a failure and not an empty list of tests.
VERSIONS = sorted({"folder-1", *(path.name for path in FIXTURES.glob("folder-*"))})
FINISHED = ("fit", "mkl", "sweep")


@pytest.fixture(params=VERSIONS, autouse=True)
def commands(request, tmp_path, monkeypatch):
    """What wrote each folder."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / request.param, tmp_path / "copy"))
    return json.loads(Path("commands.json").read_bytes())


def results(run):
    return {name: content for name, content in contents(run).items() if not name.startswith("status/")}


def assert_same_table(actual, expected, atol=1e-4):
    """A later version may add columns, and ask more of an audit before it routes a row."""
    actual, expected = pd.read_csv(actual), pd.read_csv(expected).drop(columns="route", errors="ignore")
    assert_frame_equal(actual[expected.columns], expected, atol=atol)


@pytest.mark.parametrize("run", FINISHED)
def test_status_and_cancel_read_a_finished_run_and_change_nothing(run):
    before = contents(run)
    assert "State: finished" in tfr(f"status {run}")
    whole = tfr(f"status {run} --log")
    assert all(line in whole for line in json.loads(before["status/1.json"])["log"])
    assert "nothing to cancel" in tfr(f"cancel {run}")
    assert contents(run) == before


def test_status_shows_what_a_fit_found():
    printed = tfr("status fit")
    assert all(word in printed for word in ("harbour", "100.0%"))


@pytest.mark.parametrize("run", ["fit", "sweep/chosen/topics"])
def test_predict_repeats_the_predictions(run, cluster):
    tfr(f"predict {run}/model.tfr target.csv --out again.csv {cluster}")
    assert_same_table("again.csv", f"{run}/predictions.csv")


def test_predict_applies_the_model_of_tfr_mkl(cluster):
    tfr(f"predict mkl/model.tfr target.csv --out labels.csv {cluster}")
    assert pd.read_csv("labels.csv").prediction.tolist() == pd.read_csv("target.csv").label.tolist()


@pytest.mark.parametrize("run", ["fit", "mkl"])
def test_resuming_a_finished_run_leaves_its_results(run, commands, cluster):
    before = results(run)
    assert "model.tfr" in tfr(f"{commands[run]} --out {run} --resume {cluster}")
    assert results(run) == before
    assert "State: finished" in tfr(f"status {run}")


@pytest.mark.parametrize("caller", [pytest.param("command", marks=pytest.mark.slow), "python"])
def test_resuming_a_finished_sweep_keeps_its_trials_and_predictions(caller, commands, cluster):
    shutil.copytree("sweep", "before")
    if caller == "python":
        returned = sweep("sweep.toml", "sweep", resume=True)
        assert returned.chosen.tolist() == pd.read_csv("before/results.csv").chosen.tolist()
    else:
        tfr(f"{commands['sweep']} --out sweep --resume {cluster}")
    # The results hold each trial's seconds, so a trial that ran again would show.
    tables = [name for name in contents("before") if name.endswith(".csv")]
    assert {"results.csv", "chosen/topics/predictions.csv"} <= set(tables)
    for name in tables:
        assert_same_table(f"sweep/{name}", f"before/{name}")
    predicted = load("sweep/chosen/topics/model.tfr").predict(pd.read_csv("target.csv").text)
    assert predicted.tolist() == pd.read_csv("before/chosen/topics/predictions.csv").prediction.tolist()


@pytest.mark.slow
def test_the_rows_to_check_can_be_filled_in_and_given_back(commands, cluster):
    sheet = pd.read_csv("fit/to_check.csv", dtype=str)
    # An answer that the model would not give shows that it reached its row.
    answers = [*sheet.prediction[:5], "café" if sheet.prediction[5] != "café" else "garden"]
    sheet.loc[:5, "label"] = answers
    sheet.to_csv("fit/to_check.csv", index=False)
    tfr(f"{commands['fit']} --out second --checked fit/to_check.csv {cluster}")
    predicted = pd.read_csv("second/predictions.csv", index_col="id").prediction
    assert predicted[sheet.id[:6]].tolist() == answers
    assert json.loads(Path("second/summary.json").read_bytes())["rows"]["checked"] == 6


def test_a_run_is_updated_in_place_once_its_inputs_are_named():
    before, sheet = pd.read_csv("fit/predictions.csv"), pd.read_csv("fit/to_check.csv", dtype=str)
    answer = "café" if sheet.prediction[0] != "café" else "garden"
    sheet.loc[0, "label"] = answer
    sheet.to_csv("fit/to_check.csv", index=False)
    if not Path("fit/review").exists():
        assert "--source and --target" in attempt("update fit").stderr
        untouched = contents("fit")
        pd.read_csv("target.csv").assign(text=lambda rows: rows.text[::-1].tolist()).to_csv("other.csv")
        assert "not the inputs" in attempt("update fit --source source.csv --target other.csv").stderr
        assert contents("fit") == untouched
        tfr("update fit --source source.csv --target target.csv")
    assert "Answers used: 1," in tfr("update fit")
    expected = before.prediction.where(before.id != sheet.id[0], answer)
    assert pd.read_csv("fit/predictions.csv").prediction.tolist() == expected.tolist()
    assert "Nearest labelled" in tfr("explain fit t0")


def test_answers_and_their_audit_are_read_back():
    if not Path("answered").exists():
        pytest.skip("This version kept no answers")
    shutil.copytree("answered", "before")
    Path("answered/audit.csv").unlink()
    Path("answered/review/answers.csv").unlink()
    assert "from 12 random rows" in tfr("update answered")
    assert_same_table("answered/review/answers.csv", "before/review/answers.csv")
    # An update learns from all the answers again, by this version's rule.
    assert_same_table("answered/predictions.csv", "before/predictions.csv", atol=0.01)
    assert set(open_run("answered")._answers.origins.values()) == {"audit"}
    assert json.loads(Path("answered/summary.json").read_bytes())["update"]["warnings"] == []


@pytest.mark.slow
def test_the_sheets_of_an_old_run_fit_a_new_run_of_the_same_documents(cluster):
    if not Path("answered").exists():
        pytest.skip("This version kept no answers")
    assert "of which 0 are new" in tfr("update answered")
    tfr(f"fit source.csv target.csv --no-embed --out new --checked answered/review/answers.csv {cluster}")
    assert pd.read_csv("answered/review/answers.csv").digest.is_unique
    assert len(open_run("new").answers()) == 12


def test_status_and_cancel_read_an_unfinished_run():
    assert "State: cancelled" in tfr("status unfinished")
    assert "cancelled" in tfr("cancel unfinished").lower()


def test_an_unfinished_run_is_refused_and_left_intact(commands, cluster):
    """Only the code that started a run can resume it."""
    before = contents("unfinished")
    assert any(name.startswith("blocks/checkpoints/") for name in before)
    result = attempt(f"{commands['unfinished']} --out unfinished --resume {cluster}")
    assert result.exit_code == 1, result.output
    message = result.stderr.partition("Error:")[2]
    assert all(word in message for word in ("unfinished", "version", "--out")), message
    # The input may have been staged again before the refusal.
    after = contents("unfinished")
    assert {name: after[name] for name in after if name in before or not name.startswith("blocks/")} == before
