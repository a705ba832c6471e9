"""Wall time and peak memory of a command, from start-up to exit, with all the processes it starts."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import perf_counter, time

import psutil

SAMPLE_SECONDS = 0.1


class CommandError(Exception):
    """The measured command failed, so its time means nothing."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # Sampled resident memory: a shorter spike can be missed, and shared pages count once for each process.
    # Each sample is the time in seconds since the epoch, and the bytes.
    samples: Sequence[tuple[float, int]]

    @property
    def peak_bytes(self) -> int:
        return max((size for _, size in self.samples), default=0)

    def peak_bytes_between(self, start: float, end: float) -> int:
        """The peak within a span, or the nearest sample if the span fell between two."""
        if within := [size for moment, size in self.samples if start <= moment <= end]:
            return max(within)
        return min(self.samples, key=lambda sample: abs(sample[0] - end), default=(end, 0))[1]


def measure(command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> Measurement:
    environment = {**os.environ, **(variables or {})}
    finished = Event()
    start = perf_counter()
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
        ) as process,
        ThreadPoolExecutor(1) as sampler,
    ):
        samples = sampler.submit(_sample_resident_bytes, psutil.Process(process.pid), finished)
        try:
            output, _ = process.communicate()
            seconds = perf_counter() - start
        finally:
            finished.set()
    if process.returncode:
        raise CommandError(
            f"{' '.join(map(str, command))} exited with status {process.returncode}:\n"
            f"{output.decode(errors='replace')}"
        )
    return Measurement(seconds, samples.result())


def _sample_resident_bytes(root: psutil.Process, finished: Event) -> list[tuple[float, int]]:
    samples = []
    while not finished.wait(SAMPLE_SECONDS):
        total = 0
        # Any process may exit between being listed and being read.
        with suppress(psutil.NoSuchProcess):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
        samples.append((time(), total))
    return samples
