"""Spans group the effects of a call or a block."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

from anyruntime.guest import failures
from anyruntime.guest.describing import signature_of
from anyruntime.guest.door import Referenced, clip, effect, effect_error, given, stable_repr
from anyruntime.guest.launch import launch

MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_TEXT_BYTES = 8 * 2**20
MAX_REPR_BYTES = 2048
MAX_INT_BITS = 1024


class _Recorder:
    """Makes JSON of any value, within a budget, so that recording never fails the call."""

    def __init__(self) -> None:
        self._values_left = MAX_VALUES
        self._text_left = MAX_TEXT_BYTES
        self._parents: list[int] = []

    def record(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if value is None or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int):
            bits = value.bit_length()
            return value if bits <= MAX_INT_BITS else f"<int of {bits} bits>"
        if isinstance(value, dict | list | tuple):
            return self._container(value)
        if isinstance(value, Referenced):
            return value.ref()
        if isinstance(value, bytes | bytearray | memoryview):
            return f"<{len(value)} bytes>"
        return self._text(clip(stable_repr(value), MAX_REPR_BYTES))

    def _text(self, text: str) -> str:
        text = clip(text, max(self._text_left, 128))
        self._text_left -= len(text)
        return text

    def _container(self, value: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Any:
        too_much = len(value) > self._values_left or len(self._parents) >= MAX_DEPTH
        if too_much or id(value) in self._parents:
            return f"<{type(value).__name__} of {len(value)} items>"
        self._values_left -= len(value)
        self._parents.append(id(value))
        try:
            if not isinstance(value, dict):
                return [self.record(item) for item in value]
            return {
                self._text(key if isinstance(key, str) else stable_repr(key)): self.record(item)
                for key, item in value.items()
            }
        finally:
            self._parents.pop()


def recordable(value: object) -> Any:
    try:
        return _Recorder().record(value)
    except Exception:
        return f"<{type(value).__name__}>"


class Span:
    """A decorator, or a context manager whose `output` the block may set."""

    def __init__(self, name: str | None, kind: str | None, input: Any, label: str | None) -> None:
        self._name, self._kind, self._input, self._label = name, kind, input, label
        self._mock: dict[str, Any] | None = None
        self.id: str | None = None
        self.output: Any = None

    def __enter__(self) -> Self:
        if self._name is None:
            raise TypeError('a span around a block needs a name: with span("name"):')
        begin = given(name=self._name, input=recordable(self._input), kind=self._kind)
        opened = effect("span.begin", begin | given(label=self._label))
        self.id, self._mock = opened["span"], opened.get("mock")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or failures.is_clean_exit(error):
            effect("span.end", given(ok=True, output=recordable(self.output)))
        else:
            effect("span.end", {"ok": False, "error": failures.summary(error)})

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        module = launch.module_names.get(function.__module__, function.__module__)
        name = self._name or f"{module}.{function.__name__}"
        positional = [
            parameter.name
            for parameter in signature_of(function).parameters.values()
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]

        @functools.wraps(function)
        def spanned(*args: Any, **kwargs: Any) -> Any:
            passed = {
                positional[index] if index < len(positional) else f"arg{index}": value
                for index, value in enumerate(args)
            }
            passed.pop("self", None)
            with Span(name, self._kind, passed | kwargs, self._label) as call:
                call.output = _served(call._mock) if call._mock else function(*args, **kwargs)
            return call.output

        vars(spanned)["__span_kind__"] = self._kind
        return spanned


def _served(mock: dict[str, Any]) -> Any:
    if mock["ok"]:
        return mock.get("output")
    raise effect_error({"type": "Error", "message": "mocked failure"} | (mock.get("error") or {}))


def span(
    name: Any = None, kind: str | None = None, label: str | None = None, *, input: Any = None
) -> Any:
    """Group effects: `@span`, `@span("name", kind="getter")` or `with span("name"):`."""
    return Span(None, kind, None, label)(name) if callable(name) else Span(name, kind, input, label)
