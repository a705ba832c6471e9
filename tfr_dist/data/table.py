"""A table of any origin: its columns, and the batches in which its rows travel to the views."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.records import Record, joined, pack_matrix, pack_strings

# The one column of an input that is only a matrix (an array, .npz, svmlight), or only text.
MATRIX_COLUMN = "features"
TEXT_COLUMN = "text"
# Between the tags in one cell.
TAG_SEPARATOR = ";"
# Never features by default: a target's labels must not reach the fit.
RESERVED = ("id", "label")
# The cell of a row that nobody has settled. A blank one would mean that no tag applies.
UNREAD = "(unread)"

# A batch ends at whichever limit it reaches first, so that no reader holds much at once.
BATCH_ROWS = 8192
BATCH_BYTES = 16 * 2**20

_NAMES_SHOWN = 12

# A text column's name, or the names of the columns that form one matrix.
Key = str | tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """The columns to read. Each entry of `vectors` names the columns that form one matrix, side by side."""

    texts: tuple[str, ...] = ()
    vectors: tuple[tuple[str, ...], ...] = ()
    id: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, keyed as in the request."""

    size: int
    texts: dict[str, pa.Array] = field(default_factory=dict)  # large_string; a missing document is ""
    vectors: dict[tuple[str, ...], Matrix] = field(default_factory=dict)  # finite float64 or float32
    ids: Any = None  # Arrow strings as typed, or a Parquet column's own type, or a frame's own values
    labels: pa.Array | None = None  # strings as typed, a list's joined; null where the row has none

    def column(self, key: Key) -> Any:
        return self.texts[key] if isinstance(key, str) else self.vectors[key]

    def packed(self) -> Record:
        """Its texts, and then its vectors."""
        return joined([*map(pack_strings, self.texts.values()), *map(pack_matrix, self.vectors.values())])


def rows_of_column(values: Any, rows: Array) -> Any:
    return values.take(rows) if isinstance(values, pa.Array) else values[rows]


class Piece(Protocol):
    """A small, picklable description of some rows, which one task can read on its own."""

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order. The same request always gives the same batches, and none is empty."""


@dataclass(frozen=True)
class Table:
    """Rows from files or from memory, divided into pieces that can be read on their own."""

    name: str  # for messages
    columns: Mapping[str, str]  # "text", "number" or "vector"; in a file, judged from the first rows
    pieces: Sequence[Any]  # pieces, or Dask values that compute to them
    files: tuple[str, ...] = ()
    on_driver: bool = False  # only the driver can read them
    bare: bool = False  # one column that had no name, and so answers to any
    open_ended: bool = False  # svmlight: a row is as wide as its last entry
    lazy_heights: tuple[float, ...] = ()  # for Dask values: the rows in each, NaN where unknown
    prose: tuple[str, ...] = ()  # without a "text" column, those whose first rows read like documents
    doubt: str = ""  # a guess about the file's layout that may explain a missing column
    prefix: str = ""  # before each argument that a message names, such as "target_"
    aliases: Mapping[str, str] = field(default_factory=dict)  # for another table's columns, this one's names
    remarks: tuple[str, ...] = ()  # for the user, on columns that were chosen for them
    index: pd.Index | None = None  # that of pandas data, unless it just counts the rows

    @property
    def header(self) -> "Table":
        """What a task needs of it. With its pieces, it would carry the whole input along."""
        return replace(self, pieces=(), files=(), lazy_heights=(), index=None)

    def find(self, name: str) -> str | None:
        """The column's real name: an exact match, or else one that ignores case and outer spaces."""
        names = ColumnNames(self.columns, self.name)
        position = names.find(self.aliases.get(name, name))
        return None if position is None else names.names[position]

    def label_columns(self, label: str) -> list[str]:
        """An object's fields are labels only if they hold scores."""
        names, label = ColumnNames(self.columns, self.name), self.aliases.get(label, label)
        found = [names.names[at] for at in names.of_label(label)]
        is_object = bool(found) and found == [names.names[at] for at in names.inside(label)]
        return [] if is_object and {self.columns[name] for name in found} != {"number"} else found

    def find_label(self, label: str) -> str | None:
        """As a request names it."""
        return self.find(label) or (label if self.label_columns(label) else None)

    def require(self, name: str, option: str) -> str:
        """`option` is what names this column of a file."""
        names = ColumnNames(self.columns, self.name)
        if option == "label":
            if found := self.find_label(name):
                return found
            name = next((own for own in label_parts(name) if not names.all(own)), name)
        advice = (
            f"Name the right one with `{self.prefix}{option}`."
            if self.files
            else "`views` says which are read."
        )
        return names.names[names.require(self.aliases.get(name, name), f" {advice} {self.doubt}".rstrip())]

    def only_text_column(self, reserved: Iterable[str] = RESERVED) -> str | None:
        """If there is no "text" column, the one that could stand for it, provided that no other could."""
        others = self.columns_except(reserved)
        candidates = [name for name in self.prose if others.get(name) == "text"]
        return candidates[0] if len(candidates) == 1 else None

    def aliased(self, aliases: Mapping[str, str]) -> "Table":
        return replace(self, aliases={**self.aliases, **aliases})

    def with_documents(self, column: str, reserved: Iterable[str] = RESERVED) -> "Table":
        """If it has no such column, its only column of documents answers to that name."""
        if self.bare or column in self.aliases or self.find(column):
            return self
        if (own := self.find(TEXT_COLUMN) or self.only_text_column(reserved)) is None:
            return self
        remark = f"{self.name} has no column {column!r}, so its documents were taken from {own!r}."
        return replace(self.aliased({column: own}), remarks=(*self.remarks, remark))

    def column_for(self, role: str, named: str | None = None) -> str | None:
        """The column of ids or labels: the one that the user named, or else any with the role's name."""
        return self.require(named, role) if named else self.find(role)

    def columns_except(self, reserved: Iterable[str]) -> dict[str, str]:
        # A column without a name is the row index that pandas saves.
        left_out = {"", *(loosely(own) for name in reserved for own in (name, *self.label_columns(name)))}
        return {name: kind for name, kind in self.columns.items() if loosely(name) not in left_out}

    def batches(self, request: Request) -> Iterator[Batch]:
        return (batch for piece in self.pieces for batch in piece.batches(request))


def row_ids(ids: Any, first_row: int, size: int) -> pd.Series:
    """What names each of some rows: its id, or without a column of ids its position from 0."""
    if ids is None:
        return pd.Series(np.arange(first_row, first_row + size))
    return pd.Series(pd.arrays.ArrowExtensionArray(ids) if isinstance(ids, pa.Array) else ids)


class ColumnNames:
    def __init__(self, names: Iterable[str], where: str) -> None:
        self.names = list(names)
        self.where = where
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.names):
            self._positions[loosely(name)].append(position)

    def all(self, name: str) -> list[int]:
        """The positions of the exact name, or else of those that differ only in case and outer spaces."""
        similar = self._positions.get(loosely(name), [])
        return [position for position in similar if self.names[position] == name] or similar

    def inside(self, name: str) -> list[int]:
        """Of an object's fields."""
        return [at for at, own in enumerate(self.names) if loosely(own).startswith(f"{loosely(name)}.")]

    def of_label(self, label: str) -> list[int]:
        """It names a column, an object, or several columns with commas between them."""
        parts = list(map(self.all, label_parts(label)))
        return self.all(label) or self.inside(label) or [at for own in parts for at in own] * all(parts)

    def find(self, name: str) -> int | None:
        if len(matches := self.all(name)) > 1:
            raise InputError(f"{self.where} has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def require(self, name: str, advice: str = "") -> int:
        position = self.find(name)
        if position is None:
            raise InputError(
                f"{self.where} has no column {name!r}. Its columns are: {listed(self.names)}.{advice}"
            )
        return position

    def positions(self, request: Request) -> dict[str, list[int]]:
        """Documents and labels may each fill several columns."""
        several = {name: self.all(name) for name in request.texts}
        several |= {request.label: self.of_label(request.label)} if request.label else {}
        return {name: several.get(name) or [self.require(name)] for name in requested_names(request)}


def label_parts(label: str) -> list[str]:
    """A name that holds a comma is in quotes."""
    return next(csv.reader([label.replace("\n", " ").replace("\r", " ")], skipinitialspace=True), [])


def requested_names(request: Request) -> list[str]:
    names = [
        *request.texts,
        *(name for group in request.vectors for name in group),
        request.id,
        request.label,
    ]
    return [name for name in dict.fromkeys(names) if name is not None]


def listed(names: list[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN]) or "none"
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


def loosely(name: str) -> str:
    """A column's name as it is matched."""
    return name.strip().casefold()


def request_for(
    keys: Iterable[Key], *, id_column: str | None = None, label_column: str | None = None
) -> Request:
    distinct = list(dict.fromkeys(keys))
    return Request(
        texts=tuple(key for key in distinct if isinstance(key, str)),
        vectors=tuple(key for key in distinct if not isinstance(key, str)),
        id=id_column,
        label=label_column,
    )
