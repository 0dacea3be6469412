"""Reading a run's records: light rows for trees, whole records on demand."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.values import Object, loads
from anyruntime.store import chunks
from anyruntime.store.database import Store

Kind = Literal["effect", "begin", "end", "print", "cell"]

OUTPUT_FIELD = {"print": "text", "cell": "value"}
"""The field that the `output` column holds, where it is not called `output`."""

REFUSALS = frozenset({"approval_denied", "capability_denied", "policy_denied"})
UPKEEP_MUTATES = frozenset({"bao.status", "oauth.refresh", "sh.poll"})
"""Mutates by class that no person would call a write."""
UNCLOSED_SPAN = "unclosed_span"

_PAGE = 256


class Totals(NamedTuple):
    """Counts from the run's start. A span's own are its last row's less its first row's."""

    effects: int = 0
    mutations: int = 0
    writes: int = 0
    denied: int = 0
    errors: int = 0
    cost: float = 0.0
    unpriced: int = 0

    def since(self, earlier: "Totals") -> "Totals":
        return Totals._make(now - then for now, then in zip(self, earlier, strict=True))


class Record(msgspec.Struct):
    seq: int
    kind: Kind
    name: str
    parent: int
    """The seq of the enclosing span's begin row, or 0."""
    depth: int
    pair: int | None
    """A begin row's end, once there is one; an end row's begin."""
    is_write: bool
    is_error: bool
    """It has an error, or its output is bad news, such as a 503."""
    totals: Totals
    envelope: Object
    """The record without its input and output."""
    input_json: str | None
    output_json: str | None
    input_chunks: bytes | None
    output_chunks: bytes | None

    @property
    def meta(self) -> Object:
        return self.envelope.get("meta") or {}

    @property
    def error(self) -> Object | None:
        return self.envelope.get("error")

    @property
    def is_forced_end(self) -> bool:
        """The host closed this span, because the run ended first."""
        return self.kind == "end" and (self.error or {}).get("type") == UNCLOSED_SPAN

    @property
    def brief_input(self) -> Any:
        """The input, or a cut-down likeness of a large one."""
        return loads(self.input_json or "null")

    @property
    def brief_output(self) -> Any:
        return loads(self.output_json or "null")

    @property
    def output_bytes(self) -> int:
        packed = self.output_chunks
        return chunks.packed_size(packed) if packed else len(self.output_json or "")


COLUMNS = (
    "seq, kind, name, parent, depth, pair, is_write, is_error, "
    f"{', '.join(Totals._fields)}, envelope, input, output, input_chunks, output_chunks"
)


def _row(columns: tuple[Any, ...]) -> Record:
    head: Any = columns[:8]
    return Record(*head, Totals._make(columns[8:15]), loads(columns[15]), *columns[16:])  # type: ignore[call-arg]


class Records:
    """The records of one run, in the order of a walk down its span tree."""

    def __init__(self, store: Store, run_no: int) -> None:
        self.store = store
        self.run_no = run_no

    def select(
        self, where: str, *parameters: Any, limit: int, backwards: bool = False
    ) -> list[Record]:
        """`where` is SQL that we wrote; data goes in `parameters`."""
        found = self.store.execute(
            f"SELECT {COLUMNS} FROM records {_index_for(where)} WHERE run = ? AND {where} "
            f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT ?",
            (self.run_no, *parameters, limit),
        )
        return [_row(columns) for columns in found]

    def row(self, seq: int) -> Record | None:
        return next(iter(self.select("seq = ?", seq, limit=1)), None)

    def last(self) -> Record | None:
        return next(iter(self.select("1", limit=1, backwards=True)), None)

    def rows(self, where: str = "1", *parameters: Any, after: int = 0) -> Iterator[Record]:
        """Read in pages, so that no statement stays open while the caller works."""
        while page := self.select(f"{where} AND seq > ?", *parameters, after, limit=_PAGE):
            yield from page
            after = page[-1].seq

    def ancestors(self, row: Record) -> list[Record]:
        """The begin rows of the spans around `row`, outermost first."""
        found: list[Record] = []
        parent = self.row(row.parent)
        while parent is not None:
            found.append(parent)
            parent = self.row(parent.parent)
        return found[::-1]

    def open_spans_after(self, row: Record | None) -> list[Record]:
        if row is None:
            return []
        return self.ancestors(row) + ([row] if row.kind == "begin" else [])

    def last_before_closing(self) -> Record | None:
        """The last row that the program made. Later ones only close the run."""
        row = self.last()
        if row is None or row.kind != "cell":
            return row
        row = self.row(row.seq - 1)
        while row and row.is_forced_end:
            row = self.row(row.seq - 1)
        return row

    def input_json(self, row: Record) -> str | None:
        return chunks.unpack(self.store, row.input_chunks) if row.input_chunks else row.input_json

    def output_json(self, row: Record) -> str | None:
        packed = row.output_chunks
        return chunks.unpack(self.store, packed) if packed else row.output_json

    def record(self, row: Record) -> Object:
        """The whole record, in the trace format."""
        record = dict(row.envelope)
        if (text := self.input_json(row)) is not None:
            record["input"] = loads(text)
        if (text := self.output_json(row)) is not None:
            record[OUTPUT_FIELD.get(row.kind, "output")] = loads(text)
        return record


def _index_for(where: str) -> str:
    # Without statistics the planner prefers the primary key, and would scan the whole run.
    for condition, index in (
        ("is_write", "writes"),
        ("is_error", "errors"),
        ("kind = 'begin' AND name = ?", "spans"),
    ):
        if where.startswith(condition):
            return f"INDEXED BY {index}"
    return ""
