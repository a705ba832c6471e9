"""The review of a run folder: sheets of answers in, and every output written anew."""

import os
import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.files.write import check_room
from tfr_dist.data.targets import NO_TAGS
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Examples, Summary, one_line
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.methods.findings import EXCERPT_LETTERS, Findings, compared
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file, write_model_file
from tfr_dist.methods.tables import guess_columns
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.answers import Answer, Answers, Entry
from tfr_dist.review.session import Review
from tfr_dist.review.standing import Standing
from tfr_dist.review.start import INDEX, Start
from tfr_dist.runs.delivery import Delivery, Written, in_format
from tfr_dist.runs.edits import notes_on_edits
from tfr_dist.runs.folder import (
    ANSWERS,
    AUDIT,
    CONFLICTS,
    DERIVED,
    FOLDER_VERSION,
    LOG,
    MODEL,
    PREDICTIONS,
    REPORT,
    REVIEW,
    SUMMARY,
    TO_CHECK,
    TO_RECHECK,
    RunFolder,
)
from tfr_dist.runs.intake import SHEETS, Intake
from tfr_dist.runs.jobs import OUT_FORMATS, ReadOptions
from tfr_dist.settings import require_choice

WRITTEN = "written"
BEFORE = "Before your answers: "


class RunReview(Review):
    """A `Review` whose answers are on disk as soon as they are given. `open_run` makes one."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, home = folder, folder.location / REVIEW
        if not (home / INDEX).exists():
            raise InputError(
                f"{folder.location} does not hold its documents, as an earlier version wrote it. Name "
                "its inputs once: give `source` and `target` to an update."
            )
        self._stored = read_model_file(home / MODEL, STORED_TYPES)
        start, facts = Start.read(home, self._stored["fitted"]["predictor_"])
        self._fitted, self._reading = facts["summary"], ReadOptions.recalled(facts["reading"])
        answers = Answers(len(start.ids), folder.location / LOG, precision=facts["precision"])
        answers.refresh()
        self._begin(start, answers)

    def update(
        self,
        *files: "str | os.PathLike[str]",
        precision: float | None = None,
        new_classes: Collection[object] = (),
        out_format: str | None = None,
    ) -> Summary:
        """As `tfr update`: take the answers in the run's sheets and in `files`, and rewrite its outputs.

        Parameters
        ----------
        *files : str or path-like
            Tables with an `id` and a `label` column. Rows on which they disagree go to conflicts.csv.
        precision : float, default=None
            Adds `route` to predictions.csv, in this update and in later ones.
        new_classes : collection of labels, default=()
            New classes or tags that are meant, though they look like slips for known ones.
        out_format : {"csv", "xlsx", "parquet", "jsonl"}, default=None
            Also writes the predictions so, from now on. With "xlsx", the sheets to fill in are workbooks.

        Returns
        -------
        dict
            The new summary.json.

        Raises
        ------
        InputError
            If a file has an unknown id, has a label that looks like a slip, or was written for other
            documents. Then nothing is changed.

        See Also
        --------
        open_run : Has an example.
        """
        if precision is not None:
            require_precision(precision)
        superseded = self._take_in([os.fspath(file) for file in files], SHEETS, new_classes)
        if precision is not None and precision != self._answers.precision:
            self._answers.add(Entry(precision=float(precision)))
        self._use_format(out_format)
        return self._write(superseded)

    def _write_audit(self, rows: int, seed: int | None, out_format: str | None = None) -> tuple[int, str]:
        """Returns how many rows it has, and its name."""
        # The old sheet's answers go to the log before it is replaced.
        self._take_in([], [AUDIT])
        self._use_format(out_format)
        drawn, delivery = self._draw(rows, seed), self._delivery()
        delivery.sheet(AUDIT, drawn, self._standing.guesses)
        return len(drawn), delivery.name_of(AUDIT)

    def _take_in(
        self, files: Sequence[str], sheets: Sequence[str] = SHEETS, new_classes: Collection[object] = ()
    ) -> int:
        self._answers.refresh()
        intake = Intake(self._start, self._answers, self._last_written(), new_classes)
        return intake.take(self._folder.location, sheets, files, self._reading)

    def _last_written(self) -> "Written":
        with suppress(InputError):
            return Written.read(self._start.corpus.shelf.get(WRITTEN, afresh=True), self._start.targets)
        return Written.of(Standing(self._start, {}))

    def _write(self, superseded: int) -> Summary:
        """Each file is replaced whole, and follows from the log. So the next update mends a killed one."""
        folder, start, standing = self._folder, self._start, self._standing
        delivery, last, conflicts = self._delivery(), self._last_written(), self._answers.conflicts
        precision, guesses = self._answers.precision, standing.guesses
        routing = None if precision is None else standing.routing(precision)
        findings = self._findings(standing)
        gone = {row: label for row, label in last.answers.items() if row not in standing.listed}
        counts = {"superseded": superseded, "withdrawn": len(gone), "conflicts": len(conflicts)}
        summary = findings.summary(start.truth) | {"update": _changes(standing, last) | counts}
        summary |= {"routing": routing.summary()} if routing else {}

        state = self._stored | {"fitted": self._stored["fitted"] | standing.fitted}
        write_model_file(folder.location / MODEL, state, STORED_TYPES)
        files = delivery.predictions(guesses, routing.is_auto if routing else None)
        delivery.notes.extend(notes_on_edits(delivery, last, guesses, self._reading))
        if gone:
            kept = delivery.keep("withdrawn.csv", gone)
            delivery.notes.append(f"Answers withdrawn: {len(gone):,}. They are kept in {kept}.")
        listed = np.array([*standing.listed], int)
        delivery.listing(ANSWERS, ANSWERS, listed, standing.brief(standing.own_answers[listed]))
        start.corpus.shelf.put(WRITTEN, Written.of(standing, delivery.edition).record())
        sheets = self._write_sheets(delivery, standing, conflicts)
        summary["warnings"] = list(dict.fromkeys([*summary["warnings"], *delivery.notes]))
        summary["update"]["warnings"] = delivery.notes
        summary |= {"files": [*files, REPORT, *sheets, MODEL, SUMMARY], "out_format": delivery.out_format}
        (folder.location / REPORT).write_bytes(findings.page(summary, in_folder=True))
        folder.write_json(SUMMARY, summary)
        return summary

    def _write_sheets(
        self, delivery: Delivery, standing: Standing, conflicts: dict[int, list[Answer]]
    ) -> list[str]:
        """Returns their names."""
        rows, guesses = standing.to_check, standing.guesses
        disputed = [_in_words(standing.listed.get(row), held) for row, held in conflicts.items()]
        sheets: dict[str, tuple[Array, dict[str, Any]]] = {
            TO_CHECK: (rows, guess_columns(guesses[rows])),
            TO_RECHECK: (standing.doubtful, self._doubts(standing)),
            CONFLICTS: (np.array([*conflicts], int), {"answers": disputed}),
        }
        names = []
        for name, (rows, columns) in sheets.items():
            if len(rows) or name == TO_CHECK:
                delivery.sheet(name, rows, guesses, **columns)
                names.append(delivery.name_of(name))
            else:
                delivery.withdraw(name)
        if conflicts:
            delivery.notes.append(
                f"Rows with conflicting answers: {len(conflicts):,}. Those answers do not count until you "
                f"give each row its label in {delivery.name_of(CONFLICTS)}, and update."
            )
        return names

    def _delivery(self) -> Delivery:
        out_format = self._answers.out_format or self._fitted.get("out_format", "csv")
        keeps_columns = self._fitted.get("keep_columns", False)
        return Delivery(self._folder, self._start, out_format, keeps_columns, self._answers.edition)

    def _use_format(self, out_format: str | None) -> None:
        if out_format is not None and out_format != self._delivery().out_format:
            require_choice("`out_format`", out_format, OUT_FORMATS)
            check_room(in_format(PREDICTIONS, out_format), len(self._start.ids))
            self._answers.add(Entry(out_format=out_format))

    def _findings(self, standing: Standing) -> Findings:
        start, fitted, guesses = self._start, self._fitted, standing.guesses
        unadapted = guesses.translated(start.unadapted, start.targets.outputs).copy()
        unadapted[standing.is_answered] = guesses.values[standing.is_answered]

        def read(rows: Array) -> tuple[pd.Series, list[str | None]]:
            return start.ids.take(rows), [
                text and one_line(text, EXCERPT_LETTERS) for text in start.texts(rows, " | ")
            ]

        spread = compared(guesses, unadapted, guesses.values)
        # The corpus has one copy of each source row, but the fit counted them all.
        spread |= {name: own for name, own in fitted.items() if name.startswith("source_")}
        spread["source_shares"] = dict.fromkeys(spread["classes"], 0.0) | spread["source_shares"]
        # The run added a few facts after the fit, such as its stages' times.
        written = {name: own for name, own in self._folder.read_json(SUMMARY).items() if name not in DERIVED}
        facts = (
            {"task": "classes", "sources": []}
            | written
            | fitted
            | {
                "folder_version": FOLDER_VERSION,
                "rows": fitted["rows"] | {"checked": int(standing.is_answered.sum())},
                **spread,
                "estimates": standing.estimates,
                "audit": standing.audit_summary,
                "warnings": [(BEFORE if standing.given else "") + note for note in fitted["warnings"]],
            }
        )
        examples = Examples.of(guesses, unadapted, standing.to_check, read)
        return Findings(facts, guesses, unadapted, standing.is_answered, examples, start.scatters)

    def _first_model(self) -> Any:
        from tfr_dist.models import load

        return load((self._folder.location / REVIEW / MODEL).url)


def _changes(standing: Standing, last: Written) -> dict[str, Any]:
    """Since the files were last written."""
    answers, guesses = standing.listed, standing.guesses
    known = set(map(str, last.outputs))
    return {
        "answers": len(answers),
        "new_answers": sum(label != last.answers.get(row) for row, label in answers.items()),
        "new_classes": [name for name in map(str, guesses.outputs) if name not in known],
        "changed": int(np.sum(guesses.differs(guesses.translated(last.values, last.outputs)))),
        "doubtful": len(standing.doubtful),
        "learns": standing.learns,
        "last_round": standing.last_round,
    }


def _in_words(counting: str | None, held: Sequence[Answer]) -> str:
    said = [(own.label, posixpath.basename(own.file) or "Python") for own in held]
    said += [(counting, "counts for now")] * (counting is not None)
    return " / ".join(f"{label or NO_TAGS} ({source})" for label, source in said)


def open_run(
    run: "str | os.PathLike[str]",
    source: "str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None" = None,
    target: "str | os.PathLike[str] | None" = None,
    **columns: Any,
) -> RunReview:
    """Open the review of a folder that `tfr fit` wrote.

    Answers are on disk as soon as they are given. `update()` rewrites the folder's files with them.

    Parameters
    ----------
    run : str or path-like
        The folder, or its URL.
    source, target : str or path-like, default=None
        The fit's inputs. They are needed once for a folder of version 1, which does not hold its documents.
        Several sources go in a list.
    **columns
        With those: `label`, `id` and `encoding`, if a fit of version 1 had them.

    Returns
    -------
    Review
        With one more method: `update(*files, ...)` does what `tfr update` does, and returns the
        new summary.

    Raises
    ------
    InputError
        If the folder holds no finished fit, or the inputs are not those of its fit.

    See Also
    --------
    Review : The same in memory, for a model fitted in Python.

    Examples
    --------
    >>> import subprocess, sys, tempfile
    >>> from tfr_dist import open_run
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, rows in {"s": "x,label 0,a 1,a 2,a 7,b 8,b 9,b", "t": "x 1 2 4 8 9"}.items():
    ...         with open(f"{folder}/{name}.csv", "w") as file:
    ...             print(*rows.split(), sep="\\n", file=file)
    ...     fit = [sys.executable, "-m", "tfr_dist", "fit", "s.csv", "t.csv", "--out", "run"]
    ...     done = subprocess.run(fit, cwd=folder, capture_output=True)
    ...     review = open_run(f"{folder}/run")
    ...     review.answer({2: "b"})
    ...     review.update()["target_shares"]
    {'a': 0.4, 'b': 0.6}
    """
    folder = RunFolder.at(os.fspath(run))
    if not folder.is_finished:
        state = (
            "has not finished" if folder.status.latest() else "is no run folder. Give what was given to `out`"
        )
        raise InputError(f"{folder.location} {state}.")
    summary = folder.read_json(SUMMARY)
    if "target_shares" not in summary:
        raise InputError(f"{folder.location} has no labelled target to review. It must come from tfr fit.")
    if summary.get("folder_version", 1) > FOLDER_VERSION:
        raise InputError(f"{folder.location} is newer than this program. Upgrade tfr_dist.")
    if unknown := columns.keys() - {"label", "id", "encoding"}:
        raise InputError(f"open_run takes the columns label, id and encoding, and no {min(unknown)}.")
    if (source is None) != (target is None) or (columns and source is None):
        raise InputError("To name the run's inputs again, give both `source` and `target`.")
    if source is not None and target is not None:
        from tfr_dist.runs.keeping import keep_again

        sources = [source] if isinstance(source, str | os.PathLike) else source
        keep_again(folder, [os.fspath(own) for own in sources], os.fspath(target), columns)
    return RunReview(folder)
