"""An effect is a declaration, and a call is one use of it on its way through the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.holds import Hold
from anyruntime.model.masks import MASK, unmasked, with_masks_as
from anyruntime.model.record import Failure, Meta, Outcome, Record
from anyruntime.model.values import Object, dumps, key_of

P = TypeVar("P")

HOP = ">"
"""What each redirect adds to a call's position."""


class NextCall(NamedTuple):
    """The call that another's output leads to, such as a redirect."""

    name: str
    payload: Object
    flaw: EffectError | None = None


class Trail(NamedTuple):
    """The address that a request went to, and the one that its answer points on to."""

    here: Callable[[], str | None]
    """Costly, and wanted only while some write's redirect is being followed."""
    onward: str | None


@dataclass(frozen=True)
class Effect(Generic[P]):
    """One kind of call. `handler`, `learn`, `prepare`, `outcome`, `deliver` and `recall` take the
    call, and then whichever parts of the run their parameters' types name."""

    name: str
    payload: type[P]
    handler: Callable[..., Any]
    """Returns the output, or raises EffectError."""
    mutates: bool = False
    housekeeping: bool = False
    describe: Callable[[Environment, P, Facts], Facts] | None = None
    """Refines the declared facts for one payload. Changes nothing, and sends nothing."""
    mask: Callable[[Object], Object] | None = None
    """The input to record in place of a payload, which may be malformed. Never alters it."""
    first_mask: Callable[[Object], Object] | None = None
    """The mask of release 0.1.0, where it differs: the records of its runs are keyed by it."""
    learn: Callable[..., None] | None = None
    """Fetches what the facts depend on, for a live call that no mock answers. It is judged anew."""
    check_edit: Callable[[Object, Object], None] | None = None
    """From a payload and a person's edit of it. Raises EffectError if that cannot be sent."""
    prepare: Callable[..., None] | None = None
    """Runs after the gate and before the intent: the place to fetch a credential."""
    leaves_process: bool = False
    """As a mutate, it needs an intent."""
    concurrent: bool = False
    """As a read in a batch, the handler may run on any thread. It must not use the store."""
    mockable: bool = True
    scrubbed: bool = True
    """False only for source code, which must run as it was written."""
    outcome: Callable[..., Outcome] | None = None
    """What a write's output says became of it. Without this, any output means `changed`."""
    assumed: "Callable[[Call[P]], Any] | None" = None
    """The neutral success of a write that was marked done or skipped."""
    follow: Callable[[str, Object, Any], NextCall | None] | None = None
    """From name, payload and output to the call that must come next."""
    trail: Callable[[Any, Any], Trail] | None = None
    """From payload and output. It ties a write to the requests that follow its redirects."""
    deliver: Callable[..., Any] | None = None
    """What the program receives, where that is too large to record."""
    recall: Callable[..., None] | None = None
    """For a call that an earlier process made: learn again the secrets that it brought to light."""
    facts: Facts = field(init=False)

    def __post_init__(self) -> None:
        declared = Facts(self.name, self.mutates, self.name, housekeeping=self.housekeeping)
        object.__setattr__(self, "facts", declared)


class Call(Generic[P]):
    """One use of an effect. Making it normalizes and keys it."""

    payload: P
    """`sent`, checked against the effect's type."""
    flaw: EffectError | None = None
    """Why the call is refused whatever it says, such as a payload that could not be read."""
    edit: Object | None = None
    """The payload as a person rewrote it, masks and all."""
    hold: Hold | None = None
    was_cut_off = False
    """An earlier attempt may have gone out, so no failure of this one proves that nothing did."""
    is_recorded = False
    attached: Any = None
    """Whatever the effect's `prepare` leaves for its handler."""
    output: Any = None
    output_json = "null"
    error: Failure | None = None
    seq = 0

    def __init__(self, effect: Effect[P], literal: Any, position: str) -> None:
        self.effect = effect
        self.position = position
        """Where the caller is: call number, then batch index and redirect hop."""
        self.literal = self.sent = literal
        """`sent` parts from the caller's `literal` when a person edits it."""
        self.input = self.masked(literal)
        self.key = key_of(effect.name, self.input)
        self.facts = effect.facts
        self.meta = Meta()
        self.alongside: list[Callable[[], object]] = []
        """Store writes that commit with the record, or not at all."""

    @property
    def is_hop(self) -> bool:
        """A server asked for this call, by redirecting the one before it."""
        return self.position.endswith(HOP)

    @property
    def is_write(self) -> bool:
        return self.facts.mutates and not self.facts.housekeeping

    @property
    def shown(self) -> Any:
        """What will be sent, as a card and a record may show it."""
        return self.input if self.edit is None else self.masked(self.sent)

    def masked(self, payload: Any) -> Any:
        mask = self.effect.mask
        return mask(payload) if mask and isinstance(payload, dict) else payload

    def key_for(self, record: Record | None) -> str:
        """The key to compare with that of `record`, whichever release wrote it."""
        first_mask = self.effect.first_mask
        if first_mask and record and record.key != self.key and isinstance(self.literal, dict):
            first_key = key_of(self.effect.name, first_mask(self.literal))
            return first_key if first_key == record.key else self.key
        return self.key

    def describe(self, environment: Environment) -> Facts:
        """Check the payload, and work out the facts of what would be sent."""
        if self.flaw:
            raise self.flaw
        effect = self.effect
        self.payload = checked(effect.name, self.sent, effect.payload)
        if effect.describe:
            self.facts = effect.describe(environment, self.payload, effect.facts)
        return self.facts

    def revise(self, edited: Object) -> None:
        if self.effect.check_edit:
            self.effect.check_edit(self.input, edited)
        self.edit = edited
        self.sent = unmasked(edited, self.input, self.literal)

    def check_masks(self) -> None:
        """Refuse an edit that would send a mask in place of the secret that it stood for."""

        def strays(payload: Any) -> int:
            marked = with_masks_as(payload, "\x7f")
            in_secret_fields = dumps(marked).count("\x7f") - dumps(self.masked(marked)).count(
                "\x7f"
            )
            moved = dumps(payload).count(f'"{MASK}"') if self.input != self.literal else 0
            return in_secret_fields + moved

        if strays(self.sent) > strays(self.literal):
            raise EffectError(
                "ValueError",
                f"{MASK} stands for a hidden value only where the card shows it; "
                "leave it in its place, or type the value",
            )

    def next_call(self) -> NextCall | None:
        follow = self.effect.follow
        return (
            follow(self.effect.name, self.sent, self.output) if follow and not self.error else None
        )


def checked(name: str, payload: Any, shape: type[P]) -> P:
    try:
        return msgspec.convert(payload, shape)
    except msgspec.ValidationError as error:
        raise EffectError("TypeError", f"bad payload for {name}: {error}") from None
