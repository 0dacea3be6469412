"""Appending a run's records, with the tree position and running totals of each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from anyruntime.model.facts import Facts
from anyruntime.model.outcome import derived_outcome, is_bad_news
from anyruntime.model.record import OUTPUT_FIELD, Envelope, Record, Totals
from anyruntime.model.values import Object, blob_refs, dumps, loads
from anyruntime.store import chunks
from anyruntime.store.blobs import HASH
from anyruntime.store.database import Store
from anyruntime.store.ledger import Ledger
from anyruntime.store.records import COLUMNS, Records, beyond_meta, is_upkeep_by_name
from anyruntime.store.schema import NO_WRITE_NAMES

_INSERT = f"INSERT INTO records (run, {COLUMNS}, facts) VALUES ({', '.join('?' * 24)})"
_DEFERRED_RECORDS = 512

T = TypeVar("T")
Alongside = Sequence[Callable[[], object]]
"""Store writes that commit with a record, or not at all."""


class Scrubs(Protocol):
    """Takes secrets out of what is about to be stored. False while it knows none."""

    def value(self, value: T) -> T: ...

    def json(self, text: str) -> str: ...


class _Uncommitted(NamedTuple):
    """A record that has its place, and what is stored with it."""

    record: Record
    facts: str | None
    blobs: Sequence[str]
    intent_at: str | None


class Journal:
    """The one writer of a run's records, and of its rows in the ledger."""

    def __init__(self, store: Store, run_no: int, scrubber: Scrubs | None = None) -> None:
        self._scrubber = scrubber
        self.store = store
        self.run_no = run_no
        self.seq = 0
        self.totals = Totals()
        self.open_spans: list[Record] = []
        self._chunks = chunks.ChunkWriter(store, run_no)
        self.ledger = Ledger(store, run_no)
        self._deferred: list[_Uncommitted] = []
        self.awaited_costs: set[str] = set()
        """The positions of the billed calls that are on their way."""

    def continue_after(self, record: Record | None) -> None:
        """Go on from `record`, dropping the closing records that followed it."""
        self.open_spans = Records(self.store, self.run_no).open_spans_after(record)
        self.seq, self.totals = (record.seq, record.totals) if record else (0, Totals())
        query = "SELECT max(unpriced, ?) FROM runs WHERE no = ?"
        (unpriced,) = self.store.execute(query, (self.totals.unpriced, self.run_no)).fetchone()
        self.totals = self.totals._replace(unpriced=unpriced)
        with self.store.transaction():
            for table in ("records", "non_upkeep"):
                query = f"DELETE FROM {table} WHERE run = ? AND seq > ?"
                self.store.execute(query, (self.run_no, self.seq))
            for span in self.open_spans:
                self._pair(span.seq, None)

    def note_cost(self, position: str, *, is_awaited: bool) -> None:
        """Count a call as unpriced in the run's own row until it has a record, since a stop or a
        kill may leave it none."""
        (self.awaited_costs.add if is_awaited else self.awaited_costs.discard)(position)
        unpriced = self.totals.unpriced + len(self.awaited_costs)
        self.store.execute("UPDATE runs SET unpriced = ? WHERE no = ?", (unpriced, self.run_no))

    def append(
        self,
        record: Record,
        facts: Facts | None = None,
        alongside: Alongside = (),
        *,
        defer: bool = False,
        intent_at: str | None = None,
    ) -> None:
        """Commit a new record, and close the intent at the position `intent_at` with it.

        A record that is safe elsewhere may `defer` its commit until the next.
        """
        if self._scrubber:
            facts = _scrub(record, facts, self._scrubber)
        around = self.open_spans[-1].span if self.open_spans else None
        if record.kind in ("effect", "print", "end"):
            record.span = around
        facts_json = dumps(beyond_meta(facts, record.meta)) if facts else None
        self._add(record, _envelope(record, around), facts_json, alongside, defer, intent_at)

    def append_copy(self, record: Record, now_ms: int) -> None:
        """Another run's record, with its input and output whole, as served to this one."""
        envelope = loads(record.envelope_json)
        envelope["meta"] = {**(envelope.get("meta") or {}), "mocked": True, "t": now_ms}
        meta = msgspec.structs.replace(record.meta, mocked=True, t=now_ms)
        self._add(msgspec.structs.replace(record, meta=meta), envelope, None, (), True)

    def append_record(self, line: Object) -> None:
        """A record in the trace format. Its fields are kept as they are, unknown ones too."""
        envelope, output_field = dict(line), OUTPUT_FIELD.get(line["kind"], "output")
        input_json, output_json = (
            dumps(envelope.pop(field)) if field in envelope else None
            for field in ("input", output_field)
        )
        kind = line["phase"] if line["kind"] == "span" else line["kind"]
        record = Record(
            **msgspec.structs.asdict(msgspec.convert(envelope, Envelope)),
            kind=kind,
            name="" if kind in OUTPUT_FIELD else line["effect" if kind == "effect" else "name"],
            input_json=input_json,
            output_json=output_json,
            is_error=kind == "effect" and is_bad_news(line.get("output")),
        )
        record.is_upkeep = is_upkeep_by_name(record)
        mutates = kind == "effect" and record.meta.effect_class == "mutate"
        if mutates and record.name not in NO_WRITE_NAMES:
            record.outcome = derived_outcome(record, line.get("output"))
        self._add(record, envelope, None, (), False)

    def _add(
        self,
        record: Record,
        envelope: Object,
        facts: str | None,
        alongside: Alongside,
        defer: bool,
        intent_at: str | None = None,
    ) -> None:
        texts = (record.input_json or "", record.output_json or "")
        blobs = _blobs_in(texts) if '"__blob"' in texts[0] or '"__blob"' in texts[1] else ()
        if blobs:
            envelope.setdefault("blobs", blobs)
        self._place(record)
        envelope["seq"] = record.seq
        record.envelope_json = dumps(envelope)
        is_small = max(len(texts[0]), len(texts[1]), len(facts or "")) <= chunks.INLINE_CHARACTERS
        is_alone = _is_hidden(record) and not (alongside or blobs or intent_at or record.outcome)
        if is_small and is_alone and not (defer or self._deferred):
            self._insert(record, facts)
            return
        self._deferred.append(_Uncommitted(record, facts, blobs, intent_at))
        if not (defer and is_small) or len(self._deferred) >= _DEFERRED_RECORDS:
            self.flush(alongside)

    def flush(self, alongside: Alongside = ()) -> None:
        if not self._deferred:
            return
        with self.store.transaction():
            for record, facts, blobs, intent_at in self._deferred:
                record.input_json, record.input_chunks = self._stow(record.input_json)
                record.output_json, record.output_chunks = self._stow(record.output_json)
                is_large = facts is not None and len(facts) > chunks.INLINE_CHARACTERS
                self._insert(record, self._chunks.pack(facts) if facts and is_large else facts)
                if record.pair:
                    self._pair(record.pair, record.seq)
                self.keep_blobs(blobs)
                self._list(record, intent_at)
            for write in alongside:
                write()
        self._deferred.clear()

    def _list(self, record: Record, intent_at: str | None) -> None:
        """Put a write in the ledger, and any other record that a reader wants in `non_upkeep`."""
        if intent_at:
            self.ledger.complete(intent_at, record)
        elif record.outcome:
            self.ledger.add(record)
        if not (record.outcome or _is_hidden(record)):
            self.store.execute("INSERT INTO non_upkeep VALUES (?, ?)", (self.run_no, record.seq))

    def keep_blobs(self, hashes: Sequence[str]) -> None:
        for hash in hashes:
            self.store.execute("INSERT OR IGNORE INTO run_blobs VALUES (?, ?)", (self.run_no, hash))

    def _insert(self, record: Record, facts: str | bytes | None) -> None:
        self.store.execute(
            _INSERT,
            (
                *(self.run_no, record.seq, record.kind, record.name),
                *(record.parent, record.depth, record.pair),
                *(int(record.is_write), int(record.is_error), *record.totals),
                *(record.envelope_json, record.input_json, record.output_json),
                *(record.input_chunks, record.output_chunks, record.outcome),
                *(int(record.is_upkeep), facts),
            ),
        )

    def _place(self, record: Record) -> None:
        """Advance past the record, and give it its place in the tree and its totals."""
        spans = self.open_spans
        self.seq = record.seq = self.seq + 1
        record.is_error = record.is_error or bool(record.error or record.meta.complaint)
        record.pair = spans.pop().seq if record.kind == "end" else None
        record.parent, record.depth = spans[-1].seq if spans else 0, len(spans)
        record.input_chunks = record.output_chunks = None
        if record.kind == "effect":
            self._count(record)
        elif record.kind == "begin":
            spans.append(record)
        elif record.kind == "cell":
            unpriced = self.totals.unpriced + len(self.awaited_costs)
            self.totals = self.totals._replace(unpriced=unpriced)
        record.totals = self.totals

    def _count(self, record: Record) -> None:
        meta, is_refused = record.meta, record.is_refused
        effects, mutations, writes, denied, errors, cost, unpriced = self.totals
        # A served record cost nothing this time.
        if meta.usage and not meta.mocked:
            price = meta.usage.cost_usd
            cost, unpriced = cost + (price or 0), unpriced + (price is None)
        self.totals = Totals(
            effects + 1,
            mutations + (meta.effect_class == "mutate"),
            writes + (record.outcome not in (None, "refused")),
            denied + is_refused,
            errors + (record.error is not None and not is_refused and not record.is_upkeep),
            cost,
            unpriced,
        )

    def _stow(self, text: str | None) -> tuple[str | None, bytes | None]:
        if text is None or len(text) <= chunks.INLINE_CHARACTERS:
            return text, None
        return dumps(chunks.brief(loads(text))), self._chunks.pack(text)

    def _pair(self, begin: int, end: int | None) -> None:
        self.store.execute(
            "UPDATE records SET pair = ? WHERE run = ? AND seq = ?", (end, self.run_no, begin)
        )


def _is_hidden(record: Record) -> bool:
    """Whether a reader is spared it. Upkeep is shown if a person decided it or it was denied."""
    approval = record.approval
    is_notable = approval is not None and (approval.by == "user" or approval.decision == "deny")
    return record.is_upkeep and not is_notable


def _scrub(record: Record, facts: Facts | None, scrubber: Scrubs) -> Facts | None:
    fields = (record.name, record.error, record.meta, facts)
    record.name, record.error, record.meta, facts = scrubber.value(fields)
    record.input_json = record.input_json and scrubber.json(record.input_json)
    # An effect's output was scrubbed for its caller, and a replay must get just what that got.
    if record.output_json and record.kind != "effect":
        record.output_json = scrubber.json(record.output_json)
    return facts


def _envelope(record: Record, span_around: str | None) -> Object:
    """The record in the trace format, less its input and output."""
    fields: dict[str, Any] = {"kind": record.kind, "seq": 0, "cell": record.cell}
    match record.kind:
        case "effect":
            fields.update(effect=record.name, key=record.key, error=record.error)
        case "begin":
            fields.update(kind="span", phase="begin", name=record.name)
            fields.update(key=record.key, parent=span_around)
        case "end":
            fields.update(kind="span", phase="end", name=record.name)
            fields.update(ok=record.ok, error=record.error)
        case "cell":
            fields.update(ok=record.ok, error=record.error, interrupted=record.interrupted)
            fields.update(metrics=record.metrics, status=record.status)
    fields["meta"] = record.meta
    if record.span:
        fields["span"] = record.span
    return fields


def _blobs_in(texts: Sequence[str]) -> list[str]:
    hashes = (ref["__blob"] for text in texts for ref in blob_refs(loads(text or "null")))
    return list(dict.fromkeys(hash for hash in hashes if HASH.fullmatch(hash)))
