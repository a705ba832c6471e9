"""Waiting on a cluster. Dask would wait for ever for a worker, and has many errors for a lost scheduler."""

import asyncio
import logging
import math
import os
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from dask.utils import parse_timedelta

from tfr_dist.errors import ClusterError, InputError, ResourceError, TFRError
from tfr_dist.runtime.progress import announce

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

PATIENCE = "TFR_CLUSTER_WAIT"
# Long enough for a host to restart, or for a pod to be placed again.
DEFAULT_SECONDS = 600
LOOK_SECONDS = 1.0
# A scheduler that takes in a large graph is silent for a while too.
SILENT_LOOKS = 15
SILENT, NO_WORKER = "The scheduler does not answer", "No worker is left"
PAUSED = "No task runs, as workers have paused for lack of memory"


def patience(default: float = DEFAULT_SECONDS) -> float:
    """In seconds."""
    if not (setting := os.environ.get(PATIENCE, "").strip()):
        return default
    try:
        if (seconds := parse_timedelta(setting)) >= 0:
            return seconds
    except (ValueError, KeyError, IndexError, OverflowError):
        pass
    raise InputError(f"{PATIENCE} must be a time such as 90s, 30m or 12h, not {setting!r}.")


@dataclass(frozen=True)
class Watch:
    client: "Client"
    has_homes: bool = False  # whether the tasks that it waits for prefer certain workers

    def wait(self, call: Callable[[], Awaitable[T]], *, for_first_worker: bool = False) -> T:
        """The answer to `call`, which runs on the client's loop, where its methods return awaitables."""
        with self.explained():
            answer = self._start(call)
            try:
                if futures.wait([answer], LOOK_SECONDS).not_done:
                    self._look_until(answer, for_first_worker)
                return answer.result()
            finally:
                if answer.cancel():
                    logging.getLogger("asyncio").addFilter(_is_news)

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Calls a method of the client."""
        return self.wait(lambda: getattr(self.client, method)(*arguments, **options))

    @contextmanager
    def explained(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        # Scattering instead, as this warning advises, would lose the data with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield
        except TFRError:
            raise
        except KilledWorker as error:
            raise ResourceError(
                f"One task ended every worker that ran it, last {error.last_worker.address}. They most "
                "likely ran out of memory: give each more, or pass a smaller `block_rows`."
            ) from error
        except Exception as error:
            if self.client.status != "running" or isinstance(error, CommClosedError):
                raise _lost_scheduler() from error
            if isinstance(error, futures.CancelledError):
                raise ClusterError("The scheduler dropped this job's tasks, as when it restarts.") from error
            if type(error).__name__ == "NoWorkerError":  # Dask does not export it
                raise ClusterError("No worker is left, and the scheduler has given up waiting.") from error
            raise

    def _start(self, call: Callable[[], Awaitable[T]]) -> "futures.Future[T]":
        async def answer() -> T:
            return await call()

        if self.client.status != "running":
            raise _lost_scheduler()
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(answer(), loop.asyncio_loop)

    def _look_until(self, answer: "futures.Future[Any]", for_first_worker: bool) -> None:
        # A batch queue may take hours to start the first one.
        limit = patience(math.inf if for_first_worker else DEFAULT_SECONDS)
        trouble, since = None, 0.0
        for seen in self._looks(answer):
            now = "No worker has joined yet" if for_first_worker and seen == NO_WORKER else seen
            if now != trouble:
                trouble, since = now, time.monotonic()
                announce(trouble and f"{trouble}. {_waiting(limit)}")
            if trouble and time.monotonic() - since >= limit:
                raise ClusterError(f"{trouble}, after a wait of {_spoken(limit)}. {PATIENCE} sets that time.")
        if trouble and self.client.status == "running":
            announce(None)

    def _looks(self, answer: "futures.Future[Any]") -> Iterator[str | None]:
        """Until the answer comes: what holds it up, if anything does."""
        look, missed = self._start(self._look), 0
        try:
            while futures.wait([answer], LOOK_SECONDS).not_done:
                if self.client.status != "running":
                    raise _lost_scheduler()
                if look.done():
                    # A busy scheduler may fail a new connection, and still keep the one that counts.
                    yield SILENT if look.exception() else look.result()
                    look, missed = self._start(self._look), 0
                elif (missed := missed + 1) >= SILENT_LOOKS:
                    yield SILENT
        finally:
            look.cancel()

    async def _look(self) -> str | None:
        if not (workers := (await self.client.scheduler.identity())["workers"].values()):
            return NO_WORKER
        if self.has_homes:
            await self.client.run_on_scheduler(_place_homeless_tasks)
        # Memory that Dask does not manage is never spilled, so a pause may last for ever.
        is_paused = any(worker["status"] == "paused" for worker in workers)
        is_busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers)
        return PAUSED if is_paused and not is_busy else None


def _place_homeless_tasks(dask_scheduler: Any) -> None:
    """A task that finds no worker at all waits for the one that it prefers, whoever else joins."""
    homeless = {task.key: "processing" for task in dask_scheduler.unrunnable if task.loose_restrictions}
    dask_scheduler.transitions(homeless, f"homeless-{time.time()}")


def _is_news(record: logging.LogRecord) -> bool:
    """A cancelled `gather` orphans its tasks. asyncio logs their signal to stop, as late as at exit."""
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "AllExit")


def _lost_scheduler() -> ClusterError:
    return ClusterError("The connection to the scheduler was lost. Check that it is still running.")


def _waiting(limit: float) -> str:
    return "Waiting." if math.isinf(limit) else f"The run ends if that lasts {_spoken(limit)}."


def _spoken(seconds: float) -> str:
    size, unit = (3600, "hour") if seconds >= 7200 else (60, "minute") if seconds >= 120 else (1, "second")
    return f"{seconds / size:.3g} {unit}{'s' * (seconds != size)}"
