"""An effect is a declaration. The pipeline does the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from anyruntime.model.facts import Facts
from anyruntime.model.values import Object

if TYPE_CHECKING:
    from anyruntime.broker.call import Call
    from anyruntime.broker.context import Context
    from anyruntime.environment import Environment

P = TypeVar("P")


class Nothing(msgspec.Struct):
    """The payload of an effect that takes none."""


@dataclass(frozen=True)
class Effect(Generic[P]):
    name: str
    payload: type[P]
    handler: "Callable[[Context, Call[P]], Any]"
    """Returns the output, or raises EffectError."""
    mutates: bool = False
    housekeeping: bool = False
    describe: "Callable[[Environment, P, Facts], Facts] | None" = None
    """Refines the declared facts for one payload. Changes nothing, and sends nothing."""
    mask: Callable[[Object], Object] | None = None
    """The input to record in place of a payload, which may be malformed. Never alters it."""
    prepare: "Callable[[Context, Call[P]], None] | None" = None
    """Runs after the gate and before the intent: the place to fetch a credential."""
    leaves_process: bool = False
    """As a mutate, it needs an intent."""
    concurrent: bool = False
    """As a read in a batch, the handler may run on any thread. It must not use the store."""
    mockable: bool = True
    scrubbed: bool = True
    """False only for source code, which must run as it was written."""
    assumed: "Callable[[Call[P]], Any] | None" = None
    """The neutral success of a write that was marked done or skipped."""
    follow: "Callable[[str, Object, Any], tuple[str, Object] | None] | None" = None
    """From name, payload and output to the call that must come next, such as a redirect."""
    deliver: "Callable[[Context, Object], Any] | None" = None
    """From the payload to what the program receives, where that is too large to record."""
    facts: Facts = field(init=False)

    def __post_init__(self) -> None:
        declared = Facts(self.name, self.mutates, self.name, housekeeping=self.housekeeping)
        object.__setattr__(self, "facts", declared)


REGISTRY: dict[str, Effect[Any]] = {}


def effect(
    name: str, payload: type[P], **traits: Any
) -> "Callable[[Callable[[Context, Call[P]], Any]], Callable[[Context, Call[P]], Any]]":
    """Declare the decorated handler as an effect; `traits` are the fields of Effect."""

    def declare(
        handler: "Callable[[Context, Call[P]], Any]",
    ) -> "Callable[[Context, Call[P]], Any]":
        REGISTRY[name] = Effect(name, payload, handler, **traits)
        return handler

    return declare
