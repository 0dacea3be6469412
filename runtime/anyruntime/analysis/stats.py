"""A run's turns, tokens and cost, and its row in a list of runs."""

from typing import Any

import msgspec

from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, loads
from anyruntime.store.database import Store
from anyruntime.store.records import Records

TOKENS = ("in", "out", "cacheRead", "cacheWrite")
METERED_FIELDS = frozenset({"turns", "cells", "tokens", "costUsd", "model"})
"""The fields of a run's row that take a pass over its records."""

_TURN = "llm.chat"
_TELLING = (
    "(kind IN ('begin', 'end') AND name IN ('llm.chat', 'cell', 'bash')"
    """ OR kind = 'effect' AND (name = 'llm.chat' OR instr(envelope, '"usage"'))"""
    " OR kind = 'cell')"
)
_PROGRAM_STATUS = {
    "ok": "ok",
    "error": "FAILED",
    "diverged": "FAILED",
    "parked": "interrupted",
    "interrupted": "interrupted",
}


def _blank() -> Object:
    counts = dict.fromkeys((*TOKENS, "cells", "effects", "llmMs"), 0)
    return {"stop": None, **counts, "costUsd": 0.0}


def _field(value: Any, name: str, kind: Any) -> Any:
    """An imported trace may hold anything anywhere."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, kind) and not isinstance(found, bool) else None


class _Meter:
    """Adds up a run's tokens and cost, by turn and in all."""

    def __init__(self, records: Records, run: RunSummary) -> None:
        self.turns: list[Object] = []
        self.total = _blank()
        self.model: str | None = None
        self._records = records
        self._is_imported = run.origin == "import"
        self._chats: list[Record] = []
        self._last_charge = 0
        self._effects_counted = 0
        for row in records.rows(_TELLING):
            if row.kind == "effect" and row.name == _TURN:
                self._early_turn(row)
            elif row.kind == "effect":
                self._call(row)
            elif row.name == _TURN:
                (self._begin if row.kind == "begin" else self._end)(row)
            elif row.kind != "end" and not row.is_closing and self.turns:
                self._add("cells", 1)
        if last := records.last():
            self._count_effects(last.totals.effects)

    def _add(self, name: str, amount: float | None) -> None:
        for tally in (self.total, *self.turns[-1:]):
            tally[name] = None if amount is None or tally[name] is None else tally[name] + amount

    def _count_effects(self, up_to: int) -> None:
        if self.turns:
            self._add("effects", up_to - self._effects_counted)
        self._effects_counted = up_to

    def _begin(self, row: Record) -> None:
        if not row.parent:
            self._count_effects(row.totals.effects - (row.kind == "effect"))
            self.turns.append(_blank())
        self._chats.append(row)

    def _early_turn(self, row: Record) -> None:
        """In anyrt's early traces a model call is one effect. Here that name can only fail."""
        if self._is_imported and not (row.error and row.error.type == "unknown_effect"):
            self._begin(row)
            self._end(row)

    def _call(self, row: Record) -> None:
        if row.meta.usage is None:
            return
        usage = msgspec.to_builtins(row.meta.usage)
        self._charge(row, usage)
        if not self._chats:
            self._add("llmMs", row.meta.dur_ms or 0)
        elif not self._chats[-1].parent:
            self._stopped(usage)

    def _end(self, row: Record) -> None:
        begin = self._chats.pop()
        if not self._chats:
            self._add("llmMs", row.meta.dur_ms or 0)
        output = loads(self._records.output_json(row) or "null")
        if not begin.parent:
            self._stopped(output)
        # A span's output is the program's own claim: believed only where no host has measured.
        usage = _field(output, "usage", dict)
        if usage is not None and self._is_imported and self._last_charge < begin.seq:
            self._charge(row, {"model": output.get("model") or self._asked_model(begin), **usage})

    def _asked_model(self, begin: Record) -> Any:
        for row in self._records.select("seq > ? AND name = 'http.post'", begin.seq, limit=1):
            request = loads(self._records.input_json(row) or "null")
            return _field(_field(request, "json", dict), "model", str)
        return None

    def _stopped(self, source: Any) -> None:
        if stop := _field(source, "stop", str):
            self.total["stop"] = self.turns[-1]["stop"] = stop

    def _charge(self, row: Record, usage: Object) -> None:
        self._last_charge = row.seq
        self.model = self.model or _field(usage, "model", str)
        for name in TOKENS:
            self._add(name, _field(usage, name, int) or 0)
        # A served record cost nothing this time.
        if not row.meta.mocked:
            self._add("costUsd", _field(usage, "costUsd", int | float))


def program_status(run: RunSummary) -> str:
    """The four words that programs know a run's status by."""
    return _PROGRAM_STATUS.get(run.status, "incomplete")


def run_stats(store: Store, run: RunSummary) -> Object:
    records = Records(store, run.no)
    meter, last = _Meter(records, run), records.last()
    closing = last if last and last.is_closing else None
    about = {
        "id": run.id,
        "program": run.program,
        "model": meter.model,
        "priced": meter.total["costUsd"] is not None,
        "status": program_status(run),
        "durationMs": run.elapsed_ms,
        "fuel": closing and closing.metrics and closing.metrics.fuel_used,
        "error": closing and msgspec.to_builtins(closing.error),
    }
    return {"run": about, "turns": meter.turns, "total": meter.total}


def plain_fields(run: RunSummary) -> Object:
    return {
        "id": run.id,
        "runId": run.id,
        "program": run.program,
        "device": None,
        "startedAt": run.started_at,
        "endedAt": None if run.is_live else run.ended_at,
        "durationMs": run.elapsed_ms,
        "status": program_status(run),
        "errorType": run.error_type,
        "title": run.title,
        "effects": run.totals.effects,
        "mutations": run.totals.mutations,
        "triggerId": None,
    }


def metered_fields(store: Store, run: RunSummary) -> Object:
    meter = _Meter(Records(store, run.no), run)
    return {
        "turns": len(meter.turns),
        "cells": meter.total["cells"],
        "tokens": {name: meter.total[name] for name in TOKENS},
        "costUsd": meter.total["costUsd"],
        "model": meter.model,
    }


def run_row(store: Store, run: RunSummary) -> Object:
    """The row that the command line prints: a program's, with our status words and more."""
    return {
        **plain_fields(run),
        **metered_fields(store, run),
        "status": run.status,
        "origin": run.origin,
        "workspace": run.workspace,
        "parent": run.parent,
        "writes": run.sent,
        "denied": run.totals.denied,
        "errors": run.totals.errors,
    }
