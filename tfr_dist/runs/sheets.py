"""Files of answers, and the columns by which our own sheets find their rows again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from tfr_dist.data import annotators
from tfr_dist.data.files.file import Parsing, ParsingError, WrongEncodingError
from tfr_dist.data.files.open import open_table
from tfr_dist.data.identity import (
    Located,
    as_written,
    has_distinct_ids,
    is_same_id,
    locate,
    plain_id,
    unguarded,
)
from tfr_dist.data.stored import Sampled
from tfr_dist.data.table import UNREAD, Request, Table, row_ids
from tfr_dist.errors import InputError
from tfr_dist.labels.base import to_numbers
from tfr_dist.labels.reading import is_given
from tfr_dist.labels.spelling import meaning
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.target import Target
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runtime.paths import Location

ROW, DIGEST = "row", "digest"
# It starts with a word, so that no spreadsheet takes it for a number or a date.
STAMP = re.compile(r"([a-z_]+)-(\d+)-(\d+x[0-9a-f]{16})")

# A spreadsheet saves a number as it shows it.
ROUNDING = 1e-3

Content = TypeVar("Content")


class Stamp(NamedTuple):
    """A cell of the column `digest`. It goes with its row into any copy of the sheet."""

    kind: str  # of sheet, such as "audit"
    edition: int  # of the log, when the sheet was written
    digest: str


class Cell(NamedTuple):
    place: Located
    label: str
    stamp: Stamp | None
    has_guess: bool  # as a row that we suggested has


@dataclass(frozen=True)
class Sheet:
    """Its columns. One that it lacks is empty."""

    name: str
    keys: list[str]
    labels: list[str | None]
    positions: list[str | None]
    stamps: list[Stamp | None]
    guesses: list[str | None]

    @classmethod
    def read(
        cls, location: str, reading: ReadOptions, *, may_be_blank: bool = False, label: Sequence[str] = ()
    ) -> "Sheet":
        """`label` has other names for the column of labels, the likeliest first."""
        sheet = in_its_encoding(location, reading, lambda table: cls._of(table, reading, label))
        if not (may_be_blank or any(sheet.labels)):
            raise InputError(f"No row of {sheet.name} has a label. Fill in its label column first.")
        return sheet

    @classmethod
    def _of(cls, table: Table, reading: ReadOptions, label: Sequence[str]) -> "Sheet":
        def cells(column: str | None) -> list[str | None]:
            batches = table.batches(Request(label=column)) if column else ()
            found = (cell for batch in batches for cell in batch.labels.to_pylist())  # type: ignore[union-attr]
            return [None if cell == UNREAD else cell for cell in found]

        positions, names = cells(table.find(ROW)), _names(reading.target_id or reading.id, "id")
        ids = _column(table, names) if not positions or any(map(table.find, names)) else None
        labels = cells(_column(table, label or _names(reading.target_label or reading.label, "label")))
        batches = table.batches(Request(id=ids)) if ids else ()
        keys = [key for batch in batches for key in as_written(row_ids(batch.ids, 0, batch.size))]
        if keys and annotators.column_of(table):
            labels = annotators.agreed_by_id(keys, labels, reading.task or "classes")
        found = (STAMP.fullmatch((cell or "").strip()) for cell in cells(table.find(DIGEST)))
        stamps = [Stamp(own[1], int(own[2]), own[3]) if own else None for own in found]
        return cls(table.name, keys, labels, positions, stamps, cells(table.find("prediction")))

    @property
    def _lines(self) -> list[int]:
        return [at for at, label in enumerate(self.labels) if is_given(label)]

    def named(self, size: int) -> tuple[Array, list[str]]:
        """The places in a target of this size, and the ids, that its answers name."""
        cells = (str(self.positions[at]) for at in self._lines) if self.positions else ()
        places = np.array([int(cell) for cell in cells if cell.isdecimal() and int(cell) < size], int)
        return places, [self.keys[at] for at in self._lines] if self.keys else []

    def admit_to(self, target: Target) -> None:
        """A large target is searched for ids only if the sheet's positions will not do."""
        if sampled := target.batch.sampled:
            places, keys = self.named(sampled.size)
            target.rows_at(places)
            if self._by_position(target.batch.ids, target.batch.sampled) is None:
                target.admit(keys)

    def cells_of(self, batch: LabelledBatch) -> list[Cell]:
        return self.cells(batch.ids, batch.digests_of, batch.sampled)

    def cells(
        self, ids: pd.Series, digests_of: Callable[[Array], list[str]], sampled: Sampled | None = None
    ) -> list[Cell]:
        """Those that have a label. A sheet that was written for other documents is refused."""
        lines = self._lines
        cells = [
            Cell(
                place,
                str(self.labels[at]),
                self.stamps[at] if self.stamps else None,
                bool(self.guesses and self.guesses[at]),
            )
            for at, place in zip(lines, self._places(ids, sampled), strict=True)
        ]
        ours = [(cell.place, cell.stamp.digest) for cell in cells if cell.stamp]
        digests = digests_of(np.array([place.row for place, _ in ours], int))
        if others := [
            own[0] for own, digest in zip(ours, digests, strict=True) if _differs(*own, digest, sampled)
        ]:
            raise InputError(
                f"{self.name} was written for other documents: by its column {DIGEST!r}, {len(others):,} of "
                f"its {len(cells):,} answers are not to the target's rows of those ids, such as the id "
                f"{others[0].key!r}. Give it to the run that wrote it. If the rows are right, as when you "
                f"have added them or edited their text, empty their {DIGEST!r}."
            )
        return cells

    def _places(self, ids: pd.Series, sampled: Sampled | None) -> list[Located]:
        if (found := self._by_position(ids, sampled)) is not None:
            return found
        if self._lines and not self.keys:
            raise _lacking(self.name, "id")
        return locate(ids, [self.keys[at] for at in self._lines], self.name)

    def _by_position(self, ids: pd.Series, sampled: Sampled | None) -> list[Located] | None:
        """Where ids may not suffice, if the file's positions agree with its ids."""
        if not self.positions or (not sampled and has_distinct_ids(ids)):
            return None
        places, keys = self.named(sampled.size if sampled else len(ids))
        rows = pd.Index(sampled.places).get_indexer(places) if sampled else places
        written = as_written(ids.take(rows)).fillna("").tolist()
        if len(rows) < len(self._lines) or not all(map(is_same_id, keys, written)):
            return None
        return list(map(Located, rows.tolist(), written))


def _differs(place: Located, theirs: str, ours: str, sampled: Sampled | None) -> bool:
    """Digests of different columns cannot be compared. Then an id decides, but a mere position does not."""
    counts = {own.partition("x")[0] for own in (theirs, ours)}
    position = sampled.places[place.row] if sampled else place.row
    return theirs != ours and "0" not in counts and (len(counts) == 1 or str(place.key) == str(position))


def in_its_encoding(location: str, reading: ReadOptions, read: Callable[[Table], Content]) -> Content:
    named = tuple(filter(None, ("label", reading.target_label or reading.label)))
    # to_check.csv is written in UTF-8, whatever the encoding of the run's inputs.
    for encoding in dict.fromkeys(["utf-8", reading.target_encoding or reading.encoding]):
        try:
            return read(
                open_table(location, Parsing(encoding=encoding, named=named, task=reading.task or "classes"))
            )
        except WrongEncodingError:
            continue
        except ParsingError as error:  # its advice names flags, and none applies to a file of answers
            raise InputError(
                f"{error.cause} Save that table alone, as a CSV file or a workbook of one sheet."
            ) from error
    raise InputError(f"{Location.of(location)} is not UTF-8 text. Save it as CSV UTF-8.")


def _names(own: str | None, usual: str) -> list[str]:
    """The run's own name comes first, unless our sheets use that name for something else."""
    is_taken = (own or "").lower() in ("prediction", "confidence", "text", "answers", DIGEST)
    return list(filter(None, (usual, own) if is_taken else (own, usual)))


def _column(table: Table, names: Sequence[str]) -> str:
    if (found := next(filter(None, map(table.find_label, names)), None)) is None:
        raise _lacking(table.name, names[0])
    return found


def _lacking(file: str, column: str) -> InputError:
    return InputError(
        f"{file} has no column {column!r}. A file of answers or opinions needs an id and a label for each, "
        "as in to_check.csv."
    )


def edited_labels(
    file: Location, reading: ReadOptions, batch: LabelledBatch, ours: Sequence[Array]
) -> dict[int, str]:
    """By row, the cells in a file of predictions that are none of those which we wrote."""
    try:
        cells = Sheet.read(file.url, reading, label=("tfr_prediction", "prediction")).cells_of(batch)
    except InputError:
        return {}
    return {
        cell.place.row: unguarded(cell.label)
        for cell in cells
        if not any(_is_same(cell.label, own[cell.place.row]) for own in ours)
    }


def _is_same(cell: str, value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isclose(to_numbers(np.array([cell], object))[0], value, rtol=ROUNDING))
    return cell == value or plain_id(meaning(unguarded(cell))) == plain_id(meaning(str(value)))
