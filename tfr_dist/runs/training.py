"""One multiple kernel SVM, from a file to a run folder."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfr_dist._version import __version__
from tfr_dist.blocks.plan import Resources
from tfr_dist.corpus.writing import write_table
from tfr_dist.execution.progress import Progress, Stopwatch
from tfr_dist.execution.workspace import Workspace
from tfr_dist.models import make_model
from tfr_dist.report.page import mkl_page
from tfr_dist.report.summary import Summary, summarise_mkl
from tfr_dist.runs.folder import MODEL, REPORT, SUMMARY, RunFolder
from tfr_dist.runs.jobs import MKLJob
from tfr_dist.runs.reading import TaskFiles
from tfr_dist.runs.tables import weight_table

WEIGHTS = "weights.csv"


@dataclass(frozen=True)
class MKLRun:
    job: MKLJob
    model: Any
    files: TaskFiles

    @classmethod
    def prepare(cls, job: MKLJob) -> Self:
        files = TaskFiles.open(job.train, None, job.reading)
        return cls(job, make_model("mkl", job.settings | {"views": files.views}), files)

    def execute(self, progress: Progress) -> Summary:
        job, model, folder, stopwatch = self.job, self.model, RunFolder.at(self.job.out), Stopwatch(progress)
        with folder.scratch(job.store, job.keep_blocks) as store:
            workspace = Workspace.on(store, stopwatch)
            data = self.files.read(workspace)
            plan = folder.confirm_plan(
                model._fingerprint(data), lambda: model._plan(data, Resources.of(workspace))
            )
            if folder.is_finished:
                return dict(folder.read_json(SUMMARY))
            folder.clear(WEIGHTS, REPORT)
            outcome = model._fit_data(workspace, data, plan)
            stopwatch.begin("Writing")
            model.save((folder.location / MODEL).url)
            weights = weight_table(model.kernels_, data.classes, np.atleast_2d(model.kernel_weights_))
            write_table((folder.location / WEIGHTS).url, [weights])
            summary = {"version": __version__, "method": "mkl", **summarise_mkl(model, data, outcome)}
            (folder.location / REPORT).write_bytes(mkl_page(summary))
            summary |= {"stages": stopwatch.stop(), "files": [MODEL, WEIGHTS, REPORT, SUMMARY]}
            if job.keep_blocks:
                summary["blocks"] = str(store.location)
            folder.write_json(SUMMARY, summary)
        return summary
