"""One fit, from files to files."""

import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tfr_dist._version import __version__
from tfr_dist.data.files.write import check_room
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.fit import Fit, choices_of, fit, plan_fit
from tfr_dist.models import make_method, stored_model
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.problem.preparation import Problem, prepare
from tfr_dist.review.answers import Answers
from tfr_dist.review.batch import Records
from tfr_dist.review.state import ReviewState
from tfr_dist.runs.folder import PREDICTIONS, REPORT, REVIEW, TO_CHECK, WEIGHTS, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import OUT_FORMATS, FitJob
from tfr_dist.runs.keeping import Kept, inputs_digest, keep_columns
from tfr_dist.runs.outputs import Outputs, in_format, write_machine
from tfr_dist.runs.sheets import Sheet
from tfr_dist.runs.status import from_stored
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import text_columns


class FitRun:
    def __init__(self, job: FitJob) -> None:
        if any(job.settings.get(name) for name in ("views", "category", "number")):
            raise InputError(
                "--set cannot give views. Use `text`, `chars`, `embed`, `category`, `number` and `vectors`."
            )
        if job.precision is not None:
            require_precision(job.precision)
        self.job, self.folder = job, RunFolder.at(job.out)
        reading, settings = job.reading, dict(job.settings)
        wanted = make_method(job.method, settings, reading.task).preparation
        chooses_views = wanted.wish is not None and not reading.names_views
        if chooses_views and reading.embed_setting is not None:
            settings["embed"], reading = reading.embed_setting, replace(reading, embed=None)
        self.files = TaskFiles.open([job.source, *job.more_sources], job.target, reading)
        self.answers = [Sheet.read(location, reading) for location in job.checked]
        if not (chooses_views and text_columns(self.files.views)):
            settings["views"] = self.files.views
        self.method = make_method(job.method, settings, reading.task)

    def execute(self, progress: Progress) -> Summary:
        return (
            self._dry_run(progress) if self.job.dry_run else self.folder.fill(self.job, progress, self._fit)
        )

    def _prepare(self, workspace: Workspace) -> Problem:
        data = self.files.read(workspace)
        for sheet in self.answers:
            cells = sheet.cells(data.target.ids, data.target.document_digests.written)
            data = data.with_answers([cell[:2] for cell in cells], sheet.name, self.job.new_classes)
        return prepare(data, self.method.preparation, workspace)

    def _plan(self, problem: Problem, resources: Resources) -> dict[str, Any]:
        return asdict(plan_fit(problem, self.method, resources, compare=self.job.target is not None))

    def _fit(self, workspace: Workspace) -> Summary | None:
        problem, folder, job = self._prepare(workspace), self.folder, self.job
        data = problem.given
        # A resumed run keeps its first plan: with other free memory, a new one could choose other blocks.
        details = {} if folder.has_started else {"plan": self._plan(problem, Resources.of(workspace))}
        plan = from_stored(Plan, folder.confirm(self.method.fingerprint(data), details)["plan"])
        if folder.is_finished:
            return None
        check_room(in_format(PREDICTIONS, job.out_format), len(data.target))
        tables = (in_format(name, own) for name in (PREDICTIONS, TO_CHECK) for own in OUT_FORMATS)
        folder.clear(*tables, WEIGHTS, REPORT, REVIEW)
        if job.keep_columns:
            keep_columns(folder, data.target.table, self.files.target_id is not None)
        fitted = fit(problem, self.method, plan, workspace, compare=job.target is not None)
        model = stored_model(fitted, job.reading.stored())
        if job.target is None:
            workspace.progress.begin("Writing")
            return write_machine(folder, model, self._machine_summary(fitted, data))
        corpus = fitted.batch.corpus.kept(Records(folder.location / REVIEW), workspace.progress)
        batch = replace(fitted.batch, corpus=corpus, truth=data.truth(data.target))
        facts = fitted.facts | {
            "method": job.method,
            "inputs": inputs_digest(data),
            "out_format": job.out_format,
            "keep_columns": job.keep_columns,
            **{name: list(map(job.worded, fitted.facts[name])) for name in ("choices", "warnings")},
        }
        workspace.progress.begin("Writing")
        (kept := Kept(model, batch, facts, job.reading, job.precision)).write(folder)
        no_answers = Answers(len(batch.ids), precision=job.precision)
        return Outputs(folder, kept, no_answers, job.worded).write(ReviewState(batch))

    def _machine_summary(self, fitted: Fit, data: Dataset) -> Summary:
        own, learned = fitted.attributes, fitted.learned
        return {
            "version": __version__,
            "method": "mkl",
            "rows": {"source": len(data.source), "source_without_label": data.n_unlabelled},
            "classes": [str(name) for name in data.classes],
            "kernel_weights": learned.diagnostics.kernel_weights,
            "dual_objective": float(np.sum(own["dual_objective_"])),
            "duality_gap": learned.diagnostics.duality_gap,
            "solver": own["solver_"],
            "iterations": own["n_iter_"],
            "support_rows": len(own["support_"]),
            "training_accuracy": float(
                np.mean(learned.head.scores(learned.embedding).argmax(axis=1) == data.labels)
            ),
            "warnings": list(map(self.job.worded, own["warnings_"])),
        }

    def _dry_run(self, progress: Progress) -> Summary:
        # In or beside the run folder, so that it is on the same disk.
        home, name = Location.of(self.job.store or self.job.out), f"plan-{uuid.uuid4().hex[:8]}"
        blocks = home / name if home.filesystem.isdir(home.url) else Location(f"{home.url}.{name}")
        try:
            workspace = Workspace.on(BlockStore.create(blocks), progress)
            problem, resources = self._prepare(workspace), Resources.of(workspace)
        finally:
            blocks.remove()
        data = problem.given
        rows = {"source": len(data.source), "target": len(data.target)}
        return {
            "rows": rows,
            "warnings": list(map(self.job.worded, data.warnings)),
            "choices": list(map(self.job.worded, choices_of(data, data.views, None))),
            "plan": self._plan(problem, resources),
            "resources": asdict(resources),
        }
