"""Compressed files, and how far they may unpack."""

import io
import zipfile
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa
from fsspec.compression import compr

from tfr_dist.errors import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
# A file is refused only past both. Real text shrinks some five times, so a corpus of any size passes.
UNPACKED_BYTES = 2**30
UNPACKED_RATIO = 100
_BLOCK_BYTES = 2**20


def require_modest(unpacked: int, packed: int, name: str, remedy: str = "unpack it first") -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {UNPACKED_BYTES >> 30} GiB, and to over {UNPACKED_RATIO} times its "
            f"size. If you trust it, {remedy}."
        )


def decompressed(stream: IO[bytes], compression: str) -> IO[bytes]:
    if compression == "zstd":  # fsspec would need one more package for it
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    return compr[compression](stream, mode="rb")


def measure(packed: IO[bytes], compression: str, size: int | None, name: str) -> None:
    """Unpacking alone is many times quicker than parsing up to the limit."""
    count = 0
    with decompressed(packed, compression) as stream:
        while block := stream.read(_BLOCK_BYTES):
            count += len(block)
            require_modest(count, size or packed.tell(), name)


class Watched(io.RawIOBase):
    """A stream that does not declare its size. `check` is called once, if it grows as no real text does."""

    def __init__(self, stream: IO[bytes], packed: IO[bytes], check: Callable[[], None]) -> None:
        self._stream, self._packed, self._check = stream, packed, check
        self._count, self._is_checked = 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(len(buffer))
        self._count += len(block)
        if not self._is_checked and self._count > max(_BLOCK_BYTES, UNPACKED_RATIO * self._packed.tell()):
            self._is_checked = True
            self._check()
        buffer[: len(block)] = block
        return len(block)


def only_member(archive: zipfile.ZipFile, name: str, is_clutter: Callable[[str], object]) -> zipfile.ZipInfo:
    """fsspec would take the first member and say nothing of the others."""
    members = [member for member in archive.infolist() if not member.is_dir()]
    members = [
        member for member in members if not any(map(is_clutter, member.filename.split("/")))
    ] or members
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files, not one. Unpack it first.")
    require_modest(members[0].file_size, members[0].compress_size, name)
    return members[0]
