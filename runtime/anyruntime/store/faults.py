"""Telling a person why the store failed, and what mends it."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anyruntime.model.errors import StoreFault

# SQLite reports a want of room for its side files as a plain I/O error.
_NO_ROOM_BYTES = 256 * 1024


@contextmanager
def explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise explained(error, folder) from error


def explained(error: sqlite3.Error | OSError, folder: Path) -> StoreFault:
    """`folder` is the one that holds the store."""
    code, number = getattr(error, "sqlite_errorcode", 0) & 0xFF, getattr(error, "errno", None)
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return StoreFault(
            f"cannot open the store in {folder}: it is damaged ({error}). Restore a copy, or move "
            "it aside; ANYCONSOLE_HOME selects another folder."
        )
    if code == sqlite3.SQLITE_BUSY:
        fix = "End the process that holds its lock."
    elif code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT) or _is_full(folder):
        return StoreFault(f"the disk that holds {folder} is full ({error}). Free some space.")
    else:
        fix = "Check that its disk is not read-only, and that you own and may write its files."
    return StoreFault(f"the store in {folder} cannot be written ({error}). {fix}")


def _is_full(folder: Path) -> bool:
    for place in (folder, *folder.parents):
        with suppress(OSError):
            return shutil.disk_usage(place).free < _NO_ROOM_BYTES
    return False
