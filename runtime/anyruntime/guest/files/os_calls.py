"""The calls of `os`, `os.path` and `shutil` that name a file.

A copy, a move or the removal of a tree is one write, and so one question.
"""

import errno
import hashlib
import os
import posixpath
import shutil
import stat as modes
from collections.abc import Callable
from typing import Any, NoReturn, Self

from anyruntime.guest import clock
from anyruntime.guest.files import disk, places
from anyruntime.guest.files.opening import handle_of, open, relative_to
from anyruntime.guest.files.places import FileStatus, Place, Purpose, failure, locate
from anyruntime.guest.launch import for_lack_of, launch

_TYPES = {"file": modes.S_IFREG, "dir": modes.S_IFDIR, "symlink": modes.S_IFLNK}
_UNSUPPORTED = ("link", "symlink", "chown", "mkfifo", "statvfs", "dup", "dup2")
_expand_by_variable = posixpath.expanduser


def _at(path: Any, purpose: Purpose, dir_fd: int | None = None) -> Place:
    if isinstance(path, int):
        return handle_of(path).place
    return places.locate(relative_to(dir_fd, path), purpose)


def _existing(place: Place, *, follow: bool = True) -> FileStatus:
    found = disk.status(place, follow=follow)
    if not found.kind:
        raise failure("ENOENT", place.name)
    if found.kind == "file" and place.names_a_folder:
        raise failure("ENOTDIR", place.name)
    return found


def _result(entry: FileStatus, path: str) -> os.stat_result:
    mode = _TYPES.get(entry.kind or "", modes.S_IFIFO) | entry.mode
    # samefile() compares these.
    name = str(
        entry.inode if entry.kind == "file" and entry.links > 1 else entry.path or path
    ).encode(errors="replace")
    inode = int.from_bytes(hashlib.sha256(name).digest()[:7])
    moment = clock.started_at() if entry.mtime is None else entry.mtime
    times: dict[str, float] = {f"st_{kind}time": moment for kind in "amc"}
    times |= {f"{field}_ns": round(moment * 1e6) * 1000 for field in times}
    fields = (mode, inode, 1, entry.links, os.getuid(), os.getuid(), entry.size, *[int(moment)] * 3)
    return os.stat_result(fields, times)


def stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    if isinstance(path, int):
        return fstat(path)
    place = _at(path, "look", dir_fd)
    return _result(_existing(place, follow=follow_symlinks), place.path)


def lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    return stat(path, dir_fd=dir_fd, follow_symlinks=False)


def fstat(fd: int) -> os.stat_result:
    if fd in (0, 1, 2):
        return _result(FileStatus("pipe"), str(fd))
    handle = handle_of(fd)
    handle.file.has_changes()
    # Not the size on disk: a key's stand-in is not as long as the key.
    found = handle.file.as_status() if launch.is_strict else FileStatus("file", handle.size)
    return _result(found, handle.place.path)


def access(path: Any, mode: int, *, dir_fd: int | None = None, **ignored: Any) -> bool:
    try:
        found = _existing(_at(path, "look", dir_fd))
    except OSError:
        return False
    may = os.R_OK * bool(found.mode & 0o444) | os.X_OK * bool(found.mode & 0o111)
    return not mode & ~(may | os.W_OK * found.writable)


def readlink(path: Any, *, dir_fd: int | None = None) -> Any:
    place = _at(path, "look", dir_fd)
    if (target := _existing(place, follow=False).target) is None:
        raise failure("EINVAL", place.name)
    return _like(place.name, target)


def _like(name: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(name, bytes) else text


class DirEntry:
    """One entry of `os.scandir`."""

    def __init__(self, folder: Any, name: Any, kind: str) -> None:
        self.name, self.path, self._kind = name, posixpath.join(folder, name), kind
        self._statuses: dict[bool, os.stat_result] = {}

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        if follow_symlinks not in self._statuses:
            self._statuses[follow_symlinks] = os.stat(self.path, follow_symlinks=follow_symlinks)
        return self._statuses[follow_symlinks]

    def _is(self, kind: str, follow_symlinks: bool) -> bool:
        if not (follow_symlinks and self.is_symlink()):
            return self._kind == kind
        try:
            return modes.S_IFMT(self.stat().st_mode) == _TYPES[kind]
        except FileNotFoundError:
            return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is("dir", follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is("file", follow_symlinks)

    def is_symlink(self) -> bool:
        return self._kind == "symlink"

    def is_junction(self) -> bool:
        return False

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[DirEntry]) -> None:
        self._left = iter(entries)

    def __iter__(self) -> Self:
        return self

    __enter__ = __iter__

    def __next__(self) -> DirEntry:
        return next(self._left)

    def close(self, *exception: object) -> None:
        self._left = iter(())

    __exit__ = close


def scandir(path: Any = None) -> _Entries:
    place = _at("." if path is None else path, "look")
    folder, kinds = place.name, disk.listing(place)
    return _Entries([DirEntry(folder, _like(folder, name), kind) for name, kind in kinds.items()])


def listdir(path: Any = None) -> list[Any]:
    return [entry.name for entry in scandir(path)]


def mkdir(path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    disk.make_folder(_at(path, "change", dir_fd), mode)


def remove(path: Any, *, dir_fd: int | None = None) -> None:
    disk.remove(_at(path, "change", dir_fd))


def rmdir(path: Any, *, dir_fd: int | None = None) -> None:
    disk.remove(_at(path, "change", dir_fd), folder=True)


def rename(
    src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> None:
    disk.rename(_at(src, "change", src_dir_fd), _at(dst, "change", dst_dir_fd))


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, **ignored: Any) -> None:
    disk.amend(_at(path, "change", dir_fd), mode=mode & (0o7777 if launch.is_strict else 0o777))


def utime(
    path: Any, times: Any = None, *, ns: Any = None, dir_fd: int | None = None, **ignored: Any
) -> None:
    mtime = ns[1] / 1e9 if ns else float(times[1]) if times else None
    disk.amend(_at(path, "change", dir_fd), mtime=mtime)


def truncate(path: Any, length: int) -> None:
    with open(path, "r+b", closefd=not isinstance(path, int)) as file:
        file.truncate(length)


def chdir(path: Any) -> None:
    place = _at(path, "look")
    if (found := _existing(place)).kind != "dir":
        raise failure("ENOTDIR", place.name)
    places.change_cwd(found.path or place.path)


def realpath(path: Any, *, strict: Any = False) -> Any:
    """Links are followed in the workspace. Outside it, that would be a question for each call."""
    name = os.fspath(path)
    resolved = places.resolved(os.fsdecode(name), strict=strict is True)
    if strict is True:
        resolved = _existing(_at(resolved, "look")).path or resolved
    elif launch.has_files and (found := _glance_past_loops(_at(resolved, "look"))):
        resolved = found.path or resolved
    elif launch.has_files and launch.is_strict:
        disk.unchecked_real_paths.add(resolved)
    return _like(name, resolved)


def _glance_past_loops(place: Place) -> FileStatus | None:
    try:
        return disk.glance(place)
    except OSError as error:
        if error.errno != errno.ELOOP:
            raise
    return None


def expanduser(path: Any) -> Any:
    expanded = _expand_by_variable(path)
    text = os.fsdecode(expanded)
    is_unexpanded = text == "~" or text.startswith("~/")
    return _like(expanded, launch.home + text[1:]) if is_unexpanded else expanded


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        why = f"os.{name} has no effect to stand for it; run a command"
        raise for_lack_of("files", lambda why: failure("ENOTSUP", why=why), why)

    return refuse


def _no_terminal(fd: int = 1) -> NoReturn:
    raise failure("ENOTSUP", why="a program's output is not a terminal")


_PACKAGE_FILES = "/site-packages/"
_copy_status, _copy_tree = shutil.copystat, shutil.copytree


def _copy(src: Any, dst: Any, keep: str | None, follow_symlinks: bool) -> Any:
    if launch.is_strict and not follow_symlinks and os.path.islink(src):
        raise places.unsupported(src, "the cage cannot make a link, so it cannot copy one")
    if os.fsdecode(src).startswith(_PACKAGE_FILES):
        with open(src, "rb") as source, open(dst, "wb") as copied:
            copied.write(source.read())
        return dst
    place, to = locate(src, "read"), locate(dst, "change")
    if place.path == to.path:
        raise shutil.SameFileError(f"{src!r} and {dst!r} are the same file")
    disk.copy(place, to, keep)
    return dst


def _inside(src: Any, dst: Any) -> Any:
    name = os.path.basename(os.fspath(src).rstrip("/"))
    return os.path.join(dst, name) if os.path.isdir(dst) else dst


def copyfile(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, dst, None, follow_symlinks)


def copy(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, _inside(src, dst), "mode", follow_symlinks)


def copy2(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, _inside(src, dst), "times", follow_symlinks)


def copystat(src: Any, dst: Any, *, follow_symlinks: bool = True) -> None:
    # copytree() would ask about the time of every folder.
    (shutil.copymode if os.path.isdir(dst) else _copy_status)(src, dst)


def copytree(
    src: Any, dst: Any, symlinks: bool = False, ignore: Any = None, *more: Any, **options: Any
) -> Any:
    """Python's own, after a look for names that cannot be copied, where that asks nobody."""
    if launch.has_files and ignore is None and locate(src, "look").is_in_workspace:
        for folder, folders, files in os.walk(os.fsdecode(src)):
            for name in folders + files:
                places.require_utf_8(os.path.join(folder, name))
    return _copy_tree(src, dst, symlinks, ignore, *more, **options)


def move(src: Any, dst: Any, copy_function: Callable[..., Any] = copy2) -> Any:
    """Python's own takes any failure, a refusal too, as a reason to copy instead."""
    to = _inside(src, dst)
    if to is not dst and os.path.exists(to):
        raise shutil.Error(f"Destination path '{to}' already exists")
    try:
        os.rename(src, to)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if launch.is_strict and os.path.islink(src):
            copy2(src, to, follow_symlinks=False)
        elif os.path.isdir(src):
            shutil.copytree(src, to, symlinks=True, copy_function=copy_function)
            rmtree(src)
        else:
            copy_function(src, to)
            os.remove(src)
    return to


def rmtree(
    path: Any, ignore_errors: bool = False, onerror: Any = None, *, onexc: Any = None, **_: Any
) -> None:
    try:
        _remove_tree(path)
    except OSError as error:
        if ignore_errors:
            return
        if onexc:
            onexc(os.rmdir, path, error)
        elif onerror:
            onerror(os.rmdir, path, (type(error), error, error.__traceback__))
        else:
            raise


def _remove_tree(path: Any) -> None:
    place = locate(path, "change")
    try:
        disk.remove(place, folder=True, recursive=True)
    except OSError as error:
        if error.errno != errno.EFBIG and not place.ends_in_dots:
            raise
        # It is more than one card can answer for, or a `folder/.`, which is only emptied.
        for entry in os.scandir(path):
            (_remove_tree if entry.is_dir(follow_symlinks=False) else os.remove)(entry.path)
        os.rmdir(path)


def boot() -> None:
    calls = (stat, lstat, fstat, access, readlink, scandir, listdir, DirEntry)
    more = (mkdir, remove, rmdir, rename, chmod, utime, truncate, chdir)
    vars(os).update({call.__name__: call for call in (*calls, *more)})
    vars(os).update(unlink=remove, replace=rename, fchmod=chmod, umask=places.umask.set)
    vars(os).update(getcwd=places.cwd, getcwdb=lambda: os.fsencode(places.cwd()))
    vars(os).update({name: _unsupported(name) for name in _UNSUPPORTED})
    vars(os)["get_terminal_size"] = _no_terminal
    vars(posixpath).update(realpath=realpath, expanduser=expanduser)
    vars(rmtree)["avoids_symlink_attacks"] = True
    vars(shutil).update({f.__name__: f for f in (copyfile, copy, copy2, copystat, move, rmtree)})
    vars(shutil)["disk_usage"] = vars(os)["statvfs"]
    shutil.copytree.__defaults__ = (False, None, copy2, False, False)
    if launch.is_strict:
        vars(shutil)["copytree"] = copytree
        vars(os).update({name: _unsupported(name) for name in ("pread", "pwrite")})
