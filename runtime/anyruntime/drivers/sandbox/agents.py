"""Claude Code or Codex in the sandbox: its hooks and its requests, in one run."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.call import Call
from anyruntime.config import Llm
from anyruntime.drivers.call_loop import Caller, CallLoop
from anyruntime.drivers.hooks.calls import Calls
from anyruntime.drivers.hooks.listener import Listener
from anyruntime.drivers.hooks.session import AGENTS, greeting_for
from anyruntime.drivers.sandbox.agent_homes import HOMES
from anyruntime.drivers.sandbox.commands import WrappedCommand
from anyruntime.drivers.sandbox.mounts import Mount, Mounts
from anyruntime.drivers.sandbox.reach import Reach
from anyruntime.drivers.sandbox.settings import OWN_FOLDER
from anyruntime.drivers.starts import Start
from anyruntime.model.errors import Halt
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places

_SCRIPT, _SOCKET = OWN_FOLDER / "hook.py", OWN_FOLDER / "hooks"


class _ListenerOutside(Listener):
    """The hooks' socket, as a hook in the sandbox reaches it."""

    def command(self, failure_code: int) -> str:
        # From in there, a process out here has the id 0, which none in there can have.
        words = (os.path.realpath(sys.executable), "-I", "-S", _SCRIPT, _SOCKET, 0, failure_code)
        return "exec " + shlex.join(map(str, words))

    def mount(self, mounts: Mounts) -> None:
        mounts.by_path[_SCRIPT] = Mount("content", self._script.read_bytes())
        mounts.by_path[_SOCKET] = Mount("read", Path(self._path))


class _CallsAndRequests(Calls):
    """Stops an agent whose hooks are off before a model can give it work.

    This stands in for a trial start, which would run the agent outside the sandbox.
    """

    def submit(self, call: Call[Any], caller: Caller) -> None:
        if not self.has_heard and '"tools":' in str(call.input.get("body")):
            why = (
                f"{self.agent.title} was stopped, because anyconsole's hooks are not active in "
                "it. Managed settings, a script around it or an old version can cause that"
            )
            raise Halt("error", "HooksInactive", why)
        super().submit(call, caller)


class SandboxedAgent(WrappedCommand):
    """One run of one agent. Each of its tool calls is a call, and so is each of its requests."""

    is_one_call = False

    def __init__(
        self, places: Places, start: Start, front_end: FrontEnd, arguments: Sequence[str]
    ) -> None:
        self._listener = _ListenerOutside(places)
        try:
            self.agent = AGENTS[start.options.program](arguments, self._listener)
            super().__init__(places, start, front_end, self.agent.command)
        except BaseException:
            self._listener.close()
            raise

    def prepare(self) -> None:
        super().prepare()
        environment, walls = self.environment, self.walls
        for name in os.environ.keys() - self.agent.variables.keys():
            walls.variables.pop(name, None)
        self._listener.mount(walls.mounts)
        home = HOMES[self.agent.name](self.agent, walls, environment)
        for text in home.notices:
            self.front_end.notice(text)
        origins = [*environment.config.llm.origins, *home.model_origins]
        environment.config = replace(environment.config, llm=Llm(origins=origins))
        self._reach = Reach.for_run(environment)

    @property
    def greeting(self) -> str:
        return greeting_for(self)

    def call_loop(self, pipeline: Pipeline, spans: Spans) -> CallLoop:
        calls = self._calls = _CallsAndRequests(pipeline, spans, self.agent, self.greeting)
        self._listener.serve(calls.post, calls.hear)
        return calls

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        result = super().drive(runner, spans)
        if not self.stop.halt:
            self._calls.outline.enter(None)
        return result

    def why_it_may_have_failed(self) -> list[str]:
        """An agent does not end for want of a file. The receipt names the request that failed."""
        return []

    def execute(self) -> Result:
        try:
            return super().execute()
        finally:
            self._listener.close()
