"""Local paths and fsspec URLs, treated alike."""

import glob
import hashlib
import os
import posixpath
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem

from tfr_dist.errors import InputError, ResourceError, redact

# These have real folders, and rename a file in place. Any other is taken for an object store, where
# making a folder may create a bucket.
_WITH_FOLDERS = ("ftp", "sftp", "ssh", "smb", "hdfs", "arrow_hdfs", "webhdfs", "webdav", "dbfs")
# The place is wrong, as against a failing disk or network.
_REFUSALS = (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
# Windows refuses to replace a file that is being read, and to read one that is being replaced.
_BUSY_PAUSES = (0.01, 0.05, 0.25, 1) if sys.platform == "win32" else ()

T = TypeVar("T")


@dataclass(frozen=True)
class Location:
    """Always absolute, since a worker has another working directory."""

    url: str

    @classmethod
    def of(cls, given: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(given, Location):
            return given
        filesystem, path = resolve(os.fspath(given))
        return cls(path if isinstance(filesystem, LocalFileSystem) else os.fspath(given).rstrip("/"))

    def __truediv__(self, name: str) -> "Location":
        child = Location(f"{self.url}/{name}")
        # Where the rest of the URL is then a query, every file of the folder would be the same one.
        if not self.is_local and ("?" in self.url or "#" in self.url) and child.path == self.path:
            raise InputError(f"{self} cannot be a folder, since it has ? or # in it. Choose another name.")
        return child

    def __str__(self) -> str:
        return redact(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def filesystem(self) -> Any:
        # Other processes write here too, so a cached listing would be wrong.
        return resolve(self.url, use_listings_cache=False)[0]

    def exists(self) -> bool:
        return bool(self.filesystem.exists(self.path))

    def names(self) -> list[str]:
        try:
            filesystem, path = self.filesystem, self.path
            paths = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
        except FileNotFoundError:
            return []
        except Exception as error:  # each remote file system has errors of its own
            if self.is_local:
                raise
            raise ResourceError(
                f"Cannot reach {self} ({error}). Check the URL, and this machine's credentials for it."
            ) from error
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def read_bytes(self) -> bytes:
        return bytes(_when_free(self.filesystem.cat_file, self.path))

    def digest(self) -> str:
        with self.filesystem.open(self.path) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def write_bytes(self, content: bytes | memoryview, *, durable: bool = False) -> None:
        """A `durable` file outlasts a power cut too."""
        if not self._has_folders:  # an object appears whole
            with self.refusals():
                self.filesystem.pipe_file(self.path, bytes(content))
            return
        with self.writing() as stream:
            stream.write(content)
            if durable and self.is_local:
                stream.flush()
                os.fsync(stream.fileno())

    def create(self, content: bytes) -> bool:
        """False if the file exists. Of several processes that try at once, one succeeds."""
        with self.refusals():
            # Only some remote file systems heed "x". FTP's overwrites, and Arrow's refuses the mode.
            if not self.is_local and self.exists():
                return False
            self._make_folder()
            mode = "wb" if isinstance(self.filesystem, ArrowFSWrapper) else "xb"
            try:
                with self.filesystem.open(self.path, mode) as stream:
                    stream.write(content)
            except FileExistsError:
                return False
            except OSError:
                # After a failed request to a server, the file that is there may be another process's.
                if self.is_local:
                    self.remove()
                raise
        return True

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """The file appears whole or not at all. An error of the caller's passes through as it is."""
        filesystem, path = self.filesystem, self.path
        # Hidden, so that a reader of the folder never takes it for data.
        partial = posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.partial")
        with self.refusals():
            self._make_folder()
            stream = filesystem.open(partial, "wb")
        try:
            if self.is_local:
                Location(partial).copy_mode(self)
            yield stream
            with self.refusals():
                stream.close()
                if self.is_local:
                    _when_free(os.replace, partial, path)
                elif self._has_folders:
                    filesystem.mv(partial, path)
                else:  # here `mv` would take the names for globs
                    filesystem.cp_file(partial, path)
        finally:
            with suppress(OSError):
                stream.close()
            with suppress(Exception):  # usually it has gone, which each client says in its own way
                filesystem.rm_file(partial)

    def copy_mode(self, other: "Location") -> None:
        """Who may read and write it. Only local files have a mode, and some disks refuse to change one."""
        if self.is_local:
            with suppress(OSError):
                shutil.copymode(other.path, self.path)

    def make_private(self) -> None:
        """Makes it a folder that only its owner can enter. One that is there keeps its mode."""
        if self.is_local:
            with self.refusals():
                os.makedirs(self.path, 0o700, exist_ok=True)

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Turns an error which says that nothing can be written here into a message for the user."""
        try:
            yield
        except _REFUSALS as error:
            raise InputError(f"Cannot write {self}: {error.strerror or error}.") from error

    def remove(self) -> None:
        filesystem, path = self.filesystem, self.path
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local or not glob.has_magic(path):
                filesystem.rm(path, recursive=True)
            elif filesystem.isfile(path):  # `rm` deletes in bulk, but would take "run[1]" to mean "run1"
                filesystem.rm_file(path)
            else:
                for name in filesystem.find(path):
                    filesystem.rm_file(name)
                for folder, _, _ in list(filesystem.walk(path, topdown=False)) if self._has_folders else ():
                    filesystem.rmdir(folder)

    def free_bytes(self) -> int | None:
        """None for a remote store, which does not say."""
        if not self.is_local:
            return None
        path = Path(self.url)
        return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free

    @property
    def path(self) -> str:
        """As `filesystem` names it. Not all of its methods take a URL."""
        return resolve(self.url, use_listings_cache=False)[1]

    @property
    def _has_folders(self) -> bool:
        return self.is_local or self.url.partition("://")[0] in _WITH_FOLDERS

    def _make_folder(self) -> None:
        if self._has_folders:
            _make_folders(self.filesystem, posixpath.dirname(self.path))


def _make_folders(filesystem: Any, folder: str) -> None:
    try:
        filesystem.makedirs(folder, exist_ok=True)
    except OSError:
        raise
    except Exception:  # FTP's client fails when another task has just made the folder, or one above it
        if folder != (parent := posixpath.dirname(folder)) and not filesystem.isdir(folder):
            _make_folders(filesystem, parent)
            with suppress(Exception):  # the write that follows says what is wrong
                filesystem.makedirs(folder, exist_ok=True)


def _when_free(call: Callable[..., T], *paths: str) -> T:
    for pause in _BUSY_PAUSES:
        with suppress(PermissionError):
            return call(*paths)
        time.sleep(pause)
    return call(*paths)


def resolve(location: str, **options: Any) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system, and the absolute path within it."""
    if not location:
        raise InputError("A path is empty. Name a file.")
    if "://" not in location:  # fsspec would read "::" in a local name as a chain of protocols
        return fsspec.filesystem("file"), os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")
    try:
        return fsspec.url_to_fs(location, **options)
    except Exception as error:  # an unknown protocol, a missing package, or the storage client's own error
        raise InputError(f"Cannot open {location}: {error}") from error
