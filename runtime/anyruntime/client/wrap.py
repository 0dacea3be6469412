"""Starting another maker's agent, or any command, with what it does recorded and gated."""

import os
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from anyruntime.client.subject import Subject
from anyruntime.drivers import starts
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.posix.signals import die_of_ctrl_c, passing_signals_on

if TYPE_CHECKING:
    from anyruntime.drivers.hooks.session import Wrapper
    from anyruntime.drivers.sandbox.session import Sandboxed

AGENT_NAMES = ("claude", "codex")
"""The commands whose tool calls we see, through their hooks."""


class WrappedRun:
    """A run that is claimed, for a command whose hooks or sandbox were found to work."""

    def __init__(
        self, session: "Wrapper | Sandboxed", greeting: str = "", has_screen: bool = False
    ) -> None:
        self._session = session
        self.run: RunSummary = session.run
        self.greeting = greeting
        self.has_screen = has_screen
        """The agent will draw on the terminal, so that nothing else may."""
        self._typed_signals: set[int] = set()

    def execute(self) -> tuple[Result, int | None]:
        """On the main thread. Also gives the command's exit code, if it ended by itself."""
        with passing_signals_on(self._session.pass_signal) as self._typed_signals:
            return self._session.execute(), self._session.exit_code

    def die_as_the_command_did(self) -> None:
        """End this process by Ctrl-C, if that is what ended the command."""
        if signal.SIGINT in self._typed_signals and self._session.exit_code == 128 + signal.SIGINT:
            die_of_ctrl_c()


class WrappedAgents(Subject):
    """Claude Code, Codex, and any other command."""

    def is_attended_agent(self, command: str, arguments: Sequence[str]) -> bool:
        """Whether it is Claude Code or Codex, about to open its screen for a person."""
        if command not in AGENT_NAMES:
            return False
        from anyruntime.drivers.hooks.session import AGENTS

        return AGENTS[command].draws_screen(arguments)

    def claim(
        self,
        command: str,
        arguments: Sequence[str],
        front_end: FrontEnd,
        sandbox: bool | None = None,
        **settings: Any,
    ) -> WrappedRun:
        """`settings` are fields of Options, with `policy` for a file of rules."""
        if command in AGENT_NAMES:
            return self._claim_agent(command, arguments, front_end, sandbox, settings)
        if sandbox is False:
            raise UsageError(
                f"only {' and '.join(AGENT_NAMES)} have hooks. Without the sandbox, nothing that "
                f"{command} does would be held or recorded. Leave out --no-sandbox."
            )
        from anyruntime.drivers.sandbox.commands import WrappedCommand

        name = os.fsencode(os.path.basename(command) or command).decode(errors="replace")
        start = starts.foreign(self._store, "sandbox", name, sandbox=True, **settings)
        return WrappedRun(WrappedCommand(self._places, start, front_end, [command, *arguments]))

    def _claim_agent(
        self,
        agent: str,
        arguments: Sequence[str],
        front_end: FrontEnd,
        sandbox: bool | None,
        settings: dict[str, Any],
    ) -> WrappedRun:
        from anyruntime.drivers.hooks.session import Wrapper

        sandbox = self._load_config().sandbox.default if sandbox is None else sandbox
        if not sandbox and settings.get("max_cost") is not None:
            raise UsageError("--max-cost needs --sandbox: only there do we see the model calls.")
        start = starts.foreign(self._store, "hooks", agent, shell=True, sandbox=sandbox, **settings)
        if sandbox:
            from anyruntime.drivers.sandbox.agents import SandboxedAgent

            inside = SandboxedAgent(self._places, start, front_end, arguments)
            return WrappedRun(inside, inside.greeting, inside.agent.has_screen)
        wrapper = Wrapper(self._places, start, front_end, arguments)
        return WrappedRun(wrapper, wrapper.greeting, wrapper.agent.has_screen)
