"""Keeps an attempt's status file current, and stops the driver when asked to."""

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from tfr_dist.errors import CancelledError, explain, redact
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.status import Status, StatusFiles
from tfr_dist.runtime.progress import Progress

BEAT_SECONDS = 0.5
REMOTE_BEAT_SECONDS = 2
# A factorisation cannot be interrupted, so after this long the process simply ends.
GRACE_SECONDS = 5
LOG_LINES = 500


class Heartbeat(Progress):
    def __init__(self, job: Job, files: StatusFiles, attempt: int, listener: Progress) -> None:
        self._job, self._files, self._attempt, self._listener = job, files, attempt, listener
        self._status = Status.of_this_process()
        self._stopped, self._cancelled = threading.Event(), threading.Event()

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
            yield self
        except (KeyboardInterrupt, CancelledError):
            ending = {"state": "cancelled"}
            raise
        except BaseException as error:
            if (message := explain(error)) is None:
                self.log(traceback.format_exc())
            ending = {"state": "failed", "error": self._job.worded(message or redact(repr(error)))}
            raise
        finally:
            self._stopped.set()
            thread.join()
            self._write(**ending)

    def _write(self, **changes: Any) -> None:
        # A full disk must be reported by the work that it stops, not by its status.
        with suppress(OSError):
            status = replace(self._status, updated=time.time(), **changes)
            self._files.file(self._attempt).write_bytes(status.encode())

    def _beat(self) -> None:
        pause = BEAT_SECONDS if self._files.run.is_local else REMOTE_BEAT_SECONDS
        while not self._stopped.wait(pause):
            try:
                self._write()
                # A later attempt means that this one was taken for dead, and has lost the folder.
                signs = self._files.cancel_request(self._attempt), self._files.file(self._attempt + 1)
                if any(sign.exists() for sign in signs):
                    self._interrupt()
            except Exception:
                logging.getLogger(__name__).debug("A beat was missed", exc_info=True)

    def _heed_cancel(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError(f"The run in {self._files.run} was cancelled. To go on, pass `resume=True`.")

    def _interrupt(self) -> None:
        if self._job.from_python:  # the process is not ours to end, so the work stops at its next step
            self._cancelled.set()
            return
        os.kill(os.getpid(), signal.SIGINT)
        if not self._stopped.wait(GRACE_SECONDS):
            self._write(state="cancelled")
            os._exit(1)
