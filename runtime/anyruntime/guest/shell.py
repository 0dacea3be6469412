"""`sh` and `fs`, which work when the run was started with --shell, or for `fs` --files."""

import os
from collections.abc import Callable
from typing import Any

from anyruntime.guest.blobs import Blob, blob
from anyruntime.guest.door import EffectError, effect, effect_error, given
from anyruntime.guest.launch import launch

Path = str | os.PathLike[str]

wiring: dict[str, str] = {}
"""The run's cwd, home, shell and os; empty without --shell."""

before_commands: list[Callable[[str], None]] = []
"""Each is given the words of a command, or of a call of `fs`, that is about to start."""


def _require_shell() -> None:
    if not wiring:
        raise _unavailable("commands are off in this run; pass --shell to turn them on")


def _require_files() -> None:
    if not launch.has_files:
        raise _unavailable("files are off in this run; pass --files (or --shell) to turn them on")


def _unavailable(message: str) -> EffectError:
    if not launch.is_like_python:
        # A run of that edition may have put these words in a payload.
        message = "sh and fs are off in this run; pass --shell to turn them on"
    return effect_error({"type": "unavailable", "message": message})


def _call(name: str, **fields: Any) -> Any:
    (_require_files if name.startswith("fs.") else _require_shell)()
    paths = {key: os.fspath(v) for key, v in fields.items() if isinstance(v, os.PathLike)}
    is_about_a_file = launch.is_strict and "path" in fields
    for prepare in before_commands if "cmd" in fields or is_about_a_file else ():
        prepare(str(fields))
    return effect(name, given(**fields | paths))


class ShellResult:
    """How a command ended. `code` is None when it was killed."""

    def __init__(self, cmd: str, output: dict[str, Any]) -> None:
        self.cmd = cmd
        self.out: str = output.get("stdout", "")
        self.err: str = output.get("stderr", "")
        self.code: int | None = output.get("exit")
        self.pid: int | None = output.get("pid")
        self.ok = self.code == 0
        self.duration_ms = output.get("durationMs")
        self.timed_out = bool(output.get("timedOut"))
        self.interrupted = bool(output.get("interrupted"))
        self.truncated = bool(output.get("truncated"))

    def lines(self) -> list[str]:
        """The lines of standard output."""
        return self.out.splitlines()

    def _ending(self) -> str:
        if self.timed_out:
            return "timed out"
        return "killed" if self.code is None else f"exit {self.code}"

    def __repr__(self) -> str:
        parts = (
            self.out.rstrip("\n"),
            self.err and "[stderr]\n" + self.err.rstrip("\n"),
            f"[{self._ending()}{', output truncated' if self.truncated else ''}]",
        )
        return "\n".join(filter(None, parts))


class ShellError(EffectError):
    """A command that failed under `check=True`. `.result` has its output."""

    __module__ = "builtins"

    result: ShellResult


class Shell:
    """Commands. `sh(cmd, cwd=, timeout_s=, stdin=, env=, check=)` gives `.out .err .code .ok`."""

    last: ShellResult | None = None

    def __call__(
        self,
        cmd: str,
        cwd: Path | None = None,
        timeout_s: float | None = None,
        stdin: str | None = None,
        env: dict[str, str] | None = None,
        check: bool = False,
    ) -> ShellResult:
        output = self.run(cmd, cwd=cwd, timeout_s=timeout_s, stdin=stdin, env=env)
        result = self.last = ShellResult(cmd, output)
        if check and not result.ok:
            error = ShellError(
                f"ShellError: {result._ending()}: {cmd}\n{result.err[-2000:]}".strip()
            )
            error.result = result
            raise error
        return result

    def run(self, cmd: str, **options: Any) -> Any:
        """Run a command and return the effect's own output."""
        return _call("sh.run", cmd=cmd, **options)

    def lines(self, cmd: str, **options: Any) -> list[str]:
        """Run a command and return the lines of its standard output."""
        return self(cmd, **options).lines()

    def spawn(self, cmd: str, cwd: Path | None = None, env: dict[str, str] | None = None) -> Any:
        """Start a command in the background and return its handle."""
        return _call("sh.spawn", cmd=cmd, cwd=cwd, env=env)["handle"]

    def poll(self, handle: Any, wait_s: float | None = None) -> Any:
        """`{running, exit?, stdout, stderr, truncated}`, with the output since the last poll."""
        return _call("sh.poll", handle=handle, wait_s=wait_s)

    def kill(self, handle: Any) -> Any:
        """End a background command. Returns `{killed}`."""
        return _call("sh.kill", handle=handle)

    def __getattr__(self, name: str) -> str:
        if name not in ("cwd", "home", "shell", "os"):
            raise AttributeError(f"sh has no attribute {name!r}")
        _require_shell()
        return wiring[name]


class FileText(str):
    """The text of a file, or of some of its lines."""

    path: str
    size: int
    lines: int
    offset: int
    truncated: bool


class Listing(list[dict[str, Any]]):
    """The entries of a folder."""

    truncated: bool


class Files:
    """Files. A relative path starts at the workspace."""

    def read(
        self,
        path: Path,
        offset: int | None = None,
        limit: int | None = None,
        encoding: str = "text",
        mime: str | None = None,
    ) -> FileText | Blob:
        """`limit` lines of text from line `offset` (1 is the first), or with "blob" a Blob."""
        form = None if encoding == "text" else encoding
        output = _call("fs.read", path=path, offset=offset, limit=limit, encoding=form, mime=mime)
        if "blob" in output:
            return Blob.from_ref(output["blob"])
        text = FileText(output.pop("text"))
        vars(text).update(output)
        return text

    def write(self, path: Path, content: str | bytes | Blob, mkdirs: bool = True) -> Any:
        """Create or replace a file. Returns `{path, bytes, created}`."""
        _require_files()
        if isinstance(content, bytes | bytearray):
            content = blob.from_bytes(content)
        return _call("fs.write", path=path, content=content, mkdirs=mkdirs)

    def edit(self, path: Path, old: str, new: str, all: bool = False) -> Any:
        """Replace `old`, which must occur once unless `all`. Returns how many were replaced."""
        return _call("fs.edit", path=path, old=old, new=new, all=all or None)["replacements"]

    def list(self, path: Path = ".", glob: str | None = None, depth: int = 1) -> Any:
        """The entries of a folder, as `{path, kind, size}`. `.truncated` says if there are more."""
        output = _call("fs.list", path=path, glob=glob, depth=depth)
        listing = Listing(output["entries"])
        listing.truncated = bool(output.get("truncated"))
        return listing
