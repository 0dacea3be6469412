"""Snapshots CPython with the kernel loaded, then compiles that to native code."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from wasmtime import wat2wasm
from wasmtime.component import Component

from anyruntime.drivers.program.cage import inputs
from anyruntime.drivers.program.cage.engine import new_engine
from anyruntime.drivers.program.cage.seal import sealed
from anyruntime.files import replace_file
from anyruntime.model.errors import UsageError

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
COMPILE = "from anyruntime.drivers.program.cage.build import compile_snapshot; compile_snapshot()"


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
    for file in inputs.kernel_files():
        copy = guest / file.relative_to(inputs.GUEST)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, copy)
    for package in map(inputs.locate, inputs.BUILT_IN):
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
