"""Running a job here or submitting it, and the commands submit, status and cancel."""

import shlex
import time
from typing import Any

import click

from tfr_dist.cli.options import SCHEDULER_HELP, Commands
from tfr_dist.cli.output import print_findings, say
from tfr_dist.errors import redact
from tfr_dist.runs.jobs import FitJob, Job
from tfr_dist.runtime.cluster import start_importing
from tfr_dist.runtime.progress import showing_progress
from tfr_dist.runtime.signals import interruptible

WORKER_MODULES = (
    "tfr_dist.model.predictor",
    "tfr_dist.kernels.tiles",
    "tfr_dist.kernels.landmarks",
)
SUBMIT_TO, JOB = "tfr_dist.submit_to", "tfr_dist.job"  # keys of click's shared context

LOG_LINES, WAIT_SECONDS = 15, 0.5


def run_job(job: Job, workers: int | None, scheduler: str | None) -> dict[str, Any]:
    """Under `tfr submit` the command ends here, since there is no result to print yet."""
    shared = click.get_current_context().meta
    shared[JOB] = job
    if (submit_to := shared.get(SUBMIT_TO)) and (workers or scheduler):
        raise click.UsageError("A submitted job uses the cluster of tfr submit --scheduler alone.")
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    with interruptible():
        if submit_to and not (isinstance(job, FitJob) and job.dry_run):
            _submit(job, submit_to)
        scheduler = submit_to or scheduler
        if not (scheduler or workers):
            workers = _default_workers(job)
        if workers:
            start_importing(WORKER_MODULES)
        with showing_progress() as progress:
            from tfr_dist.runs.execute import drive

            return drive(job, scheduler, workers, progress)


def _default_workers(job: Job) -> int | None:
    from dask.system import CPU_COUNT

    from tfr_dist.runs.execute import is_small

    return None if is_small(job) else CPU_COUNT


def _submit(job: Job, scheduler: str) -> None:
    from tfr_dist.runs.submit import submit

    with showing_progress() as progress:
        submit(job, scheduler, progress)
    run = shlex.quote(redact(job.out))
    say(f"Submitted. To follow it, or to stop it:\n\n  tfr status {run}\n  tfr cancel {run}")
    raise click.exceptions.Exit


@click.group(cls=Commands)
@click.option("--scheduler", required=True, metavar="ADDRESS", help=SCHEDULER_HELP)
@click.pass_context
def submit(context: click.Context, scheduler: str) -> None:
    """Start a command on the scheduler's host, and return. This machine may then disconnect."""
    context.meta[SUBMIT_TO] = scheduler


@click.command()
@click.argument("run")
@click.option("--log", "whole_log", is_flag=True, help="Show the whole log.")
@click.option("--wait", is_flag=True, help="First wait until the run has ended.")
def status(run: str, whole_log: bool, wait: bool) -> None:
    """Show the progress of a RUN. The exit status is 1 if it failed or died, or with --wait was cancelled."""
    from tfr_dist.runs.folder import BESIDE, SUMMARY, find_run

    folder, attempt = find_run(run)
    while (now := folder.status.read(attempt)).state == "running" and wait:
        time.sleep(WAIT_SECONDS)
        folder, attempt = find_run(run)
    say(f"State: {now.state}")
    if now.state != "finished":
        say(f"Stage: {now.stage}" + (f" ({now.done} of {now.total})" if now.total else ""))
    if now.state == "running" and now.notice:
        say(f"Waiting: {now.notice}")
    say(f"Driver: process {now.pid} on {now.host}\n")
    say("\n".join(now.log if whole_log else now.log[-LOG_LINES:]))
    if now.state == "finished" and folder.is_finished:
        print_findings(folder.read_json(SUMMARY))
    if now.error:
        say(f"\nError: {now.error}")
    if now.state in ("died", "cancelled") and not folder.location.url.endswith(BESIDE):
        say("\nThe finished work is kept. To go on, repeat the command with --resume.")
    if now.error or (wait and now.state != "finished"):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("run")
def cancel(run: str) -> None:
    """Stop a RUN. Its finished work is kept for --resume."""
    from tfr_dist.runs import folder

    state = folder.cancel(run).state
    say("Cancelled." if state == "cancelled" else f"There was nothing to cancel: the run has {state}.")
