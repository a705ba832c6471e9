"""From a local path or a URL to the file system that serves it."""

import os

import fsspec

from tfr_dist.errors import InputError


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
