"""Reading a run's records. A large input or output is fetched only on demand."""

from collections.abc import Iterator
from typing import Any

import msgspec

from anyruntime.model.facts import Facts
from anyruntime.model.outcome import derived_outcome
from anyruntime.model.record import OUTPUT_FIELD, Envelope, Record, Totals
from anyruntime.model.values import Object, loads
from anyruntime.store import chunks
from anyruntime.store.database import Store

_PAGE = 256
COLUMNS = (
    "seq, kind, name, parent, depth, pair, is_write, is_error, "
    f"{', '.join(Totals._fields)}, envelope, input, output, input_chunks, output_chunks, outcome"
)
decode_envelope = msgspec.json.Decoder(Envelope).decode


def _record(columns: tuple[Any, ...]) -> Record:
    seq, kind, name, parent, depth, pair, is_write, is_error = columns[:8]
    envelope, input, output, input_chunks, output_chunks, outcome = columns[15:]
    record = Record(
        **msgspec.structs.asdict(decode_envelope(envelope)),
        seq=seq,
        kind=kind,
        name=name,
        parent=parent,
        depth=depth,
        pair=pair,
        is_error=bool(is_error),
        outcome=outcome,
        totals=Totals._make(columns[8:15]),
        envelope_json=envelope,
        input_json=input,
        output_json=output,
        input_chunks=input_chunks,
        output_chunks=output_chunks,
    )
    if is_write and not outcome:
        record.outcome = derived_outcome(record, record.brief_output)
    return record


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
        return [_record(columns) for columns in found]

    def row(self, seq: int) -> Record | None:
        return next(iter(self.select("seq = ?", seq, limit=1)), None)

    def last(self) -> Record | None:
        return next(iter(self.select("1", limit=1, backwards=True)), None)

    def rows(self, where: str = "1", *parameters: Any, after: int = 0) -> Iterator[Record]:
        """Read in pages, so that no statement stays open while the caller works."""
        while page := self.select(f"{where} AND seq > ?", *parameters, after, limit=_PAGE):
            yield from page
            after = page[-1].seq

    def up_to(self, seq: int) -> Iterator[Record]:
        return self.rows("seq <= ?", seq)

    def effects(self) -> Iterator[Record]:
        return self.rows("kind = 'effect'")

    def writes(self) -> Iterator[Record]:
        return self.rows("is_write")

    def made_for_other_calls(self) -> Iterator[Record]:
        return self.rows("""instr(envelope, '"readFor":')""")

    def spans_named(self, name: str) -> Iterator[Record]:
        return self.rows("kind = 'begin' AND name = ?", name)

    def span_with_id(self, span: str) -> Record | None:
        named = "kind = 'begin' AND json_extract(envelope, '$.span') = ?"
        return next(iter(self.select(named, span, limit=1)), None)

    def children(self, begin: Record | None) -> Iterator[Record]:
        """The effects and ended spans right inside a span, or at the top of the run."""
        seq, end = (begin.seq, begin.pair) if begin else (0, None)
        where = "parent = ? AND kind IN ('effect', 'end') AND seq < ?"
        return self.rows(where, seq, end or 2**62, after=seq)

    def of_cell(self, cell: str) -> Iterator[Record]:
        """The effects that name `cell` themselves, as those of anyrt's early traces do."""
        return self.rows("kind = 'effect' AND json_extract(envelope, '$.cell') = ?", cell)

    def count_mocked(self, first: int, last: int) -> int:
        count: int = self.store.execute(
            "SELECT count(*) FROM records WHERE run = ? AND seq BETWEEN ? AND ? "
            "AND kind = 'effect' AND json_extract(envelope, '$.meta.mocked')",
            (self.run_no, first, last),
        ).fetchone()[0]
        return count

    def facts(self, record: Record) -> Facts | None:
        """What the gate judged the call on. Imports, copies and 0.1.0's records have none."""
        query = "SELECT facts FROM records WHERE run = ? AND seq = ?"
        (kept,) = self.store.execute(query, (self.run_no, record.seq)).fetchone()
        text = chunks.unpack(self.store, kept) if isinstance(kept, bytes) else kept
        return msgspec.json.decode(text, type=Facts) if text else None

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
        if row is None or not row.is_closing:
            return row
        row = self.row(row.seq - 1)
        while row and (row.is_forced_end or row.meta.ahead):
            row = self.row(row.seq - 1)
        return row

    def input_json(self, row: Record) -> str | None:
        return chunks.unpack(self.store, row.input_chunks) if row.input_chunks else row.input_json

    def output_json(self, row: Record) -> str | None:
        packed = row.output_chunks
        return chunks.unpack(self.store, packed) if packed else row.output_json

    def whole(self, record: Record) -> Record:
        """With its input and output in place of their likenesses."""
        texts = {"input_json": self.input_json(record), "output_json": self.output_json(record)}
        return msgspec.structs.replace(record, **texts, input_chunks=None, output_chunks=None)

    def record(self, row: Record) -> Object:
        """The whole record, in the trace format."""
        record: Object = loads(row.envelope_json)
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
