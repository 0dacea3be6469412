"""Writes that may be repeats of one that has already taken effect."""

import posixpath
from functools import cached_property
from typing import Any, NamedTuple

from anyruntime.call import Call, Trail
from anyruntime.gate.twins import signature
from anyruntime.gate.verdict import Concern
from anyruntime.model.facts import Facts
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import key_of, loads
from anyruntime.store import intents, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records

_NO_TRAIL = Trail(lambda: None, None)


class _Redirected(NamedTuple):
    """The writes whose redirects lead to one address."""

    signatures: frozenset[str] = frozenset()
    went_through_at: int | None = None


class Repeats:
    """Asks about a write that took effect, or may have, while its caller saw no success; and in a
    fork, about any write that a run before it made."""

    def __init__(self, store: Store, run: RunSummary) -> None:
        self._store = store
        self._run = run
        self._doubtful: dict[str, str] = {}
        """By signature, why sending that write would be a repeat."""
        self._unconfirmed: dict[str, str] = {}
        """Likewise, until the redirect that answered the write has been followed to a success."""
        self._redirected: dict[str | None, _Redirected] = {}

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        known = (self._doubtful, self._unconfirmed, self._made_earlier) if call.is_write else ()
        if not any(known):
            return None
        same = signature(call.effect.name, call.input)
        return next((Concern(note=notes[same]) for notes in known if same in notes), None)

    def note(self, call: Call[Any], record: Record) -> None:
        if not (record.outcome or self._redirected):
            return
        trail = call.effect.trail
        here, onward = trail(call.sent, call.output) if trail else _NO_TRAIL
        writes, went_through_at = self._redirected.pop(
            here() if self._redirected else None, _Redirected()
        )
        if record.outcome == "unknown" or (record.outcome and onward):
            writes |= {signature(record.name, payload) for payload in (call.input, call.shown)}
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

    @cached_property
    def _made_earlier(self) -> dict[str, str]:
        notes = {}
        for ancestor in runs.ancestors(self._store, self._run):
            records = Records(self._store, ancestor.no)
            for record in filter(_may_have_changed, records.writes()):
                note = f"{ancestor.id} made this same write at #{record.seq}."
                for payload in (loads(records.input_json(record) or "null"), record.edited):
                    notes[signature(record.name, payload)] = note
            for intent in intents.open_intents(self._store, ancestor.no).values():
                notes[intent.signature] = f"{ancestor.id} may have made this same write."
        return notes

    def remark(self, call: Call[Any]) -> str:
        """For a card that is shown anyway: a run before this fork wrote something else there."""
        if not (call.is_write and self._targets):
            return ""
        if signature(call.effect.name, call.input) in self._made_earlier:
            return ""
        return self._targets.get(_target(call.effect.name, call.input, call.facts), "")

    @cached_property
    def _targets(self) -> dict[str | None, str]:
        notes: dict[str | None, str] = {}
        for ancestor in runs.ancestors(self._store, self._run):
            records = Records(self._store, ancestor.no)
            for record in filter(_may_have_changed, records.writes()):
                sent = record.edited or loads(records.input_json(record) or "null")
                target = _target(record.name, sent, records.facts(record))
                if target and not record.meta.mocked:
                    notes[target] = (
                        f"{ancestor.id} wrote to the same target at #{record.seq}, "
                        "with other content."
                    )
        return notes


def _target(name: str, payload: Any, facts: Facts | None) -> str | None:
    """From the payload where it tells, since a record of 0.1.0 has no facts."""
    match payload:
        case {"url": str(url)} if name.startswith("http."):
            return key_of(name, [url, payload.get("params")])
        case {"to": str(path)} | {"path": str(path)} if name.startswith("fs."):
            return key_of("fs", posixpath.normpath(path))
        case {"key": str(key)}:
            return key_of(name, key)
    if facts is None or not (facts.address or facts.target):
        return None
    pinned = [facts.flags[flag].value for flag in facts.target if flag in facts.flags]
    return key_of(facts.action, [facts.address and facts.address.path, pinned])


def _may_have_changed(write: Record) -> bool:
    # A 307 changes nothing and is no error, but the hop that it leads to may be another each time.
    is_plain_failure = write.outcome in ("failed", "refused") and write.is_error
    return not (is_plain_failure or write.meta.dry_run)


def _uncertain(seq: int) -> str:
    return f"The outcome of #{seq}, the same write, is uncertain: it may have happened already."


def _went_through(seq: int | None) -> str:
    return f"#{seq}, the same write, went through; only its redirect was not followed to a success."
