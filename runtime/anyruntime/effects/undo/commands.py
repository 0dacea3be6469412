"""The requests that take a catalog's command back, from its request and its response."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from anyruntime.catalogs.dotted import MISSING, at
from anyruntime.catalogs.inverses import ITEM, changed_flags, flag_that_reverses, uncovered_flags
from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.schema import UndoSpec
from anyruntime.effects.undo.authors import as_its_author
from anyruntime.effects.undo.evidence import (
    Exchange,
    Knowledge,
    Thing,
    document_in,
    entries,
    members,
    text_of,
)
from anyruntime.effects.undo.steps import AS_IT_WAS, CHANGED, Send, Skip, Step
from anyruntime.environment import Environment
from anyruntime.hosts import origin_of
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object, dumps
from anyruntime.store.blobs import Blobs

NO_INVERSE = "it has no inverse"
_UNSEEN = "the run had not read it first, so the record cannot show that this made the difference"
_NO_DIFFERENCE = "it was so before, and this made no difference"

Read = Callable[[Send], Object]


class CommandUndo:
    """Looks at a thing as it is now, and works out the way back."""

    def __init__(self, environment: Environment, blobs: Blobs) -> None:
        self._environment = environment
        self._blobs = blobs
        self._assumed: dict[Thing, dict[tuple[str, str], Any]] = {}
        """What a dry run has left undone, and goes on as if it had done."""

    def step(self, write: Exchange, before: Knowledge | None, read: Read) -> Step:
        undo = write.leaf.spec.undo
        if undo is None:
            raise Skip(NO_INVERSE)
        if not write.facts.parsed:
            raise Skip("its request is unusual in form, so it may have done more than it says")
        url = write.record.brief_output.get("url") or write.facts.preview["url"]
        if origin_of(url) != origin_of(write.catalog.base_url) and write.record.name == "tool.run":
            raise Skip(f"it went to {urlsplit(url).netloc}, which its catalog no longer names")
        if not changed_flags(undo):
            return self._remove(write, undo, read)
        for name in uncovered_flags(write.leaf, write.facts.flags):
            raise Skip(f"{NO_INVERSE} for --{name}")
        if before is None:
            raise Skip(_UNSEEN)
        return self._reverse(write, undo, before, read)

    def _remove(self, write: Exchange, undo: UndoSpec, read: Read) -> Step:
        by = write.command(undo.by)
        inverse = self._send(write, by, write.flags_for(by, undo.flags))
        now = self._look(write, undo, read)
        if any(at(write.response, made) != at(now, shown) for made, shown in undo.same.items()):
            raise Skip(CHANGED)
        if all(at(now, shown) is MISSING for shown in undo.same.values()):
            raise Skip("its service does not show whether it has changed since")
        return Step([inverse])

    def _reverse(self, write: Exchange, undo: UndoSpec, before: Knowledge, read: Read) -> Step:
        by, look = write.command(undo.by), write.command(undo.look)
        thing = write.thing(look, write.flags_for(look, undo.flags))
        now = Knowledge(self._look(write, undo, read), dict(self._assumed.get(thing, {})))
        reversing = {flag_that_reverses(undo, name) for name in changed_flags(undo)}
        which = {k: v for k, v in write.flags_for(by, undo.flags).items() if k not in reversing}
        left: list[str] = []
        each = list(_members_back(write, undo, before, now, left))
        if values := _values_back(write, undo, before, now, left):
            each.append(values)
        if self._environment.options.dry_run:
            self._assumed[thing] = now.written
        writes = [self._send(write, by, which | values) for values in each]
        return Step(writes, "; ".join(dict.fromkeys(left)) or ("" if writes else _NO_DIFFERENCE))

    def _look(self, write: Exchange, undo: UndoSpec, read: Read) -> Any:
        look = write.command(undo.look)
        output = read(self._send(write, look, write.flags_for(look, undo.flags)))
        if output["status"] in (404, 410):
            raise Skip("it is gone")
        if (shown := document_in(output, self._blobs)) is MISSING:
            raise Skip(f"it could not be checked: {look.action} answered {output['status']}")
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
        request = as_its_author(write, resolved.request)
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
        for member, value in named.items():
            was, is_now = before.has(path, member, lower), now.has(path, member, lower)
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
    back = {}
    for name, path in undo.sets.items():
        flag, lower = write.facts.flags[name], write.leaf.fields[name].lower
        was, is_now = before.value(path), now.value(path)
        if not flag.set or (was is not MISSING and text_of(was, lower) == text_of(flag.value)):
            continue
        if was is MISSING or is_now is MISSING:
            raise Skip(_UNSEEN)
        if text_of(is_now, lower) != text_of(flag.value):
            raise Skip(AS_IT_WAS if is_now == was else CHANGED)
        if was is None:
            left.append(f"--{name} had no value, and cannot be given none")
        else:
            back[flag_that_reverses(undo, name)] = now.written[path, ""] = was
    return back


def _argv(command: Leaf, values: Object) -> Iterator[str]:
    for name, value in values.items():
        field = command.fields[name]
        for each in [value] if field.type == "json" and not field.repeat else members(value):
            if MISSING in members(each) or MASK in text_of(each):
                raise Skip(f"the record does not show the --{name} that its inverse needs")
            if field.type == "boolean":
                yield f"--{name}" if each else f"--no-{name}"
            else:
                yield from (f"--{name}", dumps(each) if field.type == "json" else text_of(each))
