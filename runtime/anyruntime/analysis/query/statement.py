"""A statement being built, and the paths and the order of the JSON values that it works on.

Whatever the query's author wrote enters it as a parameter.
"""

from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from anyruntime.model import limits
from anyruntime.model.values import Object, dumps

PIPELINE_BYTES = limits.MIB
STAGES = 50
OPERANDS = 100
NESTING = 10
PATH_PARTS = 32
VALUE_BYTES = 160 * limits.MIB
"""Room for a record with the largest input and output."""


class QueryError(ValueError):
    """A query that is malformed, unsupported or past a limit."""


class Lazy(NamedTuple):
    """Fields that are costly to fetch, and so join the document only once something reads them."""

    fields: frozenset[str]
    columns: str
    completed_doc: str


class Statement:
    """The SQL and parameters that a query compiles to."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []
        self.patterns: list[tuple[str, str]] = []
        self.lazy: list[Lazy] = []
        self._steps: list[str] = []

    def bind(self, value: str | int) -> str:
        self.parameters.append(value)
        return f"?{len(self.parameters)}"

    def literal(self, value: Any) -> str:
        return self.bind(dumps(value))

    def path(self, text: Any) -> str:
        """Bind a path that the next step reads."""
        parts = split_path(text)
        self.need({parts[0]})
        return self.literal(parts)

    def need(self, fields: Collection[str] | None = None) -> None:
        """Fetch these fields, or all, ahead of the next step."""
        for lazy in list(self.lazy):
            if fields is None or not lazy.fields.isdisjoint(fields):
                self.lazy.remove(lazy)
                self.step(lazy.completed_doc)

    def step(self, doc: str = "doc", tail: str = "", *, limit: str = "-1", skip: str = "0") -> None:
        carried = "".join(f", {lazy.columns}" for lazy in self.lazy)
        self.add(f"SELECT {doc} AS doc{carried} FROM {self.last} {tail}", limit=limit, skip=skip)

    def add(self, select: str, *, limit: str = "-1", skip: str = "0") -> None:
        # An OFFSET keeps SQLite from merging steps, which would compute `doc` at each mention.
        self._steps.append(f"step{len(self._steps) + 1} AS ({select} LIMIT {limit} OFFSET {skip})")

    @property
    def last(self) -> str:
        return f"step{len(self._steps)}"

    @property
    def sql(self) -> str:
        return f"WITH {', '.join(self._steps)} SELECT doc FROM {self.last}"


def shown(value: Any) -> str:
    text = value if isinstance(value, str) and value.startswith("$") else dumps(value)
    return text if len(text) <= 80 else f"{text[:80]}…"


def unsupported(what: str, name: Any, known: Collection[str]) -> QueryError:
    return QueryError(f"the {what} {shown(name)} is not supported; use {', '.join(known)}")


def split_path(text: Any) -> list[str]:
    if not isinstance(text, str) or text.startswith("$") or not all(parts := text.split(".")):
        raise QueryError(f"{shown(text)} is not a field path such as meta.class")
    if len(parts) > PATH_PARTS:
        raise QueryError(f"a field path has at most {PATH_PARTS} parts")
    return ["id" if parts[0] == "_id" else parts[0], *parts[1:]]


def deeper(depth: int) -> int:
    if depth >= NESTING:
        raise QueryError(f"operators nest at most {NESTING} deep; split the work into stages")
    return depth + 1


def array(name: str, value: Any, least: int = 0, most: int = OPERANDS) -> list[Any]:
    if not isinstance(value, list) or not least <= len(value) <= most:
        size = least if least == most else f"{least} to {most:,}"
        raise QueryError(f"{name} takes a list of {size} items, not {shown(value)}")
    return value


def mapping(name: str, value: Any, least: int = 0) -> Object:
    if not isinstance(value, dict) or not least <= len(value) <= OPERANDS:
        raise QueryError(
            f"{name} takes an object of {least} to {OPERANDS} fields, not {shown(value)}"
        )
    return value


def options(name: str, value: Any, required: Collection[str], *optional: str) -> Object:
    given = mapping(name, value)
    for key in given:
        if key not in (*required, *optional):
            raise unsupported(f"{name} option", key, (*required, *optional))
    if missing := [key for key in required if key not in given]:
        raise QueryError(f"{name} needs {' and '.join(missing)}")
    return given


def whole(name: str, value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise QueryError(f"{name} takes a whole number from 0 up, not {shown(value)}")
    return value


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
