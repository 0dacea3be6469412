"""Files that exist only in the cage, laid over those on disk."""

import posixpath
from dataclasses import dataclass, replace

from anyruntime.guest.blobs import Blob


@dataclass(frozen=True)
class Entry:
    """What is at a path. With no `kind`, nothing is."""

    kind: str | None = None
    size: int = 0
    mode: int = 0o644
    mtime: float | None = None
    path: str | None = None
    """With every link resolved."""
    target: str | None = None
    writable: bool = True
    content: bytes | Blob = b""


NOTHING = Entry()
FOLDER = Entry("dir", mode=0o755)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Memory:
    """Maps a path to its entry, or to the path on disk that was moved or copied there."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry | str] = {}

    def find(self, path: str) -> Entry | str:
        """The entry, or else where on disk to look."""
        above = path
        while self._entries and above != "/":
            if (found := self._entries.get(above)) is not None:
                if isinstance(found, str):
                    return found + path[len(above) :]
                return found if above == path else NOTHING
            above = posixpath.dirname(above)
        return path

    def put(self, path: str, entry: Entry | str) -> None:
        self.forget(path)
        self._entries[path] = entry

    def amend(self, path: str, mode: int | None, mtime: float | None) -> None:
        if isinstance(entry := self._entries.get(path), Entry):
            mode = entry.mode if mode is None else mode
            self._entries[path] = replace(entry, mode=mode, mtime=mtime or entry.mtime)

    def forget(self, path: str) -> None:
        known = self._entries.get(path)
        is_file = isinstance(known, Entry) and known.kind == "file"
        for gone in [path] if is_file else self.within(path):
            del self._entries[gone]

    def move(self, path: str, to: str) -> None:
        moved = {path: self.find(path), **self.within(path)}
        self.put(path, NOTHING)
        self.forget(to)
        self._entries.update({to + old[len(path) :]: entry for old, entry in moved.items()})

    def within(self, folder: str) -> dict[str, Entry | str]:
        inside = folder.rstrip("/") + "/"
        return {p: e for p, e in self._entries.items() if p == folder or p.startswith(inside)}

    def names_in(self, folder: str) -> list[str]:
        parts = (posixpath.split(path) for path in self.within(folder) if path != folder)
        return [name for parent, name in parts if parent == folder]
