"""Filters: the SQL of one, and the tests on a field that the SQL calls."""

import operator
from collections.abc import Callable
from typing import Any

from anyruntime.analysis.query.documents import is_date, order_key
from anyruntime.analysis.query.expressions import condition
from anyruntime.analysis.query.statement import (
    PIPELINE_BYTES,
    QueryError,
    Statement,
    array,
    deeper,
    mapping,
    shown,
    unsupported,
    whole,
)

Test = Callable[[list[Any]], bool]
"""From the values that a path reaches to whether the field passes."""

_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_LOGIC = ("$and", "$or", "$nor")
_OPERATORS = (
    *("$eq", "$ne", *_RANGES, "$in", "$nin", "$all"),
    *("$exists", "$size", "$type", "$regex", "$options", "$not"),
)
_TYPES: dict[str, Callable[[Any], bool]] = {
    "null": lambda value: value is None,
    "bool": lambda value: isinstance(value, bool),
    "number": lambda value: type(value) in (int, float),
    "string": lambda value: isinstance(value, str),
    "array": lambda value: isinstance(value, list),
    "object": lambda value: isinstance(value, dict) and not is_date(value),
    "date": is_date,
}


def conjuncts(filter: Any, depth: int = 0) -> list[tuple[str, Any]]:
    """The parts of a filter that must all hold."""
    found = []
    for key, value in mapping("a filter", filter).items():
        if key == "$and":
            for part in array(key, value, 1):
                found += conjuncts(part, deeper(depth))
        else:
            found.append((key, value))
    return found


def is_operators(value: Any) -> bool:
    return isinstance(value, dict) and not is_date(value) and any(k[:1] == "$" for k in value)


def where(statement: Statement, key: str, value: Any, depth: int = 0) -> str:
    """SQL that is 1 or 0, for one entry of a filter."""
    if key == "$expr":
        return condition(statement, value, deeper(depth))
    if key in _LOGIC:
        parts = (
            _all([where(statement, *entry, deeper(depth)) for entry in mapping(key, part).items()])
            for part in array(key, value, 1)
        )
        joined = (" AND " if key == "$and" else " OR ").join(parts)
        return f"NOT ({joined})" if key == "$nor" else f"({joined})"
    if key == "$not":
        return where(statement, "$nor", [value], depth)
    if key.startswith("$"):
        raise unsupported("filter operator", key, (*_LOGIC, "$not", "$expr"))
    return _field(statement, statement.path(key), value, depth)


def _all(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "1"


def _field(statement: Statement, path: str, value: Any, depth: int) -> str:
    def test(name: str, operand: Any) -> str:
        return f"passes(doc, {path}, {statement.literal([name, operand])})"

    conditions = []
    for name, operand in (value if is_operators(value) else {"$eq": value}).items():
        if name == "$not":
            conditions.append(f"NOT ({_field(statement, path, operand, deeper(depth))})")
        elif name in ("$eq", "$ne"):
            conditions.append("NOT " * (name == "$ne") + test("$in", [operand]))
        elif name in ("$in", "$nin", "$all"):
            members = array(name, operand, most=PIPELINE_BYTES)
            if nested := next(filter(is_operators, members), None):
                raise QueryError(f"{name} takes plain values; {shown(nested)} is not supported")
            conditions.append("NOT " * (name == "$nin") + test(name.replace("nin", "in"), members))
        elif name == "$regex":
            conditions.append(test(name, _pattern(statement, operand, value.get("$options", ""))))
        elif name == "$options":
            if "$regex" not in value:
                raise QueryError("$options needs a $regex beside it")
        else:
            conditions.append(test(name, _checked(name, operand)))
    return _all(conditions)


def _pattern(statement: Statement, pattern: Any, flags: Any) -> tuple[str, str]:
    if not isinstance(pattern, str):
        raise QueryError(f"$regex takes a string, not {shown(pattern)}")
    if not isinstance(flags, str) or not set(flags) <= set("imsx"):
        raise QueryError(f"$options takes the letters i, m, s and x, not {shown(flags)}")
    statement.patterns.append((pattern, flags))
    return pattern, flags


def _checked(name: str, operand: Any) -> Any:
    if name not in _OPERATORS:
        raise unsupported("filter operator", name, _OPERATORS)
    if name == "$exists" and operand not in (True, False):
        raise QueryError(f"$exists takes true or false, not {shown(operand)}")
    if name == "$type":
        operand = operand if isinstance(operand, list) else [operand]
        for type_name in operand:
            if type_name not in list(_TYPES):
                raise unsupported("$type", type_name, _TYPES)
    return whole(name, operand) if name == "$size" else operand


def _with_members(found: list[Any]) -> list[Any]:
    return found + [item for value in found if isinstance(value, list) for item in value]


def _keys(found: list[Any]) -> list[bytes]:
    return [order_key(value) for value in _with_members(found) or [None]]


def make_test(search: Callable[[str, str, list[str]], bool], name: str, operand: Any) -> Test:
    if name == "$exists":
        return lambda found: bool(found) == operand
    if name == "$size":
        return lambda found: any(isinstance(v, list) and len(v) == operand for v in found)
    if name == "$type":
        return lambda found: any(_TYPES[t](v) for t in operand for v in _with_members(found))
    if name == "$regex":
        pattern, flags = operand
        return lambda found: search(
            pattern, flags, [value for value in _with_members(found) if isinstance(value, str)]
        )
    if name in _RANGES:
        bound, holds = order_key(operand), _RANGES[name]
        return lambda found: any(key[0] == bound[0] and holds(key, bound) for key in _keys(found))
    wanted = set(map(order_key, operand))
    if name == "$all":
        return lambda found: bool(wanted) and wanted.issubset(_keys(found))
    return lambda found: not wanted.isdisjoint(_keys(found))
