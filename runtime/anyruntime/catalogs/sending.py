"""Puts the values of a command's flags where its request carries them."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Self
from urllib.parse import quote, quote_plus

from anyruntime.catalogs import styles
from anyruntime.catalogs.leaf import Field, Key, Leaf, Place
from anyruntime.catalogs.recipes import Values
from anyruntime.catalogs.styles import Pairs
from anyruntime.model.values import Object

_COOKIE_MARKS = "!#$&'()*+,/:<=>?@[]^`{|}"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_BYTES = "application/octet-stream"


class BlobWord(str):
    """A Blob in argv. It is a class of its own so that no text can pass for one."""

    ref: Object

    @classmethod
    def of(cls, ref: Object) -> Self:
        word = cls("a Blob")
        word.ref = ref
        return word


def path_of(leaf: Leaf, values: Values) -> str:
    fields = [field for field in leaf.fields.values() if field.place == "path"]
    texts = {it.name: styles.joined(it, values.get(it.name, it.default)) for it in fields}
    return leaf.routes[0].fill(texts, [it.name for it in fields if it.style or it.repeat])


def encoded_pairs(leaf: Leaf, place: Place, values: Values) -> str:
    """The query, or a form."""

    def quoted(field: Field, text: str) -> str:
        # The comma of a joined list is punctuation, and OpenAPI spells its space as %20.
        return quote(text, safe=",") if field.is_joined else quote_plus(text)

    return "&".join(
        f"{quote_plus(key)}={quoted(field, text)}"
        for field, value in _given(leaf, place, values)
        for key, text in styles.pairs_of(field, value)
    )


def headers_of(leaf: Leaf, values: Values) -> dict[str, str]:
    headers = {}
    for field in leaf.fields.values():
        if field.place == "header" and (value := values.get(field.name, field.default)) is not None:
            headers[field.wire_name] = text = styles.joined(field, value)
            if _CONTROL.search(text) or text != text.strip():
                raise ValueError(f"--{field.name} is a header: one line, with no outer blanks")
    if cookies := [
        f"{quote(key, safe='')}={quote(text, safe=_COOKIE_MARKS)}"
        for field, value in _given(leaf, "cookie", values)
        for key, text in styles.pairs_of(field, value)
    ]:
        headers["Cookie"] = "; ".join(cookies)
    return headers


def content_of(leaf: Leaf, values: Values) -> tuple[Object, str | None]:
    """The body as keys of an `http.*` payload, and its media type unless that is plain JSON."""
    declared = leaf.spec.media_type
    if leaf.encoding == "json":
        return _json(leaf, values), declared
    if not (given := list(_given(leaf, "body", values))):
        return {}, None
    if leaf.encoding == "form":
        return {"body": encoded_pairs(leaf, "body", values)}, declared
    if leaf.encoding == "raw":
        return {"body": _content(given[0][1])}, declared
    parts = [part for field, value in given for part in _parts(leaf, field, value, values)]
    # Equal flags give equal bytes, and no part can hold its own hash.
    boundary = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
    return ({"parts": parts}, f"{declared}; boundary={boundary}") if parts else ({}, None)


def bytes_of(content: Object, media_type: str) -> bytes | None:
    """What is sent, as far as flags are read from it: a Blob's own bytes are left out."""

    def text(body: Any) -> str:
        return body if isinstance(body, str) else "\0"

    if "json" in content:
        return json.dumps(content["json"]).encode()
    if "parts" in content:
        mark = "--" + media_type.rpartition("boundary=")[2]
        parts = (f"{mark}\r\n{it['head']}\r\n\r\n{text(it['body'])}\r\n" for it in content["parts"])
        return f"{''.join(parts)}{mark}--\r\n".encode()
    return text(content["body"]).encode() if "body" in content else None


def _given(leaf: Leaf, place: Place, values: Values) -> Iterator[tuple[Field, Any]]:
    for name, field in leaf.fields.items():
        if field.place == place and name in values:
            yield field, values[name]


def _json(leaf: Leaf, values: Values) -> Object:
    body: Values = {}
    for field, value in _given(leaf, "body", values):
        if not field.whole:
            _put(body, field.key, value)
    letter = {field.name: value for field, value in _given(leaf, "mail", values)}
    if leaf.mail_key and letter:
        from anyruntime.catalogs.mail import compose_mail

        _put(body, leaf.mail_key, compose_mail(letter))
    whole = leaf.whole("body")
    if whole and whole.name in values:
        rest = values[whole.name]
        if not body:
            return {"body": "null"} if rest is None else {"json": rest}
        if not isinstance(rest, dict) or rest.keys() & body.keys():
            raise ValueError(f"beside other flags, --{whole.name} is an object of further keys")
        body |= rest
    method = leaf.routes[0].method
    expects_body = method in ("POST", "PUT", "PATCH") or (
        method == "DELETE" and leaf.spec.media_type
    )
    has_keys = any(field.place == "body" and field.key for field in leaf.fields.values())
    return {"json": body} if body or (expects_body and has_keys) else {}


def _put(node: Values, key: Key, value: Any) -> None:
    name, rest = str(key[0]), key[1:]
    if rest in ((), (None,)):
        node[name] = value
    elif rest[0] is None:
        node[name] = [{} for _ in value]
        for item, element in zip(node[name], value, strict=True):
            _put(item, rest[1:], element)
    else:
        _put(node.setdefault(name, {}), rest, value)


def _content(word: str) -> str | Object:
    return word.ref if isinstance(word, BlobWord) else word


def _parts(leaf: Leaf, field: Field, value: Any, values: Values) -> Iterator[Object]:
    if field.type != "file":
        pairs: Pairs = styles.pairs_of(field, value)
        is_json = field.type == "json" and not (field.style or field.whole)
        mime = field.media_type or ("application/json" if is_json else None)
        yield from ({"head": _head(key, None, mime), "body": text} for key, text in pairs)
        return
    namer = leaf.file_name_of(field)
    names = values.get(namer.name, []) if namer else []
    names, contents = (it if isinstance(it, list) else [it] for it in (names, value))
    if len(names) > len(contents):
        raise ValueError(f"there are more names than files for --{field.name}")
    for content, name in zip_longest(contents, names):
        own = content.ref["mime"] if isinstance(content, BlobWord) else _BYTES
        mime = field.media_type or own.partition(";")[0]
        head = _head(field.wire_name, name or field.wire_name, mime)
        yield {"head": head, "body": _content(content)}


def _head(key: str, file_name: str | None, mime: str | None) -> str:
    if _CONTROL.search(quoted := f"{key}{file_name}{mime}") or re.search(r'["\\]', quoted):
        raise ValueError("the name of a part or a file cannot have a quote, \\ or a line break")
    head = f'Content-Disposition: form-data; name="{key}"'
    head += "" if file_name is None else f'; filename="{file_name}"'
    return head + (f"\r\nContent-Type: {mime}" if mime else "")
