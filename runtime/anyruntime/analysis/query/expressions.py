"""Expressions, compiled to SQL whose value is JSON text, or NULL for an absent field."""

from typing import Any

from anyruntime.analysis.query.documents import is_date
from anyruntime.analysis.query.operators import OPERATORS
from anyruntime.analysis.query.statement import (
    QueryError,
    Statement,
    array,
    deeper,
    mapping,
    options,
    shown,
    unsupported,
)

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
