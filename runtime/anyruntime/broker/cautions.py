"""Reasons to ask that no allow rule overrides: spent budgets, and writes that may be repeats."""

from functools import cached_property
from typing import Any

from anyruntime.broker.call import Call, signature
from anyruntime.broker.context import Context
from anyruntime.model.values import loads
from anyruntime.store import intents
from anyruntime.store.holds import Reason
from anyruntime.store.records import REFUSALS, Record, Records
from anyruntime.store.runs import RunSummary, select_runs

_RAISING = "Approving allows this one call; `resume --max-cost` sets a new limit."


class Cautions:
    def __init__(self, context: Context) -> None:
        self._context = context

    def about(self, call: Call[Any], writes_ahead: int = 0) -> tuple[Reason, str] | None:
        options, totals = self._context.options, self._context.journal.totals
        if call.is_write:
            if self._repeats and (
                note := self._repeats.get(signature(call.effect.name, call.input))
            ):
                return "approval", note
            limit = options.max_mutations
            if limit is not None and totals.writes + writes_ahead >= limit:
                return "budget", f"This write is past --max-mutations {limit}."
        elif options.max_cost is not None and call.facts.capability == "llm.chat":
            budget = f"--max-cost ${options.max_cost:g}"
            if totals.cost >= options.max_cost:
                return "budget", f"${totals.cost:.4f} is spent, which uses up {budget}. {_RAISING}"
            if totals.unpriced:
                return "budget", f"The cost so far is unknown, so {budget} cannot be kept."
        return None

    def note_uncertain(self, call: Call[Any]) -> None:
        for payload in (call.input, call.masked(call.sent)):
            self._repeats[signature(call.effect.name, payload)] = _uncertain(call.seq)

    @cached_property
    def _repeats(self) -> dict[str, str]:
        """By signature, why sending that write would be a repeat."""
        store, run = self._context.store, self._context.run
        notes = {}
        for ancestor in self._ancestors(run):
            records = Records(store, ancestor.no)
            for row in records.rows("is_write"):
                if (row.error or {}).get("type") not in REFUSALS and not row.meta.get("dryRun"):
                    note = f"{ancestor.id} made this same write at #{row.seq}."
                    notes.update(dict.fromkeys(_signatures(records, row), note))
            for intent in intents.open_intents(store, ancestor.no).values():
                notes[intent.signature] = f"{ancestor.id} may have made this same write."
        records = Records(store, run.no)
        for row in records.rows("is_error"):
            if row.meta.get("uncertain"):
                notes.update(dict.fromkeys(_signatures(records, row), _uncertain(row.seq)))
        return notes

    def _ancestors(self, run: RunSummary) -> list[RunSummary]:
        parents = select_runs(self._context.store, "id = ? AND no < ?", run.parent, run.no)
        return [*self._ancestors(parents[0]), parents[0]] if parents else []


def _uncertain(seq: int) -> str:
    return f"The outcome of #{seq}, the same write, is uncertain: it may have happened already."


def _signatures(records: Records, row: Record) -> list[str]:
    payloads = [loads(records.input_json(row) or "null")]
    if edited := row.meta.get("approval", {}).get("edited"):
        payloads.append(edited)
    return [signature(row.name, payload) for payload in payloads]
