"""Pages of a run's records from any place in it, each found through an index."""

from collections.abc import Sequence
from typing import Literal

from anyruntime.model.record import UNCLOSED_SPAN, Record
from anyruntime.model.values import dumps
from anyruntime.store.records import Records
from anyruntime.store.schema import IN_THE_STORY

Only = Literal["all", "writes", "assumed writes", "errors", "story", "story errors"] | Sequence[int]
"""Which records count: those of a kind, or with these numbers. The story leaves upkeep out."""

END = 2**62

_LAST_FAILURES = 20
_ERRORS = f"is_error AND json_extract(envelope, '$.error.type') IS NOT '{UNCLOSED_SPAN}'"
_CONDITIONS = {
    "all": "1",
    "writes": "is_write",
    "assumed writes": "is_write AND json_extract(envelope, '$.meta.assumed')",
    "errors": _ERRORS,
    "story errors": f"{_ERRORS} AND {IN_THE_STORY.format(record='records')}",
}


def between(
    records: Records, after: int, before: int, only: Only, limit: int, *, backwards: bool = False
) -> list[Record]:
    found = _select(records, after, before, only, limit, backwards)
    fatal = only in ("story", "story errors") and _fatal_failure(records)
    if fatal and after < fatal.seq < before and fatal not in found:
        return sorted([*found, fatal], key=lambda each: each.seq, reverse=backwards)[:limit]
    return found


def _select(
    records: Records, after: int, before: int, only: Only, limit: int, backwards: bool
) -> list[Record]:
    if only == "story":
        only = _story(records, after, before, limit, backwards)
    if isinstance(only, str):
        where = f"{_CONDITIONS[only]} AND seq > ? AND seq < ?"
        return records.select(where, after, before, limit=limit, backwards=backwards)
    # Bounded here: given a range as well, SQLite would scan it and not look up each number.
    numbers = dumps([seq for seq in only if after < seq < before])
    where = "seq IN (SELECT value FROM json_each(?))"
    return records.select(where, numbers, limit=limit, backwards=backwards)


def _story(records: Records, after: int, before: int, limit: int, backwards: bool) -> list[int]:
    store, run = records.store, (records.run_no,)
    if store.execute("SELECT 1 FROM untold_runs WHERE run = ?", run).fetchone():
        with store.transaction():
            store.execute(
                "INSERT OR IGNORE INTO story SELECT run, seq FROM records "
                f"WHERE run = ? AND {IN_THE_STORY.format(record='records')}",
                run,
            )
            store.execute("DELETE FROM untold_runs WHERE run = ?", run)
    found = store.execute(
        "SELECT seq FROM story WHERE run = ? AND seq > ? AND seq < ? "
        f"ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT ?",
        (*run, after, before, limit),
    )
    return [seq for (seq,) in found]


def _fatal_failure(records: Records) -> Record | None:
    """The failed call that the run's own error quotes or names. It may be upkeep, as an import."""
    closing = records.last()
    if not (closing and closing.is_closing and closing.error and closing.status == "error"):
        return None
    said, where = closing.error.message, "is_error AND kind = 'effect'"
    for record in records.select(where, limit=_LAST_FAILURES, backwards=True):
        input = record.brief_input
        names = input.values() if isinstance(input, dict) else ()
        is_named = any(f"'{str(name).removeprefix('./')}'" in said for name in names)
        if record.error and (record.error.message in said or is_named):
            return record
    return None


def spans(
    records: Records, name: str, after: int = 0, limit: int = -1, *, backwards: bool = False
) -> list[Record]:
    where = "kind = 'begin' AND name = ? AND seq > ?"
    return records.select(where, name, after, limit=limit, backwards=backwards)
