"""Reads a leaf's flags out of a request. Both doors get their flags here."""

import re
from collections import defaultdict
from typing import Any

from anyruntime.catalogs.call import Call, finite, load_json, members
from anyruntime.catalogs.catalog import MAX_DEPTH
from anyruntime.catalogs.leaf import Field, Key, Leaf, Place
from anyruntime.model.facts import Flag

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_JSON_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def unset(field: Field) -> Flag:
    return Flag([] if field.repeat else field.default, set=False)


def from_text(field: Field, text: str) -> Any:
    """Raises ValueError when the text is not of the field's type."""
    match field.type:
        case "integer" if re.fullmatch(r"-?[0-9]{1,18}", text):
            return int(text)
        case "number" if text.isascii() and "_" not in text:
            return finite(text)
        case "boolean" if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        case "json":
            value, clear = load_json(text)
            if not clear:
                raise ValueError("it has a key twice")
            return value
        case "string":
            return text
    raise ValueError(f"{text!r} is not of type {field.type}")


class FlagReader:
    """Reads a command's flags back out of a raw request."""

    def __init__(self, leaf: Leaf, call: Call, path_values: dict[str, str], *, rpc: bool) -> None:
        self.complete = call.query.clear and call.body.clear
        """The flags say all that the request says."""
        self._leaf = leaf
        self._rpc = rpc
        self._values: dict[str, list[Any]] = defaultdict(list)
        self._messages: list[Any] = []
        self._keyed = [field for field in leaf.fields.values() if field.key]
        for name, text in path_values.items():
            if name in leaf.fields:
                self._take(leaf.fields[name], text, textual=True)
        for key, text in call.query.form:
            self._read_pair(key, text, "query")
        self._read_body(call)
        self.flags = {name: self._flag(field) for name, field in leaf.fields.items()}
        if leaf.mail_key:
            self._read_mail(call)

    def _read_body(self, call: Call) -> None:
        document, form = call.body.document, call.body.form
        untyped = self._rpc and "content-type" not in call.headers
        if call.content and (call.method in ("GET", "HEAD") or untyped or (form and not self._rpc)):
            self.complete = False  # The server may well ignore this body, or read it otherwise.
        for key, text in form:
            self._read_pair(key, text, "body")
        if isinstance(document, list) and self._leaf.spec.bare_list:
            document = {self._leaf.spec.bare_list: document}
        if document not in (None, {}):
            self._read_node((), document)

    def _read_pair(self, key: str, text: str, place: Place) -> None:
        field = self._find((key,), place) or self._find((key, None), place)
        if field:
            self._take(field, text, textual=True)
        elif (key,) not in self._leaf.ignored:
            self.complete = False
            if tuple(key.split(".")) == self._leaf.mail_key:
                self._messages.append(text)

    def _read_node(self, key: Key, node: Any) -> None:
        if key == self._leaf.mail_key:
            self._messages.append(node)
        elif field := self._find(key, "body"):
            self._take(field, node, textual=self._rpc and isinstance(node, str))
        elif key in self._leaf.ignored:
            pass
        elif len(key) > MAX_DEPTH:
            self.complete = False
        elif isinstance(node, dict) and node:
            for name, value in members(node):
                self._read_node((*key, name), value)
        elif isinstance(node, list) and (field := self._list_at(key)):
            # Even an empty list is set: it clears what was there.
            before = len(self._values[field.name])
            for item in node:
                self._read_node((*key, None), item)
            self.complete &= len(self._values[field.name]) == before + len(node)
        else:
            self.complete = False
            if field := self._list_at(key):
                self._take(field, node, textual=False)

    def _list_at(self, key: Key) -> Field | None:
        return next((f for f in self._keyed if f.key[: len(key) + 1] == (*key, None)), None)

    def _find(self, key: Key, place: Place) -> Field | None:
        fields = [field for field in self._keyed if field.key == key]
        for field in fields:
            if field.place == place or self._rpc:
                return field
        if fields:
            self.complete = False  # Many servers merge query and body, but not all.
        return fields[0] if fields else None

    def _take(self, field: Field, value: Any, *, textual: bool) -> None:
        if textual:
            try:
                value = from_text(field, value)
            except ValueError:
                self.complete = False
        elif value is not None and field.type != "json":
            self.complete &= type(value) in _JSON_TYPES[field.type]
        self._values[field.name].append(
            value.lower() if field.lower and isinstance(value, str) else value
        )

    def _flag(self, field: Field) -> Flag:
        values = self._values.get(field.name)
        if values is None:
            return unset(field)
        if field.repeat:
            return Flag(values)
        if len(values) > 1:
            self.complete = False
            return Flag(values)
        # A path always spells its default out, so there the default counts as not set.
        return Flag(values[0], set=field.place != "path" or values[0] != field.default)

    def _read_mail(self, call: Call) -> None:
        from anyruntime.catalogs.mail import Mail, read_base64

        mails = [read_base64(raw) for raw in self._messages]
        mails += [Mail(content) for content in call.body.media]
        self.complete &= len(mails) <= 1 and all(mail and mail.clear for mail in mails)
        for mail in filter(None, mails):
            for name, value in mail.flags().items():
                earlier = self.flags[name].value if isinstance(value, list) else ""
                self.flags[name] = Flag(earlier + value)
