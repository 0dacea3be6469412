"""The file of the search index, beside the store. It can always be made again."""

from pathlib import Path

from anyruntime.places import Places
from anyruntime.posix.locks import FileLock


def path(places: Places) -> Path:
    return places.data / "search.db"


def lock(places: Places) -> FileLock:
    return FileLock(places.locks / "search")


def remove(places: Places) -> None:
    """The caller holds the lock."""
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path(places)}{suffix}").unlink(missing_ok=True)


def forget(places: Places) -> None:
    """Drop the index, and with it every copy of the text of runs that are gone."""
    with lock(places):
        remove(places)
