"""A request as it goes out, taken apart without regard to any catalog."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from anyruntime.catalogs.routes import authority

if TYPE_CHECKING:
    import httpx

MAX_FIELDS = 10_000
OVERRIDE_HEADERS = ("x-http-method-override", "x-http-method", "x-method-override")
_OVERRIDE_KEYS = ("_method", "$httpmethod", *OVERRIDE_HEADERS)
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json")
_FORM_TYPE = "application/x-www-form-urlencoded"


class RepeatedKeys(dict[str, Any]):
    """A JSON object with a key given twice. Servers differ on which value wins."""

    pairs: list[tuple[str, Any]]


def members(node: dict[str, Any]) -> list[tuple[str, Any]]:
    return node.pairs if isinstance(node, RepeatedKeys) else list(node.items())


def has_key(node: Any, keys: list[str]) -> bool:
    """At any depth, and in any case."""
    wanted, stack = {key.lower() for key in keys}, [node]
    while stack and wanted:
        if isinstance(inner := stack.pop(), dict):
            if any(key.lower() in wanted for key in inner):
                return True
            stack += [value for _, value in members(inner)]
        elif isinstance(inner, list):
            stack += inner
    return False


def load_json(text: str) -> tuple[Any, bool]:
    """The value, and whether every parser would agree on it. Raises ValueError."""
    repeats = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        plain = dict(pairs)
        if len(plain) == len(pairs):
            return plain
        repeats.append(RepeatedKeys(plain))
        repeats[-1].pairs = pairs
        return repeats[-1]

    try:
        value = json.loads(text, object_pairs_hook=build, parse_float=finite, parse_constant=finite)
        json.dumps(value, ensure_ascii=False).encode()  # A lone surrogate cannot be recorded.
    except RecursionError as error:
        raise ValueError("it nests too deeply") from error
    return value, not repeats


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


class Body(NamedTuple):
    """A request's body, parsed as its server would parse it."""

    document: Any = None
    form: tuple[tuple[str, str], ...] = ()
    media: tuple[bytes, ...] = ()
    """Content that is neither JSON nor a form field, such as an uploaded message."""
    clear: bool = True
    """There is just one way to read it."""
    files: tuple[tuple[str, str], ...] = ()
    """The field and the file name of each upload."""


@dataclass(frozen=True)
class WireRequest:
    """An HTTP request, as a catalog reads it."""

    method: str
    url: "httpx.URL"
    headers: Mapping[str, str]
    content: bytes | None
    content_known: bool = True

    @property
    def path(self) -> str:
        return self.url.raw_path.decode("ascii").partition("?")[0]

    @cached_property
    def servers(self) -> frozenset[tuple[str, int | None]]:
        """More than one when a Host header disagrees with the URL."""
        servers = {authority(self.url.raw_host.decode("ascii"), self.url.port)}
        if "host" in self.headers:
            try:
                named = urlsplit("//" + self.headers["host"].strip())
                servers.add(authority(named.hostname or "", named.port))
            except ValueError:
                servers.add(("", None))
        return frozenset(servers)

    @cached_property
    def query(self) -> Body:
        return _form(query) if (query := self.url.query) else Body()

    @cached_property
    def body(self) -> Body:
        if not self.content:
            return Body(clear=self.content_known)
        content_type = self.headers.get("content-type", "")
        mime, *options = (piece.strip() for piece in content_type.lower().split(";"))
        if mime.startswith("multipart/"):
            return _multipart(content_type, self.content)
        plain = "content-encoding" not in self.headers and all(
            option.replace('"', "") in ("", "charset=utf-8", "charset=utf8") for option in options
        )
        document = parse_json(self.content)
        if document.clear and (not mime or _JSON_TYPE.fullmatch(mime)):
            return document._replace(clear=plain)
        form = _form(self.content)
        if mime == _FORM_TYPE and document.document is None:
            return form._replace(clear=form.clear and plain)
        return Body(document.document, form.form, (self.content,), clear=False)

    @cached_property
    def methods(self) -> list[str]:
        """The verb that is sent, then any that the request asks the server to use instead."""
        pairs: list[tuple[str, Any]] = [*self.query.form, *self.body.form]
        if isinstance(self.body.document, dict):
            pairs += members(self.body.document)
        asked = [value for key, value in pairs if key.lower() in _OVERRIDE_KEYS]
        asked += [
            value
            for name, value in self.headers.items()
            if name.replace("_", "-") in OVERRIDE_HEADERS
        ]
        verbs = (verb.strip().upper() for value in asked for verb in str(value).split(","))
        return list(dict.fromkeys([self.method, *verbs]))


def parse_json(content: bytes) -> Body:
    try:
        document, clear = load_json(content.decode("utf-8-sig"))
    except ValueError:
        return Body(clear=False)
    return Body(document, clear=clear)


def _form(content: bytes) -> Body:
    pieces = content.decode(errors="replace").split("&", MAX_FIELDS)
    pairs = tuple(parse_qsl("&".join(pieces[:MAX_FIELDS]), keep_blank_values=True))
    garbled = any("\ufffd" in key + value for key, value in pairs)
    return Body(form=pairs, clear=len(pieces) <= MAX_FIELDS and not garbled)


def _multipart(content_type: str, content: bytes) -> Body:
    """Read for the sake of deny rules only: multipart parsers disagree too often to trust."""
    boundary = re.search(r'boundary="?([^";]+)', content_type, re.IGNORECASE)
    if not boundary:
        return Body(clear=False)
    document, form, media = None, [], []
    for part in content.split(b"--" + boundary[1].encode(errors="replace"), MAX_FIELDS)[1:-1]:
        head, *rest = re.split(rb"\r?\n\r?\n", part, maxsplit=1)
        payload = b"".join(rest).removesuffix(b"\n").removesuffix(b"\r")
        if name := re.search(rb';\s*name="?([^";\r\n]*)', head, re.IGNORECASE):
            form.append((name[1].decode(errors="replace"), payload.decode(errors="replace")))
        elif b"application/json" in head.lower():
            document = parse_json(payload).document
        else:
            media.append(payload)
    return Body(document, tuple(form), tuple(media), clear=False)
