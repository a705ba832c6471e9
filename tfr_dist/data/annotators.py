"""A source with a row for each annotator's answer, as a source with one row for each document."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.cells import agreed
from tfr_dist.data.domain import Domain
from tfr_dist.data.files.tools import ANNOTATION, VERDICT
from tfr_dist.data.identity import BLANK
from tfr_dist.data.table import TAG_SEPARATOR, UNREAD, Request, Table
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace

# More files than this are shards or documents, and not one for each annotator.
MOST_FILES = 100


def column_of(table: Table) -> str | None:
    """That of the annotator, in an export with a row for each answer."""
    known = ["annotator"] if table.find(ANNOTATION) else ["_annotator_id", "_session_id"]
    return next(filter(None, map(table.find, known)), None)


def agreed_by_id(ids: Sequence[str], cells: Sequence[str | None], task: str) -> list[str | None]:
    """For a file of answers. An id's first row stands for it."""
    given: dict[str, list[str]] = {}
    for key, cell in zip(ids, cells, strict=True):
        given.setdefault(key, []).extend(filter(None, [cell]))
    found = (agreed(given.pop(key, []), task) for key in ids)
    return [None if cell == UNREAD else cell for cell in found]


def settled(workspace: Workspace, source: Domain, labels: Array, task: str) -> tuple[Array, Array]:
    """Which rows are kept, and the labels. A document's first row stands for it, with the agreed label."""
    kept, labels = np.ones(len(source), bool), labels.copy()
    table, column = source.table, column_of(source.table)
    if (answers := _answers(workspace, source, column)) is None:
        return kept, labels
    annotators = answers.annotator.to_numpy()
    if column and table.find(VERDICT) and table.find("label") != table.find("accept"):
        labels[_outvoted(workspace, source)] = None
    repeated = answers[answers.duplicated(["digest", "id"], keep=False) & (answers.digest != BLANK)]
    for positions in repeated.groupby(["digest", "id"], dropna=False).indices.values():
        rows = repeated.index.to_numpy()[positions]
        if len(set(annotators[rows])) == 1 and not table.find(VERDICT):
            continue
        given = [(annotators[row], labels[row]) for row in rows if labels[row] is not None]
        if not column:  # each file lists every document, even those that its annotator skipped
            given = [own for own in given if own[1]] or given
        label = agreed(_by_annotator(given) if task == "tags" else [cell for _, cell in given], task)
        labels[rows[0]], kept[rows[1:]] = None if label == UNREAD else label, False
    return kept, labels


def _by_annotator(given: list[tuple[Any, str]]) -> list[str]:
    """One who is asked about each tag in turn has a row for each."""
    tags: dict[Any, list[str]] = {}
    for annotator, cell in given:
        tags.setdefault(annotator, []).append(cell)
    return [TAG_SEPARATOR.join(filter(None, own)) for own in tags.values()]


def _answers(workspace: Workspace, source: Domain, annotator: str | None) -> pd.DataFrame | None:
    """Each row's document and annotator. Without a column of annotators, each file is one."""
    table = source.table
    column = annotator or (table.find("id") if 1 < len(table.files) <= MOST_FILES else None)
    if column is None or pd.Index(source.digests).is_unique:
        return None
    with suppress(InputError):  # a later file may lack the column, which the fit does not need
        cells, files = _column(workspace, table, column)
        ids, annotators = ("", cells) if annotator else (cells, files)
        return pd.DataFrame({"digest": source.digests, "id": ids, "annotator": annotators})
    return None


def _outvoted(workspace: Workspace, source: Domain) -> Array:
    """The rows whose label Prodigy's annotators rejected as often as they accepted it."""
    verdicts, offered = (_column(workspace, source.table, name)[0] for name in (VERDICT, "label"))
    votes = pd.Series(verdicts).map({"accept": 1, "reject": -1}).fillna(0)
    return np.asarray(votes.groupby([source.digests, np.array(offered)]).transform("sum") <= 0)


def _column(workspace: Workspace, table: Table, name: str) -> list[tuple[str, ...]]:
    """Its cells, and the file of each."""
    reader = workspace.on_driver() if table.on_driver else workspace
    pieces = reader.map_over(None, partial(_cells_by_file, name), table.pieces)
    return list(zip(*(pair for pairs in pieces for pair in pairs), strict=True))


def _cells_by_file(column: str, store: BlockStore, piece: Any) -> list[tuple[str, str]]:
    return [
        (str(cell), file.name)
        for file in piece.files
        for batch in replace(piece, files=(file,)).batches(Request(id=column))
        for cell in batch.ids.to_pylist()
    ]
