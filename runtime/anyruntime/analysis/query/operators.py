"""What each expression operator computes. Records vary, so a value of the wrong type gives null."""

import calendar
import math
import operator
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from anyruntime.analysis.query.documents import is_date, is_number, order_key
from anyruntime.analysis.query.statement import OPERANDS, QueryError, unsupported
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
