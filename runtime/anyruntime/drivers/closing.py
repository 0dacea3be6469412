"""The end of a run: its result, its closing records and what becomes of its holds."""

import time

from anyruntime.broker.context import CELL, Context
from anyruntime.broker.cursor import Cursor
from anyruntime.drivers.program.cage.ending import Ending
from anyruntime.drivers.program.door import Door
from anyruntime.drivers.starts import RESUMABLE
from anyruntime.model.errors import Halt
from anyruntime.model.result import Result
from anyruntime.model.values import dumps
from anyruntime.store import holds, intents, runs


def close(context: Context, door: Door, cursor: Cursor | None, ending: Ending) -> Result:
    result, run = _result(context, cursor, ending), context.run
    if cursor and cursor.is_resuming and cursor.upcoming:
        # It never got past its own records, so the run stays as it was.
        runs.update_run(context.store, run.no, status="crashed" if run.is_live else run.status)
    # After a fault the journal may be ahead of the store. Left unclosed, it reads as a crash.
    elif not door.has_failed:
        with context.store.transaction():
            door.spans.close_all()
            _record(context, result)
        for intent in intents.open_intents(context.store, run.no).values():
            context.front_end.notice(f"{intent.action} was being sent, and may have happened.")
    return result


def _result(context: Context, cursor: Cursor | None, ending: Ending) -> Result:
    run_id, fuel = context.run.id, ending.fuel_used
    try:
        if ending.error:
            context.stop.check()
        if cursor:
            cursor.check_ending(ending.error)
    except Halt as halt:
        return Result(halt.status, run_id, 0, fuel, None, halt.error)
    return Result("error" if ending.error else "ok", run_id, 0, fuel, ending.value, ending.error)


def _record(context: Context, result: Result) -> None:
    store, run, options = context.store, context.run, context.options
    elapsed_ms, is_resumable = context.elapsed_ms(), result.status in RESUMABLE
    envelope = {
        "kind": "cell",
        "seq": 0,
        "cell": CELL,
        "ok": result.status == "ok",
        "error": result.error,
        "interrupted": is_resumable,
        "metrics": {"duration_ms": elapsed_ms, "fuel_used": result.fuel_used},
        "status": result.status,
        "meta": {"t": elapsed_ms},
    }
    context.journal.append(envelope, None, dumps(result.value))
    runs.update_run(
        store,
        run.no,
        status=result.status,
        error_type=result.error["type"] if result.error else None,
        ended_at=time.time(),
        duration_ms=elapsed_ms,
        **context.journal.totals._asdict(),
    )
    if not is_resumable or options.dry_run or options.demo:
        holds.close_all(store, run.id)
