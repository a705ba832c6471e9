"""From what the user typed to the files it stands for."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from fsspec import AbstractFileSystem

from tfr_dist.data.files.file import File
from tfr_dist.errors import InputError, TFRError
from tfr_dist.runtime.paths import resolve

# What operating systems, editors and job runners leave beside the data.
_CLUTTER = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|_success|_temporary|_(common_|spark_)?metadata"
    r"|_(started|committed)_.*|(readme|licen[cs]e)(\.(md|txt|rst))?",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")

_Entry = dict[str, Any]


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
