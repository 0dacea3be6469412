"""The strict cursor: serves a program its own records, in order. Resume, replay and fork use it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from anyruntime.model.differences import differences
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.chunks import brief
from anyruntime.store.journal import Journal
from anyruntime.store.records import Record, Records

_DIFFERENCES_SHOWN = 20
_NOUNS = {"effect": "the effect", "begin": "the start of span", "end": "the end of span"}


class Cursor:
    def __init__(
        self,
        source: Records,
        journal: Journal,
        *,
        goes_live: bool,
        before: int | None = None,
        reloads_sources: bool = False,
    ) -> None:
        self.source = source
        self.goes_live = goes_live
        self.reloads_sources = reloads_sources
        self._journal = journal
        self.is_resuming = source.run_no == journal.run_no
        self._last = source.last_before_closing()
        end = self._last.seq if self._last else 0
        self._rows: Iterator[Record] = source.rows("seq <= ?", min(end, (before or end + 1) - 1))
        self.cut_short = self._how_it_was_cut_short()
        self.upcoming: Record | None = None
        self.prints_due = 0
        self._hosted: list[Record] = []
        self._advance()

    def _advance(self) -> None:
        self.upcoming, self.prints_due, self._hosted = None, 0, []
        for row in self._rows:
            if row.kind == "print":
                self.prints_due += 1
            elif row.kind == "effect" and row.meta.get("hosted"):
                self._hosted.append(row)
            elif row.kind != "effect" or not self._skips(row):
                self.upcoming = row
                return
        if self.is_resuming:
            self._journal.continue_after(self._last)

    def _skips(self, row: Record) -> bool:
        if row.name == "module.resolve":
            return self.reloads_sources
        # A new build must strand no run, and anyrt records a batch besides its items.
        return row.name in ("kernel.boot", "batch") and not row.error

    @property
    def is_serving(self) -> bool:
        return self.upcoming is not None or not self.goes_live

    def take(self, kind: str, name: str, key: object, input: Any, now_ms: int) -> Record:
        """The record of this step, copied into the new run if there is one.

        `key` is the call's key, or `ok` for the end of a span.
        """
        row = self.upcoming
        if row is None:
            raise self._past_the_end(kind, name, input)
        recorded_key = row.envelope.get("ok" if kind == "end" else "key")
        if (row.kind, row.name, recorded_key) != (kind, name, key):
            raise self._divergence(row, kind, name, key, input)
        if not self.is_resuming:
            for served in (*self._hosted, row):
                self._copy(served, now_ms)
        self._advance()
        if not self.is_serving:
            self._journal.flush()
        return row

    def repeat_refusal(self, name: str) -> None:
        """Refuse `name` again if its refusal is next on record: the cause may be gone by now."""
        row = self.upcoming
        if row and row.error and (row.kind, row.name) == ("effect", name):
            raise EffectError(row.error["type"], row.error["message"])

    def _copy(self, row: Record, now_ms: int) -> None:
        envelope = {**row.envelope, "meta": {**row.meta, "mocked": True, "t": now_ms}}
        source = self.source
        self._journal.append(envelope, source.input_json(row), source.output_json(row), defer=True)

    def printed(self) -> bool:
        """Note a print, and say whether this run has it on record already."""
        was_due = self.prints_due > 0
        self.prints_due -= was_due
        return self.is_resuming and (was_due or self.upcoming is not None)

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
        if row := self.upcoming:
            raise _diverged(row.seq, f"{_step(row.kind, row.name)}, but the program {ending}")
        closing = self.source.last()
        if self.goes_live or self.cut_short or closing is None:
            return
        if closing.envelope.get("ok") != (error is None):
            expected = "the program to finish" if error else "the program to fail"
            raise _diverged(closing.seq, f"{expected}, but it {ending}")

    def _how_it_was_cut_short(self) -> Halt | None:
        closing = self.source.last()
        error = (closing and closing.kind == "cell" and closing.error) or {}
        if error.get("type") in ("FuelExhausted", "Timeout"):
            return Halt("error", error["type"], error["message"])
        if closing and closing.kind == "cell" and not closing.envelope.get("interrupted"):
            return None
        return Halt(
            "interrupted", "RecordEnded", "every record matched; the recorded run never finished"
        )

    def _past_the_end(self, kind: str, name: str, input: Any) -> Halt:
        return self.cut_short or _diverged(
            self._last.seq + 1 if self._last else 1,
            f"the end of the run, but got {_step(kind, name)} {dumps(brief(input))}",
        )

    def _divergence(self, row: Record, kind: str, name: str, key: object, input: Any) -> Halt:
        expected: Object = {"step": _step(row.kind, row.name)}
        actual: Object = {"step": _step(kind, name)}
        if row.kind == kind == "end":
            expected["ok"], actual["ok"] = row.envelope.get("ok"), key
        else:
            expected["input"] = loads(self.source.input_json(row) or "null")
            actual["input"] = input
        found = [
            {side: brief(value) for side, value in difference.items()}
            for difference in islice(differences(expected, actual), _DIFFERENCES_SHOWN)
        ]
        lines = [
            f"  {each['path']}: expected {_shown(each, 'expected')}, got {_shown(each, 'actual')}"
            for each in found
        ]
        return _diverged(row.seq, "\n".join([expected["step"], *lines]), differences=found)


def _step(kind: str, name: str) -> str:
    return f"{_NOUNS.get(kind, kind)} {name}"


def _shown(difference: Object, side: str) -> str:
    return dumps(difference[side]) if side in difference else "nothing"


def _diverged(seq: int, expected: str, **detail: Any) -> Halt:
    message = f"record #{seq} expected {expected}"
    return Halt("diverged", "DivergenceError", message, seq=seq, **detail)
