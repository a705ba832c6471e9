"""A driver that lives is never taken for dead."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest

from tests.runs.harness import PATIENCE_SECONDS, ROOT, descendant, has_ended, tfr, wait_for
from tfr_dist import InputError
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.status import Status
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress

NO_PROCESS = 2**31 - 1
# Through PyDLL a call keeps Python's lock, as SciPy's eigh does.
STALLING = """
import ctypes, sys, time
import psutil
from tfr_dist.runs import folder, jobs, status
from tfr_dist.runtime.progress import Progress

status.DEPUTY_SECONDS = 0
with folder.RunFolder.at(sys.argv[1]).claimed(jobs.Job(out=sys.argv[1]), Progress()) as heartbeat:
    while not psutil.Process().children():
        time.sleep(0.05)
    heartbeat.begin("Solving")
    input()
    libc = ctypes.PyDLL(None)
    libc.write(1, b"stalled\\n", 8)
    libc.sleep(600)
"""


@pytest.mark.parametrize(
    "changes", [{"born": 1.0}, {"space": "a container", "pid": NO_PROCESS}], ids=["clock set", "same name"]
)
def test_in_doubt_the_heartbeat_decides(changes):
    status = replace(Status.of_this_process(), **changes)
    assert status.is_alive()
    assert not replace(status, updated=0).is_alive()


def test_without_doubt_the_process_decides():
    assert replace(Status.of_this_process(), updated=0).is_alive()
    assert not replace(Status.of_this_process(), pid=NO_PROCESS).is_alive()


@pytest.mark.parametrize("refusal", [psutil.AccessDenied, psutil.NoSuchProcess])
def test_another_users_driver_may_be_hidden(refusal, monkeypatch):
    def hidden(pid):
        raise refusal(pid)

    status = Status.of_this_process()
    monkeypatch.setattr(psutil, "Process", hidden)
    assert status.is_alive()


def test_a_status_that_cannot_be_written_does_not_fail_the_run(tmp_path, monkeypatch):
    refused = []

    def refuse(location, content):
        refused.append(location)
        raise InputError("Cannot write")

    monkeypatch.setattr(Location, "write_bytes", refuse)
    with RunFolder.at(str(tmp_path)).claimed(Job(out=str(tmp_path)), Progress()):
        pass
    assert len(refused) >= 2


@contextmanager
def stalled(run):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STALLING, run], cwd=ROOT, **pipes) as driver:
        try:
            wait_for(lambda: (run / "status/1.json").exists() and "Solving" in tfr("status", run))
            os.write(driver.stdin.fileno(), b"\n")
            assert driver.stdout.readline() == b"stalled\n"
            yield driver
        finally:
            driver.kill()


@pytest.mark.slow
def test_a_driver_deep_in_lapack_still_beats_and_can_be_cancelled(tmp_path):
    status = RunFolder.at(str(tmp_path)).status
    with stalled(tmp_path) as driver:
        (deputy,) = descendant(driver.pid).children()
        since = time.time() + 1  # after any beat that was under way
        wait_for(lambda: status.read(1).updated > since)
        assert (status.read(1).state, status.read(1).stage) == ("running", "Solving")
        assert "Cancelled." in tfr("cancel", tmp_path)
        driver.wait(PATIENCE_SECONDS)
    wait_for(lambda: has_ended(deputy))
    assert status.read(1).state == "cancelled"


@pytest.mark.slow
def test_the_deputy_leaves_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.runs.status.DEPUTY_SECONDS", 0)
    folder, before = RunFolder.at(str(tmp_path)), set(psutil.Process().children())
    with folder.claimed(Job(out=str(tmp_path), from_python=True), Progress()):
        (deputy,) = wait_for(lambda: set(psutil.Process().children()) - before)
    wait_for(lambda: has_ended(deputy))
    assert folder.status.read(1).state == "finished"
