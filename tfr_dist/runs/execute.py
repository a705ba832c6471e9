"""Carrying out a job in this process."""

from contextlib import nullcontext
from typing import Any, Protocol

from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import ApplyJob, FitJob, Job
from tfr_dist.runs.sweep.grid import SweepJob
from tfr_dist.runtime.progress import Progress


class Run(Protocol):
    def execute(self, progress: Progress) -> dict[str, Any]: ...


def open_job(job: Job) -> Run:
    """Every check that needs no cluster. A command imports only its own run."""
    if isinstance(job, FitJob):
        from tfr_dist.runs.fit import FitRun

        return FitRun(job)
    if isinstance(job, ApplyJob):
        from tfr_dist.runs.apply import ApplyRun

        return ApplyRun(job)
    from tfr_dist.runs.sweep.run import SweepRun

    assert isinstance(job, SweepJob)
    return SweepRun(job)


def drive(job: Job, scheduler: str | None, workers: int | None, progress: Progress) -> dict[str, Any]:
    """With neither a scheduler nor workers, on this process's threads."""
    folder = RunFolder.at(job.out) if job.writes_folder else None
    if folder:
        folder.check_free(job.resume)
    run = open_job(job)
    with folder.claimed(job, progress) if folder else nullcontext(progress) as watcher:
        if not (scheduler or workers):
            return run.execute(watcher)
        from tfr_dist.runtime import cluster

        watcher.begin("Connecting" if scheduler else "Starting workers")
        with cluster.connect(scheduler, workers):
            return run.execute(watcher)
