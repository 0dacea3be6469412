"""The host that runs a program in the cage and records its effects.

The names in `__all__` are the public API. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anyruntime.api import Deny, Request, apply, read_trace, replay, resume, run, undo
    from anyruntime.client.inspection import inspect
    from anyruntime.model.errors import UsageError
    from anyruntime.model.result import Result

__all__ = [
    "Deny",
    "Request",
    "Result",
    "UsageError",
    "apply",
    "inspect",
    "read_trace",
    "replay",
    "resume",
    "run",
    "undo",
]

_MODULE_OF = {
    "Result": "model.result",
    "UsageError": "model.errors",
    "inspect": "client.inspection",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use: every command and every pytest session imports this package."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF.get(name, 'api')}"), name)
