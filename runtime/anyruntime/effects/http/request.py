"""From a payload to the request that is really sent. The gate and the sender both start here."""

import base64
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Literal
from urllib.parse import quote, urlencode

import httpx
import msgspec

from anyruntime.auth.misplaced import PASSWORD_IN_URL, SECRET_HEADERS, login_cookies
from anyruntime.auth.stand_ins import PREFIX, StandIn, is_placeholder
from anyruntime.effects.http.placing import holds_stand_in, only_stand_ins, stand_ins_of
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object, blob_refs, dumps, is_blob_ref
from anyruntime.store.blobs import BlobStore

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_BOUNDARY = re.compile(r'multipart/.*;\s*boundary="?([^";]+)', re.IGNORECASE)
_PART_HEAD = re.compile(r"[^\r\n]+(?:\r\n[^\r\n]+)*")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_MOST_PARTS = 200
_LONGEST_TIMEOUT = 86_400
_SHOWN_BLOB_BYTES = limits.MIB
_FROM_REQUESTS = {
    "data": "body= or json=",
    "files": "body= with a Blob",
    "auth": "credential=",
    "cookies": "a Cookie header",
}


class About(msgspec.Struct):
    """What a program says of a key, to fill in the question for it."""

    label: str | None = None
    hosts: list[str] = []
    help: str | None = None
    note: str | None = None


class Credential(msgspec.Struct):
    """The secret that a request is to carry, by name, and its place."""

    ref: str
    header: str = "Authorization"
    prefix: str = ""
    about: About | None = None
    place: Literal["header", "url"] | None = msgspec.field(default=None, name="in")


class Timeout(msgspec.Struct):
    """Seconds for the whole request, for its longest silence, and for making the connection."""

    total: float | None = None
    idle: float | None = None
    connect: float | None = None


class Part(msgspec.Struct):
    """One field or file of a multipart body."""

    head: str
    body: str | Object


class Payload(msgspec.Struct, dict=True):
    """A request, as a program writes it."""

    url: str
    params: Object | list[tuple[str, Any]] | None = None
    headers: Object | None = None
    json: Any = None
    body: str | Object | None = None
    timeout: float | Timeout | None = None
    credential: Credential | None = None
    redirects: int | None = None
    response: Literal["text", "json", "blob", "bytes", "auto"] | None = None
    stream: bool | None = None
    parts: list[Part] | None = None
    verbatim: bool | None = None
    """An HTTP library has made the request, and wants the response as the server gave it."""
    timed: bool | None = None
    # Known only so as to be refused: ignoring one would send something else than was meant.
    data: Any = None
    files: Any = None
    auth: Any = None
    cookies: Any = None

    def as_request(self, method: str) -> "OutgoingRequest":
        """Made once, for the gate and the sender alike."""
        if "request" not in vars(self):
            # A copy, or the two would keep each other and their body alive.
            vars(self)["request"] = OutgoingRequest(method, msgspec.structs.replace(self))
        request: OutgoingRequest = vars(self)["request"]
        return request


class OutgoingRequest:
    """A payload that has been checked, with its URL and headers as they will be sent."""

    def __init__(self, method: str, payload: Payload) -> None:
        for name, replacement in _FROM_REQUESTS.items():
            if getattr(payload, name) is not None:
                raise EffectError("TypeError", f"http has no {name}=; use {replacement}")
        if isinstance(payload.body, dict) and not is_blob_ref(payload.body):
            raise EffectError("TypeError", "body= takes text or a Blob; use json= for an object")
        self.method = method
        self.payload = payload
        self.url = _url(payload.url, _query(payload))
        self.headers = _headers(payload, self.url)
        self.header_values = dict(self.headers.items())
        """By lower-case name. Each look in `headers` goes through them all."""
        self._delimiter = _delimiter(payload, self.headers) if payload.parts else b""
        self.total_seconds, self.idle_seconds, self.connect_seconds = _timeouts(payload)
        self.in_body: dict[StandIn, bool] = {}
        """Each stand-in in the body, and whether its key takes its place. `classify` finds them."""
        self.status: int | None = None
        """That of the response, from when it begins."""

    @property
    def url_without_user(self) -> httpx.URL:
        return self.url.copy_with(userinfo=b"") if self.url.userinfo else self.url

    @cached_property
    def stand_ins(self) -> list[StandIn]:
        return stand_ins_of(self.url, self.headers)

    @property
    def account(self) -> str:
        """The refs whose secrets it is to carry, as a card shows them. Empty if there are none."""
        named = [self.payload.credential] if self.payload.credential else []
        stand_ins = [*self.stand_ins, *filter(self.in_body.get, self.in_body)]
        return ", ".join(sorted({each.ref for each in named} | {each.ref for each in stand_ins}))

    @property
    def secret_headers(self) -> list[str]:
        """The values of those that the record masks."""
        return [self.header_values[name] for name in SECRET_HEADERS if name in self.header_values]

    @property
    def sole_stand_in(self) -> str | None:
        """The ref of its one stand-in, if that key alone says whose request it is."""
        if len(self.stand_ins) != 1 or self.stand_ins[0].tag:
            return None
        has_other_key = not all(map(holds_stand_in, self.secret_headers))
        return None if has_other_key else self.stand_ins[0].ref

    @property
    def blob_body(self) -> Object | None:
        body = self.payload.body
        return body if self.payload.json is None and isinstance(body, dict) else None

    @cached_property
    def _blob_refs(self) -> list[Object]:
        in_parts = [part.body for part in self.payload.parts or ()]
        return list(blob_refs(self.blob_body or self.payload.json or in_parts))

    def content(self, blobs: BlobStore) -> bytes | None:
        """The body, with Blobs expanded. None if it is a Blob too large to hold in memory."""
        payload = self.payload
        if payload.json is not None or payload.parts:
            sizes = [blobs.path(ref["__blob"]).stat().st_size for ref in self._blob_refs]
            if sum(sizes) > limits.INLINED_BLOB_BYTES:
                raise EffectError(
                    "ValueError",
                    f"Blobs inside {'parts' if payload.parts else 'json'}= are limited to "
                    f"{limits.INLINED_BLOB_BYTES // limits.MIB} MiB; send one as body=",
                )
            if payload.parts:
                return _multipart(payload.parts, self._delimiter, blobs)
            return dumps(_expanded(payload.json, blobs) if sizes else payload.json).encode()
        if self.blob_body:
            path = blobs.path(self.blob_body["__blob"])
            return path.read_bytes() if path.stat().st_size <= limits.TEXT_RESPONSE_BYTES else None
        return str(payload.body or "").encode()

    def blob_texts(self, blobs: BlobStore) -> dict[str, str]:
        """By hash, the Blobs in the body that a person could read on a card."""
        texts, room = {}, _SHOWN_BLOB_BYTES
        for ref in self._blob_refs:
            path = blobs.path(ref["__blob"])
            if (size := path.stat().st_size) <= room:
                room -= size
                with suppress(UnicodeDecodeError):
                    texts[ref["__blob"]] = path.read_bytes().decode()
        return texts

    def place_of_own_secret(self) -> str | None:
        """Name a place, cookies aside, where the caller wrote a secret and not a stand-in."""
        names = SECRET_HEADERS - {"cookie"}
        places = {f"its {name} header": self.header_values.get(name) for name in names}
        for place, value in sorted((places | {"its URL": self.url.password}).items()):
            if value and _is_own_secret(value):
                return place
        return None

    @property
    def has_login_cookie(self) -> bool:
        """Beside a key, a cookie is no login: libraries send back whatever a server has set."""
        cookies = self.header_values.get("cookie", "")
        return bool(not self.account and login_cookies(cookies)) and _is_own_secret(cookies)

    def literal_secrets(self, *, with_cookies: bool) -> list[str]:
        """What the record masks, so that an echo does not bring it back."""
        cookies = self.header_values.get("cookie", "")
        secrets = [value.split(" ", 1)[-1] for value in self.secret_headers if value != cookies]
        secrets += [*login_cookies(cookies if with_cookies else ""), self.url.password]
        # Local servers take a placeholder such as "ollama", which replies may well mention.
        return [secret for secret in secrets if len(secret) >= 8 and PREFIX not in secret]


def _is_own_secret(value: str) -> bool:
    return not (holds_stand_in(value) or is_placeholder(value.split(" ", 1)[-1]))


def _query(payload: Payload) -> str:
    params = payload.params or {}
    pairs = sorted(params.items()) if isinstance(params, dict) else params
    return urlencode(
        [(k, v if isinstance(v, str) else dumps(v)) for k, v in pairs], quote_via=quote
    )


# Parsing is most of what classifying costs, and the sender asks again for what the gate has read.
@lru_cache(maxsize=8)
def _url(written: str, added_query: str) -> httpx.URL:
    try:
        url = httpx.URL(written)
        if added_query:
            url = url.copy_with(query=b"&".join(filter(None, [url.query, added_query.encode()])))
        # Port 0 would be sent to the scheme's default port, which is not what a card showed.
        has_port = url.port is None or 0 < url.port < 65536
        is_usable = url.scheme in ("http", "https") and url.host and has_port
    except (httpx.InvalidURL, ValueError) as error:
        raise EffectError("URLError", f"bad URL: {error}") from None
    if not is_usable:
        raise EffectError("URLError", "bad URL: it must be http(s)://host[:port]/…")
    if "#" not in written and written.startswith(("http://", "https://")):
        return url
    # Parsed once more, which drops a default port that an upper-case scheme had hidden.
    return url.copy_with(fragment=None)


def _headers(payload: Payload, url: httpx.URL) -> httpx.Headers:
    pairs = [
        (name, value.strip(" \t"))
        for name, value in (payload.headers or {}).items()
        if isinstance(value, str) and name.lower() not in _FRAMING_HEADERS
    ]
    try:
        headers = httpx.Headers(pairs, encoding="latin-1" if payload.verbatim else "utf-8")
    except UnicodeEncodeError:
        raise EffectError("ValueError", "with verbatim=, headers are Latin-1 text") from None
    if payload.json is not None:
        headers.setdefault("Content-Type", "application/json")
    elif isinstance(payload.body, dict) and not payload.verbatim:
        headers.setdefault("Content-Type", payload.body["mime"])
    if payload.stream:
        headers.setdefault("Accept", "text/event-stream")
    checked = headers.multi_items()
    if credential := payload.credential:
        checked.append((credential.header.lower(), credential.prefix))
    for name, value in checked:
        if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
            raise EffectError("ValueError", f"the header {name[:80]!r} has a forbidden character")
        # The gate judges the URL, so the request must not name another server.
        if name == "host" and value.lower() != url.netloc.decode():
            raise EffectError("ValueError", "the Host header must name the URL's own host")
    return headers


def _timeouts(payload: Payload) -> tuple[float, float, float]:
    given = payload.timeout if isinstance(payload.timeout, Timeout) else Timeout(payload.timeout)
    if any(s is not None and not 0 < s <= _LONGEST_TIMEOUT for s in msgspec.structs.astuple(given)):
        raise EffectError("ValueError", f"a timeout is over 0 and at most {_LONGEST_TIMEOUT} s")
    if payload.verbatim:
        # A library's timeout is the longest silence, however long the whole may take.
        total = given.total or _LONGEST_TIMEOUT
        idle = given.idle or 900
    else:
        total = given.total or (900 if payload.stream else 180)
        idle = given.idle or (60 if payload.stream else total)
    return total, min(total, idle), min(total, given.connect or idle)


def _delimiter(payload: Payload, headers: httpx.Headers) -> bytes:
    if payload.json is not None or payload.body is not None:
        raise EffectError("TypeError", "parts= is the body, so it cannot go with body= or json=")
    if not (boundary := _BOUNDARY.match(headers.get("content-type", ""))):
        raise EffectError("ValueError", "parts= needs a multipart Content-Type with a boundary")
    return b"--" + boundary[1].encode(headers.encoding)


def _multipart(parts: list[Part], delimiter: bytes, blobs: BlobStore) -> bytes:
    pieces = []
    for part in parts:
        if isinstance(part.body, str):
            content = part.body.encode()
        elif is_blob_ref(part.body):
            content = blobs.path(part.body["__blob"]).read_bytes()
        else:
            raise EffectError("TypeError", "a part's body is text or a Blob")
        # Either would give the server other parts than the card showed.
        if delimiter in part.head.encode() or delimiter in content:
            raise EffectError("ValueError", "a part contains the boundary")
        if not _PART_HEAD.fullmatch(part.head):
            raise EffectError("ValueError", "a part's head is header lines, with no blank line")
        pieces += [delimiter, b"\r\n", part.head.encode(), b"\r\n\r\n", content, b"\r\n"]
    return b"".join([*pieces, delimiter, b"--\r\n"])


def parts_in(body: bytes, content_type: str) -> list[tuple[str, bytes]]:
    """Take a multipart body apart, so that a card can show each field. Empty unless the parts
    would be put together into the very same bytes."""
    if not (boundary := _BOUNDARY.match(content_type)):
        return []
    delimiter = b"--" + boundary[1].encode("latin-1")
    opening, closing = delimiter + b"\r\n", b"\r\n" + delimiter + b"--\r\n"
    if not (body.startswith(opening) and body.endswith(closing)):
        return []
    parts = []
    for part in body[len(opening) : -len(closing)].split(b"\r\n" + opening, _MOST_PARTS):
        head, gap, content = part.partition(b"\r\n\r\n")
        text = head.decode(errors="replace")
        if not gap or delimiter in part or text.encode() != head or not _PART_HEAD.fullmatch(text):
            return []
        parts.append((text, content))
    return parts


def _expanded(value: Any, blobs: BlobStore) -> Any:
    if is_blob_ref(value):
        encoded = base64.b64encode(blobs.path(value["__blob"]).read_bytes()).decode()
        is_uri = value.get("encoding") == "data-uri"
        return f"data:{value['mime']};base64,{encoded}" if is_uri else encoded
    if isinstance(value, dict):
        return {key: _expanded(item, blobs) for key, item in value.items()}
    return [_expanded(item, blobs) for item in value] if isinstance(value, list) else value


def mask(payload: Object) -> Object:
    masked = dict(payload)
    if isinstance(headers := payload.get("headers"), dict):
        masked["headers"] = {
            name: MASK if name.strip().lower() in SECRET_HEADERS else value
            for name, value in headers.items()
        }
    elif headers:
        masked["headers"] = MASK
    if isinstance(url := payload.get("url"), str) and "@" in url:
        masked["url"] = PASSWORD_IN_URL.sub(rf"\1{MASK}@", url)
    masked.update({name: MASK for name in ("auth", "cookies") if payload.get(name)})
    return masked


def behind_masks(payload: Object) -> Object:
    masked, fields = mask(payload), dict[str, Any]()
    if isinstance(headers := payload.get("headers"), dict):
        fields["headers"] = {
            name: only_stand_ins(str(headers[name])) or MASK if value == MASK else value
            for name, value in masked["headers"].items()
        }
    if isinstance(url := payload.get("url"), str):
        fields["url"] = PASSWORD_IN_URL.sub(
            lambda found: f"{found[1]}{only_stand_ins(found[0].removeprefix(found[1])) or MASK}@",
            url,
        )
    return {name: value for name, value in fields.items() if value != masked[name]}
