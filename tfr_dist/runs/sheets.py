"""Sheets of answers."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from tfr_dist.data.checked import as_written, is_same_id, plain_id
from tfr_dist.data.files import open_table
from tfr_dist.data.files.file import WrongEncodingError
from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.table import Request, Table, row_ids
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.jobs import ReadOptions

ROW = "row"

Found = TypeVar("Found")


def has_distinct_ids(ids: pd.Series) -> bool:
    """Even after a spreadsheet has turned 007 into 7."""
    if not (ids.is_unique and ids.notna().all()):
        return False
    texts = as_written(ids)
    return (
        bool(texts[texts.str.fullmatch(r"[\s'+\-\d.]+")].map(plain_id).is_unique)
        if ids.dtype.kind not in "iu"
        else True
    )


def with_rows(sheet: pa.Table, ids: pd.Series, rows: Array) -> pa.Table:
    """Where ids cannot tell the target's rows apart, their positions do."""
    return sheet if has_distinct_ids(ids) else sheet.append_column(ROW, [rows])


def read_answers(
    location: str, reading: ReadOptions, *, may_be_blank: bool = False
) -> list[tuple[object, object]]:
    """Pairs of an id and a label."""
    return _in_its_encoding(location, reading, lambda table: _pairs(table, reading, may_be_blank))


def read_by_row(
    location: str, reading: ReadOptions, ids: pd.Series, *, may_be_blank: bool
) -> list[tuple[object, object]] | None:
    """Pairs of a position and a label, if the file has a column of positions that agrees with its ids."""

    def read(table: Table) -> list[tuple[object, object]] | None:
        if table.find(ROW) is None:
            return None
        pairs, written = (
            _pairs(table, replace(reading, id=ROW, target_id=None), may_be_blank),
            as_written(ids).fillna(""),
        )
        if table.find(reading.target_id or reading.id or "id") or table.find("id"):
            for (row, _), (key, _) in zip(pairs, _pairs(table, reading, True), strict=True):
                at = int(str(row)) if str(row).isdecimal() else len(ids)
                if at >= len(ids) or not is_same_id(str(key), written.iloc[at]):
                    return None
        return pairs

    return _in_its_encoding(location, reading, read)


def _in_its_encoding(location: str, reading: ReadOptions, read: Callable[[Table], Found]) -> Found:
    parsing = Parsing(named=tuple(filter(None, ("label", reading.target_label or reading.label))))
    # to_check.csv is written in UTF-8, whatever the encoding of the run's inputs.
    for encoding in dict.fromkeys(["utf-8", reading.target_encoding or reading.encoding]):
        try:
            return read(open_table(location, encoding=encoding, parsing=parsing))
        except WrongEncodingError:
            continue
        except InputError as error:
            if "`" not in str(error):
                raise
            # No flag applies to a file of answers.
            cause = " ".join(own for own in re.split(r"(?<=\.) ", str(error)) if "`" not in own)
            raise InputError(
                f"{cause} Save the answers alone, as a CSV file or a workbook of one sheet."
            ) from error
    raise InputError(f"{location} is not UTF-8 text. Save it as CSV UTF-8.")


def _pairs(table: Table, reading: ReadOptions, may_be_blank: bool) -> list[tuple[object, object]]:
    ids, labels = reading.target_id or reading.id, reading.target_label or reading.label
    request = Request(id=_column(table, ids, "id"), label=_column(table, labels, "label"))
    answers: list[tuple[object, object]] = []
    for batch in table.batches(request):
        assert batch.labels is not None
        answers += zip(as_written(row_ids(batch.ids, 0, batch.size)), batch.labels.to_pylist(), strict=True)
    if not may_be_blank and all(label is None for _, label in answers):
        raise InputError(f"No row of {table.name} has a label. Fill in its {request.label!r} column first.")
    return answers


def _column(table: Table, own: str | None, usual: str) -> str:
    """The run's own name comes first, unless to_check.csv uses that name for something else."""
    names = (usual, own) if (own or "").lower() in ("prediction", "confidence", "text") else (own, usual)
    found = next(filter(None, map(table.find, filter(None, names))), None)
    if found is None:
        raise InputError(
            f"{table.name} has no column {own or usual!r}. A file of checked rows needs an id and a "
            "label for each, as in to_check.csv."
        )
    return found
