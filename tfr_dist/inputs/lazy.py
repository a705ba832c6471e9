"""Dask collections and zarr arrays, cut into runs of whole rows that are not yet computed."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from tfr_dist.execution.workspace import as_task

PARTITION_BYTES = 2**27
SAMPLE_ROWS = 10


@dataclass(frozen=True)
class Partition:
    value: Delayed  # computes to a frame, a series, an array or a sparse matrix
    height: float  # NaN where unknown, as in Dask


def _is_instance(data: Any, module: str, kind: str) -> bool:
    """These modules are slow to import, and whoever holds one of their objects has done so."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def is_lazy_frame(data: Any) -> bool:
    return _is_instance(data, "dask.dataframe", "DataFrame")


def is_lazy_series(data: Any) -> bool:
    return _is_instance(data, "dask.dataframe", "Series")


def is_lazy_array(data: Any) -> bool:
    return _is_instance(data, "dask.array", "Array") or _is_instance(data, "zarr", "Array")


def partitions_of(data: Any) -> list[Partition]:
    if not is_lazy_array(data):
        return [Partition(value, math.nan) for value in data.to_delayed()]
    array = _chunked(data)
    grid = array.to_delayed().reshape(array.numblocks[0], -1)
    return [
        Partition(blocks[0] if len(blocks) == 1 else as_task(_side_by_side, *blocks), height)
        for blocks, height in zip(grid, array.chunks[0], strict=True)
    ]


def _chunked(data: Any) -> Any:
    """A Dask array whose blocks, once joined into whole rows, still fit in a worker."""
    import dask.array as da

    if not isinstance(data, da.Array):
        height = min(data.chunks[0], _tallest(data))
        return da.from_array(data, chunks=(height, *data.shape[1:]), name=False)
    joins_dense_blocks = data.ndim == 2 and data.numblocks[1] > 1 and not sparse.issparse(data._meta)
    if joins_dense_blocks and not math.isnan(data.size) and max(data.chunks[0]) > _tallest(data):
        return data.rechunk({0: _tallest(data)})
    return data


def _tallest(array: Any) -> int:
    return max(1, PARTITION_BYTES // (8 * math.prod(array.shape[1:])))


def _side_by_side(*blocks: Any) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def first_rows(frame: Any) -> pd.DataFrame:
    """Reads partitions until one has rows."""
    for partition in frame.partitions:
        if len(sample := partition.map_partitions(pd.DataFrame.head, SAMPLE_ROWS).compute()):
            break
    return sample
