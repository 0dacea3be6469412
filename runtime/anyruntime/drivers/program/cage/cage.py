"""One run of one program, with nothing but a door to the host."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from wasmtime import Store, WasmtimeError

from anyruntime.drivers.program.cage.crossing import Crossing
from anyruntime.drivers.program.cage.ending import Ending, failure, from_report, from_trap
from anyruntime.drivers.program.cage.engine import new_engine
from anyruntime.drivers.program.cage.interpreter import Interpreter
from anyruntime.drivers.program.cage.wasi import bare_linker
from anyruntime.model.errors import UsageError
from anyruntime.model.options import EDITION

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
        edition: int = EDITION,
        packages: Callable[[str], str] | None = None,
    ) -> Ending:
        """Run `program` to its end, once. Whatever the guest does is an Ending.

        `packages` answers what the guest asks about their files, which never reaches `door`.
        """
        crossing = Crossing(self._linker, _beside(door, packages) if packages else door)
        start = {"spec": program, "args": args, "argv": argv, "edition": edition}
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
