"""A dataset from the arguments of `fit`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.domain import Domain
from tfr_dist.data.memory import as_table
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Table
from tfr_dist.errors import InputError
from tfr_dist.labels.base import Targets, to_numbers
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.reading import in_columns_of, labels_for, one_for_each_row, pairs_of, reconciled_sources
from tfr_dist.labels.scheme import Scheme
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import MOST_SOURCES, Dataset
from tfr_dist.problem.descriptions import assembled
from tfr_dist.problem.views import resolve_views
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import View, bind_columns, suited, text_columns


def read_arguments(
    workspace: Workspace,
    views: object,
    X: Any,
    y: Any,
    Xt: Any,
    sample_domain: Any,
    checked: Any,
    kind: type[Targets] = Classes,
    new_classes: Collection[object] = (),
    sample_weight: Any = None,
    columns: Mapping[str, View] | None = None,
    scheme: Scheme | None = None,
) -> Dataset:
    """ADAPT's fit(Xs, ys, Xt), skada's fit(X, y, sample_domain=...), or fit(Xt) with the classes' names."""
    scheme = scheme or Scheme()
    lacks_source = bool(scheme.descriptions) and y is sample_domain is None and (X is None) != (Xt is None)
    if not lacks_source and (y is None or (Xt is None) == (sample_domain is None)):
        raise InputError(
            "Call fit(Xs, ys, Xt) with the target rows apart, or fit(X, y, sample_domain=domain) with a "
            "negative domain on the target rows, but not both. Without a source, call fit(Xt, classes=...)."
        )
    table = as_table(Xt, "Xt") if lacks_source and X is None else as_table(X, "X")
    resolved = resolve_views(views, table, columns=columns)
    if views is None and text_columns(resolved):
        table = table.with_documents(TEXT_COLUMN, (*RESERVED, *(columns or ())))

    def read(table: Table) -> Domain:
        table = suited(resolved, table)
        return Domain.read(workspace, table, bind_columns(resolved, table), id_column=table.column_for("id"))

    rows = read(table)
    if lacks_source:
        labels, domains = np.full(len(rows), None), -np.ones(len(rows))
    else:
        labels, domains = labels_for(kind, y, len(rows)), np.ones(len(rows))
    if sample_domain is not None:
        domains = _domains(one_for_each_row(sample_domain, "sample_domain", len(rows)))
    target = rows.keep(domains < 0) if (domains < 0).any() else read(as_table(Xt, "Xt"))
    weights = np.ones(len(rows)) if sample_weight is None else _weights(sample_weight, domains >= 0)
    taken = (domains >= 0) & (weights > 0)
    origins, numbers = pd.factorize(domains[taken], sort=True)
    names = [f"domain {number:g}" for number in numbers]
    labels, notes = reconciled_sources(kind, labels[taken], origins, names * (len(names) <= MOST_SOURCES))
    source = None if lacks_source else rows.keep(taken)
    data = assembled(workspace, resolved, source, labels, target, kind, (origins, names), scheme)
    data = data if scheme.renamed else replace(data, targets=in_columns_of(y, data.targets))
    weights = weights[data.source.kept[: data.n_labelled]]
    weights = np.pad(weights, (0, data.n_descriptions), "mean") if len(weights) else np.ones(1)
    notes += data.targets.hints(in_file=False)
    data = replace(data, notes=notes, weights=weights / weights.mean() if np.ptp(weights) else None)
    if checked is None:
        return data
    return data.with_answers(pairs_of(checked, target.index, "checked"), "checked", new_classes)


def _weights(sample_weight: Any, in_source: Array) -> Array:
    """Those of target rows are never read."""
    given = np.full(len(in_source), sample_weight) if np.ndim(sample_weight) == 0 else sample_weight
    weights = np.where(in_source, to_numbers(one_for_each_row(given, "sample_weight", len(in_source))), 0)
    if not ((weights >= 0).all() and weights.any()):
        raise InputError("sample_weight must hold finite numbers, none negative and not all zero.")
    return weights


def _domains(sample_domain: Array) -> Array:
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
    return domains
