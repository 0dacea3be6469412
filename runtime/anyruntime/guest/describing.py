"""Short descriptions of code and data, sized for a model's context."""

import inspect
import itertools
from typing import Any

import annotationlib

from anyruntime.guest import output
from anyruntime.guest.door import stable_repr
from anyruntime.guest.launch import launch

SCHEMA_KEYS = 8
SCHEMA_LEVELS = 2


def describe(subject: Any) -> str:
    """The docstring of a module or object, then a line for each of its public functions."""
    doc = inspect.getdoc(subject) or ""
    if inspect.isroutine(subject):
        return f"{_heading(subject.__name__, subject)}\n{doc}".strip()
    lines = []
    for name, function in _functions(subject):
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        lines.append(_heading(name, function) + (f" — {summary}" if summary else ""))
    if not launch.is_like_python:
        # A model was sent this text, so the run's records hold it.
        return "\n\n".join(filter(None, (doc, "\n".join(lines))))
    methods = "\n  ".join(["Methods:", *lines]) if lines else ""
    return "\n\n".join(filter(None, (doc, methods))) or f"<{type(subject).__name__}>"


def help(subject: Any) -> None:
    """Print `describe(subject)`."""
    output.print(describe(subject))


def _functions(subject: Any) -> list[tuple[str, Any]]:
    is_module = inspect.ismodule(subject)
    names = vars(subject) if is_module else dir(subject)
    public = [name for name in names if not name.startswith("_") and name != "main"]
    # Reading a property would run it.
    found = [
        (name, getattr(subject, name))
        for name in public
        if inspect.isroutine(inspect.getattr_static(subject, name, None))
    ]
    return [
        (name, function)
        for name, function in found
        if getattr(function, "__any_listed__", True)
        and not (is_module and _is_imported(function, subject))
    ]


def _is_imported(function: Any, module: Any) -> bool:
    exported = function.__name__ in getattr(module, "__all__", ())
    return not exported and getattr(function, "__module__", None) != module.__name__


def signature_of(function: Any) -> Any:
    """Annotations stay as written: evaluating them fails on a name that is not defined yet."""
    options: dict[str, Any] = {"annotation_format": annotationlib.Format.STRING}
    return inspect.signature(function, **options)


def _heading(name: str, function: Any) -> str:
    try:
        signature = signature_of(function).format(quote_annotation_strings=False)
    except ValueError:
        return f"{name}(…)"
    kind = getattr(function, "__span_kind__", None)
    return f"{name}{signature}" + (f" [{kind}]" if kind else "")


def infer_schema(value: Any) -> str:
    """The shape of a value, such as `{id:int, name:str}`, two levels deep."""
    return _schema(value, SCHEMA_LEVELS)


def _schema(value: Any, levels: int) -> str:
    name = type(value).__name__
    if isinstance(value, dict):
        if value and not levels:
            return "{…}"
        fields = [
            f"{key if isinstance(key, str) else stable_repr(key)}:{_schema(item, levels - 1)}"
            for key, item in itertools.islice(value.items(), SCHEMA_KEYS)
        ]
        return "{" + ", ".join(fields + ["…"] * (len(value) > SCHEMA_KEYS)) + "}"
    if isinstance(value, list | tuple):
        if not (value and levels):
            return f"{name}[{len(value)}]"
        return f"{name}[{len(value)} × {_schema(value[0], levels - 1)}]"
    return "None" if value is None else name
