"""One input file: its bytes or its lines, with every failure to get them put in the user's terms."""

import codecs
import io
import lzma
import posixpath
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.compression import compr

from tfr_dist.data.files.limits import LINE_CHARACTERS, document_too_long
from tfr_dist.errors import InputError, TFRError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class _Limited(io.RawIOBase):
    """The next `length` bytes of a stream."""

    def __init__(self, stream: IO[bytes], length: int) -> None:
        self._stream = stream
        self._left = length

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)


class WrongEncodingError(InputError):
    """The bytes are not text in the file's encoding."""


@dataclass(frozen=True, slots=True)
class File:
    filesystem: AbstractFileSystem
    path: str
    relative_path: str  # from the folder that was named, or from the fixed start of a glob
    size: int | None  # some servers do not say
    encoding: str
    # A part of a large file: bytes of text, or row groups of Parquet.
    start: int = 0
    stop: int | None = None

    @property
    def is_part(self) -> bool:
        return self.start > 0 or self.stop is not None

    @property
    def whole(self) -> "File":
        return replace(self, start=0, stop=None)

    @property
    def is_on_web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    @property
    def url(self) -> str:
        return self.filesystem.unstrip_protocol(self.path)

    @property
    def name(self) -> str:
        """What messages call the file."""
        return self.url.removeprefix("file://")

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(posixpath.splitext(self._lower_path)[1])

    @property
    def ending(self) -> str:
        """The ending that tells the format: ".csv" for "Posts.CSV.gz"."""
        stem, last = posixpath.splitext(self._lower_path)
        return posixpath.splitext(stem)[1] if last in COMPRESSIONS else last

    @property
    def _lower_path(self) -> str:
        return (self.path.partition("?")[0] if self.is_on_web else self.path).lower()

    @contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.filesystem.open(self.path, "rb"))
                if self.compression:
                    stream = stack.enter_context(self._decompressed(stream))
                yield stream
        except (TFRError, MemoryError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror or error}.") from error
        except DAMAGE as error:
            raise self.damaged(error) from error

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """For formats that are read out of order, which a compressed stream does not allow."""
        with self.open_bytes() as stream:
            if not self.compression:
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield copy

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Line endings are left as they are, since they may be part of a document."""
        encoding = self.encoding
        if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            encoding = "utf-8" if self.start else "utf-8-sig"
        with self.open_bytes() as stream:
            if self.start:
                stream.seek(self.start)
            part = (
                stream if self.stop is None else io.BufferedReader(_Limited(stream, self.stop - self.start))
            )
            try:
                yield io.TextIOWrapper(part, encoding=encoding, newline="")
            except UnicodeError as error:
                raise self.wrong_encoding() from error

    def lines(self) -> Iterator[str]:
        with self.open_text() as text:
            line = text.readline(LINE_CHARACTERS)
            if "\0" in line and not self.start:
                raise self.wrong_encoding()
            while line:
                if len(line) == LINE_CHARACTERS:
                    raise document_too_long(self.name)
                yield line
                line = text.readline(LINE_CHARACTERS)

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.name} is damaged, cut short, or not what its ending says ({str(cause).strip()}). "
            "Copy or export it again."
        )

    def wrong_encoding(self) -> WrongEncodingError:
        return WrongEncodingError(
            f"{self.name} is not {self.encoding} text. Pass its encoding with `encoding` "
            "(such as cp1252, latin-1 or utf-16), or save it as UTF-8."
        )

    def _decompressed(self, stream: IO[bytes]) -> IO[bytes]:
        if self.compression == "zstd":  # fsspec would need one more package for it
            return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
        if self.compression != "zip":
            return compr[self.compression](stream, mode="rb")
        # fsspec would take the first member and say nothing of the others.
        try:
            archive = zipfile.ZipFile(stream)
            members = [name for name in archive.namelist() if name[-1:] != "/" and "__MACOSX/" not in name]
            if len(members) != 1:
                raise InputError(f"{self.name} holds {len(members)} files, not one. Unpack it first.")
            return archive.open(members[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{self.name} cannot be read ({error}). Unpack it first.") from error
