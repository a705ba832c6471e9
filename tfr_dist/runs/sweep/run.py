"""One sweep, from files to files."""

import io
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tfr_dist._version import __version__
from tfr_dist.errors import ResourceError, TFRError, TFRWarning
from tfr_dist.evaluation.report import Summary, sweep_page
from tfr_dist.fit import fit
from tfr_dist.models import stored_model
from tfr_dist.problem.plan import Plan
from tfr_dist.review.state import ReviewState
from tfr_dist.runs.fit import kept_of
from tfr_dist.runs.folder import LOG, MODEL, PREDICTIONS, REPORT, REVIEW, SUMMARY, RunFolder
from tfr_dist.runs.jobs import FitJob
from tfr_dist.runs.outputs import Outputs
from tfr_dist.runs.sweep.grid import SweepJob, parse_grid, read_grid
from tfr_dist.runs.sweep.results import RESULTS, SCORES, task_table, tidy, validation_column, write_plot
from tfr_dist.runs.sweep.tasks import OpenTask, ReadTask, Workload
from tfr_dist.runs.sweep.trials import (
    Journal,
    TrialResult,
    build_shared,
    check_setups,
    plan_trial,
    run_trial,
)
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.progress import Callback, Progress, showing_progress
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.workspace import Resources, Workspace

PLOT = "results.png"
CHOSEN = "chosen"
TRIALS = "trials"

Results = dict[tuple[str, int], TrialResult]  # by task and trial


class SweepRun:
    def __init__(self, job: SweepJob) -> None:
        check_setups(job.grid)
        self.job, self.folder, self.tasks = job, RunFolder.at(job.out), list(map(OpenTask, job.grid.tasks))

    def execute(self, progress: Progress) -> Summary:
        return self.folder.fill(self.job, progress, self._sweep)

    def _sweep(self, workspace: Workspace) -> Summary:
        grid, folder = self.job.grid, self.folder
        tasks = [task.read(workspace, grid.nearest, grid.setups) for task in self.tasks]
        identity = fingerprint([task.fingerprint for task in tasks], grid.setups)
        folder.confirm(identity, {})
        results = self._run_trials(workspace, tasks, Journal(folder.location / TRIALS, identity))
        trials = range(len(grid.setups))
        tables = [task_table(task, grid, [results[task.name, at] for at in trials]) for task in tasks]
        folder.clear(SUMMARY, RESULTS, PLOT, REPORT)
        folder.write_table(RESULTS, results_table := tidy(tables, grid))
        if all(result.error for result in results.values()):
            raise ResourceError(
                f"Every trial failed; {folder.location / RESULTS} has each error. "
                f"The first: {results[tasks[0].name, 0].error}"
            )
        notes = self._write_chosen(workspace, tasks, tables, results)
        workspace.progress.begin("Writing")
        write_plot(folder.location / PLOT, tables, grid.criterion)
        summary = self._summarise(tasks, tables, notes)
        page = sweep_page(summary, results_table.to_pylist(), (folder.location / PLOT).read_bytes())
        (folder.location / REPORT).write_bytes(page)
        return summary

    def _run_trials(self, workspace: Workspace, tasks: list[ReadTask], journal: Journal) -> Results:
        setups = self.job.grid.setups
        results: Results = {}
        calls: dict[tuple[str, int], Callable[[], TrialResult]] = {}
        for task in tasks:
            # With a record of its own, a repair checks only this task's blocks.
            own, resources = replace(workspace, built={}), Resources.of(workspace)
            if task.folds is not None:
                # Kernels between all the rows serve every fold.
                self._ready_unfinished(own, resources, journal, task.name, task.workload, {})
            for name, workload in task.parts().items():
                plans = self._ready_unfinished(own, resources, journal, name, workload, results)
                calls |= {
                    (name, at): partial(run_trial, workload, setups[at], plan) for at, plan in plans.items()
                }
        workspace.progress.begin("Running trials", len(calls))
        for key, value in workspace.executor.spread(calls):
            results[key] = TrialResult.failed(value) if isinstance(value, Exception) else value
            journal.write(*key, results[key])
            workspace.progress.advance()
        for task in tasks:
            if task.folds is not None:
                names = list(task.parts())
                for at in range(len(setups)):
                    results[task.name, at] = TrialResult.of_folds(
                        task.folds, [results.pop((name, at)) for name in names]
                    )
        return results

    def _ready_unfinished(
        self,
        workspace: Workspace,
        resources: Resources,
        journal: Journal,
        name: str,
        workload: Workload,
        results: Results,
    ) -> dict[int, Plan]:
        """Plans the trials, and builds what they share. Finished and refused ones go to `results`."""
        plans = {}
        for trial, setup in enumerate(self.job.grid.setups):
            if result := journal.read(name, trial):
                results[name, trial] = result
                continue
            try:
                plans[trial] = plan_trial(setup, workload, resources)
            except TFRError as error:
                results[name, trial] = TrialResult.failed(error)
        # One block size lets every method share the vectorised text. It never changes an answer.
        rows = min((plan.block_rows for plan in plans.values()), default=0)
        plans = {
            trial: replace(plan, block_rows=rows) if plan.form in ("linear", "driver") else plan
            for trial, plan in plans.items()
        }
        setups = self.job.grid.setups
        build_shared(workspace, [(*workload.prepared(setups[at]), plan) for at, plan in plans.items()])
        return plans

    def _write_chosen(
        self, workspace: Workspace, tasks: list[ReadTask], tables: list[pd.DataFrame], results: Results
    ) -> list[str]:
        """Fitting these again spares the disk a model for every trial. Returns warnings."""
        chosen = [(at, int(own)) for at, table in enumerate(tables) for own in table.index[table["chosen"]]]
        workspace.progress.begin("Fitting the chosen models", len(chosen))
        notes = []
        for at, trial in chosen:
            task, folder = tasks[at], RunFolder(self.folder.location / CHOSEN / tasks[at].name)
            earlier = folder.read_json(SUMMARY).get("trial") if folder.is_finished else None
            if earlier != trial and (folder.location / LOG).names():
                notes.append(f"{folder.location} has your answers, so it stays the run of trial {earlier}.")
            elif earlier != trial:
                self._write_winner(workspace, at, task, trial, results[task.name, trial].plan, folder)
            workspace.progress.advance()
        return notes

    def _write_winner(
        self, workspace: Workspace, at: int, task: ReadTask, trial: int, plan: Plan | None, folder: RunFolder
    ) -> None:
        """With a target, as a run folder."""
        setup, workload, has_target = self.job.grid.setups[trial], task.workload, task.folds is None
        plan = plan if plan and has_target else plan_trial(setup, workload, Resources.of(workspace))
        problem, method = workload.prepared(setup)
        try:
            fitted = fit(
                problem, method, plan, Workspace(workload.store, Threads()).cached(), compare=has_target
            )
        except (TFRError, MemoryError) as error:
            raise ResourceError(
                f"The chosen model of {task.name} could not be fitted again. The trials are saved, so "
                f"add `resume=True`. {TrialResult.failed(error).error}"
            ) from error
        if not has_target:
            stored_model(fitted, workload.reading).write(folder.location / MODEL)
            return
        for role, rows in workload.held_out.items():
            predictor = fitted.batch.predictor
            folder.write_table(
                f"{role}-{PREDICTIONS}", predictor.guesses(rows.features(predictor)).table(task.ids[role])
            )
        given = self.job.grid.tasks[at]
        job = FitJob(
            None, given.files["target"], setup.method, reading=given.reading, out=folder.location.url
        )
        folder.clear(PREDICTIONS)
        (folder.location / REVIEW / MODEL).remove()
        kept = kept_of(fitted, problem.given, folder, job, Progress())
        kept.write(folder)
        log = kept.target.answers(folder.location / LOG, None)
        summary = Outputs(folder, kept, log, job.worded).write(ReviewState.of(kept.batch, log))
        folder.write_json(SUMMARY, summary | {"trial": trial})

    def _summarise(self, tasks: list[ReadTask], tables: list[pd.DataFrame], notes: list[str]) -> Summary:
        grid = self.job.grid
        chosen: dict[str, Any] = {}
        for task, table in zip(tasks, tables, strict=True):
            notes += task.foreign_label_notes() + [
                f"{task.name}: {note}" for note in task.workload.data.notes
            ]
            notes += [f"{task.name}: {note}" for own in task.workload.choices.values() for note in own.notes]
            if (
                grid.criterion == "agreement"
                and not validation_column(table)
                and (table["status"] == "ok").sum() == 2
            ):
                notes.append(f"{task.name}: agreement cannot tell two trials apart, so the first was chosen.")
            if len(errors := table["error"].dropna()):
                notes.append(
                    f"{task.name}: {len(errors)} of {len(table)} failed. The first: {errors.iloc[0]}"
                )
            for row in table[table["chosen"]].to_dict("records"):
                setup = grid.setups[row["trial"]]
                chosen[task.name] = {
                    "trial": row["trial"],
                    "method": setup.method,
                    "settings": {name: str(value) for name, value in setup.settings.items()},
                    "seed": setup.seed,
                    "by": "validation" if validation_column(table) else grid.criterion,
                    "scores": {name: row[name] for name in SCORES if name in row},
                }
                if row["status"] == "collapsed":
                    share = row["largest_share"]
                    notes.append(f"{task.name}: the chosen model gives one class {share:.1%} of the target.")
        return {
            "version": __version__,
            "trials": sum(map(len, tables)),
            "failed": sum(int(table["error"].count()) for table in tables),
            "chosen": chosen,
            "warnings": list(map(self.job.worded, notes)),
            "files": [RESULTS, PLOT, REPORT, CHOSEN, SUMMARY],
        }


def sweep(
    grid: "str | os.PathLike[str] | Mapping[str, Any]",
    out: "str | os.PathLike[str]",
    *,
    store: "str | os.PathLike[str] | None" = None,
    keep_blocks: bool = False,
    resume: bool = False,
    progress: bool | Callback = False,
) -> pd.DataFrame:
    """Try a grid of methods and settings on one or more tasks, and choose a model for each task.

    The choice needs no target labels. The trials run on the current Dask client if there is one, and on
    threads otherwise. No adaptation, the method "none", is always among them.

    Parameters
    ----------
    grid : str, path-like or mapping
        A sweep file, or a dictionary of the same shape: "tasks", and optionally "methods", "columns",
        "seeds", "criterion" and "nearest". See docs/how-to/sweeps.md. Paths start at the file's folder,
        or for a dictionary at the current one.
    out : str or path-like
        A new or empty folder. It gets results.csv, report.html, summary.json and a run in chosen/TASK.
    store : str or path-like, default=None
        A folder or URL for scratch blocks, which every worker must see. By default, "blocks" in `out`.
    keep_blocks : bool, default=False
        Whether those blocks stay afterwards.
    resume : bool, default=False
        Go on with the sweep in `out`: keep its finished trials, and run the missing and failed ones.
    progress : bool or callable, default=False
        As for `TFR.fit`.

    Returns
    -------
    pandas.DataFrame
        results.csv, with a row for each trial: its task, method and settings, `status` ("ok", "collapsed" or
        "failed"), `chosen`, the criteria, `seconds`, `error`, and accuracies where there are labels.

    Raises
    ------
    InputError
        If the grid or a task's files are wrong.
    ResourceError
        If every trial fails.

    See Also
    --------
    load : Open a chosen model.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import pandas as pd
    >>> from tfr_dist import sweep
    >>> source = pd.DataFrame({"x": [0, 1, 2, 7, 8, 9], "label": list("aaabbb")})
    >>> target = pd.DataFrame({"x": [1, 2, 8, 9]})
    >>> with TemporaryDirectory() as folder:
    ...     task = {"source": f"{folder}/source.csv", "target": f"{folder}/target.csv"}
    ...     source.to_csv(task["source"], index=False)
    ...     target.to_csv(task["target"], index=False)
    ...     results = sweep({"tasks": [task], "methods": {"tfr": {"alpha": [0.1, 1]}}}, f"{folder}/run")
    ...     Path(folder, "run/chosen/task-1/model.tfr").exists()
    True
    >>> sorted(results["method"]), int(results["chosen"].sum())
    (['none', 'tfr', 'tfr'], 1)
    """
    job = SweepJob(
        parse_grid(grid, os.getcwd()) if isinstance(grid, Mapping) else read_grid(grid),
        out=os.fspath(out),
        store=None if store is None else os.fspath(store),
        keep_blocks=keep_blocks,
        resume=resume,
        from_python=True,
    )
    run = SweepRun(job)
    with showing_progress(progress) as display, run.folder.claimed(job, display) as heartbeat:
        summary = run.execute(heartbeat)
    for note in summary["warnings"]:
        warnings.warn(note, TFRWarning, stacklevel=2)
    results = io.BytesIO((run.folder.location / RESULTS).read_bytes())
    return pd.read_csv(results, dtype={"task": str}, keep_default_na=False, na_values=[""])
