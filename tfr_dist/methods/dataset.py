"""All that a fit may read: the domains' rows, the source's labels, and the user's answers."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from dask import is_dask_collection
from scipy import sparse

from tfr_dist.data.checked import add_answers, pairs_of
from tfr_dist.data.domain import Domain, RawColumn
from tfr_dist.data.memory import as_table
from tfr_dist.data.spelling import without
from tfr_dist.data.table import TEXT_COLUMN, Table
from tfr_dist.data.targets import (
    Classes,
    Tags,
    Targets,
    codes_of,
    join_tags,
    labels_by_row,
    split_tags,
    to_numbers,
)
from tfr_dist.errors import InputError
from tfr_dist.kernels.features import Features
from tfr_dist.methods.plan import JobSize
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.runtime.records import digest, fingerprint
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import Encoder, View, bind_columns, named_apart, suited, text_columns
from tfr_dist.views.defaults import Choice, choose_views, resolve_views
from tfr_dist.views.terms import NoTermsError

# More than this are not told apart.
MOST_SOURCES = 50


@dataclass(frozen=True)
class Dataset:
    views: Mapping[str, View]
    source: Domain  # all the sources, one after another
    target: Domain
    targets: Targets
    n_unlabelled: int  # source rows left out
    checked: Array  # for each target row, the label that the user has given it, or UNKNOWN
    copies: Array | int = 1  # how many of the user's rows each target row stands for
    choice: Choice | None = None  # if the fit chose the views
    origins: Array | None = None  # with several sources, each row's position among them
    sources: Sequence[dict[str, Any]] = ()  # what is known of each, as the summary has it
    notes: Sequence[str] = ()
    weights: Array | None = None  # how much each source row counts, if not all alike
    missing: Collection[str] = ()  # what a file's cell holds if the row has no label

    @classmethod
    def of(
        cls,
        views: Mapping[str, View],
        source: Domain,
        labels: Array,
        target: Domain,
        kind: type[Targets] = Classes,
        origins: tuple[Array, Sequence[str]] | None = None,
    ) -> "Dataset":
        """`origins` has each source row's position among the sources, and their names."""
        labelled = kind.is_labelled(labels)
        targets, nothing = kind.of(labels[labelled], source.table.name), np.full(len(target), UNKNOWN)
        data = cls(views, source.keep(labelled), target, targets, int((~labelled).sum()), nothing)
        if origins is None or not 1 < len(origins[1]) <= MOST_SOURCES:
            return data
        own, names = origins[0][labelled], origins[1]
        sizes = np.bincount(own, minlength=len(names)).tolist()
        sources = [
            {"name": name, "rows": size, "used": size > 0} for name, size in zip(names, sizes, strict=True)
        ]
        return replace(data, origins=own, sources=sources)

    @property
    def domains(self) -> tuple[Domain, ...]:
        """In the order of their rows in every matrix. The target is last."""
        return self.source, self.target

    @property
    def remarks(self) -> list[str]:
        """On columns that were chosen for the user."""
        tables = [part.table for domain in self.domains for part in domain.parts or [domain]]
        return list(dict.fromkeys(remark for table in tables for remark in table.remarks))

    @property
    def classes(self) -> Array:
        return self.targets.outputs

    @property
    def labels(self) -> Array:
        return self.targets.labels

    @property
    def is_checked(self) -> Array:
        return self.checked != UNKNOWN

    @property
    def reads_text(self) -> bool:
        return any(view.reads_text for view in self.views.values())

    def keep(self, in_source: Array, in_target: Array) -> "Dataset":
        """Each is a mask, or ascending positions."""
        source, target = self.source.keep(in_source), self.target.keep(in_target)
        targets, checked = self.targets.keep(in_source), self.checked[in_target]
        origins, weights = (None if own is None else own[in_source] for own in (self.origins, self.weights))
        return replace(
            self,
            source=source,
            target=target,
            targets=targets,
            checked=checked,
            copies=1,
            origins=origins,
            weights=weights,
        )

    def truth(self, domain: Domain) -> Array | None:
        """The labels that a file of the target has. Only scores may read them."""
        cells = domain.labels()
        return (
            None
            if cells is None
            else without(self.targets.from_file(cells) if self.targets.has_blanks else cells, self.missing)
        )

    def with_sources(self, sources: Sequence[dict[str, Any]]) -> "Dataset":
        """Without the rows of those that are not used, and the labels that only they have."""
        if self.origins is None or len(sources) != len(self.sources):
            return self
        if (kept := np.array([source["used"] for source in sources])[self.origins]).all():
            return replace(self, sources=sources)
        data, answers = self.keep(kept, np.arange(len(self.target))), self._answers
        targets = data.targets.afresh().including(answers.values())
        return replace(
            data, sources=sources, targets=targets, checked=codes_of(targets, len(self.target), answers)
        )

    @property
    def _answers(self) -> dict[int, str]:
        return labels_by_row(self.targets.written, self.checked)

    def with_outputs(self, outputs: Array) -> "Dataset":
        """Those of a fitted model, which may have had answers with new ones."""
        targets = self.targets.including(map(str, outputs))
        if list(map(str, targets.outputs)) != list(map(str, outputs)):
            raise InputError(
                f"The labels of {self.source.table.name} are not those that the model was fitted on."
            )
        return replace(self, targets=targets)

    def without_new_classes(self) -> "Dataset":
        """Those that only answers have. A method needs source rows of every class."""
        if not isinstance(self.targets, Classes) or (count := self.labels.max() + 1) == len(self.classes):
            return self
        targets = replace(self.targets, names=self.classes[:count])
        return replace(self, targets=targets, checked=np.where(self.checked < count, self.checked, UNKNOWN))

    def with_chosen_views(self, embed: bool | str) -> "Dataset":
        """In place of the words of each text column. The views of other columns stay."""
        texts = {
            view.column: RawColumn(self.domains, name) for name, view in self.views.items() if view.reads_text
        }
        others = {name: view for name, view in self.views.items() if not view.reads_text}
        choice = choose_views(texts, self.labels, embed)
        return self.with_choice(
            replace(choice, views=choice.views | named_apart(others, choice.views | choice.sampled))
        )

    def with_choice(self, choice: Choice) -> "Dataset":
        return replace(self.with_views(choice.views), choice=choice)

    def with_views(self, views: Mapping[str, View]) -> "Dataset":
        """Each must read a column that one of the present views has read."""
        reader = {view.column: name for name, view in self.views.items()}
        source, target = (
            replace(domain, keys={name: domain.keys[reader[view.column]] for name, view in views.items()})
            for domain in self.domains
        )
        return replace(self, views=views, source=source, target=target)

    def with_answers(
        self, answers: Iterable[tuple[object, object]], name: str, new_classes: Collection[object] = ()
    ) -> "Dataset":
        given = add_answers(self._answers, self.target.ids, self.targets, answers, name, new_classes)
        targets = self.targets.including(given.values())
        return replace(self, targets=targets, checked=codes_of(targets, len(self.target), given))

    def holding_out(self, held: Array) -> "Dataset":
        """These source rows become the target, so the fit sees them without their labels."""
        source, target = self.source.keep(~held), self.source.keep(held)
        return Dataset(self.views, source, target, self.targets.keep(~held), 0, np.full(len(target), UNKNOWN))

    def fingerprint(self) -> str:
        """Of all that a fit may read, which the target's labels are not."""
        views = {name: view.identity() for name, view in self.views.items()}
        blocks = [[block.name for block in domain.blocks(view)] for domain in self.domains for view in views]
        kept = [domain.kept for domain in self.domains]
        sampled = {
            name: view.identity() for name, view in (self.choice.sampled if self.choice else {}).items()
        }
        return fingerprint(
            views | sampled,
            blocks,
            *kept,
            self.targets.names.tolist(),
            self.labels,
            self.checked,
            self.weights,
        )

    def size(self, n_bases: int = 0) -> JobSize:
        columns = [RawColumn(self.domains, name) for name in self.views]
        n_bytes, widths = zip(*(self.views[column.view].estimate(column) for column in columns), strict=True)
        # Classes take one score fewer than there are.
        counts = (
            len(self.source),
            len(self.target),
            self.targets.width + (not isinstance(self.targets, Classes)),
        )
        raw_bytes = sum(column.n_bytes for column in columns)
        return JobSize(*counts, raw_bytes, int(sum(n_bytes)), n_bases, max(widths))

    def vectorise(
        self, workspace: Workspace, block_rows: int, seed: int
    ) -> tuple[Features, dict[str, Encoder]]:
        layout = Layout.even(len(self.source), len(self.target), block_rows)
        for domain in self.domains:
            domain.stage(workspace)
        matrices, encoders = {}, {}
        for name, view in self.views.items():
            column = RawColumn(self.domains, name)
            origin = [digest(part.block.name, part.rows) for own in column.shards(layout) for part in own]
            matrix = ShardedMatrix(
                f"features/{fingerprint(view.identity(), layout, origin)}", layout, width=0
            )
            try:
                encoders[name] = view.fit(workspace, column, matrix)
            except NoTermsError:
                # Nobody asked for a chosen view, so the fit goes on while another is left.
                if self.choice and (encoders or name != list(self.views)[-1]):
                    continue
                raise
            matrices[name] = replace(matrix, width=encoders[name].width)
        return Features(workspace, matrices, seed), encoders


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
) -> Dataset:
    """The two ways to call fit: ADAPT's fit(Xs, ys, Xt), and skada's fit(X, y, sample_domain=...)."""
    if y is None or (Xt is None) == (sample_domain is None):
        raise InputError(
            "Call fit(Xs, ys, Xt) with the target rows apart, or fit(X, y, sample_domain=domain) with a "
            "negative domain on the target rows, but not both."
        )
    table = as_table(X, "X")
    resolved = resolve_views(views, table)
    if views is None and text_columns(resolved):
        table = table.with_documents(TEXT_COLUMN)

    def read(table: Table, has_target: bool) -> Domain:
        table = suited(resolved, table)
        id_column = table.column_for("id") if has_target else None
        return Domain.read(workspace, table, bind_columns(resolved, table), id_column=id_column)

    rows = read(table, Xt is None)
    labels = labels_for(kind, y, len(rows))
    domains = (
        np.ones(len(rows))
        if Xt is not None
        else _domains(one_for_each_row(sample_domain, "sample_domain", len(rows)))
    )
    target = rows.keep(domains < 0) if Xt is None else read(as_table(Xt, "Xt"), True)
    weights = np.ones(len(rows)) if sample_weight is None else _weights(sample_weight, domains >= 0)
    taken = (domains >= 0) & (weights > 0)
    origins, numbers = pd.factorize(domains[taken], sort=True)
    names = [f"domain {number:g}" for number in numbers]
    labels, notes = _reconciled(kind, labels[taken], origins, names)
    data = Dataset.of(resolved, rows.keep(taken), labels, target, kind, (origins, names))
    weights = weights[taken][kind.is_labelled(labels)]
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


def _reconciled(
    kind: type[Targets], labels: Array, origins: Array, names: Sequence[str]
) -> tuple[Array, list[str]]:
    """Only text can be spelled in two ways."""
    if kind is Tags and labels.ndim == 1 and len(names) > 1:
        labels = np.where(
            kind.is_labelled(labels), np.array([join_tags(split_tags(own)) for own in labels], object), None
        )  # type: ignore[call-overload]
    if not 1 < len(names) <= MOST_SOURCES or not all(
        isinstance(own, str) for own in labels[kind.is_labelled(labels)]
    ):
        return labels, []
    rows = [np.flatnonzero(origins == at) for at in range(len(names))]
    parts, notes = kind.reconciled(
        [(name, labels[own].astype(object)) for name, own in zip(names, rows, strict=True)]
    )
    if not notes:
        return labels, []
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))], notes


def labels_for(kind: type[Targets], y: Any, count: int, rows: str = "X") -> Array:
    """Tags come as cells, as lists, or as a matrix of 0 and 1."""
    y = y.compute() if is_dask_collection(y) else y
    if kind is Tags or (
        isinstance(y, list | tuple) and any(isinstance(own, list | set) and len(own) != 1 for own in y)
    ):
        y = y.toarray() if sparse.issparse(y) else y.tolist() if isinstance(y, pd.Series) else y
        if isinstance(y, pd.DataFrame) and all(map(pd.api.types.is_numeric_dtype, y.dtypes)):
            y = y.to_numpy(float, na_value=np.nan)
        if isinstance(y, list | tuple) and not _is_matrix_of_flags(y):
            y = np.fromiter(y, object, len(y))
        if (matrix := np.asarray(y)).ndim == 2 and len(matrix) == count and matrix.dtype.kind in "biuf":
            return matrix if kind is Tags else np.fromiter(matrix, object, count)
    return one_for_each_row(y, "y", count, rows)


def _is_matrix_of_flags(rows: Sequence[Any]) -> bool:
    """A target row's placeholders are -1."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 0 for row in rows):
        return False
    return all(
        isinstance(flag, int | float | np.number | np.bool_) and flag in (-1, 0, 1)
        for row in rows
        for flag in row
    )


def one_for_each_row(values: Any, name: str, count: int, rows: str = "X") -> Array:
    if is_dask_collection(values):
        values = values.compute()
    # As objects, a list's labels keep their type whatever stands on the target rows.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has shape {array.shape}, but {rows} has {count} rows. Expected shape ({count},)."
        )
    return array.ravel()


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
