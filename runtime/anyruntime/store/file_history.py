"""The tables of the file history: what each call changed, and each run's latest snapshot.

They stand apart from the records, so that no program, query or export is shown a file's past. Names
need not be UTF-8, and so the JSON here is the standard library's, which can spell any.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from anyruntime.model.errors import EffectError
from anyruntime.model.file_changes import ChangedFile, FileChange, FileState, listed
from anyruntime.store.contents import Contents
from anyruntime.store.database import Store

Stamp = tuple[int, ...]
"""What `stat` says of an entry that any change would alter. Empty if it cannot be relied on."""


@dataclass
class FolderListing:
    """The entries of one folder at one scan. The three lists go together."""

    stamp: Stamp
    names: list[str]
    stamps: list[Stamp]
    states: list[FileState]
    saved_as: str = ""

    def __post_init__(self) -> None:
        self.entries = dict(zip(self.names, self.states, strict=True))
        self.folders = [name for name, it in self.entries.items() if it.is_folder and not it.gap]


Snapshot = dict[str, FolderListing]
"""A workspace at one scan, by the absolute path of each folder that was looked into."""


class CallChanges(NamedTuple):
    """What one call changed."""

    seq: int
    """Its record. Changes that have none, as in a call that was cut off, have minus the seq of the
    record that they come before."""
    workspace: str
    changes: list[FileChange]
    is_doubtful: bool = False
    """It may hold a person's changes too, made while the run waited or after it had died."""


class UnfinishedCall(NamedTuple):
    """What the files were before the calls that a run has begun, and not finished."""

    seq: int
    """The number of the run's next record."""
    is_scanning: bool
    """One of them may change anything, so the run's snapshot is from before it."""
    states: dict[str, FileState | None]
    unkept: Sequence[str] = ()
    """In a run that keeps no history, the paths of its latest write, which may have left drafts."""


def encode_changes(changes: Sequence[FileChange]) -> str:
    return json.dumps(changes, separators=(",", ":"))


def decode_changes(text: str | bytes) -> list[FileChange]:
    return [FileChange(path, _state(a), _state(b), refs) for path, a, b, refs in json.loads(text)]


def _state(fields: list[Any] | None) -> FileState | None:
    return FileState(*fields) if fields else None


def keep_changes(store: Store, run_no: int, call: CallChanges, *, only_reads: bool = False) -> None:
    """`only_reads`: the call is known to send nothing, so with no change it was a look."""
    unchanged = "looked" if only_reads else "ran"
    section = "files" if listed(call.workspace, call.changes) else unchanged
    row = (
        run_no,
        call.seq,
        section,
        call.is_doubtful,
        call.workspace,
        encode_changes(call.changes),
    )
    store.execute("INSERT OR REPLACE INTO changed_files VALUES (?, ?, ?, ?, ?, ?)", row)


def changes_by_call(store: Store, run_no: int, seq: int | None = None) -> list[CallChanges]:
    """Those of a run, oldest first, or just those of its call at `seq`."""
    rows = store.execute(
        "SELECT seq, workspace, changes, is_doubtful FROM changed_files "
        f"WHERE run = ?1 AND {'?2 IS NULL' if seq is None else 'seq = ?2'} ORDER BY abs(seq), seq",
        (run_no, seq),
    )
    return [
        CallChanges(seq, at, decode_changes(text), bool(doubt)) for seq, at, text, doubt in rows
    ]


def files_of(store: Store, run_no: int, seq: int) -> list[ChangedFile]:
    calls = changes_by_call(store, run_no, seq)
    return [file for call in calls for file in listed(call.workspace, call.changes)]


def note_run(
    store: Store,
    run_no: int,
    workspace: str,
    snapshot: str | None,
    unfinished: UnfinishedCall | None,
) -> None:
    """Save where a run's history stands."""
    store.execute(
        "INSERT INTO file_histories VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run) "
        "DO UPDATE SET snapshot = coalesce(?3, snapshot), unfinished = ?4",
        (run_no, workspace, snapshot, unfinished and json.dumps(unfinished)),
    )


def unfinished_calls(store: Store, run_no: int) -> tuple[str, str | None, UnfinishedCall] | None:
    """The workspace, the snapshot and the earlier states of a run that has unfinished calls."""
    query = "SELECT workspace, snapshot, unfinished FROM file_histories "
    row = store.execute(f"{query} WHERE run = ? AND unfinished NOT NULL", (run_no,)).fetchone()
    if row is None:
        return None
    seq, is_scanning, states, *unkept = json.loads(row[2])
    decoded = {path: _state(fields) for path, fields in states.items()}
    return row[0], row[1], UnfinishedCall(seq, is_scanning, decoded, *unkept)


def latest_snapshot(store: Store, workspace: str) -> str | None:
    query = "SELECT snapshot FROM file_histories WHERE workspace = ? AND snapshot NOT NULL"
    row = store.execute(f"{query} ORDER BY run DESC", (workspace,)).fetchone()
    return row[0] if row else None


def save_snapshot(contents: Contents, snapshot: Snapshot) -> str:
    """Each folder is a content of its own, so that only those that changed are written."""
    with contents.writing():
        saved = {path: each.saved_as or _save(contents, each) for path, each in snapshot.items()}
        digest = contents.put(json.dumps(saved).encode())
    for path, listing in snapshot.items():
        listing.saved_as = saved[path]
    return digest


def _save(contents: Contents, listing: FolderListing) -> str:
    fields = (listing.stamp, listing.names, listing.stamps, listing.states)
    return contents.put(json.dumps(fields, separators=(",", ":")).encode())


def load_snapshot(contents: Contents, digest: str) -> Snapshot:
    """Raises EffectError if it is gone."""
    snapshot = {}
    for path, saved_as in json.loads(contents.read(digest)).items():
        stamp, names, stamps, states = json.loads(contents.read(saved_as))
        typed = list(map(tuple, stamps)), list(map(FileState._make, states))
        snapshot[path] = FolderListing(tuple(stamp), names, *typed, saved_as)
    return snapshot


def sweep_contents(store: Store) -> None:
    """Delete the contents that no remaining run needs."""
    with closing(Contents(store.places)) as contents:
        if not contents.path.exists():
            return
        with contents.writing():
            contents.keep_only(set(_needed_contents(store, contents)))
        contents.shrink()


def _needed_contents(store: Store, contents: Contents) -> Iterator[str]:
    # Read first, since a run that ends after this has left all that it needs in the tables.
    live = [no for (no,) in store.execute("SELECT no FROM runs WHERE status = 'running'")]
    for digest, is_snapshot in contents.in_use_by(live):
        yield from _in_snapshot(contents, digest) if is_snapshot else [digest]
    store.execute(
        "UPDATE file_histories SET snapshot = NULL WHERE unfinished IS NULL AND run NOT IN "
        "(SELECT max(run) FROM file_histories WHERE snapshot NOT NULL GROUP BY workspace)"
    )
    for (text,) in store.execute("SELECT changes FROM changed_files"):
        yield from _digests([state for each in decode_changes(text) for state in each[1:3]])
    for run_no, digest in store.execute("SELECT run, snapshot FROM file_histories").fetchall():
        if found := unfinished_calls(store, run_no):
            yield from _digests(list(found[2].states.values()))
        yield from _in_snapshot(contents, digest) if digest else ()


def _in_snapshot(contents: Contents, digest: str) -> Iterator[str]:
    with suppress(EffectError):
        for listing in load_snapshot(contents, digest).values():
            yield from (digest, listing.saved_as, *_digests(listing.states))


def _digests(states: Sequence[FileState | None]) -> list[str]:
    return [state.digest for state in states if state and state.is_file and state.digest]
