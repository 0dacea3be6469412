"""The setting in which a call has its meaning."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anyruntime.auth.scrub import Scrubber
from anyruntime.config import Config
from anyruntime.model.options import Options
from anyruntime.places import Places

if TYPE_CHECKING:
    from anyruntime.catalogs import Catalogs


class Environment:
    """All that the facts of a call depend on. It exists without a run, for `inspect` and edits."""

    def __init__(self, places: Places, config: Config, options: Options) -> None:
        self.places = places
        self.config = config
        self.options = options
        self.workspace = Path(options.workspace)

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber.for_config(self.config)

    @cached_property
    def catalogs(self) -> "Catalogs":
        from anyruntime.catalogs import Catalogs

        return Catalogs.load(self.places, self.config)
