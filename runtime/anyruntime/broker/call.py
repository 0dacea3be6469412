"""One effect call on its way through the pipeline."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic

import msgspec

from anyruntime.broker.registry import Effect, P
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object, key_of

if TYPE_CHECKING:
    from anyruntime.broker.stop import Background
    from anyruntime.environment import Environment

HOP = ">"
"""What each redirect adds to a call's position."""

# A retry that differs only in these is still the same write.
_INCIDENTAL = ("timeout", "timeout_s", "headers", "redirects", "response", "stream")


class Call(Generic[P]):
    payload: P
    """`sent`, checked against the effect's type."""
    flaw: EffectError | None = None
    """Why the call is refused whatever it says, such as a payload that could not be read."""
    edit: Object | None = None
    """The payload as a person rewrote it, masks and all."""
    hold_id: str | None = None
    was_cut_off = False
    """An earlier attempt may have gone out, so no failure of this one proves that nothing did."""
    attached: Any = None
    """Whatever the effect's `prepare` leaves for its handler."""
    running: "Background | None" = None
    """The handler, when a batch has started it early."""
    output: Any = None
    output_json = "null"
    error: Object | None = None
    seq = 0

    def __init__(self, effect: Effect[P], literal: Any, position: str) -> None:
        self.effect = effect
        self.position = position
        """Where the program is: call number, then batch index and redirect hop."""
        self.literal = self.sent = literal
        """`sent` parts from the program's `literal` when a person edits it."""
        self.input = self.masked(literal)
        self.key = key_of(effect.name, self.input)
        self.facts = effect.facts
        self.meta: Object = {}
        self.alongside: list[Callable[[], object]] = []
        """Store writes that commit with the record, or not at all."""

    @property
    def is_hop(self) -> bool:
        """A server asked for this call, by redirecting the one before it."""
        return self.position.endswith(HOP)

    def masked(self, payload: Any) -> Any:
        mask = self.effect.mask
        return mask(payload) if mask and isinstance(payload, dict) else payload

    def describe(self, environment: "Environment") -> Facts:
        """Check the payload, and work out the facts of what would be sent."""
        if self.flaw:
            raise self.flaw
        effect = self.effect
        self.payload = checked(effect.name, self.sent, effect.payload)
        if effect.describe:
            self.facts = effect.describe(environment, self.payload, effect.facts)
        return self.facts

    def revise(self, edited: Object) -> None:
        self.edit = edited
        self.sent = _unmasked(edited, self.masked(self.literal), self.literal)

    @property
    def is_write(self) -> bool:
        return self.facts.mutates and not self.facts.housekeeping


def checked(name: str, payload: Any, shape: type[P]) -> P:
    try:
        return msgspec.convert(payload, shape)
    except msgspec.ValidationError as error:
        raise EffectError("TypeError", f"bad payload for {name}: {error}") from None


def _unmasked(edited: Any, masked: Any, literal: Any) -> Any:
    """A person edits the masked payload; each mask that they left stands for the literal."""
    if all(isinstance(value, dict) for value in (edited, masked, literal)):
        return {
            key: _unmasked(value, masked[key], literal[key])
            if key in masked and key in literal
            else value
            for key, value in edited.items()
        }
    return literal if isinstance(edited, str) and edited == masked else edited


def signature(name: str, masked_input: Any) -> str:
    """Equal for two calls that would make the same change."""
    if isinstance(masked_input, dict):
        masked_input = {key: item for key, item in masked_input.items() if key not in _INCIDENTAL}
    return key_of(name, masked_input)
