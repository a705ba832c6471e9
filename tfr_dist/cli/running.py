"""Running a job on a cluster, with progress."""

from importlib import import_module
from typing import Any

import click

from tfr_dist.cli.printing import showing_progress
from tfr_dist.execution.forking import start_importing
from tfr_dist.runs.jobs import ApplyJob, FitJob

WORKER_MODULES = ("tfr_dist.runs.answering", "tfr_dist.blocks.tile_bank", "tfr_dist.blocks.landmark_bank")


def run_job(job: FitJob | ApplyJob, workers: int | None, scheduler: str | None) -> dict[str, Any]:
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if not scheduler:
        start_importing(WORKER_MODULES)
    with showing_progress() as progress:
        from tfr_dist.execution.cluster import connect

        if isinstance(job, FitJob):
            run = import_module("tfr_dist.runs.fitting").FitRun.prepare(job)
        else:
            run = import_module("tfr_dist.runs.applying").ApplyRun.prepare(job)
        progress.begin("Connecting" if scheduler else "Starting workers")
        with connect(scheduler, workers):
            return dict(run.execute(progress))
