"""Taking a call through the pipeline in one go, with its effect's own handler in the middle."""

import time
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from anyruntime.broker.pipeline import Pipeline, Step
from anyruntime.call import HOP, Call, Effect
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.holds import Decision, Hold
from anyruntime.model.record import CredentialUse
from anyruntime.model.values import Object
from anyruntime.store import intents

POLL_SECONDS = 0.05


class Performer:
    """Performs calls for a caller that waits for each: a program, or the host itself."""

    def __init__(self, pipeline: Pipeline, find_effect: Callable[[str], Effect[Any]]) -> None:
        self.pipeline = pipeline
        self.find_effect = find_effect

    def perform(self, call: Call[Any]) -> Call[Any]:
        """Perform `call` and each call that its output leads to. Returns the last."""
        self._perform_alone(call)
        return self.follow(call)

    def follow(self, call: Call[Any]) -> Call[Any]:
        """Perform the calls that a finished one leads to, each with its own verdict and record."""
        was_edited = False
        while following := call.next_call():
            was_edited, batch = was_edited or call.edit is not None, call.meta.batch
            call = Call(self.find_effect(following.name), following.payload, call.position + HOP)
            call.flaw, call.meta.batch = following.flaw, batch
            self._perform_alone(call)
        if was_edited and not self.pipeline.cursor:
            intents.forget_edits(self.pipeline.journal.store, self.pipeline.journal.run_no)
        return call

    def perform_hosted(self, name: str, payload: Object, serving: Call[Any], ref: str) -> Any:
        """Make a call of the host's own for the account `ref`, ahead of the one that it serves."""
        call = Call(self.find_effect(name), payload, f"{serving.position}/{name}")
        call.meta.hosted, call.meta.credential = True, CredentialUse(ref)
        self._perform_alone(call)
        if call.error:
            raise EffectError(call.error.type, call.error.message)
        return call.output

    def _perform_alone(self, call: Call[Any]) -> None:
        while (step := self.pipeline.begin(call)) is Step.HELD:
            assert call.hold is not None
            if self.pipeline.front_end.on_ask == "park":
                self.pipeline.front_end.held(call.hold)
                raise Halt("parked", "Parked", f"{call.facts.action} waits as {call.hold.id}")
            self.wait(call.hold)
        self.pipeline.finish(call, self.execute(call) if step is Step.READY else UNSET)

    def wait(self, hold: Hold, is_over: Callable[[], bool] = lambda: False) -> Decision | None:
        """Block until someone decides `hold`, or until `is_over`."""
        pipeline = self.pipeline
        with pipeline.stop.waiting_for_person():
            pipeline.front_end.held(hold)
            while not (decision := pipeline.gate.holds.decision(hold)) and not is_over():
                pipeline.stop.sleep(POLL_SECONDS)
        return decision

    def execute(self, call: Call[Any]) -> Any:
        """The output of the call's handler, or its EffectError."""
        started = time.perf_counter()
        try:
            return self.pipeline.parts.bind(call.effect.handler)(call)
        except EffectError as error:
            return error
        except Halt as halt:
            if not (call.is_write and halt.error["type"] == "Timeout"):
                raise
            # No resume will ask about this write's intent, so its record must tell.
            message = f"the run timed out during {call.facts.action}, which may have happened"
            return EffectError("outcome_unknown", message, uncertain=True)
        finally:
            call.meta.dur_ms = int((time.perf_counter() - started) * 1000)
