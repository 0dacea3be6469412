"""What starting either agent comes to: its command line, and a check that it runs our hooks."""

import os
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, ClassVar, Literal

from anyruntime.drivers.hooks.listener import Listener
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object

HOLD_SECONDS = 86_400
START_SECONDS = 30
_GRACE_SECONDS = 5

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop"),
)
# A hook that blocks one of these makes the agent go on working.
_NEVER_BLOCKED = ("Stop", "SubagentStop")


class Agent(ABC):
    """One launch of an agent, with hooks that last as long as it does."""

    name: ClassVar[Literal["claude", "codex"]]
    title: ClassVar[str]
    takes_allow: ClassVar[bool]
    """Whether a hook says "allow" to let a call through, or says nothing."""
    elsewhere: ClassVar[tuple[str, ...]]
    """Options, and commands, with which the work is done by a process that has no hooks of ours."""
    unattended: ClassVar[tuple[str, ...]]
    """Words with which it goes to work at once, and draws no screen."""

    def __init__(self, arguments: Sequence[str], listener: Listener) -> None:
        if not (program := shutil.which(self.name)):
            raise UsageError(f"`{self.name}` is not on PATH. Install {self.title} first.")
        self.program = os.path.abspath(program)
        self.listener = listener
        self.variables = dict(os.environ)
        self.options = list(takewhile(lambda word: word != "--", arguments))
        self.rest = list(arguments[len(self.options) :])
        self.has_screen = not any(word in self.unattended for word in self.options)
        for place, word in enumerate(self.options):
            if word.partition("=")[0] in self.elsewhere and (word.startswith("-") or not place):
                raise self.refusal(word)
        self.command = [self.program, *self.hooked_options(), *self.rest]

    @abstractmethod
    def hooked_options(self) -> list[str]:
        """The user's options, with ours. Raises UsageError for one that would undo ours."""

    @abstractmethod
    def why_hooks_are_off(self) -> str | None:
        """Found by a trial start, in which no model is called."""

    def refusal(self, words: str) -> UsageError:
        return UsageError(
            f"with `{words}`, {self.title} would work without anyconsole's hooks, so nothing "
            "would be held or recorded. Leave it out."
        )

    def handler(self, event: str) -> Object:
        blocks = event not in _NEVER_BLOCKED
        return {
            "type": "command",
            "command": self.listener.command(2 if blocks else 1),
            "timeout": HOLD_SECONDS,
            **({"onFailure": "block"} if blocks else {}),
            **({"statusMessage": "Waiting for anyconsole"} if event == "PreToolUse" else {}),
        }

    def try_out(self, options: list[str], has_answered: Callable[[], bool], ask: str = "") -> bool:
        """Start the agent apart from the terminal and the workspace, until it `has_answered`."""
        deadline, folder = time.monotonic() + START_SECONDS, self.listener.folder
        with (folder / "trial").open("wb") as output:
            pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            process = self.start([self.program, *options], cwd=folder, bufsize=0, **pipes)
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(ask.encode()) if ask else process.stdin.close()
            while process.poll() is None and time.monotonic() < deadline:
                if has_answered():
                    return True
            return has_answered()
        finally:
            process.stdin.close()
            end(process)

    @property
    def trial_output(self) -> str:
        return (self.listener.folder / "trial").read_text(errors="replace")

    def start(self, command: list[str], **popen: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(command, env=self.variables, **popen)
        except OSError as error:
            raise UsageError(f"{self.program} cannot be started: {error.strerror}.") from error


def end(process: "subprocess.Popen[bytes]") -> None:
    """Asked first, so that it can put the terminal back."""
    process.terminate()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
