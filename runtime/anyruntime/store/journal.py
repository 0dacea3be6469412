"""Appending a run's records, with the tree position and running totals of each."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from anyruntime.model.values import Object, blob_refs, dumps, loads
from anyruntime.store import chunks
from anyruntime.store.blobs import HASH
from anyruntime.store.database import Store
from anyruntime.store.records import (
    COLUMNS,
    OUTPUT_FIELD,
    REFUSALS,
    UPKEEP_MUTATES,
    Record,
    Records,
    Totals,
)

_INSERT = f"INSERT INTO records (run, {COLUMNS}) VALUES ({', '.join('?' * 21)})"
# An HTTP status from 400 or a command's failure: data to the program, an error to a reader.
_BAD_NEWS = re.compile(r'\{"status":[45]\d\d,|\{"pid":\d+,"exit":(?!0,)')
_DEFERRED_ROWS = 512


class OpenSpan(NamedTuple):
    seq: int
    envelope: Object
    totals: Totals


class Journal:
    def __init__(self, store: Store, run_no: int) -> None:
        self.store = store
        self.run_no = run_no
        self.seq = 0
        self.totals = Totals()
        self.open_spans: list[OpenSpan] = []
        self._chunks = chunks.ChunkWriter(store, run_no)
        self._deferred: list[tuple[tuple[Any, ...], str | None, str | None, Sequence[str]]] = []

    def continue_after(self, row: Record | None) -> None:
        """Go on from `row`, dropping the closing records that followed it."""
        spans = Records(self.store, self.run_no).open_spans_after(row)
        self.open_spans = [OpenSpan(span.seq, span.envelope, span.totals) for span in spans]
        self.seq, self.totals = (row.seq, row.totals) if row else (0, Totals())
        with self.store.transaction():
            self.store.execute(
                "DELETE FROM records WHERE run = ? AND seq > ?", (self.run_no, self.seq)
            )
            for span in spans:
                self._pair(span.seq, None)

    def append_record(self, record: Object) -> None:
        """Append a whole record in the trace format, giving it the next seq."""
        envelope = dict(record)
        input_json, output_json = (
            dumps(envelope.pop(field)) if field in envelope else None
            for field in ("input", OUTPUT_FIELD.get(record["kind"], "output"))
        )
        self.append(envelope, input_json, output_json)

    def append(
        self,
        envelope: Object,
        input_json: str | None,
        output_json: str | None,
        alongside: Sequence[Callable[[], object]] = (),
        *,
        defer: bool = False,
    ) -> None:
        """Commit one record, and in the same transaction whatever `alongside` writes.

        A copy of a record that is safe elsewhere may `defer` its commit until the next one.
        """
        texts = f"{input_json}{output_json}"
        blobs = self._blobs_in(input_json, output_json) if '"__blob"' in texts else ()
        if blobs:
            envelope.setdefault("blobs", blobs)
        head = self._place(envelope, output_json)
        is_small = len(texts) <= chunks.INLINE_CHARACTERS
        if is_small and not (defer or alongside or blobs or self._deferred or head[2] == "end"):
            self.store.execute(_INSERT, (*head, input_json, output_json, None, None))
            return
        self._deferred.append((head, input_json, output_json, blobs))
        if not (defer and is_small) or len(self._deferred) >= _DEFERRED_ROWS:
            self.flush(alongside)

    def flush(self, alongside: Sequence[Callable[[], object]] = ()) -> None:
        if not self._deferred:
            return
        with self.store.transaction():
            for head, input_json, output_json, blobs in self._deferred:
                input_json, input_chunks = self._stow(input_json)
                output_json, output_chunks = self._stow(output_json)
                self.store.execute(
                    _INSERT, (*head, input_json, output_json, input_chunks, output_chunks)
                )
                if head[2] == "end":
                    self._pair(head[6], head[1])
                self.keep_blobs(blobs)
            for write in alongside:
                write()
        self._deferred.clear()

    def keep_blobs(self, hashes: Sequence[str]) -> None:
        for hash in hashes:
            self.store.execute("INSERT OR IGNORE INTO run_blobs VALUES (?, ?)", (self.run_no, hash))

    def _place(self, envelope: Object, output_json: str | None) -> tuple[Any, ...]:
        """Advance past the record, and return its columns up to the envelope."""
        self.seq = envelope["seq"] = self.seq + 1
        kind, spans = envelope["kind"], self.open_spans
        name, pair, is_write, is_error = "", None, False, bool(envelope.get("error"))
        if kind == "effect":
            name = envelope["effect"]
            is_write = self._count(envelope)
            is_error = is_error or bool(_BAD_NEWS.match(output_json or ""))
        elif kind == "span":
            kind, name = envelope["phase"], envelope["name"]
            if kind == "end":
                pair = spans.pop().seq
        parent, depth = spans[-1].seq if spans else 0, len(spans)
        if kind == "begin":
            spans.append(OpenSpan(self.seq, envelope, self.totals))
        position = (self.run_no, self.seq, kind, name, parent, depth, pair)
        return (*position, int(is_write), int(is_error), *self.totals, dumps(envelope))

    def _count(self, envelope: Object) -> bool:
        meta, error = envelope["meta"], envelope.get("error")
        mutates = meta.get("class") == "mutate"
        is_write = mutates and envelope["effect"] not in UPKEEP_MUTATES
        refused = bool(error) and envelope["error"]["type"] in REFUSALS
        effects, mutations, writes, denied, errors, cost, unpriced = self.totals
        # A served record cost nothing this time.
        if "usage" in meta and not meta.get("mocked"):
            price = meta["usage"].get("costUsd")
            cost, unpriced = cost + (price or 0), unpriced + (price is None)
        self.totals = Totals(
            effects + 1,
            mutations + mutates,
            writes + (is_write and not refused),
            denied + refused,
            errors + (bool(error) and not refused),
            cost,
            unpriced,
        )
        return is_write

    def _stow(self, text: str | None) -> tuple[str | None, bytes | None]:
        if text is None or len(text) <= chunks.INLINE_CHARACTERS:
            return text, None
        return dumps(chunks.brief(loads(text))), self._chunks.pack(text)

    def _pair(self, begin: int, end: int | None) -> None:
        self.store.execute(
            "UPDATE records SET pair = ? WHERE run = ? AND seq = ?", (end, self.run_no, begin)
        )

    @staticmethod
    def _blobs_in(*texts: str | None) -> list[str]:
        hashes = (ref["__blob"] for text in texts for ref in blob_refs(loads(text or "null")))
        return list(dict.fromkeys(hash for hash in hashes if HASH.fullmatch(hash)))
