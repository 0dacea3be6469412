"""How an ask or a deny reads a file's path: by any name that the file has."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from anyruntime.gate.readings import PathReading, Test, with_and_without_slash
from anyruntime.model.facts import FileNames

# A rule's own links are looked for on each call, so the search is bounded.
_MOST_ENTRIES = 1000


class FileReading(PathReading):
    """Relative or absolute, as asked for or as resolved, or through a link that the rule names."""

    def __init__(self, file: FileNames | None) -> None:
        self._file = file

    def begins(self, text: str, wanted: str) -> bool:
        if os.path.normpath(wanted) == ".":
            names, _ = self._spellings(text, wanted, "eq")
            return any(not name.startswith("/") for name in names if name)
        return super().begins(text, wanted)

    def _spellings(self, text: str, wanted: str, test: Test) -> tuple[set[str], set[str]]:
        file = self._file or FileNames(os.curdir, text)
        pattern = _tidy(wanted, file.workspace, test)
        names = {file.resolved, *file.through}
        if file.in_worktree:
            names.add(os.path.normpath(os.path.join(file.workspace, file.in_worktree)))
        if self._file and "\0" not in pattern:
            names.update(_names_near(pattern, test, file))
        # The folders above the workspace must not make `*secret*` match all that is in it.
        if not pattern.startswith("/"):
            names = {_relative(name, file.workspace) for name in names}
        return with_and_without_slash(names), {pattern}


def _tidy(wanted: str, workspace: str, test: Test) -> str:
    """Relative if it stays in the workspace, and otherwise absolute."""
    escape = glob.escape if test == "glob" else str
    first, slash, rest = wanted.partition("/")
    if first.startswith("~") and "\0" not in first and os.path.expanduser(first) != first:
        wanted = escape(os.path.expanduser(first)) + slash + rest
    pattern = os.path.normpath(wanted)
    if pattern.partition("/")[0] == "..":
        pattern = os.path.normpath(os.path.join(escape(workspace), pattern))
    pattern = re.sub("^//", "/", pattern)
    is_folder = test == "prefix" and os.path.basename(wanted) in ("", ".", "..")
    return pattern.rstrip("/") + "/" if is_folder else pattern


def _relative(name: str, workspace: str) -> str:
    path = PurePath(name)
    return str(path.relative_to(workspace)) if path.is_relative_to(workspace) else name


def _names_near(pattern: str, test: Test, file: FileNames) -> Iterator[str]:
    """The file's names that go through what the pattern names, which may be a link."""
    resolved = PurePath(file.resolved)
    for place in _places(pattern, test, file.workspace):
        with suppress(OSError):
            if resolved.is_relative_to(real := os.path.realpath(place)):
                yield str(place / resolved.relative_to(real))
            elif os.path.samefile(place, resolved):
                yield place


def _places(pattern: str, test: Test, workspace: str) -> Iterator[str]:
    """The part before any wildcard, and whatever matches without a search of subfolders."""
    literal = re.sub(r"[^/]*[*?[].*", "", pattern, flags=re.DOTALL) if test == "glob" else pattern
    yield os.path.normpath(os.path.join(workspace, literal))
    if test == "eq":
        return
    if test == "prefix":
        yield os.path.dirname(os.path.join(workspace, literal))
        searches = {glob.escape(pattern) + "*", glob.escape(pattern.rstrip("/")) + "/*"}
    else:
        searches = {pattern.replace("**/", "")}
    for search in searches:
        found = glob.iglob(search, root_dir=workspace, include_hidden=True)
        paths = (os.path.join(workspace, name) for name in islice(found, _MOST_ENTRIES))
        yield from filter(_may_be_another_name, paths)


def _may_be_another_name(path: str) -> bool:
    with suppress(OSError):
        return os.path.islink(path) or os.lstat(path).st_nlink > 1
    return False
