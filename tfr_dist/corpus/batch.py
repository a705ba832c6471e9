"""The shape in which rows travel from any input to the views."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from tfr_dist.arrays import Matrix

# The one column of an input that is only a matrix (an array, .npz, svmlight), or only text.
MATRIX_COLUMN = "features"
TEXT_COLUMN = "text"

# A batch ends at whichever limit it reaches first, so that no reader holds much at once.
BATCH_ROWS = 8192
BATCH_BYTES = 16 * 2**20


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
    ids: pa.Array | None = None  # strings as typed, or a Parquet column's own type
    labels: pa.Array | None = None  # strings as typed; null where the row has none


class Piece(Protocol):
    """A small, picklable description of some rows, which one task can read on its own."""

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order. The same request always gives the same batches, and none is empty."""
        ...
