"""An open file: its bytes and its position. What is written stays here until it is closed."""

import gc
import io
import weakref
from typing import Any, NamedTuple

from anyruntime.guest.blobs import Blob, read_between
from anyruntime.guest.files import disk
from anyruntime.guest.files.errors import failure
from anyruntime.guest.files.memory import Entry
from anyruntime.guest.files.places import Place

READ_AHEAD_BYTES = 4 * 2**20


class Access(NamedTuple):
    """What a mode such as "r+", or the flags of os.open, ask for."""

    reads: bool = False
    writes: bool = False
    creates: bool = False
    is_exclusive: bool = False
    truncates: bool = False
    appends: bool = False
    mode: int = 0o666


class Reader:
    """A file that is open for reading alone. A large one stays on the host, and comes in parts."""

    access = Access(reads=True)

    def __init__(self, place: Place, content: bytes | Blob) -> None:
        self.place, self.position = place, 0
        self._source = content
        self._start, self._part = 0, content if isinstance(content, bytes) else b""

    @property
    def size(self) -> int:
        return len(self._source)

    def read(self, count: int) -> bytes:
        start, end = self.position, min(self.position + count, self.size)
        if start >= end:
            return b""
        is_at_hand = self._start <= start and end <= self._start + len(self._part)
        if isinstance(self._source, Blob) and not is_at_hand:
            ahead = min(max(end, start + READ_AHEAD_BYTES), self.size)
            self._start, self._part = start, read_between(self._source, start, ahead)
        self.position = end
        return self._part[start - self._start : end - self._start]

    def close(self) -> None:
        self._part = b""


class Writer:
    """A file that is open for writing."""

    def __init__(self, place: Place, access: Access, found: Entry | None) -> None:
        self.place, self.access = place, access
        is_new = found is not None and not found.kind
        self._parent_was_seen = is_new and disk.require_parent(place)
        self._is_changed = is_new or access.truncates
        self._replaces = access.truncates or not access.appends
        self._buffer = io.BytesIO()
        self._skipped = 0 if self._is_changed or not found else found.size
        """How many bytes of the file come before the buffer: appending need not read them."""
        self._saved = 0
        """How many bytes of the buffer are on disk."""
        if access.reads or not access.appends:
            self._load()
        self.position = self.size if access.appends else 0
        self.buffered: weakref.ref[Any] | None = None
        disk.drafts.append(self)
        collector.watch()

    def _load(self) -> None:
        if self._skipped:
            earlier = disk.whole(disk.read_saved(self.place))
            self._buffer = io.BytesIO(earlier + self._buffer.getvalue()[self._saved :])
            self._skipped, self._saved = 0, len(earlier)

    @property
    def size(self) -> int:
        return self._skipped + self._buffer.seek(0, io.SEEK_END)

    def read(self, count: int) -> bytes:
        self._buffer.seek(self.position)
        data = self._buffer.read(count)
        self.position += len(data)
        return data

    def write(self, data: Any) -> int:
        if self.access.appends:
            self.position = self.size
        self._buffer.seek(self.position - self._skipped)
        count = self._buffer.write(data)
        self.position += count
        self._is_changed |= count > 0
        return count

    def truncate(self, size: int) -> None:
        self._load()
        self._buffer.write(bytes(max(0, size - self.size)))
        self._buffer.truncate(size)
        self._is_changed = self._replaces = True

    def has_changes(self) -> bool:
        if (buffered := self.buffered and self.buffered()) and not buffered.closed:
            buffered.flush()
        return self._is_changed

    def as_entry(self) -> Entry:
        return Entry("file", self.size, self.access.mode & ~0o022)

    def content(self) -> bytes:
        self._load()
        return self._buffer.getvalue()

    def save(self) -> None:
        # A write that is refused is not asked about a second time.
        data, appends, self._is_changed = self._buffer.getvalue(), not self._replaces, False
        added, self._saved = data[self._saved :] if appends else data, len(data)
        self._replaces = not self.access.appends
        mode, mkdirs = self.access.mode, self._parent_was_seen
        disk.write(self.place, added, append=appends, mode=mode, mkdirs=mkdirs)

    def close(self) -> None:
        # When the collector runs differs between builds, and an effect must not. What it closes
        # is saved with the files that were never closed.
        if self in disk.drafts and not collector.is_running:
            disk.drafts.remove(self)
            if self._is_changed:
                self.save()


Handle = Reader | Writer


class _Collector:
    """Tells a file that the cycle collector finalizes from one whose last reference went."""

    is_running = False

    def watch(self) -> None:
        if self._note not in gc.callbacks:
            gc.callbacks.append(self._note)

    def _note(self, phase: str, details: object) -> None:
        self.is_running = phase == "start"


collector = _Collector()


def open_handle(place: Place, access: Access) -> Handle:
    if not (access.writes or access.creates):
        return Reader(place, disk.read(place))
    disk.save_drafts(place.path)
    replaces_whatever_is_there = access.creates and access.truncates and not access.is_exclusive
    found = disk.glance(place) if replaces_whatever_is_there else disk.status(place)
    if found and found.kind and access.is_exclusive:
        raise failure("EEXIST", place.name)
    if (found and found.kind == "dir") or place.name[-1:] in ("/", b"/"):
        raise failure("EISDIR", place.name)
    if found and not (found.kind or access.creates):
        raise failure("ENOENT", place.name)
    if found and not found.writable:
        raise failure("EACCES", place.name)
    return Writer(place, access, found)
