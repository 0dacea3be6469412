"""The little of WASI that the guest gets. Every other import traps."""

import hashlib
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from wasmtime import Engine
from wasmtime.component import Component, Linker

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
