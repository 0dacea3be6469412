"""A run's commands: starting them, collecting their output, and ending them with the run."""

import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from anyruntime.auth.key_files import is_binary, learn_keys
from anyruntime.auth.refs import secret_variables
from anyruntime.auth.scrub import Scrubber, refused
from anyruntime.call import Context
from anyruntime.effects import confinement
from anyruntime.effects.sh.output import Stream
from anyruntime.effects.workspace import os_errors
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object
from anyruntime.posix.processes import ProcessGroup

BACKGROUND_COMMANDS = 64

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE")
_DRAIN_SECONDS = 1
_PARTIALD_CHARACTERS = 2_000
# With no terminal, an editor would wait until the timeout. git takes `true` for one that changed
# nothing, and says what that means for the command. Its variables win over its config files.
_NO_EDITOR = {
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
}


class Streams(NamedTuple):
    """What a command reads, and how what it prints is kept."""

    stdin: Iterable[bytes] = ()
    exact: bool = False
    merge: bool = False


class Process:
    """One command, with its process group and its two streams."""

    def __init__(self, group: ProcessGroup, on_end: Callable[[], None], exact: bool) -> None:
        self._group, self.is_exact = group, exact
        self.pid = group.leader.pid
        self.has_ended = False
        self._streams = Stream(group.leader.stdout, exact), Stream(group.leader.stderr, exact)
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

    def peek(self) -> list[bytes]:
        return [stream.peek() for stream in self._streams]

    def take(self, scrubber: Scrubber) -> Object:
        """The new output, and how the command ended if it has."""
        has_ended = self.has_ended
        (out, out_cut), (err, err_cut) = (s.take(scrubber, final=has_ended) for s in self._streams)
        taken: Object = {"stdout": out, "stderr": err, "truncated": out_cut or err_cut}
        if self.is_exact:
            taken.update(_as_utf8({"stdout": out, "stderr": err}))
        if has_ended:
            code = self._group.leader.returncode
            taken.update({"exit": None, "signal": -code} if code < 0 else {"exit": code})
        return taken


def _as_utf8(printed: dict[str, str]) -> dict[str, str]:
    """Bytes held as Latin-1 stay so if they are not UTF-8: as text, they are still scrubbed."""
    try:
        return {name: text.encode("latin-1").decode() for name, text in printed.items()}
    except UnicodeDecodeError:
        return {"encoding": "latin-1"}


class Processes:
    """The commands that one run has started."""

    def __init__(self, context: Context) -> None:
        self._environment, self._stop = context.environment, context.stop
        context.closing.callback(self.close)
        self.background: dict[str, Process] = {}

    def take(self, process: Process, command: str = "") -> Object:
        """As `Process.take`, with stand-ins for keys: the output may be written back to a file."""
        scrubber = self._environment.scrubber
        taken = process.take(scrubber)
        printed = taken["stdout"].encode(errors="replace")
        self._learn_keys(scrubber, printed, command)
        # A stand-in has another length than its key, which would corrupt an archive.
        as_printed = taken["stdout"].encode(taken.get("encoding", "utf-8"), "replace")
        is_corruptible = process.is_exact and is_binary(as_printed)
        return scrubber.value(taken, refused if is_corruptible else scrubber.stand_in)

    def latest(self, process: Process, command: str) -> str:
        """The end of each stream so far, scrubbed. For any thread; the run learns nothing by it."""
        scrubber, texts = self._environment.scrubber.including(()), []
        for printed in process.peek():
            self._learn_keys(scrubber, printed, command)
            text = scrubber.unfinished(printed.decode(errors="ignore"))
            texts.append(text[-_PARTIALD_CHARACTERS:].rstrip())
        return "\n".join(filter(None, texts))

    def _learn_keys(self, scrubber: Scrubber, printed: bytes, command: str) -> None:
        learn_keys(scrubber, self._environment.config, printed, ".env" if ".env" in command else "")

    def start(self, command: str, cwd: Path, own_env: dict[str, str], streams: Streams) -> Process:
        environment, bash = self._environment, confinement.system_program("bash")
        if bash is None:
            raise EffectError("FileNotFoundError", "commands need bash, which is not installed")
        argv = [shutil.which("bash") or bash, "-c", "--", command]
        variables = self._variables() | own_env
        with os_errors(cwd), tempfile.TemporaryFile() as fed, ExitStack() as files:
            _fill(fed, streams.stdin)
            inherited: list[int] = []
            if bwrap := confinement.bubblewrap():
                # The variables are set inside: out here LD_PRELOAD would act on bubblewrap itself.
                # They travel in a file, where `ps` does not show them.
                words = confinement.options(environment.places, environment.workspace, variables)
                texts, inherited = files.enter_context(confinement.spelled_out(words))
                options = files.enter_context(tempfile.TemporaryFile())
                _fill(options, (os.fsencode(f"{word}\0") for word in [*texts, "--chdir", cwd]))
                inherited.append(options.fileno())
                argv, variables = [bwrap, "--args", str(options.fileno()), "--", *argv], {}
            group = ProcessGroup(
                bash,
                argv,
                pass_fds=tuple(inherited),
                cwd=cwd,
                env=variables,
                bufsize=0,
                stdin=fed,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if streams.merge else subprocess.PIPE,
            )
        return Process(group, self._stop.wake, streams.exact)

    def spawn(self, command: str, cwd: Path, own_env: dict[str, str]) -> str:
        if sum(not it.has_ended for it in self.background.values()) >= BACKGROUND_COMMANDS:
            message = f"{BACKGROUND_COMMANDS} commands are running already; end one with sh.kill"
            raise EffectError("OSError", message)
        # Random, so that a handle served from the record never names a newer command.
        handle = f"proc_{secrets.token_hex(6)}"
        self.background[handle] = self.start(command, cwd, own_env, Streams())
        return handle

    def _variables(self) -> dict[str, str]:
        config = self._environment.config
        names = {*_INHERITED, *config.env.allow, *self._environment.options.env}
        names -= secret_variables(config).keys()
        kept = {k: v for k, v in os.environ.items() if k in names or k.startswith("LC_")}
        return {"TERM": "dumb", **kept, **_NO_EDITOR}

    def close(self) -> None:
        for process in self.background.values():
            process.kill()


def _fill(file: IO[bytes], pieces: Iterable[bytes]) -> None:
    file.writelines(pieces)
    file.seek(0)
