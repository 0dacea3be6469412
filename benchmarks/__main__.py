"""Print the table of docs/benchmarks.md: python -m benchmarks [SECTION...]"""

import compileall
import os
import platform
import sqlite3
import sys
import tempfile
from pathlib import Path

from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from benchmarks import (
    cage,
    console,
    effects,
    growth,
    history,
    hooks,
    packages,
    relay,
    sandbox,
    trials,
    writes,
)
from benchmarks.measuring import CHECKOUT, Bench

SECTIONS = {
    "effects": effects.measure,
    "growth": growth.measure,
    "trials": trials.measure,
    "writes": writes.measure,
    "history": history.measure,
    "console": console.measure,
    "hooks": hooks.measure,
    "relay": relay.measure,
    "cage": cage.measure,
    "sandbox": sandbox.measure,
    "packages": packages.measure,
}


def main(names: list[str], scratch: Path) -> None:
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"{min(unknown)} is no section. There are {', '.join(SECTIONS)}.")
    os.environ["ANYCONSOLE_CACHE"] = str(CHECKOUT / ".interpreter_cache")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    os.environ["no_proxy"] = "127.0.0.1"
    ensure_interpreter(CHECKOUT / ".interpreter_cache")
    # An install compiles its bytecode; a checkout may not have.
    for package in ("anyconsole", "runtime"):
        compileall.compile_dir(CHECKOUT / package, quiet=1)
    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, ", end="")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    for name in names or SECTIONS:
        print(
            f"\n## {name.title()}\n\n| Measure | Result | Ratio | Target | |\n|---|---|---|---|---|"
        )
        for line in SECTIONS[name](Bench(scratch)):
            print(line, flush=True)


with tempfile.TemporaryDirectory() as folder:
    main(sys.argv[1:], Path(folder))
