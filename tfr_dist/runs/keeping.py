"""Putting into a run folder all that its review needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.checked import as_written, unguarded
from tfr_dist.data.files.open import open_table
from tfr_dist.data.spelling import meaning
from tfr_dist.data.table import Request
from tfr_dist.data.targets import Classes, codes_of, labels_by_row
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.review.corpus import Shelf
from tfr_dist.review.preparation import start_again
from tfr_dist.review.start import Start
from tfr_dist.runs.delivery import keep_columns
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
LACKING: Summary = {
    "choices": [],
    "history": [],
    "kernel_weights": {},
    "duality_gap": None,
    "task": "classes",
    "sources": [],
}


def inputs_digest(data: Dataset) -> str:
    return digest(data.source.verbatim_digests, data.labels, data.target.verbatim_digests)


def keep(
    folder: RunFolder, start: Start, summary: Summary, reading: ReadOptions, precision: float | None
) -> None:
    """`start` has its corpus in the folder already."""
    home = folder.location / REVIEW
    if not (home / MODEL).exists():
        (home / MODEL).write_bytes((folder.location / MODEL).read_bytes())
    # Apart from the rest, since it is the one part that the inputs cannot give again.
    folder.write_json(CHECKED, list(labels_by_row(start.targets.written, start.checked).items()))
    columns = {"id": reading.id, "label": reading.label, "encoding": reading.encoding} | reading.stored()
    fitted = {name: value for name, value in summary.items() if name not in DERIVED}
    start.write(home, {"summary": fitted, "reading": columns, "precision": precision})


def keep_again(folder: RunFolder, sources: Sequence[str], target: str, columns: Mapping[str, Any]) -> None:
    """For a folder that lacks it, or has lost a part. Inputs that are not the fit's change nothing."""
    home, summary = folder.location / REVIEW, folder.read_json(SUMMARY)
    model = home / MODEL if "update" in summary or (home / MODEL).exists() else folder.location / MODEL
    fitted = read_model_file(model, STORED_TYPES)["fitted"]
    predictor = fitted["predictor_"]
    reading = ReadOptions.recalled({**fitted.get("reading_", {}), **columns, "task": predictor.kind.task})
    files = TaskFiles.open(sources, target, reading, predictor.views)
    staging = folder.location / f".{REVIEW}.partial"
    try:
        with open_workspace(None) as workspace:
            # Version 1 took 1 and 1.0 for two classes.
            as_typed = len(set(map(meaning, predictor.classes))) < len(predictor.classes)
            data = files.read(workspace, as_typed=as_typed).with_sources(summary.get("sources", ()))
            _require_same(folder, summary, data)
            data = data.with_outputs(predictor.classes)
            start = start_again(predictor, data, workspace, Shelf(staging), report=True)
        told = _checked_rows(folder, summary, start)
        home.make_private()
        if summary.get("keep_columns"):
            keep_columns(folder, data.target.table, files.target_id is not None)
        for name in staging.names():
            (home / name).write_bytes((staging / name).read_bytes())
    finally:
        staging.remove()
    targets = start.targets.including(told.values())
    start = replace(
        start,
        targets=targets,
        checked=codes_of(targets, len(start.ids), told),
        corpus=replace(start.corpus, shelf=Shelf(home)),
    )
    summary["warnings"] = [note.removeprefix(BEFORE) for note in summary.get("warnings", ())]
    summary = LACKING | summary | {"inputs": inputs_digest(data)}
    keep(folder, start, summary, reading, summary.get("routing", {}).get("precision"))


def _require_same(folder: RunFolder, summary: Summary, data: Dataset) -> None:
    found, expected = (
        (len(data.source), len(data.target)),
        (summary["rows"]["source"], summary["rows"]["target"]),
    )
    if found != expected:
        counts = "{:,} labelled source rows and {:,} target rows"
        raise _other_inputs(
            folder, f"it had {counts.format(*expected)}, and these have {counts.format(*found)}"
        )
    if summary.get("inputs", inputs_digest(data)) != inputs_digest(data):
        raise _other_inputs(folder, "their documents or labels differ, or are in another order")


def _checked_rows(folder: RunFolder, summary: Summary, start: Start) -> dict[int, str]:
    """By target row, the label that the fit was told. Version 1 shows that in predictions.csv alone."""
    written, is_listed = start.targets.written, (folder.location / CHECKED).exists() and "inputs" in summary
    listed = (
        {row: own if isinstance(own, str) else written[own] for row, own in folder.read_json(CHECKED)}
        if is_listed
        else {}
    )
    if summary.get("keep_columns") or start.predictor.kind is not Classes:
        if summary["rows"]["checked"] and not is_listed:
            raise InputError(f"{folder.location / CHECKED} is missing, so the run must be fitted again.")
        return listed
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
    if is_listed:
        return listed
    guessed = start.predictor.readout.guess(start.scores, start.predictor.classes).expected()
    names = _unguarded(pd.Series(written))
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
    return {int(row): written[delivered[row]] for row in told}


def _unguarded(cells: pd.Series) -> pd.Series:
    return cells.fillna("").map(str).map(unguarded).str.strip()


def _other_inputs(folder: RunFolder, reason: str) -> InputError:
    return InputError(f"These are not the inputs of {folder.location}: {reason}.")
