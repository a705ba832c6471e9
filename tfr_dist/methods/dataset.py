"""All that a fit may read: the domains' rows, the source's labels, and the user's answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask import is_dask_collection

from tfr_dist.data.checked import add_answers
from tfr_dist.data.domain import Domain, RawColumn
from tfr_dist.data.memory import as_table
from tfr_dist.data.table import Table
from tfr_dist.data.targets import Classes, is_labelled
from tfr_dist.errors import InputError
from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.plan import JobSize
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.runtime.records import digest, fingerprint
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import Encoder, View, bind_columns
from tfr_dist.views.defaults import Choice, choose_views, resolve_views
from tfr_dist.views.terms import NoTermsError


@dataclass(frozen=True)
class Dataset:
    views: Mapping[str, View]
    source: Domain
    target: Domain
    targets: Classes
    n_unlabelled: int  # source rows left out
    checked: Array  # for each target row, the class that the user has given it, or UNKNOWN
    copies: Array | int = 1  # how many of the user's rows each target row stands for
    choice: Choice | None = None  # if the fit chose the views

    @classmethod
    def of(cls, views: Mapping[str, View], source: Domain, labels: Array, target: Domain) -> "Dataset":
        labelled = is_labelled(labels)
        targets, nothing = Classes.of(labels[labelled], source.table.name), np.full(len(target), UNKNOWN)
        return cls(views, source.keep(labelled), target, targets, int((~labelled).sum()), nothing)

    @property
    def domains(self) -> tuple[Domain, ...]:
        """In the order of their rows in every matrix. The target is last."""
        return self.source, self.target

    @property
    def classes(self) -> Array:
        return self.targets.names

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
        return replace(self, source=source, target=target, targets=targets, checked=checked, copies=1)

    def with_chosen_views(self, embed: bool | str) -> "Dataset":
        """In place of the words of each text column."""
        columns = {view.column: RawColumn(self.domains, name) for name, view in self.views.items()}
        return self.with_choice(choose_views(columns, self.labels, embed))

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

    def with_answers(self, answers: Iterable[tuple[object, object]], name: str) -> "Dataset":
        known, checked = (
            {int(row): self.checked[row] for row in np.flatnonzero(self.is_checked)},
            self.checked.copy(),
        )
        for row, label in add_answers(known, self.target.ids, self.classes, answers, name).items():
            checked[row] = label
        return replace(self, checked=checked)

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
        return fingerprint(views | sampled, blocks, *kept, self.classes.tolist(), self.labels, self.checked)

    def size(self, n_bases: int = 0) -> JobSize:
        columns = [RawColumn(self.domains, name) for name in self.views]
        n_bytes, widths = zip(*(self.views[column.view].estimate(column) for column in columns), strict=True)
        counts = len(self.source), len(self.target), len(self.classes)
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
    workspace: Workspace, views: object, X: Any, y: Any, Xt: Any, sample_domain: Any, checked: Any
) -> Dataset:
    """The two ways to call fit: ADAPT's fit(Xs, ys, Xt), and skada's fit(X, y, sample_domain=...)."""
    if y is None or (Xt is None) == (sample_domain is None):
        raise InputError(
            "Call fit(Xs, ys, Xt) with the target rows apart, or fit(X, y, sample_domain=domain) with a "
            "negative domain on the target rows, but not both."
        )
    if checked is not None and (not hasattr(checked, "items") or hasattr(checked, "columns")):
        raise InputError("checked must map target rows to labels, as a dictionary or a Series does.")
    table = as_table(X, "X")
    resolved = resolve_views(views, table)

    def read(table: Table, has_target: bool) -> Domain:
        id_column = table.column_for("id") if has_target else None
        return Domain.read(workspace, table, bind_columns(resolved, table), id_column=id_column)

    rows = read(table, Xt is None)
    labels = one_for_each_row(y, "y", len(rows))
    if Xt is None:
        is_target = _target_mask(one_for_each_row(sample_domain, "sample_domain", len(rows)))
        data = Dataset.of(resolved, rows.keep(~is_target), labels[~is_target], rows.keep(is_target))
    else:
        data = Dataset.of(resolved, rows, labels, read(as_table(Xt, "Xt"), True))
    return data if checked is None else data.with_answers(checked.items(), "checked")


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
