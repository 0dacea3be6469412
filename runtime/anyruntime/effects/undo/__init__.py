"""Taking back a run's writes: what the bundled `undo` program asks of the host."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from anyruntime.call import Call, Context, Upkeep, checked
from anyruntime.effects import Nothing, declared
from anyruntime.effects.undo.files import FileUndo, in_order, undos_of
from anyruntime.effects.undo.requests import NO_INVERSE, CommandUndo, Evidence
from anyruntime.model.errors import EffectError
from anyruntime.model.record import Outcome, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import title_of_intent, title_of_record
from anyruntime.model.undo import AS_IT_WAS, CHANGED, UNDO_PROGRAM, Send, Skip, UndoArgs, WayBack
from anyruntime.model.values import Object, key_of
from anyruntime.posix.locks import FileLock
from anyruntime.store import file_history, ledger, runs
from anyruntime.store.database import Store
from anyruntime.store.records import END, Records

_NOT_CHANGED: dict[Outcome | None, str] = {
    "failed": "it failed, and changed nothing",
    "refused": "it was refused, and never sent",
    "queued": "it was queued; undo the run that applied it",
    "unknown": "its outcome is unknown",
    "assumed": "it was marked done, so there is no answer on record",
}
_LEFT_OUT = "it was left out of the plan, and never sent"
_OF_NO_CALL = "Change files during a wait, in the background, or in a call that was cut off"


class WhichWrite(msgspec.Struct):
    """One write of the run that is being undone."""

    seq: int = 0
    before: int = 0
    """In place of `seq`, for changes that have no record: the record that they come before."""

    @property
    def number(self) -> int:
        """As the file history numbers it."""
        return self.seq or -self.before


@declared
class UndoList(Upkeep[Nothing]):
    name = "undo.list"
    payload = Nothing
    mockable = False

    def run(self, call: Call[Nothing], context: Context) -> Object:
        return {"writes": context.shared(Undoing).listing()}


@declared
class UndoStep(Upkeep[WhichWrite]):
    name = "undo.step"
    payload = WhichWrite
    mockable = False

    def run(self, call: Call[WhichWrite], context: Context) -> Object:
        writes, why = context.shared(Undoing).step(call.payload.number, call)
        return {"writes": [each._asdict() for each in writes], "why": why}


@declared
class UndoOutcome(Upkeep[Nothing]):
    name = "undo.outcome"
    payload = Nothing
    mockable = False

    def run(self, call: Call[Nothing], context: Context) -> Object:
        return context.shared(Undoing).latest_outcome()


class _Attempt(NamedTuple):
    """A write that an undo has sent, or may have."""

    undo: RunSummary
    write: Record | None
    """None for one that was cut off."""

    @property
    def is_certain(self) -> bool:
        return self.write is not None and self.write.outcome != "unknown"


def _attempts(store: Store, undone: RunSummary, seq: int) -> Iterator[_Attempt]:
    """All that undos have sent to take back one write. The program names a span after it."""
    for undo in undos_of(store, undone):
        records = Records(store, undo.no)
        for span in records.spans_named(f"undo #{seq}" if seq > 0 else f"undo before #{-seq}"):
            inside = ledger.entries(store, undo.no, span.seq, span.pair or END)
            for write in records.numbered([it.seq for it in inside if it.may_have_changed]):
                if not write.meta.hosted:
                    yield _Attempt(undo, write)
            if ledger.open_intents(store, undo.no):
                still_open = records.open_spans_after(records.last_before_closing())
                if any(each.seq == span.seq for each in still_open):
                    yield _Attempt(undo, None)


class Undoing:
    """The host's side of an undo run: its writes, the way back from each, and what is done."""

    def __init__(self, context: Context) -> None:
        environment, self._store = context.environment, context.store
        if environment.options.program != UNDO_PROGRAM:
            raise EffectError("unavailable", "this is for `anyconsole undo` alone")
        self._args = checked("undo", environment.options.args, UndoArgs)
        if (undone := runs.run_called(self._store, self._args.run)) is None:
            message = f"{self._args.run} has been pruned, with all that it kept"
            raise EffectError("KeyError", message)
        self._context, self._environment = context, environment
        self._undone, self._records = undone, Records(self._store, undone.no)
        # A file that it puts back may hold a token that the run was issued.
        for token in runs.tokens_of(self._store, undone.no):
            context.scrubber.for_record.add(token)
        self._files = FileUndo(context, undone, self._args.seqs)
        self._commands = CommandUndo(environment, context.blobs)
        self._just_checked: int | None = None
        self._pretended: set[int] = set()
        """The writes whose inverse a dry run goes on as if it had sent."""
        self._lock = FileLock(environment.places.locks / f"undo-{undone.id}")
        context.closing.callback(self._lock.release)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self._environment, self._records)

    def listing(self) -> list[Object]:
        """Newest first. One with a `why` needs no looking into."""
        wanted, found = set(self._args.seqs), list[Object]()
        for write in self._records.writes():
            if not write.meta.mocked and (not wanted or write.seq in wanted):
                action, title = write.meta.action or write.name, title_of_record(write).text
                why = None if self._files.has_changes(write.seq) else _why_not(write)
                if not why and (facts := self._records.facts(write)) and facts.command:
                    # Or it would seem that undoing `git push` takes the push back.
                    title += ", as far as it changed files" if write.meta.files else ""
                found.append({"seq": write.seq, "action": action, "title": title, "why": why})
        if wanted:
            return found[::-1]
        for seq in (seq for seq in self._files.calls if seq < 0):
            about = {"action": "fs.write", "title": _OF_NO_CALL, "why": None}
            found.append({"seq": None, "before": -seq, **about})
        found.sort(key=lambda write: in_order(write["seq"] or -write["before"]))
        for intent in ledger.open_intents(self._store, self._undone.no).values():
            title, why = title_of_intent(intent).text, _NOT_CHANGED["unknown"]
            found.append({"seq": None, "action": intent.action, "title": title, "why": why})
        return found[::-1]

    def step(self, seq: int, asking: Call[Any]) -> WayBack:
        self._just_checked = seq
        try:
            if self._files.has_changes(seq):
                return self._file_step(seq)
            step = self._request_step(self._records.row(seq), asking)
        except Skip as skip:
            step = WayBack(why=str(skip))
        except EffectError as error:
            step = WayBack(why=f"it could not be checked: {error.message}")
        if step.writes and self._environment.options.dry_run:
            self._pretended.add(seq)
        return self._less_what_was_sent(seq, step)

    def _file_step(self, seq: int) -> WayBack:
        if any(map(self._may_have_removed_data, self._files.examine_later_than(seq))):
            self._files.skipped.may_be_in_any_file = True
        done: set[str] = set()
        earlier = [it for it in _attempts(self._store, self._undone, seq) if self._stands(it)]
        for undo, write in earlier:
            assert write is not None
            if write.meta.files is None:
                # Release 0.2.0 did not note which files it put back.
                raise Skip(f"{undo.id} has undone it already")
            for call in file_history.changes_by_call(self._store, undo.no, write.seq):
                done |= {change.path for change in call.changes if not change.other_refs}
        step = self._files.step(seq, done)
        if earlier and step.why == AS_IT_WAS:
            return WayBack(why=f"{earlier[0].undo.id} has undone it already")
        return step

    def _stands(self, attempt: _Attempt) -> bool:
        """Whether an undo put files back, and has not itself been undone."""
        undo, write = attempt
        if write is None or not attempt.is_certain:
            return False
        return not any(map(self._stands, _attempts(self._store, undo, write.seq)))

    def _may_have_removed_data(self, seq: int) -> bool:
        """Whether a write that the history cannot account for stays, and may have deleted."""
        write, entry = self._records.row(seq), ledger.entry(self._store, self._undone.no, seq)
        if not (write and entry and entry.is_sent) or write.meta.files is not None:
            return False
        if write.name in ("sh.run", "sh.spawn", "mcp.call", "agent.call"):
            return True
        facts = self._records.facts(write)
        methods = facts.address.methods if facts and facts.address else ()
        is_undone = seq in self._pretended or any(_attempts(self._store, self._undone, seq))
        return entry.may_have_changed and not is_undone and bool({"DELETE", "PUT"} & {*methods})

    def _request_step(self, write: Record | None, asking: Call[Any]) -> WayBack:
        if write is None or write.outcome != "changed" or write.meta.mocked:
            raise Skip("it changed nothing")
        if write.name.startswith("fs.") or write.name == "agent.call":
            raise Skip("no copy of what was there was kept")
        if (exchange := self._evidence.exchange(write)) is None:
            raise Skip(NO_INVERSE)

        def read(send: Send) -> Object:
            # The host's own call, which a resume does not serve: it must look again.
            call = self._context.host.perform_hosted(*send, f"{asking.position}/look")
            if error := call.error:
                raise EffectError(error.type, error.message)
            return dict(call.output)

        return self._commands.step(exchange, self._evidence.before.get(write.seq), read)

    def _less_what_was_sent(self, seq: int, step: WayBack) -> WayBack:
        # The gate asks about a write that was cut off in this very run.
        every = _attempts(self._store, self._undone, seq)
        sent = [it for it in every if it.write or it.undo.no != self._context.run.no]
        if doubtful := next((each for each in sent if not each.is_certain), None):
            return WayBack(why=f"{doubtful.undo.id} may have undone it already")
        keys = {each.write.key for each in sent if each.write}
        writes = [each for each in step.writes if key_of(*each) not in keys]
        if sent and not writes:
            return WayBack(why=f"{sent[0].undo.id} has undone it already")
        return step._replace(writes=writes)

    def check_again(self, call: Call[Any]) -> None:
        """The thing may have changed, or another undo been first, while this one waited."""
        spans = self._context.journal.open_spans
        if not (spans and (seq := checked("undo", spans[0].brief_input, WhichWrite).number)):
            raise EffectError("unavailable", "an undo makes no write of its own")
        own, is_request = Send(call.effect.name, call.literal), not self._files.has_changes(seq)
        if is_request and (call.hold or self._just_checked != seq):
            step = self.step(seq, call)
            self._just_checked = None
            if own not in step.writes:
                raise EffectError("approval_stale", step.why or CHANGED)
        # Held until the write is on record, so that two undos cannot both find it unsent.
        self._lock.acquire()
        call.alongside.append(self._lock.release)
        # A change to files checks for itself that they are still as it expects.
        if is_request and not (step := self._less_what_was_sent(seq, WayBack([own]))).writes:
            raise EffectError("approval_stale", step.why)

    def latest_outcome(self) -> Object:
        own = Records(self._store, self._context.run.no)
        for write in own.select("is_write", limit=1, backwards=True):
            # A step that is left out of a plan is answered with a made-up success.
            is_left_out = write.meta.dry_run and not self._environment.options.dry_run
            evidence = Evidence(self._environment, own, ())
            sent = evidence.exchange(write) if write.outcome == "changed" else None
            ignored = {"ignored": names} if sent and (names := sent.ignored_flags()) else {}
            return {"outcome": "refused" if is_left_out else write.outcome, **ignored}
        return {"outcome": None}


def _why_not(write: Record) -> str | None:
    """Why a write with no changes to files on record cannot be undone, if that is plain."""
    if write.meta.dry_run:
        return _LEFT_OUT
    if write.meta.files is not None and write.outcome in ("changed", "failed"):
        return "it changed no file in the workspace"
    return _NOT_CHANGED.get(write.outcome)
