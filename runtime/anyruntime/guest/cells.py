"""Cells: snippets that run one after another in a lasting namespace, as in a notebook."""

import ast
import dis
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Any

from anyruntime.guest import failures, modules, output
from anyruntime.guest.describing import infer_schema
from anyruntime.guest.door import clip, lost_write

MAX_REPR_BYTES = 2**20

reserved: set[str] = set()
"""The globals that a cell may not rebind, since every later cell would lose them."""


class ReservedNameError(Exception):
    """A cell bound one of the runtime's own names."""

    __module__ = "builtins"


@dataclass
class _Kept:
    """What a cell printed, and its last value."""

    prints: list[Any] = field(default_factory=list)
    last: Any = None


_kept: dict[str, _Kept] = {}


@cache
def _namespace() -> dict[str, Any]:
    return vars(modules.Importer(None).new_module("__main__"))


def subcell(code: str, cell_id: str) -> dict[str, Any]:
    """Run `code` in the cells' namespace. Returns `{ok, prints, last, error}`."""
    kept, error = _Kept(), None
    output.flush()
    output.captures.append(kept.prints)
    try:
        kept.last = _evaluate(code, f"<cell {cell_id}>")
    except BaseException as failure:
        error = None if failures.is_clean_exit(failure) else failures.report(failure)
    finally:
        try:
            output.flush()
        finally:
            output.captures.pop()
    # It ends the cell and not the chat, so that the model hears of it.
    if lost := lost_write.take():
        error = failures.report(lost)
    _kept[cell_id] = kept
    return {
        "ok": error is None,
        "prints": [_view(value) for value in kept.prints],
        "last": None if kept.last is None else _view(kept.last),
        "error": error,
    }


def _evaluate(source: str, path: str) -> Any:
    tree = modules.parse(source, path)
    last: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
    if tree.body and isinstance(trailing := tree.body[-1], ast.Expr):
        last = trailing.value
        tree.body.pop()
    statements = compile(tree, path, "exec")
    expression = compile(ast.Expression(last), path, "eval")
    for code in (statements, expression):
        _refuse_rebinding(code, ("STORE_NAME", "DELETE_NAME"))
    exec(statements, _namespace())
    return eval(expression, _namespace())


def _refuse_rebinding(code: CodeType, local_bindings: tuple[str, ...] = ()) -> None:
    bindings = ("STORE_GLOBAL", "DELETE_GLOBAL", *local_bindings)
    if not reserved.isdisjoint(code.co_names):
        for step in dis.get_instructions(code):
            if step.opname in bindings and step.argval in reserved:
                raise ReservedNameError(f"{step.argval!r} is built in; choose another name")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _refuse_rebinding(constant)


def _view(value: Any) -> dict[str, Any]:
    text = output.as_text(value)
    schema = clip(infer_schema(value), 2048)
    return {"repr": clip(text, MAX_REPR_BYTES), "size": len(text), "schema": schema}


class Values:
    """What earlier cells printed and ended on, as objects."""

    def get(self, cell_id: str, i: int | str = "last") -> Any:
        """A cell's last value, or its print number `i`, counted from 0."""
        if cell_id not in _kept:
            raise KeyError(f"no cell {cell_id!r} has run; see values.list()")
        kept = _kept[cell_id]
        if i == "last" and kept.last is not None:
            return kept.last
        if isinstance(i, int) and -len(kept.prints) <= i < len(kept.prints):
            return kept.prints[i]
        raise KeyError(f"cell {cell_id!r} has no value {i!r}; see values.list()")

    def list(self) -> dict[str, dict[str, Any]]:
        """`{cell: {n_prints, has_last}}`."""
        return {
            cell_id: {"n_prints": len(kept.prints), "has_last": kept.last is not None}
            for cell_id, kept in _kept.items()
        }
