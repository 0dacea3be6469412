"""Where config, data and the compiled interpreter live."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import platformdirs

from anyruntime.model.errors import UsageError
from anyruntime.model.options import Options

APP = "anyconsole"


@dataclass(frozen=True)
class Places:
    """The folders of one home."""

    config: Path
    data: Path
    cache: Path

    @classmethod
    def find(cls, home: str | Path | None = None) -> Self:
        home = home or os.environ.get("ANYCONSOLE_HOME")
        folders = (
            home or platformdirs.user_config_dir(APP),
            home or platformdirs.user_data_dir(APP),
            os.environ.get("ANYCONSOLE_CACHE") or platformdirs.user_cache_dir(APP),
        )
        return cls(*(Path(folder).expanduser().resolve() for folder in folders))

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def policy_file(self) -> Path:
        return self.config / "policy.toml"

    @property
    def tools(self) -> Path:
        return self.config / "tools"

    @property
    def themes(self) -> Path:
        return self.config / "themes"

    @property
    def store(self) -> Path:
        return self.data / "store.db"

    @cached_property
    def blobs(self) -> Path:
        return self.data / "blobs"

    @property
    def locks(self) -> Path:
        return self.data / "locks"

    @property
    def private(self) -> tuple[Path, ...]:
        """The folders that no program may see."""
        return (self.config, self.data, self.cache)

    def for_run(self, options: Options) -> Self:
        staged = Path(options.config_folder) if options.config_folder else None
        return replace(self, config=staged) if staged and staged.is_dir() else self

    def is_private(self, resolved: Path) -> bool:
        return any(resolved.is_relative_to(folder) for folder in self.private)


def private_folder(folder: Path) -> Path:
    """Create `folder` if need be, readable by its owner alone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise UsageError(
            f"cannot use {folder} as a private folder: {error.strerror}. "
            "Point ANYCONSOLE_HOME and ANYCONSOLE_CACHE at folders that you own."
        ) from error
    return folder
