"""Numbers that the user already has, as a view."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from scipy import sparse

from tfr_dist.data.domain import RawColumn, Segment
from tfr_dist.data.table import MATRIX_COLUMN, RESERVED, TEXT_COLUMN, Key, Table, listed
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Matrix, stack_rows, to_dense
from tfr_dist.runtime.records import Record, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import Encoder, Size, View, stored


@stored
@dataclass(frozen=True)
class Vectors(View):
    """Numbers or embeddings that you already have, used as they are. It is the default if there is no text.

    Parameters
    ----------
    column : str or sequence of str, default=None
        Of a data frame: one column of lists, or several numeric columns. By default, all that hold numbers,
        other than `id` and `label`. An array or a sparse matrix is always used whole.

    See Also
    --------
    Words : For a text column beside the numbers.

    Examples
    --------
    >>> import pandas as pd
    >>> from tfr_dist.baselines import NoAdaptation
    >>> from tfr_dist.views import Vectors
    >>> source = pd.DataFrame({"width": [1, 5], "height": [5, 1], "year": [2020, 2021]})
    >>> target = pd.DataFrame({"width": [6, 2], "height": [2, 7], "year": [2024, 2024]})
    >>> model = NoAdaptation(views={"size": Vectors(["width", "height"])})
    >>> model.fit(source, ["tall", "wide"], target).transduction_.tolist(), model.n_features_in_
    (['wide', 'tall'], 2)
    """

    reads = "vectors"

    column: str | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.column is not None and not isinstance(self.column, str):
            object.__setattr__(self, "column", tuple(map(str, self.column)))

    def resolved(self, table: Table, reserved: Collection[str]) -> Self:
        if self.column is not None or table.bare:
            return self
        return replace(self, column=_numeric_columns(table, reserved))

    def key(self, table: Table) -> Key:
        if table.bare:
            return (MATRIX_COLUMN,)
        columns = (self.column,) if isinstance(self.column, str) else self.column
        return tuple(table.require(name, "vectors") for name in columns or _numeric_columns(table, RESERVED))

    def describe(self) -> str:
        columns = (self.column,) if isinstance(self.column, str) else self.column
        return f"the numbers in {listed(list(columns))}" if columns else "numbers"

    def estimate(self, column: RawColumn) -> Size:
        return Size(column.n_bytes, max(block.width for _, block in column.blocks))

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "VectorEncoder":
        fixed = [block.width for table, block in column.blocks if not table.open_ended]
        width = fixed[0] if fixed else self.estimate(column).width
        encoder = VectorEncoder(self, width, any(block.is_sparse for _, block in column.blocks))
        for table, block in column.blocks:
            encoder.require_width(block.width, table)
        makers = [partial(_make_shard, encoder, segments) for segments in column.shards(matrix.layout)]
        matrix.build(workspace, "Storing vectors", makers)
        return encoder


@stored
@dataclass(frozen=True)
class VectorEncoder(Encoder):
    view: Vectors
    width: int
    is_sparse: bool

    def require_width(self, width: int, table: Table) -> None:
        if width != self.width and not table.open_ended:
            raise InputError(
                f"{table.name} has {width} features where {self.width} are expected: "
                f"shape (rows, {self.width})."
            )

    def accept(self, values: Matrix, table: Table) -> None:
        self.require_width(values.shape[1], table)

    def encode(self, values: Matrix) -> Matrix:
        if values.shape[1] != self.width:
            values = sparse.csr_array(values, copy=True)
            values.resize(values.shape[0], self.width)
        return sparse.csr_array(values) if self.is_sparse else to_dense(values)


def _numeric_columns(table: Table, reserved: Collection[str]) -> tuple[str, ...]:
    columns = tuple(name for name, kind in table.columns_except(reserved).items() if kind != "text")
    if not columns:
        raise InputError(
            f"{table.name} has neither a {TEXT_COLUMN!r} column nor numeric ones; "
            f"it has {list(table.columns)}."
        )
    return columns


def _make_shard(encoder: VectorEncoder, segments: Sequence[Segment], store: BlockStore) -> Record:
    return pack_matrix(stack_rows([encoder.encode(segment.read_matrix(store)) for segment in segments]))
