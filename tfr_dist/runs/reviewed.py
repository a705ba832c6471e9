"""The review of a run folder: sheets of answers in, and every output written anew."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.checked import add_answers
from tfr_dist.data.files.output import check_room
from tfr_dist.data.targets import Targets, labels_by_row
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Examples, Summary, one_line
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.methods.findings import EXCERPT_LETTERS, Findings, compared
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file, write_model_file
from tfr_dist.methods.tables import guess_columns
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers, Entry
from tfr_dist.review.session import Review
from tfr_dist.review.standing import Standing
from tfr_dist.review.start import INDEX, Start
from tfr_dist.runs.delivery import Delivery, forms_of, in_format
from tfr_dist.runs.folder import (
    ANSWERS,
    AUDIT,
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
from tfr_dist.runs.jobs import OUT_FORMATS, ReadOptions
from tfr_dist.runs.sheets import has_distinct_ids, read_answers, read_by_row, with_rows
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record
from tfr_dist.settings import require_choice

SHEETS = (ANSWERS, TO_CHECK, TO_RECHECK, AUDIT)
WRITTEN = "written"
BEFORE = "Before your answers: "


@dataclass(frozen=True)
class Written:
    """What the last update wrote, to count what the next one changes."""

    values: Array
    outputs: Array
    answers: dict[int, str]

    @classmethod
    def of(cls, standing: Standing) -> "Written":
        return cls(standing.guesses.values, standing.targets.outputs, _by_row(standing))

    @classmethod
    def read(cls, record: Record, targets: Targets) -> "Written":
        """A record without names has the fit's."""
        answers = labels_by_row(record.get("names", np.array(targets.written)).tolist(), record["answers"])
        return cls(record["labels"], record.get("outputs", targets.outputs), answers)

    def record(self) -> Record:
        codes = np.full(len(self.values), UNKNOWN)
        codes[list(self.answers)], names = pd.factorize(np.array([*self.answers.values()], object))
        return {
            "labels": self.values,
            "outputs": self.outputs.astype(str),
            "answers": codes,
            "names": names.astype(str),
        }


def _by_row(standing: Standing) -> dict[int, str]:
    return labels_by_row(standing.targets.written, standing.own_answers)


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
            Tables with an `id` and a `label` column. A later file's answer replaces an earlier one's.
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
            If a file has an unknown id, or a label that looks like a slip. Then nothing is changed.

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
        self._emptied(AUDIT)
        return len(drawn), delivery.name_of(AUDIT)

    def _take_in(
        self, files: Sequence[str], sheets: Sequence[str] = SHEETS, new_classes: Collection[object] = ()
    ) -> int:
        """All are read before any is taken. Returns how many answers in `files` have been replaced since.

        A cell counts once, or it would undo every later correction.
        """
        own, standing = (
            ReadOptions(encoding=self._reading.target_encoding or self._reading.encoding),
            self._standing,
        )
        places = [
            (name, sheet.url, own)
            for name in sheets
            for form in forms_of(name)
            if (sheet := self._folder.location / form).exists()
        ]
        places += [(str(Location.of(file)), file, self._reading) for file in files]
        batches: list[tuple[str, dict[int, str]]] = []
        targets, listed = standing.targets, self._last_written().answers
        for origin, file, reading in places:
            # What a sheet has said before was queried then.
            said = [*self._answers.by_origin.get(origin, {}).values(), *listed.values()]
            known_here = targets.including(label for label in said if label is not None)
            given = self._read(file, reading, known_here, new_classes, may_be_blank=origin in SHEETS)
            if batches and batches[-1][0] == origin:  # one sheet, saved in two formats
                other = batches.pop()[1]
                if clash := [row for row in given if other.get(row, given[row]) != given[row]]:
                    raise InputError(
                        f"{Location.of(file)} and another copy of that sheet give the id "
                        f"{self._start.ids.iloc[clash[0]]!r} different labels. Remove the older file."
                    )
                given = other | given
            batches.append((origin, given))
            targets = targets.including(given.values())
        known, superseded = _by_row(standing), 0
        for origin, given in batches:
            read = (listed if origin == ANSWERS else {}) | self._answers.by_origin.get(origin, {})
            news = {row: own for row, own in given.items() if own != read.get(row) or row not in known}
            self._answers.give(news, origin)
            known |= news
            if origin not in SHEETS:
                superseded += sum(known[row] != label for row, label in given.items())
        return superseded

    def _read(
        self,
        file: str,
        reading: ReadOptions,
        targets: Targets,
        new_classes: Collection[object],
        may_be_blank: bool,
    ) -> dict[int, str]:
        ids, name = self._start.ids, str(Location.of(file))
        answers = (
            None if has_distinct_ids(ids) else read_by_row(file, reading, ids, may_be_blank=may_be_blank)
        )
        if answers is None:
            answers = read_answers(file, reading, may_be_blank=may_be_blank)
        else:
            ids = pd.Series(range(len(ids)))
        return add_answers({}, ids, targets, answers, name, new_classes)

    def _last_written(self) -> "Written":
        with suppress(InputError):
            return Written.read(self._start.corpus.shelf.get(WRITTEN, afresh=True), self._start.targets)
        return Written.of(Standing(self._start, {}))

    def _write(self, superseded: int) -> Summary:
        """Each file is replaced whole, and follows from the log. So the next update mends a killed one."""
        folder, start, standing, precision = (
            self._folder,
            self._start,
            self._standing,
            self._answers.precision,
        )
        routing = None if precision is None else standing.routing(precision)
        findings = self._findings(standing)
        summary = findings.summary(start.truth) | {
            "update": self._changes(standing) | {"superseded": superseded}
        }
        summary |= {"routing": routing.summary()} if routing else {}

        state = self._stored | {"fitted": self._stored["fitted"] | standing.fitted}
        write_model_file(folder.location / MODEL, state, STORED_TYPES)
        delivery, guesses = self._delivery(), standing.guesses
        files = delivery.predictions(guesses, routing.is_auto if routing else None)
        listed = pa.Table.from_pandas(self._listed(standing, standing.brief), preserve_index=False)
        folder.write_table(
            ANSWERS, with_rows(listed, start.ids, np.flatnonzero(standing.own_answers != UNKNOWN))
        )
        self._emptied(ANSWERS)
        start.corpus.shelf.put(WRITTEN, Written.of(standing).record())
        delivery.sheet(TO_CHECK, standing.to_check, guesses, **guess_columns(guesses[standing.to_check]))
        self._emptied(TO_CHECK)
        if len(standing.doubtful):
            delivery.sheet(TO_RECHECK, standing.doubtful, guesses, **self._doubts(standing))
        else:
            delivery.withdraw(TO_RECHECK)
        self._emptied(TO_RECHECK)
        sheets = map(delivery.name_of, [TO_CHECK, *[TO_RECHECK] * bool(len(standing.doubtful))])
        summary["warnings"] = list(dict.fromkeys([*summary["warnings"], *delivery.notes]))
        summary["update"]["warnings"] = delivery.notes
        summary |= {"files": [*files, REPORT, *sheets, MODEL, SUMMARY], "out_format": delivery.out_format}
        (folder.location / REPORT).write_bytes(findings.page(summary, in_folder=True))
        folder.write_json(SUMMARY, summary)
        return summary

    def _delivery(self) -> Delivery:
        out_format = self._answers.out_format or self._fitted.get("out_format", "csv")
        return Delivery(self._folder, self._start, out_format, self._fitted.get("keep_columns", False))

    def _use_format(self, out_format: str | None) -> None:
        if out_format is not None and out_format != self._delivery().out_format:
            require_choice("`out_format`", out_format, OUT_FORMATS)
            check_room(in_format(PREDICTIONS, out_format), len(self._start.ids))
            self._answers.add(Entry(out_format=out_format))

    def _emptied(self, sheet: str) -> None:
        if sheet in self._answers.by_origin:
            self._answers.add(Entry(sheet, is_emptied=True))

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

    def _changes(self, standing: Standing) -> dict[str, Any]:
        """Since the files were last written."""
        last, answers, guesses = self._last_written(), _by_row(standing), standing.guesses
        known = set(map(str, last.outputs))
        return {
            "answers": len(answers),
            "new_answers": sum(answers.get(row) != last.answers.get(row) for row in answers | last.answers),
            "new_classes": [name for name in map(str, guesses.outputs) if name not in known],
            "changed": int(np.sum(guesses.differs(guesses.translated(last.values, last.outputs)))),
            "doubtful": len(standing.doubtful),
            "learns": standing.learns,
            "last_round": standing.last_round,
        }

    def _first_model(self) -> Any:
        from tfr_dist.models import load

        return load((self._folder.location / REVIEW / MODEL).url)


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
