"""The strict cursor: serves a program its own records, in order. Resume, replay and fork use it."""

from itertools import islice
from typing import Any, NamedTuple

from anyruntime.model.differences import differences
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.masks import MASK
from anyruntime.model.plans import STEPS_NOT_SENT
from anyruntime.model.record import Record
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.chunks import brief
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records

_DIFFERENCES_SHOWN = 20
_NOUNS = {"effect": "the call", "begin": "the start of span", "end": "the end of span"}


class Source(NamedTuple):
    """Records to serve."""

    records: Records
    before: int | None = None
    """A fork serves only the records before this seq."""
    reloads_sources: bool = False
    """Modules come from disk, since the program is another than the recorded one."""


class Cursor:
    """Serves `source`. A resumed fork serves its own records, `then` the rest of its parent's."""

    def __init__(
        self, source: Source, journal: Journal, *, goes_live: bool, then: Source | None = None
    ) -> None:
        self.goes_live = goes_live
        self._journal = journal
        self._then = then
        self._taken = 0
        self._prints_on_record = 0
        self._open(source)
        self.cut_short = self._how_it_was_cut_short()
        self._advance()

    def _open(self, source: Source) -> None:
        self.source, self.reloads_sources = source.records, source.reloads_sources
        self.is_resuming = self.source.run_no == self._journal.run_no
        self._last = self.source.last_before_closing()
        end = self._last.seq if self._last else 0
        self._records = self.source.up_to(min(end, (source.before or end + 1) - 1))

    def _seek(self) -> None:
        self.upcoming: Record | None = None
        self.prints_due = 0
        self._hosted: list[Record] = []
        for record in self._records:
            if record.kind == "print":
                self.prints_due += 1
            elif record.kind == "effect" and record.meta.hosted:
                self._hosted.append(record)
            elif record.kind != "effect" or not self._skips(record):
                self.upcoming = record
                return

    def _advance(self) -> None:
        self._seek()
        if self.upcoming or not self.is_resuming:
            return
        self._journal.continue_after(self._last)
        self._prints_on_record = self.prints_due
        if self._then:
            self._open(self._then)
            for _ in range(self._taken + 1):
                self._seek()

    def _skips(self, record: Record) -> bool:
        if record.is_source:
            return self.reloads_sources
        # A new build must strand no run, and anyrt records a batch besides its items.
        return (record.is_boot or record.name == "batch") and not record.error

    @property
    def is_serving(self) -> bool:
        return self.upcoming is not None or not self.goes_live

    def take(self, kind: str, name: str, key: object, input: Any, now_ms: int) -> Record:
        """The record of this step with its output whole, copied into the new run if there is one.

        `key` is the call's key, or `ok` for the end of a span.
        """
        record = self.upcoming
        if record is None:
            raise self._past_the_end(kind, name, input)
        # A secret in a name was scrubbed. The key covers the name as it was.
        is_named = record.name == name or MASK in record.name
        if not is_named or (record.kind, record.ok if kind == "end" else record.key) != (kind, key):
            raise self._divergence(record, kind, name, key, input)
        record.output_json = self.source.output_json(record)
        record.output_chunks = None
        if not self.is_resuming:
            for served in (*self._hosted, record):
                self._journal.append_copy(self.source.whole(served), now_ms)
            record.seq = self._journal.seq if self.goes_live else record.seq
            record.meta.mocked = True
        elif self._then and not (self._then.reloads_sources and record.is_source):
            self._taken += 1
        self._advance()
        if not self.is_serving:
            self._journal.flush()
        return record

    def repeat_refusal(self, name: str) -> None:
        """Refuse `name` again if its refusal is next on record: the cause may be gone by now."""
        record = self.upcoming
        if record and record.error and (record.kind, record.name) == ("effect", name):
            raise EffectError(record.error.type, record.error.message)

    def printed(self) -> bool:
        """Note a print, and say whether this run has it on record already."""
        self.prints_due -= self.prints_due > 0
        self._prints_on_record -= 1
        return self._prints_on_record >= 0 or (self.is_resuming and self.upcoming is not None)

    def check_spent(self) -> None:
        """A replay ends where its run was cut short, which may be inside an endless loop."""
        is_spent = self.upcoming is None and not self.prints_due
        if is_spent and self.cut_short and not self.goes_live and not self.reloads_sources:
            raise self.cut_short

    def check_ending(self, error: Object | None) -> None:
        """The program has ended by itself: did the recorded one end here, and likewise?"""
        if self.goes_live and error and error["type"] in ("FuelExhausted", "MemoryError"):
            return  # A lower limit than last time is no change in the program.
        ending = f"failed ({error['type']}: {error['message']})" if error else "finished"
        if record := self.upcoming:
            raise _diverged(
                record.seq, f"{_step(record.kind, record.name)}, but the program {ending}"
            )
        closing = self.source.last()
        if self.goes_live or self.cut_short or closing is None:
            return
        # An apply can fail for the steps that it left unsent, though its program finished.
        finished = closing.ok or bool(closing.error and closing.error.type == STEPS_NOT_SENT)
        if finished != (error is None):
            expected = "the program to finish" if error else "the program to fail"
            raise _diverged(closing.seq, f"{expected}, but it {ending}")

    def _how_it_was_cut_short(self) -> Halt | None:
        closing = self.source.last()
        error = closing.error if closing and closing.kind == "cell" else None
        if error and error.type in ("FuelExhausted", "Timeout"):
            return Halt("error", error.type, error.message)
        if closing and closing.kind == "cell" and not closing.interrupted:
            return None
        return Halt(
            "interrupted", "RecordEnded", "every record matched; the recorded run never finished"
        )

    def _past_the_end(self, kind: str, name: str, input: Any) -> Halt:
        return self.cut_short or _diverged(
            self._last.seq + 1 if self._last else 1,
            f"the end of the run, but got {_step(kind, name)} {dumps(brief(input))}",
        )

    def _divergence(self, record: Record, kind: str, name: str, key: object, input: Any) -> Halt:
        expected: Object = {"step": _step(record.kind, record.name)}
        actual: Object = {"step": _step(kind, name)}
        if record.kind == kind == "end":
            expected["ok"], actual["ok"] = record.ok, key
        else:
            expected["input"] = loads(self.source.input_json(record) or "null")
            actual["input"] = input
        found = [
            {side: brief(value) for side, value in difference.items()}
            for difference in islice(differences(expected, actual), _DIFFERENCES_SHOWN)
        ]
        lines = [
            f"  {each['path']}: expected {_shown(each, 'expected')}, got {_shown(each, 'actual')}"
            for each in found
        ]
        return _diverged(record.seq, "\n".join([expected["step"], *lines]), differences=found)


def _step(kind: str, name: str) -> str:
    return f"{_NOUNS.get(kind, kind)} {name}"


def _shown(difference: Object, side: str) -> str:
    return dumps(difference[side]) if side in difference else "nothing"


def _diverged(seq: int, expected: str, **detail: Any) -> Halt:
    message = f"record #{seq} expected {expected}"
    return Halt("diverged", "DivergenceError", message, seq=seq, **detail)
