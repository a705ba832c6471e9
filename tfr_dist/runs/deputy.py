"""A process that keeps a run's status current while the driver's own heartbeat cannot.

That is a thread, and stands still whenever a library keeps Python's lock, as much of SciPy's LAPACK does.
The run would be taken for dead, and would not heed `tfr cancel`.
"""

import pickle
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import psutil

from tfr_dist.runs.status import StatusFiles

STALL_SECONDS = 5


def main() -> None:
    """The driver sends its orders, and then a byte with each beat. The pipe closes when it ends."""
    files, attempt, pid, may_end_it = pickle.load(sys.stdin.buffer)
    driver, heard, closed = psutil.Process(pid), threading.Event(), threading.Event()

    def listen() -> None:
        while sys.stdin.buffer.read(1):
            heard.set()
        closed.set()
        heard.set()

    threading.Thread(target=listen, daemon=True).start()
    while not closed.is_set():
        if heard.wait(STALL_SECONDS):
            heard.clear()
            continue
        with suppress(Exception):  # each remote file system has errors of its own
            _stand_in(files, attempt, driver if may_end_it else None)


def _stand_in(files: StatusFiles, attempt: int, driver: psutil.Process | None) -> None:
    status = files.stored(attempt)
    changes: dict[str, Any] = {"updated": time.time()}
    if driver and files.is_called_off(attempt):
        changes["state"] = "cancelled"
    try:
        files.file(attempt).write_bytes(replace(status, **changes).encode())
    finally:
        if driver and "state" in changes:
            driver.kill()


if __name__ == "__main__":
    main()
