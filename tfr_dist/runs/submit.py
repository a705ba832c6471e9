"""A submitted job: handing it over, and its driver, which is this module run on the scheduler's host."""

import os
import pickle
import posixpath
import shutil
import sys
import time
import uuid
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from distributed import Client, Security

from tfr_dist.errors import RefusedError, ResourceError
from tfr_dist.runs.execute import on_device, open_for_workers
from tfr_dist.runs.folder import RunFolder, folder_of
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.launcher import launch_driver
from tfr_dist.runs.status import STATUS as STATUS
from tfr_dist.runs.status import Heartbeat
from tfr_dist.runtime import cluster
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.signals import interruptible
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.watch import PATIENCE, Watch, all_see, check_store, check_versions, patience

INPUTS = "inputs"
START_SECONDS = 60


def submit(job: Job, scheduler: str, progress: Progress) -> None:
    """Returns once the driver has taken over the run's status."""
    folder = folder_of(job)
    folder.check_free(job.resume or not job.writes_folder)
    open_for_workers(job)
    patience()  # refuses a wrong setting here, where it was made
    settings = {PATIENCE: os.environ[PATIENCE]} if PATIENCE in os.environ else {}
    progress.begin("Connecting")
    with cluster.connect(scheduler, None) as client:
        check_versions(client)
        with folder.claimed(job, progress, then="running") as heartbeat:
            _check_shared(client, folder, job)
            job = job.with_inputs(cache(partial(_reachable, client, folder.location / INPUTS, heartbeat)))
            job = replace(job, out=Location.of(job.out).url, store=job.store and Location.of(job.store).url)
            heartbeat.begin("Starting the driver")
        attempt = folder.status.latest()
        handed_over = folder.status.read(attempt)
        Watch(client).ask("run_on_scheduler", launch_driver, pickle.dumps(job), attempt, settings)
    deadline = time.monotonic() + START_SECONDS
    while folder.status.read(attempt) == handed_over:
        if time.monotonic() > deadline:
            raise ResourceError(
                f"The driver did not start on the host of {scheduler} within {START_SECONDS} seconds. "
                "Check that tfr demo works there."
            )
        time.sleep(0.1)


def _check_shared(client: Client, folder: RunFolder, job: Job) -> None:
    probe = BlockStore.create(folder.location / STATUS / "probe")
    try:
        if reason := Watch(client).ask("run_on_scheduler", probe.why_unseen):
            raise RefusedError(
                f"The scheduler's host cannot see {folder.location} ({reason}). "
                "Pass --out a folder or URL that it shares with this machine."
            )
        if job.writes_folder and not job.store:
            check_store(client, probe)
    finally:
        probe.location.remove()


def _reachable(client: Client, inputs: Location, progress: Progress, location: str) -> str:
    """Where the driver finds an input: in its own place if that is shared, or else in a copy."""
    from tfr_dist.data.files.file import locate

    given = Location.of(location)
    if not given.is_local:
        return location
    files = locate(location)
    if all_see(partial(_on_scheduler, client), [file.url for file in files]):
        return given.url
    progress.begin("Copying the input", len(files))
    copy = inputs / uuid.uuid4().hex[:8]
    for file in files:
        with (
            file.filesystem.open(file.path, "rb") as original,
            (copy / file.relative_path).writing() as stream,
        ):
            shutil.copyfileobj(original, stream)
        progress.advance()
    return (copy / posixpath.basename(given.url)).url if files[0].path == given.url else copy.url


def _on_scheduler(client: Client, function: Callable[..., Any], *arguments: Any) -> dict[str, object]:
    return {"scheduler": Watch(client).ask("run_on_scheduler", function, *arguments)}


def main() -> None:
    packed, attempt, address, tls = pickle.load(sys.stdin.buffer)
    job = pickle.loads(packed)
    folder = folder_of(job)
    with interruptible(), Heartbeat(job, folder.status, attempt, Progress()).beating() as heartbeat:
        # Nobody reads this process's standard error.
        warnings.showwarning = lambda message, *_: heartbeat.log(f"Warning: {message}")
        run = open_for_workers(job)
        heartbeat.begin("Connecting")
        security = Security(**tls) if address.startswith("tls://") else None
        with on_device(job), cluster.connect(address, None, security):
            summary = run.execute(heartbeat)
        for note in summary.get("warnings", ()):
            heartbeat.log(f"Warning: {note}")
        (folder.location / INPUTS).remove()


if __name__ == "__main__":
    main()
