"""The setting in which a call has its meaning."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.config import McpServer, UserConfig
from anyruntime.model.options import Options
from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store.mcp_tools import KnownTools

if TYPE_CHECKING:
    from anyruntime.auth.key_files import KeyInFile
    from anyruntime.auth.variables import SandboxSecrets
    from anyruntime.catalogs import Catalogs


class Environment:
    """All that the facts of a call depend on. It exists without a run, for `inspect` and edits."""

    def __init__(self, places: Places, config: UserConfig, options: Options) -> None:
        self.places = places
        self.config = _with_servers(config, options)
        self.options = options
        self.workspace = Path(options.workspace)
        self.keeps_history = not options.no_snapshot
        """Whether what a command changes is kept. A workspace past the limit turns this off."""
        self.files_with_keys: dict[Path, bytes] = {}
        """What each such file held when the run last saw it; nothing, if a resume found it gone."""
        self.keys_read: set[KeyInFile] = set()
        """Where keys stood in the files that the program has read. They go back to such places."""
        self.changed_after_keys: set[Path] = set()
        """The paths that the program has changed since it first read a key."""
        self.tool_answers: Object = {}
        """By its key, the JSON of each read that was made for the command at hand."""

    @cached_property
    def scrubber(self) -> Scrubber:
        scrubber = Scrubber.for_config(self.config)
        if self.options.has_files:
            from anyruntime.auth.key_files import dotenv_files, learn_keys_in

            # Known from the start, since a command can print a key without its variable's name.
            for path in dotenv_files(self.workspace):
                learn_keys_in(scrubber, self.config, path)
        return scrubber

    @cached_property
    def sandbox_secrets(self) -> "SandboxSecrets":
        from anyruntime.auth.variables import SandboxSecrets

        return SandboxSecrets(self.scrubber, self.config, self.options.env)

    @cached_property
    def mcp_tools(self) -> KnownTools:
        return KnownTools(self.places)

    @cached_property
    def catalogs(self) -> "Catalogs":
        from anyruntime.catalogs import Catalogs

        return Catalogs.load(self.places, self.config)


def _with_servers(config: UserConfig, options: Options) -> UserConfig:
    """Let each command that the run was given stand in for that of its server's table."""
    given = {name: started_by(config, name, command) for name, command in options.servers.items()}
    return replace(config, mcp=config.mcp | given) if given else config


def started_by(config: UserConfig, server: str, command: list[str]) -> McpServer:
    """The server's table, with `command` in the place of its own or of all that goes with a url."""
    table = config.mcp.get(server, McpServer())
    return replace(table, command=command, url=None, credential=None, headers={})
