"""Files of evidence other than labelled documents: the list of classes, and opinions."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tfr_dist.data.table import Request, Table
from tfr_dist.errors import InputError
from tfr_dist.labels.reading import is_given
from tfr_dist.labels.scheme import described
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.sheets import Sheet, in_its_encoding
from tfr_dist.runtime.paths import Location


def read_classes(location: str, reading: ReadOptions) -> dict[str, str]:
    """Each class's description, or a blank."""

    def pairs(table: Table) -> dict[str, str]:
        if not (label := table.find("label")):
            raise InputError(
                f"{table.name} has no column 'label'. A list of classes has that header, and may have a "
                "column 'description'."
            )
        description = table.find("description")
        if others := [] if description else table.columns_except(["id", "label"]):
            raise InputError(
                f"{table.name} has the column {next(iter(others))!r}, and none named 'description'. Rename "
                "it, or remove it."
            )
        batches = table.batches(Request(texts=tuple(filter(None, [description])), label=label))
        rows = (
            pair
            for own in batches
            for pair in zip(
                own.labels.to_pylist(),  # type: ignore[union-attr]
                own.texts[description].to_pylist() if description else [""] * own.size,
                strict=True,
            )
        )
        return described(rows, table.name)

    return in_its_encoding(location, reading, pairs)


@dataclass(frozen=True)
class OpinionFile:
    name: str  # under which its opinions go
    sheet: Sheet

    @classmethod
    def read_all(cls, locations: Sequence[str], reading: ReadOptions) -> list["OpinionFile"]:
        names = pd.Index([posixpath.basename(Location.of(own).path.rstrip("/")) for own in locations])
        if names.has_duplicates:
            raise InputError(
                f"Two files of opinions are named {names[names.duplicated()][0]}. They go by their names, so "
                "give each its own."
            )
        sheets = (Sheet.read(own, reading) for own in locations)
        return list(map(cls, names, sheets))

    @property
    def labels(self) -> list[str | None]:
        return list(filter(is_given, self.sheet.labels))
