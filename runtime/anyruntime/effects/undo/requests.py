"""The requests that take a catalog's command back.

`Evidence` finds what the run's own reads showed of each thing before it wrote to it. `CommandUndo`
compares that with the thing as it is now, and makes the inverse, as whoever made the write.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from msgspec.structs import replace

from anyruntime.auth.misplaced import PASSWORD_IN_URL, SECRET_HEADERS
from anyruntime.auth.stand_ins import PREFIX
from anyruntime.call import Call
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.dotted import MISSING, at
from anyruntime.catalogs.inverses import (
    ITEM,
    RESPONSE,
    changed_flags,
    flag_that_reverses,
    uncovered_flags,
)
from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.schema import UndoSpec
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.hosts import origin_of
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import MODEL_CALL, Facts
from anyruntime.model.masks import MASK
from anyruntime.model.record import Record
from anyruntime.model.undo import AS_IT_WAS, CHANGED, Send, Skip, WayBack
from anyruntime.model.values import Object, dumps, is_blob_ref, loads
from anyruntime.store import plans, runs
from anyruntime.store.blobs import BlobStore
from anyruntime.store.records import Records

Thing = tuple[str, ...]
"""The account, the read that shows it, and that read's flags."""

NO_INVERSE = "it has no inverse"
_UNSEEN = "the run had not read it first, so the record cannot show that this made the difference"
_RESPELLED = "its service does not show the value as it was sent, so the earlier one is in doubt"
_EMPTY: tuple[Any, ...] = (None, "", [])
_NO_DIFFERENCE = "it was so before, and this made no difference"

Read = Callable[[Send], Object]

_ABOUT_ONE_REQUEST = re.compile(
    r"^(accept|content-|if-|connection$|expect$|host$|transfer-encoding$|user-agent$)"
    r"|idempoten|request-?id|trace|nonce|signature|digest|date$|timestamp"
)
_UNKNOWN_ACCOUNT = (
    "it was not sent with a key that anyconsole holds, so its inverse would go as another account"
)


class Exchange(NamedTuple):
    """A recorded request and its response, in its catalog's words."""

    record: Record
    payload: Object
    facts: Facts
    catalog: Catalog
    leaf: Leaf
    response: Any

    @property
    def is_whole(self) -> bool:
        """Whether the response is the usual one. Google's `fields` asks for only a part of it."""
        request = self.facts.request
        return not (request and "fields" in parse_qs(urlsplit(request.url).query))

    def command(self, name: str) -> Leaf:
        return self.catalog.leaves[tuple(name.split())]

    def flags_for(self, other: Leaf, sources: Mapping[str, str]) -> Object:
        """Those that `other` needs or `sources` names. MISSING where this exchange has none,
        though an optional flag that it left unset stays unset."""
        values = {}
        for name in dict.fromkeys([*other.needed, *(it for it in sources if it in other.fields)]):
            source = sources.get(name, name)
            if source.startswith(RESPONSE):
                values[name] = at(self.response, source.removeprefix(RESPONSE))
            else:
                flag = self.facts.flags.get(source)
                if flag and not flag.set and name not in other.needed:
                    continue
                values[name] = flag.value if flag else other.fields[name].default
        return {name: MISSING if value is None else value for name, value in values.items()}

    def shows(self, path: str) -> Any:
        """A field as the write left it, or MISSING if its response does not tell."""
        undo = self.leaf.spec.undo
        return at(self.response, path) if undo and undo.answers_as_look else MISSING

    def ignored_flags(self) -> list[str]:
        """Those whose values the response does not show, as when a service takes "" for none."""
        sets = self.leaf.spec.undo.sets if self.leaf.spec.undo else {}
        return [
            name
            for name, path in sets.items()
            if (flag := self.facts.flags[name]).set
            and (shown := self.shows(path)) is not MISSING
            and not (_is_same(shown, flag.value) or (shown in _EMPTY and flag.value in _EMPTY))
        ]

    def thing(self, look: Leaf, values: Object) -> Thing:
        named = (text_of(values[name], look.fields[name].lower) for name in look.needed)
        return (self.facts.binding.account, look.action, *named)


@dataclass
class Knowledge:
    """What a read showed of a thing, and what the run's writes have made of that since."""

    shown: Any
    written: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By field and member: whether it is in that list. By field and "": its value."""

    is_whole: bool = True
    """False if the read asked for only some fields, so that a missing list may not be empty."""

    def value(self, path: str) -> Any:
        return self.written.get((path, ""), at(self.shown, path))

    def has(self, undo: UndoSpec, path: str, member: str, lower: bool) -> Any:
        """True, False or MISSING."""
        found = entries(self.shown, path, lower, undo.omits_empty and self.is_whole)
        return self.written.get((path, member), MISSING if found is None else member in found)

    def shows_what_changes(self, write: Exchange, undo: UndoSpec) -> bool:
        paths = {k: path for k, path in changed_flags(undo).items() if write.facts.flags[k].set}
        return all(
            (self.value(path) if name in undo.sets else self.has(undo, path, "", False))
            is not MISSING
            for name, path in paths.items()
        )

    def lost_in(self, write: Exchange, path: str, lower: bool) -> list[str]:
        """The members that the write's response shows to have left a list."""
        undo = write.leaf.spec.undo
        assert undo is not None
        left = entries(write.response, path, lower, undo.omits_empty and write.is_whole)
        if not undo.answers_as_look or write.response is MISSING or left is None:
            return []
        known = [
            *(entries(self.shown, path, lower) or ()),
            *(it for at, it in self.written if at == path),
        ]
        had = (it for it in dict.fromkeys(known) if self.has(undo, path, it, lower) is True)
        return [member for member in had if member not in left]

    def after(self, write: Exchange) -> "Knowledge":
        undo, written = write.leaf.spec.undo, dict(self.written)
        assert undo is not None
        for name, path in changed_flags(undo).items():
            flag, lower = write.facts.flags[name], write.leaf.fields[name].lower
            if name in undo.sets and write.shows(path) is not MISSING:
                written[path, ""] = write.shows(path)
            elif flag.set and name in undo.sets:
                written[path, ""] = flag.value
            for member in members(flag.value) if flag.set and name not in undo.sets else ():
                written[path, text_of(member, lower)] = name in undo.adds
            for member in self.lost_in(write, path, lower) if name in undo.removes else ():
                written[path, member] = False
        for path in undo.restores.values():
            written[path, ""] = at(write.response, path)
        return Knowledge(self.shown, written, self.is_whole)


def entries(
    document: Any, path: str, lower: bool, omits_empty: bool = False
) -> dict[str, Any] | None:
    """The items of `labels[].name|id`, by each name that they go by. None if it is not shown."""
    to_list, _, in_item = path.partition("[]")
    items = at(document, to_list)
    if items is MISSING and omits_empty:
        return {}
    if not isinstance(items, list | None):
        return None
    names = in_item.split("|")
    return {text_of(at(item, name), lower): item for item in items or () for name in names}


def members(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text_of(value: Any, lower: bool = False) -> str:
    text = "" if value is MISSING else value if isinstance(value, str) else dumps(value)
    return text.lower() if lower else text


def document_in(output: Any, blobs: BlobStore) -> Any:
    """The JSON of a successful response, or else MISSING."""
    match output:
        case {"status": int(status), "body": body} if 200 <= status < 300:
            with suppress(ValueError, EffectError, RecursionError):
                if is_blob_ref(body):
                    return loads(blobs.path(body["__blob"]).read_text("utf-8-sig"))
                return loads(body.removeprefix("\ufeff")) if isinstance(body, str) else body
    return MISSING


class Evidence:
    """Walks a run once, and keeps what was known just before each of its writes.

    A run that sends a queue reads nothing itself, so it starts from what the queuing run read."""

    def __init__(
        self, environment: Environment, records: Records, only: Iterable[Record] | None = None
    ) -> None:
        self._environment = environment
        self._known: dict[Thing, Knowledge] = {}
        self._paths: dict[Thing, str] = {}
        for earlier in _runs_behind_queue(records) if only is None else ():
            self._walk(*earlier)
        self._walk(records, records.effects() if only is None else only)

    def _walk(self, records: Records, effects: Iterable[Record]) -> None:
        self._records = records
        self.before: dict[int, Knowledge | None] = {}
        for record in effects:
            # What a fork was served was true when its parent ran.
            if not record.meta.mocked and record.outcome not in ("refused", "failed", "queued"):
                self._note(record)

    def known(self, thing: Thing) -> Knowledge | None:
        return self._known.get(thing)

    def exchange(self, record: Record) -> Exchange | None:
        """As the catalogs read it today, so one that has since gained an inverse applies."""
        payload, facts = self._described(record)
        if facts and facts.action.endswith(".api") and len(facts.also) == 1:
            facts = replace(facts.also[0], binding=facts.binding, subject=facts.subject)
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
        exchange = None if record.meta.capability == MODEL_CALL else self.exchange(record)
        if not record.is_write:
            if exchange and exchange.facts.parsed and exchange.response is not MISSING:
                for look, values, shown in _things_shown(exchange):
                    thing = exchange.thing(look, values)
                    self._known[thing] = Knowledge(shown, is_whole=exchange.is_whole)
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
        elif exchange and undo:
            look = exchange.command(undo.look)
            thing = exchange.thing(look, exchange.flags_for(look, undo.flags))
            self.before[record.seq] = self.known(thing)
        elif not undo and (facts := self._described(record)[1]) and facts.address:
            self._forget_at(facts.address.path)

    def _forget_at(self, path: str) -> None:
        """No catalog says what this write does, so what was read at its address is out of date."""
        written = f"{path.lower()}/"
        for thing in [it for it in self._known if f"{self._paths[it]}/" in written]:
            del self._known[thing]


def _runs_behind_queue(records: Records) -> Iterator[tuple[Records, Iterable[Record]]]:
    """If this run sends a queue: the run that queued, and the applies that came before this one."""
    store = records.store
    [run] = runs.select_runs(store, "no = ?", records.run_no)
    options = runs.options_of(store, run)
    approval = options.plan if options and options.queued_by else None
    if not (approval and (queuing := runs.run_called(store, approval.run))):
        return
    # A live run reads on after the review, and may then see what the apply has done.
    night = Records(store, queuing.no)
    yield night, night.rows("kind = 'effect' AND seq <= ?", approval.last_seq)
    for run_id in takewhile(lambda each: each != run.id, plans.applies(store, queuing.no)):
        if applied := runs.run_called(store, run_id):
            sent = Records(store, applied.no)
            yield sent, sent.effects()


def has_read_first(
    environment: Environment,
    records: Records,
    facts: Facts,
    mentioning: Callable[[str], Iterable[Record]],
) -> bool:
    """Whether an undo of a write that waits will know the item's earlier state.

    `mentioning` gives the earlier records that hold an id, newest first. So a long run is read
    only as far back as its last look at the item."""
    found = environment.catalogs.command_of(facts.action)
    if not (found and (undo := found[1].spec.undo)):
        return False
    write = Exchange(Record(kind="effect"), {}, facts, *found, MISSING)
    look = write.command(undo.look)
    thing = write.thing(look, write.flags_for(look, undo.flags))
    since: list[Record] = []
    for record in mentioning(thing[-1] if look.needed else ""):
        if record.is_write:
            # A plan's earlier steps will have been made by the time that this one is.
            since.append(replace(record, outcome="changed") if record.meta.assumed else record)
        elif Evidence(environment, records, [record]).known(thing):
            known = Evidence(environment, records, [record, *reversed(since)]).known(thing)
            return bool(known and known.shows_what_changes(write, undo))
    return False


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


class CommandUndo:
    """Looks at a thing as it is now, and works out the way back."""

    def __init__(self, environment: Environment, blobs: BlobStore) -> None:
        self._environment = environment
        self._blobs = blobs
        self._assumed: dict[Thing, dict[tuple[str, str], Any]] = {}
        """What a dry run has left undone, and goes on as if it had done."""

    def step(self, write: Exchange, before: Knowledge | None, read: Read) -> WayBack:
        undo = write.leaf.spec.undo
        if undo is None:
            raise Skip(NO_INVERSE)
        if not write.facts.parsed:
            raise Skip("its request is unusual in form, so it may have done more than it says")
        assert write.facts.request is not None
        url = write.record.brief_output.get("url") or write.facts.request.url
        if origin_of(url) != origin_of(write.catalog.base_url) and write.record.name == "tool.run":
            raise Skip(f"it went to {urlsplit(url).netloc}, which its catalog no longer names")
        if not changed_flags(undo):
            if before:
                raise Skip("the run had read it earlier, so this did not make it")
            return self._remove(write, undo, read)
        for name in uncovered_flags(write.leaf, write.facts.flags):
            raise Skip(f"{NO_INVERSE} for --{name}")
        if before is None:
            raise Skip(_UNSEEN)
        return self._reverse(write, undo, before, read)

    def _remove(self, write: Exchange, undo: UndoSpec, read: Read) -> WayBack:
        by = write.command(undo.by)
        inverse = self._send(write, by, write.flags_for(by, undo.flags))
        now = self._look(write, undo, read)
        pairs = [(at(write.response, made), at(now, shown)) for made, shown in undo.same.items()]
        if any(made != shown and not _is_same(made, shown) for made, shown in pairs):
            raise Skip(CHANGED)
        if all(at(now, shown) is MISSING for shown in undo.same.values()):
            raise Skip("its service does not show whether it has changed since")
        return WayBack([inverse])

    def _reverse(self, write: Exchange, undo: UndoSpec, before: Knowledge, read: Read) -> WayBack:
        by, look = write.command(undo.by), write.command(undo.look)
        thing = write.thing(look, write.flags_for(look, undo.flags))
        now = Knowledge(self._look(write, undo, read), dict(self._assumed.get(thing, {})))
        reversing = {flag_that_reverses(undo, name) for name in changed_flags(undo)}
        reversing -= undo.sets.keys() & by.needed
        which = {k: v for k, v in write.flags_for(by, undo.flags).items() if k not in reversing}
        left: list[str] = []
        each = list(_members_back(write, undo, before, now, left))
        if values := _values_back(write, undo, before, now, left):
            each.append(values)
        if self._environment.options.dry_run:
            self._assumed[thing] = now.written
        writes = [self._send(write, by, which | values) for values in each]
        return WayBack(writes, "; ".join(dict.fromkeys(left)) or ("" if writes else _NO_DIFFERENCE))

    def _look(self, write: Exchange, undo: UndoSpec, read: Read) -> Any:
        look = write.command(undo.look)
        output = read(self._send(write, look, write.flags_for(look, undo.flags)))
        status, shown = output["status"], document_in(output, self._blobs)
        if status in (404, 410):
            raise Skip("it is gone")
        # Slack refuses with a 200, and only the body says so.
        failures = write.catalog.spec.failure
        failure = next((it for it in failures if it.covers(status) and it.fits(shown)), None)
        if failure or shown is MISSING:
            answer = (failure and failure.reason_in(shown)) or status
            raise Skip(f"it could not be checked: {look.action} answered {answer}")
        return shown

    def _send(self, write: Exchange, command: Leaf, values: Object) -> Send:
        """As the same account that made `write`."""
        tool, argv = write.catalog.spec.id, [*command.spec.words, *_argv(command, values)]
        account = write.payload.get("account") if write.record.name == "tool.run" else None
        resolved = self._environment.catalogs.resolve(tool, argv, account)
        if resolved.request is None or resolved.method is None:
            raise Skip(
                f"its inverse cannot be made: {(resolved.usage or '').partition(chr(10))[0]}"
            )
        request = _as_its_author(write, resolved.request)
        if request != resolved.request:
            return Send(f"http.{resolved.method.lower()}", request | {"redirects": 0})
        return Send(
            "tool.run", {"tool": tool, "argv": argv} | ({"account": account} if account else {})
        )


def _members_back(
    write: Exchange, undo: UndoSpec, before: Knowledge, now: Knowledge, left: list[str]
) -> Iterator[Object]:
    """One call for each, so that a second undo can tell which have been made."""
    for name, path in (undo.adds | undo.removes).items():
        flag, lower, joins = (
            write.facts.flags[name],
            write.leaf.fields[name].lower,
            name in undo.adds,
        )
        reverse = flag_that_reverses(undo, name)
        named = {text_of(it, lower): it for it in (members(flag.value) if flag.set else ())}
        # Gmail takes a message out of the inbox as it puts it in the trash.
        named |= {
            it: it
            for it in ([] if joins else before.lost_in(write, path, lower))
            if it not in named
        }
        for member, value in named.items():
            was, is_now = before.has(undo, path, member, lower), now.has(undo, path, member, lower)
            if MISSING in (was, is_now) or was == joins or is_now != joins:
                why = _UNSEEN if MISSING in (was, is_now) else CHANGED
                why = _NO_DIFFERENCE if was == joins else why
                left.append(f"{member}: {why}" if len(named) > 1 else why)
                continue
            item = (entries((now if joins else before).shown, path, lower) or {}).get(member)
            if (source := undo.flags.get(reverse, "")).startswith(ITEM):
                value = at(item, source.removeprefix(ITEM))
            elif item is not None and isinstance(value, str) and "|" not in path:
                value = at(item, path.partition("[]")[2])  # As its service spells it.
            now.written[path, member] = not joins
            yield {reverse: [value]}


def _values_back(
    write: Exchange, undo: UndoSpec, before: Knowledge, now: Knowledge, left: list[str]
) -> Object:
    back, kept, by = {}, {}, write.command(undo.by)
    is_put = by.routes[0].method == "PUT"
    for name, path in undo.sets.items():
        flag, lower = write.facts.flags[name], write.leaf.fields[name].lower
        was, made, is_now = before.value(path), write.shows(path), now.value(path)
        reverse = flag_that_reverses(undo, name)
        is_untouched = _is_same(made, is_now)
        # Many a service clears what an update leaves out, so what might not survive is sent again.
        is_at_risk = made is not MISSING and (flag.set or not is_untouched)
        if (is_at_risk or reverse in by.needed) and is_now not in (MISSING, *_EMPTY):
            kept[reverse] = flag.value if flag.set and is_untouched else is_now
        if not flag.set:
            if is_untouched and was not in (MISSING, *_EMPTY) and not _is_same(was, made):
                if made in _EMPTY or made is False:
                    back[reverse] = now.written[path, ""] = was
                elif not is_put:
                    left.append(f"--{name} has changed too, perhaps by this write, and stays")
            continue
        if was is not MISSING and text_of(was, lower) == text_of(flag.value):
            continue
        if was is MISSING or is_now is MISSING:
            raise Skip(_UNSEEN)
        if text_of(is_now, lower) != text_of(flag.value):
            if is_untouched and is_now == was:
                continue
            raise Skip(AS_IT_WAS if is_now == was else _RESPELLED if is_untouched else CHANGED)
        if was in (None, []) and not by.fields[reverse].clearable:
            left.append(f"--{name} had no value, and cannot be given none")
        else:
            back[reverse] = now.written[path, ""] = was
    if not back:
        return {}
    for name, path in undo.restores.items():
        if (was := before.value(path)) not in (MISSING, None, now.value(path)):
            back[name] = now.written[path, ""] = was
    return (_with_the_rest(write, undo, before, now) if is_put else kept) | back


def _is_same(shown: Any, other: Any) -> bool:
    """A service may list a set's members in any order."""
    one, two = (sorted(map(text_of, members(it))) for it in (shown, other))
    return MISSING not in (shown, other) and one == two


def _with_the_rest(write: Exchange, undo: UndoSpec, before: Knowledge, now: Knowledge) -> Object:
    """A PUT clears what it leaves out, so its inverse gives every field its earlier value."""
    rest = {}
    for name, path in undo.sets.items():
        was, is_now = before.value(path), now.value(path)
        is_cleared = not write.facts.flags[name].set and is_now in (MISSING, *_EMPTY)
        if was != is_now and not is_cleared:
            raise Skip(CHANGED)
        if was not in (MISSING, None, []):
            rest[flag_that_reverses(undo, name)] = now.written[path, ""] = was
    return rest


def _argv(command: Leaf, values: Object) -> Iterator[str]:
    for name, value in values.items():
        field = command.fields[name]
        if field.clearable and value in (None, []):
            yield f"--no-{name}"
            continue
        for each in [value] if field.type == "json" and not field.repeat else members(value):
            if MISSING in members(each) or MASK in text_of(each):
                raise Skip(f"the record does not show the --{name} that its inverse needs")
            if field.type == "boolean":
                yield f"--{name}" if each else f"--no-{name}"
            else:
                yield from (f"--{name}", dumps(each) if field.type == "json" else text_of(each))


def _as_its_author(write: Exchange, request: Object) -> Object:
    """`request`, as its catalog makes it, with the key and the headers that `write` had."""
    is_command = write.record.name == "tool.run"
    sent = write.facts.binding.request or write.payload
    if not is_command and (credential := _credential(write, request.get("credential"))):
        request = request | {"credential": credential}
    # Any other header may say whose request it is, as `Sudo` or a tenant's id does.
    usual: Object = request.get("headers") or {}
    kept = {
        name.lower(): value
        for name, value in (sent.get("headers") or {}).items()
        if isinstance(value, str)
        and PREFIX not in value
        and name.lower() not in SECRET_HEADERS
        and not _ABOUT_ONE_REQUEST.search(name.lower())
    }
    if any(MASK in value for value in kept.values()):
        raise Skip(_UNKNOWN_ACCOUNT)
    headers = {name.lower(): value for name, value in usual.items()}
    return request if kept.items() <= headers.items() else request | {"headers": headers | kept}


def _credential(write: Exchange, usual: Object | None) -> Object | None:
    """For the inverse of a raw request. `usual` is the catalog's own."""
    if named := write.payload.get("credential"):
        return dict(named)
    stand_in, headers = write.record.meta.credential, write.payload.get("headers") or {}
    if usual:
        if not stand_in and headers and write.record.meta.action == write.record.name:
            raise Skip("it had no catalog when it was sent, and the record does not say as whom")
        if not stand_in:
            raise Skip(_UNKNOWN_ACCOUNT)
        return usual | {"ref": stand_in.ref}
    if stand_in:
        tool = write.catalog.spec.id
        raise Skip(f"its catalog does not say where a key goes; give [tools.{tool}] a credential")
    in_header = any(name.lower() in SECRET_HEADERS for name in headers)
    in_url = PASSWORD_IN_URL.match(write.payload["url"])
    if in_header or in_url or write.facts.binding.account:
        raise Skip(_UNKNOWN_ACCOUNT)
    return None
