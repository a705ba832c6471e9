"""The results table: one row for each trial."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from tfr_dist.estimator.adapter import COLLAPSE_SHARE
from tfr_dist.sweeps.choosing import agreements, choose
from tfr_dist.sweeps.grid import CRITERIA, Grid
from tfr_dist.sweeps.tasks import ReadTask
from tfr_dist.sweeps.trials import Result

RESULTS = "results.csv"
SCORES = ("validation_accuracy", "target_accuracy", "nearest_accuracy", "test_accuracy")
MEASURES = (*CRITERIA, "largest_share", "seconds")


def task_table(task: ReadTask, grid: Grid, results: Sequence[Result]) -> pd.DataFrame:
    table = pd.DataFrame([result.measures for result in results], columns=MEASURES, dtype=float)
    table = table.assign(
        task=task.name,
        trial=table.index,
        method=[candidate.method for candidate in grid.candidates],
        seed=[candidate.seed for candidate in grid.candidates],
        status=[_status(result) for result in results],
        error=[result.error for result in results],
    )
    sound = table.index[table["status"] == "ok"]
    table.loc[sound, "agreement"] = agreements([results[trial].predicted["target"] for trial in sound])
    for role, truth in task.truths.items():
        table[f"{role}_accuracy"] = [
            float("nan") if result.error else truth.accuracy(result.predicted[role]) for result in results
        ]
    return table.assign(chosen=table.index == choose(table, grid.criterion))


def _status(result: Result) -> str:
    if result.error:
        return "failed"
    return "collapsed" if result.measures["largest_share"] >= COLLAPSE_SHARE else "ok"


def tidy(tables: Sequence[pd.DataFrame], grid: Grid) -> pa.Table:
    """All tasks, with a column for each setting. A setting's values may be of any type, so they are text."""
    settings = pd.DataFrame(
        [{name: str(value) for name, value in candidate.settings.items()} for candidate in grid.candidates]
    )
    table = pd.concat([own.join(settings) for own in tables])
    order = ["task", "trial", "method", *settings, "seed", "status", "chosen", *SCORES, *MEASURES, "error"]
    return pa.Table.from_pandas(table.filter(order), preserve_index=False)
