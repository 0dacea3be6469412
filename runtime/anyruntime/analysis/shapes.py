"""What each line of a trace file must look like: every field that anything here reads.

These only check. The line itself is what is kept, with any fields that are unknown here.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from anyruntime.model import limits
from anyruntime.model.errors import Status
from anyruntime.model.options import EDITION
from anyruntime.model.record import Envelope, Via
from anyruntime.model.runs import Driver, Header
from anyruntime.model.values import Object, is_blob_ref

SCHEMA = 2
RUN_ID_CHARACTERS = 128

_LARGEST = 2**63 - 1

# `last` already means something else.
_RunId = Annotated[
    str, Meta(pattern=r"^(?!last\Z)[A-Za-z0-9][A-Za-z0-9_-]*\Z", max_length=RUN_ID_CHARACTERS)
]
_Hash = Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]
_Name = Annotated[str, Meta(max_length=limits.NAME_CHARACTERS)]
_Count = Annotated[int, Meta(ge=0, le=_LARGEST)]
_Tokens = Annotated[int, Meta(ge=0, le=10**12)]
_Epoch = Annotated[float, Meta(ge=0, le=1e10)]
# Below zero when the machine's clock was set back during the run.
_Milliseconds = Annotated[float, Meta(ge=-1e12, le=1e12)]


class _About(Struct, rename="camel"):
    """The header's `run`."""

    id: _RunId
    program: _Name
    driver: Driver = "program"
    host: str = ""
    started_at: _Epoch = 0
    clock: _Epoch = 0
    seed: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")] = ""
    edition: Annotated[int, Meta(ge=1, le=EDITION)] = 1
    args_given: bool = False
    argv: list[str] = []
    replay_of: str | None = None
    fork_of: str | None = None
    fork_at: _Count | None = None


class _Header(Struct):
    """The first line."""

    schema: Literal[2]
    run: _About


class _Difference(Struct):
    """One field in which a replay parted from its record."""

    path: str


class _Error(Struct):
    """A record's `error`."""

    type: str
    message: str
    traceback: str | None = None
    seq: _Count = 0
    differences: list[_Difference] = []


class _Approval(Struct, rename="camel"):
    """`meta.approval`."""

    decision: Literal["allow", "deny", "done"]
    by: Literal["user", "rule"]
    rule: str = ""
    reason: str = ""
    edited: Object = {}
    waited_ms: _Milliseconds = 0
    via: Via | None = None
    who: str | None = None
    at: _Epoch | None = None


class _Usage(Struct, rename="camel"):
    """`meta.usage`."""

    tokens_in: _Tokens = msgspec.field(default=0, name="in")
    out: _Tokens = 0
    cache_read: _Tokens = 0
    cache_write: _Tokens = 0
    model: str | None = None
    stop: str | None = None
    cost_usd: Annotated[float, Meta(ge=0, le=1e12)] | None = None


class _Batch(Struct):
    """`meta.batch`."""

    id: str
    i: _Count


class _Answer(Struct):
    """`meta.answer`."""

    ok: bool
    error: _Error | None = None


class _Mock(Struct):
    """An effect's `meta.mock`."""

    source: str = msgspec.field(default="", name="from")
    seq: _Count = 0
    unmatched: bool = False


class _Credential(Struct):
    """`meta.credential`."""

    ref: str


class _Meta(Struct, rename="camel"):
    """Any record's `meta`."""

    effect_class: Literal["read", "mutate"] = msgspec.field(default="read", name="class")
    t: _Milliseconds = 0
    dur_ms: _Milliseconds = 0
    capability: str = ""
    action: str = ""
    kind: str | None = None
    diff: str | None = None
    effects: _Count = 0
    mutations: _Count = 0
    mocked: bool | _Count = False
    """On the end of an anyrt span, it may be a count."""
    complaint: str = ""
    hosted: bool = False
    read_for: str = ""
    assumed: bool = False
    dry_run: bool = False
    step: _Count = 0
    ruling: Literal["allow", "deny"] | UnsetType = UNSET
    uncertain: bool = False
    approval: _Approval | UnsetType = UNSET
    usage: _Usage | UnsetType = UNSET
    batch: _Batch | UnsetType = UNSET
    mock: Any = UNSET
    answer: _Answer | UnsetType = UNSET
    credential: _Credential | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.answer is not UNSET and self.mock is UNSET:
            raise ValueError("`answer` needs `mock`")


class _EffectMeta(_Meta):
    """An effect's `meta`."""

    mock: _Mock | UnsetType = UNSET
    mocked: bool = False


class _Record(Struct, kw_only=True):
    """What all records share."""

    seq: _Count
    cell: str | None = None
    span: str | None = None
    ok: bool = False
    error: _Error | None = None
    blobs: list[str] = []
    meta: _Meta | UnsetType = UNSET


class _Effect(_Record, kw_only=True):
    """An `effect` line."""

    effect: _Name
    key: str
    meta: _EffectMeta
    input: Any = None
    output: Any = None

    def __post_init__(self) -> None:
        body = self.output.get("body") if isinstance(self.output, dict) else None
        if body and is_blob_ref(body) and abs(body["bytes"]) > _LARGEST:
            raise ValueError("`output.body.bytes` is out of range")
        if self.effect.startswith("http.") and not self.error:
            # A replay builds the next hop of a redirect from these.
            for request in (self.input, self.meta.approval and self.meta.approval.edited):
                headers = request.get("headers") if isinstance(request, dict) else None
                if not isinstance(headers, dict | None):
                    raise ValueError("a request's `headers` must be an object")


class _Span(_Record, kw_only=True):
    """What both `span` lines share."""

    phase: Literal["begin", "end"]
    span: str
    name: _Name


class _Begin(_Span, kw_only=True):
    """The line that opens a span."""

    key: str
    parent: str | None = None


class _End(_Span, kw_only=True):
    """The line that ends a span."""

    ok: bool


class _Print(_Record, kw_only=True):
    """A `print` line."""

    text: str


class _Metrics(Struct):
    """The closing record's `metrics`."""

    duration_ms: _Milliseconds = 0
    fuel_used: Annotated[float, Meta(ge=0, le=2e19)] | None = None


class _Cell(_Record, kw_only=True):
    """The closing record."""

    ok: bool
    interrupted: bool = False
    status: Status = "ok"
    metrics: _Metrics | UnsetType = UNSET


class _Intent(Struct):
    """An `intent` line."""

    position: _Name
    effect: _Name
    action: str
    input: Any
    signature: str
    approval: _Approval | None


class Piece(Struct):
    """A `blob` line."""

    hash: _Hash
    bytes_in_all: _Count = msgspec.field(name="bytes")
    offset: _Count
    data: bytes


class SidecarLine(Struct):
    """A line of anyrt's `FILE.blobs`."""

    hash: _Hash
    data: str


_SHAPES: dict[str, type[Struct]] = {
    "header": _Header,
    "effect": _Effect,
    "span": _Begin,
    "print": _Print,
    "cell": _Cell,
    "intent": _Intent,
}


def kind_of(line: Any) -> str:
    kind = line.get("kind") if isinstance(line, dict) else None
    if not isinstance(kind, str):
        raise ValueError("it is not an object with a `kind`")
    if kind != "blob" and kind not in _SHAPES:
        raise ValueError(f"{kind[:40]!r} is not a kind of record")
    return kind


def check(line: Object) -> None:
    """Raises ValueError, naming the field."""
    kind, schema = line["kind"], line.get("schema")
    if kind == "header" and isinstance(schema, int) and schema > SCHEMA:
        raise ValueError(
            f"it has trace schema {schema}, which is newer than this anyconsole reads "
            f"({SCHEMA}). Upgrade anyconsole"
        )
    msgspec.convert(line, _End if (kind, line.get("phase")) == ("span", "end") else _SHAPES[kind])
    if kind == "header":
        msgspec.convert(line["run"], Header)
    elif kind != "intent":
        msgspec.convert(line, Envelope)
