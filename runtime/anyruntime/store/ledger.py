"""The ledger: one row for each write, made by its intent and completed by its record.

A write that is never sent has no intent, and its record makes the row. Until its record gives it a
seq, a row is an open intent: it stands after the run's others, and its outcome is unknown. Counts,
receipts, repeats and undo all read this table.
"""

import time
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.holds import Intent
from anyruntime.model.plans import QueueState
from anyruntime.model.record import REFUSALS, Outcome, Record
from anyruntime.model.values import dumps
from anyruntime.model.writes import Route, route_of, was_sent
from anyruntime.store.database import Store
from anyruntime.store.records import END, Records

MADE_HERE = "origin IN ('live', 'fork') AND NOT coalesce(json_extract(options, '$.dry_run'), 0)"
"""Of a row of `runs`: it is no dry run, replay or import."""
HAS_OPEN_INTENT = f"EXISTS (SELECT 1 FROM ledger WHERE run = runs.no AND seq >= {END})"
"""Of a row of `runs`."""
OPEN_ROWS = f"""(
    SELECT no AS run FROM runs WHERE status = 'running'
    UNION SELECT no FROM runs WHERE open_intents > 0
) CROSS JOIN ledger USING (run) CROSS JOIN runs ON no = run WHERE seq >= {END}"""
"""The open intents of every run, joined to their runs. No index has them, so their runs do."""
SENT = "(SELECT count(*) FROM ledger WHERE run = runs.no AND is_sent)"
"""Of a row of `runs`: how many of its writes went out, or may have."""

_OPEN_AT = f"run = ? AND seq >= {END} AND position = ?"
# A sandboxed command has an intent for as long as it runs, in case it changes a file.
_IS_THE_COMMAND = """(position IS '0'
    AND (SELECT json_extract(options, '$.driver') FROM runs WHERE no = run) IS 'sandbox')"""
_TOOK_EFFECT = ("changed", "unknown", "assumed")


class Ledger:
    """Writes one run's rows. Each method joins the caller's transaction."""

    def __init__(self, store: Store, run_no: int) -> None:
        self._store, self._run_no = store, run_no
        query = f"SELECT 1 FROM runs WHERE no = ? AND {MADE_HERE}"
        self._is_made_here = store.execute(query, (run_no,)).fetchone() is not None

    def declare(
        self, position: str, intent: Intent, duplicate_key: str | None, *, again: bool
    ) -> None:
        """Open the row of a write that is about to be sent. Sending it `again` replaces its row."""
        if again:
            self.withdraw(position)
        query = "SELECT max(seq) FROM ledger WHERE run = ?"
        (last,) = self._store.execute(query, (self._run_no,)).fetchone()
        self._insert(
            seq=max(END, (last or 0) + 1),
            is_real=self._is_made_here,
            at=intent.at or time.time(),
            action=intent.action,
            outcome="unknown",
            route="live",
            is_sent=True,
            duplicate_key=duplicate_key,
            position=position,
            intent=dumps(intent),
        )

    def withdraw(self, position: str) -> None:
        """Delete an open intent that is known to have changed nothing."""
        self._store.execute(f"DELETE FROM ledger WHERE {_OPEN_AT}", (self._run_no, position))

    def complete(self, position: str, record: Record) -> None:
        """Close the intent at `position` with its record."""
        if record.outcome is None:
            # It turned out to be no write, as a command that changed nothing does.
            self.withdraw(position)
            return
        self._store.execute(
            "UPDATE ledger SET seq = ?, title_kind = ?, outcome = ?, route = ?, is_sent = ?, "
            f"position = NULL, intent = NULL WHERE {_OPEN_AT}",
            (
                *(record.seq, record.meta.title_kind or record.name, record.outcome),
                *(route_of(record), was_sent(record, record.outcome), self._run_no, position),
            ),
        )

    def add(self, record: Record) -> None:
        """Make the row of a write that had no intent."""
        assert record.outcome is not None
        self._insert(
            is_real=self._is_made_here and route_of(record) == "live",
            at=time.time(),
            seq=record.seq,
            action=record.meta.action or record.name,
            title_kind=record.meta.title_kind or record.name,
            outcome=record.outcome,
            route=route_of(record),
            is_sent=was_sent(record, record.outcome),
        )

    def _insert(self, **columns: Any) -> None:
        self._store.execute(
            f"INSERT INTO ledger (run, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})",
            (self._run_no, *columns.values()),
        )


class LedgerEntry(NamedTuple):
    """What became of one recorded write."""

    seq: int
    outcome: Outcome
    route: Route
    is_sent: bool

    @property
    def may_have_changed(self) -> bool:
        """Whether this run's own sending took effect, or may have."""
        return self.is_sent and self.outcome in _TOOK_EFFECT


def entries(store: Store, run_no: int, after: int = 0, before: int = END) -> list[LedgerEntry]:
    """A run's recorded writes between two seqs, in order."""
    rows = store.execute(
        "SELECT seq, outcome, route, is_sent FROM ledger "
        "WHERE run = ? AND seq > ? AND seq < ? ORDER BY seq",
        (run_no, after, before),
    )
    return [LedgerEntry(seq, outcome, route, bool(sent)) for seq, outcome, route, sent in rows]


def entry(store: Store, run_no: int, seq: int) -> LedgerEntry | None:
    return next(iter(entries(store, run_no, seq - 1, seq + 1)), None)


def queue_state(store: Store, run_no: int, seq: int) -> QueueState | None:
    """What has become of a queued write. Its row stays `queued`: its own run never sent it."""
    query = "SELECT state FROM plan_steps WHERE run = ? AND seq = ?"
    state: QueueState | None = (store.execute(query, (run_no, seq)).fetchone() or (None,))[0]
    return state


def open_intents(store: Store, run_no: int) -> dict[str, Intent]:
    """By position, the writes that are being sent, or were when the run ended."""
    query = f"SELECT position, intent FROM ledger WHERE run = ? AND seq >= {END}"
    rows = store.execute(query, (run_no,))
    return {position: msgspec.json.decode(text, type=Intent) for position, text in rows}


def under_way(store: Store, run_no: int) -> list[Intent]:
    """The writes that a live run is sending now."""
    query = f"SELECT intent FROM ledger WHERE run = ? AND seq >= {END} AND NOT {_IS_THE_COMMAND}"
    return [msgspec.json.decode(text, type=Intent) for (text,) in store.execute(query, (run_no,))]


def count_sent(store: Store, run_no: int) -> int:
    """How many writes a live run has sent so far, or is sending."""
    query = f"SELECT count(*) FROM ledger WHERE run = ? AND is_sent AND NOT {_IS_THE_COMMAND}"
    return int(store.execute(query, (run_no,)).fetchone()[0])


def tally(store: Store, run_no: int) -> dict[str, int]:
    """The columns that a run's row takes from the ledger, once the run has stopped."""
    query = "SELECT count(*) FROM ledger WHERE run = ? AND is_sent"
    (sent,) = store.execute(query, (run_no,)).fetchone()
    return {"sent": sent, "open_intents": len(open_intents(store, run_no))}


class Sending(NamedTuple):
    """A write that took effect, or may have."""

    run: str
    seq: int | None
    """None while it has only an intent."""
    outcome: Outcome
    at: float


def sendings(store: Store, duplicate_key: str, but_run: str, most: int) -> list[Sending]:
    """The other runs that have sent this very write: one sending of each, the newest run first."""
    query = f"SELECT run, id, NULL, outcome, at FROM {OPEN_ROWS} AND duplicate_key = ?"
    by_run = {row[0]: Sending(*row[1:]) for row in store.execute(query, (duplicate_key,))}
    before = END
    # One seek for each run, however often it sent the write.
    for _ in range(most + 1):
        row = store.execute(
            "SELECT run, id, seq, outcome, at FROM ledger INDEXED BY ledger_duplicates "
            "CROSS JOIN runs ON no = run WHERE duplicate_key = ? AND run < ? AND intent IS NULL "
            f"AND outcome IN {_TOOK_EFFECT} ORDER BY run DESC LIMIT 1",
            (duplicate_key, before),
        ).fetchone()
        if row is None:
            break
        by_run[before := row[0]] = Sending(*row[1:])
    newest_first = (by_run[no] for no in sorted(by_run, reverse=True))
    return [each for each in newest_first if each.run != but_run][:most]


Section = Literal[Outcome, "not sent", "served", "files", "ran", "looked"]
"""A part of a run's receipt. The last three part the calls that the file history watched: those
that changed files, those that changed none, and those of them that can only have read."""


class SectionRecords(NamedTuple):
    """Some records of one section of a receipt, and how many it has in all."""

    total: int
    first: list[Record]
    alike: dict[str, int]
    """How many there are of each kind of title, where `first` is not all of them."""


# A receipt also lists the reads that were refused.
_RECEIPT = f"""(
    SELECT seq, title_kind, CASE route WHEN 'live' THEN coalesce((
            SELECT section FROM changed_files WHERE run = :run AND seq = ledger.seq
                AND (outcome = 'changed' OR section = 'looked')
        ), outcome) WHEN 'served' THEN route ELSE 'not sent' END AS section
    FROM ledger WHERE run = :run AND seq < {END} AND (route = 'live' OR outcome != 'refused')
    UNION ALL SELECT seq, name, 'refused' FROM records INDEXED BY errors
    WHERE run = :run AND is_error AND NOT is_write AND kind = 'effect'
        AND json_extract(envelope, '$.error.type') IN {tuple(sorted(REFUSALS))}
        AND NOT coalesce(json_extract(envelope, '$.meta.mocked'), 0)
)"""


class _Kind(NamedTuple):
    """The writes of one section whose titles are alike."""

    name: str
    total: int
    first_seq: int


def receipt(records: Records, limit: int) -> dict[Section, SectionRecords]:
    """At most `limit` records of each section that has any, except that `unknown` is whole."""
    kinds: dict[Section, list[_Kind]] = {}
    for section, *kind in records.store.execute(
        f"SELECT section, title_kind, count(*), min(seq) FROM {_RECEIPT} "
        "GROUP BY 1, 2 ORDER BY 3, 4",
        {"run": records.run_no},
    ).fetchall():
        kinds.setdefault(section, []).append(_Kind(*kind))
    return {section: _section(records, section, kinds[section], limit) for section in kinds}


def _section(records: Records, section: Section, kinds: list[_Kind], limit: int) -> SectionRecords:
    within = {"run": records.run_no, "section": section}

    def first(count: int, start: int, kind: str | None = None) -> Iterator[int]:
        rows = records.store.execute(
            f"SELECT seq FROM {_RECEIPT} WHERE section = :section AND seq >= :start "
            "AND title_kind = coalesce(:kind, title_kind) ORDER BY seq LIMIT :count",
            {**within, "start": start, "kind": kind, "count": count},
        )
        return (seq for (seq,) in rows)

    total = sum(kind.total for kind in kinds)
    if section == "served":
        return SectionRecords(total, [], {})
    if section == "unknown" or total <= limit:
        start = min(kind.first_seq for kind in kinds)
        return SectionRecords(total, records.numbered(list(first(total, start))), {})
    # The rarest kinds take their share first, so a hundred labels cannot crowd out one deletion.
    shown = kinds[:limit]
    seqs: list[int] = []
    for done, kind in enumerate(shown):
        share = min(kind.total, (limit - len(seqs)) // (len(shown) - done))
        seqs += first(share, kind.first_seq, kind.name)
    return SectionRecords(total, records.numbered(seqs), {each.name: each.total for each in shown})
