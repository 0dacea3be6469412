"""Starting another maker's agent, with its tool calls recorded and gated."""

from collections.abc import Sequence
from typing import Any

from anyruntime.client.subject import Subject
from anyruntime.drivers import starts
from anyruntime.drivers.hooks.session import Wrapper
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.posix.signals import passing_signals_on


class WrappedRun:
    """A run that is claimed, for an agent whose hooks were found to work."""

    def __init__(self, wrapper: Wrapper) -> None:
        self._wrapper = wrapper
        self.run: RunSummary = wrapper.run
        self.greeting: str = wrapper.greeting
        self.has_screen: bool = wrapper.agent.has_screen
        """The agent will draw on the terminal, so that nothing else may."""

    def execute(self) -> tuple[Result, int | None]:
        """On the main thread. Also gives the agent's exit code, if it ended by itself."""
        with passing_signals_on(self._wrapper.pass_signal):
            return self._wrapper.execute(), self._wrapper.exit_code


class WrappedAgents(Subject):
    """Claude Code and Codex."""

    def claim(
        self, agent: str, arguments: Sequence[str], front_end: FrontEnd, **settings: Any
    ) -> WrappedRun:
        """`settings` are fields of Options, with `policy` for a file of rules."""
        start = starts.foreign(self._store, "hooks", agent, shell=True, **settings)
        return WrappedRun(Wrapper(self._places, start, front_end, arguments))
