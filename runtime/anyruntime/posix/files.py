"""Reaching files through no link, and writing them through to the disk."""

import errno
import fcntl
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import IO

# The folder is not ours to write, the owner not ours to give, or the file is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY, errno.EXDEV)


def sync_file(descriptor: int, *, data_only: bool = False) -> None:
    """Through to the disk. On macOS, fsync stops at the drive's own cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # Some file systems lack it.
            fcntl.fcntl(descriptor, full_sync)
            return
    if data_only and hasattr(os, "fdatasync"):
        os.fdatasync(descriptor)
    else:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make a rename inside `folder` survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def opened_folder(resolved: Path, *, create: bool = False) -> Iterator[int]:
    """A descriptor of the folder, reached through no link, even one put there a moment ago."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(resolved.anchor, flags)
    try:
        for name in resolved.parts[1:]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            parent, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def folder_entries(resolved: Path) -> Iterator[tuple[str, os.stat_result]]:
    with opened_folder(resolved) as folder:
        readable = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        for name in sorted(os.listdir(readable)):
            with suppress(FileNotFoundError):
                yield name, os.lstat(name, dir_fd=readable)
    finally:
        os.close(readable)


def open_unlinked(resolved: Path) -> IO[bytes]:
    """Open for reading, following no link and waiting for no writer of a FIFO."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with opened_folder(resolved.parent) as folder:
        return open(resolved.name, "rb", opener=lambda name, _: os.open(name, flags, dir_fd=folder))


class PartlyWritten(OSError):
    """A write failed after it had changed the file."""


@contextmanager
def _draft_for(folder: int, name: str) -> Iterator[str]:
    """A name to make an entry under. At the end that entry takes the place of `name`."""
    draft = f"{_start_of_draft(name)}-{os.urandom(8).hex()}"
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


def _start_of_draft(name: str) -> str:
    return f".anyconsole-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"


def remove_drafts(resolved: Iterable[Path]) -> None:
    """Remove what a process that was killed as it wrote these files has left beside them."""
    starts: dict[Path, set[str]] = {}
    for path in resolved:
        starts.setdefault(path.parent, set()).add(_start_of_draft(path.name))
    for parent, wanted in starts.items():
        with suppress(OSError), opened_folder(parent) as folder:
            for name in os.listdir(parent):
                if name.rpartition("-")[0] in wanted:
                    os.unlink(name, dir_fd=folder)


def link_in(folder: int, name: str, target: str) -> None:
    with _draft_for(folder, name) as draft:
        os.symlink(target, draft, dir_fd=folder)


def replace_in(
    folder: int,
    name: str,
    pieces: Iterable[bytes],
    mode: int,
    *,
    umask: bool = False,
    owner: tuple[int, int] | None = None,
    sync: bool = True,
) -> None:
    """Put a new file in an `opened_folder`, whole or not at all, in place of any entry."""
    with (
        _draft_for(folder, name) as draft,
        _new_file(folder, draft, mode if umask else 0o600) as file,
    ):
        made = os.fstat(file.fileno())
        if owner and owner != (made.st_uid, made.st_gid):
            os.fchown(file.fileno(), *owner)
        file.writelines(pieces)
        file.flush()
        if not umask:
            os.fchmod(file.fileno(), mode)
        if sync:
            sync_file(file.fileno())


@contextmanager
def _new_file(folder: int, name: str, mode: int) -> Iterator[IO[bytes]]:
    """Where the system can, it gets its name only at the end, so that a kill leaves no litter."""
    unnamed = None
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            unnamed = os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(
        os.open(name, flags, mode, dir_fd=folder) if unnamed is None else unnamed, "wb"
    ) as file:
        yield file
        if unnamed is not None:
            os.link(f"/proc/self/fd/{unnamed}", name, dst_dir_fd=folder)


def rewrite_in(folder: int, name: str, pieces: Callable[[], Iterable[bytes]]) -> None:
    """Give a file new content, and keep its owner, mode, attributes and other names.

    Where a new file can stand for it, that is done whole or not at all."""
    status = os.lstat(name, dir_fd=folder)
    if status.st_nlink == 1 and not _has_attributes(folder, name):
        try:
            mode, owner = stat.S_IMODE(status.st_mode) & 0o777, (status.st_uid, status.st_gid)
            return replace_in(folder, name, pieces(), mode, owner=owner)
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
    # Gathered first, since the new content may come from this very file.
    with tempfile.SpooledTemporaryFile(1 << 24) as new, _to_write(folder, name, 0) as file:
        for piece in pieces():
            new.write(piece)
        new.seek(0)
        try:
            while piece := new.read(1 << 20):
                _write_all(file, piece)
            file.truncate()
            sync_file(file.fileno())
        except OSError as error:
            raise PartlyWritten(error.errno, error.strerror) from error


def _has_attributes(folder: int, name: str) -> bool:
    """Such as an access list. The system labels a new file for security by itself."""
    with suppress(OSError, AttributeError), _to_write(folder, name, 0) as file:
        return any(not each.startswith("security.") for each in os.listxattr(file.fileno()))
    return False


def append_in(folder: int, name: str, pieces: Iterable[bytes], mode: int) -> None:
    """Add to a file in place, so that whoever has it open, as a log, goes on with the same file.

    What a failed append has added is cut off again, unless another writer has been at the file."""
    with _to_write(folder, name, os.O_APPEND | os.O_CREAT, mode) as file:
        start, added = os.fstat(file.fileno()).st_size, 0
        try:
            for piece in pieces:
                while piece:
                    count = file.write(piece) or 0
                    added, piece = added + count, piece[count:]
            sync_file(file.fileno())
        except OSError as error:
            with suppress(OSError):
                if added and os.fstat(file.fileno()).st_size == start + added:
                    file.truncate(start)
                    added = 0
            raise PartlyWritten(error.errno, error.strerror) if added else error from None


def _to_write(folder: int, name: str, flags: int, mode: int = 0) -> FileIO:
    flags |= os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    return FileIO(os.open(name, flags, mode, dir_fd=folder), "w")


def _write_all(file: FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) or 0 :]
