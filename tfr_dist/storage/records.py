"""Matrices and strings as records, the named plain arrays that a store holds; and their fingerprints."""

import hashlib
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfr_dist._version import __version__
from tfr_dist.arrays import Array, Matrix

Record: TypeAlias = dict[str, Array]


def pack_matrix(matrix: Matrix) -> Record:
    if not sparse.issparse(matrix):
        return {"values": matrix}
    index_type = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    return {
        "data": matrix.data,
        "indices": matrix.indices.astype(index_type, copy=False),
        "indptr": matrix.indptr.astype(index_type, copy=False),
        "shape": np.array(matrix.shape),
    }


def unpack_matrix(record: Record) -> Matrix:
    if "values" in record:
        return record["values"]
    return sparse.csr_array(
        (record["data"], record["indices"], record["indptr"]), shape=tuple(record["shape"])
    )


def pack_strings(strings: pa.Array) -> Record:
    strings = strings.cast(pa.large_string())
    if len(strings) == 0:
        return {"offsets": np.zeros(1, np.int64), "utf8": np.zeros(0, np.uint8)}
    _, offset_buffer, utf8 = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    return {
        "offsets": offsets - offsets[0],
        "utf8": np.frombuffer(utf8 or b"", np.uint8)[offsets[0] : offsets[-1]],
    }


def unpack_strings(record: Record) -> pa.Array:
    offsets = record["offsets"]
    return pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(record["utf8"])
    )


def fingerprint(*parts: object) -> str:
    """Names a block by all that went into it, so that other data or settings can never reuse it."""
    digest = hashlib.sha256(__version__.encode())  # another version may compute another block
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:20]
