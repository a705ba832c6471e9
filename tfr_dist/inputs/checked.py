"""Target rows whose label the user has checked."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from tfr_dist.arrays import Array
from tfr_dist.errors import InputError
from tfr_dist.inputs.domains import TrainingData


def with_checked(
    data: TrainingData, ids: Array, answers: Iterable[tuple[object, object]], name: str
) -> TrainingData:
    """`answers` are pairs of an id and a label. Those without a label have not been checked yet."""
    rows, classes = pd.Index(ids.astype(str)), pd.Index(data.classes.astype(str))
    checked = data.checked.copy()
    for key, label in answers:
        if pd.isna(label) or not str(label).strip():
            continue
        found, position = _positions(rows, key), _positions(classes, label)
        if len(found) != 1:
            problem = "no target row has" if len(found) == 0 else f"{len(found)} target rows share"
            raise InputError(f"{name} has the id {key!r}, which {problem}. Each must name one row.")
        if len(position) == 0:
            raise InputError(
                f"{name} gives the id {key!r} the label {label!r}, which is none of the source's classes: "
                f"{', '.join(classes[:20])}{', ...' if len(classes) > 20 else ''}."
            )
        if 0 <= checked[found[0]] != position[0]:
            raise InputError(f"{name} gives the id {key!r} a second, different label. Keep one.")
        checked[found[0]] = position[0]
    return replace(data, checked=checked)


def _positions(names: pd.Index, value: object) -> Array:
    """As it stands; or without the apostrophe that guards it in a CSV file, or the .0 that pandas adds."""
    whole = isinstance(value, float) and value.is_integer()
    for text in (str(value), str(value).removeprefix("'"), str(value).removesuffix(".0" if whole else "")):
        if text in names:
            return np.asarray(names.get_indexer_for([text]))
    return np.zeros(0, int)
