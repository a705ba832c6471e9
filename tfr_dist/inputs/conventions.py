"""The two ways to call fit: ADAPT's fit(Xs, ys, Xt), and skada's fit(X, y, sample_domain=...)."""

from typing import Any

import numpy as np
import pandas as pd
from dask import is_dask_collection

from tfr_dist.arrays import Array
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.columns import resolve_views
from tfr_dist.inputs.domains import Domain, TrainingData
from tfr_dist.inputs.rows import as_rows


def read_training_data(
    workspace: Workspace, views: object, X: Any, y: Any, Xt: Any, sample_domain: Any
) -> TrainingData:
    if y is None or (Xt is None) == (sample_domain is None):
        raise InputError(
            "Call fit(Xs, ys, Xt) with the target rows apart, or fit(X, y, sample_domain=domain) with a "
            "negative domain on the target rows, but not both."
        )
    rows = as_rows(X, "X")
    resolved = resolve_views(views, rows)
    domain = Domain.read(workspace, rows, resolved)
    labels = _one_for_each_row(y, "y", len(domain))
    if Xt is not None:
        return TrainingData.of(resolved, domain, labels, Domain.read(workspace, as_rows(Xt, "Xt"), resolved))
    is_target = _target_mask(_one_for_each_row(sample_domain, "sample_domain", len(domain)))
    return TrainingData.of(resolved, domain.keep(~is_target), labels[~is_target], domain.keep(is_target))


def target_ids(given: Any, data: TrainingData) -> Array:
    """What names each target row, within the rows that it was `given` among."""
    if isinstance(given, pd.DataFrame) and "id" in given:
        return np.asarray(given["id"])[data.target.kept]
    return data.target.kept


def _one_for_each_row(values: Any, name: str, count: int) -> Array:
    if is_dask_collection(values):
        values = values.compute()
    # As objects, a list's labels keep their type whatever stands on the target rows.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has shape {array.shape}, but X has {count} rows. Expected shape ({count},)."
        )
    return array.ravel()


def _target_mask(sample_domain: Array) -> Array:
    convention = (
        "Mark source rows with a positive number and target rows with a negative one, such as 1 and -1."
    )
    try:
        domains = sample_domain.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_domain must hold numbers. {convention}") from error
    if np.isnan(domains).any():
        raise InputError(f"sample_domain has no value in row {np.isnan(domains).argmax()}. {convention}")
    is_target = domains < 0
    if is_target.all() or not is_target.any():
        raise InputError(
            f"sample_domain marks no {'source' if is_target.all() else 'target'} row. {convention}"
        )
    return is_target
