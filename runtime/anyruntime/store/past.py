"""The calls that the gate has judged, across runs."""

from collections.abc import Iterator

from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import select_runs

_ENDED_SINCE = "(status IN ('running', 'crashed') OR coalesce(ended_at, ?1) >= ?1)"


def runs_since(store: Store, since: float | None) -> list[RunSummary]:
    """Newest first. A replay is left out, since nothing in it was judged."""
    return select_runs(store, f"origin != 'replay' AND {_ENDED_SINCE}", since or 0)


def judged_calls(
    records: Records, run: RunSummary, since: float | None, *, only_writes: bool = False
) -> Iterator[Record]:
    """Not those that a mock or another run's record answered."""
    for record in records.writes() if only_writes else records.effects():
        is_recent = since is None or run.started_at + (record.meta.t or 0) / 1000 >= since
        if is_recent and not record.meta.mocked and record.name != "kernel.boot":
            yield record
