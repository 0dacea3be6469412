"""The one SQLite store. A Store is one connection: each thread opens its own."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from anyruntime.model.errors import UsageError
from anyruntime.model.values import dumps, loads
from anyruntime.places import Places, private_folder
from anyruntime.posix import FileLock
from anyruntime.store import schema
from anyruntime.store.blobs import Blobs

BUSY_SECONDS = 20.0


class Store:
    """One connection to the store, for one thread."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.blobs = Blobs(places.blobs)
        private_folder(places.data)
        try:
            self.connection = sqlite3.connect(
                places.store, timeout=BUSY_SECONDS, isolation_level=None
            )
            self.execute = self.connection.execute
            self._upgrade()
            self.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.DatabaseError as error:
            raise UsageError(
                f"cannot open the store {places.store}: {error}. If it is damaged, move it "
                "aside or restore a copy; ANYCONSOLE_HOME selects another folder."
            ) from error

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
        if durable:
            self.execute("PRAGMA synchronous = FULL")
        try:
            # IMMEDIATE waits for the write lock; a deferred upgrade would fail at once.
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        finally:
            self.connection.rollback()
            if durable:
                self.execute("PRAGMA synchronous = NORMAL")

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
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
