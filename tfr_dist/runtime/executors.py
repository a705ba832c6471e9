"""The same Dask tasks, on a client's workers or on this process's threads."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import dask
from dask import local, threaded
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController, threadpool_limits

from tfr_dist.errors import ResourceError
from tfr_dist.runtime.devices import RESOURCE, card_fault, do_without, owns_card, requested_device
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.watch import (
    Watch,
    all_see,
    ask_workers,
    check_store,
    check_versions,
    patience,
    with_cards,
)

if TYPE_CHECKING:
    from distributed import Client, as_completed

Name = TypeVar("Name")
Value = TypeVar("Value")


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _in_order(
    submit: Callable[[Any], Any], result: Callable[[Any], Any], items: Iterable[Any], window: int
) -> Iterator[Any]:
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > window:
            yield result(pending.popleft())
    while pending:
        yield result(pending.popleft())


@dataclass(frozen=True)
class Threads:
    """`Cluster` has the same methods, which are explained here."""

    count: int = CPU_COUNT
    cards: int = 0  # the GPUs that its tasks run on

    def for_encoder(self) -> "Threads":
        """For tasks that run a sentence encoder. If the run has GPUs, each card takes one task at a time.

        That holds for `compute` and `stream`. Without a GPU nothing changes.
        """
        # Feeding a card takes Python's lock for each operation, so other busy threads would starve it.
        return Threads(1, cards=1) if owns_card() else self

    def compute(
        self, wanted: Sequence[Delayed], steps: Sequence[Delayed], tick: Callable[[], None]
    ) -> list[Any]:
        """The values of `wanted`. Calls `tick` as each of `steps` finishes."""
        keys = {step.key for step in steps}

        def after_task(key: object, *_: object) -> None:
            if key in keys:
                tick()

        parallel = self.count > 1 and len(steps) > 1
        with thread_pools().limit(limits=1, user_api="blas") if parallel else nullcontext():
            results = dask.compute(
                *wanted,
                # Given their names, an older Dask warns whenever a client exists.
                scheduler=threaded.get if parallel else local.get_sync,
                num_workers=self.count,
                optimize_graph=False,
                callbacks=[(None, None, None, after_task, None)],
            )
        return list(results)

    def stream(self, task: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]) -> Iterator[Any]:
        """`task(shared, item)` for each item, in order, with only a few items in memory at once."""
        alone = thread_pools().limit(limits=1, user_api="blas") if self.count > 1 else nullcontext()
        with alone, ThreadPoolExecutor(self.count) as pool:
            yield from _in_order(
                lambda item: pool.submit(task, shared, item), futures.Future.result, items, 2 * self.count
            )

    def spread(self, calls: Mapping[Name, Callable[[], Any]]) -> Iterator[tuple[Name, Any]]:
        """Each call's value or error, as it ends. One that fails does not stop the rest."""
        pool = ThreadPoolExecutor(self.count)
        try:
            with threadpool_limits(1):
                names = {pool.submit(_value_or_error, call): name for name, call in calls.items()}
                for future in futures.as_completed(names):
                    yield names.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def homes(self, count: int) -> list[str]:
        """A worker for each of so many calls, so that all are equally busy. Threads need none."""
        return []

    def hold(self, calls: Sequence[tuple[Any, ...]], homes: Sequence[str] = ()) -> list[Any]:
        """Starts each function on its arguments, at its home if that is there, and leaves the values there.

        The handles on them may be fetched, or be arguments of later calls, also in lists.
        """
        with ThreadPoolExecutor(self.count) as pool, thread_pools().limit(limits=1, user_api="blas"):
            return list(pool.map(lambda call: call[0](*call[1:]), calls))

    def fetch(self, handles: Sequence[Any]) -> list[Any]:
        return list(handles)

    def is_apart(self) -> bool:
        """Whether the workers may have other processors than the driver."""
        return False

    def slots(self) -> int:
        """How many tasks run at once."""
        return self.count

    def memory_per_slot(self) -> int | None:
        """The least that any worker's thread has; None where tasks share the driver's memory."""
        return None

    def check(self, store: BlockStore | None) -> None:
        """Refuses workers that lack this Python, this package's version, the store or a required GPU."""

    def sees(self, urls: Sequence[str]) -> bool:
        """Whether tasks can read these files."""
        return True


@dataclass(frozen=True)
class Cluster:
    client: "Client"
    cards: int = 0

    @property
    def _watch(self) -> Watch:
        return Watch(self.client, needs_card=self.cards > 0)

    @property
    def _needs(self) -> dict[str, int] | None:
        return {RESOURCE: 1} if self.cards else None

    def for_encoder(self) -> "Cluster":
        if (device := requested_device()) == "cpu":
            return self
        if not (owners := with_cards(self._workers())):
            if device == "cuda":
                do_without(
                    f"No worker declares a GPU. Start one for each card, with the Dask resource {RESOURCE}=1 "
                    "and its own CUDA_VISIBLE_DEVICES."
                )
            return self
        for owner, fault in ask_workers(self.client, card_fault, only=owners).items():
            if fault:
                do_without(f"On the worker {owner}: {fault}")
                return self
        return replace(self, cards=len(owners))

    def compute(
        self, wanted: Sequence[Delayed], steps: Sequence[Delayed], tick: Callable[[], None]
    ) -> list[Any]:
        from distributed import as_completed

        tasks = {task.key: task for task in (*steps, *wanted)}
        step_keys, wanted_keys = {step.key for step in steps}, {task.key for task in wanted}
        with self._watch.explained():
            started = self.client.compute([*tasks.values()], optimize_graph=False, resources=self._needs)
            futures = dict(zip(tasks, started, strict=True))
            try:
                for future in _ended(self._watch, as_completed(futures.values(), loop=self.client.loop)):
                    if future.status in ("error", "cancelled"):
                        future.result()
                    if future.key in step_keys:
                        tick()
                    if future.key not in wanted_keys:
                        futures.pop(future.key).release()
                return list(self._watch.ask("gather", [futures[task.key] for task in wanted]))
            finally:
                for future in futures.values():
                    future.release()

    def stream(self, task: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]) -> Iterator[Any]:
        with self._watch.explained():
            # As a task's result it can be made again when its worker dies; scattered, it could not.
            held = self.client.submit(_itself, shared, pure=False, resources=self._needs)
            submit = partial(self.client.submit, task, held, pure=False, resources=self._needs)
            yield from _in_order(submit, partial(self._watch.ask, "gather"), items, 2 * self.slots())

    def spread(self, calls: Mapping[Name, Callable[[], Any]]) -> Iterator[tuple[Name, Any]]:
        from distributed import KilledWorker

        suspects = {}
        for name, value in _on_workers(self._watch, self.slots, calls):
            if isinstance(value, KilledWorker):
                suspects[name] = calls[name]
            else:
                yield name, value
        # Dask blames every task on a worker that dies, so each gets another turn alone.
        for name, value in _on_workers(self._watch, lambda: 1, suspects):
            if isinstance(value, KilledWorker):
                value = ResourceError("It ended every worker that ran it, most likely for lack of memory.")
            yield name, value

    def homes(self, count: int) -> list[str]:
        threads = sorted(
            (turn, address) for address, own in self._workers().items() for turn in range(own["nthreads"])
        )
        return [address for _, address in islice(cycle(threads), count)]

    def hold(self, calls: Sequence[tuple[Any, ...]], homes: Sequence[str] = ()) -> list[Any]:
        with self._watch.explained():
            return [
                self.client.submit(*call, pure=False, workers=home, allow_other_workers=home is not None)
                for call, home in zip_longest(calls, homes)
            ]

    def fetch(self, handles: Sequence[Any]) -> list[Any]:
        return list(Watch(self.client, has_homes=True).ask("gather", list(handles)))

    def is_apart(self) -> bool:
        from distributed import LocalCluster

        return not isinstance(self.client.cluster, LocalCluster)

    def _workers(self) -> dict[str, dict[str, Any]]:
        # `scheduler_info` may answer from a cache that lists only some of them.
        return dict(self._watch.wait(lambda: self.client.scheduler.identity())["workers"])

    def slots(self) -> int:
        return self.cards or max(1, sum(worker["nthreads"] for worker in self._workers().values()))

    def memory_per_slot(self) -> int | None:
        limits = [w["memory_limit"] // w["nthreads"] for w in self._workers().values() if w["memory_limit"]]
        return min(limits, default=None)

    def check(self, store: BlockStore | None) -> None:
        patience()  # a wrong setting should not wait for a fault to show
        has_workers = bool(self._workers())
        check_versions(self.client)
        if not has_workers:
            # An adaptive cluster starts its first worker only for a task.
            self._watch.wait(
                lambda: self.client.gather(self.client.submit(int, pure=False)), for_first_worker=True
            )
            check_versions(self.client)
        if store is not None:
            check_store(self.client, store)
        if requested_device() == "cuda":
            self.for_encoder()

    def sees(self, urls: Sequence[str]) -> bool:
        return all_see(partial(ask_workers, self.client), urls)


Executor = Threads | Cluster


def _itself(value: Any) -> Any:
    return value


def _ended(watch: Watch, running: "as_completed") -> Iterator[Any]:
    while not running.is_empty():
        yield next(running) if running.has_ready() else watch.wait(partial(anext, running))


def current_executor() -> Executor:
    """The current client if there is one. Inside a worker, waiting on other workers could deadlock."""
    if "distributed" not in sys.modules:
        return Threads()
    from distributed import default_client, get_worker

    with suppress(ValueError):
        get_worker()
        return Threads(1)
    try:
        return Cluster(default_client())
    except ValueError:
        return Threads()


def _value_or_error(call: Callable[[], Value]) -> Value | Exception:
    try:
        return call()
    except Exception as error:
        # The traceback would keep the call's arrays alive.
        return error.with_traceback(None)


def _on_workers(
    watch: Watch, at_once: Callable[[], int], calls: Mapping[Name, Callable[[], Any]]
) -> Iterator[tuple[Name, Any]]:
    """Only as many as can run are submitted, since each carries its own inputs."""
    from distributed import KilledWorker, as_completed

    client = watch.client
    waiting, running = iter(calls.items()), as_completed(loop=client.loop)
    names: dict[Any, Name] = {}

    def fill() -> None:
        for name, call in islice(waiting, max(0, at_once() - len(names))):
            running.add(future := client.submit(_value_or_error, call, pure=False))
            names[future] = name

    async def value_of(future: Any) -> Any:
        try:
            return await future
        except KilledWorker as error:
            return error

    with watch.explained():
        try:
            fill()
            for future in _ended(watch, running):
                value, name = watch.wait(partial(value_of, future)), names.pop(future)
                future.release()
                fill()
                yield name, value
        finally:
            for future in names:
                future.release()
