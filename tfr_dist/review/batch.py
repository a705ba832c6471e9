"""Rows that a model has labelled. They never change, so every result follows from them and the answers."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_dist.data.identity import Digests
from tfr_dist.data.stored import Sampled
from tfr_dist.evaluation.report import Scatter
from tfr_dist.kernels.maps import Similarity
from tfr_dist.labels.base import Targets, codes_of
from tfr_dist.labels.scheme import Scheme
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.preparation import Problem
from tfr_dist.review.corpus import Corpus, KeptCorpus, Records, damaged
from tfr_dist.runtime.paths import Location
from tfr_dist.views.base import view_weights

INDEX, TABLE, SOURCE = "index.json", "target.parquet", "source.parquet"
ARRAYS = ("positions", "scores", "checked", "is_empty", "unadapted", "repeats")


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
    sampled: Sampled | None = None  # if these are a few rows of a large target
    # The rest serve only for a report.
    unadapted: Array | None = None  # its prediction with no adaptation
    truth: Array | None = None  # the target's own label
    scatters: tuple[Scatter, ...] = ()
    # Each labelled source row's `file`, `id`, `label` and `position`. A folder of version 2 has none.
    source_rows: Callable[[], pd.DataFrame] | None = None
    n_descriptions: int = 0  # the last of the corpus's source rows
    repeats: Array | None = None  # the rows whose documents the source has too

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
            problem.data.answerable,
            target.ids,
            positions,
            scores,
            checked,
            is_empty,
            target.document_digests,
            given.sampled,
            source_rows=_source_rows(problem).copy,
            n_descriptions=problem.data.n_descriptions,
            repeats=np.flatnonzero(np.isin(target.digests, given.source.digests) & given.reads_text),
        )

    def knowing(self, answers: Mapping[int, str]) -> "LabelledBatch":
        """For a model that was given these checked rows when it was fitted."""
        targets = self.targets.including(answers.values())
        return replace(self, targets=targets, checked=codes_of(targets, len(self.ids), dict(answers)))

    @property
    def size(self) -> int:
        """Of the whole target."""
        return self.sampled.size if self.sampled else len(self.ids)

    @property
    def has_source(self) -> bool:
        return self.corpus.n_source > self.n_descriptions

    @cached_property
    def memory(self) -> dict[str, Any]:
        """For what is costly to derive from it."""
        return {}

    @property
    def empty_column(self) -> Array | None:
        """Predictions have it only if some document is empty."""
        return self.is_empty if self.is_empty.any() else None

    def places(self, rows: Array) -> Array:
        """In the whole target."""
        return self.sampled.places[rows] if self.sampled else rows

    def digests_of(self, rows: Array) -> list[str]:
        if self.digests is None:
            return Digests.of_texts(self.documents(rows)).written(np.arange(len(rows)))
        return self.digests.written(rows)

    @cached_property
    def is_first_copy(self) -> Array:
        return ~pd.Series(self.positions).duplicated().to_numpy()

    @cached_property
    def is_own(self) -> Array:
        """Whether each row is held whatever the user has asked about."""
        return (
            self.sampled.is_random | self.sampled.is_spare if self.sampled else np.ones(len(self.ids), bool)
        )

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
        sampled = (
            {f"sampled-{name}": np.array(own) for name, own in vars(self.sampled).items()}
            if self.sampled
            else {}
        )
        Records(folder).put(
            "start", {name: getattr(self, name) for name in ARRAYS} | labels | drawn | digests | sampled
        )
        columns = {"id": pa.array(self.ids)}
        if self.truth is not None:
            columns["label"] = pa.array(self.truth, from_pandas=True)
        tables = {TABLE: pa.table(columns)}
        if self.source_rows:
            tables[SOURCE] = pa.Table.from_pandas(
                self.source_rows().astype({"id": str}), preserve_index=False
            )
        for name, table in tables.items():
            with (folder / name).writing() as stream:
                pq.write_table(table, stream, write_page_checksum=True)
        layout = {name: getattr(corpus, name) for name in ("views", "columns", "bounds", "n_source")}
        index = {"corpus": layout, "descriptions": self.n_descriptions, "facts": facts}
        (folder / INDEX).write_bytes(json.dumps(index).encode())

    @classmethod
    def read(
        cls, folder: Location, predictor: Predictor, scheme: Scheme
    ) -> tuple["LabelledBatch", dict[str, Any]]:
        """With the facts that it was written with."""
        try:
            index = json.loads((folder / INDEX).read_bytes())
            corpus, facts = KeptCorpus(records=Records(folder), **index["corpus"]), index["facts"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder / INDEX) from error
        table, record = _table(folder / TABLE), corpus.records.get("start")
        scatters = tuple(
            Scatter(record[f"points-{at}"], record[f"is_target-{at}"], bool(record[f"is_flat-{at}"]))
            for at in range(2)
        )
        sampled: dict[str, Any] = {
            name.removeprefix("sampled-"): own if own.ndim else own.item()
            for name, own in record.items()
            if name.startswith("sampled-")
        }
        names, source = record.get("names", predictor.classes), folder / SOURCE
        return cls(
            predictor,
            corpus,
            replace(
                predictor.kind.restored(names, record["labels"], predictor.classes), former=scheme.renamed
            ),
            source_rows=(lambda: _table(source).to_pandas()) if source.exists() else None,
            n_descriptions=index.get("descriptions", 0),
            ids=pd.Series(pd.arrays.ArrowExtensionArray(table["id"])),
            truth=table["label"].to_numpy() if "label" in table.column_names else None,
            scatters=scatters,
            digests=Digests(record["digests"], int(record["n_columns"])) if "digests" in record else None,
            sampled=Sampled(**sampled) if sampled else None,
            **{name: record[name] for name in ARRAYS if name in record},
        ), facts


def _source_rows(problem: Problem) -> pd.DataFrame:
    data, count = problem.given, problem.given.n_labelled
    files = [own for own in data.source.keep(~data.is_description).by_file() if len(own)]
    return pd.DataFrame(
        {
            "file": pd.Series([own.table.name for own in files]).repeat([*map(len, files)]).to_numpy(object),
            "id": np.concatenate([np.zeros(0, object), *(own.ids.to_numpy(object) for own in files)]),
            "label": data.labels[:count],
            "position": problem.positions[:count],
        }
    )


def _table(file: Location) -> pa.Table:
    try:
        return pq.ParquetFile(io.BytesIO(file.read_bytes()), page_checksum_verification=True).read()
    except (OSError, ValueError) as error:
        raise damaged(file) from error


def named_cell(column: str, cell: str) -> str:
    return f"{column}: {cell}"


def shared_by_copies(positions: Array, codes: Mapping[int, int]) -> Array:
    """For each row its own code, or else the newest of its copies', or else UNKNOWN."""
    rows, by_position = np.array([*codes], int), np.full(positions.max(initial=0) + 2, UNKNOWN)
    by_position[positions[rows]] = [*codes.values()]
    by_position[UNKNOWN] = UNKNOWN  # blank documents are not copies
    shared = by_position[positions]
    shared[rows] = [*codes.values()]
    return np.asarray(shared)
