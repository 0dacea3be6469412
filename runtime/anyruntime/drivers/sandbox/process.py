"""A command under bubblewrap, with no network but the sockets that this process listens on."""

import io
import marshal
import os
import platform
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from anyruntime.effects.confinement import Word, spelled_out, tried_bubblewrap
from anyruntime.model.errors import UsageError
from anyruntime.posix.signals import IGNORED_AT_START

Address = tuple[str, int]

DNS_ADDRESS = ("127.0.0.53", 53)

_PASSED_SIGNALS = (
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2),
)
_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL")
_GRACE_SECONDS = 5
_MOST_LISTENERS = 250
"""One message carries up to 253 descriptors."""

# By machine: each kind of system call that its kernel takes, and the numbers of ioctl, add_key,
# request_key and keyctl in it.
_SYSTEM_CALLS: dict[str, dict[int, tuple[tuple[int, ...], tuple[int, ...]]]] = {
    "x86_64": {0xC000003E: ((16, 514), (248, 249, 250)), 0x40000003: ((54,), (286, 287, 288))},
    "aarch64": {0xC00000B7: ((29,), (217, 218, 219)), 0x40000028: ((54,), (309, 310, 311))},
    "riscv64": {0xC00000F3: ((29,), (217, 218, 219))},
}
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C


def working_bubblewrap() -> str:
    """The path of a bubblewrap that can build a sandbox here. Or else UsageError, with the fix."""
    if platform.system() != "Linux":
        raise UsageError("the sandbox needs Linux. Run anyconsole in a Linux container or VM.")
    if platform.machine() not in _SYSTEM_CALLS:
        raise UsageError(f"the sandbox needs one of these processors: {', '.join(_SYSTEM_CALLS)}.")
    bwrap, problem = tried_bubblewrap(*_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc")
    if bwrap is None:
        raise UsageError(f"the sandbox cannot start, so nothing was run: {problem}")
    return bwrap


def try_out() -> None:
    """Start `true` with a network of its own, or raise UsageError."""
    bwrap, mounts = working_bubblewrap(), ["--ro-bind", "/", "/"]
    process = SandboxProcess(bwrap, mounts, ["true"], {}, [("", 443)], stderr=subprocess.PIPE)
    process.go()
    process.bwrap.communicate()
    process.end()


class SandboxProcess:
    """A command that waits for `go`, and the sockets at which its connections will arrive.

    Make it on a thread that outlives it: the kernel ends the sandbox when that thread ends.
    """

    def __init__(
        self,
        bwrap: str,
        mounts: Sequence[Word],
        command: Sequence[str],
        variables: Mapping[str, str],
        addresses: Sequence[Address],
        **popen: Any,
    ) -> None:
        if len(addresses) > _MOST_LISTENERS:
            raise UsageError(f"the sandbox listens on up to {_MOST_LISTENERS} ports. Lend fewer.")
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        line = [*map(os.fsencode, command)]
        orders = marshal.dumps((line, encoded, len(addresses), IGNORED_AT_START))
        stage = Path(__file__).with_name("first_stage.py").read_text("utf-8")
        self._channel, theirs = socket.socketpair()
        self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.resources = ExitStack()
        """What `end` closes."""
        self.resources.enter_context(self._channel)
        with theirs:
            words: list[Word] = [bwrap, *_ISOLATION, "--seccomp", _system_call_filter(), *mounts]
            words += ["--", os.path.realpath(sys.executable), "-I", "-S", "-c", stage]
            self.bwrap = _spawn([*words, str(theirs.fileno()), orders], theirs, popen)
        try:
            self._take_sockets(addresses)
        except BaseException:
            self.bwrap.kill()
            self.bwrap.communicate()
            self.resources.close()
            raise

    def _take_sockets(self, addresses: Sequence[Address]) -> None:
        room = socket.CMSG_SPACE(4 * (len(addresses) + 2)) + socket.CMSG_SPACE(12)
        message = self._channel.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)
        parts = {kind: memoryview(data).cast("i") for _, kind, data in message[1]}
        if socket.SCM_RIGHTS not in parts:
            said = b"".join(filter(None, self.bwrap.communicate())).decode(errors="replace")
            raise UsageError(_not_set_up(said.strip()))
        netlink, self.dns, *self.listeners = (
            self.resources.enter_context(socket.socket(fileno=each))
            for each in parts[socket.SCM_RIGHTS]
        )
        self.pid = parts[socket.SCM_CREDENTIALS][0]
        """The command's, as this process knows it."""
        self._command = self._status_of(self.pid)
        self.init_pid = int(_fields(self._command)[1])
        self._init = self._status_of(self.init_pid)
        try:
            _make_every_address_local(netlink)
            self.dns.bind(DNS_ADDRESS)
            for listener, address in zip(self.listeners, addresses, strict=True):
                listener.bind(address)
                listener.listen(512)
        except OSError as error:
            raise UsageError(_not_set_up(f"its network: {error.strerror}")) from error

    def _status_of(self, pid: int) -> io.FileIO:
        """Unlike a number, this open file never comes to mean another process."""
        return self.resources.enter_context(io.FileIO(f"/proc/{pid}/stat"))

    def go(self) -> None:
        """Let the command start, unless a signal has ended it already."""
        with self._channel, suppress(OSError):
            self._channel.send(b".")

    @property
    def is_alive(self) -> bool:
        return bool(_fields(self._command))

    @property
    def is_reading_input(self) -> bool:
        """Whether a thread of the command waits in a `read` of its standard input."""
        wanted = ["0" if platform.machine() == "x86_64" else "63", "0x0"]
        with suppress(OSError):
            calls = Path(f"/proc/{self.pid}/task").glob("*/syscall")
            return any(call.read_text().split()[:2] == wanted for call in calls)
        return False

    @property
    def is_stopped(self) -> bool:
        return _fields(self._command)[:1] == [b"T"]

    def send_signal(self, number: int) -> None:
        """To the command itself."""
        with suppress(ProcessLookupError):
            if self.is_alive:
                os.kill(self.pid, number)

    def wait(self) -> int:
        """Wait until the command and all that it started have ended. Gives a shell's exit code."""
        code = self.bwrap.wait()
        # The kernel ends every other process of a namespace before its first.
        while _fields(self._init):
            time.sleep(0.001)
        return 128 - code if code < 0 else code

    def end(self) -> None:
        """End the command, asking first so that it can put the terminal back, and close all."""
        self.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.bwrap.wait(_GRACE_SECONDS)
        self.bwrap.kill()
        self.wait()
        self.resources.close()


def _fields(status: io.FileIO) -> list[bytes]:
    """A process's state, its parent and so on. Nothing once it has ended."""
    with suppress(OSError, ValueError):
        fields = os.pread(status.fileno(), 1024, 0).rpartition(b")")[2].split()
        return [] if fields[0] in b"ZX" else fields
    return []


def _not_set_up(cause: str) -> str:
    return f"the sandbox could not be set up, so nothing was run{cause and f': {cause}'}."


def _spawn(
    words: Sequence[Word], channel: socket.socket, popen: dict[str, Any]
) -> "subprocess.Popen[bytes]":
    # The command can read bubblewrap's variables in /proc, so it gets only what Python needs.
    variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    # Bubblewrap inherits the block, and the first stage lifts it. Otherwise Ctrl-C would end
    # bubblewrap, and the command would get no time to clean up.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_SIGNALS)
    try:
        with spelled_out(words) as (line, descriptors):
            descriptors += [channel.fileno(), *popen.pop("pass_fds", ())]
            return subprocess.Popen(line, env=variables, pass_fds=descriptors, **popen)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _make_every_address_local(netlink: socket.socket) -> None:
    """Do `ip route add local 0.0.0.0/0 dev lo`, so that every connection reaches a listener."""
    local_table, boot, host_scope, local_type = 255, 3, 254, 2
    route = struct.pack(
        "8BI", socket.AF_INET, 0, 0, 0, local_table, boot, host_scope, local_type, 0
    )
    route += struct.pack("HHI", 8, 4, 1)  # RTA_OIF: the loopback device
    new_route, create_and_confirm = 24, 0x605
    head = struct.pack("IHHII", 16 + len(route), new_route, create_and_confirm, 1, 0)
    with netlink:
        # With an explicit address the kernel checks the sender's rights alone, not the opener's.
        netlink.sendto(head + route, (0, 0))
        if error := -struct.unpack_from("i", netlink.recv(4096), 16)[0]:
            raise OSError(error, os.strerror(error))


def _system_call_filter() -> bytes:
    """A seccomp program that forbids typing into the terminal, and the kernel's keyrings.

    The command shares the user's terminal, where typed text would reach their shell after it ends.
    Namespaces do not cut a process off from its session's keyring.
    """
    load, mask, if_equal, answer = 0x20, 0x54, 0x15, 0x06
    number, kind, request = 0, 4, 24
    allow, refuse = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x00050001)
    program = []
    for architecture, (ioctls, keyrings) in _SYSTEM_CALLS[platform.machine()].items():
        # x32 programs add a high bit to the same numbers.
        block = [(load, 0, 0, number), (mask, 0, 0, 0x3FFFFFFF)]
        for each in keyrings:
            block += [(if_equal, 0, 1, each), refuse]
        for each in ioctls:
            block += [(if_equal, 0, 5, each), (load, 0, 0, request)]
            block += [(if_equal, 1, 0, _TIOCSTI), (if_equal, 0, 1, _TIOCLINUX), refuse, allow]
        program += [(load, 0, 0, kind), (if_equal, 0, len(block) + 1, architecture), *block, allow]
    return b"".join(struct.pack("HBBI", *each) for each in (*program, refuse))
