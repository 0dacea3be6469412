"""The one path that every call takes, whoever makes it."""

import time
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.broker.cursor import Cursor
from anyruntime.broker.mocks import UNMATCHED, Mocked, Mocks
from anyruntime.broker.parts import Parts
from anyruntime.broker.stop import Stop
from anyruntime.call import Call, checked
from anyruntime.gate.gate import Gate
from anyruntime.model.errors import EffectError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.outcome import is_bad_news, outcome_without_output
from anyruntime.model.record import CredentialUse, Failure, Outcome, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import dumps, loads
from anyruntime.store import intents
from anyruntime.store.journal import Journal

CUT = "Interrupted"
"""The error of a read that was still on its way when the run ended."""
# What a card shows and an approval binds has no bearing on a verdict, and may be large.
_UNJUDGED: dict[str, Any] = {"preview": {}, "binding": {}}


class Step(Enum):
    """What a driver does once `begin` has answered."""

    DONE = "served, mocked, skipped or refused: `finish` it as it is"
    HELD = "wait until `call.hold` is decided, then `begin` again"
    READY = "execute it, then `finish` it with the result"


class Pipeline:
    """Takes calls from `begin` to `finish`. Any number may be between the two, on one thread."""

    def __init__(
        self, parts: Parts, mocks: Mocks, cursor: Cursor | None, ahead: dict[str, Record]
    ) -> None:
        self.parts = parts
        self.gate, self.journal, self.stop = parts.get(Gate), parts.get(Journal), parts.get(Stop)
        self.front_end, self.scrubber = parts.get(FrontEnd), parts.get(Scrubber)
        self.mocks = mocks
        self.cursor = cursor
        self.ahead = ahead
        """By position, reads that were sent early, and whose turn has not come."""
        self._started_at = parts.get(RunSummary).started_at

    def begin(self, call: Call[Any]) -> Step:
        try:
            if call.hold is None:
                if self._serve(call):
                    return Step.DONE
                self.gate.check(call)
                if self._mock(call) or self._answer_from_ahead(call):
                    return Step.DONE
                self.learn(call)
            if not self.gate.admit(call):
                return Step.HELD
            if self._assume(call):
                return Step.DONE
            self._intend(call)
        except EffectError as error:
            self._fail(call, error)
            return Step.DONE
        return Step.READY

    def learn(self, call: Call[Any]) -> None:
        """For a checked call. One that could not be checked is left for a person to settle."""
        if call.effect.learn and call.facts is not call.effect.facts:
            self.parts.bind(call.effect.learn)(call)
            self.gate.check(call)

    def finish(self, call: Call[Any], result: Any = UNSET) -> None:
        """Record the call. `result` is an output or an EffectError; an error withdraws a hold."""
        if call.is_recorded:
            return
        if call.was_cut_off:
            self._recall(call)
        self.gate.holds.withdraw(call)
        record = self._record_of(call, result)
        if call.edit is not None and call.sent != call.shown and call.next_call():
            where = (self.journal.store, self.journal.run_no, call.position)
            call.alongside.append(partial(intents.keep_edit, *where, call.edit))
        judged = None if call.facts is call.effect.facts else replace(call.facts, **_UNJUDGED)
        self.journal.append(record, judged, call.alongside)
        call.seq, call.is_recorded = record.seq, True
        self.gate.note(call, record)
        if call.facts.mutates or call.error:
            self.front_end.recorded(record)

    def set_aside(self, call: Call[Any], result: Any = UNSET) -> None:
        """The run ends before the turn of a read that was sent, so its closing records it."""
        call.meta.ahead = call.position
        self.ahead[call.position] = self._record_of(call, result)

    def elapsed_ms(self) -> int:
        return int((time.time() - self._started_at) * 1000)

    @property
    def serving_cursor(self) -> Cursor | None:
        return self.cursor if self.cursor and self.cursor.is_serving else None

    def _serve(self, call: Call[Any]) -> bool:
        cursor, name = self.cursor, call.effect.name
        if cursor is None or call.meta.hosted:
            return False
        if not cursor.is_serving:
            self.cursor = None
            return False
        if cursor.reloads_sources and name == "module.resolve":
            return False
        key = call.key_for(cursor.upcoming)
        record = cursor.take("effect", name, key, call.input, self.elapsed_ms())
        call.error, call.seq, call.is_recorded = record.error, record.seq, True
        call.output_json = record.output_json or "null"
        if call.effect.follow or call.effect.trail:
            call.output = loads(call.output_json)
        if edited := record.edited:
            typed = intents.kept_edit(self.journal.store, self.journal.run_no, call.position)
            call.revise(typed or edited)
        if record.meta.mock is not None:
            self._ask_mock(call)  # Its queues must stand where they stood when the run goes live.
        elif call.effect.mockable:
            self.mocks.count(name)
        if cursor.goes_live:
            self.gate.note(call, record)
            self._recall(call)
        return True

    def _recall(self, call: Call[Any]) -> None:
        if call.effect.recall:
            # The payload was never checked here, and may be one that was refused.
            with suppress(EffectError):
                call.payload = checked(call.effect.name, call.sent, call.effect.payload)
                self.parts.bind(call.effect.recall)(call)

    def _ask_mock(self, call: Call[Any]) -> Mocked | None:
        if self.mocks.active and call.effect.mockable and not call.meta.hosted:
            return self.mocks.answer(call.effect.name, call.key)
        return None

    def _mock(self, call: Call[Any]) -> bool:
        if (mocked := self._ask_mock(call)) is None:
            return False
        call.meta.mock = mocked.origin
        if mocked is UNMATCHED:
            return False
        call.meta.mocked = "unmatched" not in mocked.origin
        call.output, call.error = mocked.output, mocked.error
        return True

    def _answer_from_ahead(self, call: Call[Any]) -> bool:
        earlier = self.ahead.pop(call.position, None)
        if not earlier or earlier.key != call.key or (earlier.error and earlier.error.type == CUT):
            return False
        call.output, call.error = earlier.brief_output, earlier.error
        call.meta = replace(earlier.meta, ahead=None)
        self._recall(call)
        return True

    def _assume(self, call: Call[Any]) -> bool:
        if call.meta.assumed:
            call.output = call.effect.assumed(call) if call.effect.assumed else {"ok": True}
        return call.meta.assumed

    def _intend(self, call: Call[Any]) -> None:
        if call.effect.prepare:
            self.parts.bind(call.effect.prepare)(call)
        self.stop.check()
        # No resume would reach the position of the host's own call, to ask about it.
        if call.effect.leaves_process and call.is_write and not call.meta.hosted:
            self.gate.declare_intent(call)
        elif call.meta.step:
            self.gate.spend_step(call)

    def _fail(self, call: Call[Any], error: EffectError) -> None:
        # A message may quote a file name that is not valid Unicode.
        message = error.message.encode(errors="backslashreplace").decode()
        if call.was_cut_off or (error.uncertain and call.facts.mutates):
            call.meta.uncertain = True
            message += "" if error.type == "outcome_unknown" else "; the write may have happened"
        call.error = Failure(error.type, self.scrubber.text(message))

    def _record_of(self, call: Call[Any], result: Any) -> Record:
        if isinstance(result, EffectError):
            self._fail(call, result)
        elif result is not UNSET:
            call.output = result
        if self.scrubber and call.effect.scrubbed:
            call.output = self.scrubber.value(call.output)
        call.output_json = dumps(call.output)
        meta, facts = call.meta, call.facts
        meta.effect_class = "mutate" if facts.mutates else "read"
        meta.mocked, meta.t = bool(meta.mocked), self.elapsed_ms()
        meta.capability, meta.action = facts.capability, facts.action
        if call.is_write:
            meta.outcome = self._outcome(call)
            meta.title, meta.title_kind = self.gate.title(call)
            if ref := facts.preview.get("stand_in"):
                # The input masks the header that held it, and an undo must act as the same account.
                meta.credential = CredentialUse(ref)
        return Record(
            kind="effect",
            name=call.effect.name,
            key=call.key,
            error=call.error,
            meta=meta,
            input_json=dumps(call.input),
            output_json=call.output_json,
            outcome=meta.outcome,
            is_error=is_bad_news(call.output) or meta.outcome == "unknown",
        )

    def _outcome(self, call: Call[Any]) -> Outcome:
        if outcome := outcome_without_output(call.error, call.meta):
            return outcome
        return self.parts.bind(call.effect.outcome)(call) if call.effect.outcome else "changed"
