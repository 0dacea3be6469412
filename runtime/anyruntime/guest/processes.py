"""`subprocess` and `os.system`, as `sh.run`. A command runs when its result is wanted."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from subprocess import PIPE, STDOUT
from typing import Any, NoReturn, Self

from anyruntime.guest import output, shell
from anyruntime.guest.door import EffectError, effect, given
from anyruntime.guest.files import disk, places
from anyruntime.guest.files.places import failure, from_effect, tell
from anyruntime.guest.launch import for_lack_of, launch
from anyruntime.guest.shims import environ

LONGEST_SECONDS = 3600
_KILLED = -9
_MAY_REMOVE = re.compile(r"\b(rm|mv|unlink|shred|truncate|clean|delete)\b")
_COMMANDS_ARE_OFF = "commands are off in this run; pass --shell to turn them on"

_unstarted: list["Popen"] = []
_never_ran: list["Popen"] = []


class _Input(io.BytesIO):
    """What a command is to read. It gets all of it at once."""

    def __init__(self) -> None:
        self.sent: bytes | None = None

    def write(self, data: Any) -> int:
        if self.sent is not None:
            why = "a command takes all its input before it gives output; use communicate()"
            raise for_lack_of("subprocess", BrokenPipeError, why)
        return super().write(data)

    def take(self) -> bytes:
        self.sent = self.getvalue() if self.sent is None else self.sent
        return self.sent

    def close(self) -> None:
        self.take()
        super().close()


class _Output(io.RawIOBase):
    """What a command printed. Reading it makes the command run."""

    def __init__(self, run: Callable[[], object]) -> None:
        self._run, self.printed = run, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._run()
        return self.printed.readinto(buffer)


class Popen:
    """A command. It runs when it is waited for or read, and at the latest before the next one."""

    pid = 0

    def __init__(
        self,
        args: Any,
        bufsize: int = -1,
        executable: Any = None,
        stdin: Any = None,
        stdout: Any = None,
        stderr: Any = None,
        *,
        shell: bool = False,
        cwd: Any = None,
        env: Any = None,
        **options: Any,
    ) -> None:
        self.args = args
        self.returncode: int | None = None
        is_one = isinstance(args, str | bytes | os.PathLike)
        words = [os.fsdecode(word) for word in ([args] if is_one else args)]
        self._program = None if shell else os.fsdecode(executable or words[0])
        if self._program == sys.executable:
            self._program = "python3"
        self._command = words[0] if self._program is None else _joined(self._program, words[1:])
        _require_shell(words[0])
        if places.umask.mask != launch.umask:
            self._command = f"umask {places.umask.mask:03o}; {self._command}"
        self._cwd = places.resolved(os.fsdecode(cwd or "."))
        self._variables = _variables(env)
        self._sinks = (stdout, stderr)
        encoding, errors = options.get("encoding"), options.get("errors")
        is_text = encoding or errors or options.get("text") or options.get("universal_newlines")
        self.text_mode = bool(is_text)

        def end(binary: Any) -> Any:
            if not is_text:
                return binary
            return io.TextIOWrapper(binary, encoding or "utf-8", errors, write_through=True)

        self._input, self._outputs = _Input(), (_Output(self.wait), _Output(self.wait))
        self.stdin = end(self._input) if stdin == PIPE else None
        self.stdout, self.stderr = (
            end(io.BufferedReader(printed)) if sink == PIPE else None
            for sink, printed in zip(self._sinks, self._outputs, strict=True)
        )
        # The parent of a pipeline closes its end of the pipe before the next command has read it.
        raw = getattr(getattr(stdin, "buffer", stdin), "raw", None)
        self._upstream = raw if isinstance(raw, _Output) else None
        if self._upstream is None and hasattr(stdin, "read") and stdin is not sys.stdin:
            self._input.write(_as_bytes(stdin.read()))
        _unstarted.append(self)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            while _unstarted[0] is not self:
                _unstarted[0].wait()
            # Whatever happens, it is not run a second time.
            del _unstarted[0]
            self.returncode = _KILLED
            self._run(timeout)
        return self.returncode

    def poll(self) -> int:
        return self.wait()

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        if input and self.stdin:
            self.stdin.write(input)
        self.wait(timeout)
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def send_signal(self, signal: int = 0) -> None:
        if self.returncode is None:
            _unstarted.remove(self)
            self.returncode = _KILLED
            why = "nothing waited for it, so it never ran; sh.spawn() runs one in the background"
            tell(f"{self._command!r}: {why}")
            _never_ran.append(self)

    kill = terminate = send_signal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()

    def __class_getitem__(cls, item: object) -> type[Self]:
        return cls

    def _run(self, timeout: float | None) -> None:
        if self._upstream:
            self._input.write(self._upstream.printed.read())
        fed = self._input.take()
        _lay_out_files(f"{self._command} {self._cwd} {self._variables} {fed[:65536]!r}")
        output.flush()
        payload = given(
            cmd=self._command,
            cwd=None if (cwd := places.for_host(self._cwd)) == "." else cwd,
            env=self._variables or None,
            stdin=disk.as_payload(fed) if fed else None,
            timeout_s=LONGEST_SECONDS if timeout is None else max(timeout, 0.001),
            exact=True,
            merge=self._sinks[1] == STDOUT or None,
        )
        try:
            result = effect("sh.run", payload)
        except EffectError as error:
            is_about_cwd = error.type in ("FileNotFoundError", "OSError")
            raise from_effect(error, cwd if is_about_cwd else self._program) from None
        self._finish(result, timeout or LONGEST_SECONDS)

    def _finish(self, result: dict[str, Any], timeout: float) -> None:
        encoding = result.get("encoding", "utf-8")
        printed = [result[stream].encode(encoding) for stream in ("stdout", "stderr")]
        code = result["exit"]
        self.returncode = -result.get("signal", -_KILLED) if code is None else code
        if self._program and code in (126, 127) and _is_bashs_own(b"".join(printed), self._program):
            raise failure("ENOENT" if code == 127 else "EACCES", self._program)
        standard = (sys.stdout, sys.stderr)
        for data, sink, pipe, stream in zip(
            printed, self._sinks, self._outputs, standard, strict=True
        ):
            if sink == PIPE:
                pipe.printed = io.BytesIO(data)
            elif data and sink != subprocess.DEVNULL:
                _write(stream if sink is None else sink, data)
        if result["timedOut"]:
            out, err = (data or None for data in printed)
            raise subprocess.TimeoutExpired(self.args, timeout, out, err)
        is_kept = any(sink not in (None, STDOUT, subprocess.DEVNULL) for sink in self._sinks)
        if result["truncated"] and is_kept:
            why = "the command ran, but printed too much to keep; have it write to a file"
            raise failure("EFBIG", self._command, why=why)


def _lay_out_files(command: str) -> None:
    """Put on disk what the command may look for. An open log would be a question for each one."""
    if _MAY_REMOVE.search(command):
        disk.save_before_destroying()
    for file in list(disk.open_files):
        is_named = os.path.basename(file.place.path) in command
        if (is_named or not file.only_appends) and file.has_changes():
            file.save()
    disk.publish_named_in(command)
    for file in disk.open_files if launch.is_strict else ():
        # Reading a file again after each command must cost little, and ask nobody.
        is_cheap = file.place.is_in_workspace and file.size <= disk.INLINE_TEXT_BYTES
        is_named = os.path.basename(file.place.path) in command
        file.is_outdated |= is_named or (is_cheap and not (file.writers and file.is_log))


def _run_those_that_name(path: str) -> None:
    """In Python they would have started by now, and found the file."""
    for process in list(_unstarted):
        if process.stdin is None and os.path.basename(path) in str(process.args):
            process.wait()


def _joined(program: str, arguments: list[str]) -> str:
    # Bare, a first word with `=` would set a variable, and the second word would be run.
    quoted = shlex.quote(program)
    first = f"'{program}'" if "=" in program and quoted == program else quoted
    return " ".join([first, *map(shlex.quote, arguments)])


def _require_shell(program: str) -> None:
    if places.caller().kind == "python":
        raise failure("ENOENT", program)
    if not shell.wiring:
        tell(f"{program!r}: {_COMMANDS_ARE_OFF}")
        refusal = partial(_failure, "EACCES", program)
        raise for_lack_of("subprocess", refusal, _COMMANDS_ARE_OFF)


def _failure(code: str, name: Any, why: str) -> OSError:
    return failure(code, name, why=why)


def _variables(env: Any) -> dict[str, str]:
    """They are added to those that every command gets."""
    pairs = dict(os.environ if env is None else env).items()
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
    return {name: it for name, it in variables.items() if not environ.is_inherited(name, it)}


def _is_bashs_own(complaint: bytes, program: str) -> bool:
    speaker, _, rest = complaint.partition(b": ")
    return speaker.endswith(b"bash") and os.fsencode(program) + b": " in rest


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _write(sink: Any, data: bytes) -> None:
    if isinstance(sink, int):
        os.write(sink, data)
    elif getattr(sink, "closed", False):
        # The program closed its own handle, which leaves a child process its copy.
        with open(sink.name, "ab") as file:
            file.write(data)
    elif hasattr(sink, "buffer"):
        sink.flush()
        sink.buffer.write(data)
    else:
        sink.write(data.decode(errors="replace") if isinstance(sink, io.TextIOBase) else data)


def system(command: Any) -> int:
    code = Popen(command, shell=True).wait()
    return -code if code < 0 else code << 8


def which(cmd: Any, mode: int = 0, path: Any = None) -> str | None:
    """Where a command would find the program. Without --shell, none can be run."""
    if not shell.wiring:
        tell(f"shutil.which({cmd!r}) finds nothing: {_COMMANDS_ARE_OFF}")
        return None
    if "/" in (name := os.fsdecode(cmd)):
        return name if os.access(name, os.X_OK) else None
    found: str | None = effect("sh.which", {"name": name})["path"]
    return found


def _no_other_process(*arguments: Any) -> NoReturn:
    why = "a program is one process; subprocess.run() runs a command"
    raise for_lack_of("subprocess", partial(_failure, "ENOTSUP", None), why)


def boot() -> None:
    shell.before_commands.append(_lay_out_files)
    disk.before_moving.append(_run_those_that_name)
    vars(subprocess)["Popen"], vars(shutil)["which"] = Popen, which
    vars(os).update(system=system, waitstatus_to_exitcode=lambda s: -(s & 127) or s >> 8)
    vars(os).update(WEXITSTATUS=lambda status: status >> 8, WIFEXITED=lambda s: not s & 127)
    vars(os).update(dict.fromkeys(("fork", "execv", "execve", "kill", "pipe"), _no_other_process))


def was_one_to_run_beside_the_script() -> bool:
    """Whether the script started a command and never waited for it, as one does with a server."""
    return bool(_unstarted or _never_ran)


def finish() -> None:
    while _unstarted:
        _unstarted[0].wait()
