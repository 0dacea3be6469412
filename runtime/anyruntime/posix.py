"""Every POSIX-only call, so that a port has one file to replace."""

import fcntl
import os
import select
import signal
import stat
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from anyruntime.places import private_folder


class FileLock:
    """An OS lock, which its holder's death releases. Also exclusive between threads.

    The filelock package cannot ask whether another process holds a lock except by taking it, so two
    consoles that probed a crashed run at once would see it as live. It also leaves a file for every
    run, and importing it adds some 18 ms to each start.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, timeout: float | None = None) -> bool:
        private_folder(self.path.parent)
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            # The last holder unlinks the file, and a lock on an unlinked file excludes nobody.
            if _try_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
                self._descriptor = descriptor
                return True
            os.close(descriptor)
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(0.01)

    def release(self) -> None:
        if self._descriptor is not None:
            self.path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _try_lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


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


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed, and after large downloads that is a lot."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def system_zone() -> str | None:
    """The IANA name of the machine's time zone, where it can be told."""
    _, found, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    return name if found else None


@contextmanager
def on_termination(handle: Callable[[str], None]) -> Iterator[None]:
    """Call `handle` with the signal's name on Ctrl-C, SIGTERM or a closed terminal."""
    earlier = {
        number: signal.signal(number, lambda number, _: handle(signal.Signals(number).name))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        # `nohup` has asked for its signal to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def passing_signals_on(send: Callable[[int], None]) -> Iterator[None]:
    """For a child in our process group, which hears the terminal's Ctrl-C by itself."""

    def handle(name: str) -> None:
        if name != "SIGINT" or not _is_in_foreground():
            send(signal.Signals[name])

    earlier = signal.signal(signal.SIGQUIT, lambda *_: None)
    try:
        with on_termination(handle):
            yield
    finally:
        signal.signal(signal.SIGQUIT, earlier)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def ending_with_us(pid: int) -> Iterator[None]:
    """If this process dies inside the block, however it dies, `pid` is asked to end."""
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || kill "$0"', str(pid)],
        stdin=subprocess.PIPE,
        stdout=silent,
        stderr=silent,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.communicate(b"\n")


def user_id() -> int:
    return os.getuid()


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


# The watcher reads a pipe that only we can write to, so it wakes when we die, however we die.
_TETHER = """
( (trap '' HUP INT QUIT TERM; read -r -u {0}; kill -KILL 0) </dev/null >/dev/null 2>&1 & )
exec "$@" {0}<&-
"""


class ProcessGroup:
    """A command in a session of its own, without a terminal, that cannot outlive this process."""

    def __init__(
        self, bash: str, argv: list[str], pass_fds: tuple[int, ...] = (), **popen: Any
    ) -> None:
        watched, held = os.pipe()
        self._tether = open(held, "wb")  # noqa: SIM115
        try:
            self.leader: subprocess.Popen[bytes] = subprocess.Popen(
                [bash, "-pc", _TETHER.format(watched), "anyconsole", *argv],
                pass_fds=(watched, *pass_fds),
                start_new_session=True,
                **popen,
            )
        except BaseException:
            self._tether.close()
            raise
        finally:
            os.close(watched)

    def kill(self) -> None:
        # Until the first kill the watcher keeps the group's number from being given out again.
        if not self._tether.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.leader.pid, signal.SIGKILL)
            self._tether.close()


def has_input(descriptor: int) -> bool:
    """Whether a read would return at once. Elsewhere this works on sockets alone."""
    return bool(select.select([descriptor], [], [], 0)[0])


def start_without_terminal(
    command: list[str], input: bytes, env: dict[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that it cannot open ours. `input` must fit in a pipe."""
    silent = subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=silent,
        stderr=silent,
        env=env,
        start_new_session=True,
    )
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(input)
    return process


def kill_session(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def login_name() -> str:
    try:
        import getpass

        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return str(os.getuid())


def write_at_once(descriptor: int, data: bytes) -> bool:
    """To a pipe that has no other writer: all of `data`, or nothing if that might block."""
    if len(data) > select.PIPE_BUF or not select.select([], [descriptor], [], 0)[1]:
        return False
    os.write(descriptor, data)
    return True
