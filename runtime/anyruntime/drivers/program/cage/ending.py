"""How a run ended, read from the guest's untrusted report or from its trap."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 200
MAX_ERROR_CHARACTERS = 65536

DENIED = {
    "sockets": "the network; use http.get() and its kin",
    "filesystem": "the file system; use fs.read() and fs.write(), with --shell",
    "clocks": "the system's timers; use time.sleep()",
    "io": "the system's streams and timers",
    "cli": "the process's own streams or exit; use print() and sys.exit()",
}


@dataclass(frozen=True)
class Ending:
    """How a program ended: its value or its error, and the fuel that it used."""

    value: Any
    error: dict[str, str] | None
    fuel_used: int


def failure(type: str, message: str, fuel_used: int) -> Ending:
    return Ending(None, {"type": type, "message": message}, fuel_used)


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
            return Ending(None, {n: content[n][:MAX_ERROR_CHARACTERS] for n in fields}, fuel_used)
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
        return failure("CageDenied", f"a program cannot reach {what}", fuel_used)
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
