"""Where a path leads: to the disk, or to memory. That depends on who is asking.

Libraries look for their settings all over the machine. Such a look must neither ask nor fail, so it
finds nothing. A look of the program's own is never answered that way.
"""

import errno
import linecache
import os
import posixpath
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePath
from types import FrameType, ModuleType
from typing import Any, Literal, NamedTuple

from anyruntime.guest.blobs import Blob
from anyruntime.guest.door import EffectError, effect_error
from anyruntime.guest.launch import for_lack_of, launch
from anyruntime.guest.library import KERNEL, PACKAGES, STANDARD_LIBRARY

_ON_LINUX = {
    "EPERM": (1, "Operation not permitted"),
    "ENOENT": (2, "No such file or directory"),
    "EIO": (5, "Input/output error"),
    "EBADF": (9, "Bad file descriptor"),
    "EACCES": (13, "Permission denied"),
    "EBUSY": (16, "Device or resource busy"),
    "EEXIST": (17, "File exists"),
    "EXDEV": (18, "Invalid cross-device link"),
    "ENOTDIR": (20, "Not a directory"),
    "EISDIR": (21, "Is a directory"),
    "EINVAL": (22, "Invalid argument"),
    "EFBIG": (27, "File too large"),
    "ENOSPC": (28, "No space left on device"),
    "ENAMETOOLONG": (36, "File name too long"),
    "ENOTEMPTY": (39, "Directory not empty"),
    "ELOOP": (40, "Too many levels of symbolic links"),
    "ENOTSUP": (95, "Operation not supported"),
}
_BY_TYPE = {
    "FileNotFoundError": "ENOENT",
    "FileExistsError": "EEXIST",
    "fs.too_large": "EFBIG",
    **dict.fromkeys(
        ("PermissionError", "approval_denied", "policy_denied", "capability_denied"), "EACCES"
    ),
}

_told: set[str] = set()


class _Number(int):
    """Equals the cage's own constant in `errno`, and prints as the number that people know."""

    def __repr__(self) -> str:
        return next(str(known) for c, (known, _) in _ON_LINUX.items() if vars(errno)[c] == self)


def failure(code: str, name: Any = None, other: Any = None, *, why: str | None = None) -> OSError:
    number, words = _Number(getattr(errno, code)), why or _ON_LINUX[code][1]
    return OSError(number, words) if name is None else OSError(number, words, name, None, other)


def from_effect(error: EffectError, name: Any, other: Any = None) -> Exception:
    if error.type == "fs.changed":
        return unsupported(name, "it changed while the script had it open, so it was not written")
    for code, (_, words) in _ON_LINUX.items():
        if error.message.startswith(f"{words}: ") and " looks like " not in error.message:
            return failure(code, name, other)
    if error.type == "OSError" and " is a folder" in error.message:
        return failure("EISDIR", name, other)
    why = error.message if error.type.endswith("Error") else str(error)
    return failure(_BY_TYPE.get(error.type, "EIO"), name, other, why=why)


def unsupported(name: Any, why: str) -> EffectError:
    """The error for what the cage would get wrong. No OSError, which glob and walk pass over."""
    return for_lack_of("files", EffectError, f"unavailable: {name!r}: {why}")


def tell(text: str) -> None:
    """For a refusal that `exists()`, `glob` or an `except OSError` would turn into a silent no."""
    if text not in _told and sys.__stderr__:
        _told.add(text)
        sys.__stderr__.write(f"anyconsole: {text}\n")


@dataclass(frozen=True)
class FileStatus:
    """What is at a path. With no `kind`, nothing is."""

    kind: str | None = None
    size: int = 0
    mode: int = 0o644
    mtime: float | None = None
    path: str | None = None
    """With every link resolved."""
    target: str | None = None
    writable: bool = True
    links: int = 1
    inode: object = None
    """What the names of a file with several links have in common."""
    content: bytes | Blob = b""

    def is_same_file(self, other: "FileStatus") -> bool:
        if self.links > 1 and self.kind == "file":
            return self.inode == other.inode
        return self.path is not None and self.path == other.path


NOTHING = FileStatus()
FOLDER = FileStatus("dir", mode=0o755)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Memory:
    """Maps a path to its entry, or to the path on disk that was moved or copied there."""

    def __init__(self) -> None:
        self._entries: dict[str, FileStatus | str] = {}
        self._below: dict[str, dict[str, None]] = {}
        """For each folder, the paths directly in it that lead to an entry, oldest first."""

    def find(self, path: str) -> FileStatus | str:
        """The entry, or else where on disk to look."""
        above = path
        while self._entries and above != "/":
            if (found := self._entries.get(above)) is not None:
                if isinstance(found, str):
                    return found + path[len(above) :]
                return found if above == path else NOTHING
            above = posixpath.dirname(above)
        return path

    def put(self, path: str, entry: FileStatus | str) -> None:
        self.forget(path)
        self._add(path, entry)

    def _add(self, path: str, entry: FileStatus | str) -> None:
        self._entries[path] = entry
        while path != "/" and path not in self._below.setdefault(posixpath.dirname(path), {}):
            self._below[posixpath.dirname(path)][path] = None
            path = posixpath.dirname(path)

    def amend(self, path: str, mode: int | None, mtime: float | None) -> None:
        if isinstance(entry := self._entries.get(path), FileStatus):
            mode = entry.mode if mode is None else mode
            self._entries[path] = replace(entry, mode=mode, mtime=mtime or entry.mtime)

    def forget(self, path: str) -> None:
        for gone in self._paths_from(path):
            self._entries.pop(gone, None)
            self._below.pop(gone, None)
        self._below.get(posixpath.dirname(path), {}).pop(path, None)

    def move(self, path: str, to: str) -> None:
        moved = {path: self.find(path), **self.within(path)}
        self.put(path, NOTHING)
        self.forget(to)
        for old, entry in moved.items():
            self._add(to + old[len(path) :], entry)

    def within(self, folder: str) -> dict[str, FileStatus | str]:
        paths = self._paths_from(folder)
        return {path: self._entries[path] for path in paths if path in self._entries}

    def names_in(self, folder: str) -> list[str]:
        paths = self._below.get(folder, ())
        return [posixpath.basename(path) for path in paths if path in self._entries]

    def _paths_from(self, folder: str) -> list[str]:
        paths = [folder]
        for path in paths:
            paths += self._below.get(path, ())
        return paths


TEMPORARY_FOLDER = "/tmp"

_FILES_ARE_OFF = "files are off in this run; pass --files for open(), os, pathlib and fs.read()"
_SYSTEM = "/bin /dev /etc /lib /lib64 /proc /run /sbin /sys /system /usr /var/run /Library /System"
_PROJECT_FILES = ("/pyproject.toml", "/setup.cfg", "/tox.ini")
_SHARED_FOLDERS = (".cache", ".config", ".env", ".local", "share", "state")
_SETTINGS_AT_HOME = ("Library", "_netrc")
# These look for files of their own, and make do without them.
_SELF_SERVING = {
    *("_py_warnings", "bdb", "doctest", "gettext", "importlib", "inspect", "locale", "mimetypes"),
    *("pkgutil", "platform", "pydoc", "site", "sysconfig", "traceback", "uuid", "warnings"),
    *("_sitebuiltins", "webbrowser", "zipimport", "zoneinfo"),
}

Purpose = Literal["look", "read", "change"]

memory = Memory()
"""The program's temporary files, and what a dry run has pretended to do."""
scratch_roots: set[str] = set()
"""Temporary names that were never put on disk, even if they are gone from memory too."""
_libraries_memory = Memory()
_changed_to: list[str] = []
_MOST_OBJECTS_SEARCHED = 500


class _Umask:
    """The program's umask, which is the host's until the program sets its own."""

    _own: int | None = None

    @property
    def mask(self) -> int:
        return launch.umask if self._own is None else self._own

    def apply(self, mode: int) -> int:
        return mode & ~self.mask

    def set(self, mask: int) -> int:
        if not launch.is_strict:
            return 0o022
        earlier, self._own = self.mask, mask & 0o777
        return earlier


umask = _Umask()


def on_disk(mode: int) -> int:
    """What a new entry's mode comes to. An older run does not know the umask, and guesses it."""
    return mode if launch.is_strict else mode & ~0o022


@dataclass(frozen=True)
class Place:
    """A path, and what answers for it."""

    name: Any
    """As the program wrote it, for errors."""
    path: str
    memory: Memory
    is_on_disk: bool
    known: FileStatus | None = None
    """What is certainly there, so that nobody need be asked."""

    @property
    def is_in_workspace(self) -> bool:
        return is_within(self.path, launch.cwd)

    @property
    def names_a_folder(self) -> bool:
        return self.name[-1:] in ("/", b"/") or self.ends_in_dots

    @property
    def ends_in_dots(self) -> bool:
        """Whether its last part is `.` or `..`, by which nothing can be removed or moved."""
        last = os.fsdecode(self.name).rstrip("/").rpartition("/")[2]
        return launch.is_strict and last in (".", "..")

    @property
    def is_a_probe(self) -> bool:
        return self.memory is _libraries_memory


class CallingCode(NamedTuple):
    """The code that wants a file or a command, seen through the standard library."""

    kind: Literal["program", "library", "python"]
    entered_at: FrameType | None = None
    """The library's function that the program called."""
    program_file: str = ""


def cwd() -> str:
    return _changed_to[0] if _changed_to else launch.cwd


def change_cwd(path: str) -> None:
    _changed_to[:] = [path]


def absolute(name: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(cwd(), name)).lstrip("/")


def resolved(name: str, *, strict: bool = True) -> str:
    """As `absolute`, but `link/..` is the folder above the link's target, as it is on disk."""
    if not (launch.is_strict and launch.has_files and ".." in name.split("/")):
        return absolute(name)
    reached = "/"
    for part in posixpath.join(cwd(), name).split("/"):
        if part == ".." and not is_within(cwd(), reached):
            reached = os.path.realpath(reached, strict=strict)
        reached = posixpath.normpath(posixpath.join(reached, part))
    return reached


def require_utf_8(name: str) -> None:
    if launch.is_strict and name.encode(errors="ignore").decode() != name:
        raise unsupported(name, "the name is not UTF-8, so no card or record could show it")


def scratch_root_of(path: str) -> str | None:
    while scratch_roots and path != "/":
        if path in scratch_roots:
            return path
        path = posixpath.dirname(path)
    return None


def for_host(path: str) -> str:
    """Relative inside the workspace, so that a record reads well and fits another checkout."""
    if not is_within(path, launch.cwd):
        return path
    relative = path[len(launch.cwd) :].lstrip("/") or "."
    return f"./{relative}" if relative.startswith("~") else relative


def caller() -> CallingCode:
    entered_at = None
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if "use" in frame.f_builtins:
            return CallingCode("library" if entered_at else "program", entered_at, file)
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module in _SELF_SERVING and not entered_at:
            return CallingCode("python")
        if module not in sys.stdlib_module_names and not file.startswith(f"{KERNEL}/"):
            entered_at = frame
        frame = frame.f_back
    return CallingCode("library" if entered_at else "program", entered_at)


def locate(given: Any, purpose: Purpose) -> Place:
    name = os.fspath(given)
    text = os.fsdecode(name)
    if "\0" in text:
        raise ValueError("embedded null byte")
    if not text:
        raise failure("ENOENT", name)
    path = absolute(text)
    if scratch_root_of(path):
        return Place(name, path, memory, False)
    who = caller()
    known = _known(path, who)
    is_pythons = who.kind == "python" or _is_part_of_the_interpreter(path)
    if is_pythons or (who.kind == "library" and _is_probe(path, who, purpose)):
        return Place(name, path, _libraries_memory, False, known)
    if launch.has_files or (known and purpose == "look"):
        require_utf_8(path)
        if (real := resolved(text)) != path:
            return replace(locate(real, purpose), name=name)
        return Place(name, path, memory, launch.has_files, known)
    if purpose == "look":
        raise no_looking(name)
    tell(f"{name!r}: {_FILES_ARE_OFF}")
    raise failure("EACCES", name, why=_FILES_ARE_OFF)


def no_looking(name: Any) -> Exception:
    """Not an OSError, which exists(), glob and walk would take for a plain no."""
    return effect_error({"type": "unavailable", "message": f"{name!r}: {_FILES_ARE_OFF}"})


def _is_part_of_the_interpreter(path: str) -> bool:
    """Such paths name files of its build, as in `repr(license)`, and nothing on this machine."""
    is_built_in = any(is_within(path, folder) for folder in (STANDARD_LIBRARY, PACKAGES))
    return is_built_in and not is_within(path, launch.cwd)


def _is_landmark(path: str) -> bool:
    is_above = path != launch.cwd and is_within(launch.cwd, path)
    return is_above or path == TEMPORARY_FOLDER or is_within(launch.home, path)


def _known(path: str, who: CallingCode) -> FileStatus | None:
    if who.kind == "library" and who.program_file:
        # Libraries find the project by the file of the code that called them.
        program = absolute(who.program_file)
        if is_within(program, path):
            return FileStatus("file") if path == program else FOLDER
    return FOLDER if _is_landmark(path) else None


def _is_probe(path: str, who: CallingCode, purpose: Purpose) -> bool:
    if _was_handed(path, who, depth=1) or (not launch.is_strict and _is_in_the_source(path, who)):
        return False
    if is_within(path, launch.cwd) and not _is_setting(path, launch.cwd):
        if launch.has_files or purpose == "change":
            return False
        if not _known(path, who):
            tell(f"a library looked for {for_host(path)!r}, but {_FILES_ARE_OFF}")
        return True
    beside_program = posixpath.dirname(launch.program_file or "")
    if posixpath.dirname(path) == beside_program != launch.home:
        return False
    is_hidden = "/." in path.removeprefix(beside_program if beside_program != launch.home else "")
    is_system = any(is_within(path, folder) for folder in _SYSTEM.split())
    is_above = is_within(launch.cwd, posixpath.dirname(path)) and path.endswith(_PROJECT_FILES)
    if not (is_hidden or is_system or is_above or _is_setting(path, launch.home)):
        return False
    return not (launch.is_strict and launch.has_files and _was_handed(path, who, depth=4))


def _is_setting(path: str, folder: str) -> bool:
    """Whether `folder` is the home, and `path` one of the settings that are kept there."""
    first = path[len(folder) :].lstrip("/").partition("/")[0]
    is_at_home = folder == launch.home and is_within(path, folder)
    return is_at_home and first != ".env" and (first[:1] == "." or first in _SETTINGS_AT_HOME)


def _is_in_the_source(path: str, who: CallingCode) -> bool:
    """How a run that release 0.2.0 began guesses at a folder that a library was given earlier."""
    parts = ("." + path.removeprefix(launch.cwd).partition("/.")[2]).split("/")
    name = next((part for part in parts if part not in (".", *_SHARED_FOLDERS)), None)
    source = "".join(linecache.getlines(who.program_file)) + repr(sys.argv)
    return bool(name and re.search(f"""["'/]{re.escape(name)}["'/]""", source))


def _was_handed(path: str, who: CallingCode, depth: int) -> bool:
    """Whether the program passed the library this path, or a folder that holds it.

    Past a `depth` of 1, that is inside the arguments: a template loader keeps its folder for later.
    """
    if who.entered_at is None:
        return False
    code, variables = who.entered_at.f_code, who.entered_at.f_locals
    level = [
        variables.get(n) for n in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    ]
    for deeper in reversed(range(depth)):
        for value in level:
            if isinstance(value, str | PurePath) and 0 < len(text := str(value)) < 4096:
                handed = absolute(launch.home + text[1:] if text.startswith("~/") else text)
                if is_within(path, handed) and not _is_landmark(handed):
                    return True
        inner = (member for value in level for member in _members(value))
        level = list(islice(inner, _MOST_OBJECTS_SEARCHED if deeper else 0))
    return False


def _members(value: object) -> Iterable[object]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, type | ModuleType):
        return ()
    return (value if type(value) is dict else getattr(value, "__dict__", {})).values()


def tell_of_libraries_files() -> None:
    """Name a file that a library wrote among its own settings, since it is gone with the run."""
    for path, entry in _libraries_memory.within("/").items():
        if isinstance(entry, FileStatus) and entry.size:
            tell(f"a library wrote {path!r}, which was not kept; --sandbox can lend it a folder")
