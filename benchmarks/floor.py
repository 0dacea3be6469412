"""The least that a recorded effect could cost: a crossing, a key and one committed row."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from unittest.mock import patch

from wasmtime.component import Linker

from anyruntime.drivers.program.cage import Cage
from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from anyruntime.places import Places
from anyruntime.posix.files import sync_file
from benchmarks.measuring import clock_readings


class _StockCrossing:
    """The door as wasmtime's own Python binding defines it."""

    fault, closed = None, False

    def __init__(self, linker: Linker, door: Callable[[str], str]) -> None:
        with linker.root() as root:
            root.add_func("door", lambda store, request: door(request))


def seconds_per_crossing(places: Places, count: int, *, stock: bool) -> float:
    source = {"objectId": "a.py", "marker": 0, "path": "a.py", "source": clock_readings(count)}
    opening = {"runtime.get": {"value": None}, "module.resolve": source}
    started = 0.0

    def door(request: str) -> str:
        nonlocal started
        name, _, payload = request.partition("\n")
        if name in opening:
            started = time.perf_counter()
            return "+" + json.dumps(opening[name])
        json.loads(payload)
        key = hashlib.sha256(request.encode()).hexdigest()
        output = json.dumps({"epoch": time.time()})
        store.execute("INSERT INTO records VALUES (?, ?, ?, ?)", (name, key, payload, output))
        return "+" + output

    cage = Cage(ensure_interpreter(places.cache), seed="00", clock=0, fuel=10**12, memory_mib=256)
    with (
        closing(sqlite3.connect(places.data / "floor.db", isolation_level=None)) as store,
        patch("anyruntime.drivers.program.cage.Crossing", _StockCrossing)
        if stock
        else nullcontext(),
    ):
        store.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS records (name, key, input, output)"
        )
        ending = cage.run("a.py", {}, door)
        assert ending.error is None, ending.error
        return (time.perf_counter() - started) / count


def seconds_per_bare_write(places: Places, count: int) -> float:
    """The least that a durable write could add: two commits of one row, and one fsync."""
    path = places.data / "write_floor.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS writes (intent, outcome)"
        )
        with open(f"{path}-wal", "rb") as log:
            started = time.perf_counter()
            for number in range(count):
                row = store.execute("INSERT INTO writes VALUES (?, NULL)", (number,)).lastrowid
                sync_file(log.fileno(), data_only=True)
                store.execute("UPDATE writes SET outcome = 'changed' WHERE rowid = ?", (row,))
            return (time.perf_counter() - started) / count
