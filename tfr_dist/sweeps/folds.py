"""Cross-validation: a task with no target is split into folds, whose trials are joined again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedKFold

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.errors import InputError
from tfr_dist.inputs.domains import TrainingData


def assign_folds(data: TrainingData, count: int) -> Array:
    """For each row, the fold that holds it out."""
    sizes = np.bincount(data.labels)
    if sizes.min() < count:
        raise InputError(
            f"The class {data.classes.tolist()[sizes.argmin()]!r} has {sizes.min()} rows in "
            f"{data.source.rows.name}, which is too few for {count} folds."
        )
    folds = np.empty(len(data.labels), int)
    for fold, (_, held) in enumerate(
        StratifiedKFold(count, shuffle=True, random_state=0).split(folds, data.labels)
    ):
        folds[held] = fold
    return folds


def hold_out(data: TrainingData, held: Array) -> TrainingData:
    """The held rows become the target, so the fit sees them without their labels."""
    source, target = data.source.keep(~held), data.source.keep(held)
    return replace(
        data, source=source, target=target, labels=data.labels[~held], checked=np.full(len(target), UNKNOWN)
    )


def stitch(folds: Array, predictions: Sequence[Array]) -> Array:
    joined = np.empty(len(folds), predictions[0].dtype)
    joined[np.argsort(folds, kind="stable")] = np.concatenate(predictions)
    return joined
