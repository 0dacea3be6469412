"""Consent without the console: messages on stderr, answers from stdin."""

import os
import stat
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from anyruntime.model.errors import UsageError
from anyruntime.posix.processes import has_input

if TYPE_CHECKING:
    from anyruntime.auth.consent import ConsentPrompt


def is_terminal() -> bool:
    descriptor = _stdin()
    return descriptor is not None and os.isatty(descriptor)


def _stdin() -> int | None:
    try:
        descriptor = sys.stdin.fileno()
        return descriptor if os.isatty(descriptor) or _is_pipe(descriptor) else None
    except (AttributeError, OSError, ValueError):
        return None


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


class Dialogue:
    """Never blocks: a thread left reading stdin would swallow whatever is typed next."""

    def __init__(self, prompt: "ConsentPrompt", tell: Callable[[str], None]) -> None:
        self._prompt = prompt
        self._tell = tell
        self._descriptor = _stdin()
        self._typed = b""
        if prompt.url:
            self._invite()
        else:
            tell(f"{prompt.keyring_problem}\nKeep the grant in memory, for this run only? [y/N]")

    def _invite(self) -> None:
        prompt = self._prompt
        name = prompt.provider + (f" ({prompt.account})" if prompt.account else "")
        scopes = f" with the scopes {', '.join(prompt.scopes)}" if prompt.scopes else ""
        lines = [f"To connect {name}{scopes}, open:", str(prompt.url)]
        if self._descriptor is not None:
            lines += ["If the browser is on another machine, paste here the address it ends on."]
        self._tell("\n".join(lines))

    def poll(self) -> bool:
        """Act on what has been typed, and say whether the prompt is over."""
        prompt = self._prompt
        line = None if prompt.is_answered else self._line()
        if line is not None and prompt.url is None:
            if line.lower() in ("y", "yes"):
                prompt.accept_memory_only()
                self._invite()
            else:
                prompt.cancel()
        elif line:
            try:
                prompt.paste(line)
            except UsageError as error:
                self._tell(f"Not accepted: {error}")
        return prompt.is_over

    def _line(self) -> str | None:
        # A byte at a time, to leave the next line for whoever reads after us.
        while self._descriptor is not None and has_input(self._descriptor):
            byte = os.read(self._descriptor, 1)
            self._typed += byte
            if not byte:
                self._descriptor = None
            if byte in (b"", b"\n") or len(self._typed) > 65_536:
                line, self._typed = self._typed, b""
                return line.decode(errors="replace").strip()
        return None
