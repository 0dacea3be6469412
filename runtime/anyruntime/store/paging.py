"""Pages of a run's records from any place in it, each found through an index."""

from collections.abc import Sequence
from typing import Literal

from anyruntime.model.record import UNCLOSED_SPAN, Record
from anyruntime.model.values import dumps
from anyruntime.store.records import Records

Only = Literal["all", "writes", "assumed writes", "errors"] | Sequence[int]
"""Which records count: those of a kind, or those with these numbers."""

END = 2**62

_CONDITIONS = {
    "all": "1",
    "writes": "is_write",
    "assumed writes": "is_write AND json_extract(envelope, '$.meta.assumed')",
    "errors": f"is_error AND json_extract(envelope, '$.error.type') IS NOT '{UNCLOSED_SPAN}'",
}


def between(
    records: Records, after: int, before: int, only: Only, limit: int, *, backwards: bool = False
) -> list[Record]:
    if isinstance(only, str):
        where = f"{_CONDITIONS[only]} AND seq > ? AND seq < ?"
        return records.select(where, after, before, limit=limit, backwards=backwards)
    # Bounded here: given a range as well, SQLite would scan it and not look up each number.
    numbers = dumps([seq for seq in only if after < seq < before])
    where = "seq IN (SELECT value FROM json_each(?))"
    return records.select(where, numbers, limit=limit, backwards=backwards)


def spans(
    records: Records, name: str, after: int = 0, limit: int = -1, *, backwards: bool = False
) -> list[Record]:
    where = "kind = 'begin' AND name = ? AND seq > ?"
    return records.select(where, name, after, limit=limit, backwards=backwards)
