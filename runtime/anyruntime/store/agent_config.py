"""What programs keep between runs with `config.set`."""

from itertools import count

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


def put_numbered(store: Store, first_key: str, value: object) -> str:
    """Under the first key from `stem.N` on that holds nothing else, so doing it twice is safe."""
    stem, _, first = first_key.rpartition(".")
    taken = "SELECT 1 FROM agent_config WHERE key = ? AND value NOT IN ('null', ?)"
    with store.transaction():
        keys = (f"{stem}.{number}" for number in count(int(first)))
        key = next(it for it in keys if not store.execute(taken, (it, dumps(value))).fetchone())
        put(store, key, value)
    return key
