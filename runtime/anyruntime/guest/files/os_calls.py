"""The calls of `os` and `os.path` that name a file."""

import hashlib
import os
import posixpath
import stat as modes
from collections.abc import Callable
from typing import Any, NoReturn, Self

from anyruntime.guest import clock
from anyruntime.guest.files import changes, disk, places
from anyruntime.guest.files.errors import failure
from anyruntime.guest.files.handles import Writer
from anyruntime.guest.files.memory import Entry
from anyruntime.guest.files.opening import handle_of, open, relative_to
from anyruntime.guest.files.places import Place, Purpose
from anyruntime.guest.launch import launch

_TYPES = {"file": modes.S_IFREG, "dir": modes.S_IFDIR, "symlink": modes.S_IFLNK}
_UNSUPPORTED = ("link", "symlink", "chown", "mkfifo", "statvfs", "dup", "dup2")
_expand_by_variable = posixpath.expanduser


def _at(path: Any, purpose: Purpose, dir_fd: int | None = None) -> Place:
    if isinstance(path, int):
        return handle_of(path).place
    return places.locate(relative_to(dir_fd, path), purpose)


def _existing(place: Place, *, follow: bool = True) -> Entry:
    found = disk.status(place, follow=follow)
    if not found.kind:
        raise failure("ENOENT", place.name)
    if found.kind == "file" and place.name[-1:] in ("/", b"/"):
        raise failure("ENOTDIR", place.name)
    return found


def _result(entry: Entry, path: str) -> os.stat_result:
    mode = _TYPES.get(entry.kind or "", modes.S_IFIFO) | entry.mode
    # samefile() compares these.
    name = (entry.path or path).encode(errors="replace")
    inode = int.from_bytes(hashlib.sha256(name).digest()[:7])
    moment = clock.started_at() if entry.mtime is None else entry.mtime
    times: dict[str, float] = {f"st_{kind}time": moment for kind in "amc"}
    times |= {f"{field}_ns": round(moment * 1e6) * 1000 for field in times}
    fields = (mode, inode, 1, 1, os.getuid(), os.getuid(), entry.size, *[int(moment)] * 3)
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
        return _result(Entry("pipe"), str(fd))
    handle = handle_of(fd)
    if isinstance(handle, Writer):
        handle.has_changes()
    # Not the size on disk: a key's stand-in is not as long as the key.
    return _result(Entry("file", handle.size), handle.place.path)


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
    changes.make_folder(_at(path, "change", dir_fd), mode)


def remove(path: Any, *, dir_fd: int | None = None) -> None:
    changes.remove(_at(path, "change", dir_fd))


def rmdir(path: Any, *, dir_fd: int | None = None) -> None:
    changes.remove(_at(path, "change", dir_fd), folder=True)


def rename(
    src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> None:
    changes.rename(_at(src, "change", src_dir_fd), _at(dst, "change", dst_dir_fd))


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, **ignored: Any) -> None:
    changes.amend(_at(path, "change", dir_fd), mode=mode & 0o777)


def utime(
    path: Any, times: Any = None, *, ns: Any = None, dir_fd: int | None = None, **ignored: Any
) -> None:
    mtime = ns[1] / 1e9 if ns else float(times[1]) if times else None
    changes.amend(_at(path, "change", dir_fd), mtime=mtime)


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
    resolved = places.absolute(os.fsdecode(name))
    if strict is True:
        resolved = _existing(_at(resolved, "look")).path or resolved
    elif launch.has_files and (found := disk.glance(_at(resolved, "look"))):
        resolved = found.path or resolved
    return _like(name, resolved)


def expanduser(path: Any) -> Any:
    expanded = _expand_by_variable(path)
    text = os.fsdecode(expanded)
    is_unexpanded = text == "~" or text.startswith("~/")
    return _like(expanded, launch.home + text[1:]) if is_unexpanded else expanded


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise failure("ENOTSUP", why=f"os.{name} has no effect to stand for it; run a command")

    return refuse


def _no_terminal(fd: int = 1) -> NoReturn:
    raise failure("ENOTSUP", why="a program's output is not a terminal")


def boot() -> None:
    calls = (stat, lstat, fstat, access, readlink, scandir, listdir, DirEntry)
    more = (mkdir, remove, rmdir, rename, chmod, utime, truncate, chdir)
    vars(os).update({call.__name__: call for call in (*calls, *more)})
    vars(os).update(unlink=remove, replace=rename, fchmod=chmod, umask=lambda mask: 0o022)
    vars(os).update(getcwd=places.cwd, getcwdb=lambda: os.fsencode(places.cwd()))
    vars(os).update({name: _unsupported(name) for name in _UNSUPPORTED})
    vars(os)["get_terminal_size"] = _no_terminal
    vars(posixpath).update(realpath=realpath, expanduser=expanduser)
