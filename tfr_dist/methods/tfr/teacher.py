"""In a large corpus, the encoder reads a sample. The labels that it finds there teach the cheap views."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.pipeline import fit_dataset, plan_fit
from tfr_dist.methods.tfr.constants import TEACHER_SOURCE_ROWS, TEACHER_TARGET_ROWS
from tfr_dist.methods.tfr.objective import Lessons
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.defaults import Choice

if TYPE_CHECKING:
    from tfr_dist.methods.tfr.estimator import KernelAdapter


def teach(settings: "KernelAdapter", data: Dataset, workspace: Workspace) -> tuple[Lessons | None, list[str]]:
    """None if every view reads every row. With the warnings of the sample's fit."""
    if not (data.choice and data.choice.sampled):
        return None, []
    # The classes take turns, so that the rarest is in the sample.
    turns = pd.Series(data.source.digests).groupby(data.targets.strata).rank(method="first")
    in_source = np.sort(np.lexsort((data.source.digests, turns))[:TEACHER_SOURCE_ROWS])
    in_target = np.sort(data.target.sample(TEACHER_TARGET_ROWS))
    if not len(in_target):
        return None, []
    views = {**data.views, **data.choice.sampled}
    sample = replace(data.keep(in_source, in_target).with_views(views), choice=Choice(views), notes=())
    sample = replace(sample, checked=np.full(len(in_target), UNKNOWN))
    teacher = clone(settings)
    plan = plan_fit(teacher, sample, Resources.of(workspace), report=False)
    taught = fit_dataset(teacher, sample, workspace, plan, report=False).adapted
    return Lessons(len(data.source) + in_target, taught.guesses.expected()), taught.learned.notes
