"""What undo reads: the state that files were in, and what earlier undos have sent."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import UNDO_PROGRAM, FileChange
from anyruntime.model.values import dumps
from anyruntime.store import intents
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import select_runs


class Attempt(NamedTuple):
    """A write that an undo has sent, or may have."""

    run: str
    key: str | None
    """None for one that was cut off."""
    is_certain: bool


def keep_changes(store: Store, run_no: int, seq: int, changes: Sequence[FileChange]) -> None:
    """Apart from the records, so that no program, query or export is shown a before-image."""
    for no, change in enumerate(changes):
        row = (run_no, seq, no, change.image, dumps(change))
        store.execute("INSERT OR REPLACE INTO file_changes VALUES (?, ?, ?, ?, ?)", row)


def changes_of(store: Store, run_no: int, seq: int) -> list[FileChange]:
    query = "SELECT change FROM file_changes WHERE run = ? AND seq = ? ORDER BY no"
    rows = store.execute(query, (run_no, seq))
    return [msgspec.json.decode(text, type=FileChange) for (text,) in rows]


def span_name(seq: int) -> str:
    """Of the span in which an undo takes back the write at `seq`."""
    return f"undo #{seq}"


def attempts(store: Store, undone: RunSummary, seq: int, asker: RunSummary) -> Iterator[Attempt]:
    """At taking back one write. The gate asks about a write that was cut off in `asker` itself."""
    undoes = (
        "program = ? AND origin IN ('live', 'fork') AND json_extract(options, '$.args.run') = ?"
    )
    for undo in select_runs(store, undoes, UNDO_PROGRAM, undone.id):
        records = Records(store, undo.no)
        for span in records.spans_named(span_name(seq)):
            inside = records.rows("is_write AND seq < ?", span.pair or 2**62, after=span.seq)
            for write in filter(_may_have_changed, inside):
                yield Attempt(undo.id, write.key, write.outcome != "unknown")
            if undo.no != asker.no and intents.open_intents(store, undo.no):
                still_open = records.open_spans_after(records.last_before_closing())
                if any(each.seq == span.seq for each in still_open):
                    yield Attempt(undo.id, None, False)


def _may_have_changed(record: Record) -> bool:
    is_real = not (record.meta.mocked or record.meta.dry_run or record.meta.hosted)
    return is_real and record.outcome in ("changed", "unknown", "assumed")
