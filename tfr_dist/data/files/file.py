"""Input files: which ones a location stands for, and their bytes or lines, with failures explained."""

import codecs
import io
import lzma
import posixpath
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem

from tfr_dist.data.files import packed
from tfr_dist.data.files.packed import COMPRESSIONS
from tfr_dist.data.files.parsing import Parsing
from tfr_dist.errors import InputError, TFRError
from tfr_dist.runtime.paths import resolve

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
DOCUMENT_BYTES = 16 * 2**20
# Room for a document whose every character is escaped, and for its neighbours in the row.
LINE_CHARACTERS = 8 * DOCUMENT_BYTES
SCAN_BYTES = 2**20

# These keep no state, and never use an ASCII byte inside another character.
_CUTTABLE_ENCODING = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d")
# What operating systems, editors and job runners leave beside the data.
_CLUTTER = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|_success|_temporary|_(common_|spark_)?metadata"
    r"|_(started|committed)_.*|(readme|licen[cs]e)(\.(md|txt|rst))?",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")

_Entry = dict[str, Any]


class WrongEncodingError(InputError):
    """The bytes are not text in the file's encoding."""


def document_too_long(where: str) -> InputError:
    return InputError(f"{where}: a document is over {DOCUMENT_BYTES >> 20} MiB. Shorten it or split it.")


@dataclass(frozen=True, slots=True)
class File:
    filesystem: AbstractFileSystem
    path: str
    relative_path: str  # from the folder that was named, or from the fixed start of a glob
    size: int | None  # some servers do not say
    encoding: str
    parsing: Parsing = field(default_factory=Parsing)
    format: str = ""  # which reader it needs, once that is known
    dialect: Any = None  # of a TSV or large CSV file, so that its parts need not each work that out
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
    def can_be_cut(self) -> bool:
        # A web server need not serve byte ranges.
        return not self.is_on_web and bool(_CUTTABLE_ENCODING.fullmatch(codecs.lookup(self.encoding).name))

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
                    stream = self._decompressed(stream, stack)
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
            if self.stop is not None:
                part = pa.PythonFile(stream, "r").get_stream(self.start, self.stop - self.start)
                stream = io.BufferedReader(part)
            elif self.start:
                stream.seek(self.start)
            try:
                yield io.TextIOWrapper(stream, encoding=encoding, newline="")
            except UnicodeError as error:
                raise self.wrong_encoding() from error

    def inner_ending(self) -> str:
        """That of the one file in a zip archive."""
        with self.open_bytes() as stream:
            return posixpath.splitext(stream.name)[1].lower()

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

    def line_starts(self, start: int, step: int) -> Iterator[int]:
        """Byte positions about `step` apart. Only the bytes near each are read."""
        with self.open_bytes() as stream:
            position = stream.seek(start + step)
            while block := stream.read(min(step, SCAN_BYTES)):
                if length := block.find(b"\n") + 1:
                    yield position + length
                    position = stream.seek(position + length + step)
                else:
                    position += len(block)

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.name} is damaged, cut short, or not what its ending says ({str(cause).strip()}). "
            "Copy or export it again."
        )

    def wrong_encoding(self) -> WrongEncodingError:
        return WrongEncodingError(
            f"{self.name} is not {self.encoding} text. Pass its encoding with "
            f"{self.parsing.spelled('encoding')} (such as cp1252, latin-1 or utf-16), or save it as UTF-8."
        )

    def _decompressed(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        if self.compression != "zip":
            unpacked = stack.enter_context(packed.decompressed(stream, str(self.compression)))
            return io.BufferedReader(packed.Watched(unpacked, stream, self._measure))
        try:
            archive = zipfile.ZipFile(stream)
            return stack.enter_context(
                archive.open(packed.only_member(archive, self.name, _CLUTTER.fullmatch))
            )
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{self.name} cannot be read ({error}). Unpack it first.") from error

    def _measure(self) -> None:
        with self.filesystem.open(self.path, "rb") as stream:
            packed.measure(stream, str(self.compression), self.size, self.name)


def locate(location: str, encoding: str) -> list[File]:
    """At least one file, in natural order."""
    filesystem, path = resolve(location)
    try:
        root, entries = _search(filesystem, path, location)
    except TFRError:
        raise
    except Exception as error:  # each storage client has errors of its own
        raise InputError(f"{location} cannot be read: {error}") from error
    if not entries:
        raise InputError(f"No data files were found at {location}.")
    sizes = {entry["name"]: entry.get("size") for entry in entries}
    return [
        File(filesystem, name, name.removeprefix(root).lstrip("/"), sizes[name], encoding)
        for name in sorted(sizes, key=_natural_order)
    ]


def _search(filesystem: AbstractFileSystem, path: str, location: str) -> tuple[str, list[_Entry]]:
    if filesystem.exists(path):
        entry = filesystem.info(path)
        if entry["type"] == "directory":
            return path, list(_files_under(filesystem, entry))
        if entry["type"] == "other":
            raise InputError(f"{location} is a pipe or a device. Input is read twice: save it to a file.")
        return posixpath.dirname(path), [entry]
    wildcard = _WILDCARD.search(path)
    if wildcard is None:
        raise InputError(f"{location} does not exist.")
    root = posixpath.dirname(path[: wildcard.start()])
    return root, [
        entry
        for name, match in filesystem.glob(path, detail=True).items()
        if not any(_CLUTTER.fullmatch(part) for part in name.removeprefix(root).split("/"))
        for entry in _files_under(filesystem, match)
    ]


def _files_under(filesystem: AbstractFileSystem, entry: _Entry) -> Iterator[_Entry]:
    """`filesystem.find` would leave out a linked folder, and one that it may not read."""
    if entry.get("islink"):  # a listing describes the link, not what it points to
        entry = filesystem.info(entry["name"])
    if entry["type"] == "file":
        yield entry
    elif entry["type"] == "directory":
        for child in filesystem.ls(entry["name"], detail=True):
            is_folder_marker = child["name"].rstrip("/") == entry["name"].rstrip("/")  # object stores
            if not is_folder_marker and not _CLUTTER.fullmatch(posixpath.basename(child["name"])):
                yield from _files_under(filesystem, child)


def _natural_order(path: str) -> tuple[list[int | str], str]:
    """Puts part-2 before part-10."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path
