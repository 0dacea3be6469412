"""Loose replay: answers by key, first in first out, for a whole run or inside one span."""

from collections import defaultdict, deque
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.call import Call
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import MODEL_CALL
from anyruntime.model.record import Failure, MockTally, Record
from anyruntime.model.values import Object, key_of, loads
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run


class _MockedError(msgspec.Struct):
    """An inline record's error, as a program writes it."""

    type: str
    message: str = ""


class _Inline(msgspec.Struct, forbid_unknown_fields=True):
    """An answer written into a mock."""

    effect: str
    input: Any = msgspec.UNSET
    output: Any = msgspec.UNSET
    error: _MockedError | None = None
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
        self._blobs = store.blobs
        self._keys_of: dict[str, list[str]] = defaultdict(list)
        """By effect, the keys of its recorded calls, until `_alike` has them."""
        self._alike: dict[str, list[str]] = defaultdict(list)
        """The same keys, by the key of their input without its noise."""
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
        self._unserved = set(range(len(self._spec.records)))
        for index, record in enumerate(self._spec.records):
            is_wildcard = record.input is msgspec.UNSET
            key = record.effect if is_wildcard else key_of(record.effect, record.input)
            self._inline[key].append((index, record))
        for run in sources:
            records = Records(store, run.no)
            for row in records.effects():
                self._keys_of[row.name].append(row.key or "")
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

    def tally(self) -> MockTally:
        return {**self.filtered, **({"records": sorted(self._unserved)} if self._unserved else {})}

    def answer(self, call: Call[Any]) -> Mocked:
        name, key = call.effect.name, call.key
        found = self._take_inline(key) or self._take_recorded(key)
        found = found or self._take_alike(call) or self._take_inline(name)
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
        self._unserved.discard(index)
        if record.repeat is not True:
            record.repeat -= 1
            if record.repeat <= 0:
                queue.popleft()
        if record.error:
            return Mocked({"inline": index}, error=Failure(record.error.type, record.error.message))
        return Mocked({"inline": index}, record.output)

    def _take_alike(self, call: Call[Any]) -> Mocked | None:
        """Take a record that differs from the call only by what is random in each try."""
        if (wanted := self._key_without_noise(call, call.input)) is None:
            return None
        for key in dict.fromkeys(self._keys_of.pop(call.effect.name, ())):
            if queue := self._recorded[key]:
                _, records, seq = queue[0]
                row = records.row(seq)
                recorded = loads(records.input_json(row) or "null") if row else None
                if alike := self._key_without_noise(call, recorded):
                    self._alike[alike].append(key)
        return next(filter(None, map(self._take_recorded, self._alike[wanted])), None)

    def _key_without_noise(self, call: Call[Any], input: Any) -> str | None:
        plain = call.effect.without_noise(input, self._blobs) if isinstance(input, dict) else input
        return None if plain is input else key_of(call.effect.name, plain)

    def _take_recorded(self, key: str) -> Mocked | None:
        if not (queue := self._recorded.get(key)):
            return None
        run_id, records, seq = queue.popleft()
        if (row := records.row(seq)) is None:
            return None
        return Mocked(
            {"from": run_id, "seq": seq}, loads(records.output_json(row) or "null"), row.error
        )


class ModelAnswers:
    """A dry run's answers from models, for the run that applies its plan.

    A model words things anew each time, and what is sent must be the text that was reviewed.
    """

    def __init__(self, store: Store, run_id: str) -> None:
        self._run_id, self._records = run_id, Records(store, find_run(store, run_id).no)
        self._unread: dict[str, list[Record]] = defaultdict(list)
        """By effect. Only the effect can say which of its calls are equal."""
        self._by_signature: dict[str, deque[Record]] = defaultdict(deque)
        self._effects: set[str] = set()
        for record in self._records.effects():
            is_answer = not (record.is_write or record.is_error or record.meta.mocked)
            if is_answer and record.meta.capability == MODEL_CALL:
                self._unread[record.name].append(record)
                self._effects.add(record.name)

    def take(self, call: Call[Any]) -> Mocked | None:
        effect, records, blobs = call.effect, self._records, self._records.store.blobs
        if effect.name not in self._effects:
            return None
        for record in self._unread.pop(effect.name, ()):
            request = loads(records.input_json(record) or "null")
            self._by_signature[effect.signature(request, blobs)].append(record)
        if not (equal := self._by_signature.get(effect.signature(call.input, blobs))):
            return None
        record = equal.popleft()
        output = loads(records.output_json(record) or "null")
        return Mocked({"from": self._run_id, "seq": record.seq}, output)


class Mocks:
    """The run's mock and those of its open spans. The innermost has the first word."""

    def __init__(self, store: Store, for_run: Object | None, plan: str | None = None) -> None:
        """`plan` is the dry run that this run applies."""
        self._model_answers = ModelAnswers(store, plan) if plan else None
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

    def answer(self, call: Call[Any]) -> Mocked | None:
        """A miss that would go live falls to the mock around it: no span undoes `--mock`."""
        if not (self.active or self._model_answers):
            return None
        answer, name = None, call.effect.name
        self.count(name)
        for mock in self._covering(name):
            if (answer := mock.answer(call)) is not UNMATCHED:
                return answer
        return (self._model_answers and self._model_answers.take(call)) or answer

    def answer_span(self, span: str, key: str) -> Mocked | None:
        for mock in self._covering(span):
            if answer := mock.answer_span(span, key):
                return answer
        return None

    def count(self, name: str) -> None:
        """Note a call that could be mocked, for the tallies of the mocks' filters."""
        for _, mock in self.active:
            mock.count([name, *self._span_names])

    def leave(self) -> MockTally | None:
        """Returns the tally of the span's own mock, if there is anything to tell."""
        is_its_own = self.active and self.active[-1][0] == len(self._span_names)
        self._span_names.pop()
        return (self.active.pop()[1].tally() or None) if is_its_own else None

    def _covering(self, name: str) -> list[Mock]:
        """Innermost first."""
        return [mock for _, mock in reversed(self.active) if mock.covers([name, *self._span_names])]
