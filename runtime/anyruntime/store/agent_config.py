"""Agent config: what programs keep between runs, and what a person sets for them."""

import re
from itertools import count

from anyruntime.model.values import dumps, loads
from anyruntime.store.database import Store

SECRET_NAMESPACES = ("llm.key.", "connector.key.", "connector.oauth.", "mcp.key.", "local.key.")
NOTE_KEY = re.compile(r"memory\.note\.[0-9]{1,9}")
DEFAULTS: dict[str, object] = {
    f"llm.tier.{tier}": {
        "provider": "anthropic",
        "model": model,
        "base_url": "https://api.anthropic.com",
        "api_key_ref": "llm.key.anthropic",
    }
    for tier, model in (
        ("classify", "claude-haiku-5-5"),
        ("codegen", "claude-sonnet-5-5"),
        ("vision", "claude-sonnet-5-5"),
    )
}


def get(store: Store, key: str) -> object:
    """Raises KeyError, since None is a value like any other."""
    row = store.execute("SELECT value FROM agent_config WHERE key = ?", (key,)).fetchone()
    return DEFAULTS[key] if row is None else loads(row[0])


def stored(store: Store) -> dict[str, object]:
    """Without defaults, and without the nulls that forgotten notes leave."""
    rows = store.execute("SELECT key, value FROM agent_config").fetchall()
    return {key: loads(text) for key, text in rows if text != "null" or not NOTE_KEY.fullmatch(key)}


def remove(store: Store, key: str) -> None:
    if NOTE_KEY.fullmatch(key):
        # Notes are read until a number is unset, so a gap would hide all those after it.
        put(store, key, None)
    else:
        store.execute("DELETE FROM agent_config WHERE key = ?", (key,))


def put(store: Store, key: str, value: object) -> None:
    store.execute("INSERT OR REPLACE INTO agent_config VALUES (?, ?)", (key, dumps(value)))


def put_numbered(store: Store, first_key: str, value: object) -> str:
    """Under the first key from `stem.N` on that holds nothing else, so doing it twice is safe."""
    stem, _, first = first_key.rpartition(".")
    taken = "SELECT 1 FROM agent_config WHERE key = ? AND value NOT IN ('null', ?)"
    with store.transaction():
        keys = (f"{stem}.{number}" for number in count(int(first)))
        key = next(it for it in keys if not store.execute(taken, (it, dumps(value))).fetchone())
        put(store, key, value)
    return key
