"""The scratch store. A block is a zarr group of single-chunk, checksummed arrays, written by one task.

zarr encodes and decodes in memory, and `Location` moves the bytes. zarr's own stores make no remote folders,
share one connection between threads, and have no public way to be called without an event loop.

- zarr reads a missing chunk as its fill value, so every chunk is written, and a read checks that it exists.
- A task may die while writing, so a block counts only once it has its metadata, which comes last.
- Dask may run a task twice, so writing deletes nothing first, and tasks never change their inputs.
- A kept store may meet other data or settings, so a block's name is a hash of its inputs, its settings and
  the package's code. Tiles of a custom function are never reused.
- A worker may see another disk at the same path, so each compares the store's random token with the driver's.
- A block may be damaged during a fit. The `Workspace` then makes it again, up to three times.
"""

import json
import socket
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.storage import MemoryStore, StorePath

from tfr_dist.errors import InputError, ResourceError, redact
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record

METADATA = "zarr.json"


class DamagedBlockError(ResourceError):
    """A block is missing or fails its checksum."""


@dataclass
class BlockCache:
    """Keeps the first arrays that fit. Passes read in cycles, where evicting the oldest would never hit."""

    room: int
    arrays: dict[str, Array] = field(default_factory=dict)
    fields: dict[str, list[str]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def offer(self, path: str, values: Array) -> None:
        with self.lock:
            if path not in self.arrays and values.nbytes <= self.room:
                self.arrays[path] = values
                self.room -= values.nbytes


@dataclass(frozen=True)
class BlockStore:
    """A small handle that travels with each task. Tasks must not change the arrays that they read."""

    location: Location
    token: str
    cache: BlockCache | None = None

    @classmethod
    def create(cls, location: Location) -> "BlockStore":
        """Opens the store at `location`, making it if need be."""
        marker = location / "token"
        if not marker.exists():
            (location / METADATA).write_bytes(_group_metadata({}))
            marker.write_bytes(uuid.uuid4().hex.encode())
        return cls(location, marker.read_bytes().decode(errors="replace"))

    @property
    def marker(self) -> str:
        """The URL of a file that whoever sees the store can read."""
        return str(self.location.filesystem.unstrip_protocol((self.location / "token").path))

    def _file(self, key: str) -> Location:
        _require_seen(self.location, self.token)
        return self.location / key

    def why_unseen(self) -> str | None:
        """None if this process sees the same store as the one that made it."""
        try:
            found = (self.location / "token").read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return "it is not there"
        except Exception as error:  # each remote file system has errors of its own
            return redact(str(error)) or type(error).__name__
        return None if found == self.token else "another store is there"

    def has(self, name: str) -> bool:
        return self._file(f"{name}/{METADATA}").exists()

    def write(self, name: str, record: Record) -> None:
        for key, values in record.items():
            self._write_array(f"{name}/{key}", values)
        # The group's metadata goes last, so a block that has it was written whole.
        self._put(f"{name}/{METADATA}", _group_metadata({"fields": list(record)}))

    def read(self, name: str, keys: Sequence[str] | None = None) -> Record:
        try:
            return {key: self._read_array(f"{name}/{key}") for key in keys or self._fields(name)}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedBlockError(f"The block {name} in {self.location} is damaged: {error}") from None

    def _put(self, key: str, content: bytes | memoryview) -> None:
        try:
            self._file(key).write_bytes(content)
        except InputError as error:  # in mid-run that is no wrong input, and the finished blocks must stay
            raise ResourceError(str(error)) from error

    def _write_array(self, path: str, values: Array) -> None:
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": values.shape,
            "attributes": {"shape": list(values.shape)},
            "data_type": values.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": _one_chunk(values.shape)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": {"f": "NaN", "b": False}.get(values.dtype.kind, 0),
            "codecs": [BytesCodec(endian="little").to_dict(), Crc32cCodec().to_dict()],
        }
        chunks: dict[str, Any] = {}
        _array_over(chunks, metadata).with_config({"write_empty_chunks": True})[...] = values
        for key, chunk in chunks.items():
            self._put(f"{path}/{key}", chunk.as_numpy_array().data)
        self._put(f"{path}/{METADATA}", json.dumps(metadata).encode())

    def _fields(self, name: str) -> list[str]:
        known = self.cache.fields if self.cache else {}
        if name not in known:
            known[name] = list(self._metadata(name)["attributes"]["fields"])
        return known[name]

    def _metadata(self, path: str) -> Any:
        return json.loads(self._file(f"{path}/{METADATA}").read_bytes())

    def _read_array(self, path: str) -> Array:
        if self.cache and path in self.cache.arrays:
            return self.cache.arrays[path]
        chunks: dict[str, Any] = {}
        array = _array_over(chunks, self._metadata(path))
        # The metadata has no checksum, so it states the shape twice.
        if list(array.shape) != array.attrs["shape"] or array.chunks != _one_chunk(array.shape):
            raise ValueError("its shape has changed")
        if array.size:
            key = array.metadata.encode_chunk_key((0,) * array.ndim)
            chunks[key] = Buffer.from_bytes(self._file(f"{path}/{key}").read_bytes())
        values = np.asarray(array[...])
        if self.cache:
            self.cache.offer(path, values)
        return values


def _array_over(chunks: dict[str, Any], metadata: dict[str, Any]) -> zarr.Array:
    return zarr.Array.from_dict(StorePath(MemoryStore(chunks)), metadata)


def _one_chunk(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(1, length) for length in shape)


def _group_metadata(attributes: dict[str, object]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


@lru_cache(maxsize=16)
def _require_seen(location: Location, token: str) -> None:
    """A worker on another file system would otherwise read and write a store of its own, with no error."""
    if reason := BlockStore(location, token).why_unseen():
        raise ResourceError(
            f"A worker on {socket.gethostname()} cannot see the store {location} ({reason}). "
            "Pass `store` a folder or URL that every worker shares."
        )
