"""A saved model applied to a file of any size: batches stream through the workers, in order."""

import shlex
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from tfr_dist.data.files.file import bytes_at
from tfr_dist.data.files.whole import WholeRows, beside
from tfr_dist.data.files.write import check_output, write_table
from tfr_dist.data.table import RESERVED, Batch, Piece, Request, Table, request_for, row_ids
from tfr_dist.errors import InputError, redact
from tfr_dist.evaluation.report import Summary
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import without
from tfr_dist.model.drift import Profile
from tfr_dist.model.file import Model
from tfr_dist.model.predictor import (
    AnsweredBatch,
    Predictor,
    answer_batch,
    empty_documents_note,
    fetch_encoder,
)
from tfr_dist.model.routes import Routes
from tfr_dist.runs.folder import MODEL, folder_of
from tfr_dist.runs.inputs import has_known_header, open_input, views_on
from tfr_dist.runs.jobs import ApplyJob, ReadOptions
from tfr_dist.runtime.devices import requested_device
from tfr_dist.runtime.executors import current_executor
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.records import digest, fingerprint
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.views.base import bind_columns, suited, text_columns

LEAST_RESUMED_BYTES = 2**20
# No batch is routed until so many after it have been seen, so a smaller file is judged as a whole.
BATCHES_AHEAD = 12
NO_THRESHOLD = (
    "The rows have no route. No audit has shown the run's precision for new rows, or the run has opinions, "
    "which new rows lack."
)


class ApplyRun:
    def __init__(self, job: ApplyJob) -> None:
        check_output(job.out)
        model = Model.read(Location.of(job.model))
        predictor = model.fitted.get("predictor_") or _predictor_of_machine(job.model)
        if job.reading.embed is not None:
            fetch_encoder(predictor, job.reading.embed)
        for encoder in predictor.all_encoders:
            encoder.verify()
        self.scheme = Scheme.recalled(model.fitted)
        self.job, self.predictor, self.predicting = job, predictor, job.verb == "predict"
        reading, fitted = job.reading, ReadOptions.recalled(model.fitted.get("reading_", {}))
        table = open_input(
            job.input,
            replace(reading, task=predictor.kind.task),
            also=reading.text or [*fitted.target_text, *text_columns(predictor.views)],
        )
        if (
            reading.header is None
            and fitted.header is False
            and not reading.text
            and not has_known_header(table, fitted)
        ):
            raise InputError(
                f"The fit's source had no header. Say whether {table.name} has one: `header` or `no_header`."
            )
        self.notes, self.missing = list[str](), reading.missing_label or fitted.missing_label
        ids = _column(table, "id", reading.id, fitted.target_id, fitted.id)
        if ids is None and (known := fitted.target_id or fitted.id):
            self.notes.append(
                f"{table.name} has no column {known!r}, so its ids are positions. Name them with `id`."
            )
        label = _column(table, "label", reading.label, fitted.target_label, fitted.label)
        named = {kind: own or _as_in_target(table, fitted, kind) for kind, own in reading.columns().items()}
        views = views_on(table, predictor.views, named)
        self.table = table if reading.text else suited(views, table, (*RESERVED, *filter(None, (ids, label))))
        self.keys = bind_columns(views, self.table)
        label = None if label in self.keys.values() else label
        self.request = request_for(self.keys.values(), id_column=ids, label_column=label)
        self.whole = WholeRows(table) if job.keep_columns else None
        self.n_empty, self.counts, self.passed = 0, Counter[str](), Counter[str]()
        self.routes, self.n_auto = Routes({**model.fitted, "predictor_": predictor}), 0
        self.scorer = predictor.guesses(predictor.no_rows).scorer()

    def execute(self, progress: Progress) -> Summary:
        current_executor().check(None)
        progress.begin("Predicting" if self.predicting else "Transforming")
        with self._checkpoints() as store:
            n_rows = write_table(self.job.out, self._tables(progress, store), warn=self.notes.append)
        notes = list(map(self.job.worded, [*self.table.remarks, *self.notes]))
        notes += [empty_documents_note(self.n_empty, self.table.name)] if self.n_empty else []
        notes += self.routes.notes(
            self.table.name, f"start a new run on them and audit it:\n\n  {self._next}"
        )
        summary: Summary = {"rows": n_rows, "warnings": notes + self.scorer.notes("Rows")}
        if self.counts:
            summary["target_shares"] = {name: count / n_rows for name, count in self.counts.items()}
        if self.predicting and "routing_" in self.routes.attributes and not self.routes.promise:
            summary["warnings"].append(NO_THRESHOLD)
        elif self.predicting and (promise := self.routes.promise):
            routed = {"auto": self.n_auto, "review": n_rows - self.n_auto, "classes": dict(self.passed)}
            summary["routes"] = {"precision": promise["precision"]} | routed
        summary["task"] = self.predictor.kind.task
        if self.scorer.rows:
            summary["scores"] = {"rows": self.scorer.rows, "adapted": self.scorer.scores()}
        return summary

    @property
    def _next(self) -> str:
        run, _, name = self.job.model.rpartition("/")
        words = "tfr", "next", redact(run or ".") if name == MODEL else "RUN", redact(self.job.input)
        return f"{shlex.join(words)} --out NEW_RUN"

    @contextmanager
    def _checkpoints(self) -> Iterator[BlockStore | None]:
        """Beside the output. They outlast a crash, so that the same command goes on from there."""
        if bytes_at(self.job.input) < LEAST_RESUMED_BYTES:
            yield None
            return
        folder = folder_of(self.job)
        try:
            with folder.scratch(None, keep=False) as store:
                yield store if current_executor().sees([store.marker]) else None
        finally:
            if not folder.location.names():
                folder.location.remove()

    def _tables(self, progress: Progress, store: BlockStore | None) -> Iterator[pa.Table]:
        for table in self._own_tables(progress, store):
            yield (
                table
                if self.whole is None
                else beside(self.whole.take(len(table)), table, self.request.id is not None)
            )

    def _own_tables(self, progress: Progress, store: BlockStore | None) -> Iterator[pa.Table]:
        task, done = partial(answer_batch, None, self.keys, self.table.header), 0
        if store:
            task = partial(
                _answer_once, task, store, fingerprint(Location.of(self.job.model).digest(), self.keys)
            )
        shared, executor, pieces = self.predictor.portable(), current_executor(), self.table.pieces
        if any(encoder.suits_gpu for encoder in self.predictor.all_encoders):
            executor = executor.for_encoder()
        elif requested_device() == "cuda":
            self.notes.append("`device='cuda'` had no effect: this model has no encoder that a GPU can run.")
        # A file that cannot be split is parsed here, so that its batches still go to all the workers.
        if len(pieces) > 1 and executor.sees(self.table.files):
            batches = chain.from_iterable(
                executor.stream(partial(_answer_piece, task, self.request), shared, pieces)
            )
        else:
            batches = chain(executor.stream(task, shared, self.table.batches(self.request)))
        for batch in self._watched(batches, progress):
            yield self._table(batch, done)
            done += len(batch.values)
            self.n_empty += int(batch.is_empty.sum())
        if not done:
            none = AnsweredBatch(self.predictor.no_rows, np.zeros(0, bool), pa.array([], pa.string()), None)
            yield self._table(none, 0)

    def _watched(self, batches: Iterable[AnsweredBatch], progress: Progress) -> Iterator[AnsweredBatch]:
        waiting, seen = deque[AnsweredBatch](), list[AnsweredBatch]()
        for batch in batches:
            progress.advance()
            waiting.append(batch)
            seen += [batch] * self.predicting
            if len(waiting) > BATCHES_AHEAD:
                self.routes.watch(seen)
                seen = []
                yield waiting.popleft()
        self.routes.watch(seen)
        yield from waiting

    def _table(self, batch: AnsweredBatch, first_row: int) -> pa.Table:
        features, labels = batch.values, batch.labels
        ids = row_ids(batch.ids, first_row, len(features))
        if not self.predicting:
            columns = np.transpose(self.predictor.transformed(features))
            return pa.table({"id": pa.array(ids)} | {f"z{at}": column for at, column in enumerate(columns)})
        guesses = self.predictor.guesses(features)
        for name, share in guesses.shares(guesses.values).items() if len(ids) else ():
            self.counts[name] += round(share * len(ids))
        if labels is not None:
            cells = self.predictor.readout.truth_of(labels.to_numpy(zero_copy_only=False))
            truth = self.scheme.relabelled(without(cells, self.missing), self.predictor.kind)
            self.scorer.add(truth, guesses.values)
        is_auto = self.routes.is_auto(guesses.confidence, batch.is_empty)
        if is_auto is not None and (count := int(is_auto.sum())):
            self.n_auto += count
            shares = guesses.shares(guesses.values[is_auto])
            self.passed.update({name: round(share * count) for name, share in shares.items()})
        return guesses.table(ids, None, is_auto)


def _predictor_of_machine(file: str) -> Predictor:
    """Only its estimator, which is slow to import, can make one."""
    from tfr_dist.loading import load

    if (predictor := getattr(load(file), "predictor_", None)) is None:
        raise InputError(
            f"{file} is a regressor, or was fitted on Gram matrices. Apply it from Python, with "
            "tfr_dist.load."
        )
    return predictor


def _answer_once(
    answer: Callable[[Predictor, Batch], AnsweredBatch],
    store: BlockStore,
    model: str,
    predictor: Predictor,
    batch: Batch,
) -> AnsweredBatch:
    """A block's name follows from the model and the rows, so no other command can take it for its own."""
    name = digest(model, *batch.packed().values())
    try:
        kept = store.read(name)
    except DamagedBlockError:
        found = answer(predictor, batch)
        assert found.profile
        store.write(name, {"values": found.values, "is_empty": found.is_empty, "sums": found.profile.sums})
        return found
    return AnsweredBatch(kept["values"], kept["is_empty"], batch.ids, batch.labels, Profile(kept["sums"]))


def _answer_piece(
    answer: Callable[[Predictor, Batch], AnsweredBatch], request: Request, predictor: Predictor, piece: Piece
) -> list[AnsweredBatch]:
    return [answer(predictor, batch) for batch in piece.batches(request)]


def _column(table: Table, role: str, named: str | None, *remembered: str | None) -> str | None:
    """The one that the user names now, or named for the fit, or else any with the role's name."""
    if named:
        return table.require(named, role)
    find = table.find_label if role == "label" else table.find
    return next(filter(None, (find(own) for own in (*remembered, role) if own)), None)


def _as_in_target(table: Table, fitted: ReadOptions, kind: str) -> Sequence[str]:
    """New files are more often like the fit's target than like its source."""
    names = fitted.columns("target_")[kind]
    return names if all(map(table.find, names)) else ()
