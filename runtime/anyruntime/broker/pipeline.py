"""The one path that every effect takes."""

import time
from collections.abc import Callable
from typing import Any

from anyruntime.broker.call import HOP, Call
from anyruntime.broker.context import Context
from anyruntime.broker.cursor import Cursor
from anyruntime.broker.gatekeeper import Gatekeeper
from anyruntime.broker.mocks import UNMATCHED, Mocked, Mocks
from anyruntime.broker.registry import Effect
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.values import Object, dumps, loads


class Pipeline:
    def __init__(
        self,
        context: Context,
        find_effect: Callable[[str], Effect[Any]],
        gate: Gatekeeper,
        mocks: Mocks,
        cursor: Cursor | None,
    ) -> None:
        self.context = context
        self.find_effect = find_effect
        self.gate = gate
        self.mocks = mocks
        self.cursor = cursor

    def perform(self, call: Call[Any]) -> None:
        """Take a call, which making it has normalized and keyed, through to its record."""
        if self._replay(call):
            return
        try:
            self.check(call)
            if not self._mock(call):
                self.gate.admit(call)
                self._intend(call)
                self._execute(call)
        except EffectError as error:
            self._fail(call, error)
        self._record(call)

    def perform_chain(self, call: Call[Any]) -> Call[Any]:
        """Perform `call` and each call that its output leads to. Returns the last."""
        batch = call.meta.get("batch")
        self.perform(call)
        while call.effect.follow and not call.error:
            step = call.effect.follow(call.effect.name, call.sent, call.output)
            if step is None:
                break
            call = Call(self.find_effect(step[0]), step[1], call.position + HOP)
            call.meta.update({"batch": batch} if batch else {})
            self.perform(call)
        return call

    def perform_hosted(self, name: str, payload: Object, serving: Call[Any], **meta: Any) -> Any:
        """Make a call of the host's own, recorded ahead of the one that it serves."""
        call = Call(self.find_effect(name), payload, f"{serving.position}/{name}")
        call.meta.update(meta, hosted=True)
        try:
            call.describe(self.context)
            self.gate.admit(call)
            self._execute(call)
        except EffectError as error:
            self._fail(call, error)
        self._record(call)
        if call.error:
            raise EffectError(**call.error)
        return call.output

    @property
    def is_serving(self) -> bool:
        return self.cursor is not None and self.cursor.is_serving

    @property
    def serving_cursor(self) -> Cursor | None:
        return self.cursor if self.is_serving else None

    def _replay(self, call: Call[Any]) -> bool:
        cursor, name = self.cursor, call.effect.name
        if cursor is None:
            return False
        if not cursor.is_serving:
            self.cursor = None
            return False
        if cursor.reloads_sources and name == "module.resolve":
            return False
        row = cursor.take("effect", name, call.key, call.input, self.context.elapsed_ms())
        is_fork = cursor.goes_live and not cursor.is_resuming
        call.error, call.seq = row.error, self.context.journal.seq if is_fork else row.seq
        call.output_json = cursor.source.output_json(row) or "null"
        if call.effect.follow:
            call.output = loads(call.output_json)
        if edited := row.meta.get("approval", {}).get("edited"):
            call.revise(edited)
        if "mock" in row.meta:
            self._ask_mock(call)  # Its queues must stand where they stood when the run goes live.
        return True

    def check(self, call: Call[Any]) -> None:
        """Work out the call's facts, and check its capability."""
        intent = self.gate.open_intents.get(call.position)
        if intent and intent.edited is not None:
            call.revise(intent.edited)
        try:
            self.context.check_capability(call.describe(self.context))
        except EffectError:
            # A write that may have happened is for a person to settle, whatever is wrong now.
            if not intent:
                self.gate.withdraw_hold(call)
                raise

    def _ask_mock(self, call: Call[Any]) -> Mocked | None:
        if self.mocks.active and call.effect.mockable:
            return self.mocks.answer(call.effect.name, call.key)
        return None

    def _mock(self, call: Call[Any]) -> bool:
        if (mocked := self._ask_mock(call)) is None:
            return False
        call.meta["mock"] = mocked.origin
        if mocked is UNMATCHED:
            return False
        call.meta["mocked"] = "unmatched" not in mocked.origin
        call.output, call.error = mocked.output, mocked.error
        return True

    def _intend(self, call: Call[Any]) -> None:
        if call.running or "assumed" in call.meta:
            return
        if call.effect.prepare:
            call.effect.prepare(self.context, call)
        self.context.stop.check()
        if call.effect.leaves_process and call.is_write:
            self.gate.declare_intent(call)

    def _execute(self, call: Call[Any]) -> None:
        if "assumed" in call.meta:
            call.output = call.effect.assumed(call) if call.effect.assumed else {"ok": True}
            return
        try:
            call.output = call.running.result() if call.running else self.handle(call)
        except Halt as halt:
            # No resume will ask about this write's intent, so its record must tell.
            if call.is_write and halt.error["type"] == "Timeout":
                message = f"the run timed out during {call.facts.action}, which may have happened"
                raise EffectError("outcome_unknown", message, uncertain=True) from None
            raise

    def handle(self, call: Call[Any]) -> Any:
        started = time.perf_counter()
        try:
            return call.effect.handler(self.context, call)
        finally:
            call.meta["durMs"] = int((time.perf_counter() - started) * 1000)

    def _fail(self, call: Call[Any], error: EffectError) -> None:
        # A message may quote a file name that is not valid Unicode.
        message = error.message.encode(errors="backslashreplace").decode()
        if call.was_cut_off or (error.uncertain and call.facts.mutates):
            call.meta["uncertain"] = True
            message += "" if error.type == "outcome_unknown" else "; the write may have happened"
        call.error = {"type": error.type, "message": self.context.scrubber.text(message)}

    def _record(self, call: Call[Any]) -> None:
        context, facts = self.context, call.facts
        if context.scrubber and call.effect.scrubbed:
            call.output = context.scrubber.value(call.output)
        call.output_json = dumps(call.output)
        meta = {
            "class": "mutate" if facts.mutates else "read",
            "mocked": False,
            "t": context.elapsed_ms(),
            "capability": facts.capability,
            "action": facts.action,
            **call.meta,
        }
        envelope = context.envelope(
            "effect", effect=call.effect.name, key=call.key, error=call.error, meta=meta
        )
        context.journal.append(envelope, dumps(call.input), call.output_json, call.alongside)
        call.seq = context.journal.seq
        if facts.mutates or call.error:
            if "uncertain" in meta:
                self.gate.cautions.note_uncertain(call)
            context.front_end.recorded(envelope, call.input, call.output)
