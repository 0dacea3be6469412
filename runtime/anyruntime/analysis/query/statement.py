"""A statement being built. Whatever the query's author wrote enters it as a parameter."""

from collections.abc import Collection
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
