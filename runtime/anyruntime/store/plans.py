"""The steps of each dry run, and the runs that apply them. A step is spent once, by one call."""

from typing import NamedTuple

import msgspec

from anyruntime.model.plans import Footprint, Step, Terms
from anyruntime.model.values import dumps, loads
from anyruntime.store.database import Store


class Spending(NamedTuple):
    """The call that used up a step."""

    run: str
    position: str


def add_step(store: Store, run_no: int, step: Step, terms: Terms) -> None:
    store.execute(
        "INSERT INTO plan_steps (run, seq, terms, step) VALUES (?, ?, ?, ?)",
        (run_no, step.seq, dumps(terms), dumps(step)),
    )


def has_steps(store: Store, run_no: int) -> bool:
    return bool(store.execute("SELECT 1 FROM plan_steps WHERE run = ?", (run_no,)).fetchone())


def steps(store: Store, run_no: int, *, unspent: bool = False) -> list[Step]:
    where = "run = ? AND spent_by IS NULL" if unspent else "run = ?"
    query = f"SELECT step, spent_by FROM plan_steps WHERE {where} ORDER BY seq"
    return [
        msgspec.structs.replace(msgspec.json.decode(step, type=Step), spent_by=spent_by)
        for step, spent_by in store.execute(query, (run_no,))
    ]


def terms(store: Store, run_no: int) -> dict[int, Terms]:
    rows = store.execute("SELECT seq, terms FROM plan_steps WHERE run = ? ORDER BY seq", (run_no,))
    return {seq: msgspec.json.decode(text, type=Terms) for seq, text in rows}


def spending(store: Store, run_no: int, seq: int) -> Spending | None:
    query = "SELECT spent_by, position FROM plan_steps WHERE run = ? AND seq = ?"
    found = Spending(*store.execute(query, (run_no, seq)).fetchone())
    return found if found.run else None


def spend(store: Store, run_no: int, seq: int, by: Spending) -> bool:
    """False when another call was first."""
    changed = store.execute(
        "UPDATE plan_steps SET spent_by = ?3, position = ?4 WHERE run = ?1 AND seq = ?2 "
        "AND (spent_by IS NULL OR (spent_by = ?3 AND position = ?4))",
        (run_no, seq, *by),
    )
    return changed.rowcount == 1


def keep_aftermath(store: Store, run_no: int, seq: int, footprint: Footprint) -> None:
    query = "UPDATE plan_steps SET aftermath = ? WHERE run = ? AND seq = ?"
    store.execute(query, (dumps(footprint), run_no, seq))


def aftermath(store: Store, run_no: int) -> Footprint:
    """How the steps that were sent left the files of later ones."""
    query = "SELECT aftermath FROM plan_steps WHERE run = ? AND aftermath NOT NULL ORDER BY seq"
    rows = store.execute(query, (run_no,))
    return {path: mark for (text,) in rows for path, mark in loads(text).items()}


def add_apply(store: Store, run_no: int, applied_by: str) -> None:
    store.execute("INSERT OR IGNORE INTO plan_applies VALUES (?, ?)", (run_no, applied_by))


def applies(store: Store, run_no: int) -> list[str]:
    query = "SELECT applied_by FROM plan_applies WHERE run = ? ORDER BY rowid"
    return [run_id for (run_id,) in store.execute(query, (run_no,))]
