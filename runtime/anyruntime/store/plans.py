"""The steps of each plan, and the runs that apply them. A step is spent once, by one call."""

from typing import NamedTuple

import msgspec

from anyruntime.model.plans import Footprint, PlanApproval, QueueState, Step, StepEdit, Terms
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.database import Store


class Spending(NamedTuple):
    """The call that used up a step."""

    run: str
    position: str


def add_step(store: Store, run_no: int, step: Step, terms: Terms, payload: Object | None) -> None:
    """A queued step has its `payload` as it will be sent, with stand-ins and no secret."""
    state = "left out" if step.files.is_doubtful else step.state
    store.execute(
        "INSERT INTO plan_steps (run, seq, terms, step, payload, state) VALUES (?, ?, ?, ?, ?, ?)",
        (run_no, step.seq, dumps(terms), dumps(step), payload and dumps(payload), state),
    )


def has_steps(store: Store, run_no: int) -> bool:
    return bool(store.execute("SELECT 1 FROM plan_steps WHERE run = ?", (run_no,)).fetchone())


def steps(store: Store, run_no: int, *, unspent: bool = False) -> list[Step]:
    where = "run = ? AND spent_by IS NULL" if unspent else "run = ?"
    query = f"SELECT step, spent_by, state, edit FROM plan_steps WHERE {where} ORDER BY seq"
    return [_step_from(*row) for row in store.execute(query, (run_no,))]


def _step_from(text: str, spent_by: str | None, state: QueueState | None, edit: str | None) -> Step:
    step = msgspec.json.decode(text, type=Step)
    return msgspec.structs.replace(
        step,
        spent_by=spent_by,
        state=step.state and state,
        is_left_out=state == "left out",
        edit=msgspec.json.decode(edit, type=StepEdit) if edit else None,
    )


def count_steps(store: Store, run_no: int) -> int:
    query = "SELECT count(*) FROM plan_steps WHERE run = ?"
    return int(store.execute(query, (run_no,)).fetchone()[0])


def count_sent(store: Store, run_no: int) -> int:
    query = "SELECT count(*) FROM plan_steps WHERE run = ? AND state = 'sent'"
    return int(store.execute(query, (run_no,)).fetchone()[0])


def keep_edit(store: Store, run_no: int, seq: int, edit: StepEdit | None) -> None:
    query = "UPDATE plan_steps SET edit = ? WHERE run = ? AND seq = ?"
    store.execute(query, (edit and dumps(edit), run_no, seq))


def payload(store: Store, run_no: int, seq: int) -> Object:
    query = "SELECT payload FROM plan_steps WHERE run = ? AND seq = ?"
    found: Object = loads(store.execute(query, (run_no, seq)).fetchone()[0])
    return found


def set_state(store: Store, run_no: int, seq: int, state: QueueState | None) -> None:
    """A dry run's step has no state, unless it is left out."""
    query = "UPDATE plan_steps SET state = ? WHERE run = ? AND seq = ? AND state IS NOT 'sent'"
    store.execute(query, (state, run_no, seq))


def note_choices(store: Store, run_no: int, approval: PlanApproval) -> None:
    """Remember which steps of a queue were left out, so that no later apply sends them unasked."""
    store.execute(
        "UPDATE plan_steps SET state = iif(seq IN (SELECT value FROM json_each(?)), "
        "'left out', 'waiting') WHERE run = ? AND seq <= ? AND state != 'sent'",
        (dumps(approval.left_out), run_no, approval.last_seq),
    )


def waiting(store: Store) -> dict[int, int]:
    """By run, how many of its queued writes wait. It is cheap enough to poll."""
    query = "SELECT run, count(*) FROM plan_steps WHERE state = 'waiting' GROUP BY run"
    return dict(store.execute(query))


def queuers(store: Store, duplicate_key: str, but_runs: tuple[str, str]) -> list[str]:
    """The other runs in whose queue that write waits. An apply counts as the run that it sends."""
    query = (
        "SELECT DISTINCT id FROM plan_steps CROSS JOIN runs ON no = run "
        "WHERE state = 'waiting' AND json_extract(terms, '$.duplicate_key') = ?1 "
        "AND id NOT IN (?2, ?3) "
        "AND NOT EXISTS (SELECT 1 FROM plan_applies WHERE run = no AND applied_by = ?2)"
    )
    return [run_id for (run_id,) in store.execute(query, (duplicate_key, *but_runs))]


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
