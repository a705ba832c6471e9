"""Stopping a process of our own in good order: by Ctrl-C, `kill` or `tfr cancel`."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    # Only the main thread gets signals, and may say how.
    stops = STOPS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handler(number)) for number in stops}
    try:
        yield
    finally:
        for number, own in before.items():
            signal.signal(number, own or signal.SIG_DFL)


def _note(received: list[int], number: int) -> None:
    if received and number == signal.SIGINT:
        os._exit(1)
    received.append(number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt, even in a background process, which starts out deaf to SIGINT.

    A second Ctrl-C ends the process at once, where it would otherwise break into the tidying up.
    """
    received: list[int] = []

    def stop(number: int) -> None:
        _note(received, number)
        if len(received) == 1:
            raise KeyboardInterrupt

    try:
        with _handled_by(stop):
            yield
    except Exception as error:
        if received:  # an import or a library that is interrupted may raise something else
            raise KeyboardInterrupt from error
        raise


@contextmanager
def postponing() -> Iterator[None]:
    """For a short step that cannot be undone half-way. A first signal waits for its end."""
    received: list[int] = []
    try:
        with _handled_by(partial(_note, received)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def interrupt_this_process() -> None:
    """From any thread."""
    if sys.platform == "win32":  # there os.kill ends the process on the spot
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)
