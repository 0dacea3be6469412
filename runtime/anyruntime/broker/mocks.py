"""Loose replay: answers by key, first in first out, for a whole run or inside one span."""

from collections import defaultdict, deque
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.record import Failure
from anyruntime.model.values import Object, key_of, loads
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run


class _Failure(msgspec.Struct):
    """An inline record's error, as a program writes it."""

    type: str
    message: str = ""


class _Inline(msgspec.Struct, forbid_unknown_fields=True):
    """An answer written into a mock."""

    effect: str
    input: Any = msgspec.UNSET
    output: Any = msgspec.UNSET
    error: _Failure | None = None
    repeat: bool | int = False

    def __post_init__(self) -> None:
        if (self.output is msgspec.UNSET) == (self.error is None):
            raise ValueError("give a record either `output` or `error`")


class _Spec(msgspec.Struct, forbid_unknown_fields=True):
    """A mock, as a program writes it."""

    source: str | list[str] = msgspec.field(default_factory=list, name="from")
    records: list[_Inline] = []
    only: str | list[str] = []
    excepted: str | list[str] = msgspec.field(default_factory=list, name="except")
    unmatched: Literal["fail", "live"] = "fail"


class Mocked(NamedTuple):
    """What a mock answers to one call."""

    origin: Object
    """The record's `meta.mock`."""
    output: Any = None
    error: Failure | None = None


UNMATCHED = Mocked({"unmatched": True})


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _named_by(globs: str | list[str], names: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names for glob in _listed(globs))


class Mock:
    """The answers that one mock has left."""

    def __init__(self, store: Store, written: Any) -> None:
        self._inline: dict[str, deque[tuple[int, _Inline]]] = defaultdict(deque)
        self._recorded: dict[str, deque[tuple[str, Records, int]]] = defaultdict(deque)
        try:
            self._spec = msgspec.convert(
                {"from": written} if isinstance(written, str) else written, _Spec
            )
            sources = [find_run(store, run_id) for run_id in _listed(self._spec.source)]
        except (msgspec.ValidationError, UsageError) as error:
            raise EffectError("mock_spec", f"bad mock: {error}") from None
        filters = {"only": self._spec.only, "except": self._spec.excepted}
        self.filtered = {name: 0 for name, globs in filters.items() if globs}
        """For each filter that is set, how many calls it admitted, or removed."""
        for index, record in enumerate(self._spec.records):
            is_wildcard = record.input is msgspec.UNSET
            key = record.effect if is_wildcard else key_of(record.effect, record.input)
            self._inline[key].append((index, record))
        for run in sources:
            records = Records(store, run.no)
            for row in records.effects():
                self._recorded[row.key or ""].append((run.id, records, row.seq))

    def covers(self, names: list[str]) -> bool:
        """`names` are the effect's and its enclosing spans'."""
        only, excepted = self._spec.only, self._spec.excepted
        return (not only or _named_by(only, names)) and not _named_by(excepted, names)

    def count(self, names: list[str]) -> None:
        if _named_by(self._spec.excepted, names):
            self.filtered["except"] += 1
        elif _named_by(self._spec.only, names):
            self.filtered["only"] += 1

    def answer(self, name: str, key: str) -> Mocked:
        found = self._take_inline(key) or self._take_recorded(key) or self._take_inline(name)
        if found or self._spec.unmatched == "live":
            return found or UNMATCHED
        message = f"the mock has no {name} with this input left; set unmatched to live to send it"
        return Mocked(UNMATCHED.origin, error=Failure("mock_unmatched", message))

    def answer_span(self, name: str, key: str) -> Mocked | None:
        """Only an inline record stands in for a whole span; a run's effects serve one by one."""
        return self._take_inline(key) or self._take_inline(name)

    def _take_inline(self, key: str) -> Mocked | None:
        if not (queue := self._inline.get(key)):
            return None
        index, record = queue[0]
        if record.repeat is not True:
            record.repeat -= 1
            if record.repeat <= 0:
                queue.popleft()
        if record.error:
            return Mocked({"inline": index}, error=Failure(record.error.type, record.error.message))
        return Mocked({"inline": index}, record.output)

    def _take_recorded(self, key: str) -> Mocked | None:
        if not (queue := self._recorded.get(key)):
            return None
        run_id, records, seq = queue.popleft()
        if (row := records.row(seq)) is None:
            return None
        return Mocked(
            {"from": run_id, "seq": seq}, loads(records.output_json(row) or "null"), row.error
        )


class Mocks:
    """The run's mock and those of its open spans. The innermost has the first word."""

    def __init__(self, store: Store, for_run: Object | None) -> None:
        self._store = store
        self._span_names: list[str] = []
        self.active: list[tuple[int, Mock]] = [(0, Mock(store, for_run))] if for_run else []

    def enter(self, span: str, written: Any) -> None:
        if written is not None:
            self.active.append((len(self._span_names) + 1, Mock(self._store, written)))
        self._span_names.append(span)

    def reenter(self, span: str, key: str, written: Any) -> None:
        """Enter a span that is served from its record. The run may yet go live inside it."""
        try:
            self.enter(span, written)
        except EffectError:
            # The run that it drew on is gone. An empty mock lets nothing through.
            self.enter(span, {})
        self.answer_span(span, key)

    def answer(self, name: str, key: str) -> Mocked | None:
        """A miss that would go live falls to the mock around it: no span undoes `--mock`."""
        answer = None
        self.count(name)
        for mock in self._covering(name):
            if (answer := mock.answer(name, key)) is not UNMATCHED:
                break
        return answer

    def answer_span(self, span: str, key: str) -> Mocked | None:
        for mock in self._covering(span):
            if answer := mock.answer_span(span, key):
                return answer
        return None

    def count(self, name: str) -> None:
        """Note a call that could be mocked, for the tallies of the mocks' filters."""
        for _, mock in self.active:
            mock.count([name, *self._span_names])

    def leave(self) -> dict[str, int] | None:
        """Returns the tally of the span's own mock, if that has a filter."""
        is_its_own = self.active and self.active[-1][0] == len(self._span_names)
        self._span_names.pop()
        return (self.active.pop()[1].filtered or None) if is_its_own else None

    def _covering(self, name: str) -> list[Mock]:
        """Innermost first."""
        return [mock for _, mock in reversed(self.active) if mock.covers([name, *self._span_names])]
