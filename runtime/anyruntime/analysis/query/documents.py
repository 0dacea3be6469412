"""Paths into JSON values, and the one order that compares, groups and sorts them."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from anyruntime.model.values import Object

ABSENT: Any = object()

_INVERTED = bytes(range(255, -1, -1))


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_date(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and is_number(value.get("$date"))


def order_key(value: Any) -> bytes:
    """Bytes that order as null < numbers < strings < objects < arrays < booleans.

    The first byte tells the type. A date is its epoch seconds, as a run's times are.
    """
    if isinstance(value, str):
        return b"\3" + value.encode().replace(b"\0", b"\0\xff") + b"\0\0"
    if value is None or value is ABSENT:
        return b"\1"
    if isinstance(value, bool):
        return b"\6" + bytes([value])
    if isinstance(value, list):
        return b"\5" + b"".join(map(order_key, value)) + b"\0"
    if is_date(value):
        return order_key(value["$date"] / 1000)
    if isinstance(value, dict):
        return b"\4" + b"".join(order_key(k) + order_key(value[k]) for k in sorted(value)) + b"\0"
    if not value:
        return b"\2\1"
    digits, _, exponent = f"{Decimal(abs(value)):e}".partition("e")
    size = (int(exponent) + 2**15).to_bytes(2) + digits.rstrip("0.").encode() + b"\0"
    return b"\2\2" + size if value > 0 else b"\2\0" + size.translate(_INVERTED)


def _is_index(part: str) -> bool:
    return part.isascii() and part.isdigit() and len(part) < 10


def read(value: Any, path: list[str], *, spread: bool = True) -> Any:
    """Past an array, a number picks one member and a name, with `spread`, that field of each."""
    for at, part in enumerate(path):
        if isinstance(value, dict):
            value = value.get(part, ABSENT)
        elif not isinstance(value, list) or not (spread or _is_index(part)):
            return ABSENT
        elif _is_index(part):
            value = value[int(part)] if int(part) < len(value) else ABSENT
        else:
            found = (read(item, path[at:]) for item in value if isinstance(item, dict))
            return [item for item in found if item is not ABSENT]
    return value


def reached(value: Any, path: list[str]) -> Iterator[Any]:
    """Each value that `path` leads to, for a filter to try."""
    if not path:
        yield value
    elif isinstance(value, dict):
        if path[0] in value:
            yield from reached(value[path[0]], path[1:])
    elif isinstance(value, list) and _is_index(path[0]):
        for item in value[int(path[0]) :][:1]:
            yield from reached(item, path[1:])
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from reached(item, path)


def assigned(value: Any, path: list[str], new: Any) -> Any:
    """A copy with `new` at `path`, or with nothing there if `new` is ABSENT."""
    if not path:
        return new
    if isinstance(value, list):
        if not _is_index(path[0]):
            return [assigned(item, path, new) for item in value]
        index = int(path[0])
        changed = [assigned(item, path[1:], new) for item in value[index:][:1]]
        return [*value[:index], *(c for c in changed if c is not ABSENT), *value[index + 1 :]]
    if not isinstance(value, dict):
        return value if new is ABSENT else assigned({}, path, new)
    copy = {**value, path[0]: assigned(value.get(path[0], ABSENT), path[1:], new)}
    if copy[path[0]] is ABSENT:
        del copy[path[0]]
    return copy


def kept(value: Object | list[Any], paths: list[list[str]]) -> Any:
    """Only what `paths` lead to, in the value's own shape."""
    if isinstance(value, list):
        return [kept(item, paths) for item in value if isinstance(item, dict | list)]
    found = {}
    for name in dict.fromkeys(path[0] for path in paths if path[0] in value):
        rests = [path[1:] for path in paths if path[0] == name]
        if [] in rests:
            found[name] = value[name]
        elif isinstance(value[name], dict | list):
            found[name] = kept(value[name], rests)
    return found
