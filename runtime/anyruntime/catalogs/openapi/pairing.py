"""Drafts the plain inverses: a create that has a delete by the id that it returns, and an update
that has a get. Where the description leaves a doubt, it drafts nothing."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from anyruntime.catalogs.inverses import inverse_faults
from anyruntime.catalogs.leaf import Field, Leaf
from anyruntime.catalogs.openapi.document import VARIABLE, Document, Operation, Table, plain
from anyruntime.catalogs.openapi.inputs import Shape, shape_of
from anyruntime.catalogs.openapi.words import slug
from anyruntime.catalogs.schema import CommandSpec
from anyruntime.model.errors import UsageError

_FIELD_NAME = re.compile(r"[\w-]+", re.ASCII)
_REVISION = re.compile(r"(^|-)(updated|modified|edited|etag|version|revision)(-at|-on|-time)?$")
_RECIPIENTS = {"to", "cc", "bcc", "recipient", "recipients"}
_SCALARS = {"string", "integer", "number", "boolean"}
_NO_MEASURE = {"string", "boolean"}
_ID = "{}"

Steps = tuple[str, ...]
"""A route's segments, without a file extension, and with `_ID` for each that a flag fills."""


class DraftedCommand(NamedTuple):
    """An operation of the description, and the command that it became."""

    operation: Operation
    leaf: Leaf

    @property
    def name(self) -> str:
        return self.leaf.spec.name

    @property
    def slots(self) -> list[str]:
        return self.leaf.routes[0].names

    @property
    def steps(self) -> Steps:
        path = VARIABLE.sub(_ID, self.leaf.routes[0].template).removesuffix(".json")
        return tuple(path.strip("/").split("/"))

    @property
    def body_flags(self) -> list[Field]:
        return [field for field in self.leaf.fields.values() if field.place == "body"]


class _Shown(NamedTuple):
    """The thing that a response shows."""

    at: str
    """The key that wraps it, with a dot, as in `droplet.`. Empty if nothing does."""
    fields: Table


def draft_inverses(document: Document, commands: list[DraftedCommand]) -> dict[str, Table]:
    """The `undo` and `items` keys to add, by the name of their command."""
    pairing = _Pairing(document, commands)
    # A description that has used up its steps is still worth its commands.
    with suppress(UsageError):
        for command in commands:
            with suppress(ValueError):  # A reference leads nowhere.
                pairing.pair(command)
    return pairing.added


class _Pairing:
    def __init__(self, document: Document, commands: list[DraftedCommand]) -> None:
        self.added: dict[str, Table] = {}
        self._document = document
        self._leaves = {it.leaf.spec.words: it.leaf for it in commands}
        self._at = {(it.operation.method, it.steps): it for it in reversed(commands)}
        self._removable: dict[str, list[Steps]] = defaultdict(list)
        """The routes of things that can be read and deleted, by the name of their collection."""
        self._holds: dict[Steps, set[str]] = defaultdict(set)
        """By a thing's route, the lists below it that can be added to."""
        for method, steps in self._at:
            below = steps[:-1] if steps[-1] == _ID else steps
            if method in ("POST", "PUT") and below and ("GET", below) in self._at:
                self._holds[below[:-1]].add(slug(below[-1]))
            is_item = len(steps) > 1 and steps[-1] == _ID
            if method == "DELETE" and is_item and ("GET", steps) in self._at:
                self._removable[steps[-2]].append(steps)

    def pair(self, write: DraftedCommand) -> None:
        method, look = write.operation.method, self._at.get(("GET", write.steps))
        # Some services update with a POST to the item itself. Beside a PUT, that creates it.
        has_update = any((it, write.steps) in self._at for it in ("PATCH", "PUT"))
        if method in ("PATCH", "PUT") or (
            method == "POST" and write.steps[-1] == _ID and not has_update
        ):
            if look and (undo := self._setting_back(write, look)):
                self._add(write, "undo", undo)
                self._list_of(look)
        elif method == "POST" and (undo := self._deleting(write)):
            self._add(write, "undo", undo)

    def _add(self, command: DraftedCommand, key: str, value: Table) -> None:
        spec = msgspec.convert({"name": command.name, key: value}, CommandSpec)
        if not any(inverse_faults(replace(command.leaf, spec=spec), self._leaves)):
            self.added[command.name] = {key: value}

    def _deleting(self, create: DraftedCommand) -> Table | None:
        made, home = self._shown(create), self._home_of(create)
        given = {slug(field.wire_name) for field in create.body_flags}
        answers = plain(create.operation.own.get("responses"))
        # To delete a message's record does not unsend it. A 200 beside a 201 finds an older thing.
        if home is None or given & _RECIPIENTS or {"200", "201"} <= answers.keys():
            return None
        by, look = self._at["DELETE", home], self._at["GET", home]
        shown = self._shown(look)
        shared = [name for name in made.fields if name in shown.fields]
        if by.slots != look.slots or not (id_field := _id_field(by.slots[-1], shared)):
            return None
        # What is created under a name of the caller's choice may have been there already.
        if slug(id_field) in given and "201" not in answers:
            return None
        for update in filter(None, (self._at.get((it, home)) for it in ("PATCH", "PUT", "POST"))):
            given |= {slug(field.wire_name) for field in update.body_flags}
        telling = [it for it in shared if slug(it) in given or _REVISION.search(slug(it))]
        kinds = {it: self._kind(shown.fields[it]).removesuffix("[]") for it in telling}
        telling = [it for it in telling if kinds[it] in _SCALARS and it != id_field]
        # Its deletion takes along what was put in it since, so that has to show.
        lists = self._holds[home]
        contents = [it for it in shared if any(f"-{name}-" in f"-{slug(it)}-" for name in lists)]
        contents = [it for it in contents if self._kind(shown.fields[it]) not in _NO_MEASURE]
        if not telling or (lists and not contents):
            return None
        flags = _renamed(by.slots, create.slots) if home[:-1] == create.steps else {}
        return {
            "by": by.name,
            "look": look.name,
            "flags": flags | {by.slots[-1]: f"response.{made.at}{id_field}"},
            "same": {made.at + name: shown.at + name for name in (id_field, *telling, *contents)},
        }

    def _home_of(self, create: DraftedCommand) -> Steps | None:
        """The route of what `create` makes: just below it, or else the one shorter route that
        shows the same fields, as `/issues/comments/{id}` does for `/issues/{n}/comments`."""
        routes = self._removable[create.steps[-1]]
        if (*create.steps, _ID) in routes:
            return (*create.steps, _ID)
        self._document.spend(len(routes))
        fields = self._shown(create).fields.keys()
        alike = [
            steps
            for steps in routes
            if set(steps) <= {*create.steps, _ID}
            and set(self._at["GET", steps].slots[:-1]) <= set(create.slots)
            and self._shown(self._at["GET", steps]).fields.keys() == fields
        ]
        return alike[0] if len(alike) == 1 else None

    def _setting_back(self, update: DraftedCommand, look: DraftedCommand) -> Table | None:
        shown, sets = self._shown(look), {}
        by_slug = {slug(name): name for name in shown.fields}
        for flag in update.body_flags:
            name = by_slug.get(slug(flag.wire_name)) if flag.key else None
            kind = f"{flag.type}[]" if flag.repeat else flag.type
            if name and self._kind(shown.fields[name]) == kind:
                sets[flag.name] = shown.at + name
        # A PUT clears what it leaves out, so its inverse has to be able to give everything.
        if not sets or (update.operation.method == "PUT" and len(sets) < len(update.body_flags)):
            return None
        flags = _renamed(look.slots, update.slots)
        if flags.keys() & update.leaf.fields.keys():
            return None
        undo: Table = {"by": update.name, "look": look.name, "sets": sets}
        made = self._shown(update)
        if {*sets.values()} <= {made.at + name for name in made.fields}:
            undo["answers_as_look"] = True
        return undo | ({"flags": flags} if flags else {})

    def _list_of(self, look: DraftedCommand) -> None:
        """Let the listing of such things count as a read of each one."""
        listing, shown = self._at.get(("GET", look.steps[:-1])), self._shown(look)
        if not listing or shown.at or look.steps[-1] != _ID or look.slots[:-1] != listing.slots:
            return
        whole = self._response(listing)
        parts = {"": whole} | {k: self._shape(it) for k, it in _named(whole.properties).items()}
        lists = [at for at, it in parts.items() if it.is_only("array")]
        if len(lists) == 1:
            fields = _named(self._shape(parts[lists[0]].item).properties).keys() & shown.fields
            if id_field := _id_field(look.slots[-1], fields):
                flags = {look.slots[-1]: id_field}
                self._add(listing, "items", {"of": look.name, "flags": flags, "at": lists[0]})

    def _shape(self, schema: object) -> Shape:
        return shape_of(self._document, schema)

    def _kind(self, schema: object) -> str:
        """A field's type as a flag would name it, such as `integer` or `string[]`."""
        shape = self._shape(schema)
        if is_list := shape.is_only("array"):
            shape = self._shape(shape.item)
        kind = "|".join(shape.kinds or ())
        return f"{kind}[]" if is_list else kind

    def _response(self, command: DraftedCommand) -> Shape:
        responses = plain(command.operation.own.get("responses"))
        response = self._document.table(responses.get("201") or responses.get("200"))
        offered = plain(response.get("content"))
        media = next((plain(it) for mime, it in offered.items() if "json" in mime), response)
        return self._shape(media.get("schema"))

    def _shown(self, command: DraftedCommand) -> _Shown:
        fields = _named(self._response(command).properties)
        wrappers = fields.keys() - {"links", "meta"}
        if len(wrappers) == 1:
            (key,) = wrappers
            if inner := _named(self._shape(fields[key]).properties):
                return _Shown(f"{key}.", inner)
        return _Shown("", fields)


def _named(properties: Table) -> Table:
    """The properties that a catalog's dotted paths can name."""
    return {name: schema for name, schema in properties.items() if _FIELD_NAME.fullmatch(name)}


def _renamed(theirs: list[str], ours: list[str]) -> Table:
    """The path flags that two routes hold in the same place, under different names."""
    return {to: source for to, source in zip(theirs, ours, strict=False) if to != source}


def _id_field(flag: str, fields: Collection[str]) -> str | None:
    """The field that a path flag takes: `id` for `comment-id`, and `number` for `issue-number`
    or `index`. A thing can have both, and the wrong one would name another thing."""
    fitting = [name for name in fields if f"-{flag}".endswith(f"-{slug(name)}")]
    if not fitting and flag == "index" and "number" in fields:
        return "number"
    return min(fitting, key=lambda name: (slug(name) != flag, len(name)), default=None)
