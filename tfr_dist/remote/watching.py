"""A run's status and its cancelling, through its folder alone."""

import time

from tfr_dist.errors import InputError, ResourceError
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.status import Status

# A job that writes one file keeps its status beside it.
BESIDE = ".run"
CANCEL_SECONDS = 30


def folder_of(job: Job) -> RunFolder:
    return RunFolder.at(job.out if job.writes_folder else job.out + BESIDE)


def find_run(run: str) -> tuple[RunFolder, int]:
    for folder in (RunFolder.at(run), RunFolder.at(run + BESIDE)):
        if attempt := folder.status.latest():
            return folder, attempt
    raise InputError(f"There is no run at {run}. Give what was given to --out.")


def cancel(run: str) -> Status:
    """Asks the driver to stop, and returns the status in which it ended."""
    folder, attempt = find_run(run)
    if folder.status.read(attempt).state == "running":
        folder.status.cancel_request(attempt).write_bytes(b"cancel")
    deadline = time.monotonic() + CANCEL_SECONDS
    while (status := folder.status.read(attempt)).state == "running":
        if time.monotonic() > deadline:
            raise ResourceError(
                f"The driver (process {status.pid} on {status.host}) has been asked to stop, but has not "
                f"answered in {CANCEL_SECONDS} seconds. Look again with tfr status."
            )
        time.sleep(0.2)
    return status
