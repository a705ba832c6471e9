"""Putting into a run folder all that its review needs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tfr_dist.data.checked import as_written
from tfr_dist.data.files import open_table
from tfr_dist.data.table import Request
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.corpus import Shelf
from tfr_dist.review.preparation import start_again
from tfr_dist.review.start import Start
from tfr_dist.runs.folder import DERIVED, MODEL, PREDICTIONS, REVIEW, SUMMARY, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.reviewed import BEFORE
from tfr_dist.runtime.records import digest
from tfr_dist.runtime.workspace import open_workspace

# Of the labels in predictions.csv. Rounding, and rows that were checked, account for the rest.
LEAST_AGREEMENT = 0.98
CHECKED = f"{REVIEW}/checked.json"
# What the report reads, and a summary of version 1 may not have.
LACKING: Summary = {"choices": [], "history": [], "kernel_weights": {}, "duality_gap": None}


def inputs_digest(data: Dataset) -> str:
    return digest(data.source.digests, data.labels, data.target.digests)


def keep(
    folder: RunFolder, start: Start, summary: Summary, reading: ReadOptions, precision: float | None
) -> None:
    """`start` has its corpus in the folder already."""
    home = folder.location / REVIEW
    if not (home / MODEL).exists():
        (home / MODEL).write_bytes((folder.location / MODEL).read_bytes())
    # Apart from the rest, since it is the one part that the inputs cannot give again.
    rows = np.flatnonzero(start.checked != UNKNOWN)
    folder.write_json(CHECKED, np.c_[rows, start.checked[rows]].tolist())
    columns = {"id": reading.id, "label": reading.label, "encoding": reading.encoding}
    fitted = {name: value for name, value in summary.items() if name not in DERIVED}
    start.write(home, {"summary": fitted, "reading": columns, "precision": precision})


def keep_again(folder: RunFolder, source: str, target: str, reading: ReadOptions) -> None:
    """For a folder that lacks it, or has lost a part. Inputs that are not the fit's change nothing."""
    home, summary = folder.location / REVIEW, folder.read_json(SUMMARY)
    model = home / MODEL if "update" in summary or (home / MODEL).exists() else folder.location / MODEL
    predictor = read_model_file(model, STORED_TYPES)["fitted"]["predictor_"]
    files = TaskFiles.open(source, target, reading, predictor.views)
    staging = folder.location / f".{REVIEW}.partial"
    try:
        with open_workspace(None) as workspace:
            data = files.read(workspace)
            _require_same(folder, summary, data)
            start = start_again(predictor, data, workspace, Shelf(staging), report=True)
        checked = _checked_rows(folder, summary, start)
        for name in staging.names():
            (home / name).write_bytes((staging / name).read_bytes())
    finally:
        staging.remove()
    start = replace(start, checked=checked, corpus=replace(start.corpus, shelf=Shelf(home)))
    summary["warnings"] = [note.removeprefix(BEFORE) for note in summary.get("warnings", ())]
    summary = LACKING | summary | {"inputs": inputs_digest(data)}
    keep(folder, start, summary, reading, summary.get("routing", {}).get("precision"))


def _require_same(folder: RunFolder, summary: Summary, data: Dataset) -> None:
    found = len(data.source), len(data.target), len(data.classes)
    expected = summary["rows"]["source"], summary["rows"]["target"], len(summary["classes"])
    if found != expected:
        counts = "{:,} labelled source rows, {:,} target rows and {:,} classes"
        raise _other_inputs(
            folder, f"it had {counts.format(*expected)}, and these have {counts.format(*found)}"
        )
    if summary.get("inputs", inputs_digest(data)) != inputs_digest(data):
        raise _other_inputs(folder, "their documents or labels differ, or are in another order")


def _checked_rows(folder: RunFolder, summary: Summary, start: Start) -> Array:
    """For each target row, the class that the fit was told. Version 1 shows that in predictions.csv alone."""
    table = open_table((folder.location / PREDICTIONS).url)
    batches = list(table.batches(Request(id="id", label="prediction", vectors=(("confidence",),))))
    ids, labels = (
        _unguarded(pd.Series([own for batch in batches for own in getattr(batch, part).to_pylist()]))
        for part in ("ids", "labels")
    )
    if len(ids) != len(start.ids) or np.mean(ids == _unguarded(as_written(start.ids))) < LEAST_AGREEMENT:
        raise _other_inputs(
            folder, f"the target's ids are not those in {PREDICTIONS}. Name the fit's `id` column"
        )
    checked = np.full(len(ids), UNKNOWN)
    if (folder.location / CHECKED).exists() and "inputs" in summary:
        for row, label in folder.read_json(CHECKED):
            checked[row] = label
        return checked
    guessed, names = start.predictor.readout.probabilities(start.scores), _unguarded(pd.Series(start.names))
    delivered = labels.map(dict(zip(names, range(len(names)), strict=True))).fillna(UNKNOWN).to_numpy(int)
    # Checked rows are certain. So are a few on which the model is, and those come last here.
    surest = np.flatnonzero(np.concatenate([batch.column(("confidence",))[:, 0] for batch in batches]) == 1)
    told = surest[np.argsort(guessed[surest, delivered[surest]], kind="stable")][
        : summary["rows"].get("checked", 0)
    ]
    agrees = np.delete(guessed.argmax(axis=1) == delivered, told)
    if len(agrees) and agrees.mean() < LEAST_AGREEMENT:
        raise _other_inputs(
            folder, f"its model gives {np.sum(~agrees):,} rows other labels than {PREDICTIONS} has"
        )
    checked[told] = delivered[told]
    return checked


def _unguarded(cells: pd.Series) -> pd.Series:
    """Without the apostrophe that keeps a cell from being a formula."""
    return cells.fillna("").map(str).str.removeprefix("'").str.strip()


def _other_inputs(folder: RunFolder, reason: str) -> InputError:
    return InputError(f"These are not the inputs of {folder.location}: {reason}.")
