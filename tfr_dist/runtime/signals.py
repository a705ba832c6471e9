"""Stopping a process of our own in good order: by Ctrl-C, `kill` or `tfr cancel`."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt, even in a background process, which starts out deaf to SIGINT.

    A second Ctrl-C ends the process at once, where it would otherwise break into the tidying up.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt
        if number == signal.SIGINT:
            os._exit(1)

    before = {number: signal.signal(number, stop) for number in STOPS}
    try:
        yield
    except Exception as error:
        if received:  # an import or a library that is interrupted may raise something else
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def interrupt_this_process() -> None:
    """From any thread."""
    if sys.platform == "win32":  # there os.kill ends the process on the spot
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)
