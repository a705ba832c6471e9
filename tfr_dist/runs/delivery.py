"""The tables that a run hands over: its predictions, and its sheets to fill in."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from tfr_dist.data.checked import as_written
from tfr_dist.data.files.output import write_table
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.data.files.xlsx import DropDown
from tfr_dist.data.table import Table
from tfr_dist.data.targets import NO_TAGS
from tfr_dist.evaluation.guesses import Guesses, TagGuesses
from tfr_dist.methods.tables import beside, prediction_table
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.corpus import damaged
from tfr_dist.review.start import Start
from tfr_dist.runs.folder import PREDICTIONS, REVIEW, RunFolder
from tfr_dist.runs.jobs import OUT_FORMATS
from tfr_dist.runs.sheets import with_rows

COLUMNS = f"{REVIEW}/columns.arrow"
HAS_IDS = b"has_ids"
# A spreadsheet's cell holds little more. It counts a letter outside the basic plane twice.
MOST_CELL_LETTERS = 32_000


def keep_columns(folder: RunFolder, target: Table, has_ids: bool) -> None:
    """In Arrow's own format, which holds blank and repeated names."""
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


@dataclass(frozen=True)
class Delivery:
    folder: RunFolder
    start: Start
    out_format: str
    keeps_columns: bool
    notes: list[str] = field(default_factory=list)  # on cells that a workbook could not hold

    def predictions(self, guesses: Guesses, is_auto: Array | None) -> list[str]:
        """Returns the files' names. Those of formats that were once asked for are kept up to date."""
        ours = prediction_table(self.start.ids, guesses, self.start.is_empty, is_auto)
        names = [in_format(PREDICTIONS, own) for own in OUT_FORMATS]
        asked = PREDICTIONS, in_format(PREDICTIONS, self.out_format)
        names = [name for name in names if name in asked or (self.folder.location / name).exists()]
        for name in names:
            # People write in a sheet that has their own columns.
            if name.endswith("xlsx") or (self.keeps_columns and name == PREDICTIONS):
                self._set_aside(name)
            tables = self._with_columns(ours) if self.keeps_columns else [ours]
            write_table((self.folder.location / name).url, tables, replace=True, warn=self.notes.append)
        return names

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
        location, table = self.folder.location / self.name_of(name), with_rows(table, self.start.ids, rows)
        write_table(
            location.url, [table], replace=True, drop_down=DropDown("label", choices), warn=self.notes.append
        )
        for own in set(forms_of(name)) - {self.name_of(name)}:
            (self.folder.location / own).remove()

    def _ids(self, rows: Array) -> pa.Array:
        """A workbook would respell a date or a fraction."""
        ids = self.start.ids.take(rows)
        return pa.array(ids) if ids.dtype.kind in "iu" else pa.array(as_written(ids), pa.string())

    def withdraw(self, sheet: str) -> None:
        for name in forms_of(sheet):
            self._set_aside(name)
            (self.folder.location / name).remove()

    def _set_aside(self, name: str) -> None:
        """Notes in other columns are the user's work too."""
        if (file := self.folder.location / name).exists():
            kept = f"{REVIEW}/replaced/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{name}"
            (self.folder.location / kept).write_bytes(file.read_bytes())


def _cells(text: str) -> list[str]:
    size = MOST_CELL_LETTERS // (2 if max(text, default="") > "\uffff" else 1)
    return [text[at : at + size] for at in range(0, len(text), size)] or [""]
