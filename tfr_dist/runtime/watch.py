"""Watching a cluster: whether its processes are fit for the work, and what holds up an answer.

Dask would wait for ever for a worker, and has many errors for a lost scheduler.
"""

import asyncio
import logging
import math
import os
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from dask.utils import parse_timedelta

from tfr_dist._version import __version__
from tfr_dist.errors import ClusterError, InputError, RefusedError, ResourceError, TFRError
from tfr_dist.runtime.devices import RESOURCE
from tfr_dist.runtime.progress import announce
from tfr_dist.runtime.store import BlockStore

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
NO_CARD = "No worker with a GPU is left"
PAUSED = "No task runs, as workers have paused for lack of memory"
MOST_NAMED = 5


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
    needs_card: bool = False  # whether they run only where there is a GPU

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
        by_address = (await self.client.scheduler.identity())["workers"]
        if not (workers := by_address.values()):
            return NO_WORKER
        if self.needs_card and not with_cards(by_address):
            return NO_CARD
        if self.has_homes:
            await self.client.run_on_scheduler(_place_homeless_tasks)
        # Memory that Dask does not manage is never spilled, so a pause may last for ever.
        is_paused = any(worker["status"] == "paused" for worker in workers)
        is_busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers)
        return PAUSED if is_paused and not is_busy else None


def with_cards(workers: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [address for address, own in workers.items() if own["resources"].get(RESOURCE, 0) >= 1]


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


def ask_workers(
    client: "Client", function: Callable[..., Any], *arguments: Any, only: list[str] | None = None
) -> dict[str, Any]:
    """Leaves out a worker that dies meanwhile, since the run can do without it."""
    answers = Watch(client).ask("run", function, *arguments, workers=only, on_error="return")
    for answer in answers.values():
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise answer
    return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}


def check_versions(client: "Client") -> None:
    watch = Watch(client)
    # Python's comes first, and without any code of ours: bytecode can crash another Python.
    found = watch.ask("get_versions")
    workers, own = list(found["workers"]), _python(found["client"])

    def named(scheduler: Any, by_worker: dict[str, Any]) -> dict[str, Any]:
        workers = {f"The worker {name}": answer for name, answer in by_worker.items()}
        return {f"The scheduler {client.scheduler.address}": scheduler, **workers}

    _refuse(
        [
            f"{name} has Python {_python(versions)}."
            for name, versions in named(found["scheduler"], found["workers"]).items()
            if _python(versions) != own
        ],
        f"This machine has Python {own}. Use the same one everywhere.",
    )

    # Defined in here, it travels as code, and so runs where the package is missing.
    def installed_version() -> str | None:
        try:
            from tfr_dist._version import __version__ as version
        except ImportError:
            return None
        return version

    packages = named(
        watch.ask("run_on_scheduler", installed_version), ask_workers(client, installed_version, only=workers)
    )
    _refuse(
        [
            f"{name} has no tfr_dist." if version is None else f"{name} has tfr_dist {version}."
            for name, version in packages.items()
            if version != __version__
        ],
        f"Install version {__version__} everywhere.",
    )


def _python(versions: dict[str, Any]) -> str:
    """Bytecode stays the same within a minor version."""
    return ".".join(versions["host"]["python"].split(".")[:2])


def _refuse(problems: Sequence[str], advice: str) -> None:
    if problems:
        raise RefusedError(" ".join([*problems[:MOST_NAMED], advice]))


def check_store(client: "Client", store: BlockStore) -> None:
    reasons = ask_workers(client, store.why_unseen)
    if blind := [f"{name} ({reason})" for name, reason in reasons.items() if reason]:
        raise RefusedError(
            f"The worker {', '.join(blind[:MOST_NAMED])} cannot see the store {store.location}. "
            "Pass `store` a folder or URL that every worker shares."
        )


def file_stamps(paths: Sequence[str]) -> list[tuple[int, int] | None]:
    """Enough to tell the same local file from another at the same path."""
    stats = [os.stat(path) if os.access(path, os.R_OK) else None for path in paths]
    return [stat and (stat.st_size, int(stat.st_mtime)) for stat in stats]


def all_see(run: Callable[..., dict[str, object]], urls: Sequence[str]) -> bool:
    """Whether the processes that `run` reaches have these local files. Remote ones count as shared."""
    paths = [url.removeprefix("file://") for url in urls if url.startswith("file://")]
    paths = paths[:: max(1, len(paths) // 100)]
    own = file_stamps(paths)
    return not paths or all(stamps == own for stamps in run(file_stamps, paths).values())
