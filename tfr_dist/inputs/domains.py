"""The training rows after one light pass over them: counted, fingerprinted, and labelled."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.corpus.staging import BatchSurvey, Key, RawBlock, Segment, stage, survey
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.columns import bind_columns, request_for
from tfr_dist.inputs.rows import Rows
from tfr_dist.storage.records import fingerprint
from tfr_dist.views import View

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Domain:
    rows: Rows
    keys: Mapping[str, Key]
    surveys: list[list[BatchSurvey]]  # by piece
    kept: Array  # positions of the rows that take part

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        rows: Rows,
        views: Mapping[str, View],
        *,
        id_column: str | None = None,
        label_column: str | None = None,
    ) -> "Domain":
        keys = bind_columns(views, rows)
        request = request_for(keys.values(), id_column=id_column, label_column=label_column)
        surveys = survey(workspace.on_driver() if rows.on_driver else workspace, rows.pieces, request)
        size = sum(batch.size for batches in surveys for batch in batches)
        if size == 0:
            raise InputError(f"{rows.name} has no rows.")
        return cls(rows, keys, surveys, np.arange(size))

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def batches(self) -> list[BatchSurvey]:
        return [batch for batches in self.surveys for batch in batches]

    def keep(self, mask: Array) -> "Domain":
        return replace(self, kept=self.kept[mask])

    def ids(self) -> pa.ChunkedArray:
        return _joined(batch.ids for batch in self.batches).take(self.kept)

    def labels(self) -> Array:
        return _joined(batch.labels for batch in self.batches).take(self.kept).to_numpy()

    def blocks(self, view: str) -> list[RawBlock]:
        return [batch.blocks[self.keys[view]] for batch in self.batches]

    def stage(self, workspace: Workspace) -> None:
        workspace = workspace.on_driver() if self.rows.on_driver else workspace
        stage(workspace, self.rows.pieces, request_for(self.keys.values()), self.surveys)

    def segments(self, view: str, start: int, stop: int) -> list[Segment]:
        """Where the kept rows from `start` to `stop` lie."""
        wanted, blocks = self.kept[start:stop], self.blocks(view)
        bounds = np.cumsum([0, *(batch.size for batch in self.batches)])
        cuts = np.searchsorted(wanted, bounds)
        return [
            Segment(blocks[at], wanted[cuts[at] : cuts[at + 1]] - bounds[at])
            for at in np.flatnonzero(np.diff(cuts))
        ]


def _joined(parts: Iterable[pa.Array]) -> pa.ChunkedArray:
    listed = list(parts)
    if len({part.type for part in listed}) > 1:
        listed = [part.cast(pa.large_string()) for part in listed]
    return pa.chunked_array(listed)


@dataclass(frozen=True)
class TrainingData:
    views: Mapping[str, View]
    source: Domain
    target: Domain
    classes: Array
    labels: Array  # for each source row, its position in `classes`
    n_unlabelled: int  # source rows left out
    checked: Array  # for each target row, the class that the user has given it, or UNKNOWN

    @classmethod
    def of(cls, views: Mapping[str, View], source: Domain, labels: Array, target: Domain) -> "TrainingData":
        missing = pd.isna(labels)
        if labels.dtype.kind in "OU":
            missing |= np.array(
                [isinstance(label, str) and not label.strip() for label in labels.tolist()], bool
            )
        classes, codes = _encode(labels[~missing], source.rows.name)
        return cls(
            views,
            source.keep(~missing),
            target,
            classes,
            codes,
            int(missing.sum()),
            np.full(len(target), UNKNOWN),
        )

    def fingerprint(self) -> str:
        """Of all that a fit may read, which the target's labels are not."""
        domains = self.source, self.target
        names = [[block.name for block in domain.blocks(view)] for domain in domains for view in self.views]
        return fingerprint(
            self.views,
            names,
            self.source.kept,
            self.target.kept,
            self.classes.tolist(),
            self.labels,
            self.checked,
        )

    def look_alike_classes(self) -> tuple[str, str] | None:
        """Two names that differ only in letter case or in how an accent is encoded."""
        seen: dict[str, str] = {}
        for name in map(str, self.classes):
            if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
                return other, name
        return None


def _encode(labels: Array, name: str) -> tuple[Array, Array]:
    try:
        codes, classes = pd.factorize(labels, sort=True)
        sorted(classes)
    except TypeError as error:
        raise InputError(
            f"The labels of {name} are of mixed types. Use all strings or all numbers."
        ) from error
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labelled row"
        raise InputError(f"{name} has {found}. At least two classes are needed.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name} has {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} classes. "
            "Is it the right label column?"
        )
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    return classes.astype(labels.dtype) if labels.dtype.kind == "U" else classes, codes
