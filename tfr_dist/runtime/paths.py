"""Local paths and fsspec URLs, treated alike."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tfr_dist.errors import InputError, ResourceError, redact


@dataclass(frozen=True)
class Location:
    """Always absolute, since a worker has another working directory."""

    url: str

    @classmethod
    def of(cls, given: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(given, Location):
            return given
        try:
            filesystem, path = fsspec.core.url_to_fs(os.fspath(given))
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {given}: {error}") from error
        return cls(path if isinstance(filesystem, LocalFileSystem) else os.fspath(given).rstrip("/"))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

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
        return fsspec.core.url_to_fs(self.url, use_listings_cache=False)[0]

    def exists(self) -> bool:
        return bool(self.filesystem.exists(self.url))

    def names(self) -> list[str]:
        try:
            paths = self.filesystem.ls(self.url, detail=False) if self.filesystem.isdir(self.url) else []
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
        return bytes(self.filesystem.cat_file(self.url))

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)

    def create(self, content: bytes) -> bool:
        """False if the file exists. Of several processes that try at once, one succeeds."""
        if self.is_local:
            try:
                Path(self.url).parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                raise InputError(f"Cannot write {self}: {error.strerror}.") from error
        try:
            with self.filesystem.open(self.url, "xb") as stream:
                stream.write(content)
        except FileExistsError:
            return False
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Cannot write {self}: {error.strerror or error}.") from error
        except OSError:
            # After a failed request to a server, the file that is there may be another process's.
            if self.is_local:
                self.remove()
            raise
        return True

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """The file appears whole or not at all."""
        filesystem = self.filesystem
        partial = f"{self.url}.{uuid.uuid4().hex}.partial"
        try:
            if self.is_local:
                Path(self.url).parent.mkdir(parents=True, exist_ok=True)
            with filesystem.open(partial, "wb") as stream:
                yield stream
            if self.is_local:
                os.replace(partial, self.url)
            else:
                filesystem.mv(partial, self.url)
        except (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot write {self}: {error.strerror or error}.") from error
        finally:
            with suppress(OSError):
                filesystem.rm_file(partial)

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self.filesystem.rm(self.url, recursive=True)

    def free_bytes(self) -> int | None:
        """None for a remote store, which does not say."""
        if not self.is_local:
            return None
        path = Path(self.url)
        return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def resolve(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system, and the absolute path within it."""
    if not location:
        raise InputError("A path is empty. Name a file.")
    if "://" not in location:  # fsspec would read "::" in a local name as a chain of protocols
        return fsspec.filesystem("file"), os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")
    try:
        return fsspec.url_to_fs(location)
    except Exception as error:  # an unknown protocol, a missing package, or the storage client's own error
        raise InputError(f"{location} cannot be opened: {error}") from error
