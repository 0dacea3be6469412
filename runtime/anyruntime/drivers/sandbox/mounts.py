"""A file system made of chosen parts of the host's, as bubblewrap's options."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from anyruntime.effects.confinement import Word, devices
from anyruntime.model.errors import UsageError

MOST_MOUNTS = 1000
_MOST_LINKS = 40
_ROOT = Path("/")


class Mount(NamedTuple):
    """What stands at one path."""

    kind: Literal["read", "write", "empty", "hidden", "content", "program", "copy"]
    """A copy is a file that can be changed, and belongs in an empty folder."""
    source: Path | bytes | None = None
    """The content, or the host's path if that is another."""


def links_on_the_way(path: Path) -> tuple[Path, dict[Path, str]]:
    """Where an absolute path leads, and each link that it passes, with the link's text."""
    reached, ahead = "/", list(path.parts)
    links: dict[Path, str] = {}
    for _ in range(_MOST_LINKS):
        while ahead:
            step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
            if os.path.islink(step):
                text = links[Path(step)] = os.readlink(step)
                ahead[:0] = Path(text).parts
                break
            reached = step
    return Path(reached), links


class Mounts:
    """Starts with nothing. The deepest mount on a path's way decides what is there."""

    def __init__(self) -> None:
        self.by_path: dict[Path, Mount] = {}
        self._links: dict[Path, str] = {}
        self._pinned: set[Path] = set()

    def put(self, path: Path, mount: Mount) -> Path:
        """Mount where `path` leads, and keep the links on its way. Gives that place."""
        real, links = links_on_the_way(path)
        self._links |= links
        self.by_path[real] = mount
        return real

    def show(self, path: Path) -> None:
        """Lend `path` for reading, if it exists and is not in sight already."""
        if os.path.exists(path):
            real, links = links_on_the_way(path)
            self._links |= links
            if not self.shows(real):
                self.by_path.setdefault(real, Mount("read"))

    def cover(self, real: Path, mount: Mount, *, pins: bool = False) -> None:
        """Mount over a path of the host's, if that is in sight.

        With `pins`, no folder above it can be renamed to make room for another in its place.
        """
        if self.shows(real):
            self._pinned.update(filter(self.can_change, real.parents) if pins else ())
            self.by_path[real] = mount

    def nearest(self, real: Path) -> Mount | None:
        return next(filter(None, map(self.by_path.get, chain([real], real.parents))), None)

    def shows(self, real: Path) -> bool:
        """Whether the host's own file is there."""
        return self.nearest(real) in (Mount("read"), Mount("write"))

    def can_change(self, real: Path) -> bool:
        return self.nearest(real) == Mount("write")

    def check_count(self) -> None:
        if len(self.by_path) + len(self._pinned) > MOST_MOUNTS:
            raise UsageError(
                f"the sandbox would need over {MOST_MOUNTS:,} mounts for the repositories, "
                "settings and .env files here. Start it in the folder of one project."
            )

    def words(self) -> list[Word]:
        self.check_count()
        ordered = sorted(self.by_path.items(), key=lambda each: len(each[0].parts))
        words: list[Word] = []
        if _ROOT in self.by_path:
            words += _words(*ordered.pop(0))
        words += ["--tmpfs", "/dev", *self._pins(), "--dev", "/dev", "--proc", "/proc", *devices()]
        for path, mount in ordered:
            # A mount that adds nothing would still keep its file from being replaced.
            if not (mount == Mount("write") and self.can_change(path.parent)):
                words += _words(path, mount)
        for path, text in self._links.items():
            if self.nearest(path) in (None, Mount("empty")):
                words += ["--symlink", text, path]
        # So that a write to a place that is not there fails, and does not seem to work.
        sealed = [path for path, mount in ordered if mount.kind == "hidden" and path.is_dir()]
        for path in (*sealed, _ROOT):
            words += ["--remount-ro", path]
        return words

    def _pins(self) -> Iterator[Word]:
        """A folder that is a mount point anywhere cannot be renamed. Mounting in a copy, which
        the new /dev then covers, adds no boundary that would break `mv` or hard links."""
        for folder in sorted(self._pinned):
            yield from ("--ro-bind", folder, f"/dev{folder}")


def _words(path: Path, mount: Mount) -> list[Word]:
    source = path if mount.source is None else mount.source
    if mount.kind == "hidden" and not path.is_dir():
        return ["--ro-bind", os.devnull, path]
    if mount.kind in ("empty", "hidden"):
        return ["--tmpfs", path]
    if mount.kind == "program":
        return ["--perms", "0755", "--ro-bind-data", source, path]
    if mount.kind == "copy":
        return ["--perms", "0600", "--file", source, path]
    option = {"read": "--ro-bind", "write": "--bind", "content": "--ro-bind-data"}[mount.kind]
    return [option, source, path]
