"""One fit, from files to files."""

from dataclasses import asdict, dataclass

from tfr_dist._version import __version__
from tfr_dist.blocks.plan import Resources
from tfr_dist.corpus.writing import write_table
from tfr_dist.estimator.adapter import DomainAdapter
from tfr_dist.execution.executors import current_executor
from tfr_dist.execution.progress import Progress, Stopwatch
from tfr_dist.execution.workspace import Workspace
from tfr_dist.models import make_model
from tfr_dist.report.summary import Summary, summarise
from tfr_dist.runs.folder import MODEL, PREDICTIONS, SUMMARY, RunFolder
from tfr_dist.runs.jobs import FitJob
from tfr_dist.runs.reading import TaskFiles
from tfr_dist.runs.tables import prediction_table


@dataclass(frozen=True)
class FitRun:
    job: FitJob
    model: DomainAdapter
    files: TaskFiles
    folder: RunFolder

    @classmethod
    def prepare(cls, job: FitJob) -> "FitRun":
        """Every check that needs no cluster."""
        folder = RunFolder.unused(job.out)
        files = TaskFiles.open(job.source, job.target, job.reading)
        return cls(job, make_model(job.method, job.settings | {"views": files.views}), files, folder)

    def execute(self, progress: Progress) -> Summary:
        job, model, files, location = self.job, self.model, self.files, self.folder.location
        stopwatch = Stopwatch(progress)
        with self.folder.scratch(job.store, job.keep_blocks and not job.dry_run) as store:
            workspace = Workspace(store, current_executor(), stopwatch)
            data = files.read(workspace)
            resources = Resources.of(workspace)
            plan = model._plan(data, resources)
            if job.dry_run:
                rows = {"source": len(data.source), "target": len(data.target)}
                return {"rows": rows, "plan": asdict(plan), "resources": asdict(resources)}
            outcome = model._fit_data(workspace, data, plan)
            summary = summarise(model, data, outcome, files.target_labels(data))
            stopwatch.begin("Writing")
            model.save((location / MODEL).url)
            table = prediction_table(files.target_ids(data), data.classes, outcome.target_probabilities)
            write_table((location / PREDICTIONS).url, [table])
        summary = {
            "version": __version__,
            "method": job.method,
            **summary,
            "plan": asdict(plan),
            "stages": stopwatch.stop(),
        }
        summary["files"] = [PREDICTIONS, MODEL, SUMMARY]
        if job.keep_blocks:
            summary["blocks"] = str(store.location)
        self.folder.write_json(SUMMARY, summary)
        return summary
