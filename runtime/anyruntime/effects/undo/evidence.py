"""What a run's own reads show of each thing, at the moment of each write to it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.dotted import MISSING, at
from anyruntime.catalogs.inverses import RESPONSE, changed_flags, uncovered_flags
from anyruntime.catalogs.leaf import Leaf
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.record import Record
from anyruntime.model.values import Object, dumps, is_blob_ref, loads
from anyruntime.store.blobs import Blobs
from anyruntime.store.records import Records

Thing = tuple[str, ...]
"""The account, the read that shows it, and that read's flags."""


class Exchange(NamedTuple):
    """A recorded request and its response, in its catalog's words."""

    record: Record
    payload: Object
    facts: Facts
    catalog: Catalog
    leaf: Leaf
    response: Any

    def command(self, name: str) -> Leaf:
        return self.catalog.leaves[tuple(name.split())]

    def flags_for(self, other: Leaf, sources: Mapping[str, str]) -> Object:
        """Those that `other` needs or `sources` names. MISSING where this exchange has none."""
        values = {}
        for name in dict.fromkeys([*other.needed, *(it for it in sources if it in other.fields)]):
            source = sources.get(name, name)
            if source.startswith(RESPONSE):
                values[name] = at(self.response, source.removeprefix(RESPONSE))
            else:
                flag = self.facts.flags.get(source)
                values[name] = flag.value if flag else other.fields[name].default
        return {name: MISSING if value is None else value for name, value in values.items()}

    def thing(self, look: Leaf, values: Object) -> Thing:
        named = (text_of(values[name], look.fields[name].lower) for name in look.needed)
        return (self.facts.binding.get("account", ""), look.action, *named)


@dataclass
class Knowledge:
    """What a read showed of a thing, and what the run's writes have made of that since."""

    shown: Any
    written: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By field and member: whether it is in that list. By field and "": its value."""

    def value(self, path: str) -> Any:
        return self.written.get((path, ""), at(self.shown, path))

    def has(self, path: str, member: str, lower: bool) -> Any:
        """True, False or MISSING."""
        found = entries(self.shown, path, lower)
        return self.written.get((path, member), MISSING if found is None else member in found)

    def after(self, write: Exchange) -> "Knowledge":
        undo, written = write.leaf.spec.undo, dict(self.written)
        assert undo is not None
        for name, path in changed_flags(undo).items():
            flag, lower = write.facts.flags[name], write.leaf.fields[name].lower
            if flag.set and name in undo.sets:
                written[path, ""] = flag.value
            for member in members(flag.value) if flag.set and name not in undo.sets else ():
                written[path, text_of(member, lower)] = name in undo.adds
        return Knowledge(self.shown, written)


def entries(document: Any, path: str, lower: bool) -> dict[str, Any] | None:
    """The items of `labels[].name|id`, by each name that they go by. None if it is not shown."""
    to_list, _, in_item = path.partition("[]")
    items = at(document, to_list)
    if not isinstance(items, list | None):
        return None
    names = in_item.split("|")
    return {text_of(at(item, name), lower): item for item in items or () for name in names}


def members(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text_of(value: Any, lower: bool = False) -> str:
    text = "" if value is MISSING else value if isinstance(value, str) else dumps(value)
    return text.lower() if lower else text


def document_in(output: Any, blobs: Blobs) -> Any:
    """The JSON of a successful response, or else MISSING."""
    match output:
        case {"status": int(status), "body": body} if 200 <= status < 300:
            with suppress(ValueError, EffectError, RecursionError):
                if is_blob_ref(body):
                    return loads(blobs.path(body["__blob"]).read_text("utf-8-sig"))
                return loads(body.removeprefix("\ufeff")) if isinstance(body, str) else body
    return MISSING


class Evidence:
    """Walks a run once, and keeps what was known just before each of its writes."""

    def __init__(self, environment: Environment, records: Records) -> None:
        self._environment, self._records = environment, records
        self._known: dict[Thing, Knowledge] = {}
        self._paths: dict[Thing, str] = {}
        self.before: dict[int, Knowledge | None] = {}
        for record in records.effects():
            # What a fork was served was true when its parent ran.
            if not record.meta.mocked and record.outcome not in ("refused", "failed"):
                self._note(record)

    def exchange(self, record: Record) -> Exchange | None:
        """As the catalogs read it today, so one that has since gained an inverse applies."""
        payload, facts = self._described(record)
        if facts and facts.action.endswith(".api") and len(facts.also) == 1:
            facts = replace(facts.also[0], binding=facts.binding, preview=facts.preview)
        if not (facts and (found := self._environment.catalogs.command_of(facts.action))):
            return None
        output = loads(self._records.output_json(record) or "null")
        response = document_in(output, self._records.store.blobs)
        return Exchange(record, payload, facts, *found, response)

    def _described(self, record: Record) -> tuple[Object, Facts | None]:
        if record.name == "tool.run" or record.name.startswith("http."):
            payload = record.edited or loads(self._records.input_json(record) or "{}")
            with suppress(EffectError):
                return payload, Call(find_effect(record.name), payload, "").describe(
                    self._environment
                )
        return {}, None

    def _note(self, record: Record) -> None:
        exchange = None if record.meta.usage else self.exchange(record)
        if not record.is_write:
            if exchange and exchange.facts.parsed and exchange.response is not MISSING:
                for look, values, shown in _things_shown(exchange):
                    thing = exchange.thing(look, values)
                    self._known[thing] = Knowledge(shown)
                    self._paths[thing] = _path_of(look, values)
            return
        undo = exchange and exchange.leaf.spec.undo
        if exchange and undo and changed_flags(undo):
            look = exchange.command(undo.look)
            thing = exchange.thing(look, exchange.flags_for(look, undo.flags))
            known = self.before[record.seq] = self._known.pop(thing, None)
            is_clear = exchange.facts.parsed and record.outcome == "changed"
            if known and is_clear and not uncovered_flags(exchange.leaf, exchange.facts.flags):
                self._known[thing] = known.after(exchange)
        elif not undo and (facts := self._described(record)[1]) and facts.address:
            self._forget_at(facts.address.path)

    def _forget_at(self, path: str) -> None:
        """No catalog says what this write does, so what was read at its address is out of date."""
        written = f"{path.lower()}/"
        for thing in [it for it in self._known if f"{self._paths[it]}/" in written]:
            del self._known[thing]


def _things_shown(read: Exchange) -> Iterator[tuple[Leaf, Object, Any]]:
    yield read.leaf, read.flags_for(read.leaf, {}), read.response
    if items := read.leaf.spec.items:
        look, listed = read.command(items.of), at(read.response, items.at)
        for item in listed if isinstance(listed, list) else ():
            own = {name: at(item, path) for name, path in items.flags.items()}
            yield look, read.flags_for(look, {}) | own, item


def _path_of(look: Leaf, values: Object) -> str:
    template = look.routes[0].template
    return re.sub(r"\{(.*?)\*?\}", lambda slot: text_of(values[slot[1]]), template).lower()
