"""Matrices and strings as records, the named plain arrays that a store holds; and their fingerprints."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfr_dist.numerics.arrays import Array, Matrix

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


def joined(records: Iterable[Record]) -> Record:
    """By position, as the names of views and columns may be anything."""
    return {f"{at}-{key}": values for at, record in enumerate(records) for key, values in record.items()}


def parted(record: Record) -> list[Record]:
    parts: dict[int, Record] = {}
    for key, values in record.items():
        position, _, own = key.partition("-")
        parts.setdefault(int(position), {})[own] = values
    return [parts[at] for at in sorted(parts)]


def digest(*parts: object) -> str:
    """Follows from the parts alone."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.dtype}{part.shape}".encode())
            hashed.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hashed.update(repr(part).encode() + b"\0")
    return hashed.hexdigest()[:20]


def fingerprint(*parts: object) -> str:
    """Names a block by all that went into it, so that other data, settings or code can never reuse it."""
    return digest(code_identity(), *parts)


@cache
def code_identity() -> str:
    """Of this package's source, which changes more often than its version number does."""
    return digest(*_sources(files("tfr_dist")))


def _sources(folder: Traversable) -> Iterator[str]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text("utf-8")
