"""Whether the store is whole and can be written."""

import sqlite3

from anyruntime.model.errors import UsageError
from anyruntime.places import Places
from anyruntime.store.database import Store


def check(places: Places) -> int:
    """The number of runs in a sound store. Raises UsageError for any other."""
    try:
        with Store(places) as store:
            with store.transaction():
                runs: int = store.execute("SELECT count(*) FROM runs").fetchone()[0]
            (verdict,) = store.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        raise UsageError(
            f"{places.store} cannot be written ({error}). End the process that holds its lock, "
            "or check the disk and the file's owner."
        ) from error
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise UsageError(
            f"{places.store} is damaged ({' '.join(verdict.split())}). Restore a copy, or save "
            "what `trace export` can still read and move it aside."
        )
    return runs
