"""A run's status files. Each attempt creates the next numbered one, which is also the folder's lock."""

import json
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, TypeVar

import psutil

from tfr_dist.errors import InputError
from tfr_dist.runtime.paths import Location

STATUS = "status"
SUMMARY = "summary.json"
# A driver on another host that has been silent for this long is taken for dead.
SILENCE_SECONDS = 60


T = TypeVar("T")


def from_stored(kind: type[T], content: Mapping[str, Any]) -> T:
    """A dataclass from what another version wrote: it may lack fields, and have unknown ones."""
    return kind(**{own.name: content[own.name] for own in fields(kind) if own.name in content})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Status:
    state: str = "running"  # or finished, failed, cancelled; readers also infer died
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    error: str | None = None
    log: list[str] = field(default_factory=list)
    host: str = "an unknown host"
    pid: int = 0
    born: float = 0
    updated: float = 0

    @classmethod
    def of_this_process(cls) -> "Status":
        born = psutil.Process().create_time()
        return cls(host=socket.gethostname(), pid=os.getpid(), born=born, updated=time.time())

    def encode(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def is_alive(self) -> bool:
        if self.host != socket.gethostname() or not (self.pid and self.born):
            return time.time() - self.updated < SILENCE_SECONDS
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - self.born) < 2
        except psutil.NoSuchProcess:
            return False


@dataclass(frozen=True)
class StatusFiles:
    run: Location

    def file(self, attempt: int) -> Location:
        return self.run / STATUS / f"{attempt}.json"

    def cancel_request(self, attempt: int) -> Location:
        return self.run / STATUS / f"{attempt}.cancel"

    def latest(self) -> int:
        """0 if there has been no attempt."""
        stems = (name.removesuffix(".json") for name in (self.run / STATUS).names())
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def read(self, attempt: int) -> Status:
        status = self._stored(attempt)
        if status.state != "running" or status.is_alive():
            return status
        # It may have finished between the two looks.
        if (status := self._stored(attempt)).state != "running":
            return status
        return replace(
            status,
            state="died",
            error=f"The driver (process {status.pid} on {status.host}) ended without a word. "
            "It was killed, ran out of memory or disk, or its host went down.",
        )

    def _stored(self, attempt: int) -> Status:
        file = self.file(attempt)
        try:
            content = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):  # being created at this moment, or cut short. Its age tells which
            return Status(updated=file.filesystem.modified(file.url).timestamp())
        if "state" not in content and (self.run / SUMMARY).exists():
            content["state"] = "finished"
        if "updated" not in content:
            content["updated"] = file.filesystem.modified(file.url).timestamp()
        return from_stored(Status, content)

    def claim(self) -> int:
        """Of two runs that start together, only one can create the next file."""
        attempt = self.latest() + 1
        taken = f"Another run is writing to {self.run}. Wait for it, or stop it with tfr cancel."
        if attempt > 1 and self.read(attempt - 1).state == "running":
            raise InputError(taken)
        if not self.file(attempt).create(Status.of_this_process().encode()):
            raise InputError(taken)
        return attempt
