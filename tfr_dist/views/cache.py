"""What is slow to compute, kept on this machine. It only saves time, so no fault of it stops a run.

Vectors tell much about their documents, so they stay in this process unless the user names a folder.
"""

import os
import sqlite3
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock

from dask.utils import parse_bytes

from tfr_dist.errors import InputError, TFRWarning

# Raise the number when the same files, recipe and document come to give another vector.
FILE = "embeddings-1.sqlite"
DEFAULT_SIZE = "2GB"
WAIT_SECONDS = 10
# Twice as many as the default encoder reads by default. They take some 70 MB.
MOST_HELD_VECTORS = 40_000
# A kill cannot break the file. A power cut can, which the checksums show.
SCHEMA = """
PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (key TEXT UNIQUE, checksum INTEGER, value BLOB);
"""
USED = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
DROP_OLDEST = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY rowid LIMIT 16)"

_held: OrderedDict[str, bytes] = OrderedDict()
_holding = Lock()
_stalled: set[Path] = set()  # folders that this process no longer waits for


def recall_vectors(keys: Iterable[str]) -> dict[str, bytes]:
    if _takes_vectors():
        return recall(keys)
    with _holding:
        return {key: _held[key] for key in keys if key in _held}


def keep_vectors(vectors: Mapping[str, bytes]) -> None:
    if _takes_vectors():
        keep(vectors)
    if not _takes_vectors() and _limit():
        with _holding:
            for key, vector in vectors.items():
                _held[key] = vector
                _held.move_to_end(key)
            while len(_held) > MOST_HELD_VECTORS:
                _held.popitem(last=False)


def recall(keys: Iterable[str]) -> dict[str, bytes]:
    found = {}
    if _limit():
        with suppress(OSError, sqlite3.Error), _connected() as database:
            for key in keys:
                row = database.execute("SELECT checksum, value FROM entries WHERE key = ?", [key]).fetchone()
                if row and isinstance(row[1], bytes) and row[0] == _checksum(key, row[1]):
                    found[key] = row[1]
    return found


def keep(values: Mapping[str, bytes]) -> None:
    limit = _limit()
    if rows := [(key, _checksum(key, value), value) for key, value in values.items() if len(value) < limit]:
        with suppress(OSError, OverflowError, sqlite3.Error), _connected() as database, database:
            database.executescript(SCHEMA)
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
            while database.execute(USED).fetchone()[0] > limit and database.execute(DROP_OLDEST).rowcount:
                pass


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    if (value := recall([key]).get(key)) is None:
        keep({key: (value := make())})
    return value


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


def _takes_vectors() -> bool:
    return bool(os.environ.get("TFR_CACHE")) and _folder() not in _stalled


def _folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(os.environ.get("TFR_CACHE") or f"{shared}/tfr_dist"))


def _limit() -> int:
    setting = os.environ.get("TFR_CACHE_SIZE") or DEFAULT_SIZE
    try:
        return max(0, parse_bytes(setting))
    except (ValueError, OverflowError) as error:
        raise InputError(f"TFR_CACHE_SIZE must be a size such as 2GB, or 0, not {setting!r}.") from error


@contextmanager
def _connected() -> Iterator[sqlite3.Connection]:
    if (folder := _folder()) in _stalled:
        raise TimeoutError
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / FILE, WAIT_SECONDS)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        fault = getattr(error, "sqlite_errorname", "")
        if fault.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            (folder / FILE).unlink()
        elif fault.startswith("SQLITE_BUSY") and folder not in _stalled:
            from distributed import warn  # from a worker, it reaches the driver

            _stalled.add(folder)
            warn(
                f"The cache in {folder} stayed locked for {WAIT_SECONDS} seconds, so this process goes on "
                "without it. Point TFR_CACHE at each machine's own disk.",
                TFRWarning,
            )
        raise
