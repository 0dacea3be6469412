"""`open()` and file descriptors. Buffers, encodings and newlines are CPython's own classes."""

import _io
import io
import itertools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from anyruntime.guest.files import disk, places
from anyruntime.guest.files.handles import (
    FileHandle,
    OpenMode,
    collector,
    open_empty,
    open_handle,
    open_to_write,
)
from anyruntime.guest.files.places import Memory, Place, failure
from anyruntime.guest.launch import launch

_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_numbers = itertools.count(100)

descriptors: dict[int, FileHandle] = {}


class FileIO(io.RawIOBase):
    """The unbuffered file under every other kind."""

    def __init__(
        self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None
    ) -> None:
        access = _access(mode)
        self.name = file if isinstance(file, int) else os.fspath(file)
        self._descriptor = opener(self.name, _flags(access)) if opener else None
        if isinstance(file, int):
            self._descriptor = file
        elif not closefd:
            raise ValueError("Cannot use closefd=False with file name")
        is_new = self._descriptor is None
        self.handle = _open(self.name, access) if is_new else handle_of(self._descriptor)
        if launch.is_strict and access.appends and not is_new:
            _seek(self.handle, 0, os.SEEK_END)
        self._access, self.closefd = access, closefd
        letter = "x" if "x" in mode else "a" if "a" in mode else "r" if access.reads else "w"
        self.mode = f"{letter}b{'+' * ('+' in mode)}"

    def _check(self, may: bool = True, what: str = "") -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not may:
            raise io.UnsupportedOperation(f"File not open for {what}")

    def readable(self) -> bool:
        return self._access.reads

    def writable(self) -> bool:
        return self._access.writes

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._check(self._access.reads, "reading")
        view = memoryview(buffer).cast("B")
        data = self.handle.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        self._check(self._access.reads, "reading")
        return self.handle.read(-1)

    def write(self, data: Any) -> int:
        self._check(self._access.writes, "writing")
        return _writer(self.handle).write(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._check()
        return _seek(self.handle, offset, whence)

    def truncate(self, size: int | None = None) -> int:
        self._check(self._access.writes, "writing")
        size = self.handle.position if size is None else size
        _writer(self.handle).file.truncate(size)
        return size

    def fileno(self) -> int:
        self._check()
        if self._descriptor is None:
            self._descriptor = register(self.handle)
        return int(self._descriptor)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self.closefd and hasattr(self, "handle"):
                descriptors.pop(self._descriptor or 0, None)
                self.handle.close()

    def __del__(self) -> None:
        # The collector may come here first, while the buffer above still has bytes to pass down.
        if not collector.is_running and hasattr(self, "closefd"):
            self.close()


def _access(mode: str) -> OpenMode:
    if not isinstance(mode, str):
        raise TypeError(f"open() argument 'mode' must be str, not {type(mode).__name__}")
    if set(mode) - set("rwxabt+") or len(set(mode)) < len(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if "t" in mode and "b" in mode:
        raise ValueError("can't have text and binary mode at once")
    if len(set(mode) & set("rwxa")) != 1:
        raise ValueError("must have exactly one of create/read/write/append mode")
    reads, updates = "r" in mode, "+" in mode
    return OpenMode(
        reads or updates, not reads or updates, not reads, "x" in mode, "w" in mode, "a" in mode
    )


def _flag_bits() -> tuple[int, ...]:
    """In the order of OpenMode. Under WASI, reading and writing have a bit each."""
    return (os.O_RDONLY, os.O_WRONLY, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND)


def _flags(access: OpenMode) -> int:
    return sum(bit for bit, is_set in zip(_flag_bits(), access, strict=False) if is_set)


def _open(name: Any, access: OpenMode) -> FileHandle:
    if os.fsdecode(name) == os.devnull:
        nowhere = Place(name, os.devnull, Memory(), False)
        return open_to_write(nowhere, access, None) if access.writes else open_empty(nowhere)
    purpose: places.Purpose = "change" if access.changes else "read"
    return open_handle(places.locate(name, purpose), access)


class _Passage(io.RawIOBase):
    """A standard stream, opened again by its name or number. Closing it leaves the stream open."""

    def __init__(self, descriptor: int) -> None:
        stream: Any = (sys.__stdin__, sys.__stdout__, sys.__stderr__)[descriptor]
        self.name, self._bytes = descriptor, stream.buffer

    def readable(self) -> bool:
        return self.name == 0

    def writable(self) -> bool:
        return self.name != 0

    def readinto(self, buffer: Any) -> int:
        return int(self._bytes.readinto1(buffer))

    def write(self, data: Any) -> int:
        return int(self._bytes.write(data))


def open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    """Python's open. A file that is written goes to disk when it is closed, as one write."""
    access = _access(mode)
    if "b" in mode:
        for option, value in (
            ("an encoding", encoding),
            ("an errors", errors),
            ("a newline", newline),
        ):
            if value is not None:
                raise ValueError(f"binary mode doesn't take {option} argument")
    elif buffering == 0:
        raise ValueError("can't have unbuffered text I/O")
    else:
        encoding = "utf-8" if encoding in (None, "locale") else encoding
        # A bad option must fail before there is a file to empty.
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
    stream = file if isinstance(file, int) else _STREAMS.get(os.fsdecode(file))
    raw: Any = _Passage(stream) if stream in (0, 1, 2) else FileIO(file, mode, closefd, opener)
    opened = raw if buffering == 0 or stream in (1, 2) else _buffered(raw, access)
    if "b" in mode:
        return opened
    text = io.TextIOWrapper(opened, encoding, errors, newline, buffering == 1, write_through=True)
    vars(text)["mode"] = mode
    return text


def _buffered(raw: Any, access: OpenMode) -> Any:
    if not access.writes:
        return io.BufferedReader(raw)
    buffered = io.BufferedRandom(raw) if access.reads else io.BufferedWriter(raw)
    _writer(raw.handle).buffered = weakref.ref(buffered)
    return buffered


def register(handle: FileHandle) -> int:
    descriptors[number := next(_numbers)] = handle
    return number


def handle_of(descriptor: Any) -> FileHandle:
    if descriptor not in descriptors:
        raise failure("EBADF")
    return descriptors[descriptor]


def _writer(handle: FileHandle) -> FileHandle:
    if not handle.access.changes:
        raise failure("EBADF")
    return handle


def _seek(handle: FileHandle, offset: int, whence: int) -> int:
    position = (handle.size if whence == os.SEEK_END else (0, handle.position)[whence]) + offset
    if position < 0:
        raise failure("EINVAL")
    handle.position = position
    return position


def os_open(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    reads, writes, *others = (bool(flags & bit) for bit in _flag_bits())
    creates, is_exclusive, truncates, appends = others
    access = OpenMode(reads or not writes, writes, creates, is_exclusive, truncates, appends, mode)
    path = relative_to(dir_fd, os.fspath(path))
    if not (writes or creates) and os.path.isdir(path):
        return register(open_empty(places.locate(path, "look")))
    if launch.is_strict and flags & os.O_NOFOLLOW and os.path.islink(path):
        raise failure("ELOOP", path)
    return register(_open(path, access._replace(mode=mode & 0o777)))


def relative_to(descriptor: int | None, path: Any) -> Any:
    if descriptor is None:
        return path
    return os.path.join(handle_of(descriptor).place.path, os.fsdecode(path))


def _close(descriptor: int) -> None:
    descriptors.pop(descriptor).close()


def _sync(descriptor: int) -> None:
    """A script syncs what must outlast a crash, such as its list of what it has done."""
    file = descriptors[descriptor].file
    if launch.is_strict and file in disk.open_files and file.is_changed:
        file.save()


def _for_our_descriptors(name: str, ours: Callable[..., Any]) -> Callable[..., Any]:
    def call(descriptor: Any, *arguments: Any) -> Any:
        descriptor = descriptor if isinstance(descriptor, int) else descriptor.fileno()
        if descriptor in descriptors:
            return ours(descriptor, *arguments)
        if (name, descriptor) in (("read", 0), ("write", 1), ("write", 2)):
            return getattr(_Passage(descriptor), name)(*arguments)
        if descriptor in (0, 1, 2) and name in ("close", "fsync"):
            return None
        raise failure("EBADF")

    return call


_CALLS: dict[str, Callable[..., Any]] = {
    "read": lambda descriptor, count: descriptors[descriptor].read(count),
    "write": lambda descriptor, data: _writer(descriptors[descriptor]).write(data),
    "lseek": lambda descriptor, offset, whence: _seek(descriptors[descriptor], offset, whence),
    "ftruncate": lambda descriptor, size: _writer(descriptors[descriptor]).file.truncate(size),
    "close": _close,
    "fsync": _sync,
    "fdatasync": _sync,
}


def boot() -> None:
    vars(os).update({name: _for_our_descriptors(name, call) for name, call in _CALLS.items()})
    vars(os).update(open=os_open, isatty=lambda descriptor: False)
    vars(io).update(FileIO=FileIO, open_code=lambda path: open(path, "rb"))
    vars(_io)["open"] = open
