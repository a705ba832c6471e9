"""A saved model applied to a file of any size: batches stream through the workers, in order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd
import pyarrow as pa

from tfr_dist.data.files import open_table
from tfr_dist.data.files.output import check_output, write_table
from tfr_dist.data.spelling import without
from tfr_dist.data.table import Table, request_for, row_ids
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.methods.predictor import Predictor, answer_batch, empty_documents_note
from tfr_dist.methods.tables import feature_table, prediction_table
from tfr_dist.models import load
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.inputs import vectors_named
from tfr_dist.runs.jobs import ApplyJob, ReadOptions
from tfr_dist.runtime.executors import current_executor
from tfr_dist.runtime.progress import Progress
from tfr_dist.views.base import View, bind_columns


class ApplyRun:
    def __init__(self, job: ApplyJob) -> None:
        check_output(job.out)
        if (predictor := getattr(load(job.model), "predictor_", None)) is None:
            raise InputError(
                f"{job.model} is a regressor, or was fitted on Gram matrices. Apply it from Python, with "
                "tfr_dist.load."
            )
        for encoder in predictor.encoders.values():
            encoder.verify()
        self.job, self.predictor, self.predicting = job, predictor, job.verb == "predict"
        self.table = table = open_table(job.input, encoding=job.reading.encoding)
        self.keys = bind_columns(_views_on(table, predictor, job.reading), table)
        label, ids = table.column_for("label", job.reading.label), table.column_for("id", job.reading.id)
        self.request = request_for(self.keys.values(), id_column=ids, label_column=label)
        self.n_empty, self.counts = 0, Counter[str]()
        self.scorer = predictor.guesses(predictor.no_rows).scorer()

    def execute(self, progress: Progress) -> Summary:
        current_executor().check(None)
        progress.begin("Predicting" if self.predicting else "Transforming")
        n_rows = write_table(self.job.out, self._tables(progress))
        notes = [empty_documents_note(self.n_empty, self.job.input)] if self.n_empty else []
        summary: Summary = {"rows": n_rows, "warnings": notes + self.scorer.notes("Rows")}
        if self.counts:
            summary["target_shares"] = {name: count / n_rows for name, count in self.counts.items()}
        summary["task"] = self.predictor.kind.task
        if self.scorer.rows:
            summary["scores"] = {"rows": self.scorer.rows, "adapted": self.scorer.scores()}
        return summary

    def _tables(self, progress: Progress) -> Iterator[pa.Table]:
        task, done = partial(answer_batch, Predictor.unchanged, self.keys, self.table.header), 0
        shared = self.predictor.portable()
        for batch in current_executor().stream(task, shared, self.table.batches(self.request)):
            yield self._table(row_ids(batch.ids, done, len(batch.values)), batch.values, batch.labels)
            done += len(batch.values)
            self.n_empty += batch.n_empty
            progress.advance()
        if not done:
            yield self._table(row_ids(pa.array([], pa.string()), 0, 0), self.predictor.no_rows, None)

    def _table(self, ids: pd.Series, features: Array, labels: pa.Array | None) -> pa.Table:
        if not self.predicting:
            return feature_table(ids, self.predictor.transformed(features))
        guesses = self.predictor.guesses(features)
        for name, share in guesses.shares(guesses.values).items() if len(ids) else ():
            self.counts[name] += round(share * len(ids))
        if labels is not None:
            cells = self.predictor.kind.from_file(labels.to_numpy(zero_copy_only=False))
            self.scorer.add(without(cells, self.job.reading.missing_label), guesses.values)
        return prediction_table(ids, guesses)


def _views_on(table: Table, predictor: Predictor, reading: ReadOptions) -> dict[str, View]:
    """The model's views, on the columns that the flags name instead of those it was fitted on."""
    views, vectors = predictor.views, [vectors_named(table, name).column for name in reading.vectors]
    for option, given in (("text", reading.text), ("vectors", vectors)):
        if not given:
            continue
        own = {name: view for name, view in views.items() if view.reads_text == (option == "text")}
        columns = list(dict.fromkeys(view.column for view in own.values()))
        if len(given) != len(columns):
            raise InputError(f"This model takes `{option}` {len(columns)} times, not {len(given)}.")
        views |= {name: replace(view, column=given[columns.index(view.column)]) for name, view in own.items()}  # type: ignore[type-var]
    return views
