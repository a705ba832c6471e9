import shutil
import sys

import pytest

from pipelines.tasks import SUITES
from tests.runs.harness import (
    assert_same_predictions,
    assert_same_table,
    descendant,
    fit_flags,
    has_ended,
    tfr,
    tfr_process,
    wait_for,
)
from tests.support.tables import read_summary
from tfr_dist import __version__
from tfr_dist.runs.folder import find_run

# This path names another folder in each process, as a laptop's path does on a cluster.
PRIVATE = "/proc/self/cwd"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def status_of(run):
    folder, attempt = find_run(str(run))
    return folder.status.read(attempt)


def finish(run):
    wait_for(lambda: status_of(run).state != "running")
    assert "State: finished" in tfr("status", run)


@linux_only
@pytest.mark.slow
def test_a_fit_of_inputs_that_only_the_departed_client_had(cluster, tickets, undisturbed, tmp_path):
    laptop, run = shutil.copytree(tickets[0].parent, tmp_path / "laptop"), tmp_path / "run"
    inputs = f"{PRIVATE}/source.csv", f"{PRIVATE}/t*.csv"
    submit = ("submit", "--scheduler", cluster.file)
    client = tfr_process(*submit, "fit", *inputs, "--out", "../run", *fit_flags(), cwd=laptop)
    assert client.returncode == 0, client.stderr
    shutil.rmtree(laptop)
    finish(run)
    assert_same_predictions(run, undisturbed())
    assert {path.name for path in run.iterdir()} == {"status", "review", *read_summary(run)["files"]}


@linux_only
@pytest.mark.parametrize("verb", ["predict", "transform"])
@pytest.mark.slow
def test_a_model_that_only_the_client_has(cluster, tickets, undisturbed, tmp_path, monkeypatch, verb):
    monkeypatch.chdir(undisturbed())
    job = (verb, f"{PRIVATE}/model.tfr", tickets[1], "--out")
    tfr("submit", "--scheduler", cluster.address, *job, tmp_path / "submitted.csv")
    tfr(*job, tmp_path / "direct.csv", "--scheduler", cluster.address)
    finish(tmp_path / "submitted.csv")
    assert_same_table(tmp_path / "submitted.csv", tmp_path / "direct.csv")


@pytest.mark.slow
def test_a_run_is_cancelled_then_killed_then_resumed(cluster, tickets, undisturbed, tmp_path):
    submit = ("submit", "--scheduler", cluster.address, "fit", *tickets, "--out", tmp_path, *fit_flags())
    worker = descendant(cluster.first_worker.pid)
    tfr(*submit)
    worker.suspend()  # so that the run cannot finish first
    try:
        wait_for(lambda: status_of(tmp_path).stage not in ("Starting", "Connecting"))
        driver = descendant(status_of(tmp_path).pid)
        assert "Cancelled." in tfr("cancel", tmp_path)
        wait_for(lambda: has_ended(driver))
    finally:
        worker.resume()
    assert "State: cancelled" in tfr("status", tmp_path)

    tfr(*submit, "--resume")
    descendant(status_of(tmp_path).pid).kill()
    wait_for(lambda: status_of(tmp_path).state == "died")

    tfr(*submit, "--resume")
    finish(tmp_path)
    assert_same_predictions(tmp_path, undisturbed())


@pytest.mark.slow
def test_status_shows_why_a_submitted_run_failed(cluster, tickets, tmp_path):
    source, run = tmp_path / "source.csv", tmp_path / "run"
    source.write_text("text,label\n")
    tfr("submit", "--scheduler", cluster.address, "fit", source, tickets[1], "--out", run)
    wait_for(lambda: status_of(run).state == "failed")
    assert "has no rows" in tfr("status", run, exit_code=1)


@pytest.mark.usefixtures("data_dir")
@pytest.mark.slow
def test_newsgroups_with_the_dense_solve_while_the_scheduler_answers(cluster, tmp_path):
    fit = ("fit", *next(SUITES["newsgroups"]()).write(tmp_path), "--solver", "dense", "--out")
    run, answered_in = tmp_path / "submitted", set()
    client = tfr_process("submit", "--scheduler", cluster.address, *fit, run)
    assert client.returncode == 0, client.stderr
    scheduler = descendant(status_of(run).pid).parent()
    assert "distributed.cli.dask_scheduler" in scheduler.cmdline()

    def ask_until_the_end():
        before = status_of(run)
        assert cluster.workers()
        if status_of(run).stage == before.stage:
            answered_in.add(before.stage)
        return before.state != "running"

    wait_for(ask_until_the_end)
    finish(run)
    summary = read_summary(run)
    assert summary["plan"]["solver"] == "dense"
    assert answered_in >= {"Computing kernel blocks", "Learning kernel weights"}
    tfr(*fit, tmp_path / "direct", "--scheduler", cluster.address)
    assert_same_predictions(run, tmp_path / "direct")


@pytest.mark.slow
def test_workers_without_this_version_are_named(cluster, tickets, tmp_path):
    stand_ins = {"none": "raise ModuleNotFoundError('tfr_dist')", "old": "__version__ = '0.0.1'"}
    for name, code in stand_ins.items():
        (package := tmp_path / name / "tfr_dist").mkdir(parents=True)
        for module in ("__init__.py", "_version.py"):
            (package / module).write_text(code)
    fit, scheduler = ("fit", *tickets, "--out", tmp_path / "run"), ("--scheduler", cluster.address)
    with cluster.worker(tmp_path / "none") as bare, cluster.worker(tmp_path / "old") as old:
        messages = tfr(*fit, *scheduler, exit_code=1), tfr("submit", *scheduler, *fit, exit_code=1)
    for message in messages:
        assert f"{bare.address} has no tfr_dist" in message
        assert f"{old.address} has tfr_dist 0.0.1" in message
        assert f"Install version {__version__}" in message
        assert cluster.first_worker.address not in message
    assert not (tmp_path / "run").exists()


@linux_only
def test_those_who_cannot_see_the_folder_are_named(cluster, tickets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, scheduler = ("fit", *tickets, "--out", f"{PRIVATE}/run"), ("--scheduler", cluster.address)
    blind = f"{cluster.first_worker.address} (it is not there) cannot see the store"
    assert blind in tfr(*fit, *scheduler, exit_code=1)
    assert "The scheduler's host cannot see" in tfr("submit", *scheduler, *fit, exit_code=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_submitted_multiple_kernel_svm(cluster, tickets, tmp_path):
    tfr("submit", "--scheduler", cluster.address, "mkl", tickets[0], "--out", tmp_path, "--p", 1.5)
    finish(tmp_path)
    assert read_summary(tmp_path)["duality_gap"] < 1e-3
