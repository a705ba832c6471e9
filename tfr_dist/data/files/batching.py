"""Joining the short runs of rows that readers produce into full batches."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from scipy import sparse

from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS, Batch
from tfr_dist.numerics.arrays import Matrix, stack_rows


def coalesce(parts: Iterable[Batch]) -> Iterator[Batch]:
    pending: list[Batch] = []
    rows = weight = 0
    for part in parts:
        while part.size:
            if pending and (
                rows == BATCH_ROWS or weight + _weight(part) > BATCH_BYTES or not _alike(pending[0], part)
            ):
                yield _joined(pending)
                pending, rows, weight = [], 0, 0
            room = BATCH_ROWS - rows
            pending.append(_sliced(part, slice(room)))
            rows += pending[-1].size
            weight += _weight(pending[-1])
            part = _sliced(part, slice(room, None))
    if pending:
        yield _joined(pending)


def _alike(first: Batch, second: Batch) -> bool:
    """Files of one folder may differ in the type of their ids."""
    return first.ids is None or second.ids is None or first.ids.type == second.ids.type


def _weight(batch: Batch) -> int:
    arrays = [*batch.texts.values(), batch.ids, batch.labels]
    for matrix in batch.vectors.values():
        arrays += [matrix.data, matrix.indices] if sparse.issparse(matrix) else [matrix]
    return sum(array.nbytes for array in arrays if array is not None)


def _sliced(batch: Batch, rows: slice) -> Batch:
    size = len(range(batch.size)[rows])
    if size == batch.size:
        return batch
    if size == 0:
        return Batch(0)
    return Batch(
        size=size,
        texts={name: documents[rows] for name, documents in batch.texts.items()},
        vectors={group: matrix[rows] for group, matrix in batch.vectors.items()},
        ids=None if batch.ids is None else batch.ids[rows],
        labels=None if batch.labels is None else batch.labels[rows],
    )


def _joined(parts: list[Batch]) -> Batch:
    first = parts[0]
    return Batch(
        size=sum(part.size for part in parts),
        texts={name: pa.concat_arrays([part.texts[name] for part in parts]) for name in first.texts},
        vectors={group: _stacked([part.vectors[group] for part in parts]) for group in first.vectors},
        ids=None if first.ids is None else pa.concat_arrays([part.ids for part in parts]),
        labels=None if first.labels is None else pa.concat_arrays([part.labels for part in parts]),
    )


def _stacked(matrices: list[Matrix]) -> Matrix:
    """A run of svmlight rows is only as wide as its largest index."""
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        if sparse.issparse(matrix):
            matrix.resize((matrix.shape[0], width))
    return stack_rows(matrices)
