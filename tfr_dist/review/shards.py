"""One shard of a large target: its scores, which are kept, and its predictions at each update."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_dist.data.identity import BLANK
from tfr_dist.data.stored import Shard
from tfr_dist.data.table import Table, row_ids, rows_of_column
from tfr_dist.evaluation.routing import Routing
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.labels.base import Head
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array, Matrix
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.correction import Widening
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.records import Record, joined, pack_matrix, parted, unpack_matrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.views.base import text_columns

SCORED = "scored"


def scored_name(shard: Shard) -> str:
    return f"{SCORED}/{shard.number}"


@dataclass(frozen=True)
class Documents:
    """Those of a batch, by which a shard finds its copies of them."""

    digests: Array  # in ascending order
    rows: Array

    @classmethod
    def of(cls, batch: LabelledBatch, preferred: Array | None = None) -> "Documents":
        """Of a document's rows, the last of the `preferred` stands for it, or else its first."""
        assert batch.sampled
        rows = np.r_[np.zeros(0, int) if preferred is None else preferred[::-1], : len(batch.ids)]
        digests, first = np.unique(batch.sampled.digests[rows], return_index=True)
        return cls(digests, np.where(digests == BLANK, UNKNOWN, rows[first]))

    def rows_of(self, digests: Array) -> Array:
        at = np.minimum(np.searchsorted(self.digests, digests), len(self.digests) - 1)
        return np.where(self.digests[at] == digests, self.rows[at], UNKNOWN)


@dataclass(frozen=True)
class Scored:
    scores: Array
    is_empty: Array
    unadapted: Array  # in the form of the guesses' values
    is_new: Array  # its document is none of the batch's
    vectors: list[Matrix]  # by view, of the new rows

    @classmethod
    def read(cls, store: BlockStore, shard: Shard, *, with_vectors: bool) -> "Scored":
        record = store.read(scored_name(shard), ["scores", "is_empty", "unadapted", "is_new"])
        packed = parted(store.read(f"{scored_name(shard)}-vectors")) if with_vectors else []
        return cls(**record, vectors=list(map(unpack_matrix, packed)))

    def taken(self, rows: Array, new: Array) -> "Scored":
        """With the vectors of the `new` ones among those rows."""
        vectors = [own[np.cumsum(self.is_new)[new] - 1] for own in self.vectors]
        return Scored(
            self.scores[rows], self.is_empty[rows], self.unadapted[rows], self.is_new[rows], vectors
        )


@dataclass(frozen=True)
class Scoring:
    """No document of the batch is read twice."""

    predictor: Predictor
    unadapted: Predictor  # without encoders if it shares the other's
    inputs: dict[tuple[str, Any], int]  # for each view's input, its position in a shard
    table: Table
    documents: Documents
    known: Scored  # the batch's rows

    @classmethod
    def of(
        cls, batch: LabelledBatch, unadapted: Predictor, inputs: dict[tuple[str, Any], int], table: Table
    ) -> "Scoring":
        assert batch.unadapted is not None
        known = Scored(batch.scores, batch.is_empty, batch.unadapted, np.zeros(0, bool), [])
        return cls(batch.predictor, unadapted, inputs, table.header, Documents.of(batch), known)

    def portable(self) -> "Scoring":
        return replace(self, predictor=self.predictor.portable(), unadapted=self.unadapted.portable())


def score(shard: Shard, store: BlockStore, scoring: Scoring) -> Record:
    """It writes the new rows' vectors itself."""
    predictor, other, known = scoring.predictor, scoring.unadapted, scoring.known
    rows, values = scoring.documents.rows_of(digests := shard.digests(store)), shard.columns(store)
    is_new = rows == UNKNOWN
    _, firsts, copies = np.unique(digests[is_new], return_index=True, return_inverse=True)
    distinct = np.flatnonzero(is_new)[firsts]
    columns = {name: rows_of_column(values[at], distinct) for name, at in scoring.inputs.items()}
    features, is_empty = predictor.read(views := predictor.encoded(columns, scoring.table), columns)
    theirs = other.guesses(other.features(other.encoded(columns, scoring.table) or views))
    scores, empty, unadapted = known.scores[rows], known.is_empty[rows], known.unadapted[rows]
    scores[is_new] = predictor.readout.scores(features)[copies]
    empty[is_new] = is_empty[copies] & bool(text_columns(predictor.views))
    unadapted[is_new] = predictor.guesses(predictor.no_rows).translated(theirs.values, theirs.outputs)[copies]
    store.write(f"{scored_name(shard)}-vectors", joined(pack_matrix(own[copies]) for own in views.values()))
    record = {"scores": scores, "is_empty": empty, "unadapted": unadapted, "is_new": is_new}
    return record | {"n_empty": empty.sum(keepdims=True)}


@dataclass(frozen=True)
class Delivered:
    """A shard's part in the summary."""

    counts: dict[str, int]
    means: dict[str, Any]
    truth: pa.Array | None  # the target's own labels, on the rows without an answer
    values: dict[str, Array]  # on those rows, by model


@dataclass(frozen=True)
class Delivery:
    """All of a review's state that a shard needs. Rows of the batch, and their copies, are as it has them."""

    head: Head
    outputs: Array
    fitted_outputs: Array
    views: list[str]
    widening: Widening | None
    added: FeatureMap | None
    of_empty: Array  # scores
    threshold: float | None  # of confidence, above which a row needs no review
    has_empty: bool
    documents: Documents
    # The rest have an entry for each row of the batch.
    places: Array
    scores: Array
    is_answered: Array
    answers: Array  # in the form of the guesses' values
    is_read: Array
    is_auto: Array

    @classmethod
    def of(cls, state: ReviewState, routing: Routing | None, has_empty: bool) -> "Delivery":
        batch, predictor, taught = state.batch, state.predictor, state.taught
        answered = np.array([*np.flatnonzero(batch.checked != UNKNOWN), *state.given], int)
        return cls(
            predictor.readout,
            predictor.classes,
            batch.targets.outputs,
            list(predictor.encoders),
            taught.widening,
            taught.added,
            predictor.readout.scores(predictor.features_of_nothing()),
            routing.threshold if routing else None,
            has_empty,
            Documents.of(batch, answered),
            batch.places(np.arange(len(batch.ids))),
            state.scores,
            state.is_answered,
            state.targets.values(state.answers),
            state.audit.is_answered,
            routing.is_auto if routing else state.is_answered,
        )

    def of_shard(self, store: BlockStore, shard: Shard) -> tuple[pa.Table, Delivered]:
        scored, (ids, labels) = Scored.read(store, shard, with_vectors=bool(self.added)), shard.names(store)
        rows = self.documents.rows_of(shard.digests(store))
        inside = np.flatnonzero((self.places >= shard.start) & (self.places < shard.stop))
        rows[self.places[inside] - shard.start] = inside
        is_held = rows != UNKNOWN
        scores = self._scores(scored)
        scores[is_held] = self.scores[rows[is_held]]
        guesses, is_answered = self.head.guess(scores, self.outputs), is_held & self.is_answered[rows]
        if is_answered.any():
            guesses = guesses.answered(is_answered, self.answers[rows[is_answered]])
        unadapted = guesses.translated(scored.unadapted, self.fitted_outputs).copy()
        unadapted[is_answered] = guesses.values[is_answered]
        counts = {"rows": len(rows), "checked": int(is_answered.sum()), "empty": int(scored.is_empty.sum())}
        is_auto = None
        if self.threshold is not None:
            passes = (guesses.confidence > self.threshold) & ~scored.is_empty
            is_auto = np.where(is_held, self.is_auto[rows], passes)
            counts |= {
                "auto": int(is_auto.sum()),
                "unread": int(np.sum(is_auto & ~(is_held & self.is_read[rows]))),
            }
        both = {"adapted": guesses.values, "unadapted": unadapted}
        delivered = Delivered(
            counts,
            guesses.compared(unadapted),
            None if labels is None else labels.filter(~is_answered),
            {} if labels is None else {name: own[~is_answered] for name, own in both.items()},
        )
        table = guesses.table(row_ids(ids, 0, 0), scored.is_empty if self.has_empty else None, is_auto)
        return _in_single_precision(table), delivered

    def _scores(self, scored: Scored) -> Array:
        scores = self.widening.scores(scored.scores) if self.widening else scored.scores.copy()
        if self.added:
            scores[scored.is_new] += self.added.apply(dict(zip(self.views, scored.vectors, strict=True)))
            scores[scored.is_empty] = self.of_empty
        return scores


def _in_single_precision(table: pa.Table) -> pa.Table:
    """Seven digits of a probability take a third of the time to write."""
    fields = [
        own.with_type(pa.float32()) if own.name.startswith(("confidence", "p_")) else own
        for own in table.schema
    ]
    return table.cast(pa.schema(fields))
