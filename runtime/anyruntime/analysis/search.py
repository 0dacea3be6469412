"""Full-text search of every run. The index is a file of its own, derived from the store."""

import bisect
import json
import re
import sqlite3
import time
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import NamedTuple

import msgspec

from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import dumps
from anyruntime.places import Places
from anyruntime.store import search_index
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import select_runs

VALUE_BYTES = 4 * limits.MIB
"""How much of one input or output is indexed, not counting what the run has already shown."""
TEXT_CHARACTERS = 1_000

_FORMAT = 1
# Removing an entry takes the very words that went in, and those depend on Python's Unicode.
_VERSION = _FORMAT * 1000 + int(unicodedata.unidata_version.partition(".")[0])
_TRANSACTION_SECONDS = 0.1
_SEQS = 2**32
"""An entry's id is run * _SEQS + seq, so the index's own order is the order of the hits."""

_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize='ascii');
CREATE TABLE passages (id INTEGER PRIMARY KEY, text BLOB NOT NULL);
CREATE TABLE seen (
    run INTEGER, name TEXT, chunk INTEGER, seq INTEGER, PRIMARY KEY (run, name, chunk)
) WITHOUT ROWID;
CREATE TABLE unfinished (run INTEGER PRIMARY KEY, settled INTEGER NOT NULL, ending TEXT);
CREATE TABLE newest (no INTEGER NOT NULL, id TEXT);
INSERT INTO newest VALUES (0, NULL);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

_MATCHES = f"""
SELECT id, passages.text FROM words CROSS JOIN passages ON id = words.rowid
WHERE words MATCH ? AND words.rowid BETWEEN ? AND ?
AND (words.rowid / {_SEQS} IN (SELECT value FROM json_each(?))) = ?
ORDER BY words.rowid DESC LIMIT ?
"""


class IndexedRecord(NamedTuple):
    """A record that a search found, with the text around the match."""

    run: RunSummary
    row: Record
    snippet: str


def search(
    store: Store, text: str, *, run_no: int | None = None, limit: int = 200
) -> list[IndexedRecord]:
    """The indexed records that hold every word of `text`: newest first, copies last."""
    if len(text) > TEXT_CHARACTERS:
        raise UsageError(f"a search is at most {TEXT_CHARACTERS:,} characters; shorten it.")
    phrases = [words for term in text.split() if (words := words_in(term))]
    if not phrases:
        return []
    match = " ".join(f'"{" ".join(phrase)}"*' for phrase in phrases)
    ids = (0, 2**63 - 1) if run_no is None else (run_no * _SEQS, (run_no + 1) * _SEQS - 1)
    replays = dumps([no for (no,) in store.execute("SELECT no FROM runs WHERE origin = 'replay'")])
    hits = []
    with _index(store) as index:
        # Asked apart, so that replays cannot use up the limit.
        for are_replays in (False, True):
            for id, packed in index.execute(_MATCHES, (match, *ids, replays, are_replays, limit)):
                no, seq = divmod(id, _SEQS)
                runs, row = select_runs(store, "no = ?", no), Records(store, no).row(seq)
                if runs and row:
                    snippet = snippet_of(zlib.decompress(packed).decode(), phrases)
                    hits.append(IndexedRecord(runs[0], row, snippet))
            if 0 <= limit <= len(hits):
                break
    if run_no is None:
        hits.sort(key=lambda hit: hit.run.is_copy(hit.row))
    return hits[:limit] if limit >= 0 else hits


def catch_up(
    store: Store,
    should_stop: Callable[[], bool] = lambda: False,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> bool:
    """Index what is new, newest run first. `progress` counts runs. False if it was stopped."""
    with _index(store) as index:
        if not _begin(index, should_stop):
            return False
        _note_new_runs(store, index)
        # Where a live run stands now is far enough: it may write faster than we read.
        behind = [
            (records, last.seq)
            for no, ending in index.execute("SELECT run, ending FROM unfinished ORDER BY run DESC")
            if (last := (records := Records(store, no)).last()) and _ending(last) != ending
        ]
        done = 0
        while True:
            deadline = time.monotonic() + _TRANSACTION_SECONDS
            while done < len(behind) and _advance(index, *behind[done], deadline):
                done += 1
                if time.monotonic() > deadline:
                    break
            index.commit()
            progress(done, len(behind))
            if done == len(behind):
                return True
            if not _begin(index, should_stop):
                return False


@contextmanager
def _index(store: Store) -> Iterator[sqlite3.Connection]:
    with search_index.lock(store.places):
        index = _connect(store.places)
        if not _is_usable(index, store):
            index.close()
            search_index.remove(store.places)
            index = _connect(store.places)
            index.executescript(_TABLES)
    try:
        with closing(index):
            index.execute("PRAGMA synchronous = NORMAL")
            yield index
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
            raise
        search_index.forget(store.places)
        raise UsageError(f"the search index was dropped ({error}); search again.") from error


def _connect(places: Places) -> sqlite3.Connection:
    # Not touch(): closing any descriptor of the file would release this process's locks on it.
    index = sqlite3.connect(search_index.path(places), isolation_level=None)
    search_index.path(places).chmod(0o600)
    return index


def _is_usable(index: sqlite3.Connection, store: Store) -> bool:
    """Whether it is whole, of this format, and made from this store and not one moved aside."""
    try:
        if index.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
            return False
        no, id = index.execute("SELECT no, id FROM newest").fetchone()
    except sqlite3.DatabaseError:
        return False
    return not no or bool(select_runs(store, "no = ? AND id = ?", no, id))


def _begin(index: sqlite3.Connection, should_stop: Callable[[], bool]) -> bool:
    """Wait for our turn to write, however long another process keeps indexing."""
    index.execute("PRAGMA busy_timeout = 200")
    while not should_stop():
        try:
            index.execute("BEGIN IMMEDIATE")
            return True
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
    return False


def _note_new_runs(store: Store, index: sqlite3.Connection) -> None:
    newest = index.execute("SELECT no FROM newest").fetchone()
    new = store.execute("SELECT no, id FROM runs WHERE no > ? ORDER BY no", newest).fetchall()
    if new:
        index.executemany("INSERT INTO unfinished VALUES (?, 0, NULL)", (run[:1] for run in new))
        index.execute("UPDATE newest SET no = ?, id = ?", new[-1])


def _ending(last: Record) -> str:
    return f"{last.seq} {zlib.crc32(last.envelope_json.encode())}"


def _advance(index: sqlite3.Connection, records: Records, goal: int, deadline: float) -> bool:
    """Index more of one run, and say whether it reached `goal`."""
    no = records.run_no
    state = index.execute("SELECT settled FROM unfinished WHERE run = ?", (no,)).fetchone()
    if state is None:
        return True
    # Closing records are entered too, but never as settled: a resume replaces them.
    settled, lasting, last = state[0], records.last_before_closing(), None
    _remove_after(index, no, settled)
    for last in records.rows(after=settled):
        _enter(index, records, last)
        if lasting and last.seq <= lasting.seq:
            settled = last.seq
            if time.monotonic() > deadline:
                break
    ending = last and _ending(last)
    index.execute("REPLACE INTO unfinished VALUES (?, ?, ?)", (no, settled, ending))
    if last and last.kind == "cell" and last.status in ("ok", "error"):
        index.execute("DELETE FROM unfinished WHERE run = ?", (no,))
    return last is None or last.kind == "cell" or last.seq >= goal


def _remove_after(index: sqlite3.Connection, no: int, seq: int) -> None:
    stale = index.execute(
        "DELETE FROM passages WHERE id > ? AND id < ? RETURNING id, text",
        (no * _SEQS + seq, (no + 1) * _SEQS),
    ).fetchall()
    for id, packed in stale:
        words = " ".join(words_in(zlib.decompress(packed).decode()))
        index.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (id, words))
    if stale:
        index.execute("DELETE FROM seen WHERE run = ? AND seq > ?", (no, seq))


def _enter(index: sqlite3.Connection, records: Records, row: Record) -> None:
    action = row.meta.action or row.name
    parts = [row.name, action if action != row.name else ""]
    for text, packed in ((row.input_json, row.input_chunks), (row.output_json, row.output_chunks)):
        if packed:
            parts += map(unescaped, _unseen(index, records, row, packed))
        elif text not in (None, "null", "{}"):
            parts.append(unescaped(text or ""))
    for note in (row.error, row.approval):
        parts.append(unescaped(dumps(note)) if note else "")
    passage, id = " ".join(filter(None, parts)), records.run_no * _SEQS + row.seq
    index.execute("INSERT INTO passages VALUES (?, ?)", (id, zlib.compress(passage.encode(), 1)))
    words = " ".join(words_in(passage))
    index.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (id, words))


def _unseen(
    index: sqlite3.Connection, records: Records, row: Record, packed: bytes
) -> Iterator[str]:
    """The stretches of a large value that no earlier record of this run and name has held."""

    def pieces() -> Iterator[bytes]:
        room = VALUE_BYTES
        for chunk in msgspec.msgpack.decode(packed)[1]:
            # Every write is worth finding, even one that repeats another.
            mark = (records.run_no, row.name, chunk, row.seq)
            is_new = index.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", mark).rowcount
            stored = (is_new or row.is_write) and records.store.execute(
                "SELECT data FROM chunks WHERE id = ?", (chunk,)
            ).fetchone()
            yield (piece := zlib.decompress(stored[0]) if stored else b"")
            if (room := room - len(piece)) <= 0:
                return

    for is_text, stretch in groupby(pieces(), bool):
        if is_text:
            yield b"".join(stretch).decode(errors="ignore")


_SNIPPET_BEFORE = 16
_SNIPPET_CHARACTERS = 160
_BLOCK = 4096

# Thai, Lao, kana, Han, Hangul and pictographs: no spaces part them, so each is a word.
_UNSPACED = (
    "\u0e01-\u0eff\u2600-\u27bf\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U0001f300-\U0001faff\U00020000-\U0003ffff"
)
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+|[{_UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKED = str.maketrans("øłđ\u0131", "oldi")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def unescaped(fragment: str) -> str:
    """Readable text from any stretch of JSON. A response body is often JSON in a JSON string."""
    for _ in range(2 if '\\":' in fragment else 1):
        fragment = _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), fragment)
    return fragment.encode(errors="replace").decode()


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_STROKED)


def words_in(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    return _WORD.findall(_folded(text))


def snippet_of(text: str, phrases: list[list[str]]) -> str:
    """Around the phrases if they stand together, or else around the first."""
    together = [word for phrase in phrases for word in phrase]
    at = _position(text, together) or _position(text, phrases[0])
    start = max(0, at - _SNIPPET_BEFORE)
    end = start + _SNIPPET_CHARACTERS
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _position(text: str, phrase: list[str]) -> int:
    boundary = "(?<![a-z0-9])" if phrase[0].isascii() else ""
    pattern = re.compile(boundary + r"[\W_]{0,20}".join(map(re.escape, phrase)))
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK + _SNIPPET_CHARACTERS]
        if match := pattern.search(_folded(block)):
            return start + _unfolded_offset(block, match.start())
    return 0


def _unfolded_offset(text: str, offset: int) -> int:
    return bisect.bisect_left(range(len(text)), offset, key=lambda n: len(_folded(text[:n])))
