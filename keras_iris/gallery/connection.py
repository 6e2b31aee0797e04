"""SQLite connections to a gallery file."""

import os
import sqlite3
import time
from pathlib import Path, PurePath
from urllib.parse import quote

TIMEOUT_SECONDS = 60  # for another connection's write lock
COARSE_RESOLUTION_SECONDS = 2  # of file timestamps in whole seconds, as on FAT
FINE_RESOLUTION_SECONDS = 0.05  # of other file timestamps: several ticks of the kernel's clock

_PRAGMAS = (
    "secure_delete = ON",  # Deleted templates are overwritten,
    "temp_store = MEMORY",  # and no template reaches a temporary file.
    "synchronous = EXTRA",  # It also syncs the directory.
    "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "page_size = 32768",
)

type FileVersion = tuple[int, int, int]


def build_uri(path: PurePath) -> str:
    """Return the SQLite URI that opens `path` without creating it.

    Separators are percent-encoded too, because SQLite rejects the host of a UNC path as a URI authority.

    Args:
        path: the database file.

    Returns:
        A `file:` URI in read-write mode.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?mode=rw"


def open_connection(path: Path) -> sqlite3.Connection:
    """Open an existing database in autocommit mode.

    Args:
        path: the database file.

    Returns:
        A connection that denies triggers and views: they are executable, and a gallery has none.

    Raises:
        sqlite3.Error: the file cannot be opened, or is not a database.
    """
    connection = sqlite3.connect(build_uri(path), timeout=TIMEOUT_SECONDS, isolation_level=None, uri=True)
    try:
        connection.set_authorizer(_reject_triggers_and_views)
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except BaseException:
        connection.close()
        raise
    return connection


def _reject_triggers_and_views(
    _action: int, _first: str | None, _second: str | None, _database: str | None, trigger_or_view: str | None
) -> int:
    return sqlite3.SQLITE_DENY if trigger_or_view else sqlite3.SQLITE_OK


def read_file_version(path: Path, connection: sqlite3.Connection) -> FileVersion | None:
    """Return a value that any later write to the database changes.

    SQLite's own change counter is not such a value: restoring a backup rewinds it.

    Args:
        path: the database file.
        connection: a connection that holds a lock on it.

    Returns:
        The file's size and timestamps, or None if a write could leave them unchanged: the last write is within the
        timestamp resolution, or writes go to a write-ahead log.
    """
    status = path.stat()
    resolution = FINE_RESOLUTION_SECONDS if status.st_mtime_ns % 10**9 else COARSE_RESOLUTION_SECONDS
    is_recent = time.time() - max(status.st_mtime, status.st_ctime) < resolution
    if is_recent or connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
