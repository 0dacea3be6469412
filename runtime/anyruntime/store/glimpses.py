"""The one glimpse that a live run may have."""

from anyruntime.model.glimpses import Glimpse
from anyruntime.store.database import Store

_LAST_SEQ = "SELECT coalesce(max(seq), 0) FROM records WHERE run = ?1"


def last_seq(store: Store, run_no: int) -> int:
    seq: int = store.execute(_LAST_SEQ, (run_no,)).fetchone()[0]
    return seq


def put(store: Store, run_no: int, glimpse: Glimpse | None) -> None:
    if glimpse:
        store.execute("REPLACE INTO glimpses VALUES (?, ?, ?, ?)", (run_no, *glimpse))
    else:
        store.execute("DELETE FROM glimpses WHERE run = ?", (run_no,))


def current(store: Store, run_no: int) -> Glimpse | None:
    row = store.execute(
        "SELECT kind, text, after FROM glimpses JOIN runs ON no = run "
        f"WHERE run = ?1 AND status = 'running' AND after = ({_LAST_SEQ})",
        (run_no,),
    ).fetchone()
    return Glimpse._make(row) if row else None
