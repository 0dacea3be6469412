"""`shutil`: a copy, a move or the removal of a tree is one write, and so one question."""

import errno
import os
import shutil
from collections.abc import Callable
from typing import Any

from anyruntime.guest.files import changes
from anyruntime.guest.files.places import locate

_PACKAGE_FILES = "/site-packages/"
_copy_status = shutil.copystat


def _copy(src: Any, dst: Any, keep: str | None) -> Any:
    if os.fsdecode(src).startswith(_PACKAGE_FILES):
        with open(src, "rb") as source, open(dst, "wb") as copied:
            copied.write(source.read())
        return dst
    place, to = locate(src, "read"), locate(dst, "change")
    if place.path == to.path:
        raise shutil.SameFileError(f"{src!r} and {dst!r} are the same file")
    changes.copy(place, to, keep)
    return dst


def _inside(src: Any, dst: Any) -> Any:
    name = os.path.basename(os.fspath(src).rstrip("/"))
    return os.path.join(dst, name) if os.path.isdir(dst) else dst


def copyfile(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, dst, None)


def copy(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, _inside(src, dst), "mode")


def copy2(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, _inside(src, dst), "times")


def copystat(src: Any, dst: Any, *, follow_symlinks: bool = True) -> None:
    # copytree() would ask about the time of every folder.
    (shutil.copymode if os.path.isdir(dst) else _copy_status)(src, dst)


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
        if os.path.isdir(src):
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
    try:
        changes.remove(locate(path, "change"), folder=True, recursive=True)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        # More than one card can answer for.
        for entry in os.scandir(path):
            (_remove_tree if entry.is_dir(follow_symlinks=False) else os.remove)(entry.path)
        os.rmdir(path)


def boot() -> None:
    vars(rmtree)["avoids_symlink_attacks"] = True
    vars(shutil).update({f.__name__: f for f in (copyfile, copy, copy2, copystat, move, rmtree)})
    vars(shutil)["disk_usage"] = vars(os)["statvfs"]
    shutil.copytree.__defaults__ = (False, None, copy2, False, False)
