"""JSON values as they cross the door: strict on the way in, canonical for keys."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from anyruntime.model import limits

Object = dict[str, Any]

_encode = msgspec.json.Encoder().encode
loads = msgspec.json.Decoder().decode


def dumps(value: Any) -> str:
    return _encode(value).decode()


def _unique_keys(pairs: list[tuple[str, Any]]) -> Object:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("an object has the same key twice")
    return found


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_strict = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant)
# The standard library's spelling of numbers is fixed, so keys survive an upgrade.
_canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
)


def parse(text: str, nesting: int = limits.NESTING) -> Any:
    """Read untrusted JSON. Raises ValueError for whatever would not round-trip exactly."""
    if text == "{}":
        return {}
    try:
        value = _strict.decode(text)
        if text.count("{") + text.count("[") > nesting and _is_deeper(value, nesting):
            raise RecursionError
    except RecursionError:
        raise ValueError(f"it is nested more than {nesting} levels deep") from None
    canonical(value)
    return value


def check_value_count(text: str) -> None:
    """Raises ValueError. Once parsed, a text of small values takes thirty times its size."""
    most = limits.MESSAGE_VALUES
    if sum(map(text.count, ",[{")) > most:
        # A value and its key have four quotes at most, so what is left unsplit is past the limit.
        pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 4 * most)
        if sum(map("".join(pieces[::2]).count, ",[{")) > most:
            raise ValueError(f"it has over {most:,} values")


def _is_deeper(value: Any, nesting: int) -> bool:
    level = [value]
    for _ in range(nesting + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def canonical(value: Any) -> bytes:
    if value == {}:
        return b"{}"
    try:
        return _canonical.encode(value).encode()
    except UnicodeEncodeError:
        raise ValueError("a string holds a lone surrogate, which UTF-8 cannot carry") from None


def key_of(name: str, value: Any) -> str:
    return "sha256:" + hashlib.sha256(name.encode() + b"\0" + canonical(value)).hexdigest()


def is_blob_ref(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("__blob"), str)
        and isinstance(value.get("bytes"), int)
        and isinstance(value.get("mime"), str)
    )


def blob_refs(value: Any) -> Iterator[Object]:
    if is_blob_ref(value):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from blob_refs(child)
