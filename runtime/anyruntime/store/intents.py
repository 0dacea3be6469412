"""Writes about to be sent. An intent that no record has closed means: outcome unknown."""

import msgspec

from anyruntime.model.holds import Intent
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store.database import Store


def declare(store: Store, run_no: int, position: str, intent: Intent) -> None:
    store.execute(
        "INSERT OR REPLACE INTO intents VALUES (?, ?, ?)", (run_no, position, dumps(intent))
    )


def settle(store: Store, run_no: int, position: str) -> None:
    store.execute("DELETE FROM intents WHERE run = ? AND position = ?", (run_no, position))


def open_intents(store: Store, run_no: int) -> dict[str, Intent]:
    rows = store.execute("SELECT position, intent FROM intents WHERE run = ?", (run_no,))
    return {position: msgspec.json.decode(text, type=Intent) for position, text in rows}


def keep_edit(store: Store, run_no: int, position: str, edit: Object) -> None:
    """A record masks a secret that an edit typed, but the redirects that follow need it."""
    store.execute("INSERT OR REPLACE INTO edits VALUES (?, ?, ?)", (run_no, position, dumps(edit)))


def kept_edit(store: Store, run_no: int, position: str) -> Object | None:
    query = "SELECT edit FROM edits WHERE run = ? AND position = ?"
    row = store.execute(query, (run_no, position)).fetchone()
    return loads(row[0]) if row else None


def forget_edits(store: Store, run_no: int) -> None:
    store.execute("DELETE FROM edits WHERE run = ?", (run_no,))
