"""A program reading the trace: of its own run, or of a past one."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from anyruntime.analysis.query import RESULT_ROWS, QueryError, run_query
from anyruntime.analysis.stats import run_stats
from anyruntime.call import Call, Context, Effect
from anyruntime.effects import declared
from anyruntime.model.errors import EffectError
from anyruntime.model.record import CELL, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, loads
from anyruntime.store import runs
from anyruntime.store.records import Records

MOST_RUNS = 1000

P = TypeVar("P")

_RUN_ID = re.compile(r"run_[A-Za-z0-9_-]+")


class TraceScope(msgspec.Struct):
    """The cell or span whose records are wanted."""

    cell: str | None = None
    span: str | None = None
    run: str | None = None
    all: bool | None = None


class Position(msgspec.Struct):
    """One record of one run."""

    seq: int
    run: str | None = None


class RunsWanted(msgspec.Struct):
    """Which runs to list."""

    program: str | None = None
    filter: Any = None
    sort: Any = None
    limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class WhichRun(msgspec.Struct):
    """A run; by default the caller's own."""

    run: str | None = None


class Query(msgspec.Struct):
    """An aggregation pipeline, and the collection that it starts from."""

    pipeline: Any
    coll: str | None = None


class _Traces:
    """The store as a program reads it, with its own run up to date."""

    def __init__(self, context: Context) -> None:
        self._journal, self._stop, self.store = context.journal, context.stop, context.store
        self._run_id = context.run.id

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


class _OnTraces(Effect[P]):
    mockable = False
    private_as = "another run's trace"


class _OnOneRun(_OnTraces[P]):
    def private_read(self, call: Call[P], record: Record, run_id: str) -> str | None:
        is_own = not isinstance(call.sent, dict) or call.sent.get("run") in (None, run_id)
        return None if is_own else self.private_as


@declared
class EffectsOf(_OnOneRun[TraceScope]):
    name = "trace.effects_of"
    payload = TraceScope
    is_upkeep = True

    def run(self, call: Call[TraceScope], context: Context) -> Object:
        scope = call.payload
        records = Records(context.store, context.shared(_Traces).find(scope.run).no)
        shows_reads = scope.all or scope.cell is not None or scope.span is not None
        found: list[Object] = []
        for row in _inside(records, scope):
            context.stop.check()
            if row.kind == "end":
                found.append(_span_row(records, row))
            elif shows_reads or row.error or row.meta.effect_class == "mutate":
                found.append(_effect_row(row))
            if len(found) > RESULT_ROWS:
                message = f"the scope has over {RESULT_ROWS:,} records; use effects.query()"
                raise EffectError("ValueError", message)
        return {"records": found}


@declared
class EffectGet(_OnOneRun[Position]):
    name = "trace.effect_get"
    payload = Position
    is_upkeep = True

    def run(self, call: Call[Position], context: Context) -> Object:
        run, seq = context.shared(_Traces).find(call.payload.run), call.payload.seq
        records = Records(context.store, run.no)
        if not 0 < seq < 2**63 or (row := records.row(seq)) is None:
            raise EffectError("KeyError", f"{run.id} has no record {seq}")
        return records.record(row)


@declared
class TraceStats(_OnOneRun[WhichRun]):
    name = "trace.stats"
    payload = WhichRun

    def run(self, call: Call[WhichRun], context: Context) -> Object:
        return run_stats(context.store, context.shared(_Traces).find(call.payload.run))


@declared
class TraceRuns(_OnTraces[RunsWanted]):
    name = "trace.runs"
    payload = RunsWanted

    def run(self, call: Call[RunsWanted], context: Context) -> Object:
        wanted = call.payload
        stages: list[Object] = []
        if wanted.program:
            stages.append({"$match": {"program": {"$regex": re.escape(wanted.program)}}})
        if wanted.filter is not None:
            stages.append({"$match": wanted.filter})
        if wanted.sort:
            stages.append({"$sort": [wanted.sort] if isinstance(wanted.sort, str) else wanted.sort})
        limit = 50 if wanted.limit is None else min(wanted.limit or MOST_RUNS, MOST_RUNS)
        return {"runs": context.shared(_Traces).query([*stages, {"$limit": limit}], "runs")}


@declared
class TraceQuery(_OnTraces[Query]):
    name = "trace.query"
    payload = Query

    def run(self, call: Call[Query], context: Context) -> Object:
        stages, collection = call.payload.pipeline, call.payload.coll or "records"
        return {"records": context.shared(_Traces).query(stages, collection)}


def _inside(records: Records, scope: TraceScope) -> Iterable[Record]:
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
