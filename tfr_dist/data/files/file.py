"""An input file: where it is, what the user says of its layout, and its bytes or lines."""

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
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.compression import compr

from tfr_dist.data.files import QUOTINGS
from tfr_dist.data.table import loosely
from tfr_dist.errors import InputError, TFRError
from tfr_dist.runtime.paths import resolve

DOCUMENT_BYTES = 16 * 2**20
# Room for a document whose every character is escaped, and for its neighbours in the row.
LINE_CHARACTERS = 8 * DOCUMENT_BYTES
# About what text shrinks by.
COMPRESSION = 4
PACKED_ENDINGS = (".parquet", ".npz", ".xlsx", ".xlsm", ".xlsb", ".ods")
SCAN_BYTES = 2**20
# A compressed file is refused only past both. Real text shrinks some five times, so any corpus passes.
UNPACKED_BYTES, UNPACKED_RATIO = 2**30, 100
ZIP_START, OLD_WORKBOOK_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# For a file of one column. The csv module needs some separator, and no document holds this one.
NO_SEPARATOR = "\x1f"

# A shell passes \t on as two characters.
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", r"\t": "\t", "pipe": "|", "none": NO_SEPARATOR}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
# These keep no state, and never use an ASCII byte inside another character.
_CUTTABLE_ENCODING = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d")
# What operating systems, editors and job runners leave beside the data.
_CLUTTER = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|_success|_temporary|_(common_|spark_)?metadata"
    r"|_(started|committed)_.*|(readme|licen[cs]e)(\.(md|txt|rst))?",
    re.IGNORECASE,
)


class ParsingError(InputError):
    """Another `Parsing` might read the file. The advice names arguments, so a caller may have to omit it."""

    def __init__(self, cause: str, advice: str = "", line: int = 0) -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause, self.advice, self.line = cause, advice, line


class WrongEncodingError(ParsingError):
    """The bytes are not text in the file's encoding."""


@dataclass(frozen=True, kw_only=True)
class Parsing:
    """None leaves the choice to the file's content. A format ignores what does not apply to it."""

    encoding: str = "utf-8"
    separator: str | None = None  # one character, or its name
    quoting: str | None = None  # one of QUOTINGS
    header: bool | None = None  # True: the first row, and no title above it; False: columns are "1", "2", ...
    header_row: int | None = None  # the header's line or sheet row, from 1; all above it is skipped
    data_row: int | None = None  # likewise for the first row of data
    sheet: str | None = None  # or the list of rows in a JSON object
    task: str = "classes"
    named: tuple[str, ...] = ()  # columns that are wanted: a hint for finding the header and the sheet
    label_optional: bool = False  # labels that cannot be read are missing, unless their column is `named`
    prefix: str = ""  # before each argument that a message names, such as "target_"

    def __post_init__(self) -> None:
        spelled = self.spelled
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{spelled('encoding')} {self.encoding!r} is unknown. Try utf-8, cp1252 or utf-16."
            ) from error
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in "\r\n\0\"'\\"):
            raise InputError(
                f"{spelled('separator')} must be one character other than a quote or a backslash, "
                f"or one of comma, semicolon, tab, pipe, none, not {self.separator!r}."
            )
        if self.quoting not in (*QUOTINGS, None):
            raise InputError(
                f"{spelled('quoting')} must be one of {', '.join(QUOTINGS)}, not {self.quoting!r}."
            )
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"{spelled('header_row')} must be 1 or more, not {self.header_row}.")
        if self.data_row is not None and self.data_row <= (self.header_row or 0):
            raise InputError(f"{spelled('data_row')} must be under the header, not {self.data_row}.")
        if self.header_row and self.header is False:
            raise InputError(f"Pass {spelled('header_row')} or {spelled('no_header')}, not both.")

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        return self.separator and _SEPARATORS.get(self.separator, self.separator)

    @property
    def guesses_header(self) -> bool:
        return self.header is None and self.header_row is None

    @property
    def insists_on_header(self) -> bool:
        return bool(self.header or self.header_row)

    def is_named(self, column: str) -> bool:
        return loosely(column) in map(loosely, self.named)

    def spelled(self, argument: str, value: str | None = None) -> str:
        """As a message spells it."""
        return f"`{self.prefix}{argument}`" if value is None else f"`{self.prefix}{argument}={value!r}`"


@dataclass(frozen=True, slots=True)
class File:
    filesystem: AbstractFileSystem
    path: str
    relative_path: str  # from the folder that was named, or from the fixed start of a glob
    size: int | None  # some servers do not say
    parsing: Parsing
    format: str = ""  # its key in the table of formats, once that is known
    dialect: Any = None  # of delimited text, once that is known
    # A part of a large file: bytes of text, or row groups of Parquet.
    start: int = 0
    stop: int | None = None
    member: str = ""  # of a zip archive that has several

    @property
    def whole(self) -> "File":
        return replace(self, start=0, stop=None)

    @property
    def url(self) -> str:
        return self.filesystem.unstrip_protocol(self.path)

    @property
    def name(self) -> str:
        """What messages call the file."""
        return self.url.removeprefix("file://") + (self.member and f" ({self.member})")

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(posixpath.splitext(self._lower_path)[1])

    @property
    def ending(self) -> str:
        """The ending that tells the format: ".csv" for "Posts.CSV.gz"."""
        stem, last = posixpath.splitext(self._lower_path)
        return posixpath.splitext(stem)[1] if last in _COMPRESSIONS else last

    @property
    def can_be_cut(self) -> bool:
        """As text. A web server need not serve byte ranges."""
        codec = codecs.lookup(self.parsing.encoding).name
        return not self._is_on_web and bool(_CUTTABLE_ENCODING.fullmatch(codec))

    @property
    def _is_on_web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    @property
    def _lower_path(self) -> str:
        return (self.path.partition("?")[0] if self._is_on_web else self.path).lower()

    def parsed(self, **changes: Any) -> "File":
        return replace(self, parsing=replace(self.parsing, **changes))

    def members(self) -> list["File"]:
        """doccano zips a file of JSON Lines for each annotator."""
        with suppress(*_DAMAGE), self.filesystem.open(self.path, "rb") as stream:
            names = sorted((own.filename for own in _members(zipfile.ZipFile(stream))), key=_natural_order)
            if len(names) > 1 and all(name.lower().endswith(".jsonl") for name in names):
                return [replace(self, member=name) for name in names]
        return [self]

    @contextmanager
    def open_bytes(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Unpacked. A format that is read out of order asks for a `seekable` stream."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.filesystem.open(self.path, "rb"))
                if self.compression == "zip":
                    stream = stack.enter_context(_member(stream, self))
                elif self.compression:
                    stream = io.BufferedReader(_Unpacking(self, stream, stack))
                if self.compression and seekable:
                    shutil.copyfileobj(stream, copy := stack.enter_context(tempfile.TemporaryFile()))
                    stream = copy
                    stream.seek(0)
                yield stream
        except (TFRError, MemoryError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror or error}.") from error
        except _DAMAGE as error:
            raise self.damaged(error) from error

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Line endings are left as they are, since they may be part of a document."""
        encoding = self.parsing.encoding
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
                raise self.not_text() from error

    def lines(self) -> Iterator[str]:
        with self.open_text() as text:
            line = text.readline(LINE_CHARACTERS)
            if "\0" in line and not self.start:  # UTF-16 without a byte-order mark is also valid UTF-8
                raise self.not_text()
            while line:
                if len(line) == LINE_CHARACTERS:
                    raise document_too_long(self.name)
                yield line
                line = text.readline(LINE_CHARACTERS)

    def line_starts(self, step: int, start: int = 0) -> Iterator[int]:
        """Byte positions about `step` apart, if the file can be cut. Only the bytes near each are read."""
        if not self.can_be_cut:
            return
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

    def not_text(self) -> InputError:
        with self.open_bytes() as stream:
            if stream.read(4) in (ZIP_START, OLD_WORKBOOK_START):
                return InputError(
                    f"{self.name} looks like an Excel or other workbook, or a zip archive. "
                    "Give it the right ending, such as .xlsx."
                )
        return WrongEncodingError(
            f"{self.name} is not {self.parsing.encoding} text.",
            f"Pass its encoding with {self.parsing.spelled('encoding')} (such as cp1252, latin-1 or "
            "utf-16), or save it as UTF-8.",
        )


def document_too_long(where: str) -> InputError:
    return InputError(f"{where}: a document is over {DOCUMENT_BYTES >> 20} MiB. Shorten it or split it.")


def require_modest(unpacked: int, packed: int, name: str, remedy: str = "unpack it first") -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {UNPACKED_BYTES >> 30} GiB, and to over {UNPACKED_RATIO} times its "
            f"size. If you trust it, {remedy}."
        )


class _Unpacking(io.RawIOBase):
    """A compressed stream, which does not declare how far it unpacks."""

    def __init__(self, file: File, packed: IO[bytes], stack: ExitStack) -> None:
        self._file, self._packed, self._count, self._is_measured = file, packed, 0, False
        self._stream = stack.enter_context(self._unpacked(packed))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        length = self._stream.readinto(buffer)
        self._count += length
        if not self._is_measured and self._count > max(SCAN_BYTES, UNPACKED_RATIO * self._packed.tell()):
            self._measure()
        return length

    def _measure(self) -> None:
        """Once it grows as no real text does. Parsing up to the limit would take minutes."""
        file, count, self._is_measured = self._file, 0, True
        with file.filesystem.open(file.path, "rb") as packed, self._unpacked(packed) as stream:
            while block := stream.read(SCAN_BYTES):
                count += len(block)
                require_modest(count, file.size or packed.tell(), file.name)

    def _unpacked(self, packed: IO[bytes]) -> Any:
        if self._file.compression == "zstd":  # fsspec would need one more package for it
            return io.BufferedReader(pa.CompressedInputStream(packed, "zstd"))
        return compr[self._file.compression](packed, mode="rb")


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    return [member for member in members if not _is_clutter(member.filename)] or members


def _member(stream: IO[bytes], file: File) -> IO[bytes]:
    """fsspec would take the first member of a zip archive, and say nothing of the others."""
    try:
        members = _members(archive := zipfile.ZipFile(stream))
        if len(members) != 1 and not file.member:
            raise InputError(f"{file.name} holds {len(members)} files, not one. Unpack it first.")
        require_modest(
            sum(own.file_size for own in members), sum(own.compress_size for own in members), file.name
        )
        return archive.open(file.member or members[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"{file.name} cannot be read ({error}). Unpack it first.") from error


def locate(location: str, parsing: Parsing | None = None) -> list[File]:
    """At least one file, in natural order."""
    (filesystem, path), parsing = resolve(location), parsing or Parsing()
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
        File(filesystem, name, name.removeprefix(root).lstrip("/"), sizes[name], parsing)
        for name in sorted(sizes, key=_natural_order)
    ]


def _search(filesystem: AbstractFileSystem, path: str, location: str) -> tuple[str, list[dict[str, Any]]]:
    if filesystem.exists(path):
        entry = filesystem.info(path)
        if entry["type"] == "directory":
            return path, list(_files_under(filesystem, entry))
        if entry["type"] == "other":
            raise InputError(f"{location} is a pipe or a device. Input is read twice: save it to a file.")
        return posixpath.dirname(path), [entry]
    if (wildcard := re.search(r"[*?\[]", path)) is None:
        raise InputError(f"{location} does not exist.")
    root, matches = posixpath.dirname(path[: wildcard.start()]), filesystem.glob(path, detail=True)
    kept = (match for name, match in matches.items() if not _is_clutter(name.removeprefix(root)))
    return root, [entry for match in kept for entry in _files_under(filesystem, match)]


def _files_under(filesystem: AbstractFileSystem, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`filesystem.find` would leave out a linked folder, and one that it may not read."""
    if entry.get("islink"):  # a listing describes the link, not what it points to
        entry = filesystem.info(entry["name"])
    if entry["type"] == "file":
        yield entry
    elif entry["type"] == "directory":
        for child in filesystem.ls(entry["name"], detail=True):
            is_folder_marker = child["name"].rstrip("/") == entry["name"].rstrip("/")  # object stores
            if not is_folder_marker and not _is_clutter(posixpath.basename(child["name"])):
                yield from _files_under(filesystem, child)


def _is_clutter(path: str) -> bool:
    return any(map(_CLUTTER.fullmatch, path.split("/")))


def _natural_order(path: str) -> tuple[list[int | str], str]:
    """Puts part-2 before part-10."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path


def bytes_at(location: str) -> float:
    """About as many as its files hold once they are unpacked."""
    return sum(map(_unpacked_bytes, locate(location)))


def _unpacked_bytes(file: File) -> float:
    if file.size is None:
        return float("inf")
    return file.size * (COMPRESSION if file.compression or file.ending in PACKED_ENDINGS else 1)
