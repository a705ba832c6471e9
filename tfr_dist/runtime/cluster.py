"""A client for the command line: on a local cluster of its own, or on a given scheduler.

Dask is imported late, so that `start_importing` can come first.
"""

import json
import logging
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfr_dist.errors import RefusedError
from tfr_dist.runtime.devices import RESOURCE, VISIBLE, local_cards
from tfr_dist.runtime.signals import postponing

if TYPE_CHECKING:
    from distributed import Client, Security

# Read when BLAS and Python start, which is before Dask could set them.
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}
START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"

CONNECT_SECONDS = 10
LOCAL_SETTINGS = {
    # The nanny's default returns freed memory at once, which slows every block read.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Otherwise a worker that is not back 15 seconds after a death is dropped, and the run waits for ever.
    "distributed.deploy.lost-worker-timeout": "365d",
    # A local worker's death shows at once. One that is silent is only deep in a factorisation.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.multiprocessing-method": START_METHOD,
}
# Without a fork server, a worker has no signal mask to inherit.
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
DASK_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado.application", "asyncio")


def start_importing(modules: Sequence[str]) -> None:
    """One process does the workers' imports while the driver does its own. That saves over a second."""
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


@contextmanager
def connect(
    scheduler: str | None, workers: int | None, security: "Security | None" = None
) -> Iterator["Client"]:
    from dask.system import CPU_COUNT
    from threadpoolctl import threadpool_limits

    # The nanny leaves one BLAS thread in this process's environment, and the solve here wants them all.
    with (
        _quiet(),
        _remote(scheduler, security) if scheduler else _local(workers or CPU_COUNT) as client,
        threadpool_limits(CPU_COUNT),
    ):
        yield client


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs pages of tracebacks for a fault that also reaches us as an error."""
    import dask
    import distributed  # noqa: F401  (first, since importing it sets the loggers' levels)

    is_configured = dask.config.get("logging", None) or dask.config.get("distributed.logging", None)
    levels = {
        logger: logger.level for logger in map(logging.getLogger, () if is_configured else DASK_LOGGERS)
    }
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def _local(workers: int) -> Iterator["Client"]:
    import dask
    from distributed import Client, LocalCluster

    stack, cards = ExitStack(), local_cards()
    try:
        # Dask cannot close a cluster that has half started, or half closed.
        with postponing():
            scratch = tempfile.TemporaryDirectory(prefix="tfr-workers-", ignore_cleanup_errors=True)
            settings = {**LOCAL_SETTINGS, "temporary-directory": stack.enter_context(scratch)}
            stack.enter_context(dask.config.set(settings))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                worker_class=_dealing(cards) if cards else None,
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                preload=[IGNORE_CTRL_C] if START_METHOD == "spawn" else None,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        yield client
    finally:
        with postponing():
            stack.close()


def _dealing(cards: Sequence[str]) -> type:
    """A nanny that gives each of the first workers one card, and hides all of them from the others."""
    from distributed import Nanny

    class CardNanny(Nanny):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            card = dict(enumerate(cards)).get(options["name"], "")
            options["env"] = {VISIBLE: card}
            if card:
                # CUDA's libraries alone may exceed an equal share of the memory, and Dask would then kill it.
                options |= {"resources": {RESOURCE: 1}, "memory_limit": 0}
            super().__init__(*arguments, **options)

    return CardNanny


@contextmanager
def _remote(scheduler: str, security: "Security | None") -> Iterator["Client"]:
    from distributed import Client

    is_file = scheduler.endswith(".json") or os.path.isfile(scheduler)
    try:
        # Given the file itself, Dask would wait for ever if it were missing or malformed.
        address = json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler
        client = Client(address, timeout=CONNECT_SECONDS, security=security)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise RefusedError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client
