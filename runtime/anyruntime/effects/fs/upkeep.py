"""Changes at one path: `fs.mkdir`, `fs.remove`, `fs.chmod` and `fs.touch`."""

import os
import shutil
import stat
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from anyruntime.effects.fs import keys
from anyruntime.effects.fs.changes import Plan, Touched, declare, listed
from anyruntime.effects.fs.entries import (
    existing,
    fingerprint,
    keep_off_own_state,
    kind_of,
    locate_entry,
    status_of,
    tree_of,
)
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.posix.files import opened_folder

_Mode = Annotated[int, msgspec.Meta(ge=0, le=0o777)]


class MakeFolder(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.mkdir`."""

    path: str
    mode: _Mode = 0o777


class Remove(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.remove`."""

    path: str
    folder: bool = False
    """An empty folder is meant, and nothing else will do."""
    recursive: bool = False


class ChangeMode(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.chmod`."""

    path: str
    mode: _Mode


class Touch(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.touch`."""

    path: str
    mtime: Annotated[float, msgspec.Meta(ge=-(2**31), le=2**33)] | None = None


def _the_entry(environment: Environment, payload: Any) -> list[Touched]:
    actions = ("fs.write", "fs.remove") if isinstance(payload, Remove) else ("fs.write",)
    return [Touched(locate_entry(environment, payload.path), actions)]


def _what_it_leads_to(environment: Environment, payload: Any) -> list[Touched]:
    return [Touched(locate(environment, payload.path), ("fs.write",))]


def require_folder_for(path: Path) -> None:
    if kind_of(existing(path.parent)) != "dir":
        raise EffectError("OSError", f"Not a directory: {path.parent}")


def _make_folder(environment: Environment, payload: MakeFolder, path: Path) -> Plan:
    if status_of(path):
        raise EffectError("FileExistsError", f"File exists: {path}")
    require_folder_for(path)

    def act() -> None:
        with opened_folder(path.parent) as folder:
            os.mkdir(path.name, payload.mode, dir_fd=folder)

    mode = "" if payload.mode == 0o777 else f", mode {payload.mode:o}"
    return Plan(f"+‹a new folder{mode}›\n", act, {"prior": None})


def _remove(environment: Environment, payload: Remove, path: Path) -> Plan:
    status = existing(path)
    is_folder = stat.S_ISDIR(status.st_mode)
    keep_off_own_state(environment, path, {})
    if is_folder and not (payload.folder or payload.recursive):
        raise EffectError("OSError", f"Is a directory: {path}; pass folder or recursive")
    if payload.folder and not is_folder:
        raise EffectError("OSError", f"Not a directory: {path}")
    if tree := tree_of(path):
        keep_off_own_state(environment, path, tree)
        if not payload.recursive:
            raise EffectError("OSError", f"Directory not empty: {path}")

    def act() -> None:
        with opened_folder(path.parent) as folder:
            if not tree:
                return (os.rmdir if is_folder else os.unlink)(path.name, dir_fd=folder)
            try:
                shutil.rmtree(path.name, dir_fd=folder)
            except OSError as error:
                message = f"{path} may be gone in part: {error.strerror}: {error.filename!a}"
                raise EffectError("OSError", message, uncertain=True) from error

    what = {
        "file": f"the file, all {status.st_size:,} bytes",
        "dir": f"the folder and the {len(tree):,} entries in it" if tree else "the empty folder",
        "symlink": "the link, and not what it leads to",
    }.get(kind_of(status) or "", "the special file")
    if keys.note_keys(environment, path):
        what += ", with the keys in it, of which the program has no copy"
    return Plan(f"-‹{what}›\n{listed(tree, '-')}", act, {"prior": fingerprint(path, tree)}, tree)


def _change_mode(environment: Environment, payload: ChangeMode, path: Path) -> Plan:
    earlier = stat.S_IMODE(existing(path).st_mode)
    keep_off_own_state(environment, path, {})

    def act() -> None:
        with opened_folder(path.parent) as folder:
            os.chmod(path.name, payload.mode, dir_fd=folder)

    diff = f"-mode {earlier:o}\n+mode {payload.mode:o}\n"
    return Plan(diff, act, {"prior": fingerprint(path), "priorMode": earlier})


def _touch(environment: Environment, payload: Touch, path: Path) -> Plan:
    existing(path)
    mtime = payload.mtime

    def act() -> None:
        with opened_folder(path.parent) as folder:
            times = None if mtime is None else (mtime, mtime)
            os.utime(path.name, times, dir_fd=folder, follow_symlinks=False)

    when = "now" if mtime is None else f"{datetime.fromtimestamp(mtime, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return Plan(f"+last changed: {when}\n", act, {"prior": fingerprint(path)})


declare("fs.mkdir", MakeFolder, _the_entry, _make_folder)
declare("fs.remove", Remove, _the_entry, _remove)
declare("fs.chmod", ChangeMode, _what_it_leads_to, _change_mode)
declare("fs.touch", Touch, _what_it_leads_to, _touch)
