"""A source under the user's scheme of labels. Each class's description is one more labelled row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tfr_dist.data.domain import Domain
from tfr_dist.data.memory import as_table
from tfr_dist.errors import InputError
from tfr_dist.labels.base import Targets
from tfr_dist.labels.scheme import Scheme
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import View, bind_columns, text_columns


def assembled(
    workspace: Workspace,
    views: Mapping[str, View],
    source: Domain | None,
    labels: Array,
    target: Domain,
    kind: type[Targets],
    origins: tuple[Array, Sequence[str]],
    scheme: Scheme,
) -> Dataset:
    """As `Dataset.of`. Without a source, the scheme must name the classes."""
    scheme.require_suited(kind)
    scheme.require_known(labels, kind)
    scheme = scheme.spelled_like(labels, kind)
    n_unlabelled, labels = int(np.sum(~kind.is_labelled(labels))), scheme.relabelled(labels, kind)
    spelled, places = scheme.among(labels), origins[0]
    if len(documents := spelled.documents()) > 1:
        if source and kind.is_labelled(labels).any():
            kind.of(labels[kind.is_labelled(labels)], source.table.name)  # refuses a source of one class
        own = _domain(workspace, views, list(documents.values()))
        source = Domain.joined([source, own]) if source else own
        labels = np.fromiter([*labels.tolist(), *documents], object)
        places = np.pad(places, (0, len(documents)), constant_values=UNKNOWN)
    if source is None:
        raise InputError("Without a source, at least two classes are needed. Name them with `classes`.")
    data = Dataset.of(views, source, labels, target, kind, (places, origins[1]))
    return replace(data, n_unlabelled=n_unlabelled, scheme=scheme, other=spelled.other)


def _domain(workspace: Workspace, views: Mapping[str, View], documents: Sequence[str]) -> Domain:
    """Each stands in every column of documents, and leaves the other columns blank."""
    if not (texts := text_columns(views)) or any(view.reads == "vectors" for view in views.values()):
        raise InputError(
            "The names of classes can be compared only with documents, and not with vectors or numbers. "
            "Give a labelled source, and leave out `classes`."
        )
    columns = {view.column: documents if view.column in texts else "" for view in views.values()}
    table = as_table(pd.DataFrame(columns), "The list of classes")
    return Domain.read(workspace, table, bind_columns(views, table))
