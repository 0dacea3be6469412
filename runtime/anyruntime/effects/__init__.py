"""The effect catalog: one module for each family, imported when a program first calls it."""

import importlib
from typing import Any, NoReturn

from anyruntime.call import Effect
from anyruntime.effects.registry import REGISTRY
from anyruntime.model.errors import EffectError

_FAMILY_OF = {
    "agent": "agent",
    "bao": "messages",
    "blob": "blobs",
    "config": "settings",
    "env": "variables",
    "fs": "fs",
    "fuel": "readings",
    "http": "http.verbs",
    "mailbox": "messages",
    "mcp": "mcp.calls",
    "module": "modules",
    "oauth": "oauth",
    "runtime": "settings",
    "sh": "sh",
    "sleep": "readings",
    "time": "readings",
    "tool": "tools",
    "trace": "trace",
    "undo": "undo",
    "uuid4": "readings",
}


def find_effect(name: str) -> Effect[Any]:
    """An unknown name gives an effect that fails, so that the attempt is recorded too."""
    if name not in REGISTRY and (family := _FAMILY_OF.get(name.partition(".")[0])):
        importlib.import_module(f"{__name__}.{family}")
    return REGISTRY.get(name) or _unknown(name)


def all_effects() -> dict[str, Effect[Any]]:
    for prefix in _FAMILY_OF:
        find_effect(prefix)
    return REGISTRY


def _unknown(name: str) -> Effect[Any]:
    def refuse(*_: object) -> NoReturn:
        raise EffectError("unknown_effect", f"no effect is called {name!r}")

    return Effect(name, object, refuse, describe=refuse)
