"""Declaring effects."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from anyruntime.call import Effect

Handler = TypeVar("Handler", bound=Callable[..., Any])

REGISTRY: dict[str, Effect[Any]] = {}


class Nothing(msgspec.Struct):
    """The payload of an effect that takes none."""


def effect(name: str, payload: type, **traits: Any) -> Callable[[Handler], Handler]:
    """Declare the decorated handler as an effect; `traits` are the fields of Effect."""

    def declare(handler: Handler) -> Handler:
        REGISTRY[name] = Effect(name, payload, handler, **traits)
        return handler

    return declare
