"""What the user asked for, as plain values."""

from dataclasses import dataclass, field
from typing import Any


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


@dataclass(frozen=True)
class FitJob:
    source: str
    target: str
    out: str
    method: str = "tfr"
    settings: dict[str, Any] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    store: str | None = None
    keep_blocks: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class ApplyJob:
    """`predict` or `transform`."""

    verb: str
    model: str
    input: str
    out: str
    reading: Reading = field(default_factory=Reading)
