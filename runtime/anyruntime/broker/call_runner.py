"""Taking a call through the pipeline in one go, for a caller that waits for it."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from anyruntime.broker.pipeline import Next, Pipeline
from anyruntime.call import HOP, Call, Effect
from anyruntime.gate.verdict import Concern
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.facts import ConsentWanted, Facts, KeyForHost, KeyWanted
from anyruntime.model.holds import Decision, Hold
from anyruntime.model.record import Meta
from anyruntime.model.values import Object
from anyruntime.store import holds

POLL_SECONDS = 0.05


class CallRunner:
    """Performs calls for a program, and for the host itself: it is each effect's `Host`."""

    def __init__(self, pipeline: Pipeline, find_effect: Callable[[str], Effect[Any]]) -> None:
        self.pipeline = pipeline
        self._find_effect = find_effect
        pipeline.context.host = self

    def perform(self, call: Call[Any]) -> Call[Any]:
        """Perform `call` and each call that its output leads to. Returns the last."""
        self._perform_alone(call)
        return self.follow(call)

    def follow(self, call: Call[Any]) -> Call[Any]:
        """Perform the calls that a finished one leads to, each with its own verdict and record."""
        was_edited = False
        while following := call.next_call():
            was_edited, batch = was_edited or call.edit is not None, call.meta.batch
            call = Call(self._find_effect(following.name), following.payload, call.position + HOP)
            call.flaw, call.meta.batch = following.flaw, batch
            self._perform_alone(call)
        if was_edited and not self.pipeline.cursor:
            holds.forget_edits(self.pipeline.journal.store, self.pipeline.journal.run_no)
        return call

    def perform_hosted(
        self, name: str, payload: Object, position: str, meta: Meta | None = None
    ) -> Call[Any]:
        call = Call(self._find_effect(name), payload, position)
        call.meta = replace(meta or call.meta, hosted=True)
        return self.perform(call)

    def begin(self, call: Call[Any]) -> Next:
        """Begin the call, and wait here for whatever is slow. It may still be held."""
        while (step := self.pipeline.begin(call)) is Next.SLOW:
            self.pipeline.prepare(call)
        return step

    def _perform_alone(self, call: Call[Any]) -> None:
        while (step := self.begin(call)) is Next.HELD:
            assert call.hold is not None
            if self.pipeline.front_end.on_ask == "park":
                self.pipeline.front_end.held(call.hold)
                raise Halt("parked", "Parked", f"{call.facts.action} waits as {call.hold.id}")
            self._wait(call.hold, lambda: self.pipeline.gate.approve_by_new_rules([call]))
        self.pipeline.finish(call, self.execute(call) if step is Next.READY else UNSET)

    def _wait(self, hold: Hold, is_over: Callable[[], object]) -> Decision | None:
        """Wait for a decision. `is_over` is called at each look, and can end the wait early."""
        pipeline = self.pipeline
        with pipeline.stop.waiting_for_person():
            pipeline.front_end.held(hold)
            while not (decision := pipeline.gate.holds.decision(hold)) and not is_over():
                pipeline.stop.sleep(POLL_SECONDS)
        return decision

    def ask_person(
        self,
        call: Call[Any],
        wanted: KeyWanted | KeyForHost | ConsentWanted,
        prompt: object,
        is_over: Callable[[], bool],
        note: str = "",
    ) -> Decision | None:
        pipeline, store = self.pipeline, self.pipeline.journal.store
        concern = Concern("consent" if isinstance(wanted, ConsentWanted) else "secret", note)
        facts = call.facts
        call.facts = replace(facts.as_judged(), binding=facts.binding, subject=wanted)
        try:
            # A console that sees the hold must find its prompt.
            with store.transaction():
                hold = pipeline.gate.holds.place(call, concern)
                pipeline.front_end.prompts[hold.id] = prompt
        finally:
            call.facts = facts
        # In the sandbox the command that asks is still running, and its changes are being noted.
        context = pipeline.context
        is_sandbox = context.environment.options.sandbox
        try:
            with context.history.waiting_for_person() if is_sandbox else nullcontext():
                return self._wait(hold, is_over)
        finally:
            holds.close(store, hold.id)
            del pipeline.front_end.prompts[hold.id]

    def stricter_rule(self, facts: Facts, passed: Facts) -> bool:
        verdict_on = self.pipeline.gate.verdict_on
        verdict = verdict_on(facts)
        return verdict.decision != "allow" and verdict.rule not in (None, verdict_on(passed).rule)

    def execute(self, call: Call[Any]) -> Any:
        """Run a call that is ready. Returns its output, or its EffectError."""
        started = time.perf_counter()
        try:
            return call.effect.run(call, self.pipeline.context)
        except EffectError as error:
            return error
        except Halt as halt:
            if not ((call.is_write or call.meta.usage) and halt.error["type"] == "Timeout"):
                raise
            # No resume will come to it, so its record must tell of the write, or of the cost.
            message = f"the run timed out during {call.facts.action}, which may have happened"
            return EffectError("outcome_unknown", message, uncertain=True)
        finally:
            call.meta.dur_ms = int((time.perf_counter() - started) * 1000)
