"""The start of a run: its lock, its row and the records that it is served."""

import secrets
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anyruntime.broker.cursor import Cursor, Source
from anyruntime.drivers.starts import Start, rest_of_fork
from anyruntime.model.errors import AlreadyWaiting, UsageError
from anyruntime.model.options import Options
from anyruntime.model.record import Record
from anyruntime.model.runs import RESUMABLE, Header, RunSummary
from anyruntime.posix.locks import FileLock
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records

TRACE_SCHEMA = 2


def claim(store: Store, start: Start) -> tuple[RunSummary, FileLock]:
    """The run as it stood, now marked as running, and the lock that the caller must release."""
    resumed = start.source if start.mode == "resume" else None
    run_id = resumed.id if resumed else runs.new_run_id()
    lock = runs.run_lock(store, run_id)
    # A console that probes the lock holds it for an instant.
    if not lock.acquire(timeout=0.5):
        raise UsageError(f"{run_id} is running now, so it cannot be resumed again.")
    try:
        # One transaction, so that of two starts the second sees the first.
        with store.transaction():
            if start.unless_waiting:
                _require_none_waiting(store, start.options)
            run = (_reopen if resumed else _create)(store, start, run_id)
        return run, lock
    except BaseException:
        lock.release()
        raise


def _require_none_waiting(store: Store, options: Options) -> None:
    for run in runs.live_or_parked(store):
        other = runs.options_of(store, run)
        if other is None or run.origin == "replay" or _identity(other) != _identity(options):
            continue
        # A run that crashed, or that parked and cannot be resumed, waits for nobody.
        if runs.run_lock(store, run.id).is_held() if run.is_live else not other.dry_run:
            raise AlreadyWaiting(run.id, run.status)
    for run, _ in runs.with_queues(store):
        if (other := runs.options_of(store, run)) and _identity(other) == _identity(options):
            raise AlreadyWaiting(run.id, "waiting with its queue")


def _identity(options: Options) -> tuple[object, Path]:
    program = Path(options.entry).resolve() if options.entry else options.program
    return program, Path(options.workspace).resolve()


def _reopen(store: Store, start: Start, run_id: str) -> RunSummary:
    with store.transaction():
        run = runs.get_run(store, run_id)
        if run.status not in (*RESUMABLE, "running"):
            raise UsageError(f"{run.id} has finished in the meantime ({run.status}).")
        runs.reopen(store, run.no, start.options)
    return run


def _create(store: Store, start: Start, run_id: str) -> RunSummary:
    assert start.mode != "resume"
    options, source, now = start.options, start.source, time.time()
    about = Header(
        id=run_id,
        program=options.program,
        driver=options.driver,
        host="anyconsole",
        started_at=now,
        seed=start.seed or secrets.token_hex(32),
        args=options.args,
        args_given=options.args_given,
        argv=options.argv,
        guest_version=options.guest_version,
        reloads_sources=start.reloads_sources,
        packages=start.packages,
    )
    if options.mock and start.mode != "replay":
        about = replace(about, mock={"from": options.mock, "unmatched": options.unmatched})
    if source:
        recorded = runs.beginning_of(store, source)
        clock = source.started_at if recorded.clock is None else recorded.clock
        about = replace(about, seed=recorded.seed or "0" * 64, clock=clock)
        if start.mode == "fork":
            about = replace(about, fork_of=source.id, fork_at=start.before)
        else:
            about = replace(about, replay_of=source.id)
    header = {"kind": "header", "schema": TRACE_SCHEMA, "run": msgspec.to_builtins(about)}
    parent, title = source.id if source else None, _title(start)
    return runs.create_run(
        store, header, options, origin=start.mode, started_at=now, parent=parent, title=title
    )


def _title(start: Start) -> str | None:
    """Whatever tells a run from a plain one of the same program."""
    options = start.options
    marks = (
        options.dry_run and "dry run",
        options.plan and f"applies {options.plan.run}",
        options.mock and "mocked",
        start.reloads_sources and f"on {Path(options.entry or '').name}",
        options.title,
    )
    return " · ".join(mark for mark in marks if mark) or None


def open_cursor(journal: Journal, start: Start) -> Cursor | None:
    if start.source is None:
        return None
    source = Source(Records(journal.store, start.source.no), start.before, start.reloads_sources)
    then = rest_of_fork(journal.store, start.source) if start.mode == "resume" else None
    return Cursor(source, journal, goes_live=start.mode != "replay", then=then)


def reads_ahead(store: Store, run: RunSummary) -> dict[str, Record]:
    """By position, the reads that were sent early and are among the run's closing records."""
    records = Records(store, run.no)
    last = records.last_before_closing()
    closing = records.rows(after=last.seq if last else 0)
    return {each.meta.ahead: records.whole(each) for each in closing if each.meta.ahead}


def is_empty(store: Store, run: RunSummary) -> bool:
    return Records(store, run.no).last() is None
