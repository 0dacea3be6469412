"""Running the model's cells, each in a span, and putting back what one disturbs."""

import builtins
import json
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from briefing import preview
from digest import clip, digest, side_effects_in

if TYPE_CHECKING:
    from anyruntime.guest.blobs import Blob
    from anyruntime.guest.cells import Values, subcell
    from anyruntime.guest.door import EffectError, effect

    values: Values

Object = dict[str, Any]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES = 3_750_000

_FACADES = ("bao", "effects", "http", "mailbox", "values")


class Workbench:
    """Where cells run, one after another in one namespace."""

    def __init__(self, *programs: Object) -> None:
        """`programs` are the globals of the modules that must outlive any cell."""
        self._count = 0
        subcell("globals()", "c0")
        self._restore = _snapshot(programs, values.get("c0"))

    def run(self, code: str, room: int) -> tuple[bool, list[Any]]:
        """Returns whether the cell succeeded, and the content for the model."""
        self._count += 1
        cell = f"c{self._count}"
        shown = {"cell": cell, "preview": preview(code), "code": code}
        span_id = effect("span.begin", {"name": "cell", "kind": "cell", "input": shown})["span"]
        result = self._evaluate(code, cell)
        text = digest(cell, result, side_effects_in(span_id), room)
        ending: Object = {"ok": result["ok"], "output": {"digest": text}}
        if error := result["error"]:
            ending["error"] = {"type": error["type"], "message": clip(error["message"], 500)}
        # The cell may have left spans of its own open, or have ended this one.
        with suppress(EffectError):
            while effect("span.end", ending).get("kind") != "cell":
                pass
        return result["ok"], [text, *_images(cell)]

    def _evaluate(self, code: str, cell: str) -> Object:
        restore, anything = self._restore, BaseException
        try:
            try:
                return subcell(code, cell)
            finally:
                restore()
        except anything as failure:
            message = "the cell broke the interpreter's own modules, which have been put back"
            error = {"type": type(failure).__name__, "message": message}
            return {"ok": False, "prints": [], "last": None, "error": error}


def _images(cell: str) -> list[Any]:
    with suppress(KeyError):
        last = values.get(cell)
        if type(last) is Blob and last.mime in IMAGE_TYPES and last.size <= MAX_IMAGE_BYTES:
            return [Blob(last.sha256, last.size, last.mime)]
    return []


def _snapshot(programs: Iterable[Object], cells: Object) -> Callable[[], None]:
    """Cells share this interpreter. The result undoes their changes to what the loop relies on."""
    surface = cells["__builtins__"]
    facades = [surface[name] for name in _FACADES]
    namespaces = _reachable([*programs, *(vars(module) for module in (builtins, json, re))])
    namespaces += [surface, *(facade.__dict__ for facade in facades)]
    saved = [(names, dict(names)) for names in namespaces]
    classes = [(kind, dict(vars(kind))) for kind in {*map(type, facades), Blob, json.JSONEncoder}]
    streams = {name: vars(sys)[name] for name in ("stdout", "stderr")}
    system, set_depth, depth = vars(sys), sys.setrecursionlimit, sys.getrecursionlimit()
    assign, is_method = setattr, callable

    # It looks up no global, since any of them may be what needs putting back.
    def restore() -> None:
        set_depth(depth)
        for names, original in saved:
            names.update(original)
            for added in names.keys() - original.keys():
                del names[added]
        for kind, members in classes:
            for name, member in members.items():
                if is_method(member) and kind.__dict__.get(name) is not member:
                    assign(kind, name, member)
        system.update(streams)
        cells["__builtins__"] = surface

    return restore


def _reachable(roots: list[Object]) -> list[Object]:
    """The roots, and the globals of the program files that they import."""
    found = {id(names): names for names in roots}
    pending = [names for names in roots if _is_program(names)]
    for names in pending:
        found[id(names["__builtins__"])] = names["__builtins__"]
        for value in names.values():
            if isinstance(value, type):
                value = vars(value).get("__init__")
            if isinstance(value, FunctionType | ModuleType):
                other = vars(value) if isinstance(value, ModuleType) else value.__globals__
                if id(other) not in found and _is_program(other):
                    found[id(other)] = other
                    pending.append(other)
    return [*found.values()]


def _is_program(names: Object) -> bool:
    return "subcell" in names.get("__builtins__", ())
