"""How long-running work says where it is."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from itertools import pairwise
from typing import Any

Callback = Callable[[str, int, int | None], object]  # takes the stage, its steps done, and their total
FIRST_ESTIMATE_SECONDS, LATER_ESTIMATE_SECONDS = 10, 60
GOING_ON = "The cluster is at work again."


class Progress:
    """Says nothing. Displays and run folders subclass it."""

    def begin(self, stage: str, total: int | None = None) -> None:
        """A stage starts, and with it the one before has ended. `total` counts its steps, if known."""

    def advance(self) -> None:
        """One step of the current stage is done."""

    def notice(self, trouble: str | None) -> None:
        """Why the work stands still, or None once it goes on."""

    def tell(self, sentence: str) -> None:
        """What the user should know before the work goes on."""


def roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "about a minute" if minutes else "less than a minute"
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"


_listener: ContextVar[Progress] = ContextVar("listener")


@contextmanager
def listening(progress: Progress) -> Iterator[Progress]:
    """It gets what is announced in this block. Any call to a cluster may stall, also one outside a stage."""
    token = _listener.set(progress)
    try:
        yield progress
    finally:
        _listener.reset(token)


def announce(trouble: str | None) -> None:
    _listener.get(Progress()).notice(trouble)


class Stopwatch(Progress):
    """Notes when each stage ran, and passes the news on."""

    def __init__(self, listener: Progress) -> None:
        self._listener = listener
        self._starts: list[tuple[str, float]] = []

    def begin(self, stage: str, total: int | None = None) -> None:
        if not self._starts or self._starts[-1][0] != stage:
            self._starts.append((stage, time.time()))
        self._listener.begin(stage, total)

    def advance(self) -> None:
        self._listener.advance()

    def tell(self, sentence: str) -> None:
        self._listener.tell(sentence)

    def stop(self) -> list[dict[str, object]]:
        return [
            {"stage": stage, "started": round(start, 3), "seconds": round(end - start, 3)}
            for (stage, start), (_, end) in pairwise([*self._starts, ("", time.time())])
        ]


class _Terminal(Progress):
    def notice(self, trouble: str | None) -> None:
        print(trouble or GOING_ON, file=sys.stderr, flush=True)

    def tell(self, sentence: str) -> None:
        print(sentence, file=sys.stderr, flush=True)


class _Lines(_Terminal):
    """For a log file: each stage once, and now and then the time that a long one still needs."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._total: int | None = None

    def begin(self, stage: str, total: int | None = None) -> None:
        self._stage, self._done, self._total, self._began = stage, 0, total, time.monotonic()
        self._due = self._began + FIRST_ESTIMATE_SECONDS
        if stage not in self._seen:
            self._seen.add(stage)
            print(f"{stage} ...", file=sys.stderr, flush=True)

    def advance(self) -> None:
        if not self._total:
            return
        self._done += 1
        if self._done < self._total and (now := time.monotonic()) >= self._due:
            self._due = now + LATER_ESTIMATE_SECONDS
            left = timedelta(seconds=round((now - self._began) * (self._total / self._done - 1)))
            share = self._done / self._total
            print(f"{self._stage}: {share:.0%}, about {left} left", file=sys.stderr, flush=True)


class _Bar(_Terminal):
    def __init__(self, display: Any) -> None:
        self._display, self._task = display, display.add_task("Starting", total=None)

    def begin(self, stage: str, total: int | None = None) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(stage, total=total)

    def advance(self) -> None:
        self._display.advance(self._task)


class _Calls(Progress):
    def __init__(self, callback: Callback) -> None:
        self._callback = callback

    def begin(self, stage: str, total: int | None = None) -> None:
        self._stage, self._done, self._total = stage, 0, total
        self._callback(stage, 0, total)

    def advance(self) -> None:
        self._done += 1
        self._callback(self._stage, self._done, self._total)

    def tell(self, sentence: str) -> None:
        self._callback(sentence, 0, None)


@contextmanager
def showing_progress(wanted: bool | Callback = True) -> Iterator[Progress]:
    """On standard error, or to a function, or not at all."""
    if callable(wanted):
        yield _Calls(wanted)
        return
    if not (wanted and sys.stderr.isatty()):
        with listening(_Lines()) if wanted else nullcontext(Progress()) as display:
            yield display
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with (
        progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars,
        listening(_Bar(bars)) as display,
    ):
        yield display
