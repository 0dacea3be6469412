"""Expressions and filters, compiled to SQL whose value is JSON text, or NULL for an absent field.

Records vary, so an operator gives null for a value of the wrong type.
"""

import calendar
import math
import operator
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from anyruntime.analysis.query.statement import (
    OPERANDS,
    PIPELINE_BYTES,
    QueryError,
    Statement,
    array,
    deeper,
    is_date,
    is_number,
    mapping,
    options,
    order_key,
    shown,
    unsupported,
    whole,
)
from anyruntime.model import limits
from anyruntime.model.values import Object

BUILT_CHARACTERS = 64 * limits.MIB

# A Sunday, so that whole weeks from it begin on Sundays.
_ORIGIN = datetime(2000, 1, 2, tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SPANS = {
    unit: timedelta(**{f"{unit}s": 1})
    for unit in ("week", "day", "hour", "minute", "second", "millisecond")
}


class Operator(NamedTuple):
    """An expression operator, and how many operands it takes."""

    compute: Callable[..., Any]
    least: int
    most: int
    names: tuple[str, ...] = ()
    """Given if it takes an object in place of a list."""


class _WrongType(Exception):
    """An operand that its operator cannot take."""


def apply(name: str, operands: list[Any]) -> Any:
    try:
        result = OPERATORS[name].compute(*operands)
        # Whole numbers would otherwise double in length at each stage.
        return float(result) if type(result) is int and abs(result) > 2**63 else result
    except (_WrongType, ArithmeticError):
        return None


def _number(value: Any) -> Any:
    if not is_number(value):
        raise _WrongType
    return value


def _whole(value: Any) -> int:
    if _number(value) != int(value):
        raise _WrongType
    return int(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _WrongType
    return value


def _add(*terms: Any) -> Any:
    total = sum(term["$date"] if is_date(term) else _number(term) for term in terms)
    return {"$date": total} if any(map(is_date, terms)) else total


def _subtract(left: Any, right: Any) -> Any:
    if is_date(left) and is_date(right):
        return left["$date"] - right["$date"]
    return _add(left, -_number(right))


def _round(value: Any, places: Any = 0) -> Any:
    digits = max(-400, min(400, _whole(places)))
    rounded = round(_number(value), digits)
    return rounded if digits > 0 else int(rounded)


def _within_bounds(length: int) -> None:
    if length > BUILT_CHARACTERS:
        raise QueryError(f"an expression builds more than {BUILT_CHARACTERS:,} characters")


def _concat(*parts: Any) -> str:
    _within_bounds(sum(len(_text(part)) for part in parts))
    return "".join(parts)


def _split(text: Any, separator: Any) -> list[str] | None:
    return _text(text).split(separator) if _text(separator) else None


def _replace_all(text: Any, old: Any, new: Any) -> str:
    _within_bounds(_text(text).count(_text(old)) * len(_text(new)))
    return _text(text).replace(old, new)


def _trim(strip: Callable[[str, str | None], str]) -> Operator:
    def compute(text: Any, characters: Any) -> str:
        return strip(_text(text), None if characters is None else _text(characters))

    return Operator(compute, 1, 2, ("input", "chars"))


def _comparison(holds: Callable[[bytes, bytes], Any]) -> Operator:
    return Operator(lambda left, right: holds(order_key(left), order_key(right)), 2, 2)


def _moment(value: Any) -> datetime:
    if is_date(value):
        return _EPOCH + timedelta(milliseconds=value["$date"])
    return _EPOCH + timedelta(seconds=_number(value))


def _date(moment: datetime) -> Object:
    return {"$date": (moment - _EPOCH) // _SPANS["millisecond"]}


def _unit(unit: Any) -> str:
    if unit not in (*_MONTHS, *_SPANS):
        raise unsupported("date unit", unit, (*_MONTHS, *_SPANS))
    return str(unit)


def _units_to(moment: datetime, unit: str) -> int:
    if unit in _MONTHS:
        return ((moment.year - _ORIGIN.year) * 12 + moment.month - 1) // _MONTHS[unit]
    return (moment - _ORIGIN) // _SPANS[unit]


def _shifted(moment: datetime, unit: str, amount: int) -> datetime:
    if unit in _SPANS:
        return moment + _SPANS[unit] * amount
    year, month = divmod(moment.year * 12 + moment.month - 1 + amount * _MONTHS[unit], 12)
    if not datetime.min.year <= year <= datetime.max.year:
        raise OverflowError
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def _date_add(start: Any, unit: Any, amount: Any) -> Object:
    return _date(_shifted(unit=_unit(unit), moment=_moment(start), amount=_whole(amount)))


def _date_diff(start: Any, end: Any, unit: Any) -> int:
    unit = _unit(unit)
    return _units_to(_moment(end), unit) - _units_to(_moment(start), unit)


def _date_trunc(date: Any, unit: Any, size: Any) -> Object | None:
    unit, size = _unit(unit), 1 if size is None else _whole(size)
    origin = _ORIGIN.replace(day=1) if unit in _MONTHS else _ORIGIN
    amount = _units_to(_moment(date), unit) // size * size
    return _date(_shifted(origin, unit, amount)) if size > 0 else None


_REPLACING = (3, 3, ("input", "find", "replacement"))

OPERATORS = {
    "$add": Operator(_add, 1, OPERANDS),
    "$subtract": Operator(_subtract, 2, 2),
    "$multiply": Operator(lambda *factors: math.prod(map(_number, factors)), 1, OPERANDS),
    "$divide": Operator(lambda left, right: _number(left) / _number(right), 2, 2),
    "$abs": Operator(lambda value: abs(_number(value)), 1, 1),
    "$round": Operator(_round, 1, 2),
    "$concat": Operator(_concat, 1, OPERANDS),
    "$split": Operator(_split, 2, 2),
    "$replaceOne": Operator(lambda s, a, b: _text(s).replace(_text(a), _text(b), 1), *_REPLACING),
    "$replaceAll": Operator(_replace_all, *_REPLACING),
    "$trim": _trim(str.strip),
    "$ltrim": _trim(str.lstrip),
    "$rtrim": _trim(str.rstrip),
    "$cmp": _comparison(lambda left, right: (left > right) - (left < right)),
    "$eq": _comparison(operator.eq),
    "$ne": _comparison(operator.ne),
    "$gt": _comparison(operator.gt),
    "$gte": _comparison(operator.ge),
    "$lt": _comparison(operator.lt),
    "$lte": _comparison(operator.le),
    "$dateAdd": Operator(_date_add, 3, 3, ("startDate", "unit", "amount")),
    "$dateDiff": Operator(_date_diff, 3, 3, ("startDate", "endDate", "unit")),
    "$dateTrunc": Operator(_date_trunc, 2, 3, ("date", "unit", "binSize")),
    "$year": Operator(lambda date: _moment(date).year, 1, 1),
    "$week": Operator(lambda date: int(_moment(date).strftime("%U")), 1, 1),
}


_SPECIAL = ("$literal", "$cond", "$switch", "$ifNull", "$and", "$or", "$not")


def condition(statement: Statement, value: Any, depth: int) -> str:
    return f"is_true({expression(statement, value, depth)})"


def expression(statement: Statement, value: Any, depth: int = 0) -> str:
    if value == "$$ROOT":
        statement.need()
        return "doc"
    if isinstance(value, str) and value.startswith("$$"):
        raise unsupported("variable", value, ["$$ROOT"])
    if isinstance(value, str) and value.startswith("$"):
        return f"field(doc, {statement.path(value[1:])})"
    if not isinstance(value, dict | list) or not value or is_date(value):
        return statement.literal(value)
    depth = deeper(depth)
    if isinstance(value, list):
        return f"list_of({_each(statement, array('an expression', value), depth)})"
    names = [name for name in mapping("an expression", value) if name.startswith("$")]
    if not names:
        items = _each(statement, list(value.values()), depth)
        return f"assign('{{}}', {statement.literal([[name] for name in value])}, {items})"
    if len(value) > 1:
        raise QueryError(f"{shown(names[0])} must be the only field of its object")
    compile = _special if names[0] in _SPECIAL else _call
    return compile(statement, names[0], value[names[0]], depth)


def _each(statement: Statement, values: list[Any], depth: int) -> str:
    return ", ".join(expression(statement, value, depth) for value in values)


def _listed(operand: Any) -> list[Any]:
    return operand if isinstance(operand, list) else [operand]


def _call(statement: Statement, name: str, operand: Any, depth: int) -> str:
    if name not in OPERATORS:
        raise unsupported("expression", name, (*_SPECIAL, *OPERATORS))
    _, least, most, named = OPERATORS[name]
    if name in ("$year", "$week") and isinstance(operand, dict) and "date" in operand:
        operand = [options(name, operand, ["date"])["date"]]
    if named:
        given = options(name, operand, named[:least], *named[least:])
        operand = [given.get(key) for key in named]
    operands = _each(statement, array(name, _listed(operand), least, most), depth)
    return f"apply({statement.bind(name)}, {operands})"


def _special(statement: Statement, name: str, operand: Any, depth: int) -> str:
    if name == "$literal":
        return statement.literal(operand)
    if name == "$ifNull":
        *tried, last = (expression(statement, item, depth) for item in array(name, operand, 2))
        return f"""coalesce({"".join(f"nullif({item}, 'null'), " for item in tried)}{last})"""
    if name == "$cond":
        if not isinstance(operand, dict):
            operand = dict(zip(("if", "then", "else"), array(name, operand, 3, 3), strict=True))
        given = options(name, operand, ("if", "then", "else"))
        branch = {"case": given["if"], "then": given["then"]}
        return _switch(statement, {"branches": [branch], "default": given["else"]}, depth)
    if name == "$switch":
        return _switch(statement, options(name, operand, ["branches"], "default"), depth)
    operands = array(name, _listed(operand), 1, 1) if name == "$not" else array(name, operand, 1)
    joined = (" OR " if name == "$or" else " AND ").join(
        condition(statement, item, depth) for item in operands
    )
    return f"iif({'NOT ' * (name == '$not')}{joined}, 'true', 'false')"


def _switch(statement: Statement, given: dict[str, Any], depth: int) -> str:
    sql = "CASE"
    for item in array("$switch's branches", given["branches"], 1):
        branch = options("$switch branch", item, ("case", "then"))
        sql += f" WHEN {condition(statement, branch['case'], depth)}"
        sql += f" THEN {expression(statement, branch['then'], depth)}"
    return f"{sql} ELSE {expression(statement, given.get('default'), depth)} END"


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
