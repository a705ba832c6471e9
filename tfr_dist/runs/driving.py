"""Carrying out a job in this process."""

from contextlib import nullcontext
from pkgutil import resolve_name
from typing import Any, Protocol

from tfr_dist.execution import cluster
from tfr_dist.execution.progress import Progress
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import Job


class Run(Protocol):
    def execute(self, progress: Progress) -> dict[str, Any]: ...


def prepare(job: Job) -> Run:
    """Every check that needs no cluster."""
    run: Run = resolve_name(job.runner).prepare(job)
    return run


def drive(job: Job, scheduler: str | None, workers: int | None, progress: Progress) -> dict[str, Any]:
    folder = RunFolder.at(job.out) if job.writes_folder else None
    if folder:
        folder.check_free(job.resume)
    run = prepare(job)
    with folder.claimed(progress, job.resume) if folder else nullcontext(progress) as watcher:
        watcher.begin("Connecting" if scheduler else "Starting workers")
        with cluster.connect(scheduler, workers):
            return run.execute(watcher)
