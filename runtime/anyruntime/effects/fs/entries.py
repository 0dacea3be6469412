"""An entry of a folder, which may be a link or a tree: finding it, and all that it holds."""

import hashlib
import os
import secrets
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.workspace import Location, OffLimits, locate, os_errors, own_paths
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import FileNames
from anyruntime.model.file_changes import spelled
from anyruntime.posix.files import folder_entries

TREE_ENTRIES = 5000
HASHED_BYTES = 256 * limits.MIB

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}
_NAMES_COMPARED = 100_000
_TYPED_AS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013\u2014\u2212", "'''\"\"----")

Tree = dict[str, os.stat_result]
"""What a folder holds at any depth, by relative path."""


def locate_entry(environment: Environment, written: str) -> Location:
    """As `locate`, but a link at the end of the path is itself what is meant."""
    folder, name = os.path.split(written.rstrip("/"))
    if name in ("", ".", "..") or "\0" in name or (not folder and name.startswith("~")):
        return locate(environment, written)
    location = below(locate(environment, folder or "."), name)
    OffLimits(environment.places).check(location.path)
    return location


def below(folder: Location, relative: str) -> Location:
    path, workspace = folder.path / relative, folder.names.workspace
    is_inside = path.is_relative_to(workspace)
    through = tuple(spelled(os.path.join(name, relative)) for name in folder.names.through)
    name = spelled(str(path.relative_to(workspace) if is_inside else path))
    return Location(path, is_inside, name, FileNames(workspace, spelled(str(path)), through))


def status_of(path: Path) -> os.stat_result | None:
    with os_errors(path):
        try:
            return path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None


def existing(path: Path) -> os.stat_result:
    if status := status_of(path):
        return status
    raise EffectError("FileNotFoundError", f"No such file or directory: {path}")


def kind_of(status: os.stat_result | None) -> str | None:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "other") if status else None


def tree_of(path: Path) -> Tree:
    """Empty for anything but a folder. Follows no link."""

    def walk() -> Iterator[tuple[str, os.stat_result]]:
        folders = [""] if kind_of(status_of(path)) == "dir" else []
        while folders:
            folder = folders.pop()
            for name, status in folder_entries(path / folder):
                yield folder + name, status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{folder}{name}/")

    with os_errors(path):
        tree = dict(islice(walk(), TREE_ENTRIES + 1))
    if len(tree) > TREE_ENTRIES:
        message = f"{path} holds over {TREE_ENTRIES:,} entries; take it in parts, or use a command"
        raise EffectError("fs.too_large", message)
    return dict(sorted(tree.items()))


def keep_off_own_state(environment: Environment, path: Path, tree: Tree) -> None:
    """Moving or removing a folder or a link on the way to our files would take the policy away."""
    off_limits, own = OffLimits(environment.places), own_paths(environment.places)
    links = (path / name for name, status in tree.items() if stat.S_ISLNK(status.st_mode))
    reached = {path, *(Path(os.path.realpath(each)) for each in (path, *links))}
    holds_ours = any(ours.is_relative_to(each) for ours in own for each in reached)
    if holds_ours or any(map(off_limits.is_root, tree.values())):
        message = f"{path} is off limits: it holds anyconsole's own state"
        raise EffectError("PermissionError", message)


def fingerprint(path: Path, tree: Tree | None = None) -> str | None:
    """Changes when the entry does. None if there is none."""
    status = status_of(path)
    if status is None:
        return None
    if stat.S_ISREG(status.st_mode) and status.st_size <= HASHED_BYTES and os.access(path, os.R_OK):
        with regular_file(path) as file:
            digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        return f"sha256:{digest.hexdigest()}"
    if stat.S_ISLNK(status.st_mode):
        return f"symlink:{os.readlink(path)!a}"
    members = (tree or {}) if stat.S_ISDIR(status.st_mode) else {"": status}
    marks = [(name, each.st_mode, each.st_size, each.st_mtime_ns) for name, each in members.items()]
    return f"{kind_of(status)}:{hashlib.sha256(ascii(marks).encode()).hexdigest()}"


def mark_of(name: str) -> str | None:
    """Sum up an entry and all below it, for a plan to be bound to. None if it is absent."""
    path = Path(name)
    try:
        status = status_of(path)
        return status and f"{status.st_mode:o} {fingerprint(path, tree_of(path))}"
    except EffectError:
        # Equal to no other mark, so that a step on what cannot be seen asks.
        return secrets.token_hex()


def about_lookalike(path: Path) -> str | None:
    """Name any entry that a person would take for the first missing part of `path`."""
    missing = next((p for p in (*reversed(path.parents), path) if not os.path.lexists(p)), None)
    if missing is None:
        return None
    wanted = _as_seen(missing.name)
    with suppress(OSError), os.scandir(missing.parent) as entries:
        for entry in islice(entries, _NAMES_COMPARED):
            if _as_seen(entry.name) == wanted:
                return f"{entry.name!a} is there, which looks like {missing.name!a} but is not"
    return None


@contextmanager
def naming_lookalike(path: Path) -> Iterator[None]:
    try:
        yield
    except EffectError as error:
        if error.type == "FileNotFoundError" and (remark := about_lookalike(path)):
            raise EffectError(error.type, f"{error.message}; {remark}") from None
        raise


def _as_seen(name: str) -> str:
    if name.isascii():
        return name
    visible = (c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return "".join(visible).translate(_TYPED_AS)
