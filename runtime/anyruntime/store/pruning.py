"""Deleting finished runs, and whatever only they used."""

import time
from contextlib import suppress
from typing import NamedTuple

from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import dumps
from anyruntime.posix.locks import FileLock
from anyruntime.store import file_history, ledger, search_index
from anyruntime.store.database import Store
from anyruntime.store.runs import notice_crashes, run_lock, select_runs

_RECORDS_AT_ONCE = 10_000
_RUNS_AT_ONCE = 500
_FILE_TIME_SLACK_SECONDS = 2

# An imported run can never go on, so nothing in it waits for anyone.
_UNFINISHED = f"""origin != 'import' AND (
    status IN ('running', 'parked')
    OR id IN (SELECT run FROM holds WHERE state IN ('pending', 'decided'))
    OR {ledger.HAS_OPEN_INTENT})"""
# A plan is live while a run may go on applying it, or until a newer one replaces it unapplied.
# A queue is live while a write waits in it.
_LIVE_PLANS = """SELECT json_extract(options, '$.plan.run') FROM runs
    WHERE status IN ('running', 'parked', 'interrupted', 'crashed')
    UNION SELECT id FROM runs WHERE no NOT IN (SELECT run FROM plan_applies) AND no IN (
        SELECT max(no) FROM runs WHERE no IN (SELECT run FROM plan_steps WHERE state IS NULL)
        GROUP BY program, json_extract(options, '$.workspace'))
    UNION SELECT id FROM runs WHERE no IN (SELECT run FROM plan_steps WHERE state = 'waiting')"""
# A fork checks its writes against its ancestors', and a mocked run reads its source on resume.
_NEEDED = f"""WITH RECURSIVE needed(id) AS (
    SELECT id FROM runs WHERE {_UNFINISHED}
    UNION {_LIVE_PLANS}
    UNION SELECT parent FROM runs JOIN needed USING (id)
    UNION SELECT json_extract(options, '$.mock') FROM runs JOIN needed USING (id)
    UNION SELECT json_extract(options, '$.args.run') FROM runs JOIN needed USING (id)
        WHERE program = '{UNDO_PROGRAM}'
) SELECT id FROM needed WHERE id IS NOT NULL"""
_UNDOS = f"""SELECT id, json_extract(options, '$.args.run') AS undone FROM runs
    WHERE program = '{UNDO_PROGRAM}' AND {ledger.MADE_HERE} AND undone IN (SELECT id FROM runs)
    ORDER BY no"""
_KEPT_BLOBS = "SELECT hash FROM run_blobs UNION SELECT image FROM file_changes WHERE image NOT NULL"
_OLDEST_LIVE_START = "SELECT min(started_at) FROM runs WHERE status = 'running'"


class Pruned(NamedTuple):
    """What a prune removed."""

    runs: list[RunSummary]
    freed_bytes: int


def upkeep_lock(store: Store) -> FileLock:
    """Held while pruning or importing: a run that is half imported looks like one half deleted."""
    return FileLock(store.places.locks / "upkeep")


def prunable(
    store: Store, *, older_than: float | None = None, keep: int | None = None
) -> list[RunSummary]:
    """The runs that ended over `older_than` seconds ago and are not among the newest `keep`."""
    notice_crashes(store)
    needed, now = _needed(store), time.time()
    old = [
        run
        for run in select_runs(store)[keep or 0 :]
        if run.id not in needed and (older_than is None or now - _last_active(run) > older_than)
    ]
    return _less_needed_undos(store, old)


def _less_needed_undos(store: Store, runs: list[RunSummary]) -> list[RunSummary]:
    """An undo stays as long as the run that it undid, or a second one would send all again."""
    going = {run.id for run in runs}
    for undo, undone in store.execute(_UNDOS):
        if undone not in going:
            going.discard(undo)
    return [run for run in runs if run.id in going]


def _needed(store: Store) -> set[str]:
    return {run_id for (run_id,) in store.execute(_NEEDED)}


def _last_active(run: RunSummary) -> float:
    return max(run.ended_at or 0, run.started_at + run.duration_ms / 1000)


def prune(store: Store, runs: list[RunSummary]) -> Pruned:
    with upkeep_lock(store):
        before, gone = _bytes_used(store), []
        store.execute("PRAGMA secure_delete = ON")
        needed = _needed(store)
        runs = _less_needed_undos(store, [run for run in runs if run.id not in needed])
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            gone += _unlist(store, runs[start : start + _RUNS_AT_ONCE])
        sweep(store)
        if gone:
            search_index.forget(store.places)
        # Rewriting the file would make a live run wait. Its free pages are used again anyway.
        has_free_pages = store.execute("PRAGMA freelist_count").fetchone()[0]
        if (gone or has_free_pages) and not select_runs(store, "status = 'running'"):
            store.execute("VACUUM")
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return Pruned(gone, max(0, before - _bytes_used(store)))


def _unlist(store: Store, runs: list[RunSummary]) -> list[RunSummary]:
    with store.transaction():
        # Asked again under the write lock: one may have been resumed or forked since.
        needed = _needed(store)
        gone = [r for r in runs if r.id not in needed and not run_lock(store, r.id).is_held()]
        ids = dumps([run.id for run in gone])
        for table, column in (("runs", "id"), ("holds", "run"), ("run_rules", "run")):
            store.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (ids,)
            )
    return gone


def sweep(store: Store) -> None:
    """Delete what belongs to no run. The caller holds the upkeep lock."""
    run_no = 0
    next_run = "SELECT min(run) FROM records WHERE run > ?"
    while run_no := store.execute(next_run, (run_no,)).fetchone()[0]:
        if not store.execute("SELECT 1 FROM runs WHERE no = ?", (run_no,)).fetchone():
            _delete_records(store, run_no)
    plan_tables = ("plan_steps", "plan_applies")
    for table in (
        "run_chunks",
        "run_blobs",
        "issued_tokens",
        "edits",
        "partial_outputs",
        "unlisted_runs",
        "non_upkeep",
        "mail",
        "ledger",
        "file_changes",
        "changed_files",
        "file_histories",
        *plan_tables,
    ):
        store.execute(f"DELETE FROM {table} WHERE run NOT IN (SELECT no FROM runs)")
    store.execute("DELETE FROM chunks WHERE id NOT IN (SELECT chunk FROM run_chunks)")
    _sweep_blobs(store)
    file_history.sweep_contents(store)


def _delete_records(store: Store, run_no: int) -> None:
    (last,) = store.execute("SELECT max(seq) FROM records WHERE run = ?", (run_no,)).fetchone()
    for seq in range(0, last, _RECORDS_AT_ONCE):
        store.execute(
            "DELETE FROM records WHERE run = ? AND seq <= ?", (run_no, seq + _RECORDS_AT_ONCE)
        )


def _sweep_blobs(store: Store) -> None:
    # Under the write lock no run can start or end.
    with store.transaction():
        kept = {hash.removeprefix("sha256:") for (hash,) in store.execute(_KEPT_BLOBS)}
        (oldest,) = store.execute(_OLDEST_LIVE_START).fetchone()
        for path in store.places.blobs.glob("*"):
            # A blob is on disk before its record, so a live run may be about to name it.
            with suppress(FileNotFoundError):
                is_new = oldest and path.stat().st_mtime >= oldest - _FILE_TIME_SLACK_SECONDS
                if path.name not in kept and not is_new and path.is_file():
                    path.unlink()


def _bytes_used(store: Store) -> int:
    total = 0
    for path in (*store.places.data.glob("*.db*"), *store.places.blobs.glob("*")):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
