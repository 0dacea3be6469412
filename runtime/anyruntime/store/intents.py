"""Writes about to be sent. An intent that no record has closed means: outcome unknown."""

from typing import Any

import msgspec

from anyruntime.model.values import Object, dumps
from anyruntime.store.database import Store


class Intent(msgspec.Struct, frozen=True):
    effect: str
    action: str
    input: Any
    """The program's payload, masked and cut down to a brief."""
    signature: str
    approval: Object | None
    edited: Object | None
    """What was sent in its place, as the person typed it, so that it can be sent again."""


def declare(store: Store, run_no: int, position: str, intent: Intent) -> None:
    store.execute(
        "INSERT OR REPLACE INTO intents VALUES (?, ?, ?)", (run_no, position, dumps(intent))
    )


def settle(store: Store, run_no: int, position: str) -> None:
    store.execute("DELETE FROM intents WHERE run = ? AND position = ?", (run_no, position))


def open_intents(store: Store, run_no: int) -> dict[str, Intent]:
    rows = store.execute("SELECT position, intent FROM intents WHERE run = ?", (run_no,))
    return {position: msgspec.json.decode(text, type=Intent) for position, text in rows}
