"""A request's body taken apart, where an HTTP library has already encoded it.

Each reader gives None unless it can show all that the body says; the card then shows the text.
"""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

from anyruntime.model.values import Object

_FORM = re.compile(r"[^\s&=;{]+=[^\s&;]*(?:&[^\s&=;]+=[^\s&;]*)*")
_USUAL_PART = re.compile(
    r'content-disposition: form-data; name="([^"\r]*)"(?:; filename="([^"\r]*)")?'
    r"(?:\r\ncontent-type: ([^\r]*))?",
    re.IGNORECASE,
)


def _text_of_type(payload: Object, mime: str) -> str | None:
    headers = payload.get("headers") or {}
    types = [str(value) for name, value in headers.items() if name.lower() == "content-type"]
    is_of_type = len(types) == 1 and re.fullmatch(rf"{mime}(; ?charset=utf-8)?", types[0].lower())
    body = payload.get("body")
    return body if is_of_type and isinstance(body, str) and payload.get("json") is None else None


def json_in(payload: Object) -> Object | None:
    text = _text_of_type(payload, r"application/([\w.-]+\+)?json")
    try:
        value = json.loads(text or "", object_pairs_hook=_plain_object, parse_float=_exact)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and value else None


def _plain_object(pairs: list[tuple[str, Any]]) -> Object:
    members = dict(pairs)
    if len(members) < len(pairs) or "__blob" in members:
        raise ValueError("a member would be hidden")
    return members


def _exact(literal: str) -> float:
    if repr(float(literal)) != literal:
        raise ValueError("a number would be shown otherwise")
    return float(literal)


def form_in(payload: Object) -> list[tuple[str, str]] | None:
    text = _text_of_type(payload, "application/x-www-form-urlencoded") or ""
    try:
        return parse_qsl(text, True, errors="strict") if _FORM.fullmatch(text) else None
    except ValueError:
        return None


def name_of_part(head: str) -> str:
    """`picture (a.png, image/png)`, or the header lines themselves if they say more."""
    if not (usual := _USUAL_PART.fullmatch(head)):
        return json.dumps(head, ensure_ascii=False)
    details = ", ".join(filter(None, usual.groups()[1:]))
    return f"{usual[1]} ({details})" if details else usual[1]
