"""One fit, from files to files."""

import uuid
from dataclasses import asdict, dataclass, replace
from typing import Self

from tfr_dist._version import __version__
from tfr_dist.blocks.plan import Resources
from tfr_dist.corpus.writing import write_table
from tfr_dist.estimator.adapter import DomainAdapter
from tfr_dist.execution.progress import Progress, Stopwatch
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.checked import with_checked
from tfr_dist.models import make_model
from tfr_dist.report.documents import pick_examples
from tfr_dist.report.page import fit_page
from tfr_dist.report.projection import before_and_after
from tfr_dist.report.summary import Summary, summarise
from tfr_dist.report.unadapted import unadapted_labels
from tfr_dist.runs.answers import ids_as_written, read_answers
from tfr_dist.runs.folder import MODEL, PREDICTIONS, REPORT, SUMMARY, TO_CHECK, RunFolder
from tfr_dist.runs.jobs import FitJob
from tfr_dist.runs.reading import TaskFiles
from tfr_dist.runs.tables import prediction_table, to_check_table
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.locations import Location


@dataclass(frozen=True)
class FitRun:
    job: FitJob
    model: DomainAdapter
    files: TaskFiles
    answers: dict[str, list[tuple[object, object]]]  # by file

    @classmethod
    def prepare(cls, job: FitJob) -> Self:
        files = TaskFiles.open(job.source, job.target, job.reading)
        answers = {location: read_answers(location, job.reading) for location in job.checked}
        return cls(job, make_model(job.method, job.settings | {"views": files.views}), files, answers)

    def execute(self, progress: Progress) -> Summary:
        job, model, files = self.job, self.model, self.files
        folder, stopwatch = RunFolder.at(job.out), Stopwatch(progress)
        with folder.scratch(job.store, job.keep_blocks) as store:
            workspace = replace(Workspace.on(store, stopwatch), checkpoints=True)
            data = files.read(workspace)
            ids = files.target_ids(data)
            for name, answers in self.answers.items():
                data = with_checked(data, ids_as_written(ids).to_numpy(), answers, name)
            plan = folder.confirm_plan(
                model._fingerprint(data), lambda: model._plan(data, Resources.of(workspace))
            )
            if folder.is_finished:
                return dict(folder.read_json(SUMMARY))
            folder.clear(PREDICTIONS, TO_CHECK, REPORT)
            outcome = model._fit_data(workspace, data, plan)
            unadapted = unadapted_labels(outcome.features, data.labels)
            summary = summarise(model, data, outcome, unadapted, files.target_labels(data))
            stopwatch.begin("Writing")
            model.save((folder.location / MODEL).url)
            table = prediction_table(ids, data.classes, outcome.target_probabilities)
            write_table((folder.location / PREDICTIONS).url, [table])
            summary = {"version": __version__, "method": job.method, **summary, "plan": asdict(plan)}
            examples = pick_examples(data, outcome, unadapted, ids)
            sheet = to_check_table(ids.take(outcome.to_check), examples.to_check)
            write_table((folder.location / TO_CHECK).url, [sheet])
            (folder.location / REPORT).write_bytes(fit_page(summary, examples, before_and_after(outcome)))
            summary |= {"stages": stopwatch.stop(), "files": [PREDICTIONS, REPORT, TO_CHECK, MODEL, SUMMARY]}
            if job.keep_blocks:
                summary["blocks"] = str(store.location)
            folder.write_json(SUMMARY, summary)
        return summary


class PlanRun(FitRun):
    def execute(self, progress: Progress) -> Summary:
        # Beside the run folder, so that it is on the same disk.
        blocks = Location.of(f"{(self.job.store or self.job.out).rstrip('/')}.plan-{uuid.uuid4().hex[:8]}")
        if (inside := Location.of(self.job.store or self.job.out)).filesystem.isdir(inside.url):
            blocks = inside / f"plan-{uuid.uuid4().hex[:8]}"
        try:
            workspace = Workspace.on(BlockStore.create(blocks), progress)
            data, resources = self.files.read(workspace), Resources.of(workspace)
        finally:
            blocks.remove()
        return {
            "rows": {"source": len(data.source), "target": len(data.target)},
            "plan": asdict(self.model._plan(data, resources)),
            "resources": asdict(resources),
        }
