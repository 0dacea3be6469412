"""Hiding from a command, with bubblewrap, the ways to approve its own holds or read the keyring.

The sandbox builds its own walls from the same parts.
"""

import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from anyruntime.effects.workspace import own_paths
from anyruntime.places import Places, private_folder
from anyruntime.posix.system import user_id

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_SYSTEM_FOLDERS = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
_DEVICES = ("dri", "kfd", "kvm", "nvidia*")
_SSH_INCLUDE = re.compile(rb"^[ \t]*include[ \t=]+(.+)", re.IGNORECASE | re.MULTILINE)

Word = str | Path | bytes
"""One of bubblewrap's arguments. Bytes are a file's content, which it gets as a descriptor."""


def system_program(name: str) -> str | None:
    """The system's own copy comes first, since PATH may hold folders that a command can write."""
    return shutil.which(name, path=_SYSTEM_FOLDERS) or shutil.which(name)


@cache
def _probe() -> tuple[str | None, str | None]:
    return tried_bubblewrap(*_root([]))


def tried_bubblewrap(*options: Word) -> tuple[str | None, str | None]:
    """The path of a bubblewrap that works with `options`, or else what is wrong."""
    bwrap = system_program("bwrap")
    if bwrap is None:
        if sys.platform != "linux":
            return None, "bubblewrap needs Linux. Run anyconsole in a Linux container or VM."
        return None, "bubblewrap is not installed. Install your system's `bubblewrap` package."
    trial = [bwrap, *options, "--", system_program("true") or "true"]
    try:
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return None, f"bubblewrap does not start ({error}). Reinstall it."
    if done.returncode:
        return None, _why_it_fails(bwrap, done.stderr.decode(errors="replace"))
    return bwrap, None


def _why_it_fails(bwrap: str, said: str) -> str:
    """Its own words, and the fix."""
    fix = "Let it create user namespaces, in sysctl, AppArmor or the container's settings."
    with suppress(OSError):
        if APPARMOR_SWITCH.read_text().strip() == "1":
            profile = f"profile bwrap {os.path.realpath(bwrap)} flags=(unconfined) {{ userns, }}"
            fix = (
                "AppArmor forbids user namespaces, as it does on Ubuntu. Allow them for "
                f"bubblewrap with: echo 'abi <abi/4.0>, {profile}' | sudo tee "
                "/etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
            )
    return f"bubblewrap fails here ({said.strip()}). {fix}"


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


@contextmanager
def spelled_out(words: Sequence[Word]) -> Iterator[tuple[list[str], list[int]]]:
    """Give `words` as text, and the descriptors that bubblewrap must inherit to read them."""
    with ExitStack() as stack:
        texts, descriptors = [], []
        for word in words:
            if isinstance(word, bytes):
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(word)
                file.seek(0)
                descriptors.append(file.fileno())
            texts.append(str(descriptors[-1] if isinstance(word, bytes) else word))
        yield texts, descriptors


def hidden_paths(places: Places) -> list[Path]:
    """What no command may see: our own files, keyrings, and the desktop's sockets."""
    for folder in places.private:
        private_folder(folder)  # Were it missing, a command could create it and fill it.
    return _existing([*own_paths(places), *_desktop_paths()])


def own_code() -> list[Path]:
    """What no command may change, since this process runs it."""
    folders = [sys.prefix] if sys.prefix != sys.base_prefix else []
    for spec in map(find_spec, ("anyruntime", "anyconsole")):
        folders += (spec and spec.submodule_search_locations) or ()
    return _existing(folders)


def devices() -> list[str]:
    """Bubblewrap's options that lend the machine's graphics cards and its hypervisor."""
    found = (str(path) for pattern in _DEVICES for path in Path("/dev").glob(pattern))
    return [word for device in found for word in ("--dev-bind", device, device)]


def ssh_settings() -> dict[Path, bytes]:
    """The files of settings that ssh would refuse in a user namespace, with their content.

    It takes only files of the user's or of root's, and there root's seem to be nobody's. A copy
    that is mounted over such a file is the user's.
    """
    copies: dict[Path, bytes] = {}
    system, own = Path("/etc/ssh/ssh_config"), Path.home() / ".ssh/config"
    ahead, seen = [(system, system.parent), (own, own.parent)] if user_id() else [], set()
    for path, folder in ahead:
        if (real := Path(os.path.realpath(path))) in seen or not os.path.isfile(real):
            continue
        seen.add(real)
        with suppress(OSError):
            content, status = real.read_bytes(), real.stat()
            # One that ssh would refuse outside stays as it is. It never checks the system's own.
            if status.st_uid == 0 and not status.st_mode & 0o022 and path != system:
                copies[real] = content
            for pattern in b" ".join(_SSH_INCLUDE.findall(content)).split():
                names = os.path.join(folder, os.path.expanduser(os.fsdecode(pattern).strip('"')))
                ahead += [(Path(name), folder) for name in glob.glob(names)]
    return copies


def options(places: Places, workspace: Path, variables: Mapping[str, str]) -> list[Word]:
    """Bubblewrap's options for one command."""
    hidden = hidden_paths(places)
    hidden = [path for path in hidden if path in places.private or not _holds(path, workspace)]
    hidden = [path for path in hidden if not any(other in path.parents for other in hidden)]
    code = [path for path in own_code() if not _overlaps(path, workspace)]
    found: list[Word] = [*_root([*hidden, *code])]
    for path, content in ssh_settings().items():
        found += ["--ro-bind-data", content, path]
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
    return [*found, "--dev", "/dev", "--proc", "/proc", *devices()]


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


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    real = {os.path.realpath(path) for path in paths if os.path.isabs(path)}
    return sorted(Path(path) for path in real if os.path.exists(path))


def _holds(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder)


def _overlaps(one: Path, other: Path) -> bool:
    return _holds(one, other) or _holds(other, one)
