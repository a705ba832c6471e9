"""Rows that a model has labelled. They never change, so every result follows from them and the answers."""

import io
import json
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_dist.data.domain import RawColumn, Segment, read_segments
from tfr_dist.data.identity import Digests
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Scatter
from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import Similarity
from tfr_dist.labels.base import Targets, codes_of
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array, Matrix, squared_norms, stack_rows
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.preparation import Problem
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.records import Record, pack_matrix, pack_strings, unpack_matrix, unpack_strings
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import view_weights

MOST_CACHED_BYTES = 2**30

Reader = Callable[..., Matrix]  # of one view, from the store and a `shard`

INDEX, TABLE = "index.json", "target.parquet"
ARRAYS = ("positions", "scores", "checked", "is_empty", "unadapted")


@dataclass
class Records:
    """Records by name: in a folder, as .npz files, or without one in memory."""

    folder: Location | None = None
    _held: dict[str, Record] = field(default_factory=dict)
    _room: int = MOST_CACHED_BYTES

    def put(self, name: str, record: Record) -> None:
        if self.folder is None:
            self._held[name] = record
            return
        self.folder.make_private()
        with (self.folder / f"{name}.npz").writing() as stream:
            np.savez(stream, **record)  # type: ignore[arg-type]

    def uncached(self) -> "Records":
        return replace(self, _room=0)

    def get(self, name: str, *, afresh: bool = False) -> Record:
        if (name in self._held and not afresh) or self.folder is None:
            return self._held[name]
        file = self.folder / f"{name}.npz"
        try:
            with np.load(io.BytesIO(file.read_bytes())) as arrays:
                record = dict(arrays)
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError) as error:
            raise damaged(file) from error
        if (size := sum(values.nbytes for values in record.values())) <= self._room and not afresh:
            self._held[name], self._room = record, self._room - size
        return record


def damaged(file: Location) -> InputError:
    return InputError(
        f"{file} is missing or damaged. To rebuild it, name the run's inputs again with `source` and "
        "`target`. Your answers are kept."
    )


@dataclass(frozen=True)
class Corpus(ABC):
    """The fitted rows' documents and vectors, the source's first, so that answers need no input file."""

    views: Sequence[str]
    columns: Sequence[str]
    bounds: Sequence[int]  # of the shards; none holds rows of both domains
    n_source: int

    @abstractmethod
    def _vectors(self, number: int) -> Views: ...

    @abstractmethod
    def _texts(self, number: int) -> Mapping[str, pa.Array]: ...

    def _moments(self) -> Mapping[str, Record]:
        """Of the target, by view: the mean row, and the mean squared length."""
        sums, squares, count = dict[str, Array](), dict[str, float](), self.bounds[-1] - self.n_source
        for views in self.shards(self.n_source):
            for name, rows in views.items():
                sums[name] = sums.get(name, 0) + np.asarray(rows.astype(np.float64).sum(axis=0)).ravel()
                squares[name] = squares.get(name, 0) + squared_norms(rows).sum()
        return {
            name: {"mean": sums[name] / count, "square": np.array(squares[name] / count)} for name in sums
        }

    @cached_property
    def similarity(self) -> Similarity:
        """Centred on the target's rows."""
        moments = self._moments()
        means = {name: own["mean"] for name, own in moments.items()}
        return Similarity.of(means, {name: float(own["square"]) for name, own in moments.items()})

    def shards(self, start: int = 0) -> Iterator[Views]:
        """From the one that begins at the row `start`."""
        return map(self._vectors, range(list(self.bounds).index(start), len(self.bounds) - 1))

    def vectors(self, rows: Array) -> Views:
        parts = [
            {name: matrix[own] for name, matrix in self._vectors(number).items()}
            for number, own in self._by_shard(rows)
        ]
        back = np.argsort(np.argsort(rows, kind="stable"))
        return {
            name: stack_rows([part[name] for part in parts])[back].astype(np.float64) for name in self.views
        }

    def _by_shard(self, rows: Array) -> Iterator[tuple[int, Array]]:
        ascending = np.sort(rows)
        for number, (start, stop) in enumerate(pairwise(np.searchsorted(ascending, self.bounds))):
            if stop > start:
                yield number, ascending[start:stop] - self.bounds[number]

    def texts(self, rows: Array) -> list[dict[str, str]]:
        """For each row, its documents by column."""
        found: list[dict[str, str]] = []
        for number, own in self._by_shard(rows):
            columns = {name: texts.take(own).to_pylist() for name, texts in self._texts(number).items()}
            found += [{name: texts[at] for name, texts in columns.items()} for at in range(len(own))]
        return [found[at] for at in np.argsort(np.argsort(rows, kind="stable"))]

    def kept(self, records: Records, progress: Progress) -> "KeptCorpus":
        """One shard at a time, so that the driver need never hold them all."""
        progress.begin("Keeping the rows for review", len(self.bounds) - 1)
        for number in range(len(self.bounds) - 1):
            records.put(f"vectors-{number}", _joined(map(pack_matrix, self._vectors(number).values())))
            records.put(f"texts-{number}", _joined(map(pack_strings, self._texts(number).values())))
            progress.advance()
        kept = KeptCorpus(self.views, self.columns, self.bounds, self.n_source, records)
        records.put("moments", _joined(Corpus._moments(replace(kept, records=records.uncached())).values()))
        return kept


@dataclass(frozen=True)
class FittedCorpus(Corpus):
    """It reads the block store, and lasts as long as that."""

    workspace: Workspace
    readers: Mapping[str, Reader]  # by view
    segments: Mapping[str, list[list[Segment]]]  # by column and shard

    @classmethod
    def of(cls, workspace: Workspace, data: Dataset, layout: Layout, readers: Mapping[str, Reader]) -> Corpus:
        texts = {view.column: name for name, view in data.views.items() if view.reads != "vectors"}
        segments = {column: RawColumn(data.domains, name).shards(layout) for column, name in texts.items()}
        bounds = list(map(int, layout.bounds))
        return cls(
            list(readers), list(texts), bounds, layout.n_source, workspace.on_driver(), readers, segments
        )

    def _vectors(self, number: int) -> Views:
        return self._read({name: partial(reader, shard=number) for name, reader in self.readers.items()})

    def _texts(self, number: int) -> Mapping[str, pa.Array]:
        return self._read({name: partial(read_segments, own[number]) for name, own in self.segments.items()})

    def _read(self, tasks: Mapping[str, Callable[[BlockStore], Any]]) -> dict[str, Any]:
        return dict(zip(tasks, self.workspace.map(None, [*tasks.values()]), strict=True))


@dataclass(frozen=True)
class KeptCorpus(Corpus):
    """Views and columns are stored by position, as their names may be anything."""

    records: Records

    def _vectors(self, number: int) -> Views:
        return {
            name: unpack_matrix(own) for name, own in self._parts(f"vectors-{number}", self.views).items()
        }

    def _texts(self, number: int) -> Mapping[str, pa.Array]:
        return {
            name: unpack_strings(own) for name, own in self._parts(f"texts-{number}", self.columns).items()
        }

    def _moments(self) -> Mapping[str, Record]:
        return self._parts("moments", self.views)

    def _parts(self, name: str, members: Sequence[str]) -> dict[str, Record]:
        parts: dict[str, Record] = {member: {} for member in members}
        for key, values in self.records.get(name).items():
            position, _, own = key.partition("-")
            parts[members[int(position)]][own] = values
        return parts


def _joined(records: Iterable[Record]) -> Record:
    return {f"{at}-{key}": values for at, record in enumerate(records) for key, values in record.items()}


@dataclass(frozen=True)
class LabelledBatch:
    predictor: Predictor
    corpus: Corpus
    targets: Targets  # with the labels of the corpus's source rows
    # Each of the rest has an entry for every target row that the user gave.
    ids: pd.Series
    positions: Array  # its row in the corpus, which copies share, or UNKNOWN for a blank document
    scores: Array
    checked: Array  # the label that the fit was told, or UNKNOWN
    is_empty: Array
    digests: Digests | None  # a folder of version 2 has none
    # The rest serve only for a report.
    unadapted: Array | None = None  # its prediction with no adaptation
    truth: Array | None = None  # the target's own label
    scatters: tuple[Scatter, ...] = ()

    @classmethod
    def of(
        cls, predictor: Predictor, problem: Problem, corpus: Corpus, features: Array, is_empty: Array
    ) -> "LabelledBatch":
        """From the features of the fitted rows, and whether each has nothing in it."""
        given, start = problem.given, len(problem.given.source)
        positions, is_empty = (
            problem.positions[start:],
            problem.spread(is_empty, True)[start:] & given.reads_text,
        )
        features = features[positions]
        if is_empty.any():
            features[is_empty] = predictor.features_of_nothing()
        scores, checked = predictor.readout.scores(features), np.full(len(positions), UNKNOWN)
        target = given.target
        return cls(
            predictor,
            corpus,
            problem.data.targets,
            target.ids,
            positions,
            scores,
            checked,
            is_empty,
            target.document_digests,
        )

    def knowing(self, answers: Mapping[int, str]) -> "LabelledBatch":
        """For a model that was given these checked rows when it was fitted."""
        targets = self.targets.including(answers.values())
        return replace(self, targets=targets, checked=codes_of(targets, len(self.ids), dict(answers)))

    def digests_of(self, rows: Array) -> list[str]:
        if self.digests is None:
            return Digests.of_texts(self.documents(rows)).written(np.arange(len(rows)))
        return self.digests.written(rows)

    @cached_property
    def is_first_copy(self) -> Array:
        return ~pd.Series(self.positions).duplicated().to_numpy()

    @property
    def similarity(self) -> Similarity:
        return self.corpus.similarity.weighted(view_weights(self.predictor.views))

    def documents(self, rows: Array) -> list[dict[str, str]]:
        """By column, with the categories and the numbers."""
        positions = self.positions[rows]
        found, blank = (
            iter(self.corpus.texts(positions[positions != UNKNOWN])),
            dict.fromkeys(self.corpus.columns, ""),
        )
        return [blank if position == UNKNOWN else next(found) for position in positions]

    def texts(self, rows: Array, between: str = "\n\n") -> list[str | None]:
        """Each row's documents as one. None if the rows are numbers."""
        return [self.joined(document, between) for document in self.documents(rows)]

    def joined(self, document: Mapping[str, str], between: str) -> str | None:
        named = {view.column for view in self.predictor.views.values() if not view.reads_text}
        cells = (named_cell(name, cell) if name in named else cell for name, cell in document.items() if cell)
        return between.join(cells) if document else None

    def write(self, folder: Location, facts: Mapping[str, Any]) -> None:
        """The corpus is there already. The index comes last, and marks the folder as whole."""
        corpus = self.corpus
        drawn = {
            f"{name}-{at}": np.array(value)
            for at, own in enumerate(self.scatters)
            for name, value in vars(own).items()
        }
        names = self.targets.names
        labels = {
            "labels": self.targets.labels,
            "names": names.astype(str) if names.dtype == object else names,
        }
        assert self.digests
        digests = {"digests": self.digests.values, "n_columns": np.array(self.digests.n_columns)}
        Records(folder).put(
            "start", {name: getattr(self, name) for name in ARRAYS} | labels | drawn | digests
        )
        columns = {"id": pa.array(self.ids)}
        if self.truth is not None:
            columns["label"] = pa.array(self.truth, from_pandas=True)
        with (folder / TABLE).writing() as stream:
            pq.write_table(pa.table(columns), stream, write_page_checksum=True)
        layout = {name: getattr(corpus, name) for name in ("views", "columns", "bounds", "n_source")}
        (folder / INDEX).write_bytes(json.dumps({"corpus": layout, "facts": facts}).encode())

    @classmethod
    def read(cls, folder: Location, predictor: Predictor) -> tuple["LabelledBatch", dict[str, Any]]:
        """With the facts that it was written with."""
        try:
            index = json.loads((file := folder / INDEX).read_bytes())
            corpus, facts = KeptCorpus(records=Records(folder), **index["corpus"]), index["facts"]
            stream = io.BytesIO((file := folder / TABLE).read_bytes())
            table = pq.ParquetFile(stream, page_checksum_verification=True).read()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(file) from error
        record = corpus.records.get("start")
        scatters = tuple(
            Scatter(record[f"points-{at}"], record[f"is_target-{at}"], bool(record[f"is_flat-{at}"]))
            for at in range(2)
        )
        return cls(
            predictor,
            corpus,
            predictor.kind.restored(
                record.get("names", predictor.classes), record["labels"], predictor.classes
            ),
            ids=pd.Series(pd.arrays.ArrowExtensionArray(table["id"])),
            truth=table["label"].to_numpy() if "label" in table.column_names else None,
            scatters=scatters,
            digests=Digests(record["digests"], int(record["n_columns"])) if "digests" in record else None,
            **{name: record[name] for name in ARRAYS},
        ), facts


def named_cell(column: str, cell: str) -> str:
    return f"{column}: {cell}"
