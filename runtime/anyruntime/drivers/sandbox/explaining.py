"""Telling the user about a path that the sandbox lacks, and about files that it lost or changed."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from anyruntime.auth.key_files import SEARCHED_BYTES, covers_in
from anyruntime.auth.scrub import Scrubber
from anyruntime.drivers.sandbox.git import why_git_may_fail
from anyruntime.drivers.sandbox.mounts import Mount, Mounts, links_on_the_way
from anyruntime.model.file_changes import FileChange, listed
from anyruntime.places import Places
from anyruntime.posix.files import open_unlinked

MOST_KEPT = 1000
_MOST_NAMED = 3
_MOST_LOOKED_AT = 200
_MOST_SEARCHED = 1000
_PATH = re.compile(r"""(?<![\w:/.~$-])(?:~|\$HOME|\.\.)?/[^\s\0'"`;|&<>():,]{1,1000}""")
_QUOTED_PATH = re.compile(r"""['"]([~/][^'"\n\0]{1,1000})['"]""")
_IN_GENERAL = (
    "If it missed a file: the sandbox has only this folder and the system's. "
    "--read PATH or --write PATH lends more."
)


class PathAdvice:
    """Says which option would lend a path that the command, or its output, names."""

    def __init__(self, mounts: Mounts, places: Places, workspace: Path, home: Path) -> None:
        self._mounts, self._places, self._workspace, self._home = mounts, places, workspace, home
        self._named: dict[Path, None] = {}
        self._command, self._has_advised = "", False
        self._empty_folders: dict[Path, int] = {}

    def before(self, command: Sequence[str]) -> list[str]:
        """About the paths in the command's words that are there outside, and not inside."""
        self._named = self._paths_in(command[1:])
        self._command = " ".join(command)
        return self._advice(path for path in self._named if os.path.exists(path))

    def after_failure(self, output: str, *, has_other_cause: bool) -> list[str]:
        """Advise on the paths in the command's words and `output`: we do not see what it opened."""
        unmade = [path for path in self._named if not os.path.exists(path)]
        found = self._advice([*unmade, *self._paths_in([output])])
        if self._has_advised or has_other_cause:
            return found
        return [why_git_may_fail(self._mounts, self._workspace, self._command) or _IN_GENERAL]

    def _paths_in(self, texts: Iterable[str]) -> dict[Path, None]:
        names: list[str] = []
        for text in texts:
            names += [*_QUOTED_PATH.findall(text), *_PATH.findall(text)]
            names += [text] if len(text) < 1000 and os.path.lexists(self._workspace / text) else []
        full = (re.sub(r"^(~|\$HOME)(?=/)", lambda _: str(self._home), name) for name in names)
        return {
            links_on_the_way(self._workspace / name)[0]: None
            for name in islice(dict.fromkeys(full), _MOST_LOOKED_AT)
        }

    def _advice(self, paths: Iterable[Path]) -> list[str]:
        found = list(islice(filter(None, map(self._about, paths)), _MOST_NAMED))
        self._has_advised = self._has_advised or bool(found)
        return found

    def _about(self, path: Path) -> str | None:
        mount = self._mounts.nearest(path)
        if path.parts[1:2] in (("dev",), ("proc",)):
            return None
        if self._places.is_private(path):
            return f"{path} is anyconsole's own, and cannot be lent to the sandbox."
        if not os.path.exists(path):
            is_writable = mount == Mount("write") or (
                mount == Mount("empty") and self._is_on_the_way(path.parent)
            )
            if is_writable or path.parent == Path("/") or not os.access(path.parent, os.W_OK):
                return None
            return f"{path.parent} cannot be written in the sandbox. {_lend('write', path.parent)}"
        if (mount is None or mount.kind in ("empty", "hidden")) and not self._is_on_the_way(path):
            return f"{path} is not in the sandbox. {_lend('read', path)}, or with --write."
        return None

    def _is_on_the_way(self, path: Path) -> bool:
        """Whether the sandbox has a folder of that name, if only to hold a mount."""
        return path.is_dir() and any(each.is_relative_to(path) for each in self._mounts.by_path)

    def hold_empty_folders(self, pid: int) -> None:
        """Keep the home and /tmp open, so that what is in them outlasts the sandbox."""
        for path, mount in self._mounts.by_path.items():
            if mount == Mount("empty"):
                self._empty_folders[path] = os.open(f"/proc/{pid}/root{path}", os.O_RDONLY)

    def rescue_files(self) -> list[str]:
        """Copy out the files that look like results, and were written where nothing stays."""
        left: dict[Path, str] = {}
        for top, descriptor in self._empty_folders.items():
            left.update(islice(self._results_in(top, f"/proc/self/fd/{descriptor}"), MOST_KEPT + 1))
        words = [self._keep(left)] if left else []
        while self._empty_folders:
            os.close(self._empty_folders.popitem()[1])
        return words

    def _results_in(self, top: Path, held: str) -> Iterator[tuple[Path, str]]:
        """Dot files and most of /tmp are a program's own notes, which are meant to go."""
        for folder, folders, files in os.walk(held):
            inside = top / os.path.relpath(folder, held)
            for names in (folders, files):
                names[:] = [
                    name
                    for name in sorted(names)
                    if not name.startswith(".") and inside / name not in self._mounts.by_path
                ]
            for name in files:
                path, source = inside / name, os.path.join(folder, name)
                is_named = any(path.is_relative_to(each) for each in self._named if each != top)
                is_beside = inside == self._workspace.parent != top
                is_file = os.path.isfile(source) and not os.path.islink(source)
                if is_file and (top == self._home or is_named or is_beside):
                    yield path, source

    def _keep(self, left: dict[Path, str]) -> str:
        first = next(iter(left))
        what = f"{first} was" if len(left) == 1 else f"{first} and more were"
        folder = next(each for each in first.parents if each.is_dir())
        fate = f"Over {MOST_KEPT:,} files are too many to copy out."
        if len(left) <= MOST_KEPT:
            fate = "No copy could be made."
            with suppress(OSError):
                kept = Path(tempfile.mkdtemp(prefix="anyconsole-kept-"))
                for path, source in left.items():
                    (copy := kept / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, copy)
                fate = f"There is a copy in {kept}{first.parent if len(left) == 1 else ''}."
        self._has_advised = True
        # Nobody should lend a whole home for the sake of one file.
        fix = "Lend a folder with --write" if folder == self._home else _lend("write", folder)
        return f"{what} written in the sandbox alone. {fate} {fix} to keep such files."


def about_saved_covers(
    scrubber: Scrubber, workspace: str, changes: Sequence[FileChange]
) -> str | None:
    """Name the changed files that have a stand-in or a mask, as a copy of `.env` does."""
    files = (
        (line.path, Path(change.path))
        for line, change in listed(workspace, changes).items()
        if change.after and change.after.is_file and not line.repository
    )
    names = [name for name, path in islice(files, _MOST_SEARCHED) if _has_cover(scrubber, path)]
    if not names:
        return None
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return (
        f"Warning: a stand-in or a mask was saved in place of a key, in "
        f"{', '.join(names[:_MOST_NAMED])}{more}. Outside the sandbox, it does not work as the key."
    )


def _has_cover(scrubber: Scrubber, path: Path) -> bool:
    with suppress(OSError), open_unlinked(path) as file:
        return bool(covers_in(scrubber, file.read(SEARCHED_BYTES) or b""))
    return False


def _lend(option: str, path: Path) -> str:
    return f"Lend it with --{option} {shlex.quote(str(path))}"
