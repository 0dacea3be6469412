"""Every real write of every run, by time. A page costs the same anywhere in the list."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from anyruntime.model.holds import PROMPTS, Hold
from anyruntime.model.record import Approval, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import title_of, title_of_intent, title_of_record
from anyruntime.model.writes import Standing, Write
from anyruntime.store import holds, intents, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records

_UNSETTLED = """origin IN ('live', 'fork') AND NOT coalesce(json_extract(options, '$.dry_run'), 0)
    AND no IN (SELECT run FROM intents UNION
        SELECT no FROM holds JOIN runs ON runs.id = run WHERE state IN ('pending', 'decided'))"""
_AFTER_EVERY_SEQ = 2**62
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
    found = _recorded(store, wanted, beyond, count, older)
    for write in _unsettled(store):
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


def _recorded(
    store: Store,
    wanted: WriteFilter,
    beyond: tuple[float, int, int] | None,
    count: int,
    older: bool,
) -> list[Write]:
    conditions: dict[str, Any] = {
        f"(at, run, seq) {'<' if older else '>'} (?, ?, ?)": beyond,
        "at >= ?": wanted.since and (wanted.since,),
        "run = ?": wanted.run and (wanted.run.no,),
        "action GLOB ?": wanted.action and (wanted.action.replace("[!", "[^"),),
    }
    given = {sql: values for sql, values in conditions.items() if values}
    way = "DESC" if older else "ASC"
    rows = store.execute(
        "SELECT at, run, seq, action, id, program, json_extract(options, '$.demo') "
        "FROM real_writes CROSS JOIN runs ON no = run "
        f"WHERE {' AND '.join(given) or 1} ORDER BY at {way}, run {way}, seq {way} LIMIT ?",
        (*(value for values in given.values() for value in values), count),
    ).fetchall()
    return [
        Write(
            (at, run_no, seq),
            *(run_id, program, seq, action),
            *(title_of_record(record).text, record.outcome or "unknown", record.approval),
            _complaint(record),
            bool(is_demo),
        )
        for at, run_no, seq, action, run_id, program, is_demo in rows
        if (record := Records(store, run_no).row(seq))
    ]


def _complaint(record: Record) -> str | None:
    """Why it did not succeed, in the service's words or else by its status."""
    if record.meta.complaint or record.outcome not in ("failed", "unknown"):
        return record.meta.complaint
    match record.brief_output:
        case {"status": int(status)}:
            return f"{status} redirected" if 300 <= status < 400 else str(status)
    return None


def _unsettled(store: Store) -> Iterator[Write]:
    """Those that wait, those on their way, and those that were cut off."""
    for run in runs.select_runs(store, _UNSETTLED):
        waiting = {hold.position: hold for hold in holds.unclosed(store, run.id)}
        options = runs.options_of(store, run)
        write = partial(Write, is_demo=bool(options and options.demo))
        seq = _AFTER_EVERY_SEQ
        for position, intent in intents.open_intents(store, run.no).items():
            is_asked_about = waiting.pop(position, None) is not None
            place = (intent.at or run.started_at + run.duration_ms / 1000, run.no, seq := seq + 1)
            outcome: Standing = "approved" if run.is_live and not is_asked_about else "unknown"
            title = title_of_intent(intent).text
            yield write(
                place, run.id, run.program, None, intent.action, title, outcome, intent.approval
            )
        for hold in waiting.values():
            facts = hold.question.facts
            if facts.mutates and not facts.housekeeping and hold.question.reason not in PROMPTS:
                place = (hold.created_at, run.no, seq := seq + 1)
                title = title_of(facts, hold.question.input).text
                yield write(place, run.id, run.program, None, facts.action, title, *_standing(hold))


def _standing(hold: Hold) -> tuple[Standing, Approval | None]:
    if (answer := hold.answer) is None:
        return "pending", None
    outcome, decision = _DECIDED[answer.decision]
    if answer.rule:
        return outcome, Approval(decision, "rule", answer.rule)
    who: dict[str, Any] = {"via": answer.via, "who": answer.who, "at": round(answer.at, 3)}
    return outcome, Approval(decision, "user", None, answer.reason, answer.edited, **who)
