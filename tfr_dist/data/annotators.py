"""A source with a row for each annotator's answer, as a source with one row for each document."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.cells import agreed
from tfr_dist.data.domain import Domain
from tfr_dist.data.files.tools import ANNOTATION, VERDICT
from tfr_dist.data.table import TAG_SEPARATOR, UNREAD, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace

# More files than this are shards or documents, and not one for each annotator.
MOST_FILES = 100


def settled(workspace: Workspace, source: Domain, labels: Array, task: str) -> tuple[Array, Array]:
    """Which rows are kept, and the labels. A document's first row stands for it, with the agreed label."""
    kept, labels = np.ones(len(source), bool), labels.copy()
    table = source.table
    known = ["annotator"] if table.find(ANNOTATION) else ["_annotator_id", "_session_id"]
    column = next(filter(None, map(table.find, known)), None)
    if (answers := _answers(workspace, source, column)) is None:
        return kept, labels
    annotators = answers.annotator.to_numpy()
    repeated = answers[answers.duplicated(["digest", "id"], keep=False)]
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
    reader = workspace.on_driver() if table.on_driver else workspace
    with suppress(InputError):  # a later file may lack the column, which the fit does not need
        pieces = reader.map_over(None, partial(_cells_by_file, column), table.pieces)
        cells, files = zip(*(pair for pairs in pieces for pair in pairs), strict=True)
        ids, annotators = ("", cells) if annotator else (cells, files)
        return pd.DataFrame({"digest": source.digests, "id": ids, "annotator": annotators})
    return None


def _cells_by_file(column: str, store: BlockStore, piece: Any) -> list[tuple[str, str]]:
    return [
        (str(cell), file.name)
        for file in piece.files
        for batch in replace(piece, files=(file,)).batches(Request(id=column))
        for cell in batch.ids.to_pylist()
    ]
