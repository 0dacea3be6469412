"""The contents of files, each kept once for all runs, in `history.db` beside the store.

It is a file of its own so that copying a workspace makes no run wait for the store. Contents are
cut into pieces, so that the versions of a growing file share all but their ends.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from anyruntime.model.errors import EffectError
from anyruntime.places import Places, private_folder
from anyruntime.posix.locks import FileLock
from anyruntime.store.faults import explaining
from anyruntime.suspension import new_guard

_PIECE_BYTES = 32 * 1024
_HASH_BYTES = 32
_BUSY_SECONDS = 600
_COMMIT_BYTES = 32 << 20
# A content of one piece, with no key taken out, is that piece, and needs no row in `contents`.
_TABLES = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 4194304;
PRAGMA cache_size = -49152;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
CREATE TABLE IF NOT EXISTS pieces (hash BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS contents (
    digest BLOB PRIMARY KEY, pieces BLOB NOT NULL, lacks_keys INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS in_use (
    run INTEGER, digest BLOB, is_snapshot INTEGER, PRIMARY KEY (run, digest, is_snapshot)
) WITHOUT ROWID;
"""


class Contents:
    """Contents by their SHA-256. One connection, for one thread at a time, opened at first use.

    A run relies on contents before any table of the store names them. So whatever it puts or finds
    while `writing` is noted as in its use, and no sweep takes that while the run lives."""

    def __init__(self, places: Places, run_no: int | None = None) -> None:
        self._places, self._run_no = places, run_no
        self.path = places.data / "history.db"
        self._uncommitted = 0
        self._guard = new_guard()

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        private_folder(self._places.data)
        # Switching to WAL does not wait for other connections, so first-comers take turns.
        with FileLock(self._places.locks / "history"), explaining(self._places.data):
            connection = sqlite3.connect(
                self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.path.chmod(0o600)
            connection.executescript(_TABLES)
        return connection

    def _execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except sqlite3.Error:
            with explaining(self._places.data):
                raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Have all that is put inside on disk by the end. No sweep can run meanwhile."""
        if self._connection.in_transaction:
            yield
            return
        with self._guard:
            self._execute("BEGIN IMMEDIATE")
            try:
                yield
                self._execute("COMMIT")
            finally:
                self._connection.rollback()

    def has(self, digest: str) -> bool:
        if is_kept := bool(digest) and self._hashes(digest) is not None:
            self.use(digest)
        return is_kept

    def use(self, digest: str, *, is_snapshot: bool = False) -> None:
        """A snapshot stands for all the contents that it names."""
        if self._run_no is not None and self._connection.in_transaction:
            insert = "INSERT OR IGNORE INTO in_use VALUES (?, ?, ?)"
            self._execute(insert, self._run_no, bytes.fromhex(digest), is_snapshot)

    def in_use_by(self, live_runs: list[int]) -> list[tuple[str, bool]]:
        """Each digest, and whether it is a snapshot's. What other runs used is forgotten."""
        query = "DELETE FROM in_use WHERE run NOT IN (SELECT value FROM json_each(?))"
        self._execute(query, str(live_runs))
        rows = self._execute("SELECT DISTINCT digest, is_snapshot FROM in_use")
        return [(digest.hex(), bool(is_snapshot)) for digest, is_snapshot in rows]

    def lacks_keys(self, digest: str) -> bool:
        """Whether the content is kept with stand-ins in place of its keys."""
        query = "SELECT 1 FROM contents WHERE digest = ? AND lacks_keys"
        return self._execute(query, bytes.fromhex(digest)).fetchone() is not None

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with self.writing():
            self.name(digest, self.put_pieces([data]))
        return digest

    def put_pieces(self, stream: Iterable[bytes]) -> bytes:
        """Store bytes while `writing`. Returns the list of their pieces, to be given to `name`."""
        hashes = []
        for piece in _cut(stream):
            hashes.append(hashlib.sha256(piece).digest())
            added = self._execute("INSERT OR IGNORE INTO pieces VALUES (?, ?)", hashes[-1], piece)
            self._uncommitted += len(piece) * added.rowcount
            if self._uncommitted > _COMMIT_BYTES:
                for unnamed in hashes:
                    self.use(unnamed.hex())
                self._execute("COMMIT")
                self._execute("BEGIN IMMEDIATE")
                self._uncommitted = 0
        return b"".join(hashes)

    def name(self, digest: str, pieces: bytes) -> None:
        """Keep pieces as the content `digest`. Where they hash otherwise, see `name_covered`."""
        self.use(digest)
        if pieces.hex() != digest:
            insert = "INSERT OR REPLACE INTO contents VALUES (?, ?, 0)"
            self._execute(insert, bytes.fromhex(digest), pieces)

    def name_covered(self, digest: str, pieces: bytes) -> None:
        """Keep pieces as the content `digest` with stand-ins in place of its keys."""
        self.use(digest)
        insert = "INSERT OR REPLACE INTO contents VALUES (?, ?, 1)"
        self._execute(insert, bytes.fromhex(digest), pieces)

    def pieces(self, digest: str) -> Iterator[bytes]:
        gone = EffectError("blob_missing", "its earlier content is gone from the store, or damaged")
        if (hashes := self._hashes(digest)) is None:
            raise gone
        for wanted in hashes:
            row = self._execute("SELECT data FROM pieces WHERE hash = ?", wanted).fetchone()
            if row is None or hashlib.sha256(row[0]).digest() != wanted:
                raise gone
            yield row[0]

    def read(self, digest: str) -> bytes:
        return b"".join(self.pieces(digest))

    def _hashes(self, digest: str) -> list[bytes] | None:
        query = "SELECT pieces FROM contents WHERE digest = ?1 UNION ALL "
        query += "SELECT hash FROM pieces WHERE hash = ?1"
        row = self._execute(query, bytes.fromhex(digest)).fetchone()
        if row is None:
            return None
        return [row[0][at : at + _HASH_BYTES] for at in range(0, len(row[0]), _HASH_BYTES)]

    def keep_only(self, digests: set[str]) -> None:
        """Delete every other content, while `writing`."""
        self._execute("PRAGMA secure_delete = ON")
        wanted = {piece for digest in digests for piece in self._hashes(digest) or ()}
        for (digest,) in self._execute("SELECT digest FROM contents").fetchall():
            if digest.hex() not in digests:
                self._execute("DELETE FROM contents WHERE digest = ?", digest)
        for (piece,) in self._execute("SELECT hash FROM pieces").fetchall():
            if piece not in wanted:
                self._execute("DELETE FROM pieces WHERE hash = ?", piece)

    def shrink(self) -> None:
        """Give back the room of what was deleted, though other connections are open."""
        self._execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if connection := vars(self).pop("_connection", None):
            connection.close()


def _cut(stream: Iterable[bytes]) -> Iterator[bytes]:
    """Pieces of one size, and then the rest, which may be empty."""
    rest = b""
    for part in stream:
        data = rest + part
        whole = len(data) - len(data) % _PIECE_BYTES
        yield from (data[at : at + _PIECE_BYTES] for at in range(0, whole, _PIECE_BYTES))
        rest = data[whole:]
    yield rest
