"""Putting into a run folder all that its review needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.files import open_table
from tfr_dist.data.table import Request
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.answers import Answers
from tfr_dist.review.corpus import Shelf
from tfr_dist.review.preparation import start_again
from tfr_dist.review.standing import Standing
from tfr_dist.review.start import INDEX, Start
from tfr_dist.runs.folder import DERIVED, LOG, MODEL, PREDICTIONS, REVIEW, SUMMARY, RunFolder
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.reviewed import BEFORE
from tfr_dist.runtime.workspace import open_workspace

# Of the labels in predictions.csv. Rounding, and rows that were checked, account for the rest.
LEAST_AGREEMENT = 0.98


def keep(
    folder: RunFolder, start: Start, summary: Summary, reading: ReadOptions, precision: float | None
) -> None:
    """`start` has its corpus in the folder already."""
    home = folder.location / REVIEW
    if not (home / MODEL).exists():
        (home / MODEL).write_bytes((folder.location / MODEL).read_bytes())
    columns = {"id": reading.id, "label": reading.label, "encoding": reading.encoding}
    fitted = {name: value for name, value in summary.items() if name not in DERIVED}
    start.write(home, {"summary": fitted, "reading": columns, "precision": precision})


def keep_again(folder: RunFolder, source: str, target: str, reading: ReadOptions) -> None:
    """For a folder that lacks it, or has lost a part. Inputs that are not the fit's change nothing."""
    home, summary = folder.location / REVIEW, folder.read_json(SUMMARY)
    is_updated = "update" in summary
    model = home / MODEL if is_updated or (home / MODEL).exists() else folder.location / MODEL
    predictor = read_model_file(model, STORED_TYPES)["fitted"]["predictor_"]
    files, staging = (
        TaskFiles.open(source, target, reading, predictor.views),
        folder.location / f".{REVIEW}.partial",
    )
    try:
        with open_workspace(None) as workspace:
            data = files.read(workspace)
            found, expected = (
                (len(data.source), len(data.target)),
                (summary["rows"]["source"], summary["rows"]["target"]),
            )
            if found != expected or list(map(str, data.classes)) != list(map(str, predictor.classes)):
                raise InputError(
                    f"These are not the inputs of {folder.location}: it had {expected[0]:,} labelled "
                    f"source rows, {expected[1]:,} target rows and {len(predictor.classes)} classes, and "
                    f"these have {found[0]:,}, {found[1]:,} and {len(data.classes)}."
                )
            start = start_again(predictor, data, workspace, Shelf(staging), report=True)
        start = _as_delivered(start, folder, summary)
        for name in staging.names():
            (home / name).write_bytes((staging / name).read_bytes())
    finally:
        staging.remove()
    start = replace(start, corpus=replace(start.corpus, shelf=Shelf(home)))
    lacking: dict[str, Any] = {
        "choices": [],
        "history": [],
        "kernel_weights": {},
        "duality_gap": None,
    }
    (home / INDEX).remove()
    summary["warnings"] = [note.removeprefix(BEFORE) for note in summary.get("warnings", ())]
    keep(folder, start, lacking | summary, reading, summary.get("routing", {}).get("precision"))


def _as_delivered(start: Start, folder: RunFolder, summary: Summary) -> Start:
    """Compares it with predictions.csv, which also shows the rows that the fit was told."""
    table = open_table((folder.location / PREDICTIONS).url)
    request = Request(id="id", label="prediction", vectors=(("confidence",),))
    batches = list(table.batches(request))
    ids, labels = (
        pd.Series([own for batch in batches for own in getattr(batch, part).to_pylist()])
        for part in ("ids", "labels")
    )
    confidence: Array = np.concatenate([batch.column(("confidence",))[:, 0] for batch in batches])
    names = pd.Index(start.names)
    delivered = np.maximum(
        names.get_indexer(labels.map(str)), names.get_indexer(labels.map(str).str.removeprefix("'"))
    )
    if len(delivered) != len(start.ids) or (delivered == UNKNOWN).any():
        raise InputError(f"{table.name} has been edited, so it cannot show that these are the run's inputs.")
    own_ids = start.ids.to_numpy(object, na_value=None)
    written = ids.map(str).str.removeprefix("'").str.strip()
    if np.mean(written == pd.Series(own_ids).map(str).str.removeprefix("'").str.strip()) < 0.5:
        raise InputError(
            f"The target's ids are not those in {table.name}. Give the file, in the order and with the `id` "
            "that the fit had."
        )
    guessed = start.predictor.readout.probabilities(start.scores)
    # A checked row is the only kind that is certain, but for a few on which the model is too.
    surest = np.flatnonzero(confidence == 1)
    told = surest[np.argsort(guessed[surest, delivered[surest]], kind="stable")][
        : summary["rows"].get("checked", 0)
    ]
    agrees = np.delete(guessed.argmax(axis=1) == delivered, told)
    if "update" not in summary and len(agrees) and agrees.mean() < LEAST_AGREEMENT:
        raise InputError(
            f"These are not the inputs of {folder.location}: its model gives {np.sum(~agrees):,} of the "
            f"target's rows other labels than {PREDICTIONS} has."
        )
    checked = np.full(len(delivered), UNKNOWN)
    told = np.setdiff1d(told, _logged_rows(folder, start))
    checked[told] = delivered[told]
    return replace(start, checked=checked)


def _logged_rows(folder: RunFolder, start: Start) -> Array:
    """With their copies."""
    answers = Answers(start.names, len(start.ids), folder.location / LOG)
    answers.refresh()
    return np.flatnonzero(Standing.of(start, answers).is_answered)
