"""A program reading the trace: of its own run, or of a past one."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from anyruntime.analysis.query import QueryError, run_query
from anyruntime.analysis.query.execution import RESULT_ROWS
from anyruntime.analysis.stats import run_stats
from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.registry import effect
from anyruntime.model.errors import EffectError
from anyruntime.model.record import CELL, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, loads
from anyruntime.store import runs
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records

MOST_RUNS = 1000

_RUN_ID = re.compile(r"run_[A-Za-z0-9_-]+")


class Scope(msgspec.Struct):
    """The cell or span whose records are wanted."""

    cell: str | None = None
    span: str | None = None
    run: str | None = None
    all: bool | None = None


class Position(msgspec.Struct):
    """One record of one run."""

    seq: int
    run: str | None = None


class Finder(msgspec.Struct):
    """Which runs to list."""

    program: str | None = None
    filter: Any = None
    sort: Any = None
    limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Subject(msgspec.Struct):
    """A run; by default the caller's own."""

    run: str | None = None


class Query(msgspec.Struct):
    """An aggregation pipeline, and the collection that it starts from."""

    pipeline: Any
    coll: str | None = None


class _Traces:
    """The store as a program reads it, with its own run up to date."""

    def __init__(self, journal: Journal, run: RunSummary, stop: Stop) -> None:
        self._journal = journal
        self._run_id = run.id
        self._stop = stop
        self.store = journal.store

    def _settle(self) -> None:
        self._journal.flush()
        runs.notice_crashes(self.store)

    def find(self, run_id: str | None) -> RunSummary:
        run_id = self._run_id if run_id is None else run_id
        self._settle()
        if run := runs.run_called(self.store, run_id):
            return run
        if not _RUN_ID.fullmatch(run_id):
            message = f"{run_id[:80]!r} is not a run id; effects.runs() has them"
            raise EffectError("ValueError", message)
        raise EffectError("KeyError", f"no run is called {run_id[:80]}")

    def query(self, pipeline: Any, collection: str) -> list[Object]:
        self._settle()
        try:
            return run_query(self.store.places, pipeline, collection, check_stop=self._stop.check)
        except QueryError as error:
            raise EffectError("ValueError", str(error)) from error


@effect("trace.effects_of", Scope, mockable=False)
def effects_of(call: Call[Scope], traces: _Traces, stop: Stop) -> Object:
    scope = call.payload
    records = Records(traces.store, traces.find(scope.run).no)
    shows_reads = scope.all or scope.cell is not None or scope.span is not None
    found: list[Object] = []
    for row in _inside(records, scope):
        stop.check()
        if row.kind == "end":
            found.append(_span_row(records, row))
        elif shows_reads or row.error or row.meta.effect_class == "mutate":
            found.append(_effect_row(row))
        if len(found) > RESULT_ROWS:
            raise EffectError(
                "ValueError", f"the scope has over {RESULT_ROWS:,} records; use effects.query()"
            )
    return {"records": found}


def _inside(records: Records, scope: Scope) -> Iterable[Record]:
    """Nothing, for a cell or a span that the run lacks. Of two cells with one id, the later."""
    if scope.span is not None:
        begin = records.span_with_id(scope.span)
        return records.children(begin) if begin else ()
    if scope.cell is None:
        return records.children(None)
    if scope.cell == CELL:
        return (each for each in records.children(None) if each.cell in (CELL, None))
    begin = None
    for span in records.spans_named("cell"):
        input = loads(records.input_json(span) or "null")
        if isinstance(input, dict) and input.get("cell") == scope.cell:
            begin = span
    return records.children(begin) if begin else records.of_cell(scope.cell)


def _effect_row(row: Record) -> Object:
    mock = row.meta.mock
    return {
        "seq": row.seq,
        "effect": row.name,
        "class": row.meta.effect_class,
        "mocked": bool(row.meta.mocked),
        "unmatched": isinstance(mock, dict) and "unmatched" in mock,
        "error": row.error and row.error.type,
        "span": row.span,
    }


def _span_row(records: Records, end: Record) -> Object:
    begin = records.row(end.pair or 0) or end
    inside = end.totals.since(begin.totals)
    return {
        "seq": end.seq,
        "span": end.span,
        "name": end.name,
        "kind": end.meta.kind,
        "class": "mutate" if inside.mutations else "read",
        "ok": end.ok,
        "mutations": inside.mutations,
        "effects": inside.effects,
        "mocked": records.count_mocked(begin.seq, end.seq),
        "mockedSpan": end.meta.mocked_span,
        "error": end.error and end.error.type,
    }


@effect("trace.effect_get", Position, mockable=False)
def effect_get(call: Call[Position], traces: _Traces) -> Object:
    run, seq = traces.find(call.payload.run), call.payload.seq
    records = Records(traces.store, run.no)
    if not 0 < seq < 2**63 or (row := records.row(seq)) is None:
        raise EffectError("KeyError", f"{run.id} has no record {seq}")
    return records.record(row)


@effect("trace.runs", Finder, mockable=False)
def find_runs(call: Call[Finder], traces: _Traces) -> Object:
    finder = call.payload
    pipeline: list[Object] = []
    if finder.program:
        pipeline.append({"$match": {"program": {"$regex": re.escape(finder.program)}}})
    if finder.filter is not None:
        pipeline.append({"$match": finder.filter})
    if finder.sort:
        pipeline.append({"$sort": [finder.sort] if isinstance(finder.sort, str) else finder.sort})
    limit = 50 if finder.limit is None else min(finder.limit or MOST_RUNS, MOST_RUNS)
    return {"runs": traces.query([*pipeline, {"$limit": limit}], "runs")}


@effect("trace.stats", Subject, mockable=False)
def stats(call: Call[Subject], traces: _Traces) -> Object:
    return run_stats(traces.store, traces.find(call.payload.run))


@effect("trace.query", Query, mockable=False)
def query(call: Call[Query], traces: _Traces) -> Object:
    return {"records": traces.query(call.payload.pipeline, call.payload.coll or "records")}
