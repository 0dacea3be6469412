"""Child processes that cannot outlive this one or take its terminal, and their pipes."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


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


def write_at_once(descriptor: int, data: bytes) -> bool:
    """To a pipe that has no other writer: all of `data`, or nothing if that might block."""
    if len(data) > select.PIPE_BUF or not select.select([], [descriptor], [], 0)[1]:
        return False
    os.write(descriptor, data)
    return True
