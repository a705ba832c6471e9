"""What a sweep tries, as plain values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from tfr_dist.runs.jobs import Job, Reading

UNADAPTED = "none"
SOURCE_ONLY = (UNADAPTED, "mkl")
FILES = ("source", "target", "test", "validation")
# The first is the default.
CRITERIA = ("agreement", "information", "confidence", "objective")


@dataclass(frozen=True)
class Task:
    name: str
    files: dict[str, str]  # by the names in FILES
    reading: Reading
    folds: int = 0  # in place of a target


@dataclass(frozen=True)
class Candidate:
    method: str
    settings: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class Grid:
    """Every candidate is tried on every task."""

    tasks: tuple[Task, ...]
    candidates: tuple[Candidate, ...]
    criterion: str
    nearest: str | None = None  # whose rows also label the test rows, by 1-NN on the features


@dataclass(frozen=True)
class SweepJob(Job):
    runner = "tfr_dist.sweeps.sweeping:SweepRun"

    grid: Grid

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        tasks = (
            replace(task, files={role: moved(location) for role, location in task.files.items()})
            for task in self.grid.tasks
        )
        return replace(self, grid=replace(self.grid, tasks=tuple(tasks)))
