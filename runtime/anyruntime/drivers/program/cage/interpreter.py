"""Building the interpreter, which is a compiled snapshot of CPython, and keeping it in a cache.

A sealed file ends with the checksum of all that comes before. A note beside it says how the file
stood when that was last checked, so it is read again only after a change, or once a day.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from wasmtime import Config, Engine, WasmtimeError, wat2wasm
from wasmtime.component import Component

from anyruntime.files import replace_file
from anyruntime.model.errors import UsageError
from anyruntime.places import private_folder
from anyruntime.posix.locks import FileLock


def new_engine() -> Engine:
    """Make an engine with the settings that compiling and running must share."""
    config = Config()
    config.consume_fuel = True
    config.epoch_interruption = True
    # The default ends recursion that passes through C, as under functools.cache, far too soon.
    config.max_wasm_stack = 2 * 2**20
    return Engine(config)


SEAL_BYTES = 4
_DAY = 86400


def sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(SEAL_BYTES)


def is_intact(path: Path) -> bool:
    try:
        # No program can set ctime back, as one that restores a backup does with mtime.
        status = os.stat(path)
        state = b"%d %d %d" % (status.st_ino, status.st_ctime_ns, time.time() // _DAY)
        with suppress(OSError):
            if _note(path).read_bytes() == state:
                return True
        content = memoryview(path.read_bytes())
    except OSError:
        return False
    if not content or zlib.crc32(content[:-SEAL_BYTES]) != int.from_bytes(content[-SEAL_BYTES:]):
        return False
    with suppress(OSError):
        _note(path).write_bytes(state)
    return True


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")


CAGE = Path(__file__).parent
GUEST = CAGE.parents[2] / "guest"

# Import name -> distribution name.
BUILT_IN = {
    "bs4": "beautifulsoup4",
    "markdownify": "markdownify",
    "soupsieve": "soupsieve",
    "typing_extensions": "typing_extensions",
    "tzdata": "tzdata",
}
TOOLCHAIN = {"componentize_py": "componentize_py", "wasmtime": "wasmtime"}


def kernel_files() -> list[Path]:
    """Not the bundled programs, which are loaded by effect."""
    files = (file for pattern in ("*.py", "*/*.py") for file in GUEST.glob(pattern))
    return sorted(file for file in files if file.parent.name != "programs")


def locate(module: str) -> Path:
    """The folder of an installed package, or the file of a lone module."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise UsageError(f"the Python package {module} is missing; install anyconsole again")
    origin = Path(spec.origin)
    return origin.parent if spec.submodule_search_locations else origin


def digest(extensions: bytes = b"") -> str:
    """Built bytes differ from one build to the next, so the inputs identify a kernel."""
    sha256 = hashlib.sha256(extensions)
    for file in (*kernel_files(), Path(__file__)):
        sha256.update(file.name.encode() + b"\0" + file.read_bytes() + b"\0")
    sha256.update(" ".join(_releases()).encode())
    return sha256.hexdigest()


def _releases() -> list[str]:
    # Folder names give the versions in a hundredth of the time that importlib.metadata takes.
    packages = BUILT_IN | TOOLCHAIN
    prefixes = tuple(f"{distribution}-" for distribution in packages.values())
    sites = {locate(module).parent for module in packages}
    return sorted(name for site in sites for name in os.listdir(site) if name.startswith(prefixes))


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

    report = progress or (lambda stage: None)
    lock = FileLock(cache / "build.lock")
    try:
        if not lock.acquire(timeout=0):
            report("Waiting for another process to build the interpreter")
            lock.acquire()
        if not _loads(interpreter):
            build(interpreter.path, report, extensions.modules())
            is_intact(interpreter.path)  # Here, so that no warm start pays for it.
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
    sha256 = digest(extensions.identity)
    return Interpreter(cache / f"interpreter-{sha256[:20]}-{platform.machine()}.cwasm", sha256)


def _loads(interpreter: Interpreter) -> bool:
    # wasmtime checks only the heading, and would run damaged machine code.
    if not is_intact(interpreter.path):
        return False
    try:
        interpreter.load(new_engine()).close()
    except WasmtimeError:
        return False
    return True


def _drop_old_builds(cache: Path) -> None:
    builds = sorted(cache.glob("interpreter-*.cwasm"), key=lambda path: path.stat().st_mtime)
    for stale in builds[:-BUILDS_KEPT]:
        stale.unlink()
        _note(stale).unlink(missing_ok=True)


WORLD = """
package anyconsole:cage;

world kernel {
  import door: func(request: string) -> string;
  export run: func(start: string) -> string;
  export precompile: func(path: string, source: string) -> string;
}
"""

# The builder ignores PYTHONHASHSEED, and a random hash secret would make set order differ between
# machines. It does link in every native module on the path, and runs their constructors before
# Python starts.
PIN_HASH_SEED = r"""
(module
  (@dylink.0 (mem-info (memory 32 0)) (needed "libc.so"))
  (import "env" "memory" (memory 1))
  (import "env" "__memory_base" (global $base i32))
  (import "env" "putenv" (func $putenv (param i32) (result i32)))
  (data (global.get $base) "PYTHONHASHSEED=0\00")
  (func (export "__wasm_call_ctors") (drop (call $putenv (global.get $base)))))
"""

SNAPSHOT = (
    "from componentize_py import script; script()",
    *("-d", "kernel.wit", "-w", "kernel", "componentize"),
    *("-p", "path", "-o", "kernel.wasm", "anyruntime.guest.kernel"),
)
COMPILE = f"from {__name__} import compile_snapshot; compile_snapshot()"


def build(target: Path, progress: Callable[[str], None], linked: Mapping[str, bytes]) -> None:
    """Write the interpreter to `target`, with `linked` in it. The caller holds the cache's lock."""
    what = "the interpreter for compiled packages" if linked else "the interpreter"
    workshop = target.parent.absolute() / "workshop"
    shutil.rmtree(workshop, ignore_errors=True)
    try:
        progress(f"Building {what} (1/2)")
        _lay_out(workshop, linked)
        _python(workshop, *SNAPSHOT)
        progress(f"Compiling {what} (2/2)")
        _python(workshop, COMPILE)
        os.replace(workshop / "kernel.cwasm", target)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def compile_snapshot() -> None:
    component = Component.from_file(new_engine(), "kernel.wasm")
    replace_file(Path("kernel.cwasm").absolute(), sealed(bytes(component.serialize())))


def _lay_out(workshop: Path, linked: Mapping[str, bytes]) -> None:
    path = workshop / "path"
    guest = path / "anyruntime" / "guest"
    guest.mkdir(parents=True)
    (guest.parent / "__init__.py").touch()
    for file in kernel_files():
        copy = guest / file.relative_to(GUEST)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, copy)
    for package in map(locate, BUILT_IN):
        if package.is_dir():
            host_only = shutil.ignore_patterns("__pycache__", "*.so", "*.pyi")
            shutil.copytree(package, path / package.name, ignore=host_only)
        else:
            shutil.copyfile(package, path / package.name)
    for name, module in linked.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(module)
    (path / "pin_hash_seed.abi3.so").write_bytes(wat2wasm(PIN_HASH_SEED))
    (workshop / "kernel.wit").write_text(WORLD)
    (workshop / "venv" / "lib" / "site-packages").mkdir(parents=True)


def _python(workshop: Path, code: str, *arguments: str) -> None:
    """Each stage is a process, so that Ctrl-C ends it at once and its memory is given back."""
    environment = os.environ | {
        # The builder adds the active environment's packages to the guest: show it an empty one.
        "VIRTUAL_ENV": str(workshop / "venv"),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "RUST_BACKTRACE": "0",
    }
    stage = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=workshop,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if stage.returncode:
        detail = "\n".join(stage.stderr.strip().splitlines()[-12:])
        raise UsageError(
            f"building the interpreter failed (exit status {stage.returncode}). "
            f"It needs about 2 GB of memory, and 300 MB free in {workshop.parent}.\n{detail}"
        )
