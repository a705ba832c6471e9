"""The tables that a run hands over: its predictions, and its sheets to fill in."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.checked import as_written
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.data.files.write import write_table
from tfr_dist.data.files.xlsx import DropDown
from tfr_dist.data.table import Table
from tfr_dist.data.targets import NO_TAGS, Targets, labels_by_row
from tfr_dist.evaluation.guesses import Guesses, TagGuesses
from tfr_dist.methods.tables import beside, prediction_table
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.corpus import damaged
from tfr_dist.review.standing import Standing
from tfr_dist.review.start import Start
from tfr_dist.runs.folder import PREDICTIONS, REVIEW, RunFolder
from tfr_dist.runs.jobs import OUT_FORMATS
from tfr_dist.runs.sheets import stamped
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record

COLUMNS = f"{REVIEW}/columns.arrow"
DELIVERED = f"{REVIEW}/delivered.json"
HAS_IDS = b"has_ids"
# A spreadsheet's cell holds little more. It counts a letter outside the basic plane twice.
MOST_CELL_LETTERS = 32_000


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


def in_format(name: str, ending: str) -> str:
    return name.removesuffix("csv") + ending


def forms_of(sheet: str) -> list[str]:
    """A user may save a sheet as any of these."""
    return [in_format(sheet, ending) for ending in ("csv", "xlsx", "ods", "xls")]


def kind_of(sheet: str) -> str:
    return PurePosixPath(sheet).stem


@dataclass(frozen=True)
class Written:
    """What the last update wrote, to count what the next one changes."""

    values: Array
    outputs: Array
    answers: dict[int, str]
    edition: int  # of the log

    @classmethod
    def of(cls, standing: Standing, edition: int = 0) -> "Written":
        return cls(standing.guesses.values, standing.targets.outputs, standing.listed, edition)

    @classmethod
    def read(cls, record: Record, targets: Targets) -> "Written":
        """A record without names has the fit's."""
        answers = labels_by_row(record.get("names", np.array(targets.written)).tolist(), record["answers"])
        return cls(
            record["labels"], record.get("outputs", targets.outputs), answers, int(record.get("edition", 0))
        )

    def record(self) -> Record:
        codes = np.full(len(self.values), UNKNOWN)
        codes[list(self.answers)], names = pd.factorize(np.array([*self.answers.values()], object))
        return {
            "labels": self.values,
            "outputs": self.outputs.astype(str),
            "answers": codes,
            "names": names.astype(str),
            "edition": np.array(self.edition),
        }


@dataclass(frozen=True)
class Delivery:
    folder: RunFolder
    start: Start
    out_format: str
    keeps_columns: bool
    edition: int = 0  # of the log
    notes: list[str] = field(default_factory=list)  # for the user
    # By name, where predictions that were not as we left them are kept, and whether that is certain.
    edited: dict[str, tuple[Location, bool]] = field(default_factory=dict)

    def predictions(self, guesses: Guesses, is_auto: Array | None) -> list[str]:
        """Returns the files' names. Those of formats that were once asked for are kept up to date."""
        ours = prediction_table(self.start.ids, guesses, self.start.is_empty, is_auto)
        names = [in_format(PREDICTIONS, own) for own in OUT_FORMATS]
        asked = PREDICTIONS, in_format(PREDICTIONS, self.out_format)
        names = [name for name in names if name in asked or (self.folder.location / name).exists()]
        delivered = {}
        with suppress(FileNotFoundError, ValueError):  # a folder of version 2 has no such record
            delivered = json.loads((self.folder.location / DELIVERED).read_bytes())
        digests = {}
        for name in names:
            file = self.folder.location / name
            found = _digest(file) if file.exists() else None
            kept = self._set_aside(name) if found != delivered.get(name) else None
            tables = self._with_columns(ours) if self.keeps_columns else [ours]
            self._write(name, tables)
            digests[name] = _digest(file)
            if kept and found != digests[name]:
                self.edited[name] = kept, bool(delivered)
        self.folder.write_json(DELIVERED, digests)
        return names

    def _write(self, name: str, tables: Iterable[pa.Table], drop_down: DropDown | None = None) -> None:
        """A new table is no more open to others than the predictions are."""
        file, like = self.folder.location / name, self.folder.location / PREDICTIONS
        is_new = not file.exists()
        write_table(file.url, tables, replace=True, drop_down=drop_down, warn=self.notes.append)
        if is_new:
            file.copy_mode(like)

    def _with_columns(self, ours: pa.Table) -> Iterator[pa.Table]:
        file, done = self.folder.location / COLUMNS, 0
        try:
            with file.filesystem.open(file.url) as stream, pa.ipc.open_stream(stream) as reader:
                for rows in reader:
                    theirs, has_ids = pa.Table.from_batches([rows]), bool(reader.schema.metadata[HAS_IDS])
                    yield beside(theirs, ours.slice(done, len(rows)), has_ids).replace_schema_metadata()
                    done += len(rows)
        except (OSError, pa.ArrowException) as error:
            raise damaged(file) from error
        if done != len(ours):
            raise damaged(file)

    def name_of(self, sheet: str) -> str:
        return forms_of(sheet)[self.out_format == "xlsx"]

    def sheet(self, name: str, rows: Array, guesses: Guesses, **columns: Any) -> None:
        """With an empty `label`, and whole documents."""
        table = pa.table(
            {
                "id": self._ids(rows),
                **columns,
                "label": pa.array([""] * len(rows), pa.string()),
            }
        )
        if self.start.corpus.columns:
            cells = [_cells(text or "") for text in self.start.texts(rows)]
            for at in range(max(map(len, cells), default=1)):
                texts = pa.array(["".join(own[at : at + 1]) for own in cells], pa.string())
                table = table.append_column("text" if at == 0 else f"text {at + 1}", texts)
        choices = [*map(str, guesses.outputs), *[NO_TAGS] * isinstance(guesses, TagGuesses)]
        for own in forms_of(name):
            self._set_aside(own)
        table = stamped(table, self.start, rows, kind_of(name), self.edition)
        self._write(self.name_of(name), [table], DropDown("label", choices))
        for own in set(forms_of(name)) - {self.name_of(name)}:
            (self.folder.location / own).remove()

    def listing(self, file: str, name: str, rows: Array, labels: Any) -> None:
        table = pa.table({"id": pa.array(self.start.ids.take(rows)), "label": labels})
        self._write(file, [stamped(table, self.start, rows, kind_of(name), self.edition)])

    def keep(self, name: str, labels: Mapping[int, str]) -> Location:
        """As a file that an update would take."""
        file, cells = _aside(name), [label or NO_TAGS for label in labels.values()]
        self.listing(file, name, np.array([*labels]), cells)
        return self.folder.location / file

    def _ids(self, rows: Array) -> pa.Array:
        """A workbook would respell a date or a fraction."""
        ids = self.start.ids.take(rows)
        return pa.array(ids) if ids.dtype.kind in "iu" else pa.array(as_written(ids), pa.string())

    def withdraw(self, sheet: str) -> None:
        for name in forms_of(sheet):
            self._set_aside(name)
            (self.folder.location / name).remove()

    def _set_aside(self, name: str) -> Location | None:
        """Notes in other columns are the user's work too."""
        if not (file := self.folder.location / name).exists():
            return None
        (kept := self.folder.location / _aside(name)).write_bytes(file.read_bytes())
        kept.copy_mode(file)
        return kept


def _aside(name: str) -> str:
    return f"{REVIEW}/replaced/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{name}"


def _digest(file: Location) -> str:
    with file.filesystem.open(file.path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _cells(text: str) -> list[str]:
    size = MOST_CELL_LETTERS // (2 if max(text, default="") > "\uffff" else 1)
    return [text[at : at + size] for at in range(0, len(text), size)] or [""]
