"""Open files: their bytes, and each handle's position. What is written stays here until a close."""

import gc
import hashlib
import io
import sys
import weakref
from dataclasses import replace
from typing import Any, NamedTuple, cast

from anyruntime.guest.blobs import Blob, read_between
from anyruntime.guest.door import EffectError, lost_write
from anyruntime.guest.files import disk, places
from anyruntime.guest.files.places import NOTHING, FileStatus, Place, failure, tell, unsupported
from anyruntime.guest.launch import launch

READ_AHEAD_BYTES = 4 * 2**20


class OpenMode(NamedTuple):
    """What a mode such as "r+", or the flags of os.open, ask for."""

    reads: bool = False
    writes: bool = False
    creates: bool = False
    is_exclusive: bool = False
    truncates: bool = False
    appends: bool = False
    mode: int = 0o666

    @property
    def changes(self) -> bool:
        return self.writes or self.creates


class OpenFile:
    """The bytes of an open file, which its handles share. Its changes go to disk as one write."""

    def __init__(self, place: Place, found: FileStatus | None, mode: int = 0o666) -> None:
        self.place = place
        self.handles: list[FileHandle] = []
        self.is_outdated = False
        """Something else may have written the file since it was read."""
        self._is_new = found is not None and not found.kind
        real = (
            replace(place, path=found.path) if launch.is_strict and found and found.path else place
        )
        self._parent_was_seen = self._is_new and disk.require_parent(real)
        self._new_mode = places.umask.apply(mode)
        self.status = replace(
            found or NOTHING,
            content=b"",
        )
        if not self.status.kind:
            self.status = replace(self.status, kind="file", mode=places.on_disk(self._new_mode))
        self.is_changed = self._replaces = self._is_new
        self._expected: str | None = "absent" if self._is_new and launch.is_strict else None
        """What must be on disk for the buffer to replace it."""
        self._buffer = io.BytesIO()
        self._skipped = found.size if found else 0
        """How many bytes of the file come before the buffer: appending need not read them."""
        self._saved = 0
        """How many bytes of the buffer are on disk."""
        self._large: Blob | None = None
        """The skipped bytes, where they have been read but stay on the host."""
        self._ahead = 0, b""

    @property
    def real_path(self) -> str:
        return self.status.path or self.place.path

    @property
    def writers(self) -> list["FileHandle"]:
        return [handle for handle in self.handles if handle.access.changes]

    @property
    def only_appends(self) -> bool:
        return all(handle.access.appends for handle in self.writers)

    @property
    def is_log(self) -> bool:
        return all(handle.is_log for handle in self.writers)

    @property
    def size(self) -> int:
        return self._skipped + self._buffer.seek(0, io.SEEK_END)

    def is_same_as(self, place: Place, found: FileStatus | None) -> bool:
        if found and found.links > 1:
            self.status = self.status if self.writers else disk.glance(self.place) or self.status
            return self.status.inode == found.inode
        return self.real_path == ((found and found.path) or place.path)

    def move_to(self, place: Place) -> None:
        self.place, self.status = place, replace(self.status, path=None)

    def hold(self, found: FileStatus) -> None:
        """Take what was read from disk as the start of the file. What is unsaved stays after it."""
        unsaved, content = self._buffer.getvalue()[self._saved :], found.content
        self.status = replace(self.status, mode=found.mode, mtime=found.mtime)
        self._ahead = 0, b""
        if isinstance(content, Blob) and not self.writers:
            self._large, self._skipped, self._saved = content, content.size, 0
            self._buffer = io.BytesIO()
        else:
            earlier = disk.whole(content)
            self._large, self._skipped, self._saved = None, 0, len(earlier)
            self._buffer = io.BytesIO(earlier + unsaved)

    def load(self) -> None:
        if self._skipped:
            self.hold(disk.read_saved(self.place))

    def catch_up(self, position: int = 0, *, is_to_write: bool = False) -> None:
        """Read the file again if it is outdated. `position` is where a handle is about to go on."""
        is_outdated, self.is_outdated = self.is_outdated, False
        if not is_outdated or self._replaces:
            return
        try:
            found = disk.read_saved(self.place)
        except FileNotFoundError:
            self._replace_what_was_read()
            return
        if self._large and found.content == self._large:
            return
        passed = self.read(0, position)
        self.hold(found)
        # Python goes on in the old file if it was replaced, and in the new if it was overwritten.
        if (is_to_write or position < self.size) and self.read(0, position) != passed:
            raise unsupported(self.place.name, "it was rewritten while the script was inside it")

    def read(self, start: int, count: int) -> bytes:
        if self._large is None:
            self._buffer.seek(start)
            return self._buffer.read(count)
        (offset, part), end = self._ahead, min(start + count, self._large.size)
        if start < end and not (offset <= start and end <= offset + len(part)):
            ahead = min(max(end, start + READ_AHEAD_BYTES), self._large.size)
            offset, part = self._ahead = start, read_between(self._large, start, ahead)
        return part[start - offset : end - offset] if start < end else b""

    def write(self, start: int, data: Any) -> int:
        if self.status.links > 1 and self not in disk.open_files:
            raise unsupported(self.place.name, "it is a hard link that was removed while open")
        if start - self._skipped < self._saved:
            self._replace_what_was_read()
        self._buffer.seek(start - self._skipped)
        count = self._buffer.write(data)
        self.is_changed |= count > 0
        return count

    def truncate(self, size: int) -> None:
        self.catch_up()
        self.load()
        self._replace_what_was_read()
        self._buffer.write(bytes(max(0, size - self.size)))
        self._buffer.truncate(size)
        self.is_changed = self._replaces = True

    def _replace_what_was_read(self) -> None:
        """The next save cannot be an append, so it must not wipe what others have added."""
        if launch.is_strict and not (self._replaces or self._skipped):
            saved = hashlib.sha256(self._buffer.getvalue()[: self._saved])
            self._replaces, self._expected = True, f"sha256:{saved.hexdigest()}"

    def add(self, handle: "FileHandle") -> None:
        """Do what opening the file with the handle's mode does to it."""
        access, is_first = handle.access, not self.handles
        self.handles.append(handle)
        handle.file = self
        if access.truncates:
            self._buffer, self._skipped, self._saved = io.BytesIO(), 0, 0
            self.is_changed = self._replaces = True
            self._expected = self._expected if access.is_exclusive else None
        elif access.appends and is_first and not (access.is_exclusive and launch.is_strict):
            self._replaces, self._expected = False, None
        elif not launch.is_strict:
            self._replaces = True
        if access.reads or not access.appends:
            self.load()

    def has_changes(self) -> bool:
        for handle in self.handles:
            if (buffered := handle.buffered and handle.buffered()) and not buffered.closed:
                buffered.flush()
        return self.is_changed

    def as_status(self) -> FileStatus:
        if not launch.is_strict:
            return FileStatus("file", self.size, self._new_mode & ~0o022)
        self.catch_up()
        mtime = None if self.is_changed else self.status.mtime
        return replace(self.status, size=self.size, mtime=mtime)

    def content(self) -> bytes:
        self.catch_up()
        self.load()
        return self._buffer.getvalue()

    def save(self, *, is_closing: bool = False) -> None:
        """Only a close tells the script of a failure: at any other moment it expects none."""
        if self._replaces and not self._is_new and self.place.is_on_disk:
            disk.save_before_destroying(up_to=self)
        # A write that is refused is not asked about a second time.
        data, appends, self.is_changed = self._buffer.getvalue(), not self._replaces, False
        added, self._saved = data[self._saved :] if appends else data, len(data)
        self._replaces = not (launch.is_strict or self.only_appends)
        expected, self._expected, self._is_new = self._expected, None, False
        mode, mkdirs = self._new_mode, self._parent_was_seen
        try:
            disk.write(self.place, added, append=appends, mode=mode, mkdirs=mkdirs, expect=expected)
        except (OSError, EffectError) as error:
            if launch.is_strict and self.is_log:
                tell(f"the log {self.place.name!r} was not written: {error}")
            elif launch.is_strict:
                lost_write.note(error, is_heard=is_closing)
            raise


class FileHandle:
    """One opening of a file, with its own mode and position."""

    def __init__(self, file: OpenFile, access: OpenMode) -> None:
        self.file, self.access = file, access
        self.is_log = access.changes and _is_logging_the_caller()
        self.buffered: weakref.ref[Any] | None = None
        self.position = 0

    @property
    def place(self) -> Place:
        return self.file.place

    @property
    def size(self) -> int:
        if not self.access.appends or self.access.reads:
            self.file.catch_up()
        return self.file.size

    def read(self, count: int) -> bytes:
        """A negative `count` reads to the end."""
        self.file.catch_up(self.position)
        data = self.file.read(self.position, self.file.size if count < 0 else count)
        self.position += len(data)
        return data

    def write(self, data: Any) -> int:
        if self.access.appends:
            self.position = self.file.size
        else:
            self.file.catch_up(self.position, is_to_write=True)
        count = self.file.write(self.position, data)
        self.position += count
        return count

    def close(self) -> None:
        # When the collector runs differs between builds, and an effect must not. What it closes
        # is saved with the files that were never closed.
        file = self.file
        if collector.is_running or file not in disk.open_files or self not in file.handles:
            return
        try:
            if self.access.changes and file.is_changed:
                file.save(is_closing=True)
        finally:
            file.handles.remove(self)
            if not file.handles:
                disk.open_files.remove(file)


def _is_logging_the_caller() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("anyruntime."):
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__") == "logging"


class _Collector:
    """Tells a file that the cycle collector finalizes from one whose last reference went."""

    is_running = False

    def watch(self) -> None:
        if self._note not in gc.callbacks:
            gc.callbacks.append(self._note)

    def _note(self, phase: str, details: object) -> None:
        self.is_running = phase == "start"


collector = _Collector()


def open_handle(place: Place, access: OpenMode) -> FileHandle:
    if not access.changes:
        return _open_to_read(place)
    if not launch.is_strict:
        disk.save_drafts(place.path)
    if access.creates and access.truncates and not access.is_exclusive:
        found = disk.glance(place)
    else:
        found = disk.status(place, follow=not (access.is_exclusive and launch.is_strict))
    if found and found.kind and access.is_exclusive:
        raise failure("EEXIST", place.name)
    if (found and found.kind == "dir") or place.names_a_folder:
        raise failure("EISDIR", place.name)
    if found and not (found.kind or access.creates):
        raise failure("ENOENT", place.name)
    if found and not found.writable:
        raise failure("EACCES", place.name)
    return open_to_write(place, access, found)


def open_to_write(place: Place, access: OpenMode, found: FileStatus | None) -> FileHandle:
    same = [file for file in _shared_files() if file.is_same_as(place, found)]
    file = next((file for file in same if file.writers), None) or OpenFile(
        place, found, access.mode
    )
    handle = FileHandle(file, access)
    file.add(handle)
    for other in same:
        if other is not file:
            disk.open_files.remove(other)
            for reader in other.handles:
                file.add(reader)
    handle.position = file.size if access.appends else 0
    _register(file)
    return handle


def _open_to_read(place: Place) -> FileHandle:
    found = disk.read(place)
    written = [file for file in _shared_files() if file.writers]
    known = disk.glance(place) if any(file.status.links > 1 for file in written) else found
    file = next((file for file in written if file.is_same_as(place, known)), None)
    if file is None:
        file = OpenFile(place, found)
    if not file.has_changes():
        file.hold(found)
    handle = FileHandle(file, OpenMode(reads=True))
    file.handles.append(handle)
    if launch.is_strict:
        _register(file)
    return handle


def open_empty(place: Place) -> FileHandle:
    """A handle with nothing to read, for a folder or the null device."""
    return FileHandle(OpenFile(place, None), OpenMode(reads=True))


def _shared_files() -> list[OpenFile]:
    """Those that a new handle may join. In an older run, each handle has a file to itself."""
    return cast(list[OpenFile], disk.open_files) if launch.is_strict else []


def _register(file: OpenFile) -> None:
    if file not in disk.open_files:
        disk.open_files.append(file)
    collector.watch()
