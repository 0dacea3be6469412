"""The cache of compiled interpreters."""

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from wasmtime import Engine, WasmtimeError
from wasmtime.component import Component

from anyruntime.drivers.program.cage import inputs, seal
from anyruntime.drivers.program.cage.engine import new_engine
from anyruntime.model.errors import UsageError
from anyruntime.places import private_folder
from anyruntime.posix.locks import FileLock

# Several installed versions may share one cache.
BUILDS_KEPT = 4


@dataclass(frozen=True)
class Interpreter:
    """A compiled interpreter in the cache."""

    path: Path
    kernel_sha256: str

    def load(self, engine: Engine) -> Component:
        return Component.deserialize_file(engine, str(self.path))


@dataclass(frozen=True)
class Extensions:
    """Native modules to link into an interpreter, which can load none later."""

    identity: bytes
    """Changes whenever the modules do."""
    modules: Callable[[], Mapping[str, bytes]]
    """Their contents by path. Called only for a build."""


_NO_EXTENSIONS = Extensions(b"", dict)


def is_built(cache: Path) -> bool:
    return _loads(_current(cache, _NO_EXTENSIONS))


def ensure_interpreter(
    cache: Path, progress: Callable[[str], None] | None = None, extensions: Extensions | None = None
) -> Interpreter:
    """The interpreter for this kernel, built first if the cache has none that is sound."""
    extensions = extensions or _NO_EXTENSIONS
    interpreter = _current(private_folder(cache), extensions)
    if _loads(interpreter):
        return interpreter

    from anyruntime.drivers.program.cage.build import build

    report = progress or (lambda stage: None)
    lock = FileLock(cache / "build.lock")
    try:
        if not lock.acquire(timeout=0):
            report("Waiting for another process to build the interpreter")
            lock.acquire()
        if not _loads(interpreter):
            build(interpreter.path, report, extensions.modules())
            seal.is_intact(interpreter.path)  # Here, so that no warm start pays for it.
            _drop_old_builds(cache)
    except OSError as error:
        raise UsageError(
            f"cannot build the interpreter in {cache}: {error.strerror}. "
            "Point ANYCONSOLE_CACHE at a folder that you own, with 300 MB free."
        ) from error
    finally:
        lock.release()
    return interpreter


def _current(cache: Path, extensions: Extensions) -> Interpreter:
    digest = inputs.digest(extensions.identity)
    return Interpreter(cache / f"interpreter-{digest[:20]}-{platform.machine()}.cwasm", digest)


def _loads(interpreter: Interpreter) -> bool:
    # wasmtime checks only the heading, and would run damaged machine code.
    if not seal.is_intact(interpreter.path):
        return False
    try:
        interpreter.load(new_engine()).close()
    except WasmtimeError:
        return False
    return True


def _drop_old_builds(cache: Path) -> None:
    builds = sorted(cache.glob("interpreter-*.cwasm"), key=lambda path: path.stat().st_mtime)
    for stale in builds[:-BUILDS_KEPT]:
        seal.remove(stale)
