"""`fs.mkdir`, `fs.remove`, `fs.chmod`, `fs.touch`, `fs.rename` and `fs.copy`.

No file's bytes enter the cage for these."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context
from anyruntime.effects import declared
from anyruntime.effects.fs import keys
from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.fs.changes import (
    ChangePlan,
    ChangesFiles,
    Touched,
    entry_lines,
    replacing,
    require_writable,
)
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
from anyruntime.effects.fs.writing import EDITED_BYTES, FileWrite, FsWrite
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, Facts, FileAccess
from anyruntime.model.file_changes import Scope
from anyruntime.posix.files import PartlyWritten, opened_folder, replace_in, rewrite_in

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


class Rename(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.rename`."""

    path: str
    to: str


class FileCopy(Rename):
    """The payload of `fs.copy`."""

    keep: Literal["mode", "times"] | None = None
    """The permissions, or those and the times."""


@declared
class FsMkdir(ChangesFiles[MakeFolder]):
    name = "fs.mkdir"
    payload = MakeFolder
    wording = "Make the folder {}"

    def touched(self, environment: Environment, payload: MakeFolder) -> list[Touched]:
        return [Touched(locate_entry(environment, payload.path), ("fs.write",))]

    def plan(self, environment: Environment, payload: MakeFolder, paths: list[Path]) -> ChangePlan:
        [path] = paths
        if status_of(path):
            raise EffectError("FileExistsError", f"File exists: {path}")
        _require_folder_for(path)

        def act() -> None:
            with opened_folder(path.parent) as folder:
                os.mkdir(path.name, payload.mode, dir_fd=folder)

        mode = "" if payload.mode == 0o777 else f", mode {payload.mode:o}"
        return ChangePlan(lambda: f"+‹a new folder{mode}›\n", act, Binding())


@declared
class FsRemove(ChangesFiles[Remove]):
    name = "fs.remove"
    payload = Remove
    wording = "Remove {}"

    def touched(self, environment: Environment, payload: Remove) -> list[Touched]:
        return [Touched(locate_entry(environment, payload.path), ("fs.write", "fs.remove"))]

    def may_change(self, call: Call[Remove]) -> Scope:
        path = call.facts.binding.path
        return Scope([path + end for end in _endings(path)])

    def plan(self, environment: Environment, payload: Remove, paths: list[Path]) -> ChangePlan:
        [path] = paths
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

        going = [path / name for name in ("", *tree)]

        def loses_keys() -> bool:
            return any(keys.note_keys(environment, each) for each in going)

        what = {
            "file": f"the file, all {status.st_size:,} bytes",
            "dir": f"the folder and the {len(tree):,} entries in it"
            if tree
            else "the empty folder",
            "symlink": "the link, and not what it leads to",
        }.get(kind_of(status) or "", "the special file")
        if keys.note_keys(environment, path):
            what += ", with the keys in it, of which the program has no copy"
        diff, state = f"-‹{what}›\n{entry_lines(tree, '-')}", Binding(prior=fingerprint(path, tree))
        plan = ChangePlan(lambda: diff, act, state, tree, loses_keys=loses_keys, replaced=going)
        return plan._replace(loses_read_key=keys.would_lose_read_key(environment, going))


@declared
class FsChmod(ChangesFiles[ChangeMode]):
    name = "fs.chmod"
    payload = ChangeMode
    wording = "Set the permissions of {}"

    def touched(self, environment: Environment, payload: ChangeMode) -> list[Touched]:
        return [Touched(locate(environment, payload.path), ("fs.write",))]

    def may_change(self, call: Call[ChangeMode]) -> Scope:
        return Scope(uncopied=call.facts.binding.paths)

    def plan(self, environment: Environment, payload: ChangeMode, paths: list[Path]) -> ChangePlan:
        [path] = paths
        earlier = stat.S_IMODE(existing(path).st_mode)
        keep_off_own_state(environment, path, {})

        def act() -> None:
            with opened_folder(path.parent) as folder:
                os.chmod(path.name, payload.mode, dir_fd=folder)

        state = Binding(prior=fingerprint(path), prior_mode=earlier)
        return ChangePlan(lambda: f"-mode {earlier:o}\n+mode {payload.mode:o}\n", act, state)


@declared
class FsTouch(ChangesFiles[Touch]):
    name = "fs.touch"
    payload = Touch
    wording = "Touch {}"

    def touched(self, environment: Environment, payload: Touch) -> list[Touched]:
        return [Touched(locate(environment, payload.path), ("fs.write",))]

    def may_change(self, call: Call[Touch]) -> Scope:
        return Scope(uncopied=call.facts.binding.paths, sets_times=True)

    def plan(self, environment: Environment, payload: Touch, paths: list[Path]) -> ChangePlan:
        [path], mtime = paths, payload.mtime
        existing(path)

        def act() -> None:
            with opened_folder(path.parent) as folder:
                times = None if mtime is None else (mtime, mtime)
                os.utime(path.name, times, dir_fd=folder, follow_symlinks=False)

        when = "now"
        if mtime is not None:
            when = f"{datetime.fromtimestamp(mtime, UTC):%Y-%m-%d %H:%M:%S} UTC"
        return ChangePlan(lambda: f"+last changed: {when}\n", act, Binding(prior=fingerprint(path)))


@declared
class FsRename(ChangesFiles[Rename]):
    name = "fs.rename"
    payload = Rename
    wording = "Move {}"

    def planned_facts(
        self, call: Call[Rename], earlier: Call[Any], environment: Environment
    ) -> Facts:
        """Show a file that the plan writes and then moves as a write to its destination."""
        written = earlier.payload
        if not isinstance(written, FileWrite) or written.append:
            return call.facts
        write = FileWrite(call.payload.to, written.content, mkdirs=True, replace=True)
        there, subject = FsWrite().describe(environment, write), call.facts.subject
        assert isinstance(subject, FileAccess)
        subject = replace(subject, diff=there.diff, is_diffed_from_disk=False)
        return replace(call.facts, subject=subject, futile=there.futile, undo=there.undo)

    def touched(self, environment: Environment, payload: Rename) -> list[Touched]:
        # Under its new name the file may be one that the program can read.
        return [
            Touched(locate_entry(environment, payload.path), ("fs.read", "fs.write", "fs.remove")),
            Touched(locate_entry(environment, payload.to), ("fs.write",)),
        ]

    def may_change(self, call: Call[Rename]) -> Scope:
        path, to = call.facts.binding.paths
        return Scope([to], [top + end for end in _endings(path) for top in (path, to)])

    def plan(self, environment: Environment, payload: Rename, paths: list[Path]) -> ChangePlan:
        path, to = paths
        kind, replaced = kind_of(existing(path)), kind_of(status_of(to))
        _require_folder_for(to)
        for each in paths:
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
                    replace_in(target, to.name, [with_keys], existing(path).st_mode & 0o777)
                    os.unlink(path.name, dir_fd=source)

        def diff() -> str:
            if tree:
                return f"\\ {len(tree):,} entries move with it\n{entry_lines(tree, ' ')}"
            return _diff(environment, path, to)

        state = Binding(prior=fingerprint(path, tree), to_prior=fingerprint(to))
        return replacing(environment, ChangePlan(diff, act, state, tree), to, with_keys or path)

    def recall(self, call: Call[Rename], context: Context) -> None:
        keys.recall_rename(call, context.environment)
        super().recall(call, context)


@declared
class FsCopy(ChangesFiles[FileCopy]):
    name = "fs.copy"
    payload = FileCopy
    wording = "Copy {}"

    def touched(self, environment: Environment, payload: FileCopy) -> list[Touched]:
        return [
            Touched(locate(environment, payload.path), ("fs.read",)),
            Touched(locate(environment, payload.to), ("fs.write",)),
        ]

    def plan(self, environment: Environment, payload: FileCopy, paths: list[Path]) -> ChangePlan:
        path, to = paths
        _require_folder_for(to)
        for each in paths if (replaced := status_of(to)) else [path]:
            with regular_file(each):
                pass
        require_writable(to)
        with_keys = _with_keys(environment, path, to)

        def pieces() -> Iterator[bytes]:
            with regular_file(path) as file:
                whole = iter(partial(file.read, limits.MIB), b"")
                yield from whole if with_keys is None else [with_keys]

        def act() -> None:
            status = existing(path)
            with opened_folder(to.parent) as folder:
                if replaced:
                    rewrite_in(folder, to.name, pieces)
                else:
                    mode = status.st_mode & 0o777 if payload.keep else 0o666
                    replace_in(folder, to.name, pieces(), mode, umask=True)
                if payload.keep:
                    _make_like(status, folder, to.name, with_times=payload.keep == "times")

        state = Binding(prior=fingerprint(path), to_prior=fingerprint(to))
        plan = ChangePlan(partial(_diff, environment, path, to), act, state)
        return replacing(environment, plan, to, with_keys or path)


def _make_like(source: os.stat_result, folder: int, name: str, *, with_times: bool) -> None:
    try:
        os.chmod(name, source.st_mode & 0o777, dir_fd=folder)
        if with_times:
            times = (source.st_atime_ns, source.st_mtime_ns)
            os.utime(name, ns=times, dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        raise PartlyWritten(error.errno, f"its mode was not set: {error.strerror}") from error


def _require_folder_for(path: Path) -> None:
    if kind_of(existing(path.parent)) != "dir":
        raise EffectError("OSError", f"Not a directory: {path.parent}")


def _endings(path: str) -> list[str]:
    """What to add to a path to name the entry itself, and each entry below it."""
    with suppress(EffectError):
        return ["", *(f"/{name}" for name in tree_of(Path(path)))]
    return [""]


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
