"""What a run folder keeps of its fit. Every output follows from that and the log of answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfr_dist.data.files.whole import WholeRows, beside
from tfr_dist.data.identity import as_written
from tfr_dist.data.table import Table
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.labels.base import labels_by_row
from tfr_dist.labels.scheme import Scheme
from tfr_dist.model.file import Model
from tfr_dist.problem.dataset import Dataset
from tfr_dist.review.batch import INDEX, LabelledBatch
from tfr_dist.review.corpus import damaged
from tfr_dist.review.target import LargeTarget, Target
from tfr_dist.runs.folder import DERIVED, MODEL, REVIEW, RunFolder
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.status import SUMMARY
from tfr_dist.runtime.records import digest

CHECKED = f"{REVIEW}/checked.json"
COLUMNS = f"{REVIEW}/columns.arrow"
COMPARED_IDS = 200
HAS_IDS = b"has_ids"


@dataclass(frozen=True)
class Kept:
    model: Model
    target: Target  # its batch's corpus is in the folder
    facts: Summary  # the summary's entries that no answer changes
    reading: ReadOptions
    precision: float | None  # that the fit was asked to route at

    @property
    def batch(self) -> LabelledBatch:
        return self.target.batch

    @classmethod
    def read(cls, folder: RunFolder) -> "Kept":
        home = folder.location / REVIEW
        if not (home / INDEX).exists():
            raise InputError(
                f"{folder.location} does not hold its documents, as an earlier version wrote it. Name "
                "its inputs once: give `source` and `target` to an update."
            )
        model = Model.read(home / MODEL)
        batch, stored = LabelledBatch.read(home, model.predictor, Scheme.recalled(model.fitted))
        # The run added a few facts after the fit, such as its stages' times.
        summary = folder.read_json(SUMMARY) if folder.is_finished else {}
        later = {name: own for name, own in summary.items() if name not in DERIVED}
        facts = {"task": "classes", "sources": []} | later | stored["summary"]  # version 2 may lack those
        return cls(
            model,
            LargeTarget(batch, home) if batch.sampled and folder.is_finished else Target(batch),
            facts,
            ReadOptions.recalled(stored["reading"]),
            stored["precision"],
        )

    def write(self, folder: RunFolder) -> None:
        home, batch, reading = folder.location / REVIEW, self.batch, self.reading
        if not (home / MODEL).exists():
            self.model.write(home / MODEL)
        # Apart from the rest, since it is the one part that the inputs cannot give again.
        checked = labels_by_row(batch.targets.written, batch.checked)
        places = batch.places(np.array([*checked], int)).tolist()
        folder.write_json(CHECKED, list(zip(places, checked.values(), strict=True)))
        batch.write(home, {"summary": self.facts, "reading": reading.stored(), "precision": self.precision})


def inputs_digest(data: Dataset) -> str:
    if not data.sampled:
        return digest(data.source.verbatim_digests, data.labels, data.target.verbatim_digests)
    # No later check reads all of a large target's ids.
    ids = as_written(data.target.ids.take(data.target.sample(COMPARED_IDS))).tolist()
    return digest(data.source.verbatim_digests, data.labels, data.sampled.origin, ids)


def keep_columns(folder: RunFolder, target: Table, has_ids: bool) -> None:
    """In Arrow's own format, which holds blank and repeated names."""
    (folder.location / REVIEW).make_private()
    rows, options = WholeRows(target), pa.ipc.IpcWriteOptions(compression="zstd")
    schema = rows.schema.with_metadata({HAS_IDS: b"1" * has_ids})
    with (
        (folder.location / COLUMNS).writing() as stream,
        pa.ipc.new_stream(stream, schema, options=options) as writer,
    ):
        for table in rows:
            writer.write_table(table)


def kept_columns(folder: RunFolder) -> Iterator[tuple[pa.Table, bool]]:
    """Some rows at a time, with whether their ids are among the columns."""
    file = folder.location / COLUMNS
    try:
        with file.filesystem.open(file.url) as stream, pa.ipc.open_stream(stream) as reader:
            for rows in reader:
                yield pa.Table.from_batches([rows]), bool(reader.schema.metadata[HAS_IDS])
    except (OSError, pa.ArrowException) as error:
        raise damaged(file) from error


def with_kept_columns(folder: RunFolder, predictions: Iterator[pa.Table]) -> Iterator[pa.Table]:
    file, ours = folder.location / COLUMNS, next(predictions)
    for theirs, has_ids in kept_columns(folder):
        while len(ours) < len(theirs):
            if (more := next(predictions, None)) is None:
                raise damaged(file)
            ours = pa.concat_tables([ours, more])
        yield beside(theirs, ours.slice(0, len(theirs)), has_ids).replace_schema_metadata()
        ours = ours.slice(len(theirs))
    if len(ours) or next(predictions, None) is not None:
        raise damaged(file)
