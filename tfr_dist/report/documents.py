"""The few target rows that a person is shown."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.corpus.staging import Segment
from tfr_dist.estimator.adapter import Outcome
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import unpack_strings
from tfr_dist.views import Vectors

MOST_DIFFERING = 8
EXCERPT_LETTERS = 500


@dataclass(frozen=True)
class Document:
    id: object
    prediction: object
    confidence: float
    unadapted: object
    text: str | None  # only its start; None if the input is numbers


@dataclass(frozen=True)
class Examples:
    to_check: list[Document]
    differing: list[Document]  # labelled otherwise without adaptation


def pick_examples(data: TrainingData, outcome: Outcome, unadapted: Array, ids: pa.ChunkedArray) -> Examples:
    probabilities, classes = outcome.target_probabilities, data.classes.tolist()
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    to_check = outcome.to_check.tolist()
    differing = np.flatnonzero((predicted != unadapted) & (data.checked == UNKNOWN))
    differing = differing[np.argsort(-confidence[differing], kind="stable")]
    # From the surest to the least sure: the surest alone would flatter the adaptation.
    spaced = np.linspace(0, len(differing) - 1, min(len(differing), MOST_DIFFERING)).astype(int)
    shown = differing[spaced].tolist()
    texts = _excerpts(outcome.features.workspace, data, sorted({*to_check, *shown}))

    def document(row: int) -> Document:
        return Document(
            ids[row].as_py(),
            classes[predicted[row]],
            float(confidence[row]),
            classes[unadapted[row]],
            texts.get(row),
        )

    return Examples(list(map(document, to_check)), list(map(document, shown)))


def _excerpts(workspace: Workspace, data: TrainingData, rows: list[int]) -> dict[int, str]:
    """By row, the start of its text columns. The workers cut them, so no long document travels."""
    wanted = np.zeros(len(data.target), bool)
    wanted[rows] = True
    few = data.target.keep(wanted)
    view_of_column = {view.column: name for name, view in data.views.items() if not isinstance(view, Vectors)}
    columns = []
    for view in view_of_column.values():
        tasks = [partial(_read_starts, segment) for segment in few.segments(view, 0, len(rows))]
        columns.append([text for texts in workspace.map(None, tasks) for text in texts])
    return {
        row: " | ".join(filter(None, parts))
        for row, parts in zip(rows, zip(*columns, strict=True), strict=False)
    }


def _read_starts(segment: Segment, store: BlockStore) -> list[str]:
    texts = unpack_strings(store.read(segment.block.name)).take(segment.rows).to_pylist()
    return [one_line(text, EXCERPT_LETTERS) for text in texts]


def one_line(text: object, letters: int) -> str:
    """At most that many letters, with single spaces for white space and control characters."""
    words = str(text).strip()
    line = " ".join(words[: 4 * letters].translate(_CONTROLS).split())
    return line if len(line) <= letters and len(words) <= 4 * letters else line[: letters - 1] + "…"


_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")
