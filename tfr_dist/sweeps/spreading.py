"""Independent calls across the workers, where one that fails does not stop the rest."""

from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from itertools import islice
from typing import Any, TypeVar

from distributed import Client, KilledWorker, as_completed
from threadpoolctl import threadpool_limits

from tfr_dist.errors import ResourceError
from tfr_dist.execution.executors import Cluster, Executor

Name = TypeVar("Name")
Value = TypeVar("Value")


def spread(
    executor: Executor, calls: Mapping[Name, Callable[[], Value]]
) -> Iterator[tuple[Name, Value | Exception]]:
    """Each call's value or error, as it ends."""
    if not isinstance(executor, Cluster):
        yield from _on_threads(executor.slots(), calls)
        return
    suspects = {}
    for name, value in _on_workers(executor.client, executor.slots, calls):
        if isinstance(value, KilledWorker):
            suspects[name] = calls[name]
        else:
            yield name, value
    # Dask blames every task on a worker that dies, so each gets another turn alone.
    for name, value in _on_workers(executor.client, lambda: 1, suspects):
        if isinstance(value, KilledWorker):
            value = ResourceError("It ended every worker that ran it, most likely for lack of memory.")
        yield name, value


def _value_or_error(call: Callable[[], Value]) -> Value | Exception:
    try:
        return call()
    except Exception as error:
        # The traceback would keep the call's arrays alive.
        return error.with_traceback(None)


def _on_threads(count: int, calls: Mapping[Name, Callable[[], Any]]) -> Iterator[tuple[Name, Any]]:
    pool = futures.ThreadPoolExecutor(count)
    try:
        with threadpool_limits(1):
            names = {pool.submit(_value_or_error, call): name for name, call in calls.items()}
            for future in futures.as_completed(names):
                yield names.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_workers(
    client: Client, at_once: Callable[[], int], calls: Mapping[Name, Callable[[], Any]]
) -> Iterator[tuple[Name, Any]]:
    """Only as many as can run are submitted, since each carries its own inputs."""
    waiting, running = iter(calls.items()), as_completed(loop=client.loop)
    names: dict[Any, Name] = {}

    def fill() -> None:
        for name, call in islice(waiting, max(0, at_once() - len(names))):
            running.add(future := client.submit(_value_or_error, call, pure=False))
            names[future] = name

    try:
        fill()
        for future in running:
            try:
                value = future.result()
            except KilledWorker as error:
                value = error
            name = names.pop(future)
            future.release()
            fill()
            yield name, value
    finally:
        for future in names:
            future.release()
