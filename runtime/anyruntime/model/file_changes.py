"""What stands at a path, what a call made of it, and how that is listed for a person."""

import stat
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec

from anyruntime.model.runs_later import runs_later

CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
"""Folders that merely looking at a project can fill. Their coming and going is not listed."""

RUNS_LATER = "some of these files can run code later, outside any sandbox"

_NAMED_BRANCHES = 3

Gap = Literal["", "keys", "private key", "too large", "unreadable", "rebuilt"]
"""What keeps the history from holding all of a file or a folder."""


class FileState(NamedTuple):
    """What stands at a path: a file, a folder, a link or a special file."""

    mode: int
    """Its kind and its permissions, as `stat` gives them."""
    size: int = 0
    mtime_ns: int = 0
    inode: int = 0
    digest: str = ""
    """The SHA-256 of a file that was read, or the target of a link."""
    gap: Gap = ""
    staged: str = ""
    """For git's index, a hash of what is staged. `git status` rewrites the rest of that file."""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    def holds_the_same_as(self, other: "FileState | None") -> bool:
        """Compare all but the permissions. A file that was not read goes by its size and time."""
        if other is None or stat.S_IFMT(self.mode) != stat.S_IFMT(other.mode):
            return False
        if self.is_file and not (self.digest and other.digest):
            return (self.size, self.mtime_ns) == (other.size, other.mtime_ns)
        return (self.staged or self.digest) == (other.staged or other.digest)


def same_state(one: FileState | None, other: FileState | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.mode == other.mode and one.holds_the_same_as(other)


class FileChange(NamedTuple):
    """What one call did at one absolute path. A state is None where there was nothing."""

    path: str
    before: FileState | None
    after: FileState | None
    other_refs: str = ""
    """In place of both states, at a `.git` folder: marks of what the call left alone in it."""

    @property
    def is_touch(self) -> bool:
        """Only its time of change was set."""
        return self.before is not None and same_state(self.before, self.after)


class Scope(NamedTuple):
    """The files that a call may change."""

    paths: Sequence[str] = ()
    """Absolute, and with no link on the way. A folder does not stand for what it holds."""
    uncopied: Sequence[str] = ()
    """More paths, whose contents need no copy: they only move, or grow."""
    sets_times: bool = False
    is_workspace: bool = False
    goes_on: bool = False
    """It may leave a process running, of whose end nothing will be heard."""


WORKSPACE = Scope(is_workspace=True)
"""The scope of a call whose changes are not known beforehand, such as a command."""


class ChangedFile(msgspec.Struct, frozen=True):
    """One line of an account of changes."""

    path: str
    """Relative when inside the workspace."""
    change: Literal["added", "changed", "removed"]

    @property
    def repository(self) -> str | None:
        """The `.git` folder that holds it, if any."""
        return git_folder_of(self.path)

    @property
    def runs_later(self) -> bool:
        is_new_repository = self.change != "removed" and self.path.rpartition("/")[2] == ".git"
        # Every new repository has a dozen sample hooks, which git never runs.
        is_sample = self.repository is not None and self.path.endswith(".sample")
        return is_new_repository or (runs_later(self.path) and not is_sample)


def git_folder_of(path: str) -> str | None:
    start, found, _ = f"/{path}/".partition("/.git/")
    return f"{start}/.git"[1:] if found else None


def by_repository(files: Iterable[ChangedFile]) -> dict[ChangedFile, str]:
    """Name each file, but give all of a repository's own files one line, at the end.

    A repository that came or went has that line already. Files that run later keep theirs."""
    names: dict[ChangedFile, str] = {}
    repositories: dict[str, list[ChangedFile]] = {}
    for file in files:
        if (git := file.repository) and git != file.path and not file.runs_later:
            repositories.setdefault(git, []).append(file)
        else:
            names[file] = file.path
    for git, inside in repositories.items():
        if not names.keys() & {ChangedFile(git, "added"), ChangedFile(git, "removed")}:
            names[ChangedFile(git, "changed")] = f"{git}: {_in_repository(inside)}"
    return names


def _in_repository(files: Sequence[ChangedFile]) -> str:
    """Sum up the changes in one `.git` folder, naming the branches among them."""
    names = (file.path.partition("/refs/heads/") for file in files)
    branches = [name for git, _, name in names if name and git == files[0].repository]
    # Packing moves every branch into one file, and none of them to another commit.
    if not branches or any(file.path == f"{file.repository}/packed-refs" for file in files):
        return f"{len(files):,} of git's own files"
    more = f" and {len(branches) - _NAMED_BRANCHES:,} more" if branches[_NAMED_BRANCHES:] else ""
    noun = "branches" if branches[1:] else "branch"
    return f"the {noun} {', '.join(branches[:_NAMED_BRANCHES])}{more}, and git's other files"


def spelled(name: str) -> str:
    """A file's name as text, with `\\xe9` for a byte that is not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def name_in(workspace: str, path: str) -> str:
    return spelled(path.removeprefix(workspace.rstrip("/") + "/"))


def is_cache(name: str) -> bool:
    return not CACHES.isdisjoint(name.split("/"))


def combined(changes: Iterable[FileChange]) -> list[FileChange]:
    """Fold changes, given oldest first, into one for each path that ends up different."""
    by_path: dict[str, FileChange] = {}
    for change in changes:
        if not change.other_refs:
            first = by_path.get(change.path, change)
            by_path[change.path] = FileChange(change.path, first.before, change.after)
    return [each for each in by_path.values() if not same_state(each.before, each.after)]


def listed(workspace: str, changes: Sequence[FileChange]) -> dict[ChangedFile, FileChange]:
    """Choose what is worth a line: files that run later first, and those in new folders last.

    A folder that came or went has a line only if nothing in it has, or if it is a repository."""
    parents = {change.path.rpartition("/")[0] for change in changes}
    lines = {}
    for change in changes:
        name, (before, after) = name_in(workspace, change.path), change[1:3]
        line = ChangedFile(name, "changed" if before and after else "added" if after else "removed")
        is_implied = line.change != "changed" and change.path in parents and name != line.repository
        if not (change.other_refs or is_implied or is_cache(name)):
            lines[line] = change
    made = {change.path for change in changes if change.after and not change.before}

    def rank(line: ChangedFile) -> tuple[bool, bool, str]:
        # What fills a new folder, as an install does, must not crowd out the edit that matters.
        return not line.runs_later, lines[line].path.rpartition("/")[0] in made, line.path

    return {line: lines[line] for line in sorted(lines, key=rank)}
