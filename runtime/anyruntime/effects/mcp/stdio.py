"""Messages as lines on pipes, and a server that is a child process."""

import os
import queue
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.messages import Closed, Hear, Message, Unreadable
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.posix.processes import ProcessGroup, write_at_once

_ENDLESS_BYTES = 8 * limits.MCP_MESSAGE_BYTES
_PIECE_BYTES = 1 << 16
_EXIT_SECONDS = 1.5


def read_messages(
    pipe: IO[bytes], read: Callable[[bytes], Message | Unreadable], hear: Hear
) -> str | None:
    """Until the pipe ends, or else returns what its writer did that is past bearing."""
    garbage = 0
    while line := pipe.readline(limits.MCP_MESSAGE_BYTES + 1):
        if len(line) > limits.MCP_MESSAGE_BYTES and not line.endswith(b"\n"):
            if (end := _end_of_line(pipe, line)) is None:
                return f"sent over {_ENDLESS_BYTES // limits.MIB} MiB with no end of line"
            heard: Message | Unreadable = messages.unreadable(messages.TOO_LONG, line, end)
        elif line.isspace():
            continue
        else:
            heard = read(line)
        hear(heard)
        garbage = garbage + 1 if isinstance(heard, Unreadable) else 0
        if garbage >= limits.MCP_GARBAGE_LINES:
            return f"sent {garbage:,} lines in a row that are not JSON-RPC"
    return None


def _end_of_line(pipe: IO[bytes], start: bytes) -> bytes | None:
    end, size = start[-_PIECE_BYTES:], len(start)
    while not end.endswith(b"\n") and (piece := pipe.readline(_PIECE_BYTES)):
        end, size = end[-_PIECE_BYTES:] + piece, size + len(piece)
        if size > _ENDLESS_BYTES:
            return None
    return end


class Outbox:
    """Writes lines on a thread of its own, so that a slow reader holds up nobody else."""

    def __init__(self, pipe: IO[bytes], on_broken: Callable[[], object] = lambda: None) -> None:
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._pipe, self._lock = pipe, threading.Lock()
        self._accepted = self._written = 0
        self._writer = threading.Thread(target=self._write, args=(pipe, on_broken), daemon=True)
        self._writer.start()

    def put(self, text: str) -> bool:
        """False, with nothing written, if the reader is too far behind."""
        if self._accepted - self._written > limits.MCP_BACKLOG_BYTES:
            return False
        line = text.encode(errors="replace") + b"\n"
        with self._lock:
            # Waking the writer costs more than the write. It is still the one to report a failure.
            with suppress(OSError, ValueError):
                is_idle = self._accepted == self._written
                if is_idle and write_at_once(self._pipe.fileno(), line):
                    return True
            self._accepted += len(line)
            self._lines.put(line)
        return True

    def close(self, seconds: float) -> None:
        """Waits at most that long for what was put to be read."""
        with self._lock:
            self._accepted += 1  # Never idle again, so the pipe is the writer's to close.
            self._lines.put(b"")
        self._writer.join(seconds)

    def _write(self, pipe: IO[bytes], on_broken: Callable[[], object]) -> None:
        try:
            with pipe:
                for line in iter(self._lines.get, b""):
                    pipe.write(line)
                    pipe.flush()
                    self._written += len(line)
        except OSError:
            on_broken()


class ProcessLink:
    """A server on stdio. It cannot outlive this process."""

    def __init__(
        self,
        command: list[str],
        env: dict[str, str],
        cwd: Path,
        hear: Hear,
        log: Callable[[str], None],
    ) -> None:
        self._group = _start(command, env, cwd)
        self._process, self._hear = self._group.leader, hear
        assert self._process.stdin is not None
        self._outbox = Outbox(self._process.stdin)
        self._last_words: deque[str] = deque(maxlen=5)
        self._logger = threading.Thread(target=self._read_log, args=(log,), daemon=True)
        self._logger.start()
        for work in (self._read, self._reap):
            threading.Thread(target=work, daemon=True).start()

    def send(self, message: Message, headers: Mapping[str, str]) -> None:
        if not self._outbox.put(message.text):
            self._last_words.append("It was ended, since it had stopped reading its input.")
            self._group.kill()

    def close(self) -> None:
        self._outbox.close(0)
        if not self._has_exited():
            self._process.terminate()
            self._has_exited()
        self._group.kill()
        self._logger.join(_EXIT_SECONDS)

    def _has_exited(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        return self._process.returncode is not None

    def _reap(self) -> None:
        """Its children may keep the pipes open."""
        self._process.wait()
        self._group.kill()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            why = read_messages(pipe, messages.from_server, self._hear)
        if why is None and self._has_exited():
            self._logger.join(_EXIT_SECONDS)
            code, said = self._process.returncode, " ".join(self._last_words)
            why = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            why += f": {said}" if said else ""
        self._group.kill()
        self._hear(Closed(f"the server {why or 'closed its output'}"))

    def _read_log(self, log: Callable[[str], None]) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as pipe:
            for line in _short_lines(pipe):
                self._last_words.append(line if len(line) < 500 else "…")
                log(line)


def _short_lines(pipe: IO[bytes]) -> Iterator[str]:
    """A long line is left out and not cut, since a cut through a key would get past scrubbing."""
    while line := pipe.readline(_PIECE_BYTES):
        if len(line) == _PIECE_BYTES:
            _end_of_line(pipe, line)
            line = b"[a line too long to show]"
        yield line.decode(errors="replace").rstrip()


def _start(command: list[str], env: dict[str, str], cwd: Path) -> ProcessGroup:
    bash, pipe = shutil.which("bash") or "/bin/bash", subprocess.PIPE
    try:
        argv = [find_program(command[0], cwd), *command[1:]]
        return ProcessGroup(bash, argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
    except (OSError, ValueError) as error:
        raise EffectError("mcp_unreachable", f"cannot start {command[0]}: {error}") from None


def find_program(name: str, cwd: Path) -> str:
    path = os.path.expanduser(name)
    if found := shutil.which(os.path.join(cwd, path) if "/" in path else path):
        return found
    message = (
        f"cannot start {name}: no such program is on PATH. Install it, or give its whole path."
    )
    raise EffectError("mcp_unreachable", message)
