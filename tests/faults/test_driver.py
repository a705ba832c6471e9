"""The driver as a process of its own: killed, or out of disk."""

import resource
import subprocess
import sys

import pytest

from tests.runs.harness import (
    ROOT,
    assert_same_predictions,
    descendant,
    fit_flags,
    has_ended,
    stamps,
    tfr,
    tfr_process,
    wait_for,
)

PAUSING_TFR = """
import time
from tfr_dist.cli import main
from tfr_dist.runtime import progress

def begin(self, stage, total=None):
    if stage == "Labelling the target":
        time.sleep(600)

progress._Lines.begin = begin
main()
"""


@pytest.mark.slow
def test_a_killed_driver_leaves_no_orphans_and_is_resumed(tickets, undisturbed, tmp_path):
    run = tmp_path / "run"
    fit = ("fit", *tickets, "--out", run, *fit_flags(), "--workers", 1, "--keep-blocks")
    with subprocess.Popen([sys.executable, "-c", PAUSING_TFR, *map(str, fit)], cwd=ROOT) as driver:
        try:
            wait_for(
                lambda: (run / "blocks").exists() and "Stage: Labelling the target" in tfr("status", run)
            )
            assert "Another run is writing" in tfr_process(*fit, "--resume").stderr
            children = descendant(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    assert children
    wait_for(lambda: all(map(has_ended, children)))
    assert "State: died" in tfr("status", run, exit_code=1)
    finished = stamps(run / "blocks")
    assert any("checkpoints" in str(path) for path in finished)

    assert "add --resume" in tfr_process(*fit).stderr
    resumed = tfr_process(*fit, "--resume")

    assert resumed.returncode == 0, resumed.stderr
    assert stamps(run / "blocks") == finished
    assert "State: finished" in tfr("status", run)
    assert_same_predictions(run, undisturbed())


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_is_resumed(tickets, undisturbed, tmp_path):
    def leave_no_room_for_a_block():
        resource.setrlimit(resource.RLIMIT_FSIZE, (22_000, 22_000))

    run = tmp_path / "run"
    fit = ("fit", *tickets, "--out", run, *fit_flags(), "--workers", 1)
    full = tfr_process(*fit, preexec_fn=leave_no_room_for_a_block)
    assert full.returncode == 1
    assert "The disk is full" in full.stderr
    assert "Traceback" not in full.stderr
    assert "The disk is full" in tfr("status", run, exit_code=1)

    assert tfr_process(*fit, "--resume").returncode == 0
    assert_same_predictions(run, undisturbed())
    assert {path.name for path in run.iterdir()} == {
        "model.tfr",
        "report.html",
        "review",
        "to_check.csv",
        "predictions.csv",
        "status",
        "summary.json",
    }
