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
from tfr_dist.labels.reading import opinions_by_row
from tfr_dist.labels.scheme import Scheme
from tfr_dist.model.file import STORED_TYPES, read_model_file, write_model_file
from tfr_dist.model.predictor import Predictor
from tfr_dist.models import make_method, stored_model
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.problem.preparation import Problem, prepare
from tfr_dist.review.batch import INDEX
from tfr_dist.review.corpus import Records
from tfr_dist.review.opinions import Opinions, require_learning
from tfr_dist.review.state import ReviewState
from tfr_dist.review.target import SHARDS, Target
from tfr_dist.runs.carried import Carried
from tfr_dist.runs.evidence import OpinionFile, read_classes
from tfr_dist.runs.folder import LOG, PREDICTIONS, REPORT, REVIEW, TARGET_FILE, TO_CHECK, WEIGHTS, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import OUT_FORMATS, FitJob
from tfr_dist.runs.keeping import Kept, inputs_digest, keep_columns
from tfr_dist.runs.large import StoredTarget, guarded, is_large
from tfr_dist.runs.outputs import Outputs, in_format, write_machine
from tfr_dist.runs.sheets import Sheet
from tfr_dist.runs.status import from_stored
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.records import digest
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import text_columns

UNADAPTED = "unadapted.tfr"


class FitRun:
    def __init__(self, job: FitJob) -> None:
        if any(job.settings.get(name) for name in ("views", "category", "number")):
            raise InputError(
                "--set cannot give views. Use `text`, `chars`, `embed`, `category`, `number` and `vectors`."
            )
        if job.precision is not None:
            require_precision(job.precision)
        self.carried = carried = Carried.read(job.previous, job.reading) if job.previous else None
        self.job = job = carried.completed(job) if carried else job
        self.folder = RunFolder.at(job.out)
        reading, settings = job.reading, dict(job.settings)
        wanted = make_method(job.method, settings, reading.task).preparation
        chooses_views = wanted.wish is not None and not reading.names_views
        if chooses_views and reading.embed_setting is not None:
            settings["embed"], reading = reading.embed_setting, replace(reading, embed=None)
        self.opinions = OpinionFile.read_all(job.opinions, reading)
        self.files = (
            carried.files(job.target, reading, carried.views)
            if carried
            else replace(TaskFiles.open(job.sources, job.target, reading), scheme=self._scheme())
        )
        self.answers = [Sheet.read(location, reading) for location in job.checked]
        if not (chooses_views and text_columns(self.files.views)):
            settings["views"] = self.files.views
        self.method = make_method(job.method, settings, reading.task)
        require_learning(self.method.takes_answers or not self.opinions)

    def _scheme(self) -> Scheme:
        job = self.job
        classes = read_classes(job.classes, job.reading) if job.classes else None
        scheme = Scheme.of(classes, job.other, job.renamed, job.dropped)
        if job.sources or classes:
            return scheme
        return scheme.with_classes_of(label for own in self.opinions for label in own.labels)

    def execute(self, progress: Progress) -> Summary:
        return (
            self._dry_run(progress) if self.job.dry_run else self.folder.fill(self.job, progress, self._fit)
        )

    def _prepare(self, workspace: Workspace, home: Location) -> tuple[Problem, StoredTarget | None]:
        """A large target is stored under `home`."""
        wanted, stored = self.method.preparation, None
        if wanted.most_rows and is_large(self.files, self.job.target, wanted.most_rows):
            is_slow = any(view.cost for view in self.files.views.values())
            is_slow |= bool(wanted.wish and wanted.wish.embed is not False and text_columns(self.files.views))
            stored = StoredTarget.of(self.files, home, workspace, is_slow=is_slow)
            sheets = [*self.answers, *(own.sheet for own in self.opinions)]
            named = [sheet.named(stored.table.layout.size) for sheet in sheets]
            places = np.array([place for own, _ in named for place in own], int)
            data = stored.read(workspace, wanted.most_rows, places, [key for _, own in named for key in own])
        else:
            data = self.files.read(workspace)
        for sheet in self.answers:
            cells = sheet.cells(data.target.ids, data.target.document_digests.written, data.sampled)
            data = data.with_answers([cell[:2] for cell in cells], sheet.name, self.job.new_classes)
        if (carried := self.carried) and self.method.takes_answers:
            data = replace(
                data, weights=carried.weights(data), answers={**carried.answers_in(data), **data.answers}
            )
        return prepare(data, wanted, workspace), stored

    def _heard(self, data: Dataset) -> tuple[list[Opinions], list[str]]:
        """With warnings."""
        target, heard, notes = data.target, [], []
        for own in self.opinions:
            cells = own.sheet.cells(target.ids, target.document_digests.written, data.sampled)
            labels, found = opinions_by_row(
                target.ids, data.answerable, [cell[:2] for cell in cells], own.sheet.name
            )
            heard.append(Opinions(own.name, labels))
            notes += found
        return heard, notes

    def _plan(self, problem: Problem, resources: Resources) -> dict[str, Any]:
        return asdict(plan_fit(problem, self.method, resources, compare=self.job.target is not None))

    def _fit(self, workspace: Workspace) -> Summary | None:
        folder, job, home = self.folder, self.job, self.folder.location / REVIEW
        with guarded(home):
            problem, stored = self._prepare(workspace, home)
            data = problem.given
            heard, notes = self._heard(data)
            # A resumed run keeps its first plan: with other free memory, a new one could choose other blocks.
            details = {} if folder.has_started else {"plan": self._plan(problem, Resources.of(workspace))}
            inputs = digest(self.method.fingerprint(data), stored and stored.table.names, *heard)
            plan = from_stored(Plan, folder.confirm(inputs, details)["plan"])
        if folder.is_finished:
            return None
        check_room(in_format(PREDICTIONS, job.out_format), data.n_target)
        tables = (in_format(name, own) for name in (PREDICTIONS, TO_CHECK) for own in OUT_FORMATS)
        folder.clear(*tables, WEIGHTS, REPORT)
        if job.target is None:
            fitted = fit(problem, self.method, plan, workspace)
            workspace.progress.begin("Writing")
            model = stored_model(fitted, job.reading.stored())
            return write_machine(folder, model, self._machine_summary(fitted, data))
        if stored and (home / INDEX).exists():  # its model has scored some shards already
            kept, unadapted = Kept.read(folder), read_model_file(home / UNADAPTED, STORED_TYPES)["predictor"]
        else:
            kept, unadapted = self._learn(problem, plan, workspace, stored, notes)
        if stored:
            kept = replace(kept, target=stored.label(kept.batch, unadapted, data))
        log = kept.target.answers(folder.location / LOG, job.precision)
        for own in heard + (self.carried.opinions_on(kept.batch) if self.carried else []):
            log.hear(own)
        return Outputs(folder, kept, log, job.worded).write(ReviewState.of(kept.batch, log))

    def _learn(
        self,
        problem: Problem,
        plan: Plan,
        workspace: Workspace,
        stored: StoredTarget | None,
        notes: list[str],
    ) -> tuple[Kept, Predictor]:
        """What the folder then keeps, and the unadapted model, which shares the other's encoders."""
        folder, job, home, data = self.folder, self.job, self.folder.location / REVIEW, problem.given
        for name in set(home.names()) - ({SHARDS} if stored else set()):
            (home / name).remove()
        if job.keep_columns and self.files.target:
            keep_columns(folder, self.files.target, self.files.target_id is not None)
        fitted = fit(problem, self.method, plan, workspace, compare=True)
        fitted.facts["warnings"] += notes
        if carried := self.carried:
            fitted.facts.update(carried=carried.n_answers, choices=carried.remarks + fitted.facts["choices"])
        kept = kept_of(fitted, data, folder, job, workspace.progress)
        assert fitted.unadapted
        unadapted = replace(fitted.unadapted.batch.predictor, encoders={})
        if stored:
            stored.forget_scores()
            write_model_file(home / UNADAPTED, {"predictor": unadapted}, STORED_TYPES)
        kept.write(folder)
        return kept, unadapted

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
            problem, resources = self._prepare(workspace, blocks / REVIEW)[0], Resources.of(workspace)
        finally:
            blocks.remove()
        data = problem.given
        notes = [*data.warnings, *self._heard(data)[1]]
        rows = {"source": data.n_labelled, "target": data.n_target}
        return {
            "rows": rows,
            "warnings": list(map(self.job.worded, notes)),
            "choices": list(map(self.job.worded, choices_of(problem, data.views, None))),
            "plan": self._plan(problem, resources),
            "resources": asdict(resources),
        }


def kept_of(fitted: Fit, data: Dataset, folder: RunFolder, job: FitJob, progress: Progress) -> Kept:
    """Its corpus goes into the folder. The rest is yet to be written."""
    corpus = fitted.batch.corpus.kept(Records(folder.location / REVIEW), progress)
    batch = replace(fitted.batch, corpus=corpus, truth=data.truth(data.target))
    facts = fitted.facts | {
        "method": job.method,
        "inputs": inputs_digest(data),
        "out_format": job.out_format,
        "keep_columns": job.keep_columns,
        **{name: list(map(job.worded, fitted.facts[name])) for name in ("choices", "warnings")},
    }
    progress.begin("Writing")
    (folder.location / TARGET_FILE).write_bytes(str(Location.of(str(job.target))).encode(errors="replace"))
    return Kept(stored_model(fitted, job.reading.stored()), Target(batch), facts, job.reading, job.precision)
