"""Finding an effect by its name. A family's module is imported when it is first needed."""

import importlib
import pkgutil
import re
from typing import Any, NoReturn, TypeVar

import msgspec

from anyruntime.call import Effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError

E = TypeVar("E", bound=Effect[Any])

DECLARED: dict[str, Effect[Any]] = {}
"""The effects of the modules that have been imported so far."""

# Only for speed: an effect in any other module of this package is found too.
_MODULE_OF = {
    **{family: family for family in ("agent", "fs", "net", "oauth", "sh", "trace", "undo")},
    **dict.fromkeys(("fuel", "sleep", "time", "uuid4"), "readings"),
    **dict.fromkeys(("bao", "mailbox"), "messages"),
    **dict.fromkeys(("config", "runtime"), "settings"),
    "blob": "blobs",
    "env": "variables",
    "http": "http.verbs",
    "mcp": "mcp.calls",
    "module": "modules",
    "tool": "tools",
}
# CONNECT would open a tunnel, in which nothing can be seen.
_HTTP_METHOD = re.compile(r"http\.(?!connect$)([a-z][a-z-]{0,19})")
_RARER_METHODS = {
    *("options", "trace", "query", "search", "link", "unlink", "purge", "propfind", "proppatch"),
    *("mkcol", "mkcalendar", "copy", "move", "lock", "unlock", "report"),
}


class Nothing(msgspec.Struct):
    """The payload of an effect that takes none."""


class Unknown(Effect[object]):
    """Stands for a name that no effect has, so that the attempt is recorded too."""

    payload = object
    private_as = None

    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__()

    def describe(self, environment: Environment, payload: object) -> NoReturn:
        raise EffectError("unknown_effect", f"no effect is called {self.name!r}")


def declared(kind: type[E]) -> type[E]:
    """Make the decorated effect known by its name."""
    DECLARED[kind.name] = kind()
    return kind


def find_effect(name: str) -> Effect[Any]:
    if name not in DECLARED:
        import_family(name)
    if name not in DECLARED and (method := _HTTP_METHOD.fullmatch(name)):
        from anyruntime.effects.http.verbs import HttpMethod

        return HttpMethod(method[1].upper())
    return DECLARED.get(name) or all_effects().get(name) or Unknown(name)


def effect_as_written(name: str) -> Effect[Any]:
    """The effect that a program or a rule names. There, `http.psot` is a slip and not a method."""
    effect = find_effect(name)
    method = name not in DECLARED and _HTTP_METHOD.fullmatch(name)
    return Unknown(name) if method and method[1] not in _RARER_METHODS else effect


def import_family(name: str) -> None:
    """Import the effects whose names begin as `name` does, if their module is known."""
    if module := _MODULE_OF.get(name.partition(".")[0]):
        importlib.import_module(f"{__name__}.{module}")


def all_effects() -> dict[str, Effect[Any]]:
    for module in (*_MODULE_OF.values(), *(each.name for each in pkgutil.iter_modules(__path__))):
        importlib.import_module(f"{__name__}.{module}")
    return DECLARED
