"""One connection of an MCP client, as one run."""

import re
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from anyruntime.broker.performer import Performer
from anyruntime.broker.spans import Spans
from anyruntime.config import MCP_NAME, McpServer
from anyruntime.drivers.mcp.relay import Relay
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.effects.mcp.access import Access
from anyruntime.effects.mcp.facts import RELAY_PREFIX
from anyruntime.effects.mcp.stdio import find_program
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places


class RelaySession(Session):
    """`command`, if any, stands in for that of the server's table."""

    def __init__(
        self,
        places: Places,
        start: Start,
        front_end: FrontEnd,
        command: list[str],
        pipes: tuple[IO[bytes], IO[bytes]],
    ) -> None:
        self._name = start.options.program.removeprefix(RELAY_PREFIX)
        self._command, self._pipes = command, pipes
        self._relay: Relay | None = None
        super().__init__(places, start, front_end)

    def prepare(self) -> None:
        name, environment = self._name, self.environment
        if not re.search(MCP_NAME, name):
            raise UsageError("a server's name is at most 64 letters, digits, `_` and `-`.")
        settings = environment.config.mcp.get(name) or McpServer()
        if self._command:
            settings = replace(settings, command=self._command, url=None, credential=None)
        if not settings.is_reachable:
            raise UsageError(
                f"{name} has no command or url. Give one under [mcp.{name}] in "
                f"{environment.places.config_file}, or run `anyconsole mcp {name} -- COMMAND...`."
            )
        try:
            if settings.command:
                find_program(settings.command[0], Path.cwd())
        except EffectError as error:
            raise UsageError(error.message) from None
        self._settings = settings

    def drive(self, performer: Performer, spans: Spans) -> Result:
        parts = performer.pipeline.parts
        access = parts.provide(Access(parts, self._name, self._settings))
        self._relay = Relay(performer.pipeline, access, self._pipes)
        self._relay.run()
        halt = self.stop.halt
        if halt is None or halt.status == "ok":
            return Result("ok", self.run.id, 0, 0, None, None)
        return Result(halt.status, self.run.id, 0, 0, None, halt.error)

    def leave(self) -> None:
        """A signal is how most clients say goodbye."""
        self.stop.request(Halt("ok", "Left", "the client left"))

    def execute(self) -> Result:
        try:
            return super().execute()
        finally:
            # After the closing record: a client that finds the server slow to end kills us.
            if self._relay:
                self._relay.close()
