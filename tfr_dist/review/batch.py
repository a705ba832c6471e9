"""Rows that a model has labelled. They never change, so every result follows from them and the answers."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tfr_dist.data.identity import Digests
from tfr_dist.evaluation.report import Scatter
from tfr_dist.labels.base import Targets, codes_of
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.preparation import Problem
from tfr_dist.review.corpus import Corpus, KeptCorpus, Records, damaged
from tfr_dist.runtime.paths import Location

INDEX, TABLE = "index.json", "target.parquet"
ARRAYS = ("positions", "scores", "checked", "is_empty", "unadapted")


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

    def documents(self, rows: Array) -> list[dict[str, str]]:
        """By text column."""
        positions = self.positions[rows]
        found, blank = (
            iter(self.corpus.texts(positions[positions != UNKNOWN])),
            dict.fromkeys(self.corpus.columns, ""),
        )
        return [blank if position == UNKNOWN else next(found) for position in positions]

    def texts(self, rows: Array, between: str = "\n\n") -> list[str | None]:
        """Each row's documents as one. None if the rows are numbers."""
        return [joined(document, between) for document in self.documents(rows)]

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
            predictor.kind.restored(record["names"], record["labels"], predictor.classes),
            ids=pd.Series(pd.arrays.ArrowExtensionArray(table["id"])),
            truth=table["label"].to_numpy() if "label" in table.column_names else None,
            scatters=scatters,
            digests=Digests(record["digests"], int(record["n_columns"])) if "digests" in record else None,
            **{name: record[name] for name in ARRAYS},
        ), facts


def joined(document: Mapping[str, str], between: str) -> str | None:
    return between.join(filter(None, document.values())) if document else None
