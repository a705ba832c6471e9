"""The one way to run a pass over blocks: build them, map over them, or reduce them as a tree."""

import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import psutil
from dask.delayed import Delayed, delayed
from dask.utils import parse_bytes

from tfr_dist.errors import InputError
from tfr_dist.runtime.executors import Executor, Threads, current_executor
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.records import Record, digest
from tfr_dist.runtime.store import BlockCache, BlockStore, DamagedBlockError

T = TypeVar("T")
FAN_IN = 4
MAX_REPAIRS = 3
THREAD_CACHE_BYTES = 2**28


@dataclass(frozen=True)
class BlockSpec:
    """How to make the block `name`: `make(store, *inputs)` returns it, and itself writes any `extras`."""

    name: str
    make: Callable[..., Record]
    inputs: tuple[Any, ...] = ()  # these may be Dask values
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workspace:
    """Tasks are called as `task(store)`. They may run twice, so they must not change their inputs.

    The workspace remembers how each block was made. When a task meets a damaged one, it makes that again.
    """

    store: BlockStore
    executor: Executor
    progress: Progress = field(default_factory=Progress)
    built: dict[str, tuple["Workspace", Sequence[BlockSpec]]] = field(default_factory=dict)
    checkpoints: bool = False  # whether the driver's own results are kept too, for a resumed run

    @classmethod
    def on(cls, store: BlockStore, progress: Progress | None = None) -> "Workspace":
        """With the current client, once its workers are found fit, or else with threads."""
        executor, progress = current_executor(), progress or Progress()
        if not isinstance(executor, Threads):
            progress.begin("Waiting for workers")
        executor.check(store)
        return cls(store, executor, progress)

    def keep(self, name: str, content: Any) -> None:
        if self.checkpoints:
            self.store.write(name, {"json": np.frombuffer(json.dumps(content).encode(), np.uint8)})

    def recall(self, name: str) -> Any:
        with suppress(DamagedBlockError):
            if self.checkpoints and self.store.has(name):
                return json.loads(self.store.read(name)["json"].tobytes())
        return None

    def on_driver(self, cache_bytes: int = 0) -> "Workspace":
        """The same blocks, worked on by this process's threads, which may keep some in memory."""
        threads = self.executor if isinstance(self.executor, Threads) else Threads()
        cache = BlockCache(cache_bytes) if cache_bytes else self.store.cache
        return replace(self, store=replace(self.store, cache=cache), executor=threads)

    def for_encoder(self) -> "Workspace":
        """The same blocks, for tasks that run a sentence encoder: they go to the GPUs, if the run has any."""
        return replace(self, executor=self.executor.for_encoder())

    def cached(self) -> "Workspace":
        """Threads share this process's memory, so they need not read a small problem's blocks twice."""
        return self.on_driver(THREAD_CACHE_BYTES) if isinstance(self.executor, Threads) else self

    def build(
        self, stage: str | None, jobs: Sequence[BlockSpec], returns: Sequence[str] = ()
    ) -> list[Record]:
        """Makes the blocks that the store lacks, and gives back the arrays `returns` of each."""
        results = self.repairing(partial(self._ensure, stage, jobs, returns, verify=False))
        if jobs:
            self.built.setdefault(
                _name_of(jobs), (replace(self, store=replace(self.store, cache=None)), jobs)
            )
        return results

    @contextmanager
    def transient(self, folder: str, jobs: Sequence[BlockSpec]) -> Iterator[None]:
        """Blocks under `folder` that last for one pass."""
        self.build(None, jobs)
        try:
            yield
        finally:
            del self.built[_name_of(jobs)]
            (self.store.location / folder).remove()

    def map(self, stage: str | None, tasks: Sequence[Callable[..., T]], *shared: Any) -> list[T]:
        """Every task also gets `shared`, which is sent only once."""

        def attempt() -> list[T]:
            steps = self._delay(tasks, shared)
            return self._compute(stage, steps, steps)

        return self.repairing(attempt)

    def map_over(self, stage: str | None, task: Callable[..., T], inputs: Sequence[Any]) -> list[T]:
        """`task(store, value)` for each of `inputs`, which may be Dask values."""
        steps = [as_task(partial(task, self.store), value) for value in inputs]
        return self._compute(stage, steps, steps)

    def reduce(self, stage: str | None, tasks: Sequence[Callable[..., T]], merge: Callable[[Any], Any]) -> T:
        """The tree has a fixed shape, so sums come out the same on any number of workers."""

        def attempt() -> T:
            level = steps = self._delay(tasks, ())
            while len(level) > 1:
                level = [
                    delayed(merge, pure=False)(level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)
                ]
            return self._compute(stage, level, steps)[0]

        return self.repairing(attempt)

    def _delay(self, tasks: Sequence[Callable[..., Any]], shared: Sequence[Any]) -> list[Delayed]:
        inputs = [as_delayed(value) for value in shared]
        return [as_task(partial(task, self.store), *inputs) for task in tasks]

    def _compute(self, stage: str | None, wanted: list[Delayed], steps: list[Delayed]) -> list[Any]:
        progress = self.progress if stage else Progress()
        progress.begin(stage or "", len(steps))
        return self.executor.compute(wanted, steps, progress.advance)

    def _ensure(
        self, stage: str | None, jobs: Sequence[BlockSpec], returns: Sequence[str], verify: bool
    ) -> list[Record]:
        steps = [
            as_task(partial(_ensure_block, self.store, replace(job, inputs=()), returns, verify), *job.inputs)
            for job in jobs
        ]
        return self._compute(stage, steps, steps)

    def repairing(self, attempt: Callable[[], T]) -> T:
        """If the attempt meets a damaged block, that is made again, and so is the attempt."""
        for _ in range(MAX_REPAIRS):
            try:
                return attempt()
            except DamagedBlockError:
                # In the order of building, so that each block finds its own inputs whole.
                for workspace, jobs in list(self.built.values()):
                    workspace._ensure("Repairing damaged blocks", jobs, (), verify=True)
        return attempt()


def _name_of(jobs: Sequence[BlockSpec]) -> str:
    return digest([job.name for job in jobs])


def as_delayed(value: Any) -> Delayed:
    """A name of our own spares Dask from hashing or searching the value."""
    return (
        value
        if isinstance(value, Delayed)
        else delayed(value, name=f"input-{uuid.uuid4().hex}", traverse=False)
    )


def as_task(function: Callable[..., Any], *inputs: Any) -> Delayed:
    return delayed(function, name="tfr", pure=False)(
        *map(as_delayed, inputs), dask_key_name=f"tfr-{uuid.uuid4().hex}"
    )


def _ensure_block(
    store: BlockStore, job: BlockSpec, returns: Sequence[str], verify: bool, *inputs: Any
) -> Record:
    if store.has(job.name):
        try:
            for name in (job.name, *job.extras) if verify else ():
                store.read(name)
            return store.read(job.name, returns) if returns else {}
        except DamagedBlockError:
            pass
    record = job.make(store, *inputs)
    store.write(job.name, record)
    return {key: record[key] for key in returns}


@contextmanager
def open_workspace(
    store: "str | os.PathLike[str] | None", progress: Progress | None = None
) -> Iterator[Workspace]:
    """On the current client or on threads. A store that the caller names is kept; a temporary one is not."""
    temporary = partial(tempfile.TemporaryDirectory, prefix="tfr-", ignore_cleanup_errors=True)
    with temporary() if store is None else nullcontext(store) as folder:
        yield Workspace.on(BlockStore.create(Location.of(folder)), progress).cached()


@dataclass(frozen=True)
class Resources:
    driver_memory: int
    worker_memory: int  # for each task
    disk: int | None
    cluster_memory: int = 0  # of all the workers, if they are apart from the driver

    @classmethod
    def of(cls, workspace: Workspace) -> "Resources":
        free, executor = free_memory(), workspace.executor
        per_task = executor.memory_per_slot() or free // executor.slots()
        apart = per_task * executor.slots() * executor.is_apart()
        return cls(free, per_task, workspace.store.location.free_bytes(), apart)

    def within(self, memory: int | str | None) -> "Resources":
        limit = memory_bytes(memory)
        return self if limit is None else replace(self, driver_memory=min(limit, self.driver_memory))


def free_memory() -> int:
    from distributed.system import MEMORY_LIMIT  # heeds a container's limit

    return int(min(psutil.virtual_memory().available, MEMORY_LIMIT))


def memory_bytes(setting: int | str | None) -> int | None:
    try:
        return None if setting is None else parse_bytes(setting)
    except (ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"memory must be a size such as 8GiB, not {setting!r}.") from error
