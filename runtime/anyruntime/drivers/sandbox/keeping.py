"""Keeping a running sandbox as it began: its covers on, and its terminal in step with ours."""

import marshal
import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anyruntime.drivers.sandbox.mounts import Mount
from anyruntime.drivers.sandbox.process import SandboxProcess

_SECONDS_BETWEEN_LOOKS = 0.25
_ESCAPE = re.compile(rb"\\([0-7]{3})")


@contextmanager
def keeping_covers_on(
    process: SandboxProcess,
    find_bare: Callable[[set[Path]], dict[Path, Mount]],
    warn: Callable[[str], None],
) -> Iterator[None]:
    """Mount what `find_bare` finds missing among the mounted paths, or else end the command.

    The kernel drops a mount when its file is replaced from outside, as an editor's save or a `git
    config` in another terminal does. The same thread notices a command that has stopped itself.
    """
    ended = threading.Event()

    def watch() -> None:
        was_stopped, failures = False, 0
        with table, suppress(OSError):
            while not ended.is_set():
                select.select([], [], [table], _SECONDS_BETWEEN_LOOKS)
                table.seek(0)
                bare = find_bare(_mount_points(table.read())) if process.is_alive else {}
                # A file may go again before it is covered, so one failure says little.
                failures = failures + 1 if bare and not _remount(process.init_pid, bare) else 0
                if failures == 3 and process.is_alive:
                    warn(f"{next(iter(bare))} could not be protected, so the command was ended.")
                    process.bwrap.kill()
                if was_stopped and process.is_stopped:
                    _stop_too(process.pid)
                was_stopped = process.is_stopped and not was_stopped

    table = open(f"/proc/{process.init_pid}/mountinfo", "rb", buffering=0)  # noqa: SIM115
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _mount_points(table: bytes) -> set[Path]:
    names = (line.split(b" ")[4] for line in table.splitlines())
    plain = (_ESCAPE.sub(lambda found: bytes([int(found[1], 8)]), name) for name in names)
    return {Path(os.fsdecode(name)) for name in plain}


def _remount(pid: int, covers: dict[Path, Mount]) -> bool:
    orders = []
    for path, mount in covers.items():
        source = {"read": path, "hidden": os.devnull}.get(mount.kind, "")
        content = mount.source if isinstance(mount.source, bytes) else b""
        orders.append((os.fsencode(path), os.fsencode(str(source)), content))
    helper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("remount.py")), str(pid)]
    return not subprocess.run(helper, input=marshal.dumps(orders), capture_output=True).returncode


def _stop_too(pid: int) -> None:
    """An editor stops itself on Ctrl-Z, and the shell takes the terminal back only if we do too."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        if os.tcgetpgrp(terminal.fileno()) == os.getpgrp() == os.getpgid(pid):
            os.killpg(0, signal.SIGTSTP)


def take_terminal_back() -> None:
    """A shell in the sandbox cannot name our process group, so it cannot hand the terminal back."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        try:
            os.killpg(os.tcgetpgrp(terminal.fileno()), 0)
        except ProcessLookupError:
            os.tcsetpgrp(terminal.fileno(), os.getpgrp())
    signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
