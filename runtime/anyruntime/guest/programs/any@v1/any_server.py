"""Requests to the any server, and its errors."""

import json
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError
    from anyruntime.guest.facades import Runtime
    from anyruntime.guest.web import http

    runtime: Runtime

Row = dict[str, Any]

_NOT_SET_UP = """\
any@v1 does not know where the any server is. Add this to config.toml:
[any]
base_url = "http://127.0.0.1:7001"\
"""


class AnyError(Exception):
    """The server answered 400 or above. It has `.status`, `.code` and `.message`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"{status} {code}: {message}")
        self.status, self.code, self.message = status, code, message


def path(*segments: str) -> str:
    for segment in segments:
        if not isinstance(segment, str) or segment in ("", ".", ".."):
            raise ValueError(f"{segment!r} is not an id")
    return "".join(f"/{quote(segment, safe=':')}" for segment in segments)


def present(**fields: Any) -> Row:
    return {key: value for key, value in fields.items() if value is not None}


def send(verb: str, route: str, body: Row | None = None, **params: Any) -> Row:
    options = present(json=body, params=present(**params) or None)
    reply = getattr(http, verb)(_base_url() + route, **options)
    if reply.status < 300:
        answer: Row = json.loads(reply.content) if reply.content.strip() else {}
        return answer
    try:
        error = json.loads(reply.content)["error"]
        code, message = error["code"], error["message"]
    except (ValueError, LookupError, TypeError):
        code, message = "unknown", reply.content[:500].decode(errors="replace")
    raise AnyError(reply.status, code, message)


def _base_url() -> str:
    try:
        url: str = runtime.get("any.base_url")
    except EffectError as error:
        if error.type != "KeyError":
            raise
        raise RuntimeError(_NOT_SET_UP) from None
    return url.rstrip("/").removesuffix("/v1") + "/v1"


def space_id(named: Any) -> str:
    """From an id, an active space's name, or a dict with `spaceId` or `id`."""
    if isinstance(named, dict) and isinstance(id := named.get("spaceId") or named.get("id"), str):
        return id
    if not isinstance(named, str) or not named:
        raise ValueError("a space is its id, its name, or a dict with spaceId or id")
    if "." in named and len(named) >= 20 and len(named.split()) == 1:
        return named
    spaces = send("get", "/spaces").get("spaces") or []
    found = [it for it in spaces if it.get("name") == named] or [
        it for it in spaces if (it.get("name") or "").casefold() == named.casefold()
    ]
    if len(found) != 1:
        known = ", ".join(f"{it.get('name')!r} ({it['id']})" for it in found or spaces)
        problem = "several spaces are" if found else "no active space is"
        raise ValueError(f"{problem} named {named!r}; there are: {known or 'none'}")
    return str(found[0]["id"])
