"""The start of a run: its lock, its row and its first record."""

import secrets
import time
from pathlib import Path

from anyruntime.broker.context import Context
from anyruntime.drivers.starts import RESUMABLE, Start
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, dumps, key_of
from anyruntime.posix import FileLock
from anyruntime.store import runs
from anyruntime.store.database import Store

TRACE_SCHEMA = 2


def claim(store: Store, start: Start) -> tuple[runs.RunSummary, FileLock]:
    """The run as it stood, now marked as running, and the lock that the caller must release."""
    resumed = start.source if start.mode == "resume" else None
    run_id = resumed.id if resumed else runs.new_run_id()
    lock = runs.run_lock(store, run_id)
    # A console that probes the lock holds it for an instant.
    if not lock.acquire(timeout=0.5):
        raise UsageError(f"{run_id} is running now, so it cannot be resumed again.")
    try:
        return (_reopen if resumed else _create)(store, start, run_id), lock
    except BaseException:
        lock.release()
        raise


def _reopen(store: Store, start: Start, run_id: str) -> runs.RunSummary:
    with store.transaction():
        run = runs.get_run(store, run_id)
        if run.status not in (*RESUMABLE, "running"):
            raise UsageError(f"{run.id} has finished in the meantime ({run.status}).")
        options = dumps(start.options)
        runs.update_run(store, run.no, status="running", stop_requested=0, options=options)
    return run


def _create(store: Store, start: Start, run_id: str) -> runs.RunSummary:
    assert start.mode != "resume"
    options, source, now = start.options, start.source, time.time()
    about: Object = {"id": run_id, "program": options.program, "host": "anyconsole"}
    about.update(startedAt=now, seed=secrets.token_hex(32), args=options.args)
    about.update(edition=options.edition, argsGiven=options.args_given, argv=options.argv)
    if options.mock and start.mode != "replay":
        about["mock"] = {"from": options.mock, "unmatched": options.unmatched}
    if source:
        recorded = runs.header_of(store, source)["run"]
        about["seed"] = recorded.get("seed", "0" * 64)
        about["clock"] = recorded.get("clock", source.started_at)
        if start.mode == "fork":
            about.update(forkOf=source.id, forkAt=start.before)
        else:
            about["replayOf"] = source.id
    header = {"kind": "header", "schema": TRACE_SCHEMA, "run": about}
    parent = source.id if source else None
    return runs.create_run(
        store,
        header,
        options,
        origin=start.mode,
        started_at=now,
        parent=parent,
        title=_title(start),
    )


def _title(start: Start) -> str | None:
    """Whatever tells a run from a plain one of the same program."""
    options = start.options
    marks = (
        options.dry_run and "dry run",
        options.mock and "mocked",
        start.reloads_sources and f"on {Path(options.entry or '').name}",
        options.title,
    )
    return " · ".join(mark for mark in marks if mark) or None


def record_boot(context: Context, kernel_sha256: str) -> None:
    name = "kernel.boot"
    boot = {"kernel_sha256": kernel_sha256, "hashseed": "0", "trace_schema": TRACE_SCHEMA}
    meta = {"class": "read", "mocked": False, "t": 0, "capability": name, "action": name}
    key = key_of(name, boot)
    envelope = context.envelope("effect", effect=name, key=key, error=None, meta=meta)
    context.journal.append(envelope, dumps(boot), dumps(boot))
