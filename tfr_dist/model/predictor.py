"""A fitted model's answers for new rows. It needs no store, and no scikit-learn, which is slow to import."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from tfr_dist.data.memory import as_table
from tfr_dist.data.table import Batch, Key, Piece, Table, request_for, rows_of_column
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.labels.base import Guesses, Head, ScoreHead, Targets
from tfr_dist.model.drift import Profile
from tfr_dist.numerics.arrays import Array, Matrix, squared_norms
from tfr_dist.runtime.executors import Threads, current_executor
from tfr_dist.runtime.workspace import as_delayed, as_task
from tfr_dist.views.base import Encoder, View, bind_columns, suited
from tfr_dist.views.embedding import EmbeddingEncoder

Columns = Mapping[tuple[str, Any], Any]  # by a view's `input`, the values as a batch holds them
Reader = Callable[[Array], tuple[Array, Array]]  # of some rows, the features and whether each is empty


@dataclass(frozen=True)
class Predictor:
    encoders: Mapping[str, Encoder]
    feature_map: FeatureMap
    readout: Head
    classes: Array  # or the tags; none for a number
    of_empty: Array | None = None  # the features of a document with nothing in it, if the map's will not do
    cascade: "Cascade | None" = None  # with one, the map holds only what answers add to it

    @property
    def views(self) -> dict[str, View]:
        return {name: encoder.view for name, encoder in self.encoders.items()}

    @property
    def kind(self) -> type[Targets]:
        return self.readout.kind

    @property
    def no_rows(self) -> Array:
        """Features that give an answer its type and width."""
        return np.zeros((0, len(self.feature_map.offset)))

    def portable(self) -> "Predictor":
        """For the current client's workers, which may have none of this machine's files."""
        if isinstance(current_executor(), Threads):
            return self
        return replace(
            self,
            encoders={name: encoder.portable() for name, encoder in self.encoders.items()},
            cascade=self.cascade and replace(self.cascade, second=self.cascade.second.portable()),
        )

    @property
    def all_encoders(self) -> list[Encoder]:
        return [*self.encoders.values(), *(self.cascade.second.all_encoders if self.cascade else ())]

    def encoded(self, columns: Columns, table: Table) -> dict[str, Matrix]:
        views = {}
        for name, encoder in self.encoders.items():
            encoder.accept(values := columns[encoder.view.input], table)
            views[name] = encoder.encode(values)
        return views

    def columns_of(self, batch: Batch, keys: Mapping[str, Key]) -> Columns:
        return {view.input: batch.column(keys[name]) for name, view in self.views.items()}

    def read(self, views: Mapping[str, Matrix], columns: Columns | None) -> tuple[Array, Array]:
        """Features, and whether each row is empty. A cascade reads rows again from the views' `columns`."""
        features, empty = self.feature_map.apply(views), is_empty(views)
        if cascade := self.cascade:
            own = cascade.first.apply(views)
            if columns is not None:
                own, empty = cascade.finished(own, empty, partial(_read_again, cascade.second, columns))
            features += own @ cascade.widening
        if self.of_empty is not None:
            features[empty] = self.of_empty
        return features, empty

    def features(self, views: Mapping[str, Matrix]) -> Array:
        """Of a cascade, only the first model's."""
        return self.read(views, None)[0]

    def features_of_nothing(self) -> Array:
        return self.features({name: np.zeros((1, encoder.width)) for name, encoder in self.encoders.items()})

    def unchanged(self, features: Array) -> Array:
        return features

    def transformed(self, features: Array) -> Array:
        return self.readout.transformed(features)

    def guesses(self, features: Array) -> Guesses:
        return self.readout.guess(self.readout.scores(features), self.classes)

    def labels(self, features: Array) -> Array:
        return self.guesses(features).labels

    def probabilities(self, features: Array) -> Array:
        return self.readout.probabilities(self.readout.scores(features))

    def decisions(self, features: Array) -> Array:
        scores = self.readout.scores(self.transformed(features))
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores


@dataclass(frozen=True)
class Cascade:
    """Cheap views score every row, and a second model reads again those that they are least sure of."""

    first: FeatureMap
    head: ScoreHead  # as it was before any answer, so that answers do not change which rows are read again
    threshold: float  # of confidence
    second: Predictor
    weight: float  # of the first scores, beside the second's
    widening: Array  # from the features of the fit's classes or tags to those of all that answers have named

    def unsure(self, first: Array, is_empty: Array) -> Array:
        """With the rows in which the cheap views find nothing."""
        confidence = self.head.guess(self.head.scores(first), self.second.classes).confidence
        return np.flatnonzero((confidence < self.threshold) | is_empty)

    def joined(self, first: Array, second: Array, is_empty: Array) -> Array:
        weights = self.weight * ~is_empty[:, None]
        return self.head.joined(first, weights, cast(ScoreHead, self.second.readout), second)

    def finished(self, first: Array, is_empty: Array, read: Reader) -> tuple[Array, Array]:
        """The features, and the rows in which neither model finds anything."""
        features, empty = first.copy(), is_empty.copy()
        if len(rows := self.unsure(first, is_empty)):
            theirs, is_unread = read(rows)
            features[rows] = self.joined(first[rows], theirs, is_empty[rows])
            empty[rows] &= is_unread
        return features, empty


def _read_again(second: Predictor, columns: Columns, rows: Array) -> tuple[Array, Array]:
    """The first model has accepted these values."""
    own = {name: rows_of_column(values, rows) for name, values in columns.items()}
    return second.read(
        {name: each.encode(own[each.view.input]) for name, each in second.encoders.items()}, None
    )


Output = Callable[[Predictor, Array], Array]  # one of the methods above


@dataclass(frozen=True)
class AnsweredBatch:
    values: Array
    is_empty: Array  # documents with no known term
    ids: Any
    labels: Any
    profile: Profile | None = None


def answer_batch(
    answer: Output | None, keys: Mapping[str, Key], table: Table, predictor: Predictor, batch: Batch
) -> AnsweredBatch:
    """Without an `answer`, its features and its profile."""
    views = predictor.encoded(columns := predictor.columns_of(batch, keys), table)
    features, empty = predictor.read(views, columns)
    values, profile = (answer(predictor, features), None) if answer else (features, Profile.of(views))
    return AnsweredBatch(values, empty & bool(batch.texts), batch.ids, batch.labels, profile)


def is_empty(views: Mapping[str, Matrix]) -> Array:
    return np.all([squared_norms(matrix) == 0 for matrix in views.values()], axis=0)


def answer_rows(predictor: Predictor, answer: Output, X: Any) -> Any:
    """A NumPy array, or a Dask array if `X` is a Dask collection or a zarr array."""
    table = suited(predictor.views, as_table(X, "X"))
    for remark in table.remarks:
        warnings.warn(remark, TFRWarning, stacklevel=4)
    task = partial(_answer_pieces, answer, bind_columns(predictor.views, table), table.header)
    if not table.lazy_heights:
        return task(predictor, *table.pieces)
    import dask.array as da

    meta, shared = answer(predictor, predictor.no_rows), as_delayed(predictor.portable())
    blocks = [
        da.from_delayed(as_task(task, shared, piece), (height, *meta.shape[1:]), meta=meta)
        for piece, height in zip(table.pieces, table.lazy_heights, strict=True)
    ]
    return da.concatenate(blocks)


def _answer_pieces(
    answer: Output, keys: Mapping[str, Key], table: Table, predictor: Predictor, *pieces: Piece
) -> Array:
    batches = replace(table, pieces=pieces).batches(request_for(keys.values()))
    parts = [answer_batch(answer, keys, table, predictor, batch) for batch in batches]
    if n_empty := sum(int(part.is_empty.sum()) for part in parts):
        warnings.warn(empty_documents_note(n_empty, table.name), TFRWarning, stacklevel=5)
    return np.concatenate([answer(predictor, predictor.no_rows), *(part.values for part in parts)])


def empty_documents_note(count: int, where: str) -> str:
    return f"Documents in {where} that are empty or have no known word: {count:,}. Their labels are guesses."


def fetch_encoder(predictor: Predictor | None, name: str) -> None:
    """One that is no default is fetched only once the user has named it."""
    encoders = predictor.all_encoders if predictor else ()
    networks = [own for own in encoders if isinstance(own, EmbeddingEncoder)]
    if name not in (origins := [own.origin for own in networks]):
        own = " and ".join(origins) or "no sentence encoder"
        raise InputError(f"`embed` names {name}, but this model reads with {own}.")
    for encoder in networks:
        if encoder.origin == name:
            encoder.network(is_named=True)
