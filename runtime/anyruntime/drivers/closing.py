"""The end of a run: its result, its closing records and what becomes of its holds."""

from dataclasses import replace

import msgspec

from anyruntime.broker.cursor import Cursor
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.model.errors import Halt
from anyruntime.model.plans import STEPS_NOT_SENT, writes_in_words
from anyruntime.model.record import Failure, Meta, Metrics, Record
from anyruntime.model.result import Result
from anyruntime.model.runs import RESUMABLE, RunSummary
from anyruntime.model.values import dumps
from anyruntime.store import holds, ledger, plans, runs
from anyruntime.store.records import Records


def close(pipeline: Pipeline, spans: Spans, cursor: Cursor | None, ending: Result) -> Result:
    """`ending` is how the driver saw the run end. A stop or a divergence overrides it."""
    store, run = pipeline.journal.store, pipeline.context.run
    result = _result(pipeline, cursor, ending)
    value, error = pipeline.scrubber.for_record.value((result.value, result.error))
    result = replace(result, value=value, error=error)
    if pipeline.context.environment.options.queue:
        result = replace(result, queued=plans.count_steps(store, run.no))
    if cursor and cursor.is_resuming and cursor.upcoming:
        # It never got past its own records, so the run stays as it was.
        runs.set_status(store, run.no, "crashed" if run.is_live else run.status, run.error_type)
    # After a fault the journal may be ahead of the store. Left unclosed, it reads as a crash.
    elif not pipeline.stop.is_fault:
        with store.transaction():
            for read in pipeline.ahead.values():
                pipeline.journal.append(read)
            spans.close_all()
            _record(pipeline, run, result)
        store.check_in_place()
        for intent in ledger.open_intents(store, run.no).values():
            pipeline.front_end.notice(f"{intent.action} was being sent, and may have happened.")
    return result


def _result(pipeline: Pipeline, cursor: Cursor | None, ending: Result) -> Result:
    try:
        if ending.error:
            pipeline.stop.check()
        if cursor:
            cursor.check_ending(ending.error)
    except Halt as halt:
        return replace(ending, status=halt.status, value=None, error=halt.error)
    if ending.status == "ok" and (unreached := pipeline.gate.unreached_steps()):
        message = (
            f"the program ended without coming to {writes_in_words(unreached)} that you approved, "
            "so that much was not sent. It has read something else than in the dry run."
        )
        if (plan := pipeline.context.environment.options.plan) and plan.left_out:
            message += f" That may be because you left out {writes_in_words(plan.left_out)}."
        if _asked_for_stdin(pipeline):
            message += " If that was its standard input, give `apply` the same."
        return replace(ending, status="error", error={"type": STEPS_NOT_SENT, "message": message})
    return ending


def _asked_for_stdin(pipeline: Pipeline) -> bool:
    effects = Records(pipeline.journal.store, pipeline.journal.run_no).effects()
    asked = (record.brief_input for record in effects if record.name == "mailbox.drain")
    return any(isinstance(each, dict) and each.get("stdin") for each in asked)


def _record(pipeline: Pipeline, run: RunSummary, result: Result) -> None:
    store, options = pipeline.journal.store, pipeline.context.environment.options
    elapsed_ms, is_resumable = pipeline.elapsed_ms(), result.status in RESUMABLE
    closing = Record(
        kind="cell",
        ok=result.status == "ok",
        status=result.status,
        error=msgspec.convert(result.error, Failure | None),
        interrupted=is_resumable,
        metrics=Metrics(elapsed_ms, result.fuel_used),
        meta=Meta(t=elapsed_ms),
        output_json=dumps(result.value),
    )
    pipeline.journal.append(closing)
    runs.end(store, run.no, closing)
    if not (is_resumable and run.abilities.can_resume) or options.dry_run or options.demo:
        holds.close_all(store, run.id)
        holds.forget_edits(store, run.no)
