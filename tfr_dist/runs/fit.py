"""One fit, from files to files."""

import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tfr_dist._version import __version__
from tfr_dist.data.files.write import check_room
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary, mkl_page
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.evaluation.scores import Scorer
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.findings import choices_of
from tfr_dist.methods.pipeline import fit_dataset, fit_fingerprint, plan_fit
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Candidate, FitResult
from tfr_dist.methods.tables import guess_columns, weight_table
from tfr_dist.models import make_model
from tfr_dist.review.corpus import Shelf
from tfr_dist.review.preparation import start_after
from tfr_dist.review.standing import Standing
from tfr_dist.runs.delivery import Delivery, in_format, keep_columns
from tfr_dist.runs.folder import (
    MODEL,
    PREDICTIONS,
    REPORT,
    REVIEW,
    SUMMARY,
    TO_CHECK,
    WEIGHTS,
    RunFolder,
)
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import OUT_FORMATS, FitJob
from tfr_dist.runs.keeping import inputs_digest, keep
from tfr_dist.runs.sheets import Sheet
from tfr_dist.runs.status import from_stored
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import text_columns


class FitRun:
    def __init__(self, job: FitJob) -> None:
        if job.settings.get("views") is not None:
            raise InputError("--set cannot give views. Use `text`, `chars`, `embed` and `vectors`.")
        if job.precision is not None:
            require_precision(job.precision)
        self.job, self.folder = job, RunFolder.at(job.out)
        self.model, reading = make_model(job.method, job.settings, job.reading.task), job.reading
        chooses_views = self.model._chooses_views() and not reading.names_views
        if chooses_views and reading.embed_setting is not None:
            self.model.set_params(embed=reading.embed_setting)
            reading = replace(reading, embed=None)
        self.files = TaskFiles.open([job.source, *job.more_sources], job.target, reading)
        self.answers = [Sheet.read(location, reading) for location in job.checked]
        if not (chooses_views and text_columns(self.files.views)):
            self.model.set_params(views=self.files.views)

    def execute(self, progress: Progress) -> Summary:
        return (
            self._dry_run(progress) if self.job.dry_run else self.folder.fill(self.job, progress, self._fit)
        )

    def _read(self, workspace: Workspace) -> Dataset:
        data = self.files.read(workspace)
        for sheet in self.answers:
            cells = sheet.cells(data.target.ids, data.target.document_digests.written)
            data = data.with_answers([cell[:2] for cell in cells], sheet.name, self.job.new_classes)
        if self.job.dry_run:
            return self.model._with_own_views(data)
        return self.model._with_own_sources(data, workspace, self.model._with_own_views)

    def _plan(self, data: Dataset, resources: Resources) -> dict[str, Any]:
        return asdict(plan_fit(self.model, data, resources, report=self.job.target is not None))

    def _fit(self, workspace: Workspace) -> Summary | None:
        data, folder = self._read(workspace), self.folder
        # A resumed run keeps its first plan: with other free memory, a new one could choose other blocks.
        details: dict[str, Any] = (
            {} if folder.has_started else {"plan": self._plan(data, Resources.of(workspace))}
        )
        plan = from_stored(Plan, folder.confirm(fit_fingerprint(self.model, data), details)["plan"])
        if folder.is_finished:
            return None
        check_room(in_format(PREDICTIONS, self.job.out_format), len(data.target))
        folder.clear(
            *(in_format(name, own) for name in (PREDICTIONS, TO_CHECK) for own in OUT_FORMATS),
            WEIGHTS,
            REPORT,
            REVIEW,
        )
        if self.job.keep_columns:
            keep_columns(folder, data.target.table, self.files.target_id is not None)
        result = fit_dataset(self.model, data, workspace, plan, report=self.job.target is not None)
        workspace.progress.begin("Writing")
        self.model.reading_ = self.job.reading.stored()
        self.model.save((folder.location / MODEL).url)
        return (
            self._write_machine(data, result.adapted)
            if self.job.target is None
            else self._write_labels(data, result)
        )

    def _write_labels(self, data: Dataset, result: FitResult) -> Summary:
        folder, guesses, findings = self.folder, result.adapted.guesses, result.findings
        assert findings is not None
        start, precision = start_after(result, data, Shelf(folder.location / REVIEW)), self.job.precision
        routing = None if precision is None else Standing(start, {}).routing(precision)
        delivery, rows = (
            Delivery(folder, start, self.job.out_format, self.job.keep_columns),
            result.adapted.to_check,
        )
        files = delivery.predictions(guesses, routing.is_auto if routing else None)
        delivery.sheet(TO_CHECK, rows, guesses, **guess_columns(guesses[rows]))
        facts = findings.facts | {
            "method": self.job.method,
            "inputs": inputs_digest(data),
            "choices": list(map(self.job.worded, findings.facts["choices"])),
            "warnings": list(map(self.job.worded, findings.facts["warnings"] + delivery.notes)),
            "out_format": self.job.out_format,
            "keep_columns": self.job.keep_columns,
        }
        keep(folder, start, facts, self.job.reading, precision)
        summary = replace(findings, facts=facts).summary(start.truth) | (
            {"routing": routing.summary()} if routing else {}
        )
        (folder.location / REPORT).write_bytes(findings.page(summary, in_folder=True))
        return summary | {"files": [*files, REPORT, delivery.name_of(TO_CHECK), MODEL, SUMMARY]}

    def _write_machine(self, data: Dataset, fitted: Candidate) -> Summary:
        model, learned = self.model, fitted.learned
        weights = weight_table(model.kernels_, data.classes, np.atleast_2d(model.kernel_weights_))
        self.folder.write_table(WEIGHTS, weights)
        predicted = learned.head.scores(learned.embedding).argmax(axis=1)
        summary = {
            "version": __version__,
            "method": "mkl",
            "rows": {"source": len(data.source), "source_without_label": data.n_unlabelled},
            "classes": [str(name) for name in data.classes],
            "kernel_weights": learned.diagnostics.kernel_weights,
            "dual_objective": float(np.sum(model.dual_objective_)),
            "duality_gap": learned.diagnostics.duality_gap,
            "solver": model.solver_,
            "iterations": model.n_iter_,
            "support_rows": len(model.support_),
            "training_accuracy": Scorer(data.classes).add(data.classes[data.labels], predicted).accuracy,
            "warnings": list(map(self.job.worded, model.warnings_)),
        }
        (self.folder.location / REPORT).write_bytes(mkl_page(summary))
        return summary | {"files": [MODEL, WEIGHTS, REPORT, SUMMARY]}

    def _dry_run(self, progress: Progress) -> Summary:
        # In or beside the run folder, so that it is on the same disk.
        home, name = Location.of(self.job.store or self.job.out), f"plan-{uuid.uuid4().hex[:8]}"
        blocks = home / name if home.filesystem.isdir(home.url) else Location(f"{home.url}.{name}")
        try:
            workspace = Workspace.on(BlockStore.create(blocks), progress)
            data, resources = self._read(workspace), Resources.of(workspace)
        finally:
            blocks.remove()
        rows = {"source": len(data.source), "target": len(data.target)}
        return {
            "rows": rows,
            "choices": choices_of(data, data.views, None),
            "plan": self._plan(data, resources),
            "resources": asdict(resources),
        }
