"""A request's body as a person edits it: its own text, and not a string inside the payload."""

import json
import re
from typing import Any, NamedTuple

import msgspec

from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Question
from anyruntime.model.values import Object

_JSON_TYPE = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


class EditableBody(NamedTuple):
    """A body for an editor. JSON is indented."""

    text: str
    is_json: bool


def editable(question: Question) -> EditableBody | None:
    """None unless the call is a request whose body is a text."""
    if not (question.effect.startswith("http.") and (text := _text_of(question.input))):
        return None
    is_json = _has_json(question.input)
    return EditableBody(_laid_out(text, 2) if is_json else text, is_json)


def with_body(payload: Object, original: Object, text: str) -> Object:
    """`payload` with the edited body. One that says the same as the original keeps its bytes."""
    if not _has_json(payload):
        return payload | {"body": text}
    edited, before = _laid_out(text, 0), _text_of(original)
    if _has_json(original) and edited == _laid_out(before, 0):
        return payload | {"body": before}
    return payload | {"body": _laid_out(edited, 0, is_ascii=before.isascii())}


def check_still_json(original: Object, edited: Object) -> None:
    """Refuse an edit that breaks a JSON body, unless it also changes the body's type."""
    if _has_json(original) and _says_json(edited) and (text := _text_of(edited)):
        _laid_out(text, 0)


def _text_of(payload: Any) -> str:
    body = payload.get("body")
    return body if isinstance(body, str) and payload.get("json") is None else ""


def _says_json(payload: Object) -> bool:
    headers = payload["headers"] if isinstance(payload.get("headers"), dict) else {}
    types = (str(value) for name, value in headers.items() if name.lower() == "content-type")
    return any(map(_JSON_TYPE.fullmatch, types))


def _has_json(payload: Object) -> bool:
    try:
        return _says_json(payload) and bool(_laid_out(_text_of(payload), 0))
    except UsageError:
        return False


def _laid_out(text: str, indent: int, *, is_ascii: bool = False) -> str:
    """Only spaces and escapes change, so a long number or a repeated key stays as it is."""
    try:
        # For its complaint, which names the line.
        json.loads(text, parse_int=str)
        formatted = msgspec.json.format(text, indent=indent)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UsageError(f"the body is not valid JSON: {error}") from error
    return _STRING.sub(lambda it: json.dumps(json.loads(it[0]), ensure_ascii=is_ascii), formatted)
