"""The one way to time a labelling: files to files, in a process of its own, and scored from what it wrote."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

import numpy as np

from pipelines.generated import Corpus
from pipelines.measure import Measurement, measure
from pipelines.plain import read_table
from pipelines.tasks import Task
from tfr_dist.views.pretrained import ENGLISH

GIBIBYTE = 2**30
TFR = (sys.executable, "-m", "tfr_dist")


class Timed(Protocol):
    @property
    def seconds(self) -> float: ...


T = TypeVar("T", bound=Timed)


def in_turns(repeats: int, *runs: Callable[[], T]) -> list[T]:
    """For each, its run of median time. They take turns, so that a change in the load falls on all."""
    turns = [[run() for run in runs] for _ in range(repeats)]
    return [sorted(own, key=lambda found: found.seconds)[repeats // 2] for own in zip(*turns, strict=True)]


@dataclass(frozen=True)
class Timing:
    measurement: Measurement
    processor_seconds: float  # of the command's own process
    accuracy: float
    summary: dict[str, Any]  # a script has none

    @property
    def seconds(self) -> float:
        return self.measurement.seconds

    @property
    def gibibytes(self) -> float:
        return self.measurement.peak_bytes / GIBIBYTE

    @property
    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.gibibytes:.2f}", f"{self.accuracy:.1f}"]

    @property
    def stages(self) -> dict[str, tuple[float, float]]:
        """The seconds and the peak GiB of each. A stage that recurs counts as one."""
        costs: dict[str, tuple[float, float]] = {}
        for stage in self.summary.get("stages", ()):
            peak = self.measurement.peak_bytes_between(stage["started"], stage["started"] + stage["seconds"])
            seconds, gibibytes = costs.get(stage["stage"], (0, 0))
            costs[stage["stage"]] = seconds + stage["seconds"], max(gibibytes, peak / GIBIBYTE)
        return costs


@dataclass(frozen=True)
class Job:
    files: Sequence[Path]
    truth: np.ndarray
    scored: Callable[[np.ndarray], np.ndarray]  # of the target's rows, those that count
    is_text: bool = True

    def script(self, name: str) -> Timing:
        """`name` is a module of `pipelines`."""
        with TemporaryDirectory(prefix="tfr-timing-") as scratch:
            out = Path(scratch, "predictions.csv")
            return self._run([sys.executable, "-m", f"pipelines.{name}", *self.files, "--out", out], out, {})

    def fit(self, *flags: str) -> Timing:
        with TemporaryDirectory(prefix="tfr-timing-") as scratch:
            return self.fit_into(Path(scratch), *flags)

    def fit_into(self, folder: Path, *flags: str) -> Timing:
        """Leaves `folder`/run. The machine has run the encoder before, but not on these documents."""
        variables = {"TFR_CACHE": str(folder / "cache")}
        if "--quality" in flags:
            measure([*TFR, "fit", *self.files, "--dry-run", *flags], variables)
        elif self.is_text and "--no-embed" not in flags:
            load = f"from tfr_dist.views import Embedding; Embedding({ENGLISH!r}, backend='bert').identity()"
            measure([sys.executable, "-c", load], variables | {"TFR_DEVICE": "cpu"})  # builds its graph
        command: list[str | Path] = [*TFR, "fit", *self.files, "--out", folder / "run", *flags]
        return self._run(command, folder / "run/predictions.csv", variables)

    def _run(self, command: Sequence[str | Path], predictions: Path, variables: dict[str, str]) -> Timing:
        before = sum(os.times()[2:4])
        measurement = measure(command, variables)
        spent, summary = sum(os.times()[2:4]) - before, predictions.with_name("summary.json")
        is_right = read_table(predictions)["prediction"].to_numpy() == self.truth.astype(str)
        details = json.loads(summary.read_bytes()) if summary.exists() else {}
        return Timing(measurement, spent, 100 * self.scored(is_right).mean(), details)

    def against(self, script: str, repeats: int, *flags: str) -> list[Timing]:
        """The script's timing, and then the fit's."""
        return in_turns(repeats, partial(self.script, script), partial(self.fit, *flags))


@contextmanager
def written(task: Task) -> Iterator[Job]:
    with TemporaryDirectory(prefix="tfr-corpus-") as folder:
        yield Job(task.write(Path(folder)), task.target_labels, task.scored, task.is_text)


@contextmanager
def corpus_job(write: Callable[[Path], Corpus]) -> Iterator[Job]:
    with TemporaryDirectory(prefix="tfr-corpus-") as folder:
        corpus = write(Path(folder))
        yield Job((corpus.source, corpus.target), corpus.target_labels, np.asarray)
