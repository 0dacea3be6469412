"""The setting in which a call has its meaning."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anyruntime.auth.scrub import Scrubber
from anyruntime.config import Config
from anyruntime.model.options import Options
from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store.mcp_tools import KnownTools

if TYPE_CHECKING:
    from anyruntime.catalogs import Catalogs


class Environment:
    """All that the facts of a call depend on. It exists without a run, for `inspect` and edits."""

    def __init__(self, places: Places, config: Config, options: Options) -> None:
        self.places = places
        self.config = config
        self.options = options
        self.workspace = Path(options.workspace)
        self.files_with_keys: dict[Path, bytes] = {}
        """What each such file held when the run last saw it; nothing, if a resume found it gone."""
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
    def mcp_tools(self) -> KnownTools:
        return KnownTools(self.places)

    @cached_property
    def catalogs(self) -> "Catalogs":
        from anyruntime.catalogs import Catalogs

        return Catalogs.load(self.places, self.config)
