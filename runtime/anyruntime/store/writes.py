"""Every real write of every run, by time. A page costs the same anywhere in the list."""

import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from anyruntime.model.holds import PROMPTS, Hold, Intent
from anyruntime.model.record import Approval
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import title_of, title_of_intent, title_of_record
from anyruntime.model.writes import Standing, Write, complaint_of
from anyruntime.store import file_history, holds, ledger, runs
from anyruntime.store.database import Store
from anyruntime.store.records import END, Records

_COLUMNS = (
    "at, run, seq, id, program, action, outcome, position, intent, status, "
    "json_extract(options, '$.demo')"
)
_HOLDING = f"""{ledger.MADE_HERE}
    AND id IN (SELECT run FROM holds WHERE state IN ('pending', 'decided'))"""
_DECIDED: dict[str, tuple[Standing, Any]] = {
    "approve": ("approved", "allow"),
    "deny": ("refused", "deny"),
    "done": ("assumed", "done"),
}


class WriteFilter(NamedTuple):
    """Which writes to list."""

    since: float | None = None
    run: RunSummary | None = None
    action: str | None = None
    """A glob."""


def page(
    store: Store,
    wanted: WriteFilter,
    beyond: tuple[float, int, int] | None,
    count: int,
    *,
    older: bool = True,
) -> list[Write]:
    """The nearest writes past the place `beyond`, nearest first."""
    found = _in_the_ledger(store, wanted, beyond, count, older)
    for write in (*_open(store), *_held(store)):
        is_beyond = beyond is None or (write.place < beyond if older else write.place > beyond)
        if is_beyond and _passes(write, wanted):
            found.append(write)
    return sorted(found, key=lambda write: write.place, reverse=older)[:count]


def _passes(write: Write, wanted: WriteFilter) -> bool:
    return (
        write.at >= (wanted.since or 0)
        and (wanted.run is None or write.run == wanted.run.id)
        and fnmatchcase(write.action, wanted.action or "*")
    )


def _in_the_ledger(
    store: Store,
    wanted: WriteFilter,
    beyond: tuple[float, int, int] | None,
    count: int,
    older: bool,
) -> list[Write]:
    conditions: dict[str, Any] = {
        f"(at, run, seq) {'<' if older else '>'} (?, ?, ?)": beyond,
        "at BETWEEN ? AND ?": _period(store, wanted, beyond[0] if beyond else None, older),
        "+run = ?": wanted.run and (wanted.run.no,),
        "action GLOB ?": wanted.action and (wanted.action.replace("[!", "[^"),),
    }
    given = {sql: values for sql, values in conditions.items() if values}
    way = "DESC" if older else "ASC"
    rows = store.execute(
        f"SELECT {_COLUMNS} FROM ledger INDEXED BY ledger_by_time CROSS JOIN runs ON no = run "
        f"WHERE {' AND '.join(('is_real', 'intent IS NULL', *given))} "
        f"ORDER BY at {way}, run {way}, seq {way} LIMIT ?",
        (*(value for values in given.values() for value in values), count),
    ).fetchall()
    return [write for row in rows if (write := _write(store, row))]


def _period(
    store: Store, wanted: WriteFilter, beyond: float | None, older: bool
) -> tuple[float, float]:
    """All the bounds on time as one range, since SQLite seeks by only one."""
    first, last = -math.inf, math.inf
    if wanted.run:
        query = "SELECT min(at), max(at) FROM ledger WHERE run = ?"
        first, last = (at or 0 for at in store.execute(query, (wanted.run.no,)).fetchone())
    if beyond is not None:
        first, last = (first, min(last, beyond)) if older else (max(first, beyond), last)
    return max(first, wanted.since or first), last


def _write(store: Store, row: tuple[Any, ...]) -> Write | None:
    """None if its run is being pruned."""
    place = row[:3]
    run_id, program, action, outcome, position, declared, status, is_demo = row[3:]
    seq = None if declared else place[2]
    files = None
    if declared:
        intent = msgspec.json.decode(declared, type=Intent)
        title, approval, complaint = title_of_intent(intent), intent.approval, None
        if status == "running" and position not in _held_positions(store, run_id):
            outcome = "approved"
    elif record := Records(store, place[1]).row(place[2]):
        title, approval, complaint = title_of_record(record), record.approval, complaint_of(record)
        if record.meta.files is not None:
            files = file_history.files_of(store, place[1], record.seq)
    else:
        return None
    about = (place, run_id, program, seq, action, title.text)
    return Write(*about, outcome, approval, complaint, bool(is_demo), files)


def _held_positions(store: Store, run_id: str) -> set[str]:
    return {hold.position for hold in holds.unclosed(store, run_id)}


def _open(store: Store) -> Iterator[Write]:
    """The writes that are on their way, or were cut off."""
    rows = store.execute(f"SELECT {_COLUMNS} FROM {ledger.OPEN_ROWS} AND is_real").fetchall()
    return (write for row in rows if (write := _write(store, row)))


def _held(store: Store) -> Iterator[Write]:
    """The writes that wait at a hold, and so are not in the ledger yet."""
    for run in runs.select_runs(store, _HOLDING):
        options, cut_off = runs.options_of(store, run), ledger.open_intents(store, run.no)
        for number, hold in enumerate(holds.unclosed(store, run.id)):
            facts = hold.question.facts
            is_write = facts.mutates and not facts.housekeeping
            if is_write and hold.question.reason not in PROMPTS and hold.position not in cut_off:
                yield Write(
                    (hold.created_at, run.no, END + number),
                    *(run.id, run.program, None, facts.action),
                    title_of(facts, hold.question.input).text,
                    *_standing(hold),
                    is_demo=bool(options and options.demo),
                )


def _standing(hold: Hold) -> tuple[Standing, Approval | None]:
    if (answer := hold.answer) is None:
        return "pending", None
    outcome, decision = _DECIDED[answer.decision]
    if answer.rule:
        return outcome, Approval(decision, "rule", answer.rule)
    who: dict[str, Any] = {"via": answer.via, "who": answer.who, "at": round(answer.at, 3)}
    return outcome, Approval(decision, "user", None, answer.reason, answer.edited, **who)
