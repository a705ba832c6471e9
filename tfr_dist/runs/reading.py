"""From a job's files and column flags to views and training data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import TEXT_COLUMN
from tfr_dist.corpus.embedding import EmbeddingEncoder
from tfr_dist.corpus.files import Corpus, open_corpus
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.columns import RESERVED, bind_columns, resolve_views
from tfr_dist.inputs.domains import Domain, TrainingData
from tfr_dist.inputs.rows import Rows
from tfr_dist.runs.jobs import Reading
from tfr_dist.views import Characters, Embedding, TextView, Vectors, View, Words


@dataclass(frozen=True)
class TaskFiles:
    """A source and a target whose columns have been checked. No row has been read yet."""

    source: Corpus
    target: Corpus | None
    views: Mapping[str, View]
    source_label: str
    target_label: str | None
    target_id: str | None

    @classmethod
    def open(cls, source_location: str, target_location: str | None, reading: Reading) -> "TaskFiles":
        source = open_corpus(source_location, encoding=reading.encoding)
        target = None if target_location is None else open_corpus(target_location, encoding=reading.encoding)
        label = source.require(reading.label or "label", "--label")
        views = views_for(source, reading, label)
        bind_columns(views, Rows.of_corpus(source))
        if target is None:
            return cls(source, None, views, label, None, None)
        bind_columns(views, Rows.of_corpus(target))
        return cls(source, target, views, label, target.find(label), id_column(target, reading))

    def read(self, workspace: Workspace) -> TrainingData:
        source = Domain.read(
            workspace, shared_rows(workspace, self.source), self.views, label_column=self.source_label
        )
        if self.target is None:
            return TrainingData.of(
                self.views, source, source.labels(), source.keep(np.zeros(len(source), bool))
            )
        target = Domain.read(
            workspace,
            shared_rows(workspace, self.target),
            self.views,
            id_column=self.target_id,
            label_column=self.target_label,
        )
        return TrainingData.of(self.views, source, source.labels(), target)

    def target_ids(self, data: TrainingData) -> pa.ChunkedArray:
        return data.target.ids() if self.target_id else pa.chunked_array([np.arange(len(data.target))])

    def target_labels(self, data: TrainingData) -> Array | None:
        return data.target.labels() if self.target_label else None


def shared_rows(workspace: Workspace, corpus: Corpus) -> Rows:
    """The driver reads files that the workers do not have."""
    return replace(Rows.of_corpus(corpus), on_driver=not workspace.executor.sees(corpus.files))


def id_column(corpus: Corpus, reading: Reading) -> str | None:
    return corpus.require(reading.id, "--id") if reading.id else corpus.find("id")


def views_for(source: Corpus, reading: Reading, label: str) -> dict[str, View]:
    views = _named_views(source, reading) or _default_views(source, reading, label)
    if (reading.ngrams or reading.max_features) and all(isinstance(view, Vectors) for view in views.values()):
        raise InputError(
            f"--ngrams and --max-features apply to text, and {source.location} is read as numbers."
        )
    if reading.no_words and (reading.ngrams or (reading.max_features and not reading.chars)):
        raise InputError("--no-words leaves nothing for --ngrams or --max-features to apply to.")
    for view in views.values():
        columns = (view.column,) if isinstance(view.column, str) else view.column or ()
        if label in map(source.find, columns):
            raise InputError(f"The column {label!r} holds the labels, so it cannot also be a feature.")
        if isinstance(view, Embedding):
            EmbeddingEncoder.of(view)  # refuses a wrong name before any work
    return {name: _with_options(view, reading) for name, view in views.items()}


def _with_options(view: View, reading: Reading) -> View:
    if isinstance(view, Words) and reading.ngrams:
        view = replace(view, ngrams=reading.ngrams)
    if isinstance(view, TextView) and reading.max_features:
        view = replace(view, max_features=reading.max_features)
    return view


def _named_views(source: Corpus, reading: Reading) -> dict[str, View]:
    texts, added = reading.text, reading.chars or reading.embed is not None
    if reading.no_words and not added:
        raise InputError("--no-words needs --chars or --embed. To read no text at all, use --no-text.")
    if texts == () and added:
        raise InputError("--chars and --embed read text, so they cannot go with --no-text. Use --no-words.")
    if texts is None:
        texts = (TEXT_COLUMN,) if added or (reading.vectors and source.find(TEXT_COLUMN)) else ()
    views = {
        kind if len(texts) == 1 else f"{text} {kind}": view
        for text in texts
        for kind, view in _text_views(text, reading).items()
    }
    # A column may be called "embedding" too.
    return views | {
        f"{name} vectors" if name in views else name: vectors_named(source, name) for name in reading.vectors
    }


def _text_views(column: str, reading: Reading) -> dict[str, View]:
    views: dict[str, View] = {} if reading.no_words else {"words": Words(column)}
    if reading.chars:
        views["characters"] = Characters(column)
    if reading.embed is not None:
        views["embedding"] = Embedding(reading.embed, column)
    return views


def vectors_named(corpus: Corpus, name: str) -> Vectors:
    """One column, or several with commas between them."""
    return Vectors(name if corpus.find(name) or "," not in name else tuple(name.split(",")))


def _default_views(source: Corpus, reading: Reading, label: str) -> dict[str, View]:
    if reading.text == ():
        raise InputError("--no-text leaves nothing to read. Name the numbers with --vectors.")
    return resolve_views(None, Rows.of_corpus(source), (*RESERVED, label, reading.id or "id"))
