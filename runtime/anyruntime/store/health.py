"""Whether the store is whole and can be written."""

import sqlite3
import tempfile

from anyruntime.model.errors import UsageError
from anyruntime.places import Places, private_folder
from anyruntime.store import schema
from anyruntime.store.database import Store
from anyruntime.store.faults import explained


def check(places: Places) -> int:
    """The number of runs in a sound store. Raises UsageError for any other."""
    try:
        with Store(places) as store:
            with store.transaction():
                runs: int = store.execute("SELECT count(*) FROM runs").fetchone()[0]
                # Taking the lock proves nothing: a read-only store grants it too.
                store.execute(f"PRAGMA user_version = {schema.VERSION}")
            (verdict,) = store.execute("PRAGMA quick_check(1)").fetchone()
        for folder in (places.blobs, places.locks):
            tempfile.TemporaryFile(dir=private_folder(folder)).close()
    except (sqlite3.OperationalError, OSError) as error:
        raise explained(error, places.data) from error
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise UsageError(
            f"{places.store} is damaged ({' '.join(verdict.split())}). Restore a copy, or save "
            "what `trace export` can still read and move it aside."
        )
    return runs
