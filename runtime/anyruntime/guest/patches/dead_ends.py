"""Calls that would trap, which no program can catch. Each raises an exception that says why."""

import errno
import os
import select
import socket
import sys
from typing import Any, NoReturn

from anyruntime.guest.launch import for_lack_of, launch

NO_SOCKETS = (
    "a program has no sockets and looks up no hosts; it reaches the network over HTTP, "
    "with urllib, requests, httpx or http.get()"
)
_LOOKUPS = ("getaddrinfo", "gethostbyaddr", "gethostbyname", "gethostbyname_ex", "getnameinfo")


def no_sockets(*args: Any, **options: Any) -> NoReturn:
    raise for_lack_of("socket", OSError, NO_SOCKETS)


def _select(readers: Any, writers: Any, others: Any, timeout: float | None = None) -> NoReturn:
    raise for_lack_of(
        "socket", OSError, "a program has no sockets or pipes to wait for; use time.sleep()"
    )


def _write(descriptor: int, data: bytes) -> int:
    if descriptor not in (1, 2):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    stream = sys.__stdout__ if descriptor == 1 else sys.__stderr__
    assert stream is not None
    stream.write(bytes(data).decode(errors="replace"))
    return len(data)


def _abort() -> NoReturn:
    raise SystemExit("the program called os.abort()")


def patch_tarfile(tarfile: Any) -> None:
    """It would take a link that cannot be made as a reason to unpack a copy, or nothing."""
    if launch.is_strict:
        tarfile.symlink_exception = ()


def install() -> None:
    socket.socket.__init__ = no_sockets  # type: ignore[method-assign]
    vars(socket).update(dict.fromkeys(_LOOKUPS, no_sockets))
    vars(select).update(select=_select)
    vars(os).update(write=_write, _exit=sys.exit, abort=_abort)
