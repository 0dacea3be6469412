"""One undo: which writes it is about, the way back from each, and what has been sent already."""

from functools import cached_property
from typing import Any

from anyruntime.broker.performer import Performer
from anyruntime.call import Call, checked
from anyruntime.effects.undo.commands import NO_INVERSE, CommandUndo
from anyruntime.effects.undo.evidence import Evidence
from anyruntime.effects.undo.files import FileUndo
from anyruntime.effects.undo.steps import CHANGED, Send, Skip, Step
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.record import Outcome, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import title_of_intent, title_of_record
from anyruntime.model.undo import UNDO_PROGRAM, UndoArgs
from anyruntime.model.values import Object, key_of
from anyruntime.posix.locks import FileLock
from anyruntime.store import intents, runs, undoing
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records

_NOT_CHANGED: dict[Outcome | None, str] = {
    "failed": "it failed, and changed nothing",
    "refused": "it was refused, and never sent",
    "unknown": "its outcome is unknown",
    "assumed": "it was marked done, so there is no answer on record",
}
_LEFT_OUT = "it was left out of the plan, and never sent"


class Undoing:
    """The host's side of an undo run."""

    def __init__(
        self,
        environment: Environment,
        run: RunSummary,
        journal: Journal,
        performer: Performer,
        files: FileUndo,
        commands: CommandUndo,
    ) -> None:
        if environment.options.program != UNDO_PROGRAM:
            raise EffectError("unavailable", "this is for `anyconsole undo` alone")
        self._args = checked("undo", environment.options.args, UndoArgs)
        self._environment, self._run, self._journal = environment, run, journal
        self._performer, self._files, self._commands = performer, files, commands
        self._store = journal.store
        if (undone := runs.run_called(self._store, self._args.run)) is None:
            raise EffectError(
                "KeyError", f"{self._args.run} has been pruned, with all that it kept"
            )
        self._undone, self._records = undone, Records(self._store, undone.no)
        self._just_checked: int | None = None
        self._lock = FileLock(environment.places.locks / f"undo-{undone.id}")

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self._environment, self._records)

    def listing(self) -> list[Object]:
        """Newest first. One with a `why` needs no looking into."""
        wanted, found = set(self._args.seqs), []
        for write in self._records.writes():
            if not write.meta.mocked and (not wanted or write.seq in wanted):
                action, title = write.meta.action or write.name, title_of_record(write).text
                why = _LEFT_OUT if write.meta.dry_run else _NOT_CHANGED.get(write.outcome)
                found.append({"seq": write.seq, "action": action, "title": title, "why": why})
        for intent in () if wanted else intents.open_intents(self._store, self._undone.no).values():
            title, why = title_of_intent(intent).text, _NOT_CHANGED["unknown"]
            found.append({"seq": None, "action": intent.action, "title": title, "why": why})
        return found[::-1]

    def step(self, seq: int, asking: Call[Any]) -> Step:
        try:
            step = self._way_back(self._records.row(seq), asking)
        except Skip as skip:
            step = Step(why=str(skip))
        except EffectError as error:
            step = Step(why=f"it could not be checked: {error.message}")
        self._just_checked = seq
        return self._less_what_was_sent(seq, step)

    def _way_back(self, write: Record | None, asking: Call[Any]) -> Step:
        if write is None or write.outcome != "changed" or write.meta.mocked:
            raise Skip("it changed nothing")
        if write.name.startswith("fs."):
            return self._files.step(undoing.changes_of(self._store, self._undone.no, write.seq))
        if write.name == "agent.call":
            raise Skip("a wrapped agent made it, and no copy of what was there was kept")
        if (exchange := self._evidence.exchange(write)) is None:
            raise Skip(NO_INVERSE)

        def read(send: Send) -> Object:
            # The host's own call, which a resume does not serve: it must look again.
            position = f"{asking.position}/look"
            call = Call(self._performer.find_effect(send.effect), send.payload, position)
            call.meta.hosted = True
            if error := self._performer.perform(call).error:
                raise EffectError(error.type, error.message)
            return dict(call.output)

        return self._commands.step(exchange, self._evidence.before.get(write.seq), read)

    def _less_what_was_sent(self, seq: int, step: Step) -> Step:
        sent = list(undoing.attempts(self._store, self._undone, seq, self._run))
        for doubtful in (each for each in sent if not each.is_certain):
            return Step(why=f"{doubtful.run} may have undone it already")
        keys = {each.key for each in sent}
        writes = [each for each in step.writes if key_of(*each) not in keys]
        if sent and not writes:
            return Step(why=f"{sent[0].run} has undone it already")
        return step._replace(writes=writes)

    def check_again(self, call: Call[Any]) -> None:
        """The thing may have changed, or another undo been first, while this one waited."""
        spans = self._journal.open_spans
        seq = spans[0].brief_input.get("seq") if spans else None
        if not isinstance(seq, int):
            raise EffectError("unavailable", "an undo makes no write of its own")
        own = Send(call.effect.name, call.literal)
        if call.hold or self._just_checked != seq:
            step = self.step(seq, call)
            self._just_checked = None
            if own not in step.writes:
                raise EffectError("approval_stale", step.why or CHANGED)
        # Held until the write is on record, so that two undos cannot both find it unsent.
        self._lock.acquire()
        call.alongside.append(self._lock.release)
        if not (step := self._less_what_was_sent(seq, Step([own]))).writes:
            raise EffectError("approval_stale", step.why)

    def latest_outcome(self) -> Outcome | None:
        own = Records(self._store, self._run.no)
        for write in own.select("is_write", limit=1, backwards=True):
            # A step that is left out of a plan is answered with a made-up success.
            is_left_out = write.meta.dry_run and not self._environment.options.dry_run
            return "refused" if is_left_out else write.outcome
        return None

    def close(self) -> None:
        self._lock.release()
