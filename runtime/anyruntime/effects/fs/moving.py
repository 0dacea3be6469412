"""Changes with two paths: `fs.rename` and `fs.copy`. The bytes never enter the cage."""

import os
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from anyruntime.effects.fs import keys
from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.fs.changes import Plan, Touched, declare, listed
from anyruntime.effects.fs.diffs import hunks
from anyruntime.effects.fs.entries import (
    existing,
    fingerprint,
    keep_off_own_state,
    kind_of,
    locate_entry,
    status_of,
    tree_of,
)
from anyruntime.effects.fs.upkeep import require_folder_for
from anyruntime.effects.fs.writing import EDITED_BYTES
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.posix.files import opened_folder, replace_in


class Rename(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.rename`."""

    path: str
    to: str


class Copy(Rename):
    """The payload of `fs.copy`."""

    keep: Literal["mode", "times"] | None = None
    """The permissions, or those and the times."""


def _locate_rename(environment: Environment, payload: Rename) -> list[Touched]:
    # Under its new name the file may be one that the program can read.
    return [
        Touched(locate_entry(environment, payload.path), ("fs.read", "fs.write", "fs.remove")),
        Touched(locate_entry(environment, payload.to), ("fs.write",)),
    ]


def _locate_copy(environment: Environment, payload: Copy) -> list[Touched]:
    return [
        Touched(locate(environment, payload.path), ("fs.read",)),
        Touched(locate(environment, payload.to), ("fs.write",)),
    ]


def _rename(environment: Environment, payload: Rename, path: Path, to: Path) -> Plan:
    kind, replaced = kind_of(existing(path)), kind_of(status_of(to))
    require_folder_for(to)
    for each in (path, to):
        keep_off_own_state(environment, each, {})
    if replaced and (kind == "dir") != (replaced == "dir"):
        raise EffectError("OSError", f"{'Not' if kind == 'dir' else 'Is'} a directory: {to}")
    if replaced == "dir" and path != to and tree_of(to):
        raise EffectError("OSError", f"Directory not empty: {to}")
    if tree := tree_of(path):
        keep_off_own_state(environment, path, tree)
    with_keys = _with_keys(environment, path, to)

    def act() -> None:
        with opened_folder(path.parent) as source, opened_folder(to.parent) as target:
            if with_keys is None:
                os.replace(path.name, to.name, src_dir_fd=source, dst_dir_fd=target)
            else:
                replace_in(target, to.name, iter([with_keys]), existing(path))
                os.unlink(path.name, dir_fd=source)

    diff = (
        f"\\ {len(tree):,} entries move with it\n{listed(tree, ' ')}"
        if tree
        else _diff(environment, path, to)
    )
    return Plan(diff, act, {"prior": fingerprint(path, tree), "toPrior": fingerprint(to)}, tree)


def _copy(environment: Environment, payload: Copy, path: Path, to: Path) -> Plan:
    require_folder_for(to)
    for each in (path, to) if (replaced := status_of(to)) else (path,):
        with regular_file(each):
            pass
    if replaced and not os.access(to, os.W_OK):
        raise EffectError("PermissionError", f"{to} is read-only")
    with_keys = _with_keys(environment, path, to)

    def act() -> None:
        with regular_file(path) as file, opened_folder(to.parent) as folder:
            status, pieces = os.fstat(file.fileno()), iter(partial(file.read, limits.MIB), b"")
            pieces = pieces if with_keys is None else iter([with_keys])
            replace_in(folder, to.name, pieces, status if payload.keep else replaced)
            if payload.keep == "times":
                times = (status.st_atime_ns, status.st_mtime_ns)
                os.utime(to.name, ns=times, dir_fd=folder, follow_symlinks=False)

    return Plan(
        _diff(environment, path, to), act, {"prior": fingerprint(path), "toPrior": fingerprint(to)}
    )


def _with_keys(environment: Environment, path: Path, to: Path) -> bytes | None:
    """What must be at `to`, where that is not the file as it is: a script that rewrites a file by
    way of a temporary one has put stand-ins there."""
    for each in (to, path):
        keys.note_keys(environment, each)
    status, replaced = existing(path), status_of(to)
    if kind_of(status) != "file" or kind_of(replaced) not in ("file", None) or path == to:
        return None
    if status.st_size > EDITED_BYTES or (replaced and replaced.st_size > EDITED_BYTES):
        if replaced:
            keys.check_large(environment, to, path)
        return None
    content = _content(path)
    restored = keys.restored(environment, to, _content(to) if replaced else None, content)
    return None if restored == content else restored


def _content(path: Path) -> bytes:
    with regular_file(path) as file:
        return file.read()


def _diff(environment: Environment, path: Path, to: Path) -> str:
    """What becomes of whatever is at `to`."""
    status, replaced = existing(path), status_of(to)
    what = {"file": f"{status.st_size:,} bytes", "dir": "an empty folder", "symlink": "a link"}
    added = f"+‹{what.get(kind_of(status) or '', 'a special file')}›\n"
    if replaced is None:
        return f"\\ Nothing is replaced\n{added}"
    if all(kind_of(each) == "file" and each.st_size <= EDITED_BYTES for each in (status, replaced)):
        with regular_file(to) as before, regular_file(path) as after:
            if diff := hunks(*(keys.shown(environment, each.read()) for each in (before, after))):
                return f"\\ It replaces the file that is there\n{diff}"
    return f"-‹all that is there, {replaced.st_size:,} bytes›\n{added}"


declare("fs.rename", Rename, _locate_rename, _rename, recall=keys.recall_rename)
declare("fs.copy", Copy, _locate_copy, _copy)
