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
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.compression import compr

from tfr_dist.corpus.files.limits import LINE_CHARACTERS, document_too_long
from tfr_dist.errors import InputError, TFRError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True, slots=True)
class File:
    filesystem: AbstractFileSystem
    path: str
    relative_path: str  # from the folder that was named, or from the fixed start of a glob
    size: int | None  # some servers do not say
    encoding: str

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
        is_web_address = self.path.startswith(("http://", "https://"))
        return (self.path.partition("?")[0] if is_web_address else self.path).lower()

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
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with self.open_bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding=encoding, newline="")
            except UnicodeError as error:
                raise self.wrong_encoding() from error

    def lines(self) -> Iterator[str]:
        with self.open_text() as text:
            line = text.readline(LINE_CHARACTERS)
            if "\0" in line:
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

    def wrong_encoding(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.encoding} text. Pass its encoding with --encoding "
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
