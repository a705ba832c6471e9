"""One sweep, from files to files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pandas as pd

from tfr_dist._version import __version__
from tfr_dist.blocks.plan import Plan, Resources
from tfr_dist.corpus.writing import write_table
from tfr_dist.errors import ResourceError, TFRError
from tfr_dist.execution.progress import Progress, Stopwatch
from tfr_dist.execution.workspace import Workspace
from tfr_dist.report.page import sweep_page
from tfr_dist.report.summary import Summary
from tfr_dist.runs.folder import MODEL, PREDICTIONS, REPORT, SUMMARY, RunFolder
from tfr_dist.runs.tables import prediction_table
from tfr_dist.storage.records import fingerprint
from tfr_dist.sweeps.candidates import check_candidates
from tfr_dist.sweeps.choosing import VALIDATION
from tfr_dist.sweeps.grid import SweepJob
from tfr_dist.sweeps.journal import Journal
from tfr_dist.sweeps.plotting import write_plot
from tfr_dist.sweeps.results import RESULTS, SCORES, task_table, tidy
from tfr_dist.sweeps.sharing import build_shared
from tfr_dist.sweeps.spreading import spread
from tfr_dist.sweeps.tasks import OpenTask, Problem, ReadTask
from tfr_dist.sweeps.trials import Result, fit_candidate, plan_trial, run_trial

PLOT = "results.png"
CHOSEN = "chosen"
TRIALS = "trials"

Results = dict[tuple[str, int], Result]  # by task and trial


@dataclass(frozen=True)
class SweepRun:
    job: SweepJob
    tasks: list[OpenTask]

    @classmethod
    def prepare(cls, job: SweepJob) -> Self:
        check_candidates(job.grid)
        return cls(job, [OpenTask.open(task) for task in job.grid.tasks])

    @property
    def folder(self) -> RunFolder:
        return RunFolder.at(self.job.out)

    def execute(self, progress: Progress) -> Summary:
        job, grid, folder, stopwatch = self.job, self.job.grid, self.folder, Stopwatch(progress)
        with folder.scratch(job.store, job.keep_blocks) as store:
            workspace = Workspace.on(store, stopwatch)
            tasks = [task.read(workspace, grid.nearest) for task in self.tasks]
            identity = fingerprint([task.fingerprint for task in tasks], grid.candidates)
            folder.confirm(identity, {})
            results = self._run_trials(workspace, tasks, Journal(folder.location / TRIALS, identity))
            trials = range(len(grid.candidates))
            tables = [task_table(task, grid, [results[task.name, at] for at in trials]) for task in tasks]
            folder.clear(SUMMARY, RESULTS, PLOT, REPORT)
            results_table = tidy(tables, grid)
            write_table((folder.location / RESULTS).url, [results_table])
            if all(result.error for result in results.values()):
                raise ResourceError(
                    f"Every trial failed; {folder.location / RESULTS} has each error. "
                    f"The first: {results[tasks[0].name, 0].error}"
                )
            self._write_chosen(workspace, tasks, tables, results)
            stopwatch.begin("Writing")
            write_plot(folder.location / PLOT, tables, grid.criterion)
            summary = self._summarise(tasks, tables) | {"stages": stopwatch.stop()}
            page = sweep_page(summary, results_table.to_pylist(), (folder.location / PLOT).read_bytes())
            (folder.location / REPORT).write_bytes(page)
            if job.keep_blocks:
                summary["blocks"] = str(store.location)
            folder.write_json(SUMMARY, summary)
        return summary

    def _run_trials(self, workspace: Workspace, tasks: list[ReadTask], journal: Journal) -> Results:
        candidates = self.job.grid.candidates
        results: Results = {}
        calls: dict[tuple[str, int], Callable[[], Result]] = {}
        for task in tasks:
            # With a record of its own, a repair checks only this task's blocks.
            own, resources = replace(workspace, built={}), Resources.of(workspace)
            if task.folds is not None:
                # Kernels between all the rows serve every fold.
                plans = self._plan_unfinished(resources, journal, task.name, task.problem, {})
                build_shared(own, task.problem.data, [(candidates[at], plan) for at, plan in plans.items()])
            for name, problem in task.parts().items():
                plans = self._plan_unfinished(resources, journal, name, problem, results)
                build_shared(own, problem.data, [(candidates[at], plan) for at, plan in plans.items()])
                calls |= {
                    (name, at): partial(run_trial, problem, candidates[at], plan)
                    for at, plan in plans.items()
                }
        workspace.progress.begin("Running trials", len(calls))
        for key, value in spread(workspace.executor, calls):
            results[key] = Result.failed(value) if isinstance(value, Exception) else value
            journal.write(*key, results[key])
            workspace.progress.advance()
        for task in tasks:
            if task.folds is not None:
                names = list(task.parts())
                for at in range(len(candidates)):
                    results[task.name, at] = Result.of_folds(
                        task.folds, [results.pop((name, at)) for name in names]
                    )
        return results

    def _plan_unfinished(
        self, resources: Resources, journal: Journal, name: str, problem: Problem, results: Results
    ) -> dict[int, Plan]:
        """Adds to `results` the trials that have finished before, or are refused."""
        plans = {}
        for trial, candidate in enumerate(self.job.grid.candidates):
            if result := journal.read(name, trial):
                results[name, trial] = result
                continue
            try:
                plans[trial] = plan_trial(candidate, problem.data, resources)
            except TFRError as error:
                results[name, trial] = Result.failed(error)
        # One block size lets every method share the vectorised text. It never changes an answer.
        rows = min((plan.block_rows for plan in plans.values()), default=0)
        return {
            trial: replace(plan, block_rows=rows) if plan.form in ("linear", "driver") else plan
            for trial, plan in plans.items()
        }

    def _write_chosen(
        self, workspace: Workspace, tasks: list[ReadTask], tables: list[pd.DataFrame], results: Results
    ) -> None:
        """Fitting these again spares the disk a model for every trial."""
        calls = {}
        for at, (task, table) in enumerate(zip(tasks, tables, strict=True)):
            for trial in table.index[table["chosen"]]:
                candidate, plan = self.job.grid.candidates[trial], results[task.name, trial].plan
                if task.folds is not None or plan is None:
                    plan = plan_trial(candidate, task.problem.data, Resources.of(workspace))
                calls[at] = partial(fit_candidate, task.problem, candidate, plan)
        workspace.progress.begin("Fitting the chosen models", len(calls))
        for at, fitted in spread(workspace.executor, calls):
            task = tasks[at]
            if isinstance(fitted, Exception):
                raise ResourceError(
                    f"The chosen model of {task.name} could not be fitted again. The trials are saved, so "
                    f"add --resume. {Result.failed(fitted).error}"
                ) from fitted
            location = self.folder.location / CHOSEN / task.name
            fitted.model.save((location / MODEL).url)
            for role, probabilities in fitted.probabilities.items() if task.folds is None else ():
                name = PREDICTIONS if role == "target" else f"{role}-{PREDICTIONS}"
                table = prediction_table(task.ids[role], task.problem.data.classes, probabilities)
                (location / name).remove()
                write_table((location / name).url, [table])
            workspace.progress.advance()

    def _summarise(self, tasks: list[ReadTask], tables: list[pd.DataFrame]) -> Summary:
        grid, notes = self.job.grid, []
        chosen: dict[str, Any] = {}
        for task, table in zip(tasks, tables, strict=True):
            notes += task.foreign_label_notes()
            if (
                grid.criterion == "agreement"
                and VALIDATION not in table
                and (table["status"] == "ok").sum() == 2
            ):
                notes.append(f"{task.name}: agreement cannot tell two trials apart, so the first was chosen.")
            if len(errors := table["error"].dropna()):
                notes.append(
                    f"{task.name}: {len(errors)} of {len(table)} failed. The first: {errors.iloc[0]}"
                )
            for row in table[table["chosen"]].to_dict("records"):
                candidate = grid.candidates[row["trial"]]
                chosen[task.name] = {
                    "trial": row["trial"],
                    "method": candidate.method,
                    "settings": {name: str(value) for name, value in candidate.settings.items()},
                    "seed": candidate.seed,
                    "by": "validation" if VALIDATION in row else grid.criterion,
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
            "warnings": notes,
            "files": [RESULTS, PLOT, REPORT, CHOSEN, SUMMARY],
        }
