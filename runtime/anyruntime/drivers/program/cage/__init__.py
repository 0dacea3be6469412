"""Builds, caches and drives the WebAssembly interpreter that programs run in."""

from anyruntime.drivers.program.cage.cage import Cage
from anyruntime.drivers.program.cage.ending import Ending
from anyruntime.drivers.program.cage.interpreter import (
    Extensions,
    Interpreter,
    ensure_interpreter,
    is_built,
)

__all__ = ["Cage", "Ending", "Extensions", "Interpreter", "ensure_interpreter", "is_built"]
