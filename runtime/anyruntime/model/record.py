"""A record: one step of a run. docs/reference/traces.md gives its JSON."""

from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.errors import Status
from anyruntime.model.file_changes import ChangedFile
from anyruntime.model.values import Object, loads

Kind = Literal["effect", "begin", "end", "print", "cell"]
Outcome = Literal["changed", "failed", "unknown", "refused", "assumed", "queued"]
"""What became of a write. The answer to an `assumed` or a `queued` one was made up."""

Via = Literal["console", "cli", "api", "plan"]
"""Where a person's decision was made."""

SandboxCause = Literal["compiled_code", "socket", "subprocess", "files", "threads", "resolution"]
MockTally = dict[str, int | list[int]]
"""How many calls a span's mock admitted by `only` and removed by `except`, and under `records`,
the indexes of its inline records that were never served."""

CELL = "main"
OUTPUT_FIELD = {"print": "text", "cell": "value"}
"""What a record's JSON calls its output, where that is not `output`."""
REFUSALS = frozenset({"approval_denied", "capability_denied", "policy_denied", "withdrawn"})
SANDBOX_RULE = "of the sandbox"
UNCLOSED_SPAN = "unclosed_span"


class SandboxAdvice(msgspec.Struct, frozen=True):
    """Why a script failed in the cage, where it would not in the sandbox."""

    cause: SandboxCause
    needs: str
    """The cause in words, such as "a socket"."""
    command: str

    def __str__(self) -> str:
        return f"It needs {self.needs}. Run it in the sandbox: {self.command}"


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why a call, a span or a run failed."""

    type: str
    message: str
    traceback: str | None = None
    seq: int | None = None
    differences: list[Object] | None = None
    """Where a replay parted from its record."""
    cause: str | None = None
    """A NetworkCause, for a request that got no response."""
    sandbox: SandboxAdvice | None = None

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


class Approval(msgspec.Struct, omit_defaults=True, rename="camel"):
    """Who or what let a call through the gate, or stopped it."""

    decision: Literal["allow", "deny", "done"]
    by: Literal["user", "rule"]
    rule: str | None = None
    reason: str | None = None
    edited: Object | None = None
    """What was sent in place of the input, masked."""
    waited_ms: int | float | None = None
    via: Via | None = None
    """With `who` and `at`, it is None for a rule, and in the records of release 0.1.0."""
    who: str | None = None
    """The login name."""
    at: int | float | None = None
    """Seconds since the epoch."""

    @property
    def is_by_sandbox(self) -> bool:
        """It passed only because it stays inside the sandbox, as most calls there do."""
        return (self.rule or "").startswith(SANDBOX_RULE)


class Title(NamedTuple):
    """What a write does, as a person would say it."""

    text: str
    """Such as "Label o/r#7 bug"."""
    kind: str
    """What alike writes share, such as "Label"."""


class Usage(msgspec.Struct, frozen=True, rename="camel"):
    """The tokens and price of one model call."""

    tokens_in: int = msgspec.field(default=0, name="in")
    """Leaves out cached tokens."""
    tokens_out: int = msgspec.field(default=0, name="out")
    cache_read: int = 0
    cache_write: int = 0
    model: str | None = None
    cost_usd: float | None = None
    stop: str | None = None
    unpriced: str | msgspec.UnsetType = msgspec.UNSET
    """Why the cost is unknown."""


class BatchPlace(msgspec.Struct, frozen=True):
    """A call's place in a batch."""

    id: str
    i: int


class CredentialUse(msgspec.Struct, frozen=True):
    """The account that a call of the host's own was made for, or that a write's stand-in named."""

    ref: str


class SpanAnswer(msgspec.Struct, frozen=True):
    """What a mock gave in place of running a span."""

    ok: bool
    output: Any = None
    error: Failure | None = None


class Meta(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """All that the host notes about a step, beyond what went in and came out."""

    effect_class: Literal["read", "mutate"] | None = msgspec.field(default=None, name="class")
    mocked: bool | int | None = None
    """The output came from a mock or another run's record. anyrt counts these on a span."""
    t: int | float | None = None
    """Milliseconds since the run began."""
    dur_ms: int | float | None = None
    capability: str | None = None
    action: str | None = None
    title: str | None = None
    """A write in words. model/titles.py gives them for any record."""
    title_kind: str | None = None
    outcome: Outcome | None = None
    complaint: str | None = None
    """The service's own code or first error, where its catalog takes the answer for a failure."""
    approval: Approval | None = None
    ruling: Literal["allow", "deny"] | None = None
    """What the standing rules said of a call that was held, planned or skipped, unless to ask."""
    mock: Any = None
    """Which mock answered: `{from, seq}`, `{inline}` or `{unmatched}`."""
    assumed: bool = False
    dry_run: bool = False
    """Skipped: by a dry run, or as a step that was left out of a plan."""
    step: int | None = None
    """In a run that applies a plan, the seq of this write in the dry run."""
    uncertain: bool = False
    """The write ended in an error, but may have taken effect."""
    batch: BatchPlace | None = None
    ahead: str | None = None
    """The position of a read that its batch sent early, and that the run ended before reaching."""
    hosted: bool = False
    """The host made the call for itself, as it does to refresh a token."""
    read_for: str | None = None
    """The position of the command that needed this read first."""
    credential: CredentialUse | None = None
    usage: Usage | None = None
    diff: str | None = None
    files: list[ChangedFile] | None = None
    """The first of the files that the call changed. None if the file history did not look."""
    more_files: int = 0

    # Of spans alone.
    kind: str | None = None
    label: str | None = None
    """Text for display, with its `{name}`s unfilled."""
    mock_filter: MockTally | None = None
    effects: int | None = None
    mutations: int | None = None
    answer: SpanAnswer | None = None
    mocked_span: bool = False


class Metrics(msgspec.Struct, frozen=True):
    """What a whole run took."""

    duration_ms: int | float = 0
    fuel_used: int | float | None = None


class Totals(NamedTuple):
    """Counts from the run's start. A span's own are its last record's less its first's."""

    effects: int = 0
    mutations: int = 0
    writes: int = 0
    denied: int = 0
    errors: int = 0
    cost: float = 0.0
    unpriced: int = 0

    def since(self, earlier: "Totals") -> "Totals":
        return Totals._make(now - then for now, then in zip(self, earlier, strict=True))


class Envelope(msgspec.Struct, kw_only=True):
    """The fields of a record that its JSON spells just as we do."""

    key: str | None = None
    """The hash of name and input, which a replay matches on."""
    cell: str | None = CELL
    span: str | None = None
    ok: bool | None = None
    error: Failure | None = None
    meta: Meta = msgspec.field(default_factory=Meta)

    # Of the closing record alone.
    status: Status | None = None
    interrupted: bool = False
    metrics: Metrics | None = None


class Record(Envelope, kw_only=True):
    """An effect, the begin or end of a span, a print, or the `cell` that closes a run."""

    kind: Kind
    name: str = ""
    input_json: str | None = None
    """Read from the store, a large input or output is only a likeness of itself."""
    output_json: str | None = None
    outcome: Outcome | None = None
    """Of a write."""
    is_error: bool = False
    """It has an error, or its output is bad news, such as a 503."""
    is_upkeep: bool = False
    """It only keeps the run going, and tells a reader nothing of what the run did."""

    # The journal fills these in.
    seq: int = 0
    parent: int = 0
    """The seq of the enclosing span's begin, or 0."""
    depth: int = 0
    pair: int | None = None
    """A begin's end, once there is one; an end's begin."""
    totals: Totals = Totals()
    envelope_json: str = ""
    """All but input and output, as it was written: an import may hold fields unknown here."""
    input_chunks: bytes | None = None
    output_chunks: bytes | None = None

    @property
    def is_write(self) -> bool:
        return self.outcome is not None

    @property
    def is_closing(self) -> bool:
        """anyrt's early traces also have a `cell` record after each of a model's cells."""
        return self.kind == "cell" and self.cell in (CELL, None)

    @property
    def is_boot(self) -> bool:
        """It notes which interpreter ran the program. The host wrote it, and no call did."""
        return self.kind == "effect" and self.name == "kernel.boot"

    @property
    def is_source(self) -> bool:
        """It loaded a module's source, which a replay of new code reads afresh."""
        return self.kind == "effect" and self.name == "module.resolve"

    @property
    def is_refused(self) -> bool:
        return self.error is not None and self.error.type in REFUSALS

    @property
    def is_forced_end(self) -> bool:
        """The host closed this span, because the run ended first."""
        return self.kind == "end" and self.error is not None and self.error.type == UNCLOSED_SPAN

    @property
    def approval(self) -> Approval | None:
        return self.meta.approval

    @property
    def edited(self) -> Object | None:
        return self.meta.approval.edited if self.meta.approval else None

    @property
    def brief_input(self) -> Any:
        return loads(self.input_json or "null")

    @property
    def brief_output(self) -> Any:
        return loads(self.output_json or "null")

    @property
    def input_bytes(self) -> int:
        return _size(self.input_json, self.input_chunks)

    @property
    def output_bytes(self) -> int:
        return _size(self.output_json, self.output_chunks)


def _size(text: str | None, chunks: bytes | None) -> int:
    return int(msgspec.msgpack.decode(chunks)[0]) if chunks else len(text or "")
