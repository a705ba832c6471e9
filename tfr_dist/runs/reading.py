"""From a job's files and column flags to views and training data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import TEXT_COLUMN
from tfr_dist.corpus.files import Corpus, open_corpus
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.columns import RESERVED, bind_columns, resolve_views
from tfr_dist.inputs.domains import Domain, TrainingData
from tfr_dist.inputs.rows import Rows
from tfr_dist.runs.jobs import Reading
from tfr_dist.views import TextView, Vectors, View, Words


@dataclass(frozen=True)
class TaskFiles:
    """A source and a target whose columns have been checked. No row has been read yet."""

    source: Corpus
    target: Corpus
    views: Mapping[str, View]
    source_label: str
    target_label: str | None
    target_id: str | None

    @classmethod
    def open(cls, source_location: str, target_location: str, reading: Reading) -> "TaskFiles":
        source = open_corpus(source_location, encoding=reading.encoding)
        target = open_corpus(target_location, encoding=reading.encoding)
        label = source.require(reading.label or "label", "--label")
        views = views_for(source, reading, label)
        for corpus in (source, target):
            bind_columns(views, Rows.of_corpus(corpus))
        return cls(source, target, views, label, target.find(label), id_column(target, reading))

    def read(self, workspace: Workspace) -> TrainingData:
        source = Domain.read(
            workspace, shared_rows(workspace, self.source), self.views, label_column=self.source_label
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
    options = {name: value for name in ("ngrams", "max_features") if (value := getattr(reading, name))}
    if options and not any(isinstance(view, TextView) for view in views.values()):
        raise InputError(
            f"--ngrams and --max-features apply to text, and {source.location} is read as numbers."
        )
    for view in views.values():
        columns = (view.column,) if isinstance(view.column, str) else view.column or ()
        if label in map(source.find, columns):
            raise InputError(f"The column {label!r} holds the labels, so it cannot also be a feature.")
    return {
        name: replace(view, **options) if isinstance(view, Words) else view for name, view in views.items()
    }


def _named_views(source: Corpus, reading: Reading) -> dict[str, View]:
    texts = reading.text
    if texts is None:
        texts = (TEXT_COLUMN,) if reading.vectors and source.find(TEXT_COLUMN) else ()
    views: dict[str, View] = {"words" if len(texts) == 1 else f"{text} words": Words(text) for text in texts}
    return views | {name: vectors_named(source, name) for name in reading.vectors}


def vectors_named(corpus: Corpus, name: str) -> Vectors:
    """One column, or several with commas between them."""
    return Vectors(name if corpus.find(name) or "," not in name else tuple(name.split(",")))


def _default_views(source: Corpus, reading: Reading, label: str) -> dict[str, View]:
    if reading.text == ():
        raise InputError("--no-text leaves nothing to read. Name the numbers with --vectors.")
    return resolve_views(None, Rows.of_corpus(source), (*RESERVED, label, reading.id or "id"))
