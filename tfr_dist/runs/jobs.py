"""What the user asked for, as plain values."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self


@dataclass(frozen=True)
class Reading:
    """Which columns to read and how. None means the default, which may be absent without an error."""

    text: tuple[str, ...] | None = None
    vectors: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None
    ngrams: int | None = None
    max_features: int | None = None
    encoding: str = "utf-8"
    chars: bool = False
    embed: str | None = None
    no_words: bool = False


@dataclass(frozen=True, kw_only=True)
class Job:
    runner: ClassVar[str]  # a class with prepare(job) and execute(progress), imported only when needed
    input_fields: ClassVar[tuple[str, ...]] = ()
    writes_folder: ClassVar[bool] = True

    out: str
    store: str | None = None
    keep_blocks: bool = False
    resume: bool = False

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        """The same job, with each input's location passed through `moved`."""
        given = {name: getattr(self, name) for name in self.input_fields}
        changes: dict[str, Any] = {name: moved(location) for name, location in given.items() if location}
        return replace(self, **changes)


@dataclass(frozen=True)
class FitJob(Job):
    runner = "tfr_dist.runs.fitting:FitRun"
    input_fields = ("source", "target")

    source: str
    target: str
    method: str = "tfr"
    settings: dict[str, Any] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    checked: tuple[str, ...] = ()

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        reading = self.reading
        if reading.embed and os.path.isdir(reading.embed):
            # Not copied, as every worker needs it. But the driver starts in another folder.
            reading = replace(reading, embed=os.path.abspath(reading.embed))
        return replace(super().with_inputs(moved), checked=tuple(map(moved, self.checked)), reading=reading)


@dataclass(frozen=True)
class PlanJob(FitJob):
    """A fit's dry run."""

    runner = "tfr_dist.runs.fitting:PlanRun"
    writes_folder = False


@dataclass(frozen=True)
class MKLJob(Job):
    runner = "tfr_dist.runs.training:MKLRun"
    input_fields = ("train",)

    train: str
    settings: dict[str, Any] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)


@dataclass(frozen=True)
class ApplyJob(Job):
    """`predict` or `transform`."""

    runner = "tfr_dist.runs.applying:ApplyRun"
    input_fields = ("model", "input")
    writes_folder = False

    verb: str
    model: str
    input: str
    reading: Reading = field(default_factory=Reading)
