"""The choice among one task's trials. It reads no target or test label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfr_dist.arrays import Array
from tfr_dist.sweeps.grid import UNADAPTED

VALIDATION = "validation_accuracy"


def agreements(predictions: Sequence[Array]) -> list[float]:
    """For each trial, the share of rows on which no class has more votes than the one it gave."""
    if not predictions:
        return []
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
    keys = {
        "validation": fitted.get(VALIDATION, 0),
        "sound": sound,
        "merit": merit.where(sound),
        "unadapted": fitted["method"] == UNADAPTED if not sound.any() else False,
    }
    ranked = pd.DataFrame(keys).sort_values(list(keys), ascending=False, kind="stable")
    return int(ranked.index[0]) if len(ranked) else None
