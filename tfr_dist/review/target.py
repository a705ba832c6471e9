"""The target of a review. Its batch is all of a small one, or a sample of a large one that lies in shards."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.files.write import Lines
from tfr_dist.data.identity import BLANK, Digests
from tfr_dist.data.stored import Sampled, Shard, StoredTable
from tfr_dist.data.table import row_ids
from tfr_dist.evaluation.report import Summary
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.base import Scorer
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import without
from tfr_dist.model.predictor import empty_documents_note
from tfr_dist.numerics.arrays import UNKNOWN, Array, stack_rows
from tfr_dist.review.answers import Answers
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import KeptCorpus, damaged
from tfr_dist.review.findings import Findings, with_scores
from tfr_dist.review.shards import Delivered, Delivery, Documents, Scored
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import Workspace

SHARDS, SHARDS_INDEX = "shards", "shards.json"
ROWS_A_CHOICE = 10

Spelling = Callable[[pa.Table], Lines]


class Target:
    def __init__(self, batch: LabelledBatch) -> None:
        self.batch = batch

    def answers(self, log: Location | None, precision: float | None) -> Answers:
        answers = Answers(self.batch.size, log, precision, None, self._digests_of, self._places, self.rows_at)
        answers.refresh()
        return answers

    def _digests_of(self, rows: Array) -> list[str]:
        return self.batch.digests_of(rows)

    def _places(self, rows: Array) -> Array:
        return self.batch.places(rows)

    def rows_at(self, places: Array) -> Array:
        """In the batch, of rows of the whole target. The batch takes in those that it lacks."""
        return places

    def admit(self, ids: Iterable[object]) -> None:
        """The batch takes in every row that these ids may name."""

    def candidates(self, count: int, seed: int) -> Array:
        """Rows from which to choose so many."""
        return np.arange(len(self.batch.ids))

    def predictions(
        self, state: ReviewState, routing: Routing | None, spell: Spelling | None = None
    ) -> Iterator[pa.Table | Lines]:
        """In order. Workers may `spell` them."""
        yield state.guesses.table(
            self.batch.ids, self.batch.empty_column, routing.is_auto if routing else None
        )

    def frame(self, state: ReviewState, routing: Routing | None) -> pd.DataFrame:
        """The same in pandas."""
        batch = self.batch
        positions = pd.Series(np.arange(len(batch.ids)))  # ids from Python may be of types that Arrow lacks
        table = state.guesses.table(positions, batch.empty_column, routing.is_auto if routing else None)
        return table.to_pandas().assign(id=batch.ids)

    def summary(self, findings: Findings, routing: Routing | None) -> Summary:
        """Of the predictions that were last given."""
        return findings.summary(self.batch.truth) | ({"routing": routing.summary()} if routing else {})


@dataclass(frozen=True)
class ShardIndex:
    table: StoredTable
    columns: Sequence[int]  # for each of the corpus's, its position in a shard
    has_empty: bool
    has_blanks: bool  # as `Targets` has it
    missing: Sequence[str]  # as `Dataset` has it
    renamed: Mapping[str, Any] = field(default_factory=dict)  # as `Scheme` has it

    def write(self, home: Location) -> None:
        (home / SHARDS_INDEX).write_bytes(json.dumps(asdict(self)).encode())

    @classmethod
    def read(cls, home: Location) -> "ShardIndex":
        try:
            stored = json.loads((home / SHARDS_INDEX).read_bytes())
            return cls(**stored | {"table": StoredTable(**stored["table"])})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(home / SHARDS_INDEX) from error


class LargeTarget(Target):
    def __init__(self, batch: LabelledBatch, home: Location, workspace: Workspace | None = None) -> None:
        super().__init__(batch)
        if not (home / SHARDS / "token").exists():
            raise damaged(home / SHARDS)
        self._home, self._index = home, ShardIndex.read(home)
        self._workspace = workspace or Workspace(BlockStore.create(home / SHARDS), Threads())
        self._places_held = pd.Index(self._sampled.places)
        self._tally: _Tally | None = None

    def rows_at(self, places: Array) -> Array:
        if len(new := np.unique(places[self._places_held.get_indexer(places) == UNKNOWN])):
            with self._reading():
                self._take_in(new)
            self._places_held = pd.Index(self._sampled.places)
        return np.asarray(self._places_held.get_indexer(places))

    def admit(self, ids: Iterable[object]) -> None:
        with self._reading():
            self.rows_at(self._index.table.find(self._workspace, ids))

    def candidates(self, count: int, seed: int) -> Array:
        """Drawn afresh, so that the rows which stand for the rest are chosen no more often than the rest."""
        size = self.batch.size
        places = np.random.default_rng([1, seed]).choice(
            size, min(size, ROWS_A_CHOICE * count), replace=False
        )
        return self.rows_at(places)

    def predictions(
        self, state: ReviewState, routing: Routing | None, spell: Spelling | None = None
    ) -> Iterator[pa.Table | Lines]:
        index, workspace, tally = self._index, self._workspace, _Tally(state, self._index)
        task = partial(_deliver, workspace.store, spell)
        workspace.progress.begin("Writing", len(index.table.shards))
        with self._reading():
            delivery = Delivery.of(state, routing, index.has_empty)
            for rows, delivered in workspace.executor.stream(task, delivery, index.table.shards):
                tally.add(delivered)
                workspace.progress.advance()
                yield rows
        self._tally = tally

    def frame(self, state: ReviewState, routing: Routing | None) -> pd.DataFrame:
        table = pa.concat_tables(self.predictions(state, routing))
        return table.to_pandas().assign(id=pd.arrays.ArrowExtensionArray(table["id"]))

    def summary(self, findings: Findings, routing: Routing | None) -> Summary:
        assert self._tally
        return self._tally.completed(findings.summary(None), routing)

    @property
    def _sampled(self) -> Sampled:
        return cast(Sampled, self.batch.sampled)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DamagedBlockError as error:
            raise damaged(self._home / SHARDS) from error

    def _take_in(self, places: Array) -> None:
        """Copies of a document that the batch has share its row in the corpus."""
        batch, corpus = self.batch, cast(KeptCorpus, self.batch.corpus)
        known = Documents.of(batch)
        tasks = [
            partial(_taken, shard, rows, self._index.columns, known.digests)
            for shard, rows in self._index.table.by_shard(places)
        ]
        taken = self._workspace.on_driver().map(None, tasks)
        ids, digests, verbatim, scored, texts = zip(*taken, strict=True)
        digests, scores = np.concatenate(digests), np.concatenate([own.scores for own in scored])
        rows = known.rows_of(digests)
        positions, is_new = batch.positions[rows], (rows == UNKNOWN) & (digests != BLANK)
        _, first, which = np.unique(digests[is_new], return_index=True, return_inverse=True)
        positions[digests == BLANK], positions[is_new] = UNKNOWN, corpus.bounds[-1] + which
        if len(first):
            views = zip(corpus.views, zip(*(own.vectors for own in scored), strict=True), strict=True)
            corpus = corpus.with_shard(
                {name: stack_rows(parts)[first] for name, parts in views},
                [pa.concat_arrays(parts).take(first) for parts in zip(*texts, strict=True)],
            )
        assert batch.digests
        assert batch.unadapted is not None
        self.batch = replace(
            batch,
            corpus=corpus,
            ids=pd.concat([batch.ids, *(row_ids(own, 0, 0) for own in ids)], ignore_index=True),
            positions=np.r_[batch.positions, positions],
            scores=np.r_[batch.scores, scores],
            checked=np.pad(batch.checked, (0, len(places)), constant_values=UNKNOWN),
            is_empty=np.concatenate([batch.is_empty, *(own.is_empty for own in scored)]),
            digests=Digests(np.concatenate([batch.digests.values, *verbatim]), batch.digests.n_columns),
            sampled=self._sampled.with_rows(places, digests),
            unadapted=np.concatenate([batch.unadapted, *(own.unadapted for own in scored)]),
        )


def _taken(
    shard: Shard, rows: Array, columns: Sequence[int], known: Array, store: BlockStore
) -> tuple[pa.Array, Array, Array, Scored, list[pa.Array]]:
    """With the vectors and the texts of those whose documents are not `known`."""
    digests, values = shard.digests(store)[rows], shard.columns(store)
    new = rows[~np.isin(digests, known) & (digests != BLANK)]
    return (
        shard.names(store)[0].take(rows),
        digests,
        shard.digests(store, "verbatim")[rows],
        Scored.read(store, shard, with_vectors=True).taken(rows, new),
        [values[at].take(new) for at in columns],
    )


def _deliver(
    store: BlockStore, spell: Spelling | None, delivery: Delivery, shard: Shard
) -> tuple[pa.Table | Lines, Delivered]:
    table, delivered = delivery.of_shard(store, shard)
    return spell(table) if spell else table, delivered


class _Tally:
    """The summary's entries that count every row."""

    def __init__(self, state: ReviewState, index: ShardIndex) -> None:
        self._index, self._kind = index, state.batch.predictor.kind
        self._counts, self._totals = Counter[str](), dict[str, Any]()
        self._scorers: Mapping[str, Scorer] = {
            own: state.guesses.scorer() for own in ("adapted", "unadapted")
        }

    def add(self, delivered: Delivered) -> None:
        self._counts.update(delivered.counts)
        self._totals = _mixed(self._totals, delivered.means, delivered.counts["rows"] / self._counts["rows"])
        if (cells := delivered.truth) is not None:
            labels = cells.to_numpy(zero_copy_only=False)
            truth = without(
                self._kind.from_file(labels) if self._index.has_blanks else labels, self._index.missing
            )
            truth = Scheme(renamed=self._index.renamed).relabelled(truth, self._kind)
            for name, scorer in self._scorers.items():
                scorer.add(truth, delivered.values[name])

    def completed(self, summary: Summary, routing: Routing | None) -> Summary:
        counts = self._counts
        summary |= self._totals
        summary["rows"] |= {"checked": counts["checked"], "empty": summary["rows"]["empty"] + counts["empty"]}
        summary["warnings"] += [empty_documents_note(counts["empty"], "the target")] * bool(counts["empty"])
        if routing:
            routed = {
                "auto": counts["auto"],
                "unread": counts["unread"],
                "review": counts["rows"] - counts["auto"],
            }
            summary["routing"] = routing.summary() | routed
        return with_scores(summary, self._scorers)


def _mixed(old: Mapping[str, Any], new: Mapping[str, Any], share: float) -> dict[str, Any]:
    """A running mean of each number, however deep."""
    return {
        name: _mixed(old.get(name, {}), own, share)
        if isinstance(own, dict)
        else old.get(name, own) + share * (own - old.get(name, own))
        for name, own in new.items()
    }
