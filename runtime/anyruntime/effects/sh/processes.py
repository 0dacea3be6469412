"""A run's commands: starting them, collecting their output, and ending them with the run."""

import codecs
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

from anyruntime import posix
from anyruntime.auth.refs import secret_variables
from anyruntime.broker.stop import Stop
from anyruntime.effects.sh import confinement
from anyruntime.effects.workspace import os_errors
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object

STREAM_BYTES = limits.MIB
BACKGROUND_COMMANDS = 64

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE")
_DRAIN_SECONDS = 1


class Stream:
    """The head and the tail of what came through a pipe since it was last taken."""

    def __init__(self, pipe: IO[bytes] | None) -> None:
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self._lock = threading.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self.reader.start()

    def _read(self, pipe: IO[bytes]) -> None:
        half = STREAM_BYTES // 2
        with pipe:
            while piece := pipe.read(65536):
                with self._lock:
                    room = half - len(self._head)
                    self._head += piece[:room]
                    self._tail += piece[room:]
                    self._dropped += max(0, len(self._tail) - half)
                    del self._tail[:-half]

    def take(self, *, final: bool) -> tuple[str, bool]:
        with self._lock:
            head, tail, dropped = self._head, self._tail, self._dropped
            self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        gap = f"\n[… {dropped} bytes left out …]\n".encode() if dropped else b""
        return self._decoder.decode(head + gap + tail, final), bool(dropped)


class Process:
    def __init__(self, group: posix.ProcessGroup, on_end: Callable[[], None]) -> None:
        self._group = group
        self.pid = group.leader.pid
        self.has_ended = False
        self._streams = Stream(group.leader.stdout), Stream(group.leader.stderr)
        self._waiter = threading.Thread(target=self._wait, args=(on_end,), daemon=True)
        self._waiter.start()

    def _wait(self, on_end: Callable[[], None]) -> None:
        self._group.leader.wait()
        self._group.kill()
        for stream in self._streams:
            # A daemon that left the group may keep the pipe open for ever.
            stream.reader.join(_DRAIN_SECONDS)
        self.has_ended = True
        on_end()

    def kill(self) -> None:
        self._group.kill()
        self._waiter.join(5 * _DRAIN_SECONDS)

    def take(self) -> Object:
        """The new output, and how the command ended if it has."""
        has_ended = self.has_ended
        (out, out_cut), (err, err_cut) = (s.take(final=has_ended) for s in self._streams)
        taken: Object = {"stdout": out, "stderr": err, "truncated": out_cut or err_cut}
        if has_ended:
            code = self._group.leader.returncode
            taken.update({"exit": None, "signal": -code} if code < 0 else {"exit": code})
        return taken


class Processes:
    """The commands that one run has started."""

    def __init__(self, environment: Environment, stop: Stop) -> None:
        self._environment = environment
        self._stop = stop
        self.background: dict[str, Process] = {}

    def start(self, command: str, cwd: Path, own_env: dict[str, str], stdin: str = "") -> Process:
        environment, bash = self._environment, confinement.system_program("bash")
        if bash is None:
            raise EffectError("FileNotFoundError", "commands need bash, which is not installed")
        argv = [shutil.which("bash") or bash, "-c", "--", command]
        variables = self._variables() | own_env
        with os_errors(cwd), tempfile.TemporaryFile() as fed, tempfile.TemporaryFile() as options:
            _fill(fed, stdin)
            if bwrap := confinement.bubblewrap():
                # The variables are set inside: out here LD_PRELOAD would act on bubblewrap itself.
                # They travel in a file, where `ps` does not show them.
                words = confinement.options(environment.places, environment.workspace, variables)
                _fill(options, "".join(f"{word}\0" for word in [*words, "--chdir", cwd]))
                argv, variables = [bwrap, "--args", str(options.fileno()), "--", *argv], {}
            group = posix.ProcessGroup(
                bash,
                argv,
                pass_fds=(options.fileno(),) if bwrap else (),
                cwd=cwd,
                env=variables,
                bufsize=0,
                stdin=fed,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        return Process(group, self._stop.wake)

    def spawn(self, command: str, cwd: Path, own_env: dict[str, str]) -> str:
        if sum(not it.has_ended for it in self.background.values()) >= BACKGROUND_COMMANDS:
            message = f"{BACKGROUND_COMMANDS} commands are running already; end one with sh.kill"
            raise EffectError("OSError", message)
        # Random, so that a handle served from the record never names a newer command.
        handle = f"proc_{secrets.token_hex(6)}"
        self.background[handle] = self.start(command, cwd, own_env)
        return handle

    def _variables(self) -> dict[str, str]:
        config = self._environment.config
        names = {*_INHERITED, *config.env.allow} - secret_variables(config).keys()
        kept = {k: v for k, v in os.environ.items() if k in names or k.startswith("LC_")}
        return {"TERM": "dumb", **kept}

    def close(self) -> None:
        for process in self.background.values():
            process.kill()


def _fill(file: IO[bytes], text: str) -> None:
    file.write(text.encode(errors="surrogateescape"))
    file.seek(0)
