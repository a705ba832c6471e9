"""The process that a submitted job runs in, on the scheduler's host."""

import pickle
import sys
import warnings

from tfr_dist.runs.execute import open_job
from tfr_dist.runs.folder import folder_of
from tfr_dist.runs.status import Heartbeat
from tfr_dist.runs.submit import INPUTS
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.signals import interruptible


def main() -> None:
    from distributed import Security

    from tfr_dist.runtime.cluster import connect

    packed, attempt, address, tls = pickle.load(sys.stdin.buffer)
    job = pickle.loads(packed)
    folder = folder_of(job)
    with interruptible(), Heartbeat(job, folder.status, attempt, Progress()).beating() as heartbeat:
        # Nobody reads this process's standard error.
        warnings.showwarning = lambda message, *_: heartbeat.log(f"Warning: {message}")
        run = open_job(job)
        heartbeat.begin("Connecting")
        with connect(address, None, Security(**tls) if address.startswith("tls://") else None):
            summary = run.execute(heartbeat)
        for note in summary.get("warnings", ()):
            heartbeat.log(f"Warning: {note}")
        (folder.location / INPUTS).remove()


if __name__ == "__main__":
    main()
