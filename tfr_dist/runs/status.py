"""A run's status files. Each attempt creates the next numbered one, which is also the folder's lock."""

import json
import os
import socket
import time
from dataclasses import asdict, dataclass, field, replace

import psutil

from tfr_dist.errors import InputError
from tfr_dist.storage.locations import Location

FOLDER = "status"
# A driver on another host that has been silent for this long is taken for dead.
SILENCE_SECONDS = 60


@dataclass(frozen=True)
class Status:
    state: str = "running"  # or finished, failed, cancelled; readers also infer died
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    error: str | None = None
    log: list[str] = field(default_factory=list)
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    born: float = field(default_factory=lambda: psutil.Process().create_time())
    updated: float = field(default_factory=time.time)

    def encode(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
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
        return self.run / FOLDER / f"{attempt}.json"

    def cancel_request(self, attempt: int) -> Location:
        return self.run / FOLDER / f"{attempt}.cancel"

    def latest(self) -> int:
        """0 if there has been no attempt."""
        stems = (name.removesuffix(".json") for name in (self.run / FOLDER).names())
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
            content = json.loads(file.read_bytes())
            return Status(**{name: content[name] for name in Status.__dataclass_fields__})
        except (ValueError, KeyError, TypeError):
            # Being created at this moment, or cut short by a full disk. Its age tells which.
            return Status(
                host="an unknown host", pid=0, updated=file.filesystem.modified(file.url).timestamp()
            )

    def claim(self) -> int:
        """Of two runs that start together, only one can create the next file."""
        attempt = self.latest() + 1
        taken = f"Another run is writing to {self.run}. Wait for it, or stop it with tfr cancel."
        if attempt > 1 and self.read(attempt - 1).state == "running":
            raise InputError(taken)
        if not self.file(attempt).create(Status().encode()):
            raise InputError(taken)
        return attempt
