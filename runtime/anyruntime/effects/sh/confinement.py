"""Hiding from a command, with bubblewrap, the ways to approve its own holds or read the keyring."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from anyruntime.effects.workspace import own_paths
from anyruntime.places import Places, private_folder
from anyruntime.posix.system import user_id

_SYSTEM_FOLDERS = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
_DEVICES = ("dri", "kfd", "kvm", "nvidia*")


def system_program(name: str) -> str | None:
    """The system's own copy comes first, since PATH may hold folders that a command can write."""
    return shutil.which(name, path=_SYSTEM_FOLDERS) or shutil.which(name)


@cache
def _probe() -> tuple[str | None, str | None]:
    """The path of a bubblewrap that works, or else what is wrong."""
    bwrap = system_program("bwrap")
    if bwrap is None:
        if sys.platform != "linux":
            return None, "bubblewrap needs Linux. Run anyconsole in a Linux container or VM."
        return None, "bubblewrap is not installed. Install your system's `bubblewrap` package."
    trial = [bwrap, *_root([]), "--", system_program("true") or "true"]
    try:
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return None, f"bubblewrap does not start ({error}). Reinstall it."
    if done.returncode:
        return None, (
            f"bubblewrap fails here ({done.stderr.decode(errors='replace').strip()}). "
            "Let it create user namespaces, in sysctl, AppArmor or the container's settings."
        )
    return bwrap, None


def bubblewrap() -> str | None:
    return _probe()[0]


def confinement_problem() -> str | None:
    """Why commands are not confined, and the fix. None when they are."""
    if problem := _probe()[1]:
        return problem
    if "abstract=" in os.environ.get("DBUS_SESSION_BUS_ADDRESS", ""):
        return (
            "the desktop's bus listens on an abstract socket, which bubblewrap cannot hide. "
            "Give it a path, as the `dbus-user-session` package does."
        )
    return None


def options(places: Places, workspace: Path, variables: Mapping[str, str]) -> list[str]:
    """Bubblewrap's options for one command."""
    for folder in places.private:
        private_folder(folder)  # Were it missing, a command could create it and fill it.
    hidden = _existing([*own_paths(places), *_desktop_paths()])
    hidden = [path for path in hidden if path in places.private or not _holds(path, workspace)]
    hidden = [path for path in hidden if not any(other in path.parents for other in hidden)]
    code = [path for path in _existing(_own_code()) if not _overlaps(path, workspace)]
    found = _root([*hidden, *code])
    for path in code:
        found += ["--ro-bind", str(path), str(path)]
    for path in hidden:
        found += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    # Allowing the variable is the user's way to lend their SSH agent, wherever its socket is.
    agent = variables.get("SSH_AUTH_SOCK")
    if agent and agent == os.environ.get("SSH_AUTH_SOCK"):
        found += ["--bind-try", agent, os.path.realpath(agent)]
    for name, value in variables.items():
        found += ["--setenv", name, value]
    return found


def _root(pinned: list[Path]) -> list[str]:
    """The whole file system, in which no parent of a `pinned` path can be renamed."""
    found = [*_ISOLATION, "--bind", "/", "/"]
    # A folder that is a mount point anywhere cannot be renamed. Mounting in a copy of the tree,
    # which the new /dev then covers, adds no boundary that would break `mv` or hard links.
    found += ["--bind", "/", "/dev"]
    for parent in sorted({parent for path in pinned for parent in path.parents[:-1]}):
        found += ["--bind", str(parent), f"/dev{parent}"]
    found += ["--dev", "/dev", "--proc", "/proc"]
    for device in (path for pattern in _DEVICES for path in Path("/dev").glob(pattern)):
        found += ["--dev-bind", str(device), str(device)]
    return found


def _desktop_paths() -> Iterator[str | Path]:
    """Keyrings, and the sockets that lead to them or can type into the user's terminal."""
    variables, user = os.environ, user_id()
    data = Path(variables.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    yield from (data / "keyrings", data / "kwalletd", data / "python_keyring")
    yield from (f"/run/user/{user}", "/run/dbus", "/run/systemd/private", "/run/screen")
    yield from ("/tmp/.X11-unix", Path.home() / ".Xauthority", Path.home() / ".screen")
    yield Path(variables.get("TMUX_TMPDIR") or "/tmp") / f"tmux-{user}"
    yield variables.get("TMUX", "").partition(",")[0]
    yield variables.get("KITTY_LISTEN_ON", "").removeprefix("unix:")
    for name in ("XDG_RUNTIME_DIR", "XAUTHORITY", "GNOME_KEYRING_CONTROL", "VSCODE_IPC_HOOK_CLI"):
        yield variables.get(name, "")
    bus = variables.get("DBUS_SESSION_BUS_ADDRESS", "")
    yield from map(unquote, re.findall(r"path=([^,;]+)", bus))


def _own_code() -> Iterator[str | Path]:
    if sys.prefix != sys.base_prefix:
        yield sys.prefix
    for spec in map(find_spec, ("anyruntime", "anyconsole")):
        yield from (spec and spec.submodule_search_locations) or ()


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    real = {os.path.realpath(path) for path in paths if os.path.isabs(path)}
    return sorted(Path(path) for path in real if os.path.exists(path))


def _holds(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder)


def _overlaps(one: Path, other: Path) -> bool:
    return _holds(one, other) or _holds(other, one)
