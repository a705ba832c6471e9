"""How long-running work says where it is."""

import time
from itertools import pairwise


class Progress:
    """Says nothing. The command line and run folders subclass it."""

    def begin(self, stage: str, total: int | None = None) -> None:
        """A stage starts, and with it the one before has ended. `total` counts its steps, if known."""

    def advance(self) -> None:
        """One step of the current stage is done."""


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

    def stop(self) -> list[dict[str, object]]:
        return [
            {"stage": stage, "started": round(start, 3), "seconds": round(end - start, 3)}
            for (stage, start), (_, end) in pairwise([*self._starts, ("", time.time())])
        ]
