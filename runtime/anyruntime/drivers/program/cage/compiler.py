"""Turns Python source into the cage's bytecode. Only the cage's own Python can."""

from base64 import b64decode, b64encode
from collections.abc import Mapping

from wasmtime import Store, WasmtimeError

from anyruntime.drivers.program.cage.engine import new_engine
from anyruntime.drivers.program.cage.interpreter import Interpreter
from anyruntime.drivers.program.cage.wasi import bare_linker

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
