"""A column of the target that the fit did not read, for the rows of its batch."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.data.files.columns import as_text
from tfr_dist.data.identity import identified
from tfr_dist.data.table import Batch, ColumnNames, Request, request_for, rows_of_column
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.folder import TARGET_FILE, RunFolder
from tfr_dist.runs.inputs import open_target
from tfr_dist.runs.keeping import Kept, kept_columns
from tfr_dist.views.base import bind_columns

# Of the documents. The user may have edited a few since the fit.
LEAST_UNCHANGED = 0.98


def column_of(folder: RunFolder, kept: Kept, name: str, file: str | None) -> pd.Series:
    """From this file, or else from the run's own copy, or else from where the target was."""
    batch = kept.batch
    rows, known = np.arange(len(batch.ids)), ColumnNames(batch.corpus.columns, "The run")
    if file is None and (at := known.find(name)) is not None:
        return pd.Series([own[known.names[at]] for own in batch.documents(rows)], name=name)
    if file is None and kept.facts.get("keep_columns"):
        tables = (own for own, _ in kept_columns(folder))
        cells = (own[ColumnNames(own.column_names, "The target").require(name)] for own in tables)
        return _at(batch.places(rows), map(as_text, cells)).rename(name)
    try:
        return _from_file(kept, name, file or (folder.location / TARGET_FILE).read_bytes().decode())
    except (InputError, FileNotFoundError) as error:
        if file:
            raise
        cause = f" {error}" * isinstance(error, InputError)
        raise InputError(
            f"The run holds no column {name!r}.{cause} Name a file of the target's rows that has it, "
            "with `target`."
        ) from error


def _from_file(kept: Kept, name: str, file: str) -> pd.Series:
    batch, views = kept.batch, kept.batch.predictor.views
    reading = kept.reading if kept.facts["rows"]["source"] else kept.reading.for_one_file()
    table, places = open_target(file, reading, views), batch.places(np.arange(len(batch.ids)))
    column = list(table.columns)[ColumnNames(table.columns, table.name).require(name)]
    digests, size = np.zeros(len(places), np.uint64), 0
    for rows in table.batches(request_for(bind_columns(views, table).values())):
        if len(inside := np.flatnonzero((places >= size) & (places < size + rows.size))):
            texts, vectors = (
                {key: rows_of_column(values, places[inside] - size) for key, values in own.items()}
                for own in (rows.texts, rows.vectors)
            )
            digests[inside] = identified(Batch(len(inside), texts, vectors))[2]  # type: ignore[arg-type]
        size += rows.size
    if size != batch.size or (batch.digests and np.mean(digests == batch.digests.values) < LEAST_UNCHANGED):
        raise InputError(f"{table.name} does not have the rows of this run's target, in their order.")
    return _at(places, (own.texts[column] for own in table.batches(Request((column,))))).rename(name)


def _at(places: Array, parts: Iterable[pa.Array]) -> pd.Series:
    cells, start = np.empty(len(places), object), 0
    for own in parts:
        inside = (places >= start) & (places < start + len(own))
        cells[inside], start = own.take(places[inside] - start).to_pylist(), start + len(own)
    return pd.Series(cells)
