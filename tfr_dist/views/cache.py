"""What is slow to compute, kept on this machine's disk. It only saves time, so no fault of it stops a run."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dask.utils import parse_bytes

from tfr_dist.errors import InputError

# Raise the number when the same files, recipe and document come to give another vector.
FILE = "embeddings-1.sqlite"
DEFAULT_SIZE = "2GB"
WAIT_SECONDS = 10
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


def _limit() -> int:
    setting = os.environ.get("TFR_CACHE_SIZE") or DEFAULT_SIZE
    try:
        return max(0, parse_bytes(setting))
    except (ValueError, OverflowError) as error:
        raise InputError(f"TFR_CACHE_SIZE must be a size such as 2GB, or 0, not {setting!r}.") from error


@contextmanager
def _connected() -> Iterator[sqlite3.Connection]:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(os.path.expanduser(os.environ.get("TFR_CACHE") or f"{shared}/tfr_dist"))
    folder.mkdir(0o700, parents=True, exist_ok=True)  # vectors tell much about their documents
    try:
        with closing(sqlite3.connect(folder / FILE, WAIT_SECONDS)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            (folder / FILE).unlink()
        raise
