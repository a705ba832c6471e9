"""Carrying out a job in this process: on its threads, or with workers if the files are large enough."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from tfr_dist.data.files.file import bytes_at
from tfr_dist.errors import InputError
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import ApplyJob, FitJob, Job
from tfr_dist.runs.sweep.grid import SweepJob
from tfr_dist.runtime.devices import local_cards, using_device
from tfr_dist.runtime.progress import Progress

# Threads share the arithmetic and the encoder as well as processes do, but take turns at parsing and
# counting terms. For this much text those take a few seconds, as does the start of a cluster.
SMALL_BYTES = 32 * 2**20
# Much of a small trial is Python, whatever it reads.
LEAST_TRIAL_BYTES = 2 * 2**20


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


def open_for_workers(job: Job) -> Run:
    """The checks may load an encoder, and must leave the cards to the workers."""
    with using_device("cpu"):
        return open_job(job)


def on_device(job: Job) -> AbstractContextManager[None]:
    return using_device(job.device) if job.device else nullcontext()


def drive(job: Job, scheduler: str | None, workers: int | None, progress: Progress) -> dict[str, Any]:
    """With neither a scheduler nor workers, on this process's threads."""
    with on_device(job):
        if not scheduler:
            local_cards()  # refuses before anything is written
        return _drive(job, scheduler, workers, progress)


def _drive(job: Job, scheduler: str | None, workers: int | None, progress: Progress) -> dict[str, Any]:
    folder = RunFolder.at(job.out) if job.writes_folder else None
    if folder:
        folder.check_free(job.resume)
    run = open_for_workers(job) if scheduler or workers else open_job(job)
    with folder.claimed(job, progress) if folder else nullcontext(progress) as watcher:
        if not (scheduler or workers):
            return run.execute(watcher)
        from tfr_dist.runtime import cluster

        watcher.begin("Connecting" if scheduler else "Starting workers")
        with cluster.connect(scheduler, workers):
            return run.execute(watcher)


def is_small(job: Job) -> bool:
    try:
        return _work(job) <= SMALL_BYTES
    except InputError:  # the run will say what is wrong, and needs no workers for that
        return True


def _work(job: Job) -> float:
    if isinstance(job, ApplyJob):
        return bytes_at(job.input)
    if isinstance(job, SweepJob):
        tasks = [(max(1, task.folds), sum(map(bytes_at, task.files.values()))) for task in job.grid.tasks]
        return len(job.grid.setups) * sum(fits * max(size, LEAST_TRIAL_BYTES) for fits, size in tasks)
    sizes = []

    def measure(location: str) -> str:
        sizes.append(bytes_at(location))
        return location

    job.with_inputs(measure)
    return sum(sizes)
