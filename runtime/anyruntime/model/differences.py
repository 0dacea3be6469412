"""Where two JSON values differ, field by field."""

from collections.abc import Iterator
from typing import Any

from anyruntime.model.values import Object, canonical

_ABSENT = object()


def differences(expected: Any, actual: Any, path: str = "") -> Iterator[Object]:
    """Yield `{path, expected, actual}`; a side that lacks the field is left out."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            yield from differences(
                expected.get(key, _ABSENT), actual.get(key, _ABSENT), f"{path}.{key}".lstrip(".")
            )
    elif isinstance(expected, list) and isinstance(actual, list):
        for index in range(max(len(expected), len(actual))):
            sides = (side[index] if index < len(side) else _ABSENT for side in (expected, actual))
            yield from differences(next(sides), next(sides), f"{path}[{index}]")
    # Compared as JSON, where 1, 1.0 and true are three values.
    elif expected is _ABSENT or actual is _ABSENT or canonical(expected) != canonical(actual):
        pairs = (("expected", expected), ("actual", actual))
        yield {"path": path, **{side: value for side, value in pairs if value is not _ABSENT}}
