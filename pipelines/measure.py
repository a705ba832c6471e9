"""Wall time and peak memory of a command, from start-up to exit, with all the processes it starts."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import perf_counter

import psutil

SAMPLE_SECONDS = 0.05


class CommandError(Exception):
    """The measured command failed, so its time means nothing."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # Sampled resident memory: a shorter spike can be missed, and shared pages count once for each process.
    peak_bytes: int


def measure(command: Sequence[str | Path]) -> Measurement:
    finished = Event()
    start = perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
        ThreadPoolExecutor(1) as sampler,
    ):
        peak = sampler.submit(_peak_resident_bytes, psutil.Process(process.pid), finished)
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
    return Measurement(seconds, peak.result())


def _peak_resident_bytes(root: psutil.Process, finished: Event) -> int:
    peak = 0
    while not finished.wait(SAMPLE_SECONDS):
        total = 0
        # Any process may exit between being listed and being read.
        with suppress(psutil.NoSuchProcess):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
        peak = max(peak, total)
    return peak
