"""A run as JSON Lines that stand alone: its header, its records and the blobs that they need."""

import base64
import hashlib
import json
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from anyruntime.model.errors import EffectError
from anyruntime.model.record import OUTPUT_FIELD, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, loads
from anyruntime.store import ledger
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import header_of

SPILL_BYTES = 65_536
PIECE_BYTES = 384 * 1024

# ASCII escapes keep control and bidi characters away from a terminal, and lose nothing.
_encode = json.JSONEncoder(separators=(",", ":")).encode


def export_lines(
    store: Store, run: RunSummary, warn: Callable[[str], None] = warnings.warn
) -> Generator[str, None, None]:
    """Each line ends in a newline. A blob comes before the first record that needs it."""
    with snapshot(store):
        export = _Export(store, run)
        for line in export.lines():
            yield _encode(line) + "\n"
    if export.left_out:
        first, *others = export.left_out.values()
        more = f" and {len(others):,} more" if others else ""
        warn(f"The export lacks a blob{more}, which a replay cannot read: {first}.")


@contextmanager
def snapshot(store: Store) -> Iterator[None]:
    """Read one moment of the store, whatever a live run or a prune does meanwhile."""
    store.execute("BEGIN")
    try:
        yield
    finally:
        store.connection.rollback()


def is_spill(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"__blob", "bytes"}


def blobs_named(record: Object) -> list[str]:
    """The raw blobs that a replay of `record` needs."""
    match record:
        case {"kind": "effect", "effect": "blob.read", "input": {"hash": str(hash)}}:
            return [*record.get("blobs", ()), hash]
    return list(record.get("blobs", ()))


class _Export:
    """The lines of one run's export."""

    def __init__(self, store: Store, run: RunSummary) -> None:
        self._store = store
        self._run = run
        self._records = Records(store, run.no)
        kept = store.execute("SELECT hash FROM run_blobs WHERE run = ?", (run.no,))
        self._kept = {hash for (hash,) in kept}
        self._sent: set[str] = set()
        self.left_out: dict[str, str] = {}
        """By hash, what is wrong with the blob."""

    def lines(self) -> Iterator[Object]:
        yield header_of(self._store, self._run)
        is_closed = False
        for row in self._records.rows():
            if is_closed := row.is_closing:
                yield from self._loose_ends()
            yield from self._record(row)
        if not is_closed:
            yield from self._loose_ends()

    def _record(self, row: Record) -> Iterator[Object]:
        record: Object = loads(row.envelope_json)
        texts = {
            "input": self._records.input_json(row),
            OUTPUT_FIELD.get(row.kind, "output"): self._records.output_json(row),
        }
        record.update({field: loads(text) for field, text in texts.items() if text is not None})
        yield from self._raw_blobs(blobs_named(record))
        for field, text in texts.items():
            data = (text or "").encode()
            # A value that only looks like a spill is spilled too, so no reference is ambiguous.
            if len(data) > SPILL_BYTES or is_spill(record.get(field)):
                hash = f"sha256:{hashlib.sha256(data).hexdigest()}"
                pieces = (data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))
                yield from self._blob(hash, len(data), pieces)
                record[field] = {"__blob": hash, "bytes": len(data)}
        yield record

    def _loose_ends(self) -> Iterator[Object]:
        yield from self._raw_blobs(sorted(self._kept))
        for position, intent in sorted(ledger.open_intents(self._store, self._run.no).items()):
            # Not `edited`: it is as the person typed it, unmasked.
            fields = ("effect", "action", "input", "signature", "approval")
            shown = msgspec.to_builtins({field: getattr(intent, field) for field in fields})
            yield {"kind": "intent", "position": position, **shown}

    def _raw_blobs(self, hashes: Iterable[str]) -> Iterator[Object]:
        blobs = self._store.blobs
        for hash in filter(self._kept.__contains__, hashes):
            try:
                size = blobs.path(hash).stat().st_size
            except EffectError as error:
                # No reason to give up the rest: a program can name a blob that never existed.
                self.left_out[hash] = error.message
                continue
            yield from self._blob(hash, size, blobs.pieces(hash, PIECE_BYTES) if size else [b""])

    def _blob(self, hash: str, size: int, pieces: Iterable[bytes]) -> Iterator[Object]:
        if hash in self._sent:
            return
        self._sent.add(hash)
        offset = 0
        for piece in pieces:
            data = base64.b64encode(piece).decode()
            yield {"kind": "blob", "hash": hash, "bytes": size, "offset": offset, "data": data}
            offset += len(piece)
