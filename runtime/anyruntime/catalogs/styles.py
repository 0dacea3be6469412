"""OpenAPI's ways to spell a list or an object in a URL, a header or a form, and to read it back."""

import json
import re
from collections.abc import Iterator
from typing import Any

from anyruntime.catalogs.leaf import MAX_DEPTH, Field

Pairs = list[tuple[str, str]]

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_STEP = re.compile(r"\[([^\[\]]+)\]")


def text_of(field: Field, value: Any) -> str:
    is_text = isinstance(value, str) and (field.type != "json" or field.or_text or field.style)
    return value if is_text else json.dumps(value)


def separator(field: Field) -> str:
    """What stands between the pieces of a joined value."""
    if field.explode and field.style in ("label", "matrix"):
        return "." if field.style == "label" else ";"
    return _SEPARATORS.get(field.style or "", ",")


def pairs_of(field: Field, value: Any) -> Pairs:
    """A flag in a query, a form or cookies. Raises ValueError."""
    if field.style == "deepObject":
        return list(_deep_pairs(field, field.wire_name, value, MAX_DEPTH))
    if field.is_joined:
        return [(field.wire_name, joined(field, value))]
    if field.is_object or field.whole:
        return [
            (name, _scalar(item))
            for name, member in _members(field, value)
            for item in (member if isinstance(member, list) else [member])
        ]
    return [(field.wire_name, text_of(field, it)) for it in (value if field.repeat else [value])]


def joined(field: Field, value: Any) -> str:
    """A flag as one piece of text. Raises ValueError."""
    between = separator(field)
    if field.is_object:
        members = [(name, _scalar(member)) for name, member in _members(field, value)]
        _refuse(field, "=" if field.explode else between, [name for name, _ in members])
        pieces = [*map("=".join, members)] if field.explode else [it for m in members for it in m]
    else:
        pieces = [text_of(field, item) for item in (value if field.repeat else [value])]
    if field.is_object or field.repeat:
        _refuse(field, between, pieces)
    return _opening(field) + _joint(field).join(pieces)


def split(field: Field, text: str) -> list[Any]:
    """Undoes `joined`: the text of each value, or else the one object. Raises ValueError."""
    if not text.startswith(opening := _opening(field)):
        raise ValueError(f"it does not start with {opening}")
    text = text.removeprefix(opening)
    if not (field.repeat or field.is_object):
        return [text]
    pieces = text.split(_joint(field)) if text else []
    if field.repeat:
        return [piece.strip() for piece in pieces] if field.place == "header" else pieces
    if field.explode:
        members = [tuple(piece.split("=", 1)) for piece in pieces]
    else:
        members = list(zip(pieces[::2], pieces[1::2], strict=True))
    found: dict[str, str] = dict(members)  # type: ignore[arg-type]
    if len(found) < len(members):
        raise ValueError("it has a key twice")
    return [found]


def is_deep_key(field: Field, key: str) -> bool:
    return field.style == "deepObject" and key.partition("[")[0] == field.wire_name


def gathered(field: Field, pairs: Pairs) -> Any:
    """The object that was spread over several pairs. Raises ValueError."""
    if field.style != "deepObject":
        lists: dict[str, list[str]] = {}
        for key, text in pairs:
            lists.setdefault(key, []).append(text)
        return {key: texts if texts[1:] else texts[0] for key, texts in lists.items()}
    root: dict[str, Any] = {}
    for key, text in pairs:
        brackets = key.removeprefix(field.wire_name)
        *steps, last = ["", *_STEP.findall(brackets)]
        if _STEP.sub("", brackets) or len(steps) > MAX_DEPTH:
            raise ValueError(f"{key} is not a place in an object")
        node = root
        for step in steps:
            if not isinstance(node := node.setdefault(step, {}), dict):
                raise ValueError(f"{key} is inside a plain value")
        if last in node:
            raise ValueError(f"{key} is given twice")
        node[last] = text
    return _with_lists(root[""])


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    inner = {key: _with_lists(member) for key, member in node.items()}
    return list(inner.values()) if list(inner) == [*map(str, range(len(inner)))] else inner


def _deep_pairs(field: Field, key: str, node: Any, room: int) -> Iterator[tuple[str, str]]:
    if not isinstance(node, dict | list):
        yield key, _scalar(node)
        return
    if not room:
        raise ValueError(f"--{field.name} nests more than {MAX_DEPTH} deep")
    for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
        if not _STEP.fullmatch(f"[{step}]"):
            raise ValueError(f"a key in --{field.name} cannot be empty or have a bracket")
        yield from _deep_pairs(field, f"{key}[{step}]", inner, room - 1)


def _opening(field: Field) -> str:
    if field.style == "matrix":
        return ";" if field.is_object and field.explode else f";{field.wire_name}="
    return "." if field.style == "label" else ""


def _joint(field: Field) -> str:
    return _opening(field) if field.style == "matrix" and field.explode else separator(field)


def _members(field: Field, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, dict):
        raise ValueError(f'--{field.name} takes a JSON object, such as {{"color": "red"}}')
    return list(value.items())


def _scalar(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _refuse(field: Field, mark: str, pieces: list[str]) -> None:
    if any(mark in piece for piece in pieces):
        advice = "; repeat the flag for each value" if field.repeat else ""
        raise ValueError(f"{mark!r} separates the pieces of --{field.name} when sent{advice}")
