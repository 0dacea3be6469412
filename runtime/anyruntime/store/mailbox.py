"""Mail from a person to a run."""

from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.database import Store


def post(store: Store, run_no: int, item: Object) -> None:
    store.execute("INSERT INTO mail (run, item) VALUES (?, ?)", (run_no, dumps(item)))


def unread(store: Store, run_no: int) -> dict[int, Object]:
    rows = store.execute("SELECT id, item FROM mail WHERE run = ? ORDER BY id", (run_no,))
    return {mail_id: loads(item) for mail_id, item in rows}


def consume(store: Store, run_no: int, up_to: int) -> None:
    store.execute("DELETE FROM mail WHERE run = ? AND id <= ?", (run_no, up_to))
