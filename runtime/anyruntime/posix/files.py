"""Reaching files through no link, and writing them through to the disk."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def sync_file(descriptor: int) -> None:
    """Through to the disk. On macOS, fsync stops at the drive's own cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # Some file systems lack it.
            fcntl.fcntl(descriptor, full_sync)
            return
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


def replace_in(
    folder: int,
    name: str,
    pieces: Iterator[bytes],
    like: os.stat_result | None,
    mode: int | None = None,
) -> None:
    """Write a file of an `opened_folder` whole or not at all, with the mode and owner of `like`."""
    draft = f".anyconsole-{os.urandom(8).hex()}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(
        draft, flags, 0o600 if like else 0o666 if mode is None else mode, dir_fd=folder
    )
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            if like:
                with suppress(OSError):
                    os.fchown(descriptor, like.st_uid, like.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(like.st_mode) & 0o777)
            sync_file(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(draft, dir_fd=folder)
        raise


def append_in(folder: int, name: str, pieces: Iterator[bytes]) -> None:
    """Add to a file in place, so that whoever has it open, as a log, goes on with the same file."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with open(os.open(name, flags, dir_fd=folder), "ab") as file:
        file.writelines(pieces)
        file.flush()
        sync_file(file.fileno())
