import os
import shutil
from collections import Counter
from functools import partial

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from tfr_dist import TFR, InputError, ResourceError, TFRWarning, load, next_run, open_run, sweep
from tfr_dist.cli import main
from tfr_dist.runs.sweep import run as sweeping
from tfr_dist.runtime.cluster import connect
from tfr_dist.runtime.executors import Cluster
from tfr_dist.runtime.store import BlockStore

METHODS = {"tfr": {"alpha": [1, 1000], "kernels": "linear"}}


def run(task, out, methods=METHODS, **options):
    return sweep({"tasks": [task], "methods": methods}, out, **options)


@pytest.mark.slow
def test_the_command_writes_a_table_a_plot_and_the_model_that_a_lone_fit_gives(task, tmp_path):
    source, target = (pd.read_csv(task[role]) for role in ("source", "target"))
    target[::3].to_csv(tmp_path / "test.csv", index=False)
    (tmp_path / "sweep.toml").write_text(
        f"[[tasks]]\nsource = '{task['source']}'\ntarget = '{task['target']}'\ntest = 'test.csv'\n"
        "[methods.tfr]\nalpha = [0.5, 2]\n"
    )
    arguments = ["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "run"), "--workers", "2"]
    assert "task-1: chose tfr" in CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    results, folder = pd.read_csv(tmp_path / "run/results.csv"), tmp_path / "run/chosen/task-1"
    assert list(results["method"]) == ["tfr", "tfr", "none"]
    (chosen,) = results[results["chosen"]].itertuples()
    alone = TFR(alpha=chosen.alpha).fit(source["text"], source["label"], target["text"])
    expected = alone.predict_proba(target["text"])
    assert load(folder / "model.tfr").predict_proba(target["text"]) == pytest.approx(expected, abs=1e-3)
    for name, rows, score in (
        ("", target, chosen.target_accuracy),
        ("test-", target[::3], chosen.test_accuracy),
    ):
        predictions = pd.read_csv(folder / f"{name}predictions.csv")
        assert_array_equal(predictions["id"], rows["id"])
        assert score == pytest.approx((predictions["prediction"].to_numpy() == rows["label"]).mean())
    assert (tmp_path / "run/results.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "run/blocks").exists()


@pytest.mark.slow
def test_target_labels_change_only_the_score_and_validation_labels_the_choice(task, tmp_path):
    target, methods = pd.read_csv(task["target"]), {"tfr": {"kernels": "linear"}}
    first = run(task, tmp_path / "first", methods)
    unadapted = run(task, tmp_path / "none", {"none": {}})
    assert unadapted["target_accuracy"][0] < first["target_accuracy"][0]
    guesses = pd.read_csv(tmp_path / "none/chosen/tickets/predictions.csv")["prediction"]
    target.assign(label=guesses).to_csv(relabelled := tmp_path / "relabelled.csv", index=False)
    second = run(task | {"target": relabelled}, tmp_path / "second", methods)
    assert second["target_accuracy"][1] == 1
    assert_frame_equal(*(own.drop(columns=["target_accuracy", "seconds"]) for own in (first, second)))
    validated = run(task | {"validation": relabelled}, tmp_path / "validated", methods)
    assert (list(first["chosen"]), list(validated["chosen"])) == ([True, False], [False, True])


@pytest.mark.slow
def test_no_block_is_built_twice(task, tmp_path, monkeypatch):
    written, write = [], BlockStore.write
    monkeypatch.setattr(BlockStore, "write", lambda *given: (written.append(given[1]), write(*given)))
    run(task, tmp_path / "run", {"tfr": {"alpha": [1, 2], "n_neighbors": [3, 10]}})
    assert max(Counter(written).values()) == 1
    # TFR's three views, and the plain words that no adaptation reads.
    for kind, count in (("features", 4), ("tiles", 3)):
        assert len({name.split("/")[1] for name in written if name.startswith(kind)}) == count


def test_a_failure_is_recorded_and_resume_runs_only_what_is_missing_or_damaged(task, tmp_path, monkeypatch):
    ran, run_trial = [], sweeping.run_trial

    def watched(failing, problem, candidate, plan):
        ran.append(candidate.settings.get("alpha", 0))
        if failing == candidate.settings.get("alpha"):
            raise ZeroDivisionError("on purpose")
        return run_trial(problem, candidate, plan)

    monkeypatch.setattr(sweeping, "run_trial", partial(watched, 1000))
    first = run(task, tmp_path / "run")
    assert list(first["status"]) == ["ok", "failed", "ok"]
    assert first["error"][1] == "ZeroDivisionError: on purpose"
    saved = tmp_path / "run/trials/tickets/2.npz"
    saved.write_bytes(saved.read_bytes()[:-40])
    ran.clear()
    monkeypatch.setattr(sweeping, "run_trial", partial(watched, -1))
    assert run(task, tmp_path / "run", resume=True)["error"].isna().all()
    assert sorted(ran) == [0, 1000]
    with pytest.raises(InputError, match="other data or settings"):
        run(task, tmp_path / "run", {"tfr": {}}, resume=True)
    assert (tmp_path / "run/chosen/tickets/model.tfr").exists()


def test_a_trial_too_large_for_memory_is_recorded(task, tmp_path):
    results = run(task, tmp_path / "run", {"tfr": {"memory": "1kB"}})
    assert "one thread of a worker" in results["error"][0]
    assert list(results["chosen"]) == [False, True]


@pytest.mark.slow
def test_a_call_that_kills_its_workers_does_not_stop_the_rest():
    calls = {"fatal": partial(os._exit, 1), "wrong": partial(int, "x"), "sound": partial(int, "7")}
    with connect(None, 1) as client:
        client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
        values = dict(Cluster(client).spread(calls))
    assert values["sound"] == 7
    assert isinstance(values["wrong"], ValueError)
    assert isinstance(values["fatal"], ResourceError)


@pytest.mark.slow
def test_the_winner_is_a_run_whose_answers_outlast_a_resumed_sweep(task, tmp_path, monkeypatch):
    run(task, out := tmp_path / "run")
    review, truth = (
        open_run(winner := out / "chosen/tickets"),
        pd.read_csv(task["target"]).set_index("id").label,
    )
    review.answer(truth[review.audit(30).id])
    assert review.update()["estimates"]["accuracy"]["low"] > 0.5
    assert len(next_run(winner, task["target"], tmp_path / "next").predictions()) == len(truth)
    before = (winner / "predictions.csv").read_bytes()
    run(task, out, resume=True)
    monkeypatch.setattr("tfr_dist.runs.sweep.results.choose", lambda *_: 1)
    with pytest.warns(TFRWarning, match="has your answers, so it stays the run of trial 0"):
        run(task, out, resume=True)
    assert ((winner / "predictions.csv").read_bytes(), len(open_run(winner).answers())) == (before, 30)
    shutil.rmtree(winner / "review/log")
    run(task, out, resume=True)
    assert (load(winner / "model.tfr").alpha, len(open_run(winner).answers())) == (1000, 0)
