"""Running a job on a cluster with progress, or submitting it."""

import shlex
from typing import Any

import click

from tfr_dist.cli.output import say
from tfr_dist.errors import redact
from tfr_dist.runs.jobs import FitJob, Job
from tfr_dist.runtime.forkserver import start_importing
from tfr_dist.runtime.progress import showing_progress

WORKER_MODULES = (
    "tfr_dist.methods.predictor",
    "tfr_dist.kernels.banks.tiles",
    "tfr_dist.kernels.banks.landmarks",
)
SUBMIT_TO, JOB = "tfr_dist.submit_to", "tfr_dist.job"  # keys of click's shared context


def run_job(job: Job, workers: int | None, scheduler: str | None) -> dict[str, Any]:
    """Under `tfr submit` the command ends here, since there is no result to print yet."""
    shared = click.get_current_context().meta
    shared[JOB] = job
    if submit_to := shared.get(SUBMIT_TO):
        if workers or scheduler:
            raise click.UsageError("A submitted job uses the cluster of tfr submit --scheduler alone.")
        scheduler = submit_to
        if not (isinstance(job, FitJob) and job.dry_run):
            _submit(job, submit_to)
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if not scheduler:
        start_importing(WORKER_MODULES)
    with showing_progress() as progress:
        from tfr_dist.runs.execute import drive

        return drive(job, scheduler, workers, progress)


def _submit(job: Job, scheduler: str) -> None:
    from tfr_dist.runs.submit import submit

    with showing_progress() as progress:
        submit(job, scheduler, progress)
    run = shlex.quote(redact(job.out))
    say(f"Submitted. To follow it, or to stop it:\n\n  tfr status {run}\n  tfr cancel {run}")
    raise click.exceptions.Exit
