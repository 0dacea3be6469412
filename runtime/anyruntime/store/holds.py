"""Holds: calls that wait in the store for a person. The first decision wins.

A hold is `pending`, then `decided`, then `closed` once its run has acted on the decision.
"""

import secrets
import time
from typing import Any

import msgspec

from anyruntime.model.errors import UsageError
from anyruntime.model.holds import PROMPTS, Decision, Hold, Question
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.database import Store


def place(
    store: Store, run_id: str, position: str, question: Question, duplicate_key: str | None = None
) -> Hold:
    hold_id = f"hold_{secrets.token_hex(5)}"
    hold = Hold(hold_id, run_id, position, time.time(), question, duplicate_key=duplicate_key)
    store.execute(
        "INSERT INTO holds VALUES (?, ?, ?, 'pending', ?, NULL, ?, ?)",
        (hold.id, run_id, position, hold.created_at, dumps(question), duplicate_key),
    )
    return hold


def _select(store: Store, where: str, *parameters: Any) -> list[Hold]:
    rows = store.execute(
        "SELECT id, run, position, created_at, question, decision, duplicate_key FROM holds "
        f"WHERE {where} ORDER BY rowid",
        parameters,
    )
    return [
        Hold(
            hold_id,
            run_id,
            position,
            created_at,
            msgspec.json.decode(question, type=Question),
            answer and msgspec.json.decode(answer, type=Decision),
            duplicate_key,
        )
        for hold_id, run_id, position, created_at, question, answer, duplicate_key in rows
    ]


def pending(store: Store, run_id: str | None = None) -> list[Hold]:
    if run_id is None:
        return _select(store, "state = 'pending'")
    return _select(store, "state = 'pending' AND run = ?", run_id)


def pending_runs(store: Store) -> dict[str, str]:
    """The run of each pending hold, by hold id: cheap enough to poll."""
    return dict(store.execute("SELECT id, run FROM holds WHERE state = 'pending' ORDER BY rowid"))


_APPROVED = "state = 'decided' AND json_extract(decision, '$.decision') = 'approve'"


def approved(store: Store, run_id: str | None = None) -> list[Hold]:
    """Approved, and not yet acted on: sending one closes it."""
    found = _select(store, f"{_APPROVED} AND run = coalesce(?, run)", run_id)
    return [hold for hold in found if hold.question.reason not in PROMPTS]


def approved_ids(store: Store) -> list[str]:
    """Cheap enough to poll."""
    return [hold_id for (hold_id,) in store.execute(f"SELECT id FROM holds WHERE {_APPROVED}")]


def unclosed(store: Store, run_id: str) -> list[Hold]:
    return _select(store, "state IN ('pending', 'decided') AND run = ?", run_id)


def find_pending(store: Store, reference: str) -> Hold:
    """By id or unique prefix, with or without `hold_`."""
    prefix = reference if reference.startswith("hold_") else f"hold_{reference}"
    within = ("id >= ? AND id < ?", prefix, prefix + "\x7f")
    found = _select(store, f"state = 'pending' AND {within[0]}", *within[1:]) if reference else []
    if len(found) > 1:
        raise UsageError(f"{reference} begins {len(found)} holds; give more of the id.")
    if found:
        return found[0]
    if reference and store.execute(f"SELECT 1 FROM holds WHERE {within[0]}", within[1:]).fetchone():
        raise _too_late(reference)
    raise UsageError(f"no hold is called {reference}. `anyconsole pending` lists them.")


def decide(store: Store, hold_id: str, answer: Decision) -> bool:
    """False when someone else was first."""
    changed = store.execute(
        "UPDATE holds SET state = 'decided', decision = ? WHERE id = ? AND state = 'pending'",
        (dumps(answer), hold_id),
    )
    return changed.rowcount == 1


def decide_first(store: Store, hold_id: str, answer: Decision) -> None:
    if not decide(store, hold_id, answer):
        raise _too_late(hold_id)


def _too_late(reference: str) -> UsageError:
    return UsageError(f"{reference} was already decided or withdrawn; nothing was changed.")


def answer_to(store: Store, hold_id: str) -> Decision | None:
    row = store.execute("SELECT decision FROM holds WHERE id = ?", (hold_id,)).fetchone()
    return msgspec.json.decode(row[0], type=Decision) if row and row[0] else None


_CLOSE = (
    "UPDATE holds SET state = 'closed', question = NULL, decision = NULL, duplicate_key = NULL "
    "WHERE "
)


def close(store: Store, hold_id: str) -> None:
    """The record keeps the payload and the decision; the id stays to answer latecomers."""
    store.execute(_CLOSE + "id = ?", (hold_id,))


def close_all(store: Store, run_id: str) -> None:
    store.execute(_CLOSE + "state IN ('pending', 'decided') AND run = ?", (run_id,))


def run_rules(store: Store, run_id: str) -> list[Object]:
    """The patterns that were allowed at this run's holds."""
    rows = store.execute("SELECT rule FROM run_rules WHERE run = ?", (run_id,))
    return [loads(text) for (text,) in rows]


def add_run_rule(store: Store, run_id: str, rule: object) -> None:
    store.execute("INSERT INTO run_rules VALUES (?, ?)", (run_id, dumps(rule)))


def holders(store: Store, duplicate_key: str, but_run: str, most: int) -> list[tuple[str, bool]]:
    """Each other run that holds this very write, and whether it is approved there."""
    rows = store.execute(
        "SELECT run, max(state = 'decided') FROM holds INDEXED BY duplicate_holds "
        "WHERE duplicate_key = ? AND run != ? "
        "AND (state = 'pending' OR json_extract(decision, '$.decision') = 'approve') "
        "GROUP BY run LIMIT ?",
        (duplicate_key, but_run, most),
    )
    return [(run_id, bool(is_approved)) for run_id, is_approved in rows]


def keep_edit(store: Store, run_no: int, position: str, edit: Object) -> None:
    """Keep an edit as it was typed. Its record masks a secret that its redirects still need."""
    store.execute("INSERT OR REPLACE INTO edits VALUES (?, ?, ?)", (run_no, position, dumps(edit)))


def kept_edit(store: Store, run_no: int, position: str) -> Object | None:
    query = "SELECT edit FROM edits WHERE run = ? AND position = ?"
    row = store.execute(query, (run_no, position)).fetchone()
    return loads(row[0]) if row else None


def forget_edits(store: Store, run_no: int) -> None:
    store.execute("DELETE FROM edits WHERE run = ?", (run_no,))
