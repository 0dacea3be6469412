"""What `sh.*` and `fs.*` share: the switch, the workspace, and the paths that are off limits."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import FileNames
from anyruntime.places import Places

OUTSIDE = "outside the workspace"

_PATH_CHARACTERS = 4096
_MOST_LINKS = 40
_NAMED_ERRORS = (FileNotFoundError, PermissionError, FileExistsError)


class Location(NamedTuple):
    """Where a path that a program wrote leads."""

    path: Path
    """Absolute, with every link resolved."""
    is_inside: bool
    name: str
    """As rules see it: relative when inside the workspace."""
    names: FileNames


def require_shell(environment: Environment) -> None:
    if not environment.options.shell:
        message = "sh and fs are off in this run; pass --shell to turn them on"
        raise EffectError("unavailable", message)


@contextmanager
def os_errors(subject: object) -> Iterator[None]:
    """Turn the system's refusals into the errors that programs match on."""
    try:
        yield
    except OSError as error:
        kind = type(error) if isinstance(error, _NAMED_ERRORS) else OSError
        raise EffectError(kind.__name__, f"{error.strerror or error}: {subject}") from error


def locate(environment: Environment, written: str) -> Location:
    if not environment.options.has_files:
        require_shell(environment)
    if not written or "\0" in written or len(written) > _PATH_CHARACTERS:
        raise EffectError("TypeError", f"a path is 1 to {_PATH_CHARACTERS} characters, without NUL")
    with os_errors(written):
        workspace = Path(os.path.realpath(environment.workspace))
        asked = workspace / os.path.expanduser(written)
        path = Path(os.path.realpath(asked))
        through = [name for name in _names_on_the_way(asked) if is_unicode(name)]
    if not is_unicode(str(path)):
        raise EffectError("OSError", f"{written} leads to a name that is not UTF-8")
    OffLimits(environment.places).check(path)
    is_inside = path.is_relative_to(workspace)
    name = str(path.relative_to(workspace) if is_inside else path)
    others = tuple(dict.fromkeys(other for other in through if other != str(path)))
    return Location(path, is_inside, name, FileNames(str(workspace), str(path), others))


def _names_on_the_way(asked: Path) -> Iterator[str]:
    """The path as asked for, and as it reads after each of its links is followed."""
    yield os.path.normpath(asked)
    reached, ahead, links = "/", list(asked.parts), 0
    while ahead and links < _MOST_LINKS:
        step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
        if os.path.islink(step):
            ahead[:0] = Path(os.readlink(step)).parts
            links += 1
            yield os.path.normpath(os.path.join(reached, *ahead))
        else:
            reached = step


def is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def own_paths(places: Places) -> list[Path]:
    """The private folders, and whatever the config in them links to, as dotfile managers do."""
    linked = (places.config_file, places.policy_file, places.tools, *places.tools.glob("*.toml"))
    targets = (Path(os.path.realpath(path)) for path in linked)
    return list(dict.fromkeys([*places.private, *(t for t in targets if not places.is_private(t))]))


class OffLimits:
    """Knows our files by identity too, since mounts, hard links and case give them other names."""

    def __init__(self, places: Places) -> None:
        self._own = own_paths(places)
        # /proc shows this process's memory and environment.
        self._roots = [*self._own, Path("/proc")]
        self._statuses = [status for root in self._roots if (status := _status(root))]

    def is_root(self, status: os.stat_result | None) -> bool:
        return status is not None and any(os.path.samestat(status, own) for own in self._statuses)

    def check(self, resolved: Path) -> None:
        if (
            any(resolved.is_relative_to(root) for root in self._roots)
            or any(self.is_root(_status(path)) for path in (resolved, *resolved.parents))
            or self._is_hard_link(resolved)
        ):
            raise EffectError(
                "PermissionError", f"{resolved} is off limits: it exposes anyconsole's own state"
            )

    def _is_hard_link(self, resolved: Path) -> bool:
        status = _status(resolved)
        if status is None or not stat.S_ISREG(status.st_mode) or status.st_nlink < 2:
            return False
        # Other runs make and remove folders there meanwhile, which `rglob` would raise for.
        folders = (found for root in self._own for found in os.walk(root))
        own_files = (_status(Path(at, name)) for at, _, names in folders for name in names)
        return any(own and os.path.samestat(status, own) for own in own_files)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except OSError:
        return None
