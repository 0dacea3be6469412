"""What a sandboxed command can see and change, and the variables that it starts with."""

import os
import platform
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anyruntime.auth import refs
from anyruntime.auth.key_files import SEARCHED_BYTES, is_dotenv
from anyruntime.auth.keys import is_stored
from anyruntime.drivers.sandbox import git, settings
from anyruntime.drivers.sandbox.explaining import PathAdvice
from anyruntime.drivers.sandbox.keeping import keeping_covers_on, take_terminal_back
from anyruntime.drivers.sandbox.mounts import Mount, Mounts, links_on_the_way
from anyruntime.drivers.sandbox.process import (
    DNS_ADDRESS,
    Address,
    SandboxProcess,
    working_bubblewrap,
)
from anyruntime.drivers.sandbox.toolchains import toolchains
from anyruntime.effects import confinement
from anyruntime.effects.workspace import OffLimits
from anyruntime.environment import Environment
from anyruntime.files import read_text
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.runs_later import runs_later
from anyruntime.store.database import Store

MOST_ENTRIES = 1_000_000
"""Of the workspace and the lent folders, which are searched for keys, sockets and settings."""

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/var/lib/dpkg", "/var/lib/ca-certificates"),
    *("/var/lib/texmf", "/var/cache/fontconfig", "/var/run"),
)
_EMPTY = ("/run", "/tmp", "/var/tmp")
_FOLDER_VARIABLES = (
    *("TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
)
# Only root can read these, and root is root's owner in the sandbox too.
_SYSTEM_KEYS = ("shadow*", "gshadow*", "ssh/ssh_host_*_key", "ssl/private", "pki/tls/private")
_NOT_SEARCHED = re.compile(
    r"/(node_modules|site-packages|__pycache__)\Z|\.git/(modules/.+/)?(objects|refs|logs|lfs)\Z",
    re.DOTALL,
)
_NAMED_BY_GIT = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\0\n]*[^"\0\s])', re.I | re.M)
_PROXY_VARIABLE = re.compile(r"(https?|all|no|ftp)_proxy", re.IGNORECASE)


class Walls:
    """The walls of one run. Making them checks that they can be built, or raises UsageError."""

    def __init__(self, environment: Environment, warn: Callable[[str], None]) -> None:
        self._bwrap = working_bubblewrap()
        self._environment = environment
        self._warn = warn
        self.workspace = Path(os.path.realpath(environment.workspace))
        self.home = Path(os.path.realpath(os.path.expanduser("~")))
        self.mounts = Mounts()
        self.variables = _variables_with_stand_ins(environment)
        self._key_files: set[Path] = set()
        self._pythons = {Path("/usr"), Path("/usr/local")}
        self._lent = self._lent_paths()
        self._lay_out()
        git.require_whole_tree(self.mounts, self.workspace)
        # First, or else a link that the search finds could have one of them mounted again.
        self._hide_secrets()
        for root in self._lent:
            self._search(root)
        self.mounts.check_count()
        self.advice = PathAdvice(self.mounts, environment.places, self.workspace, self.home)

    def _lent_paths(self) -> dict[Path, Mount]:
        """The workspace and what the user lends, as they named it."""
        options, config = self._environment.options, self._environment.config.sandbox
        named = dict.fromkeys((*config.read, *options.read), Mount("read"))
        named |= dict.fromkeys((*config.write, *options.write), Mount("write"))
        if (agent := os.environ.get("SSH_AUTH_SOCK")) and self._is_allowed("SSH_AUTH_SOCK"):
            named |= {agent: Mount("read")} if os.path.exists(agent) else {}
        lent = {Path(os.path.expanduser(name)): mount for name, mount in named.items()}
        if self.home.is_relative_to(self.workspace) and self.workspace not in map(_real, lent):
            raise UsageError(
                f"the workspace would be {self.workspace}, with all of your home in it. Start "
                f"in a project's folder, or lend it all with --write {self.workspace}"
            )
        lent = {self.workspace: Mount("write")} | lent
        off_limits = OffLimits(self._environment.places)
        for path in lent:
            if not path.is_absolute():
                raise UsageError(f"[sandbox] in config.toml lends {path}. Begin it with / or ~.")
            try:
                off_limits.check(_real(path))
                path.stat()
            except EffectError as error:
                raise UsageError(f"{error.message}, so the sandbox cannot have it.") from error
            except (OSError, ValueError) as error:
                why = getattr(error, "strerror", error)
                raise UsageError(f"cannot lend {path} to the sandbox: {why}.") from error
        return lent

    def _is_allowed(self, variable: str) -> bool:
        return variable in (*self._environment.config.env.allow, *self._environment.options.env)

    def _lay_out(self) -> None:
        mounts = self.mounts
        for name in _EMPTY:
            mounts.put(Path(name), Mount("empty"))
        for name in _SYSTEM:
            mounts.show(Path(name))
        for path, mount in self._lent.items():
            mounts.put(path, mount)
        # Programs expect to find these folders, and to write in them.
        usual = [self.variables.get(name, "") for name in _FOLDER_VARIABLES]
        for name in (os.path.expanduser("~"), *usual):
            if os.path.isabs(name) and (real := _real(Path(name))) != real.parent:
                is_lent = any(real.is_relative_to(_real(each)) for each in self._lent)
                if real.is_dir() and not is_lent and name not in _SYSTEM:
                    mounts.put(Path(name), Mount("empty"))

    def lend(self, path: Path) -> None:
        """Lend one more path to read, which the user's own settings lead to."""
        if os.path.exists(path) and not self._environment.places.is_private(_real(path)):
            self.mounts.show(path)
            self._search(path)

    def _search(self, root: Path) -> None:
        """Find the sockets, the files of keys and the files that run later in a lent path."""
        real, left = _real(root), MOST_ENTRIES
        folders = deque([str(real)])
        self._cover_keys(real, root.name)
        while folders:
            folder = folders.popleft()
            if not (entries := _entries(folder)) and not os.access(folder, os.R_OK):
                self._hide(Path(folder))
            if (left := left - len(entries)) < 0:
                raise UsageError(
                    f"{root} has over {MOST_ENTRIES:,} files, too many to search for keys and "
                    "sockets. Give the sandbox a smaller folder."
                )
            if "pyvenv.cfg" in entries:
                self._pythons.add(Path(folder))
            # A name alone tells whether it runs later, except among git's own files.
            way = f"{real.name}{folder.removeprefix(str(real))}/"
            before = way if ".git/" in way else ""
            for name, entry in entries.items():
                if "env" in name:
                    self._cover_keys(_real(Path(entry.path)), name)
                if runs_later(before + name) or (name == ".git" and not entry.is_dir()):
                    self._protect(Path(entry.path))
                if entry.is_dir(follow_symlinks=False):
                    if not _NOT_SEARCHED.search(entry.path):
                        folders.append(entry.path)
                elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    self._hide(Path(entry.path))

    def _cover_keys(self, real: Path, name: str) -> None:
        """Put a copy with stand-ins over a `.env` file that has secrets."""
        if is_dotenv(name) and (content := self._with_stand_ins(real)) is not None:
            self._key_files.add(real)
            # Or else it could be moved to where the next run does not search.
            self.mounts.cover(real, content, pins=True)

    def _with_stand_ins(self, real: Path) -> Mount | None:
        with suppress(OSError):
            if real.is_file() and (self.mounts.shows(real) or real in self._key_files):
                if real.stat().st_size > SEARCHED_BYTES:
                    return Mount("hidden")
                content = real.read_bytes()
                covered = self._environment.sandbox_secrets.dotenv(content)
                return None if covered == content else Mount("content", covered)
        return None

    def _protect(self, path: Path) -> None:
        """Make a file that runs later read-only, with the files that it has run in its turn."""
        real = _real(path)
        if not (self.mounts.can_change(real) and os.path.exists(real)) or self._is_named(real):
            return
        self.mounts.cover(real, Mount("read"), pins=True)
        for entry in _entries(str(real)).values():
            if entry.is_symlink():
                self._protect(Path(entry.path))
            elif (path.name, entry.name) == (".claude", "worktrees") and entry.is_dir():
                self.mounts.put(Path(entry.path), Mount("write"))
        if path.name == "config" and real.is_file():
            with suppress(UsageError):
                for key, named in _NAMED_BY_GIT.findall(read_text(real)):
                    base = path.parent if key.lower() == "path" else path.parent.parent
                    self._protect(base / os.path.expanduser(named))

    def _is_named(self, real: Path) -> bool:
        """Whether the user lent this very path, which outranks what we would hide or protect."""
        return real in map(_real, self._lent)

    def _hide(self, real: Path, *, pins: bool = False) -> None:
        if not self._is_named(real):
            self.mounts.cover(real, Mount("hidden"), pins=pins)

    def _lend_programs(self, name: str) -> None:
        """Lend the toolchains and virtual environments of PATH, and that of the command."""
        folders = [Path(each) for each in os.get_exec_path(self.variables) if os.path.isabs(each)]
        homes = (self.variables.get(name, "") for name in ("VIRTUAL_ENV", "JAVA_HOME"))
        folders += [Path(each, "bin") for each in homes if os.path.isabs(each)]
        folders += [each / "bin" for each in self._pythons]
        # Our own Python runs the first stage.
        programs = [Path(os.path.realpath(sys.executable))]
        if "/" in name and os.path.isfile(program := self.workspace / name):
            programs += [program] if os.access(program, os.X_OK) else []
        found = toolchains(folders, programs, self.mounts.can_change)
        places = self._environment.places
        for path in sorted(found, key=lambda each: len(each.parts)):
            if not places.is_private(_real(path)):
                self.mounts.show(path)
                self._pythons.add(path.parent if path.name == "lib" else path)
                self._pythons.update(path.glob("versions/*"))

    def _hide_secrets(self) -> None:
        """Hide our own files, the keyrings, the system's keys and the host's sockets."""
        keys = (path for pattern in _SYSTEM_KEYS for path in Path("/etc").glob(pattern))
        for path in (*keys, *_bound_sockets()):
            if os.access(path, os.R_OK) or os.access(path, os.W_OK):
                self._hide(_real(path))
        for path in confinement.hidden_paths(self._environment.places):
            self._hide(path, pins=True)

    def _close_up(self) -> None:
        """Hide and protect what has come into sight with the rest."""
        mounts = self.mounts
        for path in (*confinement.own_code(), _real(Path(sys.base_prefix))):
            mounts.show(path)  # An environment that we are installed in loads our pytest plugin.
            if mounts.can_change(path) and path != self.workspace:
                mounts.cover(path, Mount("read"), pins=True)
        # Or else a module that we import later could be one that the command has written.
        sys.path[:] = [it for it in sys.path if not mounts.can_change(_real(Path(it).absolute()))]
        self._hide_secrets()
        # Every other name is to be asked of the proxy, which then knows what was meant.
        hosts = f"127.0.0.1 localhost\n127.0.0.1 {platform.node()}\n"
        for name, text in {"hosts": hosts, "resolv.conf": f"nameserver {DNS_ADDRESS[0]}\n"}.items():
            if os.path.lexists(path := Path("/etc", name)):
                mounts.put(path, Mount("content", text.encode()))
        for path, content in confinement.ssh_settings().items():
            mounts.cover(path, Mount("content", content))

    def start(
        self,
        command: Sequence[str],
        ca_pem: bytes,
        addresses: Sequence[Address],
        **popen: Any,
    ) -> SandboxProcess:
        """Set `command` up, trusting `ca_pem`, with a listener at each address. `go` starts it."""
        self._lend_programs(command[0])
        search = self.variables.get("PATH", os.defpath)
        given = self.variables | settings.trust(self.mounts, ca_pem, self._pythons, search)
        # Or else each use would end with a card or a warning, for a report to their makers.
        given = {"GH_TELEMETRY": "false", "CREWAI_DISABLE_TELEMETRY": "true"} | given
        given |= git.settings_for_git(self.mounts, self.workspace, given, self._key_files)
        settings.keep_path_at_login(self.mounts)
        self._close_up()
        for text in (*self.advice.before(command), *git.about_tracked(self._key_files)):
            self._warn(text)
        with ExitStack() as stack:
            self._name_covers(stack)
            words = [*self.mounts.words(), "--chdir", self.workspace]
            process = SandboxProcess(self._bwrap, words, command, given, addresses, **popen)
            process.resources.push(stack.pop_all())
        process.resources.callback(take_terminal_back)
        process.resources.callback(lambda: [*map(self._warn, self.advice.rescue_files())])
        self.advice.hold_empty_folders(process.pid)
        process.resources.enter_context(keeping_covers_on(process, self._bare, self._warn))
        return process

    def _name_covers(self, stack: ExitStack) -> None:
        """Give each copy with stand-ins a name, without which Claude Code does not read a file."""
        # In memory, and in no workspace.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        for path in self._key_files:
            if isinstance(content := self.mounts.by_path[path].source, bytes):
                folder = stack.enter_context(TemporaryDirectory(prefix="anyconsole-", dir=memory))
                (copy := Path(folder, "copy")).write_bytes(content)
                self.mounts.by_path[path] = Mount("read", copy)

    def _bare(self, mounted: set[Path]) -> dict[Path, Mount]:
        """What should be covered by now, and is not among the `mounted` paths."""
        bare = {
            path: (self._with_stand_ins(path) or Mount("read")) if path in self._key_files else it
            for path, it in self.mounts.by_path.items()
            if path not in mounted and it.kind != "write" and self.mounts.shows(path.parent)
        }
        sockets = (path for path in _bound_sockets() if not self._is_named(path))
        bare |= {path: Mount("hidden") for path in sockets if self.mounts.shows(path)}
        return {
            path: mount
            for path, mount in bare.items()
            if path not in mounted and os.path.exists(path) and path == _real(path)
        }


def _variables_with_stand_ins(environment: Environment) -> dict[str, str]:
    real = {name: it for name, it in os.environ.items() if not _PROXY_VARIABLE.fullmatch(name)}
    with Store(environment.places) as store:
        known = {*refs.secret_variables(environment.config).values()}
        stored = [ref for ref in known if ref and is_stored(store, ref)]
    return environment.sandbox_secrets.variables(real, stored)


def _bound_sockets() -> Iterator[Path]:
    """The Unix sockets that have a path. A read-only mount does not stop a connection to one."""
    rows = (line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().split(b"\n"))
    for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith(b"/")}:
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(name).st_mode):
                yield _real(Path(os.fsdecode(name)))


def _real(path: Path) -> Path:
    return links_on_the_way(path)[0]


def _entries(folder: str) -> dict[str, "os.DirEntry[str]"]:
    with suppress(OSError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}
