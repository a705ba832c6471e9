"""A client for the command line: on a local cluster of its own, or on a given scheduler."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

from tfr_dist.errors import ResourceError
from tfr_dist.execution.forking import START_METHOD

CONNECT_SECONDS = 10
LOCAL_SETTINGS = {
    # The nanny's default returns freed memory at once, which slows every block read.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.multiprocessing-method": START_METHOD,
}


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    # The nanny leaves one BLAS thread in this process's environment, and the solve here wants them all.
    with (
        _remote(scheduler) if scheduler else _local(workers or CPU_COUNT) as client,
        threadpool_limits(CPU_COUNT),
    ):
        yield client


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory(prefix="tfr-workers-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({**LOCAL_SETTINGS, "temporary-directory": scratch}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def _remote(scheduler: str) -> Iterator[Client]:
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ResourceError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client
