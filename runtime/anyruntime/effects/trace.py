"""A program reading the trace: of its own run, or of a past one."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from anyruntime.analysis.query import QueryError, run_query
from anyruntime.analysis.query.execution import RESULT_ROWS
from anyruntime.analysis.stats import run_stats
from anyruntime.broker.call import Call
from anyruntime.broker.context import CELL, Context
from anyruntime.broker.registry import effect
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, loads
from anyruntime.store import runs
from anyruntime.store.records import Record, Records

MOST_RUNS = 1000

_RUN_ID = re.compile(r"run_[A-Za-z0-9_-]+")


class Scope(msgspec.Struct):
    cell: str | None = None
    span: str | None = None
    run: str | None = None
    all: bool | None = None


class Position(msgspec.Struct):
    seq: int
    run: str | None = None


class Finder(msgspec.Struct):
    program: str | None = None
    filter: Any = None
    sort: Any = None
    limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Subject(msgspec.Struct):
    run: str | None = None


class Query(msgspec.Struct):
    pipeline: Any
    coll: str | None = None


def _find(context: Context, run_id: str | None) -> runs.RunSummary:
    run_id = context.run.id if run_id is None else run_id
    if not _RUN_ID.fullmatch(run_id):
        raise EffectError("ValueError", f"{run_id[:80]!r} is not a run id; effects.runs() has them")
    _settle(context)
    for run in runs.select_runs(context.store, "id = ?", run_id):
        return run
    raise EffectError("KeyError", f"no run is called {run_id[:80]}")


def _settle(context: Context) -> None:
    context.journal.flush()
    runs.notice_crashes(context.store)


@effect("trace.effects_of", Scope, mockable=False)
def effects_of(context: Context, call: Call[Scope]) -> Object:
    scope = call.payload
    records = Records(context.store, _find(context, scope.run).no)
    shows_reads = scope.all or scope.cell is not None or scope.span is not None
    found: list[Object] = []
    for row in _children(records, _begin_of(records, scope)):
        context.stop.check()
        if row.kind == "end":
            found.append(_span_row(records, row))
        elif shows_reads or row.error or row.meta.get("class") == "mutate":
            found.append(_effect_row(row))
        if len(found) > RESULT_ROWS:
            raise EffectError(
                "ValueError", f"the scope has over {RESULT_ROWS:,} records; use effects.query()"
            )
    return {"records": found}


def _begin_of(records: Records, scope: Scope) -> Record | None:
    """None for the top of the run. Of two cells with one id, the later."""
    if scope.span is not None:
        named = "kind = 'begin' AND json_extract(envelope, '$.span') = ?"
        for row in records.select(named, scope.span, limit=1):
            return row
        raise EffectError("KeyError", f"the run has no span {scope.span[:80]!r}")
    if scope.cell is None or scope.cell == CELL:
        return None
    found = None
    for row in records.rows("kind = 'begin' AND name = ?", "cell"):
        input = loads(records.input_json(row) or "null")
        if isinstance(input, dict) and input.get("cell") == scope.cell:
            found = row
    if found is None:
        raise EffectError("KeyError", f"the run has no cell {scope.cell[:80]!r}")
    return found


def _children(records: Records, begin: Record | None) -> Iterator[Record]:
    seq, end = (begin.seq, begin.pair) if begin else (0, None)
    where = "parent = ? AND kind IN ('effect', 'end') AND seq < ?"
    return records.rows(where, seq, end or 2**62, after=seq)


def _effect_row(row: Record) -> Object:
    mock = row.meta.get("mock")
    return {
        "seq": row.seq,
        "effect": row.name,
        "class": row.meta.get("class"),
        "mocked": bool(row.meta.get("mocked")),
        "unmatched": isinstance(mock, dict) and "unmatched" in mock,
        "error": (row.error or {}).get("type"),
        "span": row.envelope.get("span"),
    }


def _span_row(records: Records, end: Record) -> Object:
    begin = records.row(end.pair or 0) or end
    inside = end.totals.since(begin.totals)
    (mocked,) = records.store.execute(
        "SELECT count(*) FROM records WHERE run = ? AND seq BETWEEN ? AND ? AND kind = 'effect' "
        "AND json_extract(envelope, '$.meta.mocked')",
        (records.run_no, begin.seq, end.seq),
    ).fetchone()
    return {
        "seq": end.seq,
        "span": end.envelope.get("span"),
        "name": end.name,
        "kind": end.meta.get("kind"),
        "class": "mutate" if inside.mutations else "read",
        "ok": end.envelope.get("ok"),
        "mutations": inside.mutations,
        "effects": inside.effects,
        "mocked": mocked,
        "mockedSpan": bool(end.meta.get("mockedSpan")),
        "error": (end.error or {}).get("type"),
    }


@effect("trace.effect_get", Position, mockable=False)
def effect_get(context: Context, call: Call[Position]) -> Object:
    run, seq = _find(context, call.payload.run), call.payload.seq
    records = Records(context.store, run.no)
    if not 0 < seq < 2**63 or (row := records.row(seq)) is None:
        raise EffectError("KeyError", f"{run.id} has no record {seq}")
    return records.record(row)


@effect("trace.runs", Finder, mockable=False)
def find_runs(context: Context, call: Call[Finder]) -> Object:
    finder = call.payload
    pipeline: list[Object] = []
    if finder.program:
        pipeline.append({"$match": {"program": {"$regex": re.escape(finder.program)}}})
    if finder.filter is not None:
        pipeline.append({"$match": finder.filter})
    if finder.sort:
        pipeline.append({"$sort": [finder.sort] if isinstance(finder.sort, str) else finder.sort})
    limit = 50 if finder.limit is None else min(finder.limit or MOST_RUNS, MOST_RUNS)
    return {"runs": _query(context, [*pipeline, {"$limit": limit}], "runs")}


@effect("trace.stats", Subject, mockable=False)
def stats(context: Context, call: Call[Subject]) -> Object:
    return run_stats(context.store, _find(context, call.payload.run))


@effect("trace.query", Query, mockable=False)
def query(context: Context, call: Call[Query]) -> Object:
    return {"records": _query(context, call.payload.pipeline, call.payload.coll or "records")}


def _query(context: Context, pipeline: Any, collection: str) -> list[Object]:
    _settle(context)
    try:
        return run_query(context.places, pipeline, collection, check_stop=context.stop.check)
    except QueryError as error:
        raise EffectError("ValueError", str(error)) from error
