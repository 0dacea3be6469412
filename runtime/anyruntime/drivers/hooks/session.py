"""A run whose calls are the tool calls of an agent that this process starts."""

import os
import stat
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.spans import Spans
from anyruntime.drivers.hooks.agent import START_SECONDS, Claude, Codex, CodingAgent, end
from anyruntime.drivers.hooks.calls import Calls
from anyruntime.drivers.hooks.listener import Listener
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.model.errors import Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places
from anyruntime.posix.processes import ending_with_us

AGENTS: dict[str, type[CodingAgent]] = {"claude": Claude, "codex": Codex}
_LAST_WORDS = 300


class Wrapper(Session):
    """One run of one agent. Its value is `{"exit": CODE}`."""

    def __init__(
        self, places: Places, start: Start, front_end: FrontEnd, arguments: Sequence[str]
    ) -> None:
        self._arguments = arguments
        self._process: subprocess.Popen[bytes] | None = None
        self.exit_code: int | None = None
        """The agent's, if it ended by itself."""
        self._listener = Listener(places.for_run(start.options))
        try:
            super().__init__(places, start, front_end)
        except BaseException:
            self._listener.close()
            raise

    def prepare(self) -> None:
        agent = self.agent = AGENTS[self.start.options.program](self._arguments, self._listener)
        if why := agent.why_hooks_are_off():
            said = agent.trial_output.strip().rpartition("\n")[2][:_LAST_WORDS]
            raise UsageError(
                f"{agent.title} was not started, because anyconsole's hooks are not active in "
                f"it: {why}." + (f" It said: {said}" if said and said[0] != "{" else "")
            )

    @property
    def greeting(self) -> str:
        return f"{greeting_for(self)} With `wrap --sandbox`, only what leaves needs it."

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        calls = Calls(runner.pipeline, spans, self.agent, self.greeting)
        self._listener.serve(calls.post, calls.hear)
        process = self._process = self.agent.start(self.agent.command)
        try:
            with ending_with_us(process.pid):
                threading.Thread(target=self._outlive, args=(process, calls), daemon=True).start()
                if not self.agent.has_screen and not _may_wait_for_input():
                    calls.later(START_SECONDS, lambda: self._stop_if_unheard(calls))
                calls.run()
        finally:
            self._listener.close()
            end(process)
        if halt := self.stop.halt:
            return Result(halt.status, self.run.id, 0, 0, None, halt.error)
        calls.outline.enter(None)
        if not calls.has_heard:
            self.front_end.notice(f"No hook of {self.agent.title}'s ran, so nothing is on record.")
        code = self.exit_code = 128 - code if (code := process.returncode) < 0 else code
        failure = {"type": "AgentFailed", "message": f"{self.agent.title} exited with {code}"}
        if code:
            return Result("error", self.run.id, 0, 0, None, failure)
        return Result("ok", self.run.id, 0, 0, {"exit": code}, None)

    def _outlive(self, process: "subprocess.Popen[bytes]", calls: Calls) -> None:
        process.wait()
        calls.post(lambda: calls.end(f"{self.agent.title} ended"))

    def _stop_if_unheard(self, calls: Calls) -> None:
        if calls.has_heard:
            return
        why = f"no hook of ours ran in its first {START_SECONDS} s, so they are not active"
        self.stop.request(Halt("error", "HooksInactive", f"{self.agent.title} was stopped: {why}"))

    def pass_signal(self, number: int) -> None:
        """The agent decides what a signal means, and the run ends when the agent does."""
        if self._process:
            self._process.send_signal(number)
        else:
            self.interrupt()

    def execute(self) -> Result:
        try:
            return super().execute()
        finally:
            self._listener.close()


def greeting_for(session: Session) -> str:
    where = "wait in the console: run `anyconsole` in another terminal"
    where = "are denied" if session.front_end.on_ask == "deny" else where
    return f"anyconsole records this as {session.run.id}. Calls that need approval {where}."


def _may_wait_for_input() -> bool:
    """An agent reads a piped prompt to its end before it runs a hook."""
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False
