"""The tables of results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.kernels.formulas import Kernel
from tfr_dist.labels.base import Guesses
from tfr_dist.numerics.arrays import Array


def prediction_table(
    ids: pd.Series, guesses: Guesses, is_empty: Array | None = None, is_auto: Array | None = None
) -> pa.Table:
    cells = guesses.cells(guesses.values)
    # With no row, text would have no type.
    columns = {
        "id": pa.array(ids),
        "prediction": pa.array(cells, None if len(cells) or cells.dtype != object else pa.string()),
    }
    columns |= {"confidence": guesses.confidence} | guesses.columns()
    if is_empty is not None and is_empty.any():
        columns["empty"] = is_empty
    if is_auto is not None:
        columns["route"] = np.where(is_auto, "auto", "review")
    return pa.table(columns)


def guess_columns(guesses: Guesses) -> dict[str, Array]:
    """For a person to read."""
    return {"prediction": guesses.brief(guesses.values), "confidence": guesses.confidence.round(3)}


def beside(theirs: pa.Table, ours: pa.Table, has_ids: bool) -> pa.Table:
    """The user's columns as they are, and then ours. One of ours gives way if its name is taken."""
    taken = {name.strip().casefold() for name in theirs.column_names}
    for name in ours.column_names[has_ids:]:
        own = name
        while own.casefold() in taken:
            own = f"tfr_{own}"
        theirs = theirs.append_column(own, ours[name])
    return theirs


def feature_table(ids: pd.Series, features: Array) -> pa.Table:
    return pa.table(
        {"id": pa.array(ids)} | {f"z{at}": column for at, column in enumerate(np.transpose(features))}
    )


def weight_table(kernels: Sequence[Kernel], classes: Array, weights: Array) -> pa.Table:
    """`weights` has one row with two classes, and otherwise one for each class."""
    names = ["weight"] if len(weights) == 1 else [f"weight_{name}" for name in classes.tolist()]
    return pa.table({"kernel": [kernel.name for kernel in kernels]} | dict(zip(names, weights, strict=True)))
