"""A finished run as the source of the next: its source's rows, and then the answers that it was given."""

import posixpath
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.table import BATCH_ROWS, MATRIX_COLUMN, Batch, Request, Table
from tfr_dist.errors import TFRWarning, redact
from tfr_dist.labels.scheme import Scheme
from tfr_dist.model.predictor import Predictor, answer_rows
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.review.answers import Answers
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import Corpus
from tfr_dist.review.correction import MOST_TEACHING_ANSWERS
from tfr_dist.review.opinions import Opinions, by_name
from tfr_dist.review.state import ReviewState
from tfr_dist.review.taught import sampled
from tfr_dist.runs.folder import LOG, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import FitJob, ReadOptions
from tfr_dist.runs.keeping import Kept
from tfr_dist.views import Words
from tfr_dist.views.base import View, columns_of, named_apart, text_columns

# Older answers stay in their own runs, so that no fit in a chain takes longer than the last.
MOST_ANSWERS = 5000
ANSWER_WEIGHT = 4
EARLIER_MODEL = "the earlier model"


@dataclass(frozen=True)
class Carried:
    name: str  # of the run
    table: Table
    n_answers: int  # its last rows
    n_forgotten: int
    views: Mapping[str, View]  # as the fit had them before it chose any
    scheme: Scheme
    reading: ReadOptions
    kept: Kept
    log: Answers

    @classmethod
    def read(cls, run: str, given: ReadOptions) -> "Carried":
        """A document's newest answer replaces any label that it had. `given` is as `with_target` takes it."""
        kept = Kept.read(folder := RunFolder.at(run))
        log = kept.target.answers(folder.location / LOG, kept.precision)
        batch, name, rows = kept.batch, redact(run).rstrip("/"), _source_rows(kept)
        state, short = ReviewState.of(batch, log), posixpath.basename(folder.location.path)
        reading = kept.reading if kept.facts["rows"]["source"] else kept.reading.for_one_file()
        reading = replace(reading.with_target(given), task=batch.targets.task)
        rows = rows.assign(
            label=np.array(batch.targets.written, object)[rows["label"].to_numpy(int)],
            is_answer=np.arange(len(rows)) >= len(rows) - kept.facts.get("carried", 0),
        )
        answered = np.array([*dict.fromkeys([*reversed([*state.given]), *state.listed])][::-1], int)
        answers = {
            "id": [f"{short}/{own}" for own in batch.ids.take(answered)],
            "label": np.array(state.targets.written, object)[state.answers[answered]],
            "position": batch.positions[answered],
        }
        news = pd.DataFrame(answers).assign(is_answer=True).drop_duplicates("position", keep="last")
        rows = pd.concat([rows, news[news["position"] != UNKNOWN]], ignore_index=True)
        if batch.corpus.columns and len(news):
            documents = pd.Series(
                [tuple(own.values()) for own in batch.corpus.texts(rows["position"].to_numpy(int))]
            )
            is_new = rows.index >= len(rows) - np.sum(news["position"] != UNKNOWN)
            rows = rows[is_new | ~documents.isin(set(documents[is_new]))]
        forgotten = rows.index[rows["is_answer"]][:-MOST_ANSWERS]
        rows, scheme = rows.drop(forgotten), Scheme.recalled(kept.model.fitted)
        if scheme.descriptions and rows["label"].nunique() < 2:  # too few to learn from
            rows = rows[:0]
        views = kept.model.settings.get("views") or _before_choice(batch.predictor)
        table = _table(name, batch.corpus, rows, views, reading)
        count = int(rows["is_answer"].sum())
        return cls(name, table, count, len(forgotten), views, scheme, reading, kept, log)

    def answers_in(self, data: Dataset) -> dict[int, str]:
        """Of the target's rows that repeat an answered document, as a file that grows every month does."""
        rows = slice(data.n_labelled - self.n_answers, data.n_labelled)
        known = dict(zip(data.source.digests[rows], data.labels[rows], strict=True))
        repeats = np.flatnonzero(np.isin(data.target.digests, [*known])) if known and data.reads_text else ()
        return {int(row): data.targets.written[known[data.target.digests[row]]] for row in repeats}

    def opinions_on(self, batch: LabelledBatch) -> list[Opinions]:
        """A run without a source learned from opinions what no answer holds. Its model speaks for them."""
        if not self._rests_on_opinions:
            return []
        rows, predictor = (
            sampled(batch, batch.is_own, MOST_TEACHING_ANSWERS),
            ReviewState.of(self.kept.batch, self.log).predictor,
        )
        documents = pd.DataFrame(batch.documents(rows), columns=list(batch.corpus.columns))
        with warnings.catch_warnings(action="ignore", category=TFRWarning):
            labels = map(str, answer_rows(predictor, Predictor.labels, documents))
        pairs = zip(rows.tolist(), labels, strict=True)
        return [Opinions(EARLIER_MODEL, {row: own for row, own in pairs if own in batch.targets.codes})]

    @property
    def _rests_on_opinions(self) -> bool:
        facts = self.kept.facts
        return bool(by_name(self.log.opinions)) and facts["rows"]["source"] == facts.get("carried", 0)

    def weights(self, data: Dataset) -> Array | None:
        """The answers come from nearer the new documents than the sources do."""
        if not 0 < self.n_answers < data.n_labelled:
            return None
        is_answer = (data.source.kept >= data.n_labelled - self.n_answers) & ~data.is_description
        weights = np.where(is_answer, ANSWER_WEIGHT, 1.0)
        return np.asarray(weights / weights.mean())

    @property
    def remarks(self) -> list[str]:
        count, opinions = len(self.log.conflicts.keys() & self.log.labels), "Its opinions are of other rows. "
        opinions += (
            "Its model's labels stand in for them." if self._rests_on_opinions else "They were left behind."
        )
        return [
            f"Took the sources and settings of {self.name}, and {self.n_answers:,} earlier answers.",
            *[f"The {self.n_forgotten:,} oldest answers were left behind."] * bool(self.n_forgotten),
            *[opinions] * bool(by_name(self.log.opinions)),
            *[f"Of its conflicts, {count:,} are not settled. Their first answers were taken."] * bool(count),
        ]

    def completed(self, job: FitJob) -> FitJob:
        """With the earlier run's word for whatever it does not say."""
        facts = self.kept.facts
        settings = {name: own for name, own in self.kept.model.settings.items() if name != "store"}
        if not isinstance(settings.get("target_prior", ""), str):  # those were the shares of another file
            del settings["target_prior"]
        return replace(
            job,
            method=facts["method"],
            settings=settings | job.settings,
            reading=self.reading,
            precision=job.precision or self.log.precision,
            out_format=job.out_format or self.log.out_format or facts.get("out_format", "csv"),
            keep_columns=job.keep_columns or facts.get("keep_columns", False),
        )

    def files(self, target: str | None, reading: ReadOptions, views: Mapping[str, View]) -> TaskFiles:
        files = TaskFiles.open([self.table] * bool(self.table.pieces), target, reading, views)
        return replace(files, scheme=self.scheme, is_renamed=True)


def _source_rows(kept: Kept) -> pd.DataFrame:
    """Each one's `id`, `label` and `position`. A folder of version 2 has only the rows of its corpus."""
    batch = kept.batch
    if batch.source_rows is None:
        rows = np.arange(batch.corpus.n_source)
        return pd.DataFrame({"id": rows.astype(str), "label": batch.targets.labels, "position": rows})
    table = batch.source_rows()
    if table["file"].nunique() > 1:
        table["id"] = table["file"].map(posixpath.basename) + "/" + table["id"]
    return table.loc[table["position"] != UNKNOWN, ["id", "label", "position"]]


def _before_choice(predictor: Predictor) -> dict[str, View]:
    texts = text_columns(predictor.views)
    words = {"words" if len(texts) == 1 else f"{column} words": Words(column) for column in texts}
    return {
        **words,
        **named_apart({name: own for name, own in predictor.views.items() if not own.reads_text}, words),
    }


def _table(
    name: str, corpus: Corpus, rows: pd.DataFrame, views: Mapping[str, View], reading: ReadOptions
) -> Table:
    matrices = {view: columns_of({view: own}) for view, own in views.items() if own.reads == "vectors"}
    is_bare = any(views[view].column is None for view in matrices)
    groups = {(MATRIX_COLUMN,) if is_bare else tuple(own): view for view, own in matrices.items()}
    columns = dict.fromkeys([*corpus.columns, reading.id or "id", reading.label or "label"], "text")
    columns |= {column: "vector" for group in groups for column in group}
    return Table(name, columns, [_Rows(corpus, rows, groups)] * bool(len(rows)), on_driver=True, bare=is_bare)


@dataclass(frozen=True)
class _Rows:
    corpus: Corpus
    rows: pd.DataFrame
    views: Mapping[tuple[str, ...], str]  # by the columns that they read

    def batches(self, request: Request) -> Iterator[Batch]:
        for start in range(0, len(self.rows), BATCH_ROWS):
            rows = self.rows[start : start + BATCH_ROWS]
            positions = rows["position"].to_numpy(int)
            documents = self.corpus.texts(positions)
            vectors = self.corpus.vectors(positions) if request.vectors else {}
            yield Batch(
                len(rows),
                {
                    name: pa.array([own[name] for own in documents], pa.large_string())
                    for name in request.texts
                },
                {group: vectors[self.views[group]] for group in request.vectors},
                pa.array(rows["id"].tolist(), pa.string()) if request.id else None,
                pa.array([own or None for own in rows["label"]], pa.string()) if request.label else None,
            )
