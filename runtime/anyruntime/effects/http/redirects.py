"""The next hop of a redirect. It is a call of its own, with its own gate and record."""

from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

import httpx

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.call import NextCall, Trail
from anyruntime.hosts import origin_of
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object

_DEFAULT_HOPS = 5
_MOST_HOPS = 30
# Any other header might be a secret that was meant for the first server alone.
_PORTABLE_HEADERS = ("accept", "accept-language", "content-type", "range", "user-agent")


def _location(output: Any) -> str | None:
    match output:
        case {
            "status": 301 | 302 | 303 | 307 | 308,
            "headers": {"location": str(location)},
            "url": str(origin),
        }:
            with suppress(ValueError):
                return urljoin(origin, location)
    return None


def trail(payload: Any, output: Any) -> Trail:
    # Of a request that failed, only the payload has the address.
    urls = (each.get("url") for each in (output, payload) if isinstance(each, dict))
    return Trail(partial(_address, next(urls, None)), _address(_location(output)))


def _address(url: Any) -> str | None:
    try:
        return str(httpx.URL(url).copy_with(fragment=None, userinfo=b"")) if url else None
    except (httpx.InvalidURL, TypeError, ValueError):
        return None


def next_hop(name: str, payload: Object, output: Any) -> NextCall | None:
    """Depends on the record alone, so that a replay takes the same hops."""
    if (url := _location(output)) is None:
        return None
    status, origin = output["status"], output["url"]
    has_credential = payload.get("credential") is not None
    hops = payload.get("redirects")
    if not isinstance(hops, int):
        hops = 0 if has_credential else _DEFAULT_HOPS
    is_same_origin = origin_of(url) == origin_of(origin)
    if hops <= 0 or not url.lower().startswith(("http://", "https://")):
        return None
    if has_credential and not is_same_origin:
        return None
    hop = {**payload, "url": url, "redirects": min(hops, _MOST_HOPS) - 1}
    hop.pop("params", None)
    headers = payload["headers"] if isinstance(payload.get("headers"), dict) else {}
    if not is_same_origin:
        portable = (key for key in headers if key.lower() in _PORTABLE_HEADERS)
        headers = {key: headers[key] for key in portable if PREFIX not in str(headers[key])}
    if status <= 303 and name not in ("http.get", "http.head"):
        name = "http.get"
        hop = {key: value for key, value in hop.items() if key not in ("json", "body", "parts")}
        headers = {key: value for key, value in headers.items() if key.lower() != "content-type"}
    if "headers" in hop:
        hop["headers"] = headers
    # Or else any server could have a key sent along, to a page of its choice at the key's host.
    takes_key_away = PREFIX in url and not is_same_origin
    if takes_key_away or (MASK in url and MASK not in str(payload.get("url"))):
        message = "the server redirected to an address that holds a secret, which is not followed"
        return NextCall(name, hop, EffectError("URLError", message))
    return NextCall(name, hop)
