"""What the tests of resuming, faults and submitting share."""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from tfr_dist.cli import main
from tfr_dist.runs.execute import open_job
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import FitJob
from tfr_dist.runtime.progress import Progress

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 120


class CrashError(Exception):
    pass


class CrashAt(Progress):
    def __init__(self, stage):
        self.stage = stage

    def begin(self, stage, total=None):
        if stage == self.stage:
            raise CrashError(stage)


def fit_job(tickets, out, form="tiles", **changes):
    settings = {"form": form, "block_rows": 100, "kernels": "linear,gaussian:1"}
    return FitJob(*map(str, tickets), **{"settings": settings, "out": str(out)} | changes)


def fit_flags(form="tiles"):
    """The settings of `fit_job`."""
    return "--form", form, "--block-rows", 100, "--kernels", "linear,gaussian:1"


def execute(job, progress=None):
    """On the current client, or on threads."""
    with RunFolder.at(job.out).claimed(job, progress or Progress()) as heartbeat:
        return open_job(job).execute(heartbeat)


def tfr(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def tfr_process(*arguments, **options):
    command = [sys.executable, "-m", "tfr_dist", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return result


def descendant(pid):
    """Only a process that these tests started may be signalled."""
    process = psutil.Process(pid)
    assert psutil.Process() in process.parents()
    return process


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_same_table(file, expected):
    assert_frame_equal(pd.read_csv(file), pd.read_csv(expected), atol=1e-3)


def assert_same_predictions(run, expected):
    assert_same_table(run / "predictions.csv", expected / "predictions.csv")


def stamps(folder):
    """Changes when any file is written again."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
