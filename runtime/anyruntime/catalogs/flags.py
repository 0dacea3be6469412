"""Reads a leaf's flags out of a request. Both doors get their flags here."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from anyruntime.catalogs import styles
from anyruntime.catalogs.leaf import MAX_DEPTH, Field, Key, Leaf, Place
from anyruntime.catalogs.wire import (
    MAX_FIELDS,
    Body,
    WireRequest,
    finite,
    load_json,
    members,
    parse_json,
)
from anyruntime.model.facts import Flag

_BOUNDARY = re.compile(r'multipart/form-data; ?boundary=("?)([\w.-]{1,70})\1', re.ASCII)
_PART_HEAD = re.compile(
    rb'Content-Disposition: form-data; name="([^"\\%\r\n]*)"(?:; filename="([^"\\\r\n]*)")?'
    rb"(?:\r\nContent-Type: [\w.+/-]+(?:; ?charset=utf-8)?)?",
    re.IGNORECASE,
)

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_JSON_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def body_of(leaf: Leaf, call: WireRequest) -> Body:
    """A body of another type is read as well as it can be, but is never clear."""
    if leaf.spec.media_type is None or not call.content:
        return call.body
    content_type = call.headers.get("content-type", "")
    declared = leaf.spec.media_type
    is_declared = _mime(content_type) == _mime(declared) or leaf.chooses_media_type
    if is_declared and "content-encoding" not in call.headers:
        with suppress(ValueError):
            match leaf.encoding:
                case "multipart":
                    return _plain_multipart(content_type, call.content)
                case "form" if call.body.document is None:
                    return call.body
                case "raw" if (whole := leaf.whole("body")) and whole.type == "file":
                    return Body(True)
                case "raw" if _is_utf8(content_type):
                    return Body(call.content.decode())
                case "json" if _is_utf8(content_type):
                    return parse_json(call.content)
    return call.body._replace(clear=False)


def _mime(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _is_utf8(content_type: str) -> bool:
    return not re.search(r'charset(?!="?utf-?8"?\s*(;|$))', content_type, re.IGNORECASE)


def _plain_multipart(content_type: str, content: bytes) -> Body:
    """Only the one layout on which parsers agree, as browsers write it. Raises ValueError."""
    if not (boundary := _BOUNDARY.fullmatch(content_type)):
        raise ValueError("the boundary is unusual")
    before, *parts, after = content.split(b"--" + boundary[2].encode(), MAX_FIELDS)
    if before or after not in (b"--", b"--\r\n"):
        raise ValueError("there is more than its parts")
    fields, files = [], []
    for part in parts:
        head, _, payload = part.partition(b"\r\n\r\n")
        named = _PART_HEAD.fullmatch(head[2:])
        if not (named and head.startswith(b"\r\n") and payload.endswith(b"\r\n")):
            raise ValueError("a part is unusual")
        if named[2] is None:
            fields.append((named[1].decode(), payload[:-2].decode()))
        else:
            files.append((named[1].decode(), named[2].decode()))
    return Body(form=tuple(fields), files=tuple(files))


def unset(field: Field) -> Flag:
    return Flag([] if field.repeat else field.default, set=False)


def from_text(field: Field, text: str) -> Any:
    """Raises ValueError when the text is not of the field's type."""
    if not field.or_text:
        return _typed(field, text)
    with suppress(ValueError):
        value = _typed(field, text)
        # Text such as 007 or "quoted" would not survive being typed.
        if isinstance(value, dict | list) or (field.type != "json" and json.dumps(value) == text):
            return value
    return text


def _typed(field: Field, text: str) -> Any:
    match field.type:
        case "integer" if re.fullmatch(r"-?[0-9]{1,19}", text):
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
        case "string" | "file":
            return text
    raise ValueError(f"{text!r} is not of type {field.type}")


class FlagReader:
    """Reads a command's flags back out of a raw request."""

    def __init__(
        self, leaf: Leaf, call: WireRequest, path_values: dict[str, str], *, rpc: bool
    ) -> None:
        self._body = body_of(leaf, call)
        self.complete = call.query.clear and self._body.clear
        """The flags say all that the request says."""
        self._leaf = leaf
        self._rpc = rpc
        self._values: dict[str, list[Any]] = defaultdict(list)
        self._messages: list[Any] = []
        self._spread: dict[str, styles.Pairs] = defaultdict(list)
        self._keyed = [
            field
            for field in leaf.fields.values()
            if field.key and field.place in ("query", "body") and not field.takes_the_rest
        ]
        self._keyed += [replace(it, key=key) for it in self._keyed for key in it.also_keys]
        for name, text in path_values.items():
            if name in leaf.fields:
                self._read_text(leaf.fields[name], text)
        for key, text in call.query.form:
            self._read_pair(key, text, "query")
        self._read_body(call)
        self._read_headers(call)
        for name, pairs in self._spread.items():
            self._read_spread(leaf.fields[name], pairs)
        self.flags = {name: self._flag(field) for name, field in leaf.fields.items()}
        if leaf.mail_key:
            self._read_mail(call)

    def _read_body(self, call: WireRequest) -> None:
        document, form = self._body.document, self._body.form
        untyped = self._rpc and "content-type" not in call.headers
        is_declared = self._leaf.spec.media_type is not None  # Then `body_of` has checked it.
        is_odd = call.method in ("GET", "HEAD") or untyped or (form and not self._rpc)
        if call.content and is_odd and not is_declared:
            self.complete = False  # The server may well ignore this body, or read it otherwise.
        for key, name in self._body.files:
            self._read_file(key, name)
        for key, text in form:
            self._read_pair(key, text, "body")
        if isinstance(document, list) and self._leaf.spec.bare_list:
            document = {self._leaf.spec.bare_list: document}
        whole = self._leaf.whole("body")
        if whole and self._leaf.encoding in ("json", "raw"):
            if document is not None or (call.content and self._body.clear and not form):
                self._read_whole(whole, document)
        elif document not in (None, {}):
            self._read_node((), document)

    def _read_whole(self, whole: Field, document: Any) -> None:
        named = {field.key[0] for field in self._keyed if field.place == "body"}
        if named and isinstance(document, dict):
            for name, value in members(document):
                if name in named:
                    self._read_node((name,), value)
            if rest := {name: value for name, value in document.items() if name not in named}:
                # Many servers take a key in any case, or from the body and the query alike.
                taken = {field.wire_name.lower() for field in self._keyed}
                self.complete &= taken.isdisjoint(map(str.lower, rest))
                self._take(whole, rest, textual=False)
        else:
            # In another shape, it may say what a rule looks for in one of the named flags.
            self.complete &= not named
            self._take(whole, document, textual=False)

    def _read_file(self, key: str, name: str) -> None:
        field = self._find((key,), "body")
        if field and (namer := self._leaf.file_name_of(field)):
            self._take(field, True, textual=False)
            self._take(namer, name, textual=True)
        else:
            self.complete = False

    def _read_headers(self, call: WireRequest) -> None:
        cookies = {}
        for field in self._leaf.fields.values():
            if field.place == "cookie":
                cookies[field.wire_name] = field
            elif field.place == "header" and field.wire_name.lower() in call.headers:
                self._read_text(field, call.headers[field.wire_name.lower()])
        for cookie in call.headers.get("cookie", "").split(";") if cookies else ():
            name, _, text = map(unquote, cookie.strip().partition("="))
            if name in cookies:
                self._read_text(cookies[name], text)

    def _read_text(self, field: Field, text: str) -> None:
        try:
            pieces = styles.split(field, text) if field.is_joined else [text]
        except ValueError:
            self.complete, pieces = False, [text]
        self._values.setdefault(field.name, [])
        for piece in pieces:
            self._take(field, piece, textual=isinstance(piece, str))

    def _read_spread(self, field: Field, pairs: styles.Pairs) -> None:
        try:
            self._take(field, styles.gathered(field, pairs), textual=False)
        except ValueError:
            self.complete = False
            self._take(field, dict(pairs), textual=False)

    def _read_pair(self, key: str, text: str, place: Place) -> None:
        field = self._find((key,), place) or self._find((key, None), place)
        deep = (it for it in self._keyed if it.place == place and styles.is_deep_key(it, key))
        if field and field.style != "deepObject":
            self._read_text(field, text)
        elif field := next(deep, None):
            self._spread[field.name].append((key, text))
        elif (key,) in self._leaf.ignored:
            pass
        elif field := self._leaf.whole(place):
            bare = key.partition("[")[0].lower()
            self.complete &= all(it.wire_name.lower() != bare for it in self._keyed)
            self._spread[field.name].append((key, text))
        else:
            self.complete = False
            if tuple(key.split(".")) == self._leaf.mail_key:
                self._messages.append(text)

    def _read_node(self, key: Key, node: Any) -> None:
        if key == self._leaf.mail_key:
            self._messages.append(node)
        elif (field := self._find(key, "body")) and not self._is_spelled_out(field, node):
            if node is None and field.repeat and None not in key:
                self._values.setdefault(field.name, [])  # The one value of a list is cleared.
            else:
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

    @staticmethod
    def _is_spelled_out(field: Field, node: Any) -> bool:
        """Whether the value stands inside an object, as in `{"name": "bug"}` for `"bug"`."""
        depth = len(field.key)
        deeper = (key for key in field.also_keys if len(key) > depth and key[:depth] == field.key)
        return isinstance(node, dict) and any(key[depth] in node for key in deeper)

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
        if field.type == "file":
            value = True  # Rules see that there is one, and its name.
        elif textual:
            try:
                value = from_text(field, value)
            except ValueError:
                self.complete = False
        elif value is not None and field.type != "json":
            is_text = field.or_text and isinstance(value, str)
            self.complete &= is_text or type(value) in _JSON_TYPES[field.type]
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
        # Where a default is always spelled out, it counts as not set.
        is_sent = field.place in ("path", "header")
        return Flag(values[0], set=not is_sent or values[0] != field.default)

    def _read_mail(self, call: WireRequest) -> None:
        from anyruntime.catalogs.mail import Mail, read_base64

        mails = [read_base64(raw) for raw in self._messages]
        mails += [Mail(content) for content in call.body.media]
        self.complete &= len(mails) <= 1 and all(mail and mail.clear for mail in mails)
        for mail in filter(None, mails):
            for name, value in mail.flags().items():
                earlier = self.flags[name].value if isinstance(value, list) else ""
                self.flags[name] = Flag(earlier + value)
