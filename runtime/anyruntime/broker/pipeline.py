"""The one path that every call takes, whoever makes it."""

import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from anyruntime.broker.cursor import Cursor
from anyruntime.broker.issued_tokens import IssuedTokens
from anyruntime.broker.mocks import UNMATCHED, Mocked, Mocks
from anyruntime.call import Call, Context, Stage, checked
from anyruntime.gate.gate import Gate
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import ShellCommand
from anyruntime.model.outcome import is_bad_news, outcome_without_output
from anyruntime.model.record import CredentialUse, Failure, Outcome, Record
from anyruntime.model.values import dumps, loads
from anyruntime.store import holds

RECORDED_FILES = 200
CUT = "Interrupted"
"""The error of a read that was still on its way when the run ended."""


class Next(Enum):
    """What a driver does once `begin` has answered."""

    DONE = "served, mocked, skipped or refused: `finish` it as it is"
    HELD = "wait until `call.hold` is decided, then `begin` again"
    SLOW = "`prepare` it, which may wait for the keyring, a server or a person; then `begin` again"
    READY = "run it, then `finish` it with the result"


class Pipeline:
    """Takes calls from `begin` to `finish`. Any number may be between the two, on one thread."""

    def __init__(
        self,
        context: Context,
        gate: Gate,
        mocks: Mocks,
        cursor: Cursor | None,
        ahead: dict[str, Record],
    ) -> None:
        self.context, self.gate = context, gate
        self.journal, self.stop = context.journal, context.stop
        self.front_end, self.scrubber = context.front_end, context.scrubber
        self.mocks = mocks
        self._tokens = IssuedTokens(context)
        self.cursor = cursor
        self.ahead = ahead
        """By position, reads that were sent early, and whose turn has not come."""
        self.last_check: Callable[[Call[Any]], None] | None = None
        """Checks each write once more, after any wait at the gate. Raises EffectError."""

    def begin(self, call: Call[Any]) -> Next:
        """Take the call as far as it can go without waiting."""
        try:
            return Next.DONE if call.error else self._advance(call)
        except EffectError as error:
            self._fail(call, error)
            return Next.DONE

    def _advance(self, call: Call[Any]) -> Next:
        if call.stage is Stage.NEW:
            if self._serve(call):
                return Next.DONE
            self.gate.check(call)
            if self._mock(call) or self._answer_from_ahead(call):
                return Next.DONE
            call.stage = Stage.CHECKED
            if call.effect.learns or self._first_question(call):
                return Next.SLOW
        if call.stage is Stage.CHECKED:
            if not self.gate.admit(call):
                return Next.HELD
            if call.meta.assumed:
                is_queued = call.meta.outcome == "queued"
                call.output = (call.effect.queued if is_queued else call.effect.assumed)(call)
                return Next.DONE
            call.stage = Stage.ADMITTED
            if self.last_check or call.effect.waits_to_prepare(call):
                return Next.SLOW
            call.effect.prepare(call, self.context)
        self._intend(call)
        return Next.READY

    def prepare(self, call: Call[Any]) -> None:
        """Do what `begin` called slow. If that fails, the next `begin` answers *done*."""
        try:
            if call.stage is Stage.CHECKED:
                self.learn(call)
                while ask := self._first_question(call):
                    ask()
                return
            if self.last_check and call.is_write and not call.meta.hosted:
                self.last_check(call)
            call.effect.prepare(call, self.context)
        except EffectError as error:
            self._fail(call, error)

    def _first_question(self, call: Call[Any]) -> Callable[[], None] | None:
        """Nothing is asked for a call that a rule refuses anyway."""
        ask = call.effect.first_question(call, self.context)
        return ask if ask and not self.gate.verdict_on(call.facts).refusal else None

    def learn(self, call: Call[Any]) -> None:
        """Fetch what a checked call's facts depend on, and work them out again. A call that
        could not be checked is left for a person to settle."""
        if call.effect.learns and call.facts is not call.effect.facts:
            call.effect.learn(call, self.context)
            self.gate.check(call)

    def finish(self, call: Call[Any], result: Any = UNSET) -> None:
        """Record the call. `result` is an output or an EffectError; an error withdraws a hold."""
        if call.is_recorded:
            return
        if call.was_cut_off:
            self._recall(call)
        self.gate.holds.withdraw(call)
        if call.is_watched:
            self._note_files(call)
        record = self._record_of(call, result)
        if call.edit is not None and call.sent != call.shown and call.next_call():
            where = (self.journal.store, self.journal.run_no, call.position)
            call.alongside.append(partial(holds.keep_edit, *where, call.edit))
        if call.position in self.journal.awaited_costs:
            call.alongside.append(partial(self.journal.note_cost, call.position, is_awaited=False))
        judged = None if call.facts is call.effect.facts else call.facts.as_judged()
        intent_at = call.position if call.has_intent else None
        self.journal.append(record, judged, call.alongside, intent_at=intent_at)
        call.seq, call.is_recorded = record.seq, True
        self.gate.note(call, record)
        if call.facts.mutates or call.error:
            self.front_end.recorded(record)
        if call.is_write:
            self.stop.write_ended(call)

    def _note_files(self, call: Call[Any]) -> None:
        only_reads = call.facts.only_looks
        files, keep = self.context.history.after(call.position, only_reads=only_reads)
        call.alongside.append(keep)
        call.meta.files = files[:RECORDED_FILES]
        call.meta.more_files = len(files) - len(call.meta.files)
        if not files and self.context.environment.options.sandbox:
            # All else that it did passed the gate by itself, so it was a look.
            call.meta.title, call.meta.title_kind = self.gate.title(call)
            call.facts = replace(call.facts, mutates=False)

    def set_aside(self, call: Call[Any], result: Any = UNSET) -> None:
        """The run ends before the turn of a read that was sent, so its closing records it."""
        call.meta.ahead = call.position
        self.journal.awaited_costs.discard(call.position)
        self.ahead[call.position] = self._record_of(call, result)

    def elapsed_ms(self) -> int:
        return int((time.time() - self.context.run.started_at) * 1000)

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
        if cursor.reloads_sources and call.effect.is_source:
            return False
        key = call.key_for(cursor.upcoming)
        record = cursor.take("effect", name, key, call.input, self.elapsed_ms())
        call.error, call.seq, call.is_recorded = record.error, record.seq, True
        call.output_json = self._tokens.revealed(record.output_json or "null")
        if call.effect.redirects:
            call.output = loads(call.output_json)
        if edited := record.edited:
            typed = holds.kept_edit(self.journal.store, self.journal.run_no, call.position)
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
        # The payload was never checked here, and may be one that was refused.
        with suppress(EffectError):
            call.payload = checked(call.effect.name, call.sent, call.effect.payload)
            call.effect.recall(call, self.context)

    def _ask_mock(self, call: Call[Any]) -> Mocked | None:
        if call.effect.mockable and not call.meta.hosted:
            return self.mocks.answer(call)
        return None

    def _mock(self, call: Call[Any]) -> bool:
        if (mocked := self._ask_mock(call)) is None:
            return False
        call.meta.mock = mocked.origin
        if mocked is UNMATCHED:
            return False
        call.meta.mocked = "unmatched" not in mocked.origin
        call.output, call.error = self._tokens.revealed_in(mocked.output), mocked.error
        return True

    def _answer_from_ahead(self, call: Call[Any]) -> bool:
        earlier = self.ahead.pop(call.position, None)
        if not earlier or earlier.key != call.key or (earlier.error and earlier.error.type == CUT):
            return False
        call.output, call.error = self._tokens.revealed_in(earlier.brief_output), earlier.error
        call.meta = replace(earlier.meta, ahead=None)
        self._recall(call)
        return True

    def _intend(self, call: Call[Any]) -> None:
        self.stop.check()
        if call.is_write and (scope := call.effect.may_change(call)):
            call.is_watched = self.context.history.before(call.position, scope)
        # No resume would reach the position of the host's own call, to ask about it.
        if call.is_write and not (call.effect.stays_in_store or call.meta.hosted):
            if not call.facts.exempt:  # A stop cannot wait for the call that is the run itself.
                is_command = isinstance(call.facts.subject, ShellCommand)
                self.stop.write_begins(call, is_command=is_command)
            self.gate.declare_intent(call)
        elif call.meta.step:
            self.gate.spend_step(call)
        if call.facts.is_billed:
            self.journal.note_cost(call.position, is_awaited=True)

    def _fail(self, call: Call[Any], error: EffectError) -> None:
        # A message may quote a file name that is not valid Unicode.
        message = error.message.encode(errors="backslashreplace").decode()
        if call.was_cut_off or call.meta.files or (error.uncertain and call.facts.mutates):
            call.meta.uncertain = True
            message += "" if error.type == "outcome_unknown" else "; the write may have happened"
        call.error = Failure(error.type, self.scrubber.text(message), cause=error.cause)

    def _record_of(self, call: Call[Any], result: Any) -> Record:
        if isinstance(result, EffectError):
            self._fail(call, result)
        elif result is not UNSET:
            call.output = result
        if self.scrubber and not call.effect.is_source:
            call.output = self.scrubber.value(call.output)
        call.output_json = dumps(call.output)
        meta, facts = call.meta, call.facts
        meta.effect_class = "mutate" if facts.mutates else "read"
        meta.mocked, meta.t = bool(meta.mocked), self.elapsed_ms()
        meta.capability, meta.action = facts.capability, facts.action
        # A request's own address tells a read from its neighbours better than a catalog's words.
        if call.is_write or (facts.wording and not facts.request):
            meta.title, meta.title_kind = self.gate.title(call)
        if call.is_write:
            meta.outcome = self._outcome(call)
            if facts.request and facts.request.stand_in:
                # The input masks the header that held it, and an undo must act as the same account.
                meta.credential = CredentialUse(facts.request.stand_in)
        return Record(
            kind="effect",
            name=call.effect.name,
            key=call.key,
            error=call.error,
            meta=meta,
            input_json=dumps(call.input),
            output_json=self._tokens.hidden(call),
            outcome=meta.outcome,
            is_upkeep=not call.effect.is_news(call),
            is_error=is_bad_news(call.output) or meta.outcome == "unknown",
        )

    def _outcome(self, call: Call[Any]) -> Outcome:
        return outcome_without_output(call.error, call.meta) or call.effect.outcome(call)
