"""From a job's files and column flags to views, a dataset and the user's answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfr_dist.data.domain import Domain
from tfr_dist.data.files import open_table
from tfr_dist.data.spelling import without
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Table
from tfr_dist.data.targets import TASKS, Classes, Targets
from tfr_dist.errors import InputError
from tfr_dist.methods.dataset import MOST_SOURCES, Dataset
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.jobs import CHOSEN_ENCODER, ReadOptions
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views import Characters, Embedding, Vectors, Words
from tfr_dist.views.base import View, bind_columns
from tfr_dist.views.defaults import holds_text, resolve_views


@dataclass(frozen=True)
class TaskFiles:
    """Sources and a target whose columns have been checked. No row has been read yet."""

    sources: Sequence[Table]
    target: Table | None
    views: Mapping[str, View]
    label: str
    target_id: str | None
    reading: ReadOptions

    @classmethod
    def open(
        cls,
        source_locations: Sequence[str],
        target_location: str | None,
        reading: ReadOptions,
        views: Mapping[str, View] | None = None,
    ) -> "TaskFiles":
        sources = [open_table(location, encoding=reading.encoding) for location in source_locations]
        if len({source.files for source in sources}) < len(sources):
            raise InputError("A source is named twice. Name each once, and the target last.")
        if len(sources) > MOST_SOURCES:
            raise InputError(
                f"The limit is {MOST_SOURCES} sources. Quote a glob, or name a folder, to read files as one."
            )
        target = None if target_location is None else open_table(target_location, encoding=reading.encoding)
        label, *_ = (source.require(reading.label or "label", "label") for source in sources)
        views = views or views_for(sources[0], reading, label)
        for table in filter(None, (*sources, target)):
            bind_columns(views, table)
        return cls(
            sources, target, views, label, target.column_for("id", reading.id) if target else None, reading
        )

    def read(self, workspace: Workspace, *, as_typed: bool = False) -> Dataset:
        """Unless `as_typed`, labels that mean the same are spelled alike."""
        parts, kind = (
            [self.read_domain(workspace, table, None) for table in self.sources],
            TASKS[self.reading.task or "classes"],
        )
        source, names = Domain.joined(parts), [table.name for table in self.sources]
        target = (
            self.read_domain(workspace, self.target, self.target_id)
            if self.target
            else source.keep(np.zeros(0, int))
        )
        labels, notes = [self._labels(part, kind) for part in parts], list[str]()
        if not as_typed:
            labels, notes = kind.reconciled(list(zip(names, labels, strict=True)))
        origins = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        data = Dataset.of(self.views, source, np.concatenate(labels), target, kind, (origins, names))
        if isinstance(data.targets, Classes) and self.reading.task is None and self.target:
            notes += data.targets.hints(in_file=not source.table.bare)
        return replace(data, notes=notes, missing=self.reading.missing_label)

    def _labels(self, source: Domain, kind: type[Targets]) -> Array:
        cells = source.labels()
        assert cells is not None
        return without(kind.from_file(cells), self.reading.missing_label)

    def read_domain(self, workspace: Workspace, table: Table, id_column: str | None) -> Domain:
        keys = bind_columns(self.views, table)
        return Domain.read(workspace, table, keys, id_column=id_column, label_column=table.find(self.label))


def views_for(source: Table, reading: ReadOptions, label: str) -> dict[str, View]:
    if reading.no_embed and reading.embed is not None:
        raise InputError("Give `embed` or `no_embed`, not both.")
    if reading.embed == CHOSEN_ENCODER:
        raise InputError(
            "Only the default method chooses an encoder, and only if nothing else says how to read the "
            "documents. Give `embed` a model's name, such as intfloat/e5-small-v2."
        )
    reserved = (*RESERVED, label, reading.id or "id")
    texts = _text_columns(source, reading, holds_text(source, reserved))
    if (reading.ngrams or reading.max_features) and not texts:
        raise InputError(f"`ngrams` and `max_features` apply to text, and {source.name} is read as numbers.")
    if reading.no_words and (reading.ngrams or (reading.max_features and not reading.chars)):
        raise InputError("`no_words` leaves nothing for `ngrams` or `max_features` to apply to.")
    views = {
        kind if len(texts) == 1 else f"{text} {kind}": view
        for text in texts
        for kind, view in _text_views(text, reading).items()
    }
    # A column may be called "embedding" too.
    views |= {
        f"{name} vectors" if name in views else name: vectors_named(source, name) for name in reading.vectors
    }
    views = resolve_views(views or None, source, reserved)
    for view in views.values():
        columns = (view.column,) if isinstance(view.column, str) else view.column or ()
        if label in map(source.find, columns):
            raise InputError(f"The column {label!r} holds the labels, so it cannot also be a feature.")
        view.identity()  # refuses, before any work, one that cannot run
    return views


def _text_columns(source: Table, reading: ReadOptions, has_text: bool) -> tuple[str, ...]:
    added = reading.chars or reading.embed is not None
    if reading.no_words and not added:
        raise InputError("`no_words` needs `chars` or `embed`. To read no text at all, use `no_text`.")
    if reading.text == () and added:
        raise InputError("`chars` and `embed` read text, so they cannot go with `no_text`. Use `no_words`.")
    if reading.text == () and not reading.vectors:
        raise InputError("`no_text` leaves nothing to read. Name the numbers with `vectors`.")
    if reading.text is not None:
        return reading.text
    return (TEXT_COLUMN,) if added or (source.find(TEXT_COLUMN) if reading.vectors else has_text) else ()


def _text_views(column: str, reading: ReadOptions) -> dict[str, View]:
    limit: dict[str, Any] = {"max_features": reading.max_features} if reading.max_features else {}
    views: dict[str, View] = (
        {} if reading.no_words else {"words": Words(column, reading.ngrams or 1, **limit)}
    )
    if reading.chars:
        views["characters"] = Characters(column, **limit)
    if reading.embed is not None:
        views["embedding"] = Embedding(reading.embed, column)
    return views


def vectors_named(table: Table, name: str) -> Vectors:
    """One column, or several with commas between them."""
    return Vectors(name if table.find(name) or "," not in name else tuple(name.split(",")))
