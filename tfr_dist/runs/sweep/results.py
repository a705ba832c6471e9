"""The results table, the choice among a task's trials, and their plot."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfr_dist.evaluation.wording import HEADLINES
from tfr_dist.labels.classes import COLLAPSE_SHARE
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.sweep.grid import CRITERIA, UNADAPTED, Grid
from tfr_dist.runs.sweep.tasks import ReadTask
from tfr_dist.runs.sweep.trials import TrialResult
from tfr_dist.runtime.paths import Location

RESULTS = "results.csv"
SCORES = tuple(
    f"{role}_{measure}" for role in ("validation", "target", "nearest", "test") for measure in HEADLINES
)
MEASURES = (*CRITERIA, "largest_share", "seconds")


def validation_column(table: pd.DataFrame) -> str | None:
    return next((name for name in SCORES if name.startswith("validation") and name in table), None)


def task_table(task: ReadTask, grid: Grid, results: Sequence[TrialResult]) -> pd.DataFrame:
    table = pd.DataFrame([result.measures for result in results], columns=MEASURES, dtype=float)
    table = table.assign(
        task=task.name,
        trial=table.index,
        method=[setup.method for setup in grid.setups],
        seed=[setup.seed for setup in grid.setups],
        status=[_status(result) for result in results],
        error=[result.error for result in results],
    )
    sound = table.index[table["status"] == "ok"]
    table.loc[sound, "agreement"] = agreements([results[trial].predicted["target"] for trial in sound])
    for role, truth in task.truths.items():
        if (scorer := truth.scored()).rows:
            table[f"{role}_{scorer.measure}"] = [
                math.nan if result.error else truth.scored(result.predicted[role]).scores()[scorer.measure]
                for result in results
            ]
    return table.assign(chosen=table.index == choose(table, grid.criterion))


def _status(result: TrialResult) -> str:
    if result.error:
        return "failed"
    return "collapsed" if result.measures.get("largest_share", 0) >= COLLAPSE_SHARE else "ok"


def tidy(tables: Sequence[pd.DataFrame], grid: Grid) -> pa.Table:
    """All tasks, with a column for each setting. A setting's values may be of any type, so they are text."""
    settings = pd.DataFrame(
        [{name: str(value) for name, value in setup.settings.items()} for setup in grid.setups]
    )
    table = pd.concat([own.join(settings) for own in tables])
    order = ["task", "trial", "method", *settings, "seed", "status", "chosen", *SCORES, *MEASURES, "error"]
    return pa.Table.from_pandas(table.filter(order), preserve_index=False)


def agreements(predictions: Sequence[Array]) -> list[float]:
    """For each trial, the share of rows on which no class has more votes than the one it gave.

    For tags, it is the F1 against the trials' mean. For numbers, it is 1 less the distance from their median,
    as a share of that median's spread.
    """
    if not predictions:
        return []
    if predictions[0].dtype == bool:
        mean = sum(predictions, np.zeros(())) / len(predictions)
        return [float(2 * mean[own].sum() / (own.sum() + mean.sum() or 1)) for own in predictions]
    if predictions[0].dtype.kind == "f":
        median = np.median(predictions, axis=0)
        return [float(1 - np.abs(own - median).mean() / (median.std() or 1)) for own in predictions]
    rows = np.arange(len(predictions[0]))
    votes = np.zeros((len(rows), max(own.max() for own in predictions) + 1), np.int32)
    for own in predictions:
        votes[rows, own] += 1
    leads = votes == votes.max(axis=1, keepdims=True)
    return [float(leads[rows, own].mean()) for own in predictions]


def choose(table: pd.DataFrame, criterion: str) -> int | None:
    """The index of the chosen row, the earliest of equals. None if every trial failed."""
    fitted = table[table["status"] != "failed"]
    sound = fitted["status"] == "ok"
    merit = -fitted[criterion] if criterion == "objective" else fitted[criterion]
    validation = validation_column(table) or ""
    keys = {
        "validation": fitted.get(validation, 0) * (-1 if validation.endswith("error") else 1),
        "sound": sound,
        "merit": merit.where(sound),
        "unadapted": fitted["method"] == UNADAPTED if not sound.any() else False,
    }
    ranked = pd.DataFrame(keys).sort_values(list(keys), ascending=False, kind="stable")
    return int(ranked.index[0]) if len(ranked) else None


def write_plot(location: Location, tables: Sequence[pd.DataFrame], criterion: str) -> None:
    across = math.ceil(math.sqrt(len(tables)))
    down = math.ceil(len(tables) / across)
    figure = Figure(figsize=(4.8 * across, 3.6 * down), layout="constrained")
    for number, table in enumerate(tables, 1):
        _draw(figure.add_subplot(down, across, number), table, criterion)
    with warnings.catch_warnings(), location.writing() as stream:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png")


def _draw(axes: Axes, table: pd.DataFrame, criterion: str) -> None:
    score = next((name for name in reversed(SCORES) if name in table), None)
    x, y = (criterion, score) if score else ("trial", criterion)
    for method, own in table.groupby("method", sort=False):
        axes.scatter(own[x], own[y], label=method, alpha=0.7)
    chosen = table[table["chosen"]]
    axes.scatter(chosen[x], chosen[y], s=180, facecolors="none", edgecolors="black", label="chosen")
    hidden = int(table[[x, y]].isna().any(axis=1).sum())
    title = table["task"].iloc[0] + (f" ({hidden} of {len(table)} not shown)" if hidden else "")
    axes.set(title=title, xlabel=x, ylabel=y.replace("_", " "))
    axes.legend(fontsize="small")
