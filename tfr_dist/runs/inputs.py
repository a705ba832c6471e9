"""From a job's files and column flags to views, a dataset and the user's answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data import annotators, totals
from tfr_dist.data.domain import Domain
from tfr_dist.data.files.file import Parsing
from tfr_dist.data.files.open import open_table
from tfr_dist.data.files.tools import VERDICT
from tfr_dist.data.identity import BLANK
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, UNREAD, Key, Request, Table, label_parts, request_for
from tfr_dist.errors import InputError
from tfr_dist.labels import TASKS
from tfr_dist.labels.base import Targets
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import without
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import MOST_SOURCES, Dataset
from tfr_dist.problem.descriptions import assembled
from tfr_dist.problem.views import has_documents, holds_text, resolve_views, usual_text_column
from tfr_dist.runs.jobs import CHOSEN_ENCODER, PARSING, ReadOptions
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views import Characters, Embedding, Vectors, Words
from tfr_dist.views.base import View, bind_columns, columns_of, named_apart, suited, text_columns
from tfr_dist.views.columns import column_views


def open_input(
    location: str, reading: ReadOptions, prefix: str = "", *, also: Sequence[str] = (), labelled: bool = False
) -> Table:
    """By the options with this prefix. `also` are further columns to look for."""
    given = {name: getattr(reading, prefix + name) for name in PARSING}
    encoding = (reading.target_encoding if prefix else reading.source_encoding) or reading.encoding
    texts, label = (
        (reading.target_text or reading.text, reading.target_label)
        if prefix
        else (reading.text, reading.label)
    )
    named = tuple(dict.fromkeys(filter(None, (*(texts or ()), label, *label_parts(label or ""), *also))))
    given |= {"encoding": encoding, "task": reading.task or "classes"}
    parsing = Parsing(**given, named=named, label_optional=not labelled, prefix=prefix)
    table = open_table(location, parsing)
    if prefix and table.bare and reading.target_text and table.find(reading.target_text[0]) is None:
        raise InputError(
            f"{table.name} has no columns, so leave out `target_text`, or give `target_separator`."
        )
    return table


def open_target(location: str, reading: ReadOptions, views: Mapping[str, View]) -> Table:
    """It answers to the source's names for its columns. It is parsed like the source only if it must be."""
    own = {name: getattr(reading, f"target_{name}") for name in PARSING}
    lent = {f"target_{name}": getattr(reading, name) for name in PARSING if own[name] is None}
    try:
        table = _as_target(open_input(location, reading, "target_"), reading, views)
        if lent.get("target_header") is not False or has_known_header(table, reading):
            return table
        return _as_target(
            open_input(location, replace(reading, target_header=False), "target_"), reading, views
        )
    except InputError:
        if any(value is not None for value in lent.values()):
            with suppress(InputError):
                return _as_target(open_input(location, replace(reading, **lent), "target_"), reading, views)
        raise


def has_known_header(table: Table, reading: ReadOptions) -> bool:
    """Beside a source without one, a header must have a usual name, or one that was given."""
    given = [*reading.target_text, reading.target_id, reading.target_label]
    names = {name.strip().casefold() for name in (TEXT_COLUMN, *RESERVED, *filter(None, given))}
    return table.bare or any(column.strip().casefold() in names for column in table.columns)


def _as_target(table: Table, reading: ReadOptions, views: Mapping[str, View]) -> Table:
    table = _renamed(table, views, reading.columns("target_"))
    named = reading.label, reading.id, reading.target_label, reading.target_id
    table = suited(views, table, (*RESERVED, *filter(None, named)))
    bind_columns(views, table)
    return table


def _renamed(table: Table, views: Mapping[str, View], named: Mapping[str, Sequence[str]]) -> Table:
    """The views' columns stand for those that the user has named in this table."""
    for name, view in views_on(table, views, named).items():
        old, new = (columns_of({name: own}) for own in (views[name], view))
        if len(old) != len(new):
            raise InputError(f"`target_vectors` must name as many columns as the source has, {len(old)}.")
        table = table.aliased({one: other for one, other in zip(old, new, strict=True) if one != other})
    return table


def views_on(table: Table, views: Mapping[str, View], named: Mapping[str, Sequence[str]]) -> dict[str, View]:
    """The views, on these columns of the table instead of their own. `named` is by the columns' type."""
    moved = dict(views)
    for option, names in named.items():
        if not (
            given := [vectors_named(table, name).column if option == "vectors" else name for name in names]
        ):
            continue
        own = {name: view for name, view in views.items() if view.reads == option}
        columns = list(dict.fromkeys(view.column for view in own.values()))
        if len(given) != len(columns):
            raise InputError(
                f"This model takes `{table.prefix}{option}` {len(columns)} times, not {len(given)}."
            )
        moved |= {name: replace(view, column=given[columns.index(view.column)]) for name, view in own.items()}  # type: ignore[type-var]
    return moved


def _usual_label(source: Table, reading: ReadOptions) -> str:
    """Without a header, it is the one column beside the documents."""
    taken = [*(reading.text or [source.only_text_column()]), reading.id]
    others = [name for name in source.columns if name not in taken]
    return others[0] if reading.header is False and len(others) == 1 < len(source.columns) else "label"


@dataclass(frozen=True)
class TaskFiles:
    """Sources and a target whose columns have been checked. No row has been read yet."""

    sources: Sequence[Table]
    target: Table | None
    views: Mapping[str, View]
    label: str
    target_id: str | None
    reading: ReadOptions
    scheme: Scheme = field(default_factory=Scheme)
    is_renamed: bool = False  # the sources' labels are as the scheme leaves them

    @classmethod
    def open(
        cls,
        source_locations: Sequence[str | Table],
        target_location: str | None,
        reading: ReadOptions,
        views: Mapping[str, View] | None = None,
    ) -> "TaskFiles":
        if len(source_locations) > MOST_SOURCES:
            raise InputError(
                f"The limit is {MOST_SOURCES} sources. Quote a glob, or name a folder, to read files as one."
            )
        sources = [
            open_input(own, reading, labelled=True) if isinstance(own, str) else own
            for own in source_locations
        ]
        if len({source.files for source in sources}) < len(sources):
            raise InputError("A source is named twice. Name each once, and the target last.")
        if sources:
            first, *others = sources
            label = reading.label or _usual_label(first, reading)
            for source in sources:
                source.require(label, "label")
        else:
            reading = reading.for_one_file()
            first, others, label = open_input(str(target_location), reading), [], reading.label or "label"
        reserved = (*RESERVED, label, reading.id or "id", *reading.category, *reading.number)
        views = views or views_for(first, reading, label)
        if reading.text is None and text_columns(views):
            first = first.with_documents(TEXT_COLUMN, reserved)
        sources = [first, *(suited(views, source, reserved) for source in others)][: len(sources)]
        for source in sources:
            bind_columns(views, source)
        if target_location is None:
            return cls(sources, None, views, label, None, reading)
        target = open_target(target_location, reading, views)
        if reading.target_label:
            target.require(reading.target_label, "label")
        if reading.id and not reading.target_id and first.find(reading.id) and not target.find(reading.id):
            remark = (
                f"{target.name} has no column {reading.id!r}, so its ids are its own 'id' or else positions."
            )
            target, reading = replace(target, remarks=(*target.remarks, remark)), replace(reading, id=None)
        return cls(
            sources, target, views, label, target.column_for("id", reading.target_id or reading.id), reading
        )

    def read(self, workspace: Workspace, *, as_typed: bool = False) -> Dataset:
        """Unless `as_typed`, labels that mean the same are spelled alike."""
        parts = [self.read_domain(workspace, table, self._source_id(table)) for table in self.sources]
        kind, names = TASKS[self.reading.task or "classes"], [table.name for table in self.sources]
        target = (
            self.read_domain(workspace, self.target, self.target_id)
            if self.target
            else parts[0].keep(np.zeros(0, int))
        )
        found = [self._labelled(workspace, part, kind) for part in parts]
        parts, labels = [own[0] for own in found], [own[1] for own in found]
        source, notes = Domain.joined(parts) if parts else None, [note for own in found for note in own[2]]
        if not as_typed:
            labels, respelled = kind.reconciled(list(zip(names, labels, strict=True)))
            notes += respelled
        origins = np.repeat(np.arange(len(parts)), np.array([*map(len, parts)], int))
        joined = np.concatenate(labels or [np.zeros(0, object)])
        scheme = self.scheme.applied() if self.is_renamed else self.scheme
        data = assembled(workspace, self.views, source, joined, target, kind, (origins, names), scheme)
        if self.reading.task is None and self.target and source:
            notes += data.targets.hints(in_file=not source.table.bare)
        scheme = self.scheme if self.is_renamed else data.scheme
        return replace(data, scheme=scheme, notes=notes, missing=self.reading.missing_label)

    def _source_id(self, table: Table) -> str | None:
        """Ids only name the rows whose labels are doubted, so a source may lack them."""
        with suppress(InputError):
            return None if table.bare else table.find(self.reading.id or "id")
        return None

    def _labelled(
        self, workspace: Workspace, source: Domain, kind: type[Targets]
    ) -> tuple[Domain, Array, list[str]]:
        """With one row for each document that several have answered, and with warnings."""
        cells, table, notes = source.labels(), source.table, []
        assert cells is not None
        if (is_total := totals.among(cells, source.digests == BLANK)).any():
            notes.append(f"The label {cells[is_total][-1]!r} of {table.name} is a total, and was left out.")
            cells = np.where(is_total, UNREAD, cells)
        labels = without(kind.from_file(cells), self.reading.missing_label)
        kept, labels = annotators.settled(workspace, source, labels, kind.task)
        if table.find(VERDICT) and self.label == "label" and pd.isna(labels).any():
            notes.append(f"Rows of {table.name} whose {VERDICT!r} is reject or ignore have no label.")
        if not kept.all():
            notes.append(
                f"{table.name} has several annotators. Each document got its commonest answer, and none "
                "in a tie."
            )
        if (
            len(self.sources) == pd.Series(labels).nunique() == 1
            and self.label == "label"
            and table.find(VERDICT)
        ):
            raise InputError(
                f"{table.name} has only one class among its accepted rows. To tell accepted documents from "
                f"rejected ones, use `label='{VERDICT}'`."
            )
        return source.keep(kept), labels[kept], notes

    @property
    def target_request(self) -> Request:
        assert self.target
        keys, label = self._columns(self.target, self.target_id)
        return request_for(keys.values(), id_column=self.target_id, label_column=label)

    def read_domain(self, workspace: Workspace, table: Table, id_column: str | None) -> Domain:
        keys, label = self._columns(table, id_column)
        return Domain.read(workspace, table, keys, id_column=id_column, label_column=label)

    def _columns(self, table: Table, id_column: str | None) -> tuple[dict[str, Key], str | None]:
        """Those of the views, and that of the labels."""
        keys = bind_columns(self.views, table)
        named = self.reading.target_label if table.prefix else None
        label = table.find_label(named or self.label) or (
            table.find("label") if self.reading.header is False else None
        )
        # Without a header, the column that holds the source's labels may hold the target's documents.
        return keys, None if label in keys.values() or (label == id_column and not named) else label


def views_for(source: Table, reading: ReadOptions, label: str) -> dict[str, View]:
    if reading.no_embed and reading.embed is not None:
        raise InputError("Give `embed` or `no_embed`, not both.")
    if reading.embed == CHOSEN_ENCODER:
        raise InputError(
            "Only the default method chooses an encoder, and only if nothing else says how to read the "
            "documents. Give `embed` a model's name, such as intfloat/e5-small-v2."
        )
    if reading.embed is None and (reading.prompt is not None or reading.max_tokens):
        raise InputError(
            "`prompt` and `max_tokens` need a named encoder, such as `embed='intfloat/e5-small-v2'`."
        )
    columns = column_views(reading.category, reading.number)
    numbers = [column for name in reading.vectors for column in (name, *name.split(","))]
    reserved = (*RESERVED, label, reading.id or "id", *numbers, *columns)
    texts = _text_columns(source, reading, reserved)
    if (reading.ngrams or reading.max_features) and not texts:
        raise InputError(f"`ngrams` and `max_features` apply to text, and {source.name} is read as numbers.")
    if reading.no_words and (reading.ngrams or (reading.max_features and not reading.chars)):
        raise InputError("`no_words` leaves nothing for `ngrams` or `max_features` to apply to.")
    views = {
        kind if len(texts) == 1 else f"{text} {kind}": view
        for text in texts
        for kind, view in _text_views(text, reading).items()
    }
    views |= named_apart({name: vectors_named(source, name) for name in reading.vectors}, views)
    views = resolve_views(views or (columns if reading.text == () else None), source, reserved, columns)
    if both := set(source.label_columns(label)).intersection(map(source.find, columns_of(views))):
        raise InputError(f"The column {min(both)!r} holds the labels, so it cannot also be a feature.")
    for view in views.values():
        view.identity()  # refuses, before any work, one that cannot run
    return views


def _text_columns(source: Table, reading: ReadOptions, reserved: Sequence[str]) -> tuple[str, ...]:
    added = reading.chars or reading.embed is not None
    if reading.no_words and not added:
        raise InputError("`no_words` needs `chars` or `embed`. To read no text at all, use `no_text`.")
    if reading.text == () and added:
        raise InputError("`chars` and `embed` read text, so they cannot go with `no_text`. Use `no_words`.")
    if reading.text == () and not any(reading.columns().values()):
        raise InputError(
            "`no_text` leaves nothing to read. Name columns with `vectors`, `number` or `category`."
        )
    if reading.text is not None:
        return reading.text
    has_text = holds_text(source, reserved)
    if reading.vectors:  # beside numbers, a column of names or codes is not taken for the documents
        has_text = bool(source.find(TEXT_COLUMN) or source.only_text_column(reserved))
    elif reading.category or reading.number:
        has_text = has_documents(source, reserved)
    return (usual_text_column(source, reserved),) if added or has_text else ()


def _text_views(column: str, reading: ReadOptions) -> dict[str, View]:
    limit: dict[str, Any] = {"max_features": reading.max_features} if reading.max_features else {}
    views: dict[str, View] = (
        {} if reading.no_words else {"words": Words(column, reading.ngrams or 1, **limit)}
    )
    if reading.chars:
        views["characters"] = Characters(column, **limit)
    if reading.embed is not None:
        views["embedding"] = Embedding(
            reading.embed, column, prompt=reading.prompt, max_tokens=reading.max_tokens
        )
    return views


def vectors_named(table: Table, name: str) -> Vectors:
    """One column, or several with commas between them."""
    return Vectors(name if table.find(name) or "," not in name else tuple(name.split(",")))
