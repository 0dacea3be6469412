"""What an effect is, one call of it, and the run that an effect is given to work in."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, ConsentWanted, Facts, KeyForHost, KeyWanted
from anyruntime.model.file_changes import Scope
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import Decision, Hold
from anyruntime.model.masks import MASK, unmasked, with_masks_as
from anyruntime.model.record import Failure, Meta, Outcome, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, dumps, key_of
from anyruntime.partial_output import PartialOutputs
from anyruntime.stop import Stop
from anyruntime.store.blobs import BlobStore
from anyruntime.store.journal import Journal

if TYPE_CHECKING:
    from anyruntime.history.recording import FileHistory

P = TypeVar("P")
T = TypeVar("T")

HOP = ">"
"""What each redirect adds to a call's position."""
QUEUED = (
    "This write is queued, and will be sent after a person has reviewed it. Do not send it again. "
    "Until then it has no id, and reading will not show it."
)
"""What a made-up success tells a model."""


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


class Effect(Generic[P]):
    """One kind of call: what it means, and how it is carried out.

    A subclass sets `name` and `payload`, and defines `run`. Every other default is the safe one:
    a result is private, and a write gets an intent."""

    name: str
    payload: type[P]
    mutates = False
    wording = ""
    """The template of a write's title, such as "Sign in to {provider}"."""
    flags: tuple[str, ...] = ()
    """The flags that `describe` gives, so that a rule on any other can be refused."""
    private_as: str | None = "a private result"
    """What the guard's card calls a result. None where it is known to hold nothing private."""
    is_upkeep = False
    """It tells a reader nothing of what the run did, so the tree folds it away."""
    housekeeping = False
    """It reaches nothing outside the run, so wildcard rules, dry runs and budgets pass it by."""
    stays_in_store = False
    """The write commits together with its record, so it needs no intent."""
    can_queue = False
    """A write of it means the same later, with no program, so `--on-ask queue` may put it off."""
    concurrent = False
    """As a read in a batch, it may run on any thread. It must not use the store."""
    mockable = True
    is_source = False
    """The output is source code. It is not scrubbed, and a replay of new code reads it afresh."""
    learns = False
    """Its facts depend on something that `learn` has to fetch."""
    redirects = False
    """Its output may point to another address, which `trail` and `follow` read."""

    incidental: tuple[str, ...] = ("timeout", "timeout_s")
    """The fields in which a retry may differ, and still be the same call."""

    def __init__(self) -> None:
        self.facts = Facts(
            self.name, self.mutates, self.name, housekeeping=self.housekeeping, wording=self.wording
        )
        """What is true of every call of it."""

    def describe(self, environment: Environment, payload: P) -> Facts:
        """Work out the facts of one payload. It changes nothing, and sends nothing."""
        return self.facts

    def run(self, call: "Call[P]", context: "Context") -> Any:
        """Carry the call out. Returns the output, or raises EffectError."""
        raise NotImplementedError

    def learn(self, call: "Call[P]", context: "Context") -> None:
        """Fetch what the facts depend on, for a live call. It is then judged anew."""

    def first_question(self, call: "Call[P]", context: "Context") -> Callable[[], None] | None:
        """Give a way to ask what the person must answer before the verdict, such as where a key
        may go. That may wait, or raise EffectError."""
        return None

    def prepare(self, call: "Call[P]", context: "Context") -> None:
        """Get ready after the gate and before the intent: the place to fetch a credential."""

    def waits_to_prepare(self, call: "Call[P]") -> bool:
        """Whether `prepare` may wait for the keyring, a server or a person."""
        return False

    def may_change(self, call: "Call[P]") -> Scope | None:
        """The files that a write may change. The file history looks at them before and after."""
        return None

    def bound_part(self, call: "Call[P]", binding: Binding) -> Binding:
        """What of a binding must stay as it is for an approval to hold."""
        return binding

    def recall(self, call: "Call[P]", context: "Context") -> None:
        """Learn again the secrets that this call brought to light in an earlier process."""

    def outcome(self, call: "Call[P]") -> Outcome:
        """Read from a write's output what became of it."""
        return "changed"

    def assumed(self, call: "Call[P]") -> Any:
        """Make up the neutral success of a write that was marked done or skipped."""
        return {"ok": True}

    def planned_facts(
        self, call: "Call[P]", earlier: "Call[Any]", environment: Environment
    ) -> Facts:
        """The facts for a plan's card, where the `earlier` step changes this call's file first."""
        return call.facts

    def queued(self, call: "Call[P]") -> Any:
        """Make up the success of a queued write. It echoes the write, and says that it waits."""
        raise NotImplementedError

    def why_not_queued(self, call: "Call[P]") -> str | None:
        """Say what keeps this one write out of the queue, in words that follow "because"."""
        return None

    def delivered(self, call: "Call[P]", context: "Context") -> str:
        """The JSON that the program receives, which may be more than was recorded."""
        return call.output_json

    def is_news(self, call: "Call[P]") -> bool:
        """Whether the tree shows this finished call, instead of folding it away."""
        return not self.is_upkeep

    def private_read(self, call: "Call[P]", record: Record, run_id: str) -> str | None:
        """Say what private thing the call has read, if any. A served call is not described."""
        return self.private_as

    def masked(self, payload: Object) -> Object:
        """The input to record in place of a payload, which may be malformed. Never alters it."""
        return payload

    def behind_masks(self, payload: Object) -> Object:
        """The fields in which `masked` hides a stand-in, with that showing and no secret."""
        return {}

    def first_masked(self, payload: Object) -> Object:
        """The input as release 0.1.0 masked it, since the records of its runs are keyed by that."""
        return self.masked(payload)

    def to_send_later(self, payload: Object) -> Object:
        """The payload as a queue keeps it, to be sent when its caller has ended."""
        return payload

    def without_noise(self, payload: Object, blobs: BlobStore) -> Object:
        """The payload less what is random in each try, such as a multipart boundary. It is the
        very same object if there is nothing to leave out."""
        return payload

    def signature(self, masked_input: Any, blobs: BlobStore) -> str:
        """A hash that is equal for two calls of one run that would do the same."""
        if isinstance(masked_input, dict):
            fields = self.without_noise(masked_input, blobs).items()
            masked_input = {name: item for name, item in fields if name not in self.incidental}
        return key_of(self.name, masked_input)

    def repeat_key(self, masked_input: Any, blobs: BlobStore) -> str:
        """A signature that is also equal where the answer to one call would not fit the other."""
        return self.signature(masked_input, blobs)

    def check_edit(self, original: Object, edited: Object) -> None:
        """Raise EffectError if a person's edit of the payload cannot be sent."""

    def follow(self, payload: Object, output: Any) -> NextCall | None:
        """The call that must come next, from the record alone so that a replay agrees."""
        return None

    def trail(self, payload: Any, output: Any) -> Trail:
        """Where the call went and where it points, which ties a write to its redirects."""
        return Trail(lambda: None, None)


class Upkeep(Effect[P]):
    """An effect that only keeps the run going, such as a clock read."""

    is_upkeep = True
    housekeeping = True
    private_as: str | None = None


class Stage(Enum):
    """How far the pipeline has taken a call."""

    NEW = "nothing has been done"
    CHECKED = "its facts are known, and no record or mock answers it"
    ADMITTED = "the gate has let it through"


class Call(Generic[P]):
    """One use of an effect. Making it normalizes and keys it."""

    payload: P
    """`sent`, checked against the effect's type."""
    stage = Stage.NEW
    flaw: EffectError | None = None
    """Why the call is refused whatever it says, such as a payload that could not be read."""
    edit: Object | None = None
    """The payload as a person rewrote it, masks and all."""
    hold: Hold | None = None
    was_cut_off = False
    """An earlier attempt may have gone out, so no failure of this one proves that nothing did."""
    has_intent = False
    """It has an open row in the ledger, which its record completes."""
    is_recorded = False
    is_watched = False
    """The file history has looked at what it may change."""
    attached: Any = None
    """Whatever the effect's `prepare` leaves for its `run`."""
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
        return self.effect.masked(payload) if isinstance(payload, dict) else payload

    def key_for(self, record: Record | None) -> str:
        """The key to compare with that of `record`, whichever release wrote it."""
        if record and record.key != self.key and isinstance(self.literal, dict):
            first_key = key_of(self.effect.name, self.effect.first_masked(self.literal))
            return first_key if first_key == record.key else self.key
        return self.key

    def describe(self, environment: Environment) -> Facts:
        """Check the payload, and work out the facts of what would be sent."""
        if self.flaw:
            raise self.flaw
        effect = self.effect
        self.payload = checked(effect.name, self.sent, effect.payload)
        self.facts = effect.describe(environment, self.payload)
        return self.facts

    def revise(self, edited: Object) -> None:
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
        return None if self.error else self.effect.follow(self.sent, self.output)


class Host(Protocol):
    """What an effect may ask of the pipeline in the middle of a call."""

    def perform_hosted(
        self, name: str, payload: Object, position: str, meta: Meta | None = None
    ) -> Call[Any]:
        """Make a call of the host's own, with its own verdict and record. No resume serves it."""

    def ask_person(
        self,
        call: Call[Any],
        wanted: KeyWanted | KeyForHost | ConsentWanted,
        prompt: object,
        is_over: Callable[[], bool],
        note: str = "",
    ) -> Decision | None:
        """Hold the call until `is_over`, or until a decision comes through the store. What the
        person types goes to `prompt`, in this process, and never through the store."""

    def stricter_rule(self, facts: Facts, passed: Facts) -> bool:
        """Whether a rule stops `facts`, other than one that a call with `passed` got past."""


class Context:
    """The run that a call is made in: all that an effect may use."""

    host: Host
    fuel_remaining: Callable[[], int]
    """Set by a driver that has a cage."""

    def __init__(
        self,
        environment: Environment,
        run: RunSummary,
        journal: Journal,
        front_end: FrontEnd,
        stop: Stop,
        partial_outputs: PartialOutputs,
    ) -> None:
        self.environment, self.scrubber = environment, environment.scrubber
        self.run, self.journal = run, journal
        self.store, self.blobs = journal.store, journal.store.blobs
        self.front_end, self.stop, self.partial_outputs = front_end, stop, partial_outputs
        self.closing = ExitStack()
        """What must be closed when the run ends."""
        self._shared: dict[object, Any] = {}
        self._lock = threading.RLock()

    @cached_property
    def history(self) -> "FileHistory":
        """The run's file history, which a run that changes no file never loads."""
        from anyruntime.history.recording import FileHistory

        history = FileHistory(self.environment, self.journal)
        self.closing.callback(history.close)
        return history

    def shared(self, make: Callable[["Context"], T]) -> T:
        """The run's one `make(context)`, such as its connections. It is made at first use."""
        with self._lock:
            if make not in self._shared:
                self._shared[make] = make(self)
            made: T = self._shared[make]
            return made


def checked(name: str, payload: Any, shape: type[P]) -> P:
    try:
        return msgspec.convert(payload, shape)
    except msgspec.ValidationError as error:
        raise EffectError("TypeError", f"bad payload for {name}: {error}") from None
