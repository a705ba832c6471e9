"""A run's status files, and the heartbeat that keeps them current.

Each attempt creates the next numbered file, which is also the folder's lock.
"""

import json
import logging
import os
import pickle
import socket
import subprocess
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psutil

from tfr_dist.errors import CancelledError, ClusterError, InputError, explain, redact
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.launcher import start_module
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import GOING_ON, Progress, listening
from tfr_dist.runtime.signals import interrupt_this_process

STATUS = "status"
SUMMARY = "summary.json"
# A driver on another host that has been silent for this long is taken for dead.
SILENCE_SECONDS = 60


T = TypeVar("T")

BEAT_SECONDS = 0.5
REMOTE_BEAT_SECONDS = 2
# A factorisation cannot be interrupted, so after this long the process simply ends.
GRACE_SECONDS = 5
# A shorter run has no long factorisation, and is spared the start of a process.
DEPUTY_SECONDS = 10
LOG_LINES = 500


def from_stored(kind: type[T], content: Mapping[str, Any]) -> T:
    """A dataclass from what another version wrote: it may lack fields, and have unknown ones."""
    return kind(**{own.name: content[own.name] for own in fields(kind) if own.name in content})  # type: ignore[arg-type]


def how_to_go_on(job: Job) -> str:
    """After a stop that was no fault of the job's."""
    if not job.writes_folder:
        return "To try again, repeat the command."
    return job.worded("The finished work is kept. To go on, repeat the command with `resume=True`.")


def message_for(job: Job, error: BaseException) -> str | None:
    """In the job's own terms. None for a bug."""
    if (message := explain(error, has_settings="resume" in job.flags)) is None:
        return None
    return (
        f"{job.worded(message)}\n{how_to_go_on(job)}"
        if isinstance(error, ClusterError)
        else job.worded(message)
    )


@cache
def process_space() -> str:
    """Where process ids mean the same. Containers and cloned hosts may share a name, and not those."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


@dataclass(frozen=True)
class Status:
    state: str = "running"  # or finished, failed, cancelled; readers also infer died
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    error: str | None = None
    notice: str | None = None  # why a running job stands still
    log: list[str] = field(default_factory=list)
    host: str = "an unknown host"
    space: str = ""
    pid: int = 0
    born: float = 0
    updated: float = 0

    @classmethod
    def of_this_process(cls) -> "Status":
        born = psutil.Process().create_time()
        return cls(
            host=socket.gethostname(), space=process_space(), pid=os.getpid(), born=born, updated=time.time()
        )

    def encode(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def is_alive(self) -> bool:
        is_here = self.host == socket.gethostname() and self.space in ("", process_space())
        if is_here and self.pid and self.born:
            if not psutil.pid_exists(self.pid):
                return False
            with suppress(psutil.Error):  # another user's may be hidden
                process = psutil.Process(self.pid)
                if process.status() == psutil.STATUS_ZOMBIE:
                    return False
                # Another time need not mean another process: it moves when the clock is set.
                if abs(process.create_time() - self.born) < 2:
                    return True
        return time.time() - self.updated < SILENCE_SECONDS


@dataclass(frozen=True)
class StatusFiles:
    run: Location

    def file(self, attempt: int) -> Location:
        return self.run / STATUS / f"{attempt}.json"

    def cancel_request(self, attempt: int) -> Location:
        return self.run / STATUS / f"{attempt}.cancel"

    def is_called_off(self, attempt: int) -> bool:
        # A later attempt means that this one was taken for dead, and has lost the folder.
        return self.cancel_request(attempt).exists() or self.file(attempt + 1).exists()

    def latest(self) -> int:
        """0 if there has been no attempt."""
        stems = (name.removesuffix(".json") for name in (self.run / STATUS).names())
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def read(self, attempt: int) -> Status:
        status = self.stored(attempt)
        if status.state != "running" or status.is_alive():
            return status
        # It may have finished between the two looks.
        if (status := self.stored(attempt)).state != "running":
            return status
        return replace(
            status,
            state="died",
            error=f"The driver (process {status.pid} on {status.host}) ended without a word. "
            "It was killed, ran out of memory or disk, or its host went down.",
        )

    def stored(self, attempt: int) -> Status:
        file = self.file(attempt)
        try:
            content = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):  # being created at this moment, or cut short. Its age tells which
            return Status(updated=file.filesystem.modified(file.path).timestamp())
        if "state" not in content and (self.run / SUMMARY).exists():
            content["state"] = "finished"
        if "updated" not in content:
            content["updated"] = file.filesystem.modified(file.path).timestamp()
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


class Heartbeat(Progress):
    def __init__(self, job: Job, files: StatusFiles, attempt: int, listener: Progress) -> None:
        self._job, self._files, self._attempt, self._listener = job, files, attempt, listener
        self._status = Status.of_this_process()
        self._stopped, self._cancelled = threading.Event(), threading.Event()
        self._deputy: subprocess.Popen[bytes] | None = None

    def begin(self, stage: str, total: int | None = None) -> None:
        self._heed_cancel()
        if stage != self._status.stage:
            self.log(stage)
        self._status = replace(self._status, stage=stage, done=0, total=total)
        self._listener.begin(stage, total)

    def advance(self) -> None:
        self._heed_cancel()
        self._status = replace(self._status, done=self._status.done + 1)
        self._listener.advance()

    def notice(self, trouble: str | None) -> None:
        self.log(trouble or GOING_ON)
        self._status = replace(self._status, notice=trouble)
        self._listener.notice(trouble)

    def tell(self, sentence: str) -> None:
        self.log(sentence)
        self._listener.tell(sentence)

    def log(self, text: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S %Z')}  {self._job.worded(redact(text))}"
        self._status = replace(self._status, log=[*self._status.log[1 - LOG_LINES :], line])

    @contextmanager
    def beating(self, then: str = "finished") -> Iterator["Heartbeat"]:
        """Records how the block ended: as `then`, if well."""
        thread = threading.Thread(target=self._beat, daemon=True)
        ending: dict[str, Any] = {"state": then}
        self._write()
        thread.start()
        try:
            with listening(self):
                yield self
        except (KeyboardInterrupt, CancelledError):
            ending = {"state": "cancelled"}
            raise
        except BaseException as error:
            if (message := message_for(self._job, error)) is None:
                self.log(traceback.format_exc())
            ending = {"state": "failed", "error": message or self._job.worded(redact(repr(error)))}
            raise
        finally:
            self._stopped.set()
            thread.join()
            self._dismiss_deputy()
            self._write(notice=None, **ending)

    def _write(self, **changes: Any) -> None:
        # A full disk must be reported by the work that it stops, not by its status.
        with suppress(OSError, InputError):
            status = replace(self._status, updated=time.time(), **changes)
            self._files.file(self._attempt).write_bytes(status.encode())

    def _beat(self) -> None:
        pause = BEAT_SECONDS if self._files.run.is_local else REMOTE_BEAT_SECONDS
        deputy_due = time.monotonic() + DEPUTY_SECONDS
        while not self._stopped.wait(pause):
            try:
                self._write()
                if self._files.is_called_off(self._attempt):
                    self._interrupt()
                if time.monotonic() >= deputy_due:
                    self._reassure_deputy()
            except Exception:
                logging.getLogger(__name__).debug("A beat was missed", exc_info=True)

    def _reassure_deputy(self) -> None:
        message = b"."
        if self._deputy is None:
            self._deputy = start_module("tfr_dist.runs.deputy", {})
            message = pickle.dumps((self._files, self._attempt, os.getpid(), not self._job.from_python))
        assert self._deputy.stdin
        self._deputy.stdin.write(message)
        self._deputy.stdin.flush()

    def _dismiss_deputy(self) -> None:
        """Before the last write, which it could otherwise undo."""
        if self._deputy:
            with suppress(subprocess.TimeoutExpired):
                self._deputy.communicate(timeout=GRACE_SECONDS)
            self._deputy.kill()

    def _heed_cancel(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError(f"The run in {self._files.run} was cancelled. To go on, pass `resume=True`.")

    def _interrupt(self) -> None:
        if self._job.from_python:  # the process is not ours to end, so the work stops at its next step
            self._cancelled.set()
            return
        interrupt_this_process()
        if not self._stopped.wait(GRACE_SECONDS):
            self._dismiss_deputy()
            self._write(state="cancelled")
            os._exit(1)
