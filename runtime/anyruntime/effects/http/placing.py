"""Where a request asks for a secret, and putting it there."""

import base64
import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import quote, unquote

import httpx

from anyruntime.auth.scrub import Scrubber, masked
from anyruntime.auth.stand_ins import (
    PATTERN,
    PREFIX,
    WITH_PUBLIC_START,
    Found,
    StandIn,
    stand_ins_in,
)
from anyruntime.hosts import origin_of

MARKER = re.compile(r"(?:\{|%7[Bb])credential(?:\}|%7[Dd])")

_PATH_PUNCTUATION = "/:@!$&'()*+,;="

Replacement = Callable[[re.Match[str]], str]


def stand_ins_of(url: httpx.URL, headers: httpx.Headers) -> list[StandIn]:
    values = (_in_basic(value) or value for value in headers.values())
    places = [url.userinfo.decode(), url.raw_path.decode(), *values]
    return list(dict.fromkeys(stand_ins_in("\n".join(places))))


def holds_stand_in(header_value: str) -> bool:
    return bool(PATTERN.search(_in_basic(header_value) or header_value))


def only_stand_ins(value: str) -> str:
    """The stand-ins in a header's value or a password, without whatever else it holds."""
    return "+".join(map(str, stand_ins_in(_in_basic(value) or value)))


def has_marker(url: httpx.URL) -> bool:
    return bool(MARKER.search((url.userinfo + url.raw_path).decode()))


def headers_with(headers: httpx.Headers, secret_for: Replacement) -> dict[str, str]:
    """Those of `headers` that hold a stand-in, with the secret in its place."""
    swapped = {}
    for raw_name, _ in headers.raw:
        value = headers[name := raw_name.decode()]
        if PATTERN.search(pair := _in_basic(value)):
            encoded = base64.b64encode(WITH_PUBLIC_START.sub(secret_for, pair).encode("latin-1"))
            swapped[name] = f"{value[:6]}{encoded.decode()}"
        elif PATTERN.search(value):
            swapped[name] = WITH_PUBLIC_START.sub(secret_for, value)
    return swapped


def url_with(url: httpx.URL, places: re.Pattern[str], secret_for: Replacement) -> httpx.URL:
    """Never in the host's name, which the gate has judged and which DNS would hear."""

    def swapped(part: bytes, safe: str = "") -> bytes:
        return places.sub(lambda match: quote(secret_for(match), safe), part.decode()).encode()

    path, mark, query = url.raw_path.partition(b"?")
    raw_path = swapped(path, _PATH_PUNCTUATION) + mark + swapped(query)
    return url.copy_with(raw_path=raw_path, userinfo=swapped(url.userinfo))


def stand_ins_in_body(body: bytes | None) -> list[StandIn]:
    if not body or PREFIX.encode() not in body:
        return []
    return list(dict.fromkeys(stand_ins_in(body.decode("latin-1"))))


def body_with(body: bytes, content_type: str, secret_for: Replacement) -> bytes:
    """Put secrets in place of their stand-ins, escaped as the body's format needs."""

    def escaped(match: re.Match[str]) -> str:
        secret = secret_for(match)
        if secret == match[0]:
            return secret
        if "x-www-form-urlencoded" in content_type and not is_json:
            return quote(secret, safe="")
        if is_json:
            return json.dumps(secret)[1:-1]
        return html.escape(secret) if "xml" in content_type else secret

    # curl calls whatever it posts a form.
    is_json = "json" in content_type or body.lstrip().startswith((b"{", b"["))
    return WITH_PUBLIC_START.sub(escaped, body.decode("latin-1")).encode("latin-1")


def _in_basic(value: str) -> str:
    if value[:6].lower() == "basic ":
        with suppress(ValueError):
            return base64.b64decode(value[6:].strip(), validate=True).decode("latin-1")
    return ""


def hidden_in_header(scrubber: Scrubber, name: str, value: str, url: httpx.URL) -> str:
    """A key in a redirect or a link to the same origin becomes its stand-in, which works there."""
    if name == "link":
        return re.sub(r"(?<=<)[^<>]*", lambda it: _hidden_address(scrubber, it[0], url), value)
    return _hidden_address(scrubber, value, url) if name == "location" else value


def _hidden_address(scrubber: Scrubber, location: str, url: httpx.URL) -> str:
    with suppress(httpx.InvalidURL, ValueError):
        if origin_of(str(url.join(location))) == origin_of(str(url)):
            return scrubber.text(location, partial(_stand_in_for_url, scrubber))
    return scrubber.text(location)


def _stand_in_for_url(scrubber: Scrubber, found: Found, spelling: bytes) -> bytes:
    if found.secret == unquote(spelling) and scrubber.has_ref(found.secret):
        return scrubber.stand_in(found, found.secret.encode())
    return masked(found, spelling)
