"""A saved model applied to a file of any size: batches stream through the workers, in order."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import Request
from tfr_dist.corpus.embedding import EmbeddingEncoder
from tfr_dist.corpus.files import Corpus, open_corpus
from tfr_dist.corpus.staging import Key
from tfr_dist.corpus.writing import check_output, write_table
from tfr_dist.errors import InputError
from tfr_dist.estimator.predictor import Predictor, empty_documents_note
from tfr_dist.execution.executors import current_executor
from tfr_dist.execution.progress import Progress
from tfr_dist.inputs.columns import bind_columns, request_for
from tfr_dist.inputs.rows import Rows
from tfr_dist.models import load
from tfr_dist.report.summary import Summary
from tfr_dist.runs.answering import answer
from tfr_dist.runs.jobs import ApplyJob, Reading
from tfr_dist.runs.reading import id_column, vectors_named
from tfr_dist.runs.tables import feature_table, prediction_table
from tfr_dist.views import Vectors, View


@dataclass(frozen=True)
class ApplyRun:
    job: ApplyJob
    predictor: Predictor
    rows: Rows
    keys: Mapping[str, Key]
    request: Request

    @classmethod
    def prepare(cls, job: ApplyJob) -> "ApplyRun":
        check_output(job.out)
        if (predictor := getattr(load(job.model), "predictor_", None)) is None:
            raise InputError(
                f"{job.model} is a regressor, or was fitted on Gram matrices. Apply it from Python, with "
                "tfr_dist.load."
            )
        for encoder in predictor.encoders.values():
            if isinstance(encoder, EmbeddingEncoder):
                encoder.network()  # refuses other weights before any work
        corpus = open_corpus(job.input, encoding=job.reading.encoding)
        rows = Rows.of_corpus(corpus)
        keys = bind_columns(_views_on(corpus, predictor, job.reading), rows)
        label = corpus.require(job.reading.label, "--label") if job.reading.label else corpus.find("label")
        request = request_for(keys.values(), id_column=id_column(corpus, job.reading), label_column=label)
        return cls(job, predictor, rows, keys, request)

    def execute(self, progress: Progress) -> Summary:
        current_executor().check(None)
        progress.begin("Predicting" if self.job.verb == "predict" else "Transforming")
        tally: Counter[str] = Counter()
        counts = np.zeros(len(self.predictor.classes), np.int64)
        n_rows = write_table(self.job.out, self._tables(progress, tally, counts))
        notes = [empty_documents_note(tally["empty"], self.job.input)] if tally["empty"] else []
        summary: Summary = {"rows": n_rows, "warnings": notes}
        if counts.any():
            names = map(str, self.predictor.classes)
            summary["target_shares"] = dict(zip(names, (counts / n_rows).tolist(), strict=True))
        if tally["scored"]:
            accuracy = tally["correct"] / tally["scored"]
            summary["scores"] = {"rows": tally["scored"], "adapted": {"accuracy": accuracy}}
        return summary

    def _tables(self, progress: Progress, tally: Counter[str], counts: Array) -> Iterator[pa.Table]:
        predictor, predicting = self.predictor, self.job.verb == "predict"
        method = "predict_proba" if predicting else "transform"
        names = np.array([str(name) for name in predictor.classes], dtype=object)

        def table(ids: pa.Array, values: Array) -> pa.Table:
            return (
                prediction_table(ids, predictor.classes, values) if predicting else feature_table(ids, values)
            )

        batches = (batch for piece in self.rows.pieces for batch in piece.batches(self.request))
        task = partial(answer, method, self.keys, replace(self.rows, pieces=()))
        for answers in current_executor().stream(task, predictor, batches):
            positions = pa.array(tally["rows"] + np.arange(len(answers.values)))
            yield table(positions if answers.ids is None else answers.ids, answers.values)
            tally.update(rows=len(positions), empty=answers.n_empty)
            if predicting:
                chosen = answers.values.argmax(axis=1)
                counts += np.bincount(chosen, minlength=len(counts))
                if answers.labels is not None:
                    truth = answers.labels.to_numpy(zero_copy_only=False)
                    tally.update(
                        scored=int(pd.notna(truth).sum()), correct=int((truth == names[chosen]).sum())
                    )
            progress.advance()
        if not tally["rows"]:
            yield table(
                pa.array([], pa.string()), predictor.answer(method, np.zeros((0, predictor.n_outputs)))
            )


def _views_on(corpus: Corpus, predictor: Predictor, reading: Reading) -> dict[str, View]:
    """The model's views, on the columns that the flags name instead of those it was fitted on."""
    views: dict[str, View] = {name: encoder.view for name, encoder in predictor.encoders.items()}
    vectors = [vectors_named(corpus, name).column for name in reading.vectors]
    for flag, given, of_text in (("--text", reading.text, True), ("--vectors", vectors, False)):
        if not given:
            continue
        own = {name: view for name, view in views.items() if isinstance(view, Vectors) != of_text}
        columns = list(dict.fromkeys(view.column for view in own.values()))
        if len(given) != len(columns):
            raise InputError(f"This model takes {flag} {len(columns)} times, not {len(given)}.")
        views |= {name: replace(view, column=given[columns.index(view.column)]) for name, view in own.items()}  # type: ignore[arg-type]
    return views
