"""Where a path leads: to the disk, or to memory. That depends on who is asking.

Libraries look for their settings all over the machine. Such a look must neither ask nor fail, so it
finds nothing. A look of the program's own is never answered that way.
"""

import linecache
import os
import posixpath
import re
import sys
from dataclasses import dataclass
from pathlib import PurePath
from types import FrameType
from typing import Any, Literal, NamedTuple

from anyruntime.guest.door import effect_error
from anyruntime.guest.files.errors import failure, tell
from anyruntime.guest.files.memory import FOLDER, Entry, Memory, is_within
from anyruntime.guest.launch import launch
from anyruntime.guest.library import KERNEL, PACKAGES, STANDARD_LIBRARY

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


@dataclass(frozen=True)
class Place:
    """A path, and what answers for it."""

    name: Any
    """As the program wrote it, for errors."""
    path: str
    memory: Memory
    is_on_disk: bool
    known: Entry | None = None
    """What is certainly there, so that nobody need be asked."""

    @property
    def is_in_workspace(self) -> bool:
        return is_within(self.path, launch.cwd)

    @property
    def is_a_probe(self) -> bool:
        return self.memory is _libraries_memory


class Caller(NamedTuple):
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


def caller() -> Caller:
    entered_at = None
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if "use" in frame.f_builtins:
            return Caller("library" if entered_at else "program", entered_at, file)
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module in _SELF_SERVING and not entered_at:
            return Caller("python")
        if module not in sys.stdlib_module_names and not file.startswith(f"{KERNEL}/"):
            entered_at = frame
        frame = frame.f_back
    return Caller("library" if entered_at else "program", entered_at)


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


def _known(path: str, who: Caller) -> Entry | None:
    if who.kind == "library" and who.program_file:
        # Libraries find the project by the file of the code that called them.
        program = absolute(who.program_file)
        if is_within(program, path):
            return Entry("file") if path == program else FOLDER
    return FOLDER if _is_landmark(path) else None


def _is_probe(path: str, who: Caller, purpose: Purpose) -> bool:
    if _was_handed(path, who) or _is_named_by_program(path, who):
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
    return is_hidden or is_system or is_above or _is_setting(path, launch.home)


def _is_setting(path: str, folder: str) -> bool:
    """Whether `folder` is the home, and `path` one of the settings that are kept there."""
    first = path[len(folder) :].lstrip("/").partition("/")[0]
    is_at_home = folder == launch.home and is_within(path, folder)
    return is_at_home and first != ".env" and (first[:1] == "." or first in _SETTINGS_AT_HOME)


def _is_named_by_program(path: str, who: Caller) -> bool:
    """A library may keep a hidden folder that it was given earlier, as template loaders do."""
    parts = ("." + path.removeprefix(launch.cwd).partition("/.")[2]).split("/")
    name = next((part for part in parts if part not in (".", *_SHARED_FOLDERS)), None)
    source = "".join(linecache.getlines(who.program_file)) + repr(sys.argv)
    return bool(name and re.search(f"""["'/]{re.escape(name)}["'/]""", source))


def _was_handed(path: str, who: Caller) -> bool:
    """Whether the program passed the library this path, or a folder that holds it."""
    if who.entered_at is None:
        return False
    code, variables = who.entered_at.f_code, who.entered_at.f_locals
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for argument in map(variables.get, names):
        if isinstance(argument, str | PurePath) and 0 < len(text := str(argument)) < 4096:
            handed = absolute(launch.home + text[1:] if text.startswith("~/") else text)
            if is_within(path, handed) and not _is_landmark(handed):
                return True
    return False
