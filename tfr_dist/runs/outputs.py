"""All that a run hands over: predictions, sheets to fill in, the model, the report and the summary."""

import json
import posixpath
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.files.write import Lines, speller, write_table
from tfr_dist.data.files.xlsx import DropDown
from tfr_dist.data.identity import as_written, has_distinct_ids
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary, mkl_page
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.base import Guesses
from tfr_dist.labels.tags import NO_TAGS
from tfr_dist.model.file import Model
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answer, Answers
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import Records
from tfr_dist.review.findings import Findings
from tfr_dist.review.state import ReviewState
from tfr_dist.review.target import Target
from tfr_dist.runs.folder import (
    ANSWERS,
    CONFLICTS,
    FOLDER_VERSION,
    MODEL,
    PREDICTIONS,
    REPORT,
    REVIEW,
    TO_CHECK,
    TO_RECHECK,
    WEIGHTS,
    RunFolder,
)
from tfr_dist.runs.jobs import OUT_FORMATS, ReadOptions
from tfr_dist.runs.keeping import Kept, with_kept_columns
from tfr_dist.runs.sheets import DIGEST, ROW, edited_labels
from tfr_dist.runs.status import SUMMARY
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record

DELIVERED = f"{REVIEW}/delivered.json"
WRITTEN = "written"
BEFORE = "Before your answers: "
# A spreadsheet's cell holds little more. It counts a letter outside the basic plane twice.
MOST_CELL_LETTERS = 32_000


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

    values: Array  # of the rows that the batch always holds
    outputs: Array
    answers: dict[int, str]
    edition: int  # of the log

    @classmethod
    def of(cls, state: ReviewState, edition: int = 0) -> "Written":
        return cls(state.guesses.values[state.batch.is_own], state.targets.outputs, state.listed, edition)

    @classmethod
    def read(cls, record: Record, target: Target) -> "Written":
        """In a folder of version 2, every row has a code, and a record without names has the fit's."""
        targets, codes = target.batch.targets, record["answers"]
        places, names = record.get("places", np.arange(len(codes))), record.get("names", targets.written)
        rows = target.rows_at(places[codes != UNKNOWN]).tolist()
        answers = {row: str(names[code]) for row, code in zip(rows, codes[codes != UNKNOWN], strict=True)}
        return cls(
            record["labels"], record.get("outputs", targets.outputs), answers, int(record.get("edition", 0))
        )

    def record(self, batch: LabelledBatch) -> Record:
        codes, names = pd.factorize(np.array([*self.answers.values()], object))
        return {
            "labels": self.values,
            "outputs": self.outputs.astype(str),
            "places": batch.places(np.array([*self.answers], int)),
            "answers": codes,
            "names": names.astype(str),
            "edition": np.array(self.edition),
        }


@dataclass(frozen=True)
class Outputs:
    """Each file is replaced whole, and follows from the fit and the log. So an update mends a killed one."""

    folder: RunFolder
    kept: Kept
    answers: Answers
    worded: Callable[[str], str] = str  # for whoever reads the warnings
    _notes: list[str] = field(default_factory=list)

    @property
    def out_format(self) -> str:
        return self.answers.out_format or self.kept.facts.get("out_format", "csv")

    @property
    def last_written(self) -> Written:
        with suppress(InputError):
            return Written.read(Records(self.folder.location / REVIEW).get(WRITTEN), self.kept.target)
        return Written.of(ReviewState(self.kept.batch))

    def write(self, state: ReviewState, superseded: int | None = None, notes: Sequence[str] = ()) -> Summary:
        """All but summary.json, which it returns. An update says how many answers it found replaced."""
        facts, last, precision = self.kept.facts, self.last_written, self.answers.precision
        warnings = [BEFORE * bool(state.given) + note for note in facts["warnings"]]
        findings = Findings.of(facts | {"warnings": warnings, "folder_version": FOLDER_VERSION}, state)
        routing = state.routing(precision) if precision else None
        gone = {row: label for row, label in last.answers.items() if row not in state.listed}
        self._model(state, precision)
        files = self._predictions(state, routing, last)
        summary = self.kept.target.summary(findings, routing) | self.answers.team()
        self._list_answers(state, gone)
        sheets, notes = self._sheets(state), list(map(self.worded, [*notes, *self._notes]))
        if superseded is not None:
            counts = {
                "superseded": superseded,
                "withdrawn": len(gone),
                "conflicts": len(self.answers.conflicts),
            }
            summary["update"] = _changes(state, last) | counts | {"warnings": notes}
        summary["warnings"] = list(dict.fromkeys([*summary["warnings"], *notes]))
        summary |= {"files": [*files, REPORT, *sheets, MODEL, SUMMARY], "out_format": self.out_format}
        (self.folder.location / REPORT).write_bytes(findings.page(summary, in_folder=True))
        return summary

    def _model(self, state: ReviewState, precision: float | None) -> None:
        model, file = self.kept.model, self.folder.location / MODEL
        if state.given or state.votes or self.answers.withdrawn or precision:
            replace(model, fitted={**model.fitted, **state.attributes, **state.promise(precision)}).write(
                file
            )
        else:
            file.write_bytes((self.folder.location / REVIEW / MODEL).read_bytes())

    def _predictions(self, state: ReviewState, routing: Routing | None, last: Written) -> list[str]:
        """Returns the files' names. Those of formats that were once asked for are kept up to date."""
        home, guesses, ours = (
            self.folder.location,
            state.guesses,
            partial(self.kept.target.predictions, state, routing),
        )
        asked = PREDICTIONS, in_format(PREDICTIONS, self.out_format)
        names = [in_format(PREDICTIONS, own) for own in OUT_FORMATS]
        names = [name for name in names if name in asked or (home / name).exists()]
        delivered, digests = {}, {}
        with suppress(FileNotFoundError, ValueError):  # a folder of version 2 has no such record
            delivered = json.loads((home / DELIVERED).read_bytes())
        for name in names:
            found = (home / name).digest() if (home / name).exists() else None
            theirs = self._set_aside(name) if found != delivered.get(name) else None
            self._table(
                name, with_kept_columns(self.folder, ours()) if self._keeps_columns else ours(speller(name))
            )
            digests[name] = (home / name).digest()
            if theirs and found != digests[name]:
                # An update that was killed has left the newer labels.
                cells = guesses.renamed(last.outputs).cells(last.values), guesses.cells(guesses.values)
                self._note_edits(name, theirs, cells, is_certain=bool(delivered))
        self.folder.write_json(DELIVERED, digests)
        return names

    @property
    def _keeps_columns(self) -> bool:
        return self.kept.facts.get("keep_columns", False)

    def _note_edits(self, name: str, theirs: Location, ours: Sequence[Array], *, is_certain: bool) -> None:
        """They are not taken as answers: a file that was only sorted or filled down would teach nonsense."""
        ids = (self.kept.reading.target_id or self.kept.reading.id) if self._keeps_columns else None
        batch = self.kept.batch
        if changed := {} if batch.sampled else edited_labels(theirs, ReadOptions(id=ids), batch, ours):
            advice = (
                f"The labels that you changed ({len(changed):,}) are in {self._keep('edits.csv', changed)}. "
                "To make answers of them, give that file to an update."
            )
        else:
            advice = "To make answers of labels in it, give an update a file of their id and label."
        if changed or is_certain:
            self._notes.append(
                f"{name} had been edited, and is written anew. Yours is kept as {theirs}. {advice}"
            )

    def _list_answers(self, state: ReviewState, gone: Mapping[int, str]) -> None:
        if gone:
            kept = self._keep("withdrawn.csv", gone)
            self._notes.append(f"Answers withdrawn: {len(gone):,}. They are kept in {kept}.")
        rows = np.array([*state.listed], int)
        rows = rows[np.argsort(state.batch.places(rows))]
        self._listing(
            ANSWERS,
            ANSWERS,
            rows,
            state.targets.brief(state.own_answers[rows]),
            **self.answers.persons_column(rows),
        )
        Records(self.folder.location / REVIEW).put(
            WRITTEN, Written.of(state, self.answers.edition).record(state.batch)
        )

    def _sheets(self, state: ReviewState) -> list[str]:
        """Returns their names."""
        rows, guesses, conflicts = state.to_check, state.guesses, self.answers.conflicts
        disputed = [
            _in_words(state.listed.get(row), self.answers.person_of(row), held)
            for row, held in conflicts.items()
        ]
        sheets: dict[str, tuple[Array, dict[str, Any]]] = {
            TO_CHECK: (rows, state.brief_columns(rows)),
            TO_RECHECK: (state.doubtful, state.doubt_columns),
            CONFLICTS: (np.array([*conflicts], int), {"answers": disputed}),
        }
        names = []
        for name, (rows, columns) in sheets.items():
            if len(rows) or name == TO_CHECK:
                self.sheet(name, rows, guesses, **columns)
                names.append(self.name_of(name))
            else:
                self._withdraw(name)
        if conflicts:
            self._notes.append(
                f"Rows with conflicting answers: {len(conflicts):,}. Those answers do not count until you "
                f"give each row its label in {self.name_of(CONFLICTS)}, and update."
            )
        return names

    def sheet(self, name: str, rows: Array, guesses: Guesses, **columns: Any) -> None:
        """With an empty `label`, and whole documents."""
        table = pa.table(
            {
                "id": self._ids(rows),
                **columns,
                "label": pa.array([""] * len(rows), pa.string()),
            }
        )
        if self.kept.batch.corpus.columns:
            cells = [_cells(text or "") for text in self.kept.batch.texts(rows)]
            for at in range(max(map(len, cells), default=1)):
                texts = pa.array(["".join(own[at : at + 1]) for own in cells], pa.string())
                table = table.append_column("text" if at == 0 else f"text {at + 1}", texts)
        for own in forms_of(name):
            self._set_aside(own)
        table = self._stamped(table, rows, name)
        self._table(self.name_of(name), [table], DropDown("label", guesses.choices))
        for own in set(forms_of(name)) - {self.name_of(name)}:
            (self.folder.location / own).remove()

    def listing(self, name: str, frame: pd.DataFrame) -> str:
        """A table to read, which no update takes back. Returns its file's name."""
        self._set_aside(file := self.name_of(name))
        self._table(file, [as_listing(frame)])
        return file

    def _table(
        self, name: str, tables: Iterable[pa.Table | Lines], drop_down: DropDown | None = None
    ) -> None:
        """A new table is no more open to others than the predictions are."""
        file, like = self.folder.location / name, self.folder.location / PREDICTIONS
        is_new = not file.exists()
        write_table(file.url, tables, replace=True, drop_down=drop_down, warn=self._notes.append)
        if is_new:
            file.copy_mode(like)

    def name_of(self, sheet: str) -> str:
        return forms_of(sheet)[self.out_format == "xlsx"]

    def _listing(self, file: str, name: str, rows: Array, labels: Any, **columns: Any) -> None:
        table = pa.table({"id": pa.array(self.kept.batch.ids.take(rows)), "label": labels, **columns})
        self._table(file, [self._stamped(table, rows, name)])

    def _keep(self, name: str, labels: Mapping[int, str]) -> Location:
        """As a file that an update would take."""
        file, cells = _aside(name), [label or NO_TAGS for label in labels.values()]
        self._listing(file, name, np.array([*labels]), cells)
        return self.folder.location / file

    def _ids(self, rows: Array) -> pa.Array:
        """A workbook would respell a date or a fraction."""
        ids = self.kept.batch.ids.take(rows)
        return pa.array(ids) if ids.dtype.kind in "iu" else pa.array(as_written(ids), pa.string())

    def _stamped(self, table: pa.Table, rows: Array, name: str) -> pa.Table:
        """With the columns by which `Sheet` finds the rows again. Positions serve where ids do not."""
        batch, prefix = self.kept.batch, f"{kind_of(name)}-{self.answers.edition}"
        if batch.sampled or not has_distinct_ids(batch.ids):
            table = table.append_column(ROW, [batch.places(rows)])
        stamps = [f"{prefix}-{own}" for own in batch.digests_of(rows)]
        return table.append_column(DIGEST, pa.array(stamps, pa.string()))

    def _withdraw(self, sheet: str) -> None:
        for name in forms_of(sheet):
            self._set_aside(name)
            (self.folder.location / name).remove()

    def _set_aside(self, name: str) -> Location | None:
        """Notes in other columns are the user's work too."""
        if not (file := self.folder.location / name).exists():
            return None
        kept = self.folder.location / _aside(name)
        with file.filesystem.open(file.path) as theirs, kept.writing() as copy:
            shutil.copyfileobj(theirs, copy)
        kept.copy_mode(file)
        return kept


def as_listing(frame: pd.DataFrame) -> pa.Table:
    """With no text longer than a cell holds."""

    def cells(column: pd.Series) -> pa.Array:
        if column.dtype.kind in "if":
            return pa.array(column, from_pandas=True)
        return pa.array([_cells(str(own))[0] for own in column], pa.string())

    return pa.table({name: cells(column) for name, column in frame.items()})


def write_machine(folder: RunFolder, model: Model, summary: Summary) -> Summary:
    """The outputs of `tfr mkl`, which labels no target."""
    model.write(folder.location / MODEL)
    # One row with two classes, and otherwise one for each class.
    weights, kernels = np.atleast_2d(model.fitted["kernel_weights_"]), model.fitted["kernels_"]
    names = ["weight"] if len(weights) == 1 else [f"weight_{name}" for name in summary["classes"]]
    columns = {"kernel": [kernel.name for kernel in kernels]} | dict(zip(names, weights, strict=True))
    folder.write_table(WEIGHTS, pa.table(columns))
    (folder.location / REPORT).write_bytes(mkl_page(summary))
    return summary | {"files": [MODEL, WEIGHTS, REPORT, SUMMARY]}


def _changes(state: ReviewState, last: Written) -> dict[str, Any]:
    """Since the files were last written."""
    answers, guesses, held = state.listed, state.guesses, state.batch.is_own
    known = set(map(str, last.outputs))
    differs = guesses[held].differs(guesses.translated(last.values, last.outputs))
    return {
        "answers": len(answers),
        "new_answers": sum(label != last.answers.get(row) for row, label in answers.items()),
        "new_classes": [name for name in map(str, guesses.outputs) if name not in known],
        "changed": round(state.stands_for[held][differs].sum()),
        "doubtful": len(state.doubtful),
        "learns": state.learns,
        "last_round": state.last_round,
    }


def _in_words(counting: str | None, person: str | None, held: Sequence[Answer]) -> str:
    said = [(own.label, own.person or posixpath.basename(own.file) or "Python") for own in held]
    said += [(counting, f"{person}, " * bool(person) + "counts for now")] * (counting is not None)
    return " / ".join(f"{label or NO_TAGS} ({source})" for label, source in said)


def _aside(name: str) -> str:
    return f"{REVIEW}/replaced/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{name}"


def _cells(text: str) -> list[str]:
    size = MOST_CELL_LETTERS // (2 if max(text, default="") > "\uffff" else 1)
    return [text[at : at + size] for at in range(0, len(text), size)] or [""]
