"""Writes that may be repeats of one that has already taken effect."""

import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from anyruntime.call import Call, Effect
from anyruntime.gate.verdict import Concern
from anyruntime.model.facts import Facts
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import key_of, loads
from anyruntime.store import ledger, plans, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records


class _Redirected(NamedTuple):
    """The writes whose redirects lead to one address."""

    signatures: frozenset[str] = frozenset()
    went_through_at: int | None = None


class Repeats:
    """Asks about a write that took effect, or may have, while its caller saw no success; and in a
    fork, about any write that a run before it made. A run that sends a queue asks for the run that
    filled it."""

    def __init__(self, store: Store, run: RunSummary, queue: RunSummary | None) -> None:
        self._store = store
        self._doubtful: dict[str, str] = {}
        """By signature, why sending that write would be a repeat."""
        self._unconfirmed: dict[str, str] = {}
        """Likewise, until the redirect that answered the write has been followed to a success."""
        self._redirected: dict[str | None, _Redirected] = {}
        self._ancestors = _with_applies(store, runs.ancestors(store, queue or run))
        same_queue = _with_applies(store, [queue]) if queue else []
        self._same_queue = [each for each in same_queue if each.no != run.no]
        """The runs that filled this run's queue or tried to send it. Their doubts are its own."""
        self._made_by_effect: dict[str, dict[str, str]] = {}

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        has_past = self._doubtful or self._unconfirmed or self._ancestors or self._same_queue
        if not (call.is_write and has_past):
            return None
        same = call.effect.repeat_key(call.input, self._store.blobs)
        notes = (self._doubtful, self._unconfirmed, self._made_earlier(call.effect))
        return next((Concern(note=each[same]) for each in notes if same in each), None)

    def note(self, call: Call[Any], record: Record) -> None:
        if not (record.outcome or self._redirected):
            return
        if call.facts.command and call.facts.agent_fields and record.error is None:
            return  # Even if we were told no exit code, the agent has seen how its command ended.
        here, onward = call.effect.trail(call.sent, call.output)
        writes, went_through_at = self._redirected.pop(
            here() if self._redirected else None, _Redirected()
        )
        if record.outcome == "unknown" or (record.outcome and onward):
            writes |= {
                call.effect.repeat_key(it, self._store.blobs) for it in (call.input, call.shown)
            }
        if record.outcome == "unknown":
            self._doubtful.update(dict.fromkeys(writes, _uncertain(record.seq)))
        elif onward and writes:
            others = self._redirected.get(onward, _Redirected())
            at = record.seq if record.outcome == "changed" else went_through_at
            self._redirected[onward] = _Redirected(
                writes | others.signatures, at or others.went_through_at
            )
            self._unconfirmed.update(dict.fromkeys(writes if at else (), _went_through(at)))
        elif not record.is_error:
            for write in writes:
                self._unconfirmed.pop(write, None)

    def _made_earlier(self, effect: Effect[Any]) -> dict[str, str]:
        """By signature, which earlier run made that write with `effect`, or may have."""
        if effect.name in self._made_by_effect:
            return self._made_by_effect[effect.name]
        notes = self._made_by_effect[effect.name] = {}
        for ancestor in (*self._ancestors, *self._same_queue):
            records = Records(self._store, ancestor.no)
            for record in _writes_not_to_repeat(records):
                is_doubtful = record.outcome == "unknown"
                if record.name == effect.name and (is_doubtful or ancestor in self._ancestors):
                    made = "may have made" if is_doubtful else "made"
                    note = f"{ancestor.id} {made} this same write at #{record.seq}."
                    for payload in (loads(records.input_json(record) or "null"), record.edited):
                        notes[effect.repeat_key(payload, self._store.blobs)] = note
            for intent in ledger.open_intents(self._store, ancestor.no).values():
                notes[intent.signature] = f"{ancestor.id} may have made this same write."
        return notes

    def remark(self, call: Call[Any]) -> str:
        """For a card that is shown anyway: a run before this fork wrote something else there."""
        if not (call.is_write and self._targets):
            return ""
        if call.effect.repeat_key(call.input, self._store.blobs) in self._made_earlier(call.effect):
            return ""
        return self._targets.get(_target(call.effect.name, call.input, call.facts), "")

    @cached_property
    def _targets(self) -> dict[str | None, str]:
        notes: dict[str | None, str] = {}
        for ancestor in self._ancestors:
            records = Records(self._store, ancestor.no)
            for record in _writes_not_to_repeat(records):
                sent = record.edited or loads(records.input_json(record) or "null")
                target = _target(record.name, sent, records.facts(record))
                if target and not record.meta.mocked:
                    notes[target] = (
                        f"{ancestor.id} wrote to the same target at #{record.seq}, "
                        "with other content."
                    )
        return notes


def _with_applies(store: Store, planners: list[RunSummary]) -> list[RunSummary]:
    """Add the runs that have sent what these runs queued or planned."""
    ids = [id for run in planners for id in plans.applies(store, run.no)]
    return [*planners, *filter(None, (runs.run_called(store, id) for id in ids))]


def _target(name: str, payload: Any, facts: Facts | None) -> str | None:
    """Key what a write acts on: a URL, a file, a setting, or the item that its catalog names.

    The payload comes first, since a record of 0.1.0 has no facts.
    """
    match payload:
        case {"url": str(url)}:
            return key_of(name, [url, payload.get("params")])
        case {"to": str(path)} | {"path": str(path)}:
            return key_of("fs", posixpath.normpath(path))
        case {"key": str(key)}:
            return key_of(name, key)
    if facts is None or not (facts.address or facts.target):
        return None
    pinned = [facts.flags[flag].value for flag in facts.target if flag in facts.flags]
    return key_of(facts.action, [facts.address and facts.address.path, pinned])


def _writes_not_to_repeat(records: Records) -> Iterator[Record]:
    """An ancestor's writes that took effect or may have, whether it sent them or was served."""
    for entry in ledger.entries(records.store, records.run_no):
        write = records.row(entry.seq) if entry.route != "skipped" else None
        if write is None or write.meta.dry_run or entry.outcome in ("refused", "queued"):
            continue
        # A 307 changes nothing and is no error, but it may lead to another address each time.
        if entry.outcome != "failed" or not write.is_error:
            yield write


def _uncertain(seq: int) -> str:
    return f"The outcome of #{seq}, the same write, is uncertain: it may have happened already."


def _went_through(seq: int | None) -> str:
    return f"#{seq}, the same write, went through; only its redirect was not followed to a success."
