"""One run of one program in the WebAssembly interpreter, with nothing but a door to the host."""

import hashlib
import itertools
import json
import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any

import msgspec
from wasmtime import Engine, Store, WasmtimeError
from wasmtime.component import Component, Linker

from anyruntime.drivers.program.cage.c_api import Crossing
from anyruntime.drivers.program.cage.interpreter import Interpreter, new_engine
from anyruntime.model.errors import UsageError
from anyruntime.model.options import GUEST_VERSION
from anyruntime.model.record import SandboxCause

MAX_DEPTH = 200
MAX_ERROR_CHARACTERS = 65536

DENIED = {
    "sockets": "the network; use http.get() and its kin",
    "filesystem": "the file system; use fs.read() and fs.write(), with --shell",
    "clocks": "the system's timers; use time.sleep()",
    "io": "the system's streams and timers",
    "cli": "the process's own streams or exit; use print() and sys.exit()",
}


class Lack(msgspec.Struct, frozen=True):
    """What the cage does not have, and the program failed for."""

    cause: SandboxCause
    subject: Annotated[str, msgspec.Meta(max_length=500)] = ""
    """The package or module, for compiled code."""


@dataclass(frozen=True)
class Ending:
    """How a program ended: its value or its error, and the fuel that it used."""

    value: Any
    error: dict[str, str] | None
    fuel_used: int
    lack: Lack | None = None


def failure(type: str, message: str, fuel_used: int, lack: Lack | None = None) -> Ending:
    return Ending(None, {"type": type, "message": message}, fuel_used, lack)


def from_report(report: str, fuel_used: int) -> Ending:
    """A report is `+` and the value, or `-` and the error, as JSON."""
    try:
        content = json.loads(
            report[1:], object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite
        )
        _check_tree(content)
    except (ValueError, RecursionError) as error:
        return failure("ValueError", f"the program's result is not JSON: {error}", fuel_used)
    if report[0] == "+":
        return Ending(content, None, fuel_used)
    match content:
        case {"type": str(), "message": str()} if isinstance(content.get("traceback", ""), str):
            fields = [name for name in ("type", "message", "traceback") if name in content]
            fault = {name: content[name][:MAX_ERROR_CHARACTERS] for name in fields}
            with suppress(msgspec.ValidationError):
                lack = msgspec.convert(content.get("lack"), Lack | None)
                return Ending(None, fault, fuel_used, lack)
    return failure("CageError", "the program ended with a malformed report", fuel_used)


def from_trap(trap: str, fuel_used: int, memory_mib: int) -> Ending:
    frames, _, cause = trap.rpartition("Caused by:")
    cause = " ".join(cause.split())
    if "all fuel consumed" in cause:
        message = f"the program used all its fuel ({fuel_used:,}); raise the limit with --fuel"
        return failure("FuelExhausted", message, fuel_used)
    if "rust_gave_up" in frames:
        message = "a compiled package panicked, which no program can catch; it printed the reason"
        return failure("CompiledCodePanic", message, fuel_used)
    if "exceeds memory limits" in cause or re.search("alloc_error|rust_oom|cabi_realloc", frames):
        message = f"the program needs more than {memory_mib} MiB; raise the limit with --memory"
        return failure("MemoryError", message, fuel_used)
    if "call stack exhausted" in cause:
        return failure("RecursionError", "calls or data are nested too deeply", fuel_used)
    if "panic" in frames:
        # The bindings panic when they cannot allocate, and reach for stderr to say so.
        message = "the interpreter stopped, most likely out of memory; raise --memory"
        return failure("CageError", message, fuel_used)
    if denied := re.search(r"wasi:(\w+)/", cause):
        what = DENIED.get(denied[1], f"the system's {denied[1]}")
        causes: dict[str, SandboxCause] = {"sockets": "socket", "filesystem": "files"}
        lack = Lack(causes[denied[1]]) if denied[1] in causes else None
        return failure("CageDenied", f"a program cannot reach {what}", fuel_used, lack)
    return failure("CageError", f"the interpreter stopped: {cause[:500]}", fuel_used)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("two keys of a dict are the same once they are strings")
    return members


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError("a number is not finite")
    return number


def _check_tree(content: Any) -> None:
    level = [content]
    for _ in range(MAX_DEPTH + 1):
        "".join(item for item in level if type(item) is str).encode()  # No lone surrogates.
        containers = [item for item in level if type(item) in (list, dict)]
        if not containers:
            return
        level = [child for item in containers for child in item]
        level += [child for item in containers if type(item) is dict for child in item.values()]
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


# The guest's libc asks for 256 bytes at a time.
LARGEST_DRAW = 65536


def bare_linker(engine: Engine, component: Component, seed: str, clock: float) -> Linker:
    linker = Linker(engine)
    linker.allow_shadowing = True
    linker.define_unknown_imports_as_traps(component)
    granted = _granted(bytes.fromhex(seed), clock)
    with linker.root() as root:
        for versioned_name in component.type.imports(engine):
            if functions := granted.get(versioned_name.partition("@")[0]):
                with root.add_instance(versioned_name) as interface:
                    for name, function in functions.items():
                        interface.add_func(name, function)
    return linker


def _granted(seed: bytes, clock: float) -> dict[str, dict[str, Callable[..., Any]]]:
    draws = itertools.count()

    def random_bytes(store: object, length: int) -> bytes:
        stream = hashlib.shake_256(seed + next(draws).to_bytes(8))
        return stream.digest(min(length, LARGEST_DRAW))

    start = SimpleNamespace(seconds=int(clock), nanoseconds=int(clock % 1 * 1e9))
    return {
        "wasi:random/random": {
            "get-random-bytes": random_bytes,
            "get-random-u64": lambda store: int.from_bytes(random_bytes(store, 8)),
        },
        "wasi:cli/environment": {
            "get-environment": lambda store: [],
            "get-arguments": lambda store: [],
            "initial-cwd": lambda store: None,
        },
        "wasi:filesystem/preopens": {"get-directories": lambda store: []},
        "wasi:clocks/wall-clock": {
            "now": lambda store: start,
            "resolution": lambda store: SimpleNamespace(seconds=0, nanoseconds=1),
        },
        "wasi:clocks/monotonic-clock": {"now": lambda store: 0, "resolution": lambda store: 1},
    }


MAX_FUEL = 2**64 - 1
MAX_MEMORY_MIB = 4096


class Cage:
    """One instance of the interpreter, with its own fuel, memory and clock."""

    def __init__(
        self, interpreter: Interpreter, *, seed: str, clock: float, fuel: int, memory_mib: int
    ) -> None:
        # An interruption reaches every store of an engine, so no two cages share one.
        self._engine = new_engine()
        try:
            self._component = interpreter.load(self._engine)
        except WasmtimeError as error:
            raise UsageError(f"{interpreter.path} no longer loads; run again to rebuild") from error
        self._linker = bare_linker(self._engine, self._component, seed, clock)
        self._fuel = min(fuel, MAX_FUEL)
        self._memory_mib = min(memory_mib, MAX_MEMORY_MIB)
        self._store = Store(self._engine)
        self._store.set_fuel(self._fuel)
        self._store.set_limits(memory_size=self._memory_mib * 2**20)
        self._store.set_epoch_deadline(1)
        self._interrupted = False
        self._final_fuel: int | None = None

    def run(
        self,
        program: str,
        args: Any,
        door: Callable[[str], str],
        *,
        argv: Sequence[str] = (),
        guest_version: int = GUEST_VERSION,
        packages: Callable[[str], str] | None = None,
    ) -> Ending:
        """Run `program` to its end, once. Whatever the guest does is an Ending.

        `packages` answers what the guest asks about their files, which never reaches `door`.
        """
        crossing = Crossing(self._linker, _beside(door, packages) if packages else door)
        start = {"spec": program, "args": args, "argv": argv, "guest_version": guest_version}
        start["has_packages"] = packages is not None
        try:
            report = self._call(json.dumps(start))
        except WasmtimeError as trap:
            if crossing.fault:
                raise crossing.fault from None
            if self._interrupted or crossing.closed:
                return failure("Interrupted", "the run was stopped", self._fuel_used())
            return from_trap(str(trap), self._fuel_used(), self._memory_mib)
        else:
            return from_report(report, self._fuel_used())
        finally:
            # The guest's memory is given back now, not when the collector gets to it.
            self._final_fuel = self.fuel_remaining()
            for resource in (self._store, self._linker, self._component):
                resource.close()

    def interrupt(self) -> None:
        """End the guest at once, from any thread. It cannot catch this."""
        self._interrupted = True
        self._engine.increment_epoch()

    def fuel_remaining(self) -> int:
        return self._store.get_fuel() if self._final_fuel is None else self._final_fuel

    def _fuel_used(self) -> int:
        return self._fuel - self.fuel_remaining()

    def _call(self, start: str) -> str:
        instance = self._linker.instantiate(self._store, self._component)
        run = instance.get_func(self._store, "run")
        assert run is not None
        report: str = run(self._store, start)
        return report


def _beside(door: Callable[[str], str], packages: Callable[[str], str]) -> Callable[[str], str]:
    """No effect's name begins with a NUL."""
    return lambda request: "+" + packages(request[1:]) if request[:1] == "\0" else door(request)


_FUEL_PER_FILE = 10**11
_MEMORY_BYTES = 2**30


def compile_sources(interpreter: Interpreter, sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """Bytecode by path, for each source that compiles. Nothing is run, and there is no door."""
    compiled: dict[str, bytes] = {}
    waiting = iter(sources.items())
    engine = new_engine()
    with interpreter.load(engine) as component, bare_linker(engine, component, "00", 0) as linker:
        # A source that traps the compiler, by its nesting or its size, spoils the instance.
        for _ in sources:
            with Store(engine) as store:
                store.set_limits(memory_size=_MEMORY_BYTES)
                store.set_epoch_deadline(1)
                store.set_fuel(_FUEL_PER_FILE)
                precompile = linker.instantiate(store, component).get_func(store, "precompile")
                assert precompile is not None
                try:
                    for path, source in waiting:
                        store.set_fuel(_FUEL_PER_FILE)
                        if code := precompile(store, path, b64encode(source).decode()):
                            compiled[path] = b64decode(code)
                except WasmtimeError:
                    continue
            break
    return compiled
