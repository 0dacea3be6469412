"""The programs outside the system's folders that a PATH leads to, and what they need to run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from anyruntime.drivers.sandbox.mounts import links_on_the_way
from anyruntime.files import read_text
from anyruntime.model.errors import UsageError

# Their links lead to the system's own folders, and there are a thousand of them.
_OF_THE_SYSTEM = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# A folder with one of these holds nothing but an installation: conda, pyenv and its like, Go, a
# JDK, Homebrew or Volta. Any other may hold the user's own files, as ~/.cargo holds a token.
_INSTALLATION_MARKS = ("conda-meta", "shims", "go.env", "lib/modules", "Cellar", "tools/image")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def toolchains(
    folders: Iterable[Path], programs: Iterable[Path], can_change: Callable[[Path], bool]
) -> set[Path]:
    """The paths to lend, so that `programs` and those in `folders` run.

    A link that a sandboxed command `can_change` is followed only to a Python. Otherwise one run
    could plant a link that has the next run lent any folder.
    """
    found: set[Path] = set()
    seen: set[Path] = set()
    ahead = [(path, True) for path in (*folders, *programs)]
    for path, is_trusted in ahead:
        if path in seen or not os.path.exists(path):
            continue
        real, links = links_on_the_way(path)
        is_trusted = is_trusted and not any(map(can_change, links))
        folder = real if os.path.isdir(real) else real.parent
        if not (is_trusted or _holds_python(folder)) or _is_shared(real):
            continue
        seen.add(path)
        found.add(path)
        if "node_modules" in real.parts[:-1]:
            found.add(Path(*real.parts[: real.parts.index("node_modules") + 1]))
        if folder != real:
            ahead += [(folder, is_trusted)] if folder.name in _PROGRAM_FOLDERS else []
        elif str(folder) not in _OF_THE_SYSTEM:
            found.update(_installation(folder))
            ahead += [(each, is_trusted) for each in _linked_programs(folder, can_change(folder))]
            ahead += [(each, False) for each in _base_python(folder)]
    return found


def _holds_python(folder: Path) -> bool:
    prefix = folder.parent
    return folder.name == "bin" and (
        os.path.isfile(prefix / "pyvenv.cfg") or any(prefix.glob("lib/p*3*/os.py"))
    )


def _base_python(folder: Path) -> list[Path]:
    """Where the Python of a virtual environment came from. It may be a copy, and no link."""
    settings = folder.parent / "pyvenv.cfg"
    with suppress(UsageError):
        if settings.is_file():
            return [*map(Path, re.findall(r"^home *= *(/[^\0\n]*)", read_text(settings), re.M))]
    return []


def _is_shared(folder: Path) -> bool:
    """Whether it holds much else, as the home and /tmp do."""
    return folder in _shared_folders(os.path.expanduser("~"))


@cache
def _shared_folders(home: str) -> set[Path]:
    shared = (Path(os.path.realpath(each)) for each in (home, "/tmp", "/var/tmp", "/run"))
    return {folder for each in shared for folder in (each, *each.parents)}


def _installation(folder: Path) -> Iterator[Path]:
    """What the programs in `folder` read."""
    prefix = folder.parent
    if os.path.exists(folder / "rustup"):
        yield Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if folder.name not in _PROGRAM_FOLDERS or _is_shared(prefix):
        return
    is_users = prefix.name == ".local"  # Its `share` has the data of every application.
    if not is_users and any(os.path.exists(prefix / mark) for mark in _INSTALLATION_MARKS):
        yield prefix
        return
    for name in ("lib",) if is_users else _BESIDE_PROGRAMS:
        if links_on_the_way(prefix / name)[0].is_relative_to(prefix):
            yield prefix / name


def _linked_programs(folder: Path, only_python: bool) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [
            Path(each)
            for each in entries
            if each.is_symlink()
            and (not only_python or _PYTHON.fullmatch(each.name))
            and os.path.isfile(each)
            and os.access(each, os.X_OK)
        ]
    return []
