"""What the user asked for, as plain values that are quick to import."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

# How a message names an argument: `store`, or with a value, `form='landmarks'`.
_ARGUMENT = re.compile(r"`(\w+)(?:=True|='([^'`]+)')?`")
CHOSEN_ENCODER = "auto"  # --embed without a name
OUT_FORMATS = ("csv", "xlsx", "parquet", "jsonl")
COLUMN_TYPES = ("text", "vectors", "category", "number")
PARSING = ("separator", "quoting", "header", "header_row", "data_row", "sheet")
_VIEW_OPTIONS = (
    *COLUMN_TYPES,
    "ngrams",
    "max_features",
    "chars",
    "embed",
    "no_words",
    "no_embed",
    "prompt",
    "max_tokens",
)


@dataclass(frozen=True)
class ReadOptions:
    """Which columns to read and how. None means the default, which may be absent without an error."""

    text: tuple[str, ...] | None = None
    vectors: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None
    ngrams: int | None = None
    max_features: int | None = None
    encoding: str = "utf-8"
    chars: bool = False
    embed: str | None = None
    prompt: str | None = None
    max_tokens: int | None = None
    no_words: bool = False
    no_embed: bool = False
    task: str | None = None  # classes, unless the labels call for a question
    missing_label: tuple[str, ...] = ()
    separator: str | None = None
    quoting: str | None = None
    header: bool | None = None
    header_row: int | None = None
    data_row: int | None = None
    sheet: str | None = None
    source_encoding: str | None = None
    target_text: tuple[str, ...] = ()
    target_vectors: tuple[str, ...] = ()
    target_category: tuple[str, ...] = ()
    target_number: tuple[str, ...] = ()
    target_label: str | None = None
    target_id: str | None = None
    target_encoding: str | None = None
    target_separator: str | None = None
    target_quoting: str | None = None
    target_header: bool | None = None
    target_header_row: int | None = None
    target_data_row: int | None = None
    target_sheet: str | None = None

    def stored(self) -> dict[str, Any]:
        """What a model remembers: the options that were given, but for those that its views hold."""
        given = {
            own.name: getattr(self, own.name)
            for own in fields(self)
            if getattr(self, own.name) != own.default
        }
        return {name: value for name, value in given.items() if name not in _VIEW_OPTIONS}

    @classmethod
    def recalled(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{own.name: stored[own.name] for own in fields(cls) if own.name in stored})

    def for_one_file(self) -> Self:
        """Without a source, the options for either file are for the target."""
        own = {
            name.removeprefix("target_"): value
            for name, value in vars(self).items()
            if name.startswith("target_")
        }
        given = {name: value for name, value in own.items() if value not in (None, ())}
        lent = {f"target_{name}": getattr(self, name) for name in (*PARSING, "label") if name not in given}
        return replace(self, **given, **lent, source_encoding=None)

    def with_target(self, given: "ReadOptions") -> Self:
        """For another target, which these options for one file describe where it differs."""
        names = (*COLUMN_TYPES, *PARSING, "label", "id", "encoding")
        own = {
            f"target_{name}": getattr(given, name)
            for name in names
            if getattr(given, name) != getattr(ReadOptions, name)
        }
        return replace(self, **own, missing_label=(*self.missing_label, *given.missing_label))

    def columns(self, prefix: str = "") -> dict[str, tuple[str, ...]]:
        """Those that were named, by their type."""
        return {kind: getattr(self, prefix + kind) or () for kind in COLUMN_TYPES}

    @property
    def names_views(self) -> bool:
        """If not, the default method chooses how to read the documents. Other columns add to that."""
        named = self.ngrams, self.max_features, self.chars, self.no_words
        return any(named) or self.embed not in (None, CHOSEN_ENCODER)

    @property
    def embed_setting(self) -> bool | None:
        """What `no_embed` or a bare `embed` asks of chosen views, as TFR takes it."""
        is_asked = not self.names_views and self.no_embed != (self.embed is not None)
        return not self.no_embed if is_asked else None

    def anchored(self) -> Self:
        """For a driver that starts in another folder. The model is not copied, as every worker needs it."""
        return (
            replace(self, embed=os.path.abspath(self.embed))
            if self.embed and os.path.isdir(self.embed)
            else self
        )


def _flags(*names: str) -> dict[str, str]:
    return {name: f"--{name.replace('_', '-')}" for name in names}


RUN_FLAGS = _flags("out", "store", "resume", "device")
_OF_TWO_FILES = [
    own.name for own in fields(ReadOptions) if own.name.startswith(("target_", "source_", "task"))
]
READ_FLAGS = _flags(
    "no_text", "no_header", *(own.name for own in fields(ReadOptions) if own.name not in _OF_TWO_FILES)
)
MKL_FLAGS = RUN_FLAGS | READ_FLAGS | _flags("memory", "solver")
FIT_FLAGS = MKL_FLAGS | _flags(*_OF_TWO_FILES, "target_no_header", "out_format", "keep_columns")
FIT_FLAGS |= _flags(
    "target_prior", "checked", "form", "block_rows", "adaptation", "precision", "quality", "question"
)
FIT_FLAGS |= _flags("fit_rows", "token_budget", "classes", "opinions", "other", "map", "drop")
FIT_FLAGS |= {"n_landmarks": "--landmarks", "new_classes": "--new-class", "to_check_": "to_check.csv"}
# A message about the source must not send the user to a flag that would garble the target.
FIT_FLAGS["encoding"] = "--source-encoding"
NEXT_FLAGS = FIT_FLAGS | READ_FLAGS | {f"target_{name}": flag for name, flag in READ_FLAGS.items()}


@dataclass(frozen=True, kw_only=True)
class Job:
    out: str
    store: str | None = None
    keep_blocks: bool = False
    resume: bool = False
    device: str | None = None  # or else the one that the process has chosen
    from_python: bool = False  # and so in a process that is the caller's

    @property
    def writes_folder(self) -> bool:
        return True

    @property
    def flags(self) -> Mapping[str, str]:
        """By its name in Python, how the command spells an argument."""
        return RUN_FLAGS

    def worded(self, message: str) -> str:
        """For whoever started the job."""

        def flag(found: re.Match[str]) -> str:
            return f"{self.flags[found[1]]} {found[2] or ''}".strip() if found[1] in self.flags else found[0]

        return (
            message
            if self.from_python
            else _ARGUMENT.sub(flag, message.replace("`embed=False`", "`no_embed`"))
        )

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        """The same job, with each input's location passed through `moved`."""
        raise NotImplementedError


@dataclass(frozen=True)
class FitJob(Job):
    """`tfr fit`, or without a target `tfr mkl`."""

    source: str | None
    target: str | None
    method: str = "tfr"
    settings: dict[str, Any] = field(default_factory=dict)
    reading: ReadOptions = field(default_factory=ReadOptions)
    checked: tuple[str, ...] = ()
    dry_run: bool = False
    precision: float | None = None
    more_sources: tuple[str, ...] = ()
    new_classes: tuple[str, ...] = ()
    keep_columns: bool = False
    out_format: str = "csv"
    classes: str | None = None
    opinions: tuple[str, ...] = ()
    other: str | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    previous: str | None = None  # the run that `tfr next` follows

    @property
    def sources(self) -> list[str]:
        return [] if self.source is None else [self.source, *self.more_sources]

    @property
    def writes_folder(self) -> bool:
        return not self.dry_run

    @property
    def flags(self) -> Mapping[str, str]:
        return MKL_FLAGS if self.target is None else NEXT_FLAGS if self.previous else FIT_FLAGS

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        source, target, checked = (
            self.source and moved(self.source),
            self.target and moved(self.target),
            map(moved, self.checked),
        )
        return replace(
            self,
            source=source,
            more_sources=tuple(map(moved, self.more_sources)),
            target=target,
            checked=tuple(checked),
            classes=self.classes and moved(self.classes),
            opinions=tuple(map(moved, self.opinions)),
            reading=self.reading.anchored(),
        )


@dataclass(frozen=True)
class ApplyJob(Job):
    """`predict` or `transform`."""

    writes_folder = False
    flags = RUN_FLAGS | READ_FLAGS

    verb: str
    model: str
    input: str
    reading: ReadOptions = field(default_factory=ReadOptions)
    keep_columns: bool = False

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        return replace(self, model=moved(self.model), input=moved(self.input))


@dataclass(frozen=True)
class ReviewJob(Job):
    """A command on a finished run. It needs no cluster, so only its wording is used."""

    flags = _flags("out", "source", "target", "id", "precision", "rows", "seed", "port", "out_format")
    flags |= _flags("opinions", "endpoint", "model", "classes", "map", "embed", "withdraw")
    flags |= {"new_classes": "--new-class", "person": "--as"}
