"""MCP servers: standing in for one, and checking those that are configured."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from anyruntime.client.subject import Subject
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.store.mcp_tools import KnownTools

if TYPE_CHECKING:
    from anyruntime.client.adopting import Adoption
    from anyruntime.client.starts import OwnRun


class McpServers(Subject):
    """The `[mcp.NAME]` tables of config.toml."""

    def names(self) -> list[str]:
        return list(self._load_config().mcp)

    def relay(
        self,
        name: str,
        command: list[str],
        pipes: tuple[IO[bytes], IO[bytes]],
        front_end: FrontEnd,
        **settings: Any,
    ) -> "OwnRun":
        """A run for the client that writes to the first pipe and reads the second."""
        from anyruntime.client.starts import OwnRun
        from anyruntime.drivers import starts
        from anyruntime.drivers.mcp.relay import RelaySession
        from anyruntime.effects.mcp.calls import RELAY_PREFIX

        start = starts.foreign(self._store, "mcp", RELAY_PREFIX + name, **settings)
        return OwnRun(RelaySession(self._places, start, front_end, command, pipes))

    def adopt(self, file: Path, *, revert: bool = False) -> "Adoption":
        """Put each server of a client's config behind the relay, or take it out again."""
        from anyruntime.client import adopting

        try:
            return (adopting.revert if revert else adopting.adopt)(self._places, file)
        except OSError as error:
            raise UsageError(f"cannot change {file}: {error.strerror}") from error

    def trust_marks(self, name: str) -> None:
        """From now on, take the server's word for which of its tools only read."""
        from anyruntime.client.adopting import set_in_config

        self._load_config()
        try:
            set_in_config(self._places, ("mcp", name), {"trust_hints": True})
        except OSError as error:
            raise UsageError(f"cannot change config.toml: {error.strerror}") from error

    def problems(self) -> Iterator[str]:
        """What can be told without starting or reaching any server."""
        from anyruntime.auth import keys, refs
        from anyruntime.auth.grants import Grants
        from anyruntime.effects.mcp.stdio import find_program

        config, places = self._load_config(), self._places
        for name, server in config.mcp.items():
            try:
                if server.command:
                    find_program(server.command[0], Path.cwd())
            except EffectError as error:
                yield f"{name}: {error.message}"
            for ref in filter(None, (*server.key_refs, server.credential)):
                if refs.is_oauth(config, ref):
                    if ref not in Grants(places).stored_refs():
                        yield f"{name} is not connected. Run `anyconsole auth connect {name}`."
                elif not keys.has_secret(places, config, ref):
                    yield f"{name} lacks a key. Run `anyconsole secret set {ref}`."
            tools = KnownTools(places).of(name)
            if changed := [tool for tool, each in tools.items() if each.has_changed]:
                yield f"{name} has changed {', '.join(changed)}. The next call to each will ask."
