"""What programs keep between runs with `config.set`."""

from anyruntime.model.values import dumps, loads
from anyruntime.store.database import Store


def get(store: Store, key: str) -> object:
    """Raises KeyError, since None is a value like any other."""
    row = store.execute("SELECT value FROM agent_config WHERE key = ?", (key,)).fetchone()
    if row is None:
        raise KeyError(key)
    return loads(row[0])


def put(store: Store, key: str, value: object) -> None:
    store.execute("INSERT OR REPLACE INTO agent_config VALUES (?, ?)", (key, dumps(value)))
