"""Handing each effect the parts of a run that it names, and no others."""

import inspect
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Parts:
    """A run's parts, one of each type. Any other class is made when it is first asked for, from
    the parts that its own parameters name; its `close`, if any, is called as the run ends."""

    def __init__(self) -> None:
        self._parts: dict[type, Any] = {}
        self._made: list[Any] = []
        self._bound: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._lock = threading.RLock()

    def provide(self, part: T, kind: type[T] | None = None) -> T:
        self._parts[kind or type(part)] = part
        return part

    def get(self, kind: type[T]) -> T:
        with self._lock:
            if kind not in self._parts:
                self._made.append(self.provide(kind(**self._named_by(kind, skip=0))))
            part: T = self._parts[kind]
            return part

    def bind(self, function: Callable[..., T]) -> Callable[[Any], T]:
        """`function` with all but its first parameter filled in."""
        if function not in self._bound:
            self._bound[function] = partial(function, **self._named_by(function, skip=1))
        return self._bound[function]

    def _named_by(self, function: Callable[..., Any], skip: int) -> dict[str, Any]:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        return {parameter.name: self.get(parameter.annotation) for parameter in parameters}

    def close(self) -> None:
        for part in reversed(self._made):
            if hasattr(part, "close"):
                part.close()
