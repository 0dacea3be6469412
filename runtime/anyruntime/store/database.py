"""The one SQLite store. A Store is one connection: each thread opens its own."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from anyruntime.model.errors import StoreLost, UsageError
from anyruntime.model.values import dumps, loads
from anyruntime.places import Places, private_folder
from anyruntime.posix.files import sync_file
from anyruntime.posix.locks import FileLock
from anyruntime.store import schema
from anyruntime.store.blobs import BlobStore
from anyruntime.store.faults import explained, explaining
from anyruntime.suspension import new_guard

BUSY_SECONDS = 20.0


class Store:
    """One connection to the store, for one thread."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.blobs = BlobStore(places.blobs)
        self._guard = new_guard()
        self._log_name = f"{places.store}-wal"
        self._log: int | None = None
        self._files = (str(places.store), self._log_name)
        if sqlite3.sqlite_version_info < (3, 35):
            raise UsageError(
                f"anyconsole needs SQLite 3.35 or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a newer one, such as `uv python install` gives."
            )
        private_folder(places.data)
        with explaining(places.data), self._guard:
            self.connection = sqlite3.connect(
                places.store, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._upgrade()
            self.execute("PRAGMA synchronous = NORMAL")
            # On macOS a plain sync stops at the drive's own cache.
            self.execute("PRAGMA fullfsync = ON")
            # The first read makes the log, which an upgrade may just have switched on.
            self.data_version()
            self._opened = self._identities()

    def execute(self, sql: str, parameters: Any = ()) -> sqlite3.Cursor:
        with self._guard:
            return self.connection.execute(sql, parameters)

    def _identities(self) -> dict[str, int]:
        """The store's file and its log, by the number that the file system gives each."""
        found = {}
        for name in self._files:
            with suppress(FileNotFoundError, NotADirectoryError):
                found[name] = os.stat(name).st_ino
        return found

    def check_in_place(self) -> None:
        """SQLite goes on writing to a file that was deleted, where nobody will find the record."""
        if not self._opened.items() <= self._identities().items():
            raise StoreLost(
                f"{self.places.store} was deleted or replaced during the run, whose record is lost."
            )

    def _upgrade(self) -> None:
        if self._version() == schema.VERSION:
            return
        # Switching to WAL does not wait for other connections, so first-comers take turns.
        with FileLock(self.places.locks / "schema"):
            if self._version() < schema.VERSION:
                self.places.store.chmod(0o600)
                schema.migrate(self.connection)

    def _version(self) -> int:
        version: int = self.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.VERSION:
            self.close()
            raise UsageError(
                f"{self.places.store} was written by a newer anyconsole (store format {version}; "
                f"this one reads up to {schema.VERSION}). Upgrade anyconsole to open it."
            )
        return version

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Commit on leaving; with `durable`, through to the disk. Joins an open transaction."""
        if self.connection.in_transaction:
            assert not durable, "a durable commit cannot be part of another"
            yield
            return
        with self._guard:
            try:
                # IMMEDIATE waits for the write lock; a deferred upgrade would fail at once.
                self.execute("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")
            finally:
                self.connection.rollback()
        if durable:
            self.check_in_place()
            self._sync_log()

    def _sync_log(self) -> None:
        """Do what `synchronous = FULL` adds to a commit, but with the write lock released.

        SQLite holds no lock on its log, so closing a descriptor of it releases none.
        """
        if self._log_name not in self._opened:
            return  # Without a log, SQLite syncs every commit itself.
        with explaining(self.places.data):
            if self._log is None:
                self._log = os.open(self._log_name, os.O_RDWR)
            sync_file(self._log, data_only=True)

    def wait_at_most(self, seconds: float) -> None:
        """For another connection's lock."""
        self.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")

    def data_version(self) -> int:
        """Changes whenever another connection commits."""
        version: int = self.execute("PRAGMA data_version").fetchone()[0]
        return version

    def setting(self, key: str) -> Any:
        row = self.execute("SELECT value FROM settings WHERE key = ?", (key,)).fetchone()
        return loads(row[0]) if row else None

    def remember(self, key: str, value: Any) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, dumps(value)))

    def forget(self, key: str) -> bool:
        return self.execute("DELETE FROM settings WHERE key = ?", (key,)).rowcount > 0

    def settings_under(self, prefix: str) -> list[str]:
        """What follows `prefix` in each key that starts with it."""
        rows = self.execute("SELECT key FROM settings WHERE instr(key, ?) = 1", (prefix,))
        return [key.removeprefix(prefix) for (key,) in rows]

    def close(self) -> None:
        with self._guard:
            self.connection.close()
        if self._log is not None:
            os.close(self._log)
            self._log = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def check_health(places: Places) -> int:
    """The number of runs in a sound store. Raises UsageError for any other."""
    try:
        with Store(places) as store:
            with store.transaction():
                runs: int = store.execute("SELECT count(*) FROM runs").fetchone()[0]
                # Taking the lock proves nothing: a read-only store grants it too.
                store.execute(f"PRAGMA user_version = {schema.VERSION}")
            (verdict,) = store.execute("PRAGMA quick_check(1)").fetchone()
        for folder in (places.blobs, places.locks):
            tempfile.TemporaryFile(dir=private_folder(folder)).close()
    except (sqlite3.OperationalError, OSError) as error:
        raise explained(error, places.data) from error
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise UsageError(
            f"{places.store} is damaged ({' '.join(verdict.split())}). Restore a copy, or save "
            "what `trace export` can still read and move it aside."
        )
    return runs
