"""Reading an untrusted trace file into scratch space and checking it, apart from the store.

A line is checked against the model, but the line itself is kept, with fields that are unknown here.
"""

import codecs
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from functools import cache, reduce
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from anyruntime.analysis.exporting import PIECE_BYTES, blobs_named, is_spill
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.options import GUEST_VERSION
from anyruntime.model.record import CELL, OUTPUT_FIELD, Approval, Envelope
from anyruntime.model.record import Meta as RecordMeta
from anyruntime.model.runs import Header
from anyruntime.model.values import Object, blob_refs, dumps, is_blob_ref, loads, parse
from anyruntime.store.blobs import HASH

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
_Cost = Annotated[float, Meta(ge=0, le=1e12)]


class _Difference(Struct):
    """One field in which a replay parted from its record."""

    path: str


_NARROWER: tuple[tuple[Any, str], ...] = (
    (_RunId, "run.id"),
    (_Name, "run.program"),
    (Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")], "run.seed"),
    (Annotated[int, Meta(ge=1, le=GUEST_VERSION)], "run.edition"),
    (_Epoch, "run.startedAt run.clock"),
    (_Epoch | None, "meta.approval.at approval.at"),
    (_Milliseconds, "meta.t meta.durMs meta.approval.waitedMs approval.waitedMs"),
    (_Milliseconds, "metrics.duration_ms"),
    (Annotated[float, Meta(ge=0, le=2e19)] | None, "metrics.fuel_used"),
    (_Count, "error.seq meta.effects meta.mutations meta.step meta.batch.i meta.moreFiles"),
    (_Count, "meta.mock.seq"),
    (_Count | None, "run.forkAt"),
    (bool | _Count, "meta.mocked"),
    (_Tokens, "meta.usage.in meta.usage.out meta.usage.cacheRead meta.usage.cacheWrite"),
    (_Cost | None, "meta.usage.costUsd"),
    (list[_Difference], "error.differences meta.answer.error.differences"),
    (str, "run.host status meta.class meta.capability meta.action meta.complaint meta.ruling"),
    (str, "meta.readFor meta.approval.rule meta.approval.reason meta.mock.from"),
    (bool, "ok meta.mock.unmatched"),
    (dict, "metrics meta.approval meta.approval.edited meta.usage meta.batch meta.answer"),
    (dict, "meta.credential"),
)
"""The fields in which a file may hold less than the model takes: no null, and no absurd number."""


class _HeaderLine(Struct):
    """The first line."""

    schema: Literal[2]
    run: Header


class _RecordLine(Envelope, kw_only=True):
    """What the line of any record has, besides the model's fields."""

    seq: _Count
    blobs: list[str] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        if self.meta.answer and self.meta.mock is None:
            raise ValueError("`meta.answer` needs `meta.mock`")


class _EffectLine(_RecordLine, kw_only=True):
    """An `effect` line."""

    effect: _Name
    key: str
    meta: RecordMeta
    input: Any = None
    output: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.meta.mocked) is int or not isinstance(self.meta.mock, dict | None):
            raise ValueError(
                "an effect's `meta.mocked` is true or false, and `meta.mock` an object"
            )
        body = self.output.get("body") if isinstance(self.output, dict) else None
        if body and is_blob_ref(body) and abs(body["bytes"]) > _LARGEST:
            raise ValueError("`output.body.bytes` is out of range")
        if self.effect.startswith("http.") and not self.error:
            # A replay builds the next hop of a redirect from these.
            for request in (self.input, self.meta.approval and self.meta.approval.edited):
                headers = request.get("headers") if isinstance(request, dict) else None
                if not isinstance(headers, dict | None):
                    raise ValueError("a request's `headers` must be an object")


class _SpanLine(_RecordLine, kw_only=True):
    """The line that opens a span, which has a `key`, or the one that ends it, which has `ok`."""

    phase: Literal["begin", "end"]
    span: str
    name: _Name
    parent: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.key if self.phase == "begin" else self.ok) is None:
            raise ValueError("a span begins with a `key`, and ends with `ok`")


class _PrintLine(_RecordLine, kw_only=True):
    """A `print` line."""

    text: str


class _ClosingLine(_RecordLine, kw_only=True):
    """A `cell` line."""

    ok: bool


class _IntentLine(Struct):
    """An `intent` line."""

    position: _Name
    effect: _Name
    action: str
    input: Any
    signature: str
    approval: Approval | None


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
    "header": _HeaderLine,
    "effect": _EffectLine,
    "span": _SpanLine,
    "print": _PrintLine,
    "cell": _ClosingLine,
    "intent": _IntentLine,
}


def kind_of(line: Any) -> str:
    kind = line.get("kind") if isinstance(line, dict) else None
    if not isinstance(kind, str):
        raise ValueError("it is not an object with a `kind`")
    if kind != "blob" and kind not in _SHAPES:
        raise ValueError(f"{kind[:40]!r} is not a kind of record")
    return kind


def check_line(line: Object) -> None:
    """Raises ValueError, naming the field."""
    kind, schema = line["kind"], line.get("schema")
    if kind == "header" and isinstance(schema, int) and schema > SCHEMA:
        raise ValueError(
            f"it has trace schema {schema}, which is newer than this anyconsole reads "
            f"({SCHEMA}). Upgrade anyconsole"
        )
    msgspec.convert(line, _SHAPES[kind])
    _check_narrower(line, _narrower_tree())


@cache
def _narrower_tree() -> Object:
    """The table as nested fields, with each one's own type under the empty name."""
    tree: Object = {}
    for shape, paths in _NARROWER:
        for path in paths.split():
            reduce(lambda at, name: at.setdefault(name, {}), path.split("."), tree)[""] = shape
    return tree


def _check_narrower(value: Any, tree: Object, path: str = "$") -> None:
    try:
        msgspec.convert(value, tree.get("", Any))
    except msgspec.ValidationError as error:
        raise ValueError(f"{error} - at `{path}`") from None
    for name in value.keys() & tree.keys() - {""} if isinstance(value, dict) else ():
        _check_narrower(value[name], tree[name], f"{path}.{name}")


VALUE_BYTES = 256 * limits.MIB
"""The longest line, and the largest spill."""

# A value of the deepest kind, inside the fields of its record.
_NESTING = limits.NESTING + 8
_ANYRT_FILE_SPILL_BYTES = 700 * 1024


def _read_lines(file: IO[bytes], name: str, take: Callable[[Any], None]) -> int | None:
    """Give each line's value to `take`. Returns the number of a torn last line."""
    torn: tuple[int, str] | None = None
    for number in itertools.count(1):
        line = file.readline(VALUE_BYTES + 1)
        if not line:
            break
        try:
            if len(line) > VALUE_BYTES:
                raise ValueError(f"it is over {VALUE_BYTES // limits.MIB} MiB")
            if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            if torn:
                raise _damaged(name, *torn)
            try:
                value = parse(text.decode(), _NESTING)
            except (json.JSONDecodeError, UnicodeDecodeError) as error:
                why = getattr(error, "msg", "it is not UTF-8")
                torn = (number, f"it is not JSON ({why})")
                # Only a line that begins as a record and lacks its end can have been cut off.
                if not text.startswith(b"{") or line.endswith((b"}\n", b"},\n", b"}\r\n")):
                    raise _damaged(name, *torn) from None
                continue
            take(value)
        except ValueError as error:
            raise _damaged(name, number, str(error)) from None
    return torn[0] if torn else None


def _damaged(name: str, number: int, why: str) -> UsageError:
    return UsageError(f"{name}, line {number}: {why[:300]}. Nothing was imported.")


class StagedBlobs:
    """Blobs one after another in a scratch file. Only those whose hash was right are known."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.extents: dict[str, tuple[int, int]] = {}
        self.unfinished: tuple[str, int] | None = None
        self._digest = hashlib.sha256()
        self._received = 0

    def add(self, piece: Piece) -> None:
        this = (piece.hash, piece.bytes_in_all)
        if (self.unfinished or this) != this or piece.offset != self._received:
            raise ValueError(f"a piece of the blob {(self.unfinished or this)[0]} is missing")
        self._scratch.seek(0, 2)
        self._scratch.write(piece.data)
        self._digest.update(piece.data)
        self.unfinished, self._received = this, self._received + len(piece.data)
        if self._received >= piece.bytes_in_all:
            if (f"sha256:{self._digest.hexdigest()}", self._received) != this:
                raise ValueError(f"the blob {piece.hash} does not match its hash")
            self.extents[piece.hash] = (self._scratch.tell() - self._received, self._received)
            self.unfinished, self._digest, self._received = None, hashlib.sha256(), 0

    def add_file(self, hash: str, path: Path) -> None:
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size or 1, PIECE_BYTES):
                self.add(Piece(hash, size, offset, file.read(PIECE_BYTES)))

    def pieces(self, hash: str) -> Iterator[bytes]:
        start, size = self.extents[hash]
        for offset in range(0, size, PIECE_BYTES):
            self._scratch.seek(start + offset)
            yield self._scratch.read(min(PIECE_BYTES, size - offset))


class StagedTrace:
    """A trace file, read and checked whole into scratch files before any of it is imported."""

    def __init__(self, records: IO[bytes], blobs: IO[bytes], path: Path | None) -> None:
        """`records` and `blobs` are scratch files. anyrt's sidecars are sought beside `path`."""
        self._records = records
        self._path = path
        self.blobs = StagedBlobs(blobs)
        self.header: Object = {}
        self.intents: list[Object] = []
        self.closing: Object | None = None
        self.warnings: list[str] = []
        self._seq = 0
        self._open_spans: list[tuple[str, str]] = []
        self._named: set[str] = set()
        self._spills: set[str] = set()
        self._missing: set[str] = set()

    def read(self, file: IO[bytes], name: str) -> None:
        torn = _read_lines(file, name, self._take)
        if torn and (self.closing or not self.header):
            raise _damaged(name, torn, "it is not one JSON object")
        if not self.header:
            raise _damaged(name, 1, "a trace begins with a header, and this is empty")
        if not self.closing:
            why = f"line {torn} is cut off" if torn else "it has no closing record"
            self.warnings.append(f"{name}: {why}, so the run is incomplete after #{self._seq}.")
        if missing := sorted(self._missing - self.blobs.extents.keys()):
            more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            self.warnings.append(f"{name} does not come with the blob {missing[0]}{more}.")

    def records(self) -> Iterator[tuple[Object, int]]:
        """Each record, with its spills put back, and its size."""
        self._records.seek(0)
        return ((loads(line), len(line)) for line in self._records)

    @property
    def raw_blobs(self) -> list[str]:
        return sorted(self.blobs.extents.keys() - (self._spills - self._named))

    @property
    def _is_foreign(self) -> bool:
        return bool(self.header["run"].get("host") != "anyconsole")

    def _take(self, line: Any) -> None:
        kind = kind_of(line)
        if bool(self.header) == (kind == "header"):
            raise ValueError("a trace has one header, on its first line")
        if kind == "blob":
            self.blobs.add(msgspec.convert(line, Piece))
        elif self.blobs.unfinished:
            raise ValueError(f"a piece of the blob {self.blobs.unfinished[0]} is missing")
        elif kind == "header":
            check_line(line)
            self.header = line
            self._read_sidecar()
        elif kind == "intent":
            check_line(line)
            self.intents.append(line)
        else:
            self._take_record(line)

    def _take_record(self, record: Object) -> None:
        fields = [f for f in ("input", OUTPUT_FIELD.get(record["kind"], "output")) if f in record]
        for field in fields:
            record[field] = self._inflated(record[field], record)
        check_line(record)
        self._check_place(record)
        refs = (ref["__blob"] for field in fields for ref in blob_refs(record[field]))
        for hash in (*blobs_named(record), *refs):
            self._named.add(hash)
            self._fetch(hash)
        self._records.write(dumps(record).encode() + b"\n")

    def _check_place(self, record: Object) -> None:
        if self.closing:
            raise ValueError("it comes after the record that closes the run")
        self._seq += 1
        if record["seq"] != self._seq:
            raise ValueError(f"record #{self._seq} should be here, not #{record['seq']}")
        if record["kind"] == "cell" and record.get("cell") in (CELL, None):
            if self._open_spans:
                raise ValueError("the run closes while a span is open")
            self.closing = record
        elif record["kind"] == "span":
            span = (record["span"], record["name"])
            if record["phase"] == "begin":
                self._open_spans.append(span)
            elif not self._open_spans or self._open_spans.pop() != span:
                raise ValueError("it ends a span that is not the innermost open one")
            if len(self._open_spans) > limits.SPAN_DEPTH:
                raise ValueError(f"spans nest more than {limits.SPAN_DEPTH:,} deep")

    def _inflated(self, value: Any, record: Object) -> Any:
        is_anyrt_file_spill = (
            self._is_foreign
            and is_blob_ref(value)
            and value["mime"] == "application/json"
            and value["bytes"] > _ANYRT_FILE_SPILL_BYTES
            and record.get("effect") != "blob.put"
        )
        if not (is_spill(value) or is_anyrt_file_spill):
            return value
        if not self._fetch(hash := str(value["__blob"])):
            if self._is_foreign:
                return value  # Copied without its sidecar, the rest is still worth reading.
            raise ValueError(f"the blob {hash}, which holds its value, is missing")
        if self.blobs.extents[hash][1] > VALUE_BYTES:
            raise ValueError(f"its value is over {VALUE_BYTES // limits.MIB} MiB")
        self._spills.add(hash)
        try:
            return parse(b"".join(self.blobs.pieces(hash)).decode().strip(), _NESTING)
        except ValueError as error:
            raise ValueError(f"the blob {hash} is not a JSON value: {error}") from None

    def _fetch(self, hash: str) -> bool:
        if hash not in self.blobs.extents and (match := HASH.fullmatch(hash)):
            if path := self._beside(f"blobs/{match[1]}"):
                self.blobs.add_file(hash, path)
            else:
                self._missing.add(hash)
        return hash in self.blobs.extents

    def _beside(self, name: str) -> Path | None:
        # Our own exports stand alone, even when they lie beside a store's blobs.
        if self._path is None or not self._is_foreign:
            return None
        path = self._path.parent / name
        if not path.is_file():
            return None
        if not path.resolve().is_relative_to(self._path.parent.resolve()):
            raise ValueError(f"{name} is a link that leads out of the trace's folder")
        return path

    def _read_sidecar(self) -> None:
        names = (self._path and self._path.name, f"{self.header['run']['id']}.jsonl")
        if path := next(filter(None, (self._beside(f"{name}.blobs") for name in names)), None):
            with path.open("rb") as file:
                _read_lines(file, str(path), self._take_spill)

    def _take_spill(self, line: Any) -> None:
        spill = msgspec.convert(line, SidecarLine)
        data = spill.data.encode()
        self.blobs.add(Piece(spill.hash, len(data), 0, data))
        self._spills.add(spill.hash)
