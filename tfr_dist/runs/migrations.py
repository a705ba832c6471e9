"""Rebuilding `review/` from a fit's inputs: a folder of version 1 has none, and any may lose a part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.files.open import open_table
from tfr_dist.data.identity import as_written, unguarded
from tfr_dist.data.table import Request
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.fit import fit, label, plan_fit
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import meaning
from tfr_dist.model.file import Model
from tfr_dist.model.predictor import Predictor
from tfr_dist.models import make_method
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.preparation import DISTINCT, Problem, prepare
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import KeptCorpus, Records
from tfr_dist.review.findings import before_and_after
from tfr_dist.review.state import ReviewState
from tfr_dist.review.target import Target
from tfr_dist.runs.carried import Carried
from tfr_dist.runs.folder import DERIVED, MODEL, PREDICTIONS, REVIEW, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.keeping import CHECKED, Kept, inputs_digest, keep_columns
from tfr_dist.runs.large import StoredTarget, guarded
from tfr_dist.runs.outputs import BEFORE
from tfr_dist.runs.status import SUMMARY
from tfr_dist.runtime.workspace import Resources, Workspace, open_workspace

# Of the labels in predictions.csv. Rounding, and rows that were checked, account for the rest.
LEAST_AGREEMENT = 0.98
# What the report reads, and a summary of version 1 may not have.
LACKING: Summary = {"choices": [], "history": [], "kernel_weights": {}, "duality_gap": None}


def keep_again(folder: RunFolder, sources: Sequence[str], target: str, columns: Mapping[str, Any]) -> None:
    """For a folder that lacks it, or has lost a part. Inputs that are not the fit's change nothing."""
    home, summary = folder.location / REVIEW, folder.read_json(SUMMARY)
    file = home / MODEL if "update" in summary or (home / MODEL).exists() else folder.location / MODEL
    model = Model.read(file)
    predictor, task = model.predictor, model.predictor.kind.task
    reading = ReadOptions.recalled({**model.fitted.get("reading_", {}), **columns, "task": task})
    if "carried" in summary:
        if len(sources) != 1 or not RunFolder.at(sources[0]).is_finished:
            raise InputError(f"{folder.location} follows an earlier run. Give that run's folder as `source`.")
        files = Carried.read(sources[0], ReadOptions()).files(target, reading, predictor.views)
    else:
        files = TaskFiles.open(sources, target, reading, predictor.views)
        files = replace(files, scheme=Scheme.recalled(model.fitted))
    staging, stored = folder.location / f".{REVIEW}.partial", None
    try:
        with open_workspace(None) as workspace, guarded(home):
            if summary.get("is_large"):
                stored = StoredTarget.of(
                    files, home, workspace, is_slow=any(own.view.cost for own in predictor.all_encoders)
                )
                told = np.array([*_listed_rows(folder, summary, [])], int)
                data = stored.read(workspace, model.settings["fit_rows"], told)
            else:
                # Version 1 took 1 and 1.0 for two classes.
                as_typed = len(set(map(meaning, predictor.classes))) < len(predictor.classes)
                data = files.read(workspace, as_typed=as_typed)
            _require_same(folder, summary, data := data.with_sources(summary.get("sources", ())))
            problem = Problem.of(data.with_outputs(predictor.classes), DISTINCT)
            batch = label(predictor, problem, workspace, Records(staging))
            data = replace(data, answers=_checked_rows(folder, summary, batch))
            batch, unadapted = _compared(batch.knowing(data.answers), data, problem.data, workspace)
        home.make_private()
        if summary.get("keep_columns") and files.target:
            keep_columns(folder, files.target, files.target_id is not None)
        for name in staging.names():
            (home / name).write_bytes((staging / name).read_bytes())
    finally:
        staging.remove()
    assert isinstance(batch.corpus, KeptCorpus)
    batch = replace(batch, corpus=replace(batch.corpus, records=Records(home)))
    if stored:
        stored.forget_scores()
        stored.label(batch, unadapted, data)
    facts = LACKING | {name: own for name, own in summary.items() if name not in DERIVED}
    facts["warnings"] = [note.removeprefix(BEFORE) for note in facts.get("warnings", ())]
    facts["inputs"] = inputs_digest(data)
    Kept(model, Target(batch), facts, reading, summary.get("routing", {}).get("precision")).write(folder)


def _compared(
    batch: LabelledBatch, data: Dataset, fitted: Dataset, workspace: Workspace
) -> tuple[LabelledBatch, Predictor]:
    """With all that a report needs, and the unadapted model. `fitted` has the rows of the batch's corpus."""
    predictor, method = batch.predictor, make_method("none", {"views": dict(data.views)}, data.targets.task)
    # To this method, a class's description is a row like any other.
    problem = prepare(data, replace(method.preparation, judges_sources=False), workspace)
    problem = replace(problem, given=replace(problem.given, n_descriptions=0))
    plan = plan_fit(problem, method, Resources.of(workspace))
    other = fit(problem, method, plan, workspace).batch
    unadapted = ReviewState(other).guesses
    features = np.concatenate([predictor.features(views) for views in batch.corpus.shards()])
    return replace(
        batch,
        unadapted=ReviewState(batch).guesses.translated(unadapted.values, unadapted.outputs),
        truth=data.truth(data.target),
        scatters=before_and_after(batch.corpus, fitted, predictor.transformed(features)),
    ), other.predictor


def _require_same(folder: RunFolder, summary: Summary, data: Dataset) -> None:
    found = data.n_labelled, data.n_target
    expected = summary["rows"]["source"], summary["rows"]["target"]
    if found != expected:
        counts = "{:,} labelled source rows and {:,} target rows"
        raise _other_inputs(
            folder, f"it had {counts.format(*expected)}, and these have {counts.format(*found)}"
        )
    if summary.get("inputs", inputs_digest(data)) != inputs_digest(data):
        raise _other_inputs(folder, "their documents, labels or ids differ, or are in another order")


def _listed_rows(folder: RunFolder, summary: Summary, written: Sequence[str]) -> dict[int, str]:
    """By place, the labels that the fit was told, as far as the folder lists them."""
    listed = folder.read_json(CHECKED) if _lists_checked(folder, summary) else []
    return {row: own if isinstance(own, str) else written[own] for row, own in listed}


def _lists_checked(folder: RunFolder, summary: Summary) -> bool:
    return (folder.location / CHECKED).exists() and "inputs" in summary


def _checked_rows(folder: RunFolder, summary: Summary, batch: LabelledBatch) -> dict[int, str]:
    """By target row, the label that the fit was told. Version 1 shows that in predictions.csv alone."""
    written, is_listed = batch.targets.written, _lists_checked(folder, summary)
    listed = _listed_rows(folder, summary, written)
    if batch.sampled:
        listed = {int(np.searchsorted(batch.sampled.places, place)): own for place, own in listed.items()}
    if summary.get("keep_columns") or batch.sampled or batch.predictor.kind is not Classes:
        if summary["rows"]["checked"] and not is_listed:
            raise InputError(f"{folder.location / CHECKED} is missing, so the run must be fitted again.")
        return listed
    table = open_table((folder.location / PREDICTIONS).url)
    batches = list(table.batches(Request(id="id", label="prediction", vectors=(("confidence",),))))
    ids, labels = (
        _unguarded(pd.Series([own for rows in batches for own in getattr(rows, part).to_pylist()]))
        for part in ("ids", "labels")
    )
    if len(ids) != len(batch.ids) or np.mean(ids == _unguarded(as_written(batch.ids))) < LEAST_AGREEMENT:
        raise _other_inputs(
            folder, f"the target's ids are not those in {PREDICTIONS}. Name the fit's `id` column"
        )
    if is_listed:
        return listed
    guessed = batch.predictor.readout.guess(batch.scores, batch.predictor.classes).expected()
    names = _unguarded(pd.Series(written))
    delivered = labels.map(dict(zip(names, range(len(names)), strict=True))).fillna(UNKNOWN).to_numpy(int)
    # Checked rows are certain. So are a few on which the model is, and those come last here.
    surest = np.flatnonzero(np.concatenate([own.column(("confidence",))[:, 0] for own in batches]) == 1)
    told = surest[np.argsort(guessed[surest, delivered[surest]], kind="stable")][
        : summary["rows"].get("checked", 0)
    ]
    agrees = np.delete(guessed.argmax(axis=1) == delivered, told)
    if len(agrees) and agrees.mean() < LEAST_AGREEMENT:
        raise _other_inputs(
            folder, f"its model gives {np.sum(~agrees):,} rows other labels than {PREDICTIONS} has"
        )
    return {int(row): written[delivered[row]] for row in told}


def _unguarded(cells: pd.Series) -> pd.Series:
    return cells.fillna("").map(str).map(unguarded).str.strip()


def _other_inputs(folder: RunFolder, reason: str) -> InputError:
    return InputError(f"These are not the inputs of {folder.location}: {reason}.")
