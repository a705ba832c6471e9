"""A quick start for local workers: one process does their imports while the driver does its own."""

import multiprocessing
import os
import signal
from collections.abc import Sequence

# Read when BLAS and Python start, which is before Dask could set them.
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}
START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


def start_importing(modules: Sequence[str]) -> None:
    if START_METHOD != "forkserver":
        return
    from multiprocessing import forkserver, resource_tracker

    resource_tracker.ensure_running()  # first, since it resets the mask
    # Ctrl-C reaches the whole process group. Workers inherit this mask, and leave it to the driver.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    before = os.environ.copy()
    os.environ.update(WORKER_ENVIRONMENT)
    try:
        forkserver.set_forkserver_preload(["distributed", *modules])
        forkserver.ensure_running()
    finally:
        os.environ.clear()
        os.environ.update(before)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
