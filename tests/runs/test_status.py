"""Run folders that other versions wrote, and cancelling a run that Python started."""

import json
import os
import shutil
import time
from dataclasses import fields
from types import SimpleNamespace

import pytest

from tests.runs.harness import CrashAt, CrashError, execute, fit_job, stamps, tfr, wait_for
from tfr_dist import InputError, TFRError, sweep
from tfr_dist.runs.folder import FOLDER_VERSION, RunFolder
from tfr_dist.runs.jobs import FitJob, ReadOptions
from tfr_dist.runs.status import Status
from tfr_dist.runs.sweep.grid import SweepJob, parse_grid
from tfr_dist.runtime import records


@pytest.fixture
def run(undisturbed, tmp_path):
    return shutil.copytree(undisturbed(), tmp_path / "run")


def rewrite(file, without=None, **added):
    content = json.loads(file.read_text(encoding="utf-8"))
    content.pop(without, None)
    file.write_text(json.dumps(content | added), encoding="utf-8")


@pytest.mark.parametrize("field", [field.name for field in fields(Status)])
def test_a_finished_run_stays_finished_whatever_its_status_lacks(run, field):
    rewrite(run / "status/1.json", without=field, unheard_of=[1])
    assert "State: finished" in tfr("status", run)


@pytest.mark.parametrize("field", ["host", "pid", "born", "updated"])
def test_a_silent_driver_is_not_taken_for_the_reader(run, field):
    rewrite(run / "status/1.json", state="running", born=1.0, updated=time.time() - 3600)
    rewrite(run / "status/1.json", without=field)
    os.utime(run / "status/1.json", (1, 1))
    assert "State: died" in tfr("status", run, exit_code=1)


def test_any_key_may_be_missing_from_a_summary(run):
    whole = (run / "summary.json").read_text(encoding="utf-8")
    for key in json.loads(whole):
        (run / "summary.json").write_text(whole, encoding="utf-8")
        rewrite(run / "summary.json", without=key, unheard_of={})
        assert ("Accuracy on 150" in tfr("status", run)) == (key != "scores")


def test_a_plan_may_have_unknown_fields(tickets, tmp_path):
    with pytest.raises(CrashError):
        execute(fit_job(tickets, tmp_path), CrashAt("Labelling the target"))
    started = tmp_path / "status/started.json"
    rewrite(started, plan=json.loads(started.read_text())["plan"] | {"unheard_of": 1})
    assert execute(fit_job(tickets, tmp_path, resume=True))["folder_version"] == FOLDER_VERSION


def test_other_code_leaves_a_finished_run_alone_and_refuses_an_unfinished_one(run, tickets):
    rewrite(run / "status/started.json", code="other")
    outputs = {path: stamp for path, stamp in stamps(run).items() if path.parent == run}
    summary = execute(fit_job(tickets, run, resume=True))
    assert "was not compared with these inputs" in summary["warnings"][-1]
    assert outputs.items() <= stamps(run).items()
    (run / "summary.json").unlink()
    before = stamps(run)
    with pytest.raises(InputError, match=r"another version.*start again"):
        execute(fit_job(tickets, run, resume=True))
    assert stamps(run) == before


def test_a_change_to_any_source_file_renames_every_block(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    monkeypatch.setattr(records, "files", lambda _: tmp_path)
    monkeypatch.setattr(records, "code_identity", records.code_identity.__wrapped__)
    names = []
    for source in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        (tmp_path / "deep/module.py").write_bytes(source)
        names.append(records.fingerprint("the same rows"))
    assert names[0] == names[1] != names[2]


@pytest.mark.slow
def test_cancelling_a_python_sweep_raises_and_spares_the_process(tickets, tmp_path, monkeypatch):
    grid = {"tasks": [{"source": tickets[0], "target": tickets[1]}], "methods": {"none": {}}}
    status, ended = RunFolder.at(str(tmp_path)).status, []
    monkeypatch.setattr(os, "kill", lambda pid, signal: ended.append(signal) if signal else None)
    monkeypatch.setattr(os, "_exit", ended.append)

    def cancel_once(stage, done, total):
        if stage == "Running trials" and not done:
            status.cancel_request(1).write_bytes(b"cancel")
            for _ in range(2):  # the second beat begins after the first has looked for the request
                seen = status.read(1).updated
                wait_for(lambda seen=seen: status.read(1).updated > seen)

    with pytest.raises(TFRError, match="was cancelled"):
        sweep(grid, tmp_path, progress=cancel_once)
    assert (status.read(1).state, ended) == ("cancelled", [])
    assert sweep(grid, tmp_path, resume=True)["chosen"].all()


def test_every_submitted_job_finds_a_relative_model_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "network").mkdir()
    for target in ("b.csv", None):
        job = FitJob("a.csv", target, reading=ReadOptions(embed="network"), out="run")
        assert job.with_inputs(str).reading.embed == str(tmp_path / "network")
    grid = parse_grid({"tasks": [{"source": "a.csv", "target": "b.csv", "embed": "network"}]}, "/elsewhere")
    assert SweepJob(grid, out="run").with_inputs(str).grid.tasks[0].reading.embed == str(tmp_path / "network")


@pytest.mark.parametrize(("state", "code"), [("finished", 0), ("cancelled", 1)])
def test_waiting_lasts_until_the_run_has_ended(run, monkeypatch, state, code):
    file, pauses = run / "status/1.json", []

    def pause(_):
        pauses.append(len(pauses) == 2 and rewrite(file, state=state))

    file.write_bytes(Status.of_this_process().encode())
    monkeypatch.setattr("tfr_dist.cli.jobs.time", SimpleNamespace(sleep=pause))
    assert f"State: {state}" in tfr("status", run, "--wait", exit_code=code)
    assert len(pauses) == 3
