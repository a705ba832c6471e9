"""Running a job on a cluster with progress, or submitting it."""

import shlex
from typing import Any

import click

from tfr_dist.cli.printing import say, showing_progress
from tfr_dist.errors import redact
from tfr_dist.execution.forking import start_importing
from tfr_dist.runs.jobs import Job, PlanJob

WORKER_MODULES = ("tfr_dist.runs.answering", "tfr_dist.blocks.tile_bank", "tfr_dist.blocks.landmark_bank")
SUBMIT_TO = "tfr_dist.submit_to"


def run_job(job: Job, workers: int | None, scheduler: str | None) -> dict[str, Any]:
    """Under `tfr submit` the command ends here, since there is no result to print yet."""
    if submit_to := click.get_current_context().meta.get(SUBMIT_TO):
        if workers or scheduler:
            raise click.UsageError("A submitted job uses the cluster of tfr submit --scheduler alone.")
        scheduler = submit_to
        if not isinstance(job, PlanJob):
            _submit(job, submit_to)
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if not scheduler:
        start_importing(WORKER_MODULES)
    with showing_progress() as progress:
        from tfr_dist.runs.driving import drive

        return drive(job, scheduler, workers, progress)


def _submit(job: Job, scheduler: str) -> None:
    from tfr_dist.remote.submitting import submit

    with showing_progress() as progress:
        submit(job, scheduler, progress)
    run = shlex.quote(redact(job.out))
    say(f"Submitted. To follow it, or to stop it:\n\n  tfr status {run}\n  tfr cancel {run}")
    raise click.exceptions.Exit
