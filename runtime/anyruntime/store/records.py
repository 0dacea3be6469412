"""Reading a run's records. A large input or output is fetched only on demand."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from anyruntime.model.facts import Facts
from anyruntime.model.outcome import derived_outcome
from anyruntime.model.record import OUTPUT_FIELD, UNCLOSED_SPAN, Envelope, Meta, Record, Totals
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store import chunks
from anyruntime.store.database import Store
from anyruntime.store.schema import NOT_UPKEEP_BY_NAME, UPKEEP_NAMES

Only = (
    Literal["all", "writes", "assumed writes", "errors", "no upkeep", "errors, no upkeep"]
    | Sequence[int]
)
"""Which records count: those of a kind, or with these numbers."""

END = 2**62
"""Past every seq."""

_PAGE = 256
_LAST_FAILURES = 20
_ERRORS = f"is_error AND json_extract(envelope, '$.error.type') IS NOT '{UNCLOSED_SPAN}'"
_CONDITIONS = {
    "all": "1",
    "writes": "is_write",
    "assumed writes": "is_write AND json_extract(envelope, '$.meta.assumed')",
    "errors": _ERRORS,
    "errors, no upkeep": f"{_ERRORS} AND (is_write OR EXISTS "
    "(SELECT 1 FROM non_upkeep WHERE run = records.run AND seq = records.seq))",
}
COLUMNS = (
    "seq, kind, name, parent, depth, pair, is_write, is_error, "
    f"{', '.join(Totals._fields)}, envelope, input, output, input_chunks, output_chunks, "
    "outcome, is_upkeep"
)
decode_envelope = msgspec.json.Decoder(Envelope).decode


def _record(columns: tuple[Any, ...]) -> Record:
    seq, kind, name, parent, depth, pair, is_write, is_error = columns[:8]
    envelope, input, output, input_chunks, output_chunks, outcome, is_upkeep = columns[15:]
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
    record.is_upkeep = is_upkeep_by_name(record) if is_upkeep is None else bool(is_upkeep)
    if is_write and not outcome:
        record.outcome = derived_outcome(record, record.brief_output)
    return record


def is_upkeep_by_name(record: Record) -> bool:
    """Judge a record that its effect did not mark: an import, or one of an earlier release."""
    if record.name == "mailbox.drain" and '"kind"' in (record.output_json or ""):
        return False
    return record.kind == "effect" and record.name in UPKEEP_NAMES


def _facts_in(meta: Meta) -> Object:
    mutates = meta.effect_class == "mutate"
    return {"action": meta.action, "mutates": mutates, "capability": meta.capability}


def beyond_meta(facts: Facts, meta: Meta) -> Object:
    """The facts that a record's `meta` does not tell already, which are all that is stored."""
    fields: Object = msgspec.to_builtins(facts)
    for name, value in _facts_in(meta).items():
        if fields[name] == value:
            del fields[name]
    return fields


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
            f"SELECT {COLUMNS} FROM {_source_for(where)} WHERE run = ? AND {where} "
            f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT ?",
            (self.run_no, *parameters, limit),
        )
        return [_record(columns) for columns in found]

    def numbered(self, seqs: Sequence[int]) -> list[Record]:
        return self.select("seq IN (SELECT value FROM json_each(?))", dumps(seqs), limit=-1)

    def between(
        self, after: int, before: int, only: Only, limit: int, *, backwards: bool = False
    ) -> list[Record]:
        """A page from any place in the run, found through an index."""
        skips_upkeep = only in ("no upkeep", "errors, no upkeep")
        if skips_upkeep:
            self._list_non_upkeep()
        if only == "no upkeep":
            only = self._non_upkeep(after, before, limit, backwards)
        if isinstance(only, str):
            where = f"{_CONDITIONS[only]} AND seq > ? AND seq < ?"
            found = self.select(where, after, before, limit=limit, backwards=backwards)
        else:
            # Bounded here: given a range too, SQLite would scan it and not look up each number.
            seqs = sorted({seq for seq in only if after < seq < before}, reverse=backwards)
            found = self.numbered(seqs if limit < 0 else seqs[:limit])
        fatal = self._fatal_failure() if skips_upkeep else None
        if fatal and after < fatal.seq < before and fatal not in found:
            found.append(fatal)
        found.sort(key=lambda each: each.seq, reverse=backwards)
        return found if limit < 0 else found[:limit]

    def _list_non_upkeep(self) -> None:
        """List the records of a run of release 0.1.0 in `non_upkeep`, when it is first read."""
        store, run = self.store, (self.run_no,)
        if store.execute("SELECT 1 FROM unlisted_runs WHERE run = ?", run).fetchone():
            with store.transaction():
                store.execute(
                    "INSERT OR IGNORE INTO non_upkeep SELECT run, seq FROM records WHERE run = ? "
                    f"AND is_upkeep IS NULL AND {NOT_UPKEEP_BY_NAME.format(record='records')}",
                    run,
                )
                store.execute("DELETE FROM unlisted_runs WHERE run = ?", run)

    def _non_upkeep(self, after: int, before: int, limit: int, backwards: bool) -> list[int]:
        # A write is listed in the ledger alone, which saves it a page of the store.
        within = "WHERE run = ?1 AND seq > ?2 AND seq < ?3"
        found = self.store.execute(
            f"SELECT seq FROM non_upkeep {within} UNION SELECT seq FROM ledger {within} "
            f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT ?4",
            (self.run_no, after, before, limit),
        )
        return [seq for (seq,) in found]

    def _fatal_failure(self) -> Record | None:
        """The failed call that the run's own error quotes or names, even if it is upkeep."""
        closing = self.last()
        if not (closing and closing.is_closing and closing.error and closing.status == "error"):
            return None
        said, where = closing.error.message, "is_error AND kind = 'effect'"
        for record in self.select(where, limit=_LAST_FAILURES, backwards=True):
            input = record.brief_input
            names = input.values() if isinstance(input, dict) else ()
            is_named = any(f"'{str(name).removeprefix('./')}'" in said for name in names)
            if record.error and (record.error.message in said or is_named):
                return record
        return None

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

    def spans_named(self, name: str, after: int = 0) -> Iterator[Record]:
        return self.rows("kind = 'begin' AND name = ?", name, after=after)

    def last_span_named(self, name: str) -> Record | None:
        where = "kind = 'begin' AND name = ?"
        return next(iter(self.select(where, name, limit=1, backwards=True)), None)

    def span_with_id(self, span: str) -> Record | None:
        named = "kind = 'begin' AND json_extract(envelope, '$.span') = ?"
        return next(iter(self.select(named, span, limit=1)), None)

    def children(self, begin: Record | None) -> Iterator[Record]:
        """The effects and ended spans right inside a span, or at the top of the run."""
        seq, end = (begin.seq, begin.pair) if begin else (0, None)
        where = "parent = ? AND kind IN ('effect', 'end') AND seq < ?"
        return self.rows(where, seq, end or END, after=seq)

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
        return msgspec.convert(_facts_in(record.meta) | loads(text), Facts) if text else None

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

    def told(self, before: int, *, backwards: bool = False) -> Iterator[tuple[int, str]]:
        """The JSON of what the run was told, by seq: each result, and the input of each span at
        the top, such as a prompt. It makes no `Record`, since it may go through a million."""
        query = (
            "SELECT seq, iif(kind = 'begin', input, output), "
            "iif(kind = 'begin', input_chunks, output_chunks) FROM records "
            "WHERE run = ? AND seq > ? AND seq < ? "
            "AND (kind = 'effect' OR (kind = 'begin' AND depth = 0)) "
            f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT {_PAGE}"
        )
        after = 0
        while page := self.store.execute(query, (self.run_no, after, before)).fetchall():
            for seq, text, packed in page:
                yield seq, chunks.unpack(self.store, packed) if packed else text or ""
            after, before = (after, page[-1][0]) if backwards else (page[-1][0], before)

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


def _source_for(where: str) -> str:
    # Without statistics the planner prefers the primary key, and would scan the whole run.
    for condition, source in (
        ("is_write", "(SELECT run, seq FROM ledger) CROSS JOIN records USING (run, seq)"),
        ("is_error", "records INDEXED BY errors"),
        ("kind = 'begin' AND name = ?", "records INDEXED BY spans"),
    ):
        if where.startswith(condition):
            return source
    return "records"
