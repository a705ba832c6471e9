"""The review of a run folder: sheets of answers in, and every output written anew."""

import os
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from tfr_dist.data.files.write import check_room, write_table
from tfr_dist.data.table import listed
from tfr_dist.errors import InputError
from tfr_dist.estimators.review import Review
from tfr_dist.evaluation.report import Summary
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.evaluation.segments import by_segment
from tfr_dist.labels.reading import opinions_by_row
from tfr_dist.labels.scheme import Scheme
from tfr_dist.review.answers import Entry
from tfr_dist.review.opinions import Opinions, by_name, require_learning
from tfr_dist.runs.claims import alone
from tfr_dist.runs.evidence import OpinionFile
from tfr_dist.runs.folder import (
    AUDIT,
    COMPARISON,
    COMPARISON_PLOT,
    DOUBTS,
    FOLDER_VERSION,
    LOCK,
    LOG,
    MODEL,
    PREDICTIONS,
    REVIEW,
    SEGMENTS,
    SUMMARY,
    RunFolder,
)
from tfr_dist.runs.intake import SHEETS, Intake
from tfr_dist.runs.jobs import OUT_FORMATS
from tfr_dist.runs.keeping import Kept
from tfr_dist.runs.outputs import Outputs, as_listing, in_format
from tfr_dist.runs.segments import column_of
from tfr_dist.settings import require_choice


class RunReview(Review):
    """A `Review` whose answers are on disk as soon as they are given. `open_run` makes one."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._kept = folder, Kept.read(folder)
        self._begin(self._kept.target, folder.location / LOG, self._kept.precision)

    def update(
        self,
        *files: "str | os.PathLike[str]",
        precision: float | None = None,
        new_classes: Collection[object] = (),
        out_format: str | None = None,
        opinions: "Sequence[str | os.PathLike[str]]" = (),
        withdraw: Collection[str] = (),
    ) -> Summary:
        """As `tfr update`: take the answers in the run's sheets and in `files`, and rewrite its outputs.

        Parameters
        ----------
        *files : str or path-like
            Tables with an `id` and a `label` column. Rows on which they disagree go to conflicts.csv.
        precision : float, default=None
            Adds `route` to predictions.csv, in this update and in later ones.
        new_classes : collection of labels, default=()
            New classes or tags that are meant, though they look like typos for known ones.
        out_format : {"csv", "xlsx", "parquet", "jsonl"}, default=None
            Also writes the predictions so, from now on. With "xlsx", the sheets to fill in are workbooks.
        opinions : list of str or path-like, default=()
            Tables of `id` and `label` from a language model or a rule. Each goes by its file's name.
        withdraw : collection of str, default=()
            The names of files or language models whose opinions no longer count.

        Returns
        -------
        dict
            The new summary.json.

        Raises
        ------
        InputError
            If a file has an unknown id, has a label that looks like a typo, or was written for other
            documents. Then nothing is changed.
        """
        if precision is not None:
            require_precision(precision)
        paths = [opinions] if isinstance(opinions, str | os.PathLike) else opinions
        heard, notes = self._read_opinions([os.fspath(file) for file in paths])
        self._answers.refresh()
        known, gone = (
            by_name(self._answers.opinions),
            [withdraw] if isinstance(withdraw, str) else [*withdraw],
        )
        if unknown := set(gone) - known.keys():
            raise InputError(
                f"`withdraw` names {min(unknown)!r}, but the run's opinions are of: {listed([*known])}."
            )
        heard = [*(Opinions(name, {}) for name in gone), *heard]
        with alone(self._folder.location / LOCK):
            superseded = self._intake([os.fspath(file) for file in files], SHEETS, new_classes)
            for own in heard:
                self._answers.hear(own)
            if precision is not None and precision != self._answers.precision:
                self._answers.add(Entry(precision=float(precision)))
            self._use_format(out_format)
            summary = self._outputs.write(self._state, superseded, notes)
            self._folder.write_json(SUMMARY, summary)
        return summary

    def segments(self, by: Any, target: "str | os.PathLike[str] | None" = None) -> pd.DataFrame:
        """As `tfr report`: the accuracy and the shares for each value of a column.

        Parameters
        ----------
        by : str, or array-like of shape (n_target,)
            The column's name, or each row's value.
        target : str or path-like, default=None
            The target's file, if it has moved since the fit, or lacked the column then.

        Returns
        -------
        pandas.DataFrame
            As from `Review.segments`.
        """
        if not isinstance(by, str):
            return super().segments(by)
        audit = self._state.audit
        return by_segment(
            audit, column_of(self._folder, self._kept, by, os.fspath(target) if target else None)
        )

    def _write_segments(self, by: str, target: str | None, out: str | None) -> tuple[pd.DataFrame, str]:
        """With the file's path."""
        self._take_in()
        table = self.segments(by, target)
        if out:
            write_table(out, [as_listing(table)])
        return table, out or str(self._folder.location / self._outputs.listing(SEGMENTS, table))

    def _write_comparison(self, earlier: "RunReview") -> tuple[pd.DataFrame, list[str]]:
        """With the files' names."""
        from tfr_dist.runs.comparison import write_plot  # Matplotlib is slow to import

        for own in (earlier, self):
            own._take_in()
        table = self.compare(earlier)
        write_plot(self._folder.location / COMPARISON_PLOT, table)
        return table, [self._outputs.listing(COMPARISON, table), COMPARISON_PLOT]

    def _read_opinions(self, files: Sequence[str]) -> tuple[list[Opinions], list[str]]:
        """With warnings."""
        require_learning(not files or self._state.learns)
        heard, notes = [], []
        for own in OpinionFile.read_all(files, self._kept.reading):
            own.sheet.admit_to(self._target)
            pairs = [cell[:2] for cell in own.sheet.cells_of(self._batch)]
            labels, found = opinions_by_row(self._batch.ids, self._state.targets, pairs, own.sheet.name)
            heard.append(Opinions(own.name, labels))
            notes += found
        return heard, notes

    def _write_doubts(self, rows: int) -> tuple[int, str]:
        """Returns how many rows it has, and its name."""
        found = self.doubts(rows)
        return len(found), self._outputs.listing(DOUBTS, found)

    @property
    def _wording(self) -> tuple[Scheme, str | None]:
        return Scheme.recalled(self._kept.model.fitted), self._kept.model.settings.get("question")

    def _write_audit(self, rows: int, seed: int | None, out_format: str | None = None) -> tuple[int, str]:
        """Returns how many rows it has, and its name."""
        # The old sheet's answers go to the log before it is replaced.
        self._take_in([AUDIT])
        self._use_format(out_format)
        drawn = self._draw(rows, seed)
        self._outputs.sheet(AUDIT, drawn, self._state.guesses)
        return len(drawn), self._outputs.name_of(AUDIT)

    def _take_in(self, sheets: Sequence[str] = SHEETS, new_classes: Collection[object] = ()) -> None:
        """The answers that have been typed into these since the last update."""
        with alone(self._folder.location / LOCK):
            self._intake([], sheets, new_classes)

    def _intake(self, files: Sequence[str], sheets: Sequence[str], new_classes: Collection[object]) -> int:
        self._answers.refresh()
        intake = Intake(self._target, self._answers, self._outputs.last_written, new_classes)
        return intake.take(self._folder.location, sheets, files, self._kept.reading)

    @property
    def _outputs(self) -> Outputs:
        return Outputs(self._folder, self._kept, self._answers)

    def _use_format(self, out_format: str | None) -> None:
        if out_format is not None and out_format != self._outputs.out_format:
            require_choice("`out_format`", out_format, OUT_FORMATS)
            check_room(in_format(PREDICTIONS, out_format), self._batch.size)
            self._answers.add(Entry(out_format=out_format))

    def _first_model(self) -> Any:
        from tfr_dist.loading import load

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
        winner = next(iter(summary.get("chosen", ())), None)
        advice = (
            f"Name a winner, such as {folder.location}/chosen/{winner}"
            if winner
            else "It must come from tfr fit"
        )
        raise InputError(f"{folder.location} has no labelled target to review. {advice}.")
    if summary.get("folder_version", 1) > FOLDER_VERSION:
        raise InputError(f"{folder.location} is newer than this program. Upgrade tfr_dist.")
    if unknown := columns.keys() - {"label", "id", "encoding"}:
        raise InputError(f"open_run takes the columns label, id and encoding, and no {min(unknown)}.")
    if source is None and target is not None and not summary["rows"]["source"]:
        source = ()
    if (source is None) != (target is None) or (columns and source is None):
        raise InputError("To name the run's inputs again, give both `source` and `target`.")
    if source is not None and target is not None:
        from tfr_dist.runs.migrations import keep_again

        sources = [source] if isinstance(source, str | os.PathLike) else source
        keep_again(folder, [os.fspath(own) for own in sources], os.fspath(target), columns)
    return RunReview(folder)
