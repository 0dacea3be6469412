"""Which runs have sent a given write, or hold it. Each question is one look in an index."""

import time
from typing import NamedTuple

from anyruntime.model.record import Outcome
from anyruntime.store.database import Store


class Sending(NamedTuple):
    """A write that took effect, or may have."""

    run: str
    seq: int | None
    """None while it has only an intent."""
    outcome: Outcome
    at: float


def note_sending(
    store: Store, twin_key: str, run_no: int, position: str, seq: int | None, outcome: Outcome
) -> None:
    store.execute(
        "INSERT OR REPLACE INTO sent_writes VALUES (?, ?, ?, ?, ?, ?)",
        (twin_key, run_no, position, seq, outcome, time.time()),
    )


def forget_sending(store: Store, twin_key: str, run_no: int, position: str) -> None:
    query = "DELETE FROM sent_writes WHERE twin_key = ? AND run = ? AND position = ?"
    store.execute(query, (twin_key, run_no, position))


def sendings(store: Store, twin_key: str, but_run: str, most: int) -> list[Sending]:
    """One of each other run, the newest run first."""
    found: list[Sending] = []
    before = 2**62
    while len(found) < most and (
        row := store.execute(
            "SELECT run, id, seq, outcome, at FROM sent_writes CROSS JOIN runs ON no = run "
            "WHERE twin_key = ? AND run < ? ORDER BY run DESC LIMIT 1",
            (twin_key, before),
        ).fetchone()
    ):
        before = row[0]
        found += [Sending(*row[1:])] if row[1] != but_run else []
    return found


def holders(store: Store, twin_key: str, but_run: str, most: int) -> list[tuple[str, bool]]:
    """Each other run that holds it, and whether it is approved there."""
    rows = store.execute(
        "SELECT run, max(state = 'decided') FROM holds INDEXED BY twin_holds "
        "WHERE twin_key = ? AND run != ? "
        "AND (state = 'pending' OR json_extract(decision, '$.decision') = 'approve') "
        "GROUP BY run LIMIT ?",
        (twin_key, but_run, most),
    )
    return [(run_id, bool(is_approved)) for run_id, is_approved in rows]
