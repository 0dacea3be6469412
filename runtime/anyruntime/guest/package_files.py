"""The files of the run's packages, as a read-only folder. The host serves them with no record."""

import builtins
import errno
import functools
import io
import json
import os
import stat as modes
import sys
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from anyruntime.guest.door import cross

SITE = "/site-packages"
FOLDER, NATIVE = "folder", "native"

top_level_names: set[str] = set()
"""The modules that the packages provide. Empty in a run with none."""


def ask(verb: str, path: str = SITE) -> str:
    return cross(f"\0{verb} {path[len(SITE) + 1 :]}")[1:]


@functools.cache
def entries(folder: str) -> dict[str, int | str]:
    """A size, FOLDER or NATIVE for each name in a folder, whose path is in its normal form."""
    listing: dict[str, int | str] = json.loads(ask("list", folder))
    return listing


def owns(path: object) -> bool:
    if not (top_level_names and isinstance(path, str | bytes | os.PathLike)):
        return False
    return f"{_normal(path)}/".startswith(f"{SITE}/")


def read(path: Any) -> bytes:
    if _entry(path) == FOLDER:
        raise _error(errno.EISDIR, path)
    return a2b_base64(ask("read", _normal(path)))


def open_file(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *ignored: Any,
    **also_ignored: Any,
) -> IO[Any]:
    if set(mode) - set("rbt"):
        raise _error(errno.EROFS, file)
    content = io.BytesIO(read(file))
    vars(content).update(name=os.fspath(file), mode=mode)
    if "b" in mode:
        return content
    encoding = "utf-8" if encoding in (None, "locale") else encoding
    return io.TextIOWrapper(content, encoding, errors, newline)


def stat(path: Any, **ignored: Any) -> os.stat_result:
    entry = _entry(path)
    mode = modes.S_IFDIR | 0o555 if entry == FOLDER else modes.S_IFREG | 0o444
    size = entry if isinstance(entry, int) else 0
    times = {f"st_{each}time{unit}": 0 for each in "amc" for unit in ("", "_ns")}
    return os.stat_result((mode, hash(_normal(path)) % 2**31, 0, 1, 0, 0, size, 0, 0, 0), times)


def listdir(path: Any) -> list[str]:
    if _entry(path) != FOLDER:
        raise _error(errno.ENOTDIR, path)
    return list(entries(_normal(path)))


def _access(path: Any, mode: int, **ignored: Any) -> bool:
    return os.path.exists(path) and not mode & os.W_OK


class _PackageEntry(os.PathLike[str]):
    """What os.scandir yields."""

    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(os.fsdecode(folder), name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **ignored: Any) -> bool:
        return _entry(self.path) == FOLDER

    def is_file(self, **ignored: Any) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **ignored: Any) -> os.stat_result:
        return stat(self.path)


class _Scan(Iterator[_PackageEntry]):
    """What os.scandir returns."""

    def __init__(self, path: Any) -> None:
        self._entries = iter([_PackageEntry(path, name) for name in listdir(path)])

    def __next__(self) -> _PackageEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *exception: object) -> None:
        pass

    __exit__ = close


def _normal(path: Any) -> str:
    return os.path.normpath(os.fsdecode(path))


def _entry(path: Any) -> int | str:
    folder, _, name = _normal(path).rpartition("/")
    if not folder:
        return FOLDER
    if name not in entries(folder):
        raise _error(errno.ENOENT, path)
    return entries(folder)[name]


def _error(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


def _divert(module: Any, name: str, ours: Callable[..., Any]) -> None:
    other = getattr(module, name)

    @functools.wraps(other)
    def either(*args: Any, **options: Any) -> Any:
        path = args[0] if args else options.get("file", options.get("path"))
        return (ours if owns(path) else other)(*args, **options)

    setattr(module, name, either)


def boot() -> None:
    # The standard library wins over a package's backport of it, as it does in plain Python.
    top_level_names.update(set(json.loads(ask("names"))) - sys.stdlib_module_names)
    for module, name in (
        (builtins, "open"),
        (io, "open"),
        (sys.modules["tokenize"], "_builtin_open"),
    ):
        _divert(module, name, open_file)
    ours = {"stat": stat, "lstat": stat, "listdir": listdir, "scandir": _Scan, "access": _access}
    for name, function in ours.items():
        _divert(os, name, function)  # type: ignore[arg-type]
