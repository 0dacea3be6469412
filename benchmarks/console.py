"""The console at scale: a huge run, a huge list, and a run at full speed."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from anyruntime.store import runs
from benchmarks.measuring import (
    ANYCONSOLE,
    Bench,
    Line,
    at_least,
    at_most,
    clock_readings,
    duration,
    medians,
    output_of,
    versus,
)
from benchmarks.terminal import Terminal
from tests.support.home import Home
from tests.support.server import Server

ALTERNATE_SCREEN = "\x1b[?1049h"
CURSOR = "▌"
ROUNDS = 5
FLOOD = 150_000


class Costs(NamedTuple):
    opening: float
    key: float
    megabytes: float


def _key_seconds(terminal: Terminal, key: str, painted: str = CURSOR) -> list[float]:
    samples = []
    for _ in range(15):
        terminal.rest(0.11)
        samples.append(terminal.seconds_until(painted, key))
    return samples


def _costs(words: tuple[str, ...], painted: str, key: str) -> Costs:
    samples = []
    for _ in range(ROUNDS):
        with Terminal(*words) as terminal:
            # Python's start-up is the same at any size, and would hide a difference.
            terminal.seconds_until(ALTERNATE_SCREEN)
            opening = terminal.seconds_until(painted)
            terminal.rest(0.5)
            key_press = statistics.median(_key_seconds(terminal, key))
            samples.append((opening, key_press, terminal.peak_megabytes()))
    return Costs(*map(statistics.median, zip(*samples, strict=True)))


def _run_of(home: Home, records: int) -> Costs:
    home.value(
        f"for n in range({records // 100}):\n"
        "    with span('step', input={'n': n}):\n"
        "        for _ in range(98):\n"
        "            print('a line')"
    )
    return _costs(("open", "last"), "a line", "k")


def _upkeep_of(home: Home, records: int) -> Costs:
    """A hundred rows to show, with all the upkeep spread between them."""
    home.value(
        "for n in range(100):\n"
        "    print('a line')\n"
        f"    for _ in range({records // 100}):\n"
        "        effect('time.now')"
    )
    return _costs(("open", "last"), "a line", "k")


def _list_of(home: Home, count: int) -> Costs:
    store, real = home.store, home.find()
    header, options = runs.header_of(store, real), runs.options_of(store, real)
    with store.transaction():
        for age in range(1, count):
            header["run"]["id"] = runs.new_run_id()
            started_at = real.started_at - age * 60
            runs.create_run(
                store, header, options, origin="live", started_at=started_at, status="ok"
            )
    return _costs((), "agent.py", "j")


def _scaling(
    bench: Bench, noun: str, costs_at: Callable[[Home, int], Costs], few: int, many: int
) -> Iterator[Line]:
    with bench.home() as home:
        small = costs_at(home, few)
    with bench.home() as home:
        large = costs_at(home, many)
    sizes = f"{many:,} {noun} against {few:,}"
    for name, big, little in zip(("Opening", "A key press"), large, small, strict=False):
        yield at_most(1.5, big / little, f"{name}, {sizes}", versus(big, little))
    result = f"{large.megabytes:.0f} MB against {small.megabytes:.0f} MB"
    is_flat = large.megabytes - small.megabytes <= 50
    yield Line(f"Peak memory, {sizes}", result, "", "≤ 50 MB more", is_flat)


def _flood(home: Home) -> Iterator[Line]:
    program = home.write("flood.py", clock_readings(FLOOD))

    def headless() -> float:
        output_of(ANYCONSOLE, "run", program)
        return home.find().duration_ms / 1000

    def attached() -> float:
        with Terminal("run", program) as terminal:
            terminal.seconds_until("✓ ok")
        return home.find().duration_ms / 1000

    took = medians(ROUNDS, headless=headless, attached=attached)
    result = " against ".join(f"{FLOOD / took[how]:,.0f}/s" for how in ("attached", "headless"))
    measure = "Effects with the console attached, over headless"
    yield at_least(0.7, took["headless"] / took["attached"], measure, result)
    with Terminal("run", home.write("endless.py", clock_readings(10**9))) as terminal:
        terminal.seconds_until("shows upkeep")
        terminal.seconds_until("time.now", ".")
        terminal.rest(0.5)
        # The first key stops the tree following, after which only a key repaints the cursor.
        terminal.seconds_until(CURSOR, "g")
        terminal.rest(0.5)
        yield _answers("A key press during that flood", _key_seconds(terminal, "j"))


def _answers(measure: str, samples: list[float]) -> Line:
    result = f"{duration(statistics.median(samples))}; the slowest of 15, {duration(max(samples))}"
    return Line(measure, result, "", "≤ 100 ms", max(samples) <= 0.1)


def _hold_after_a_large_trace(home: Home, server: Server) -> Iterator[Line]:
    server.routes["/large"] = {"text": "line of text\n" * (10**7 // 14)}
    source = clock_readings(20_000) + (
        f"http.get('{server.url}/large')\n"
        "def descend(depth):\n"
        "    with span('level'):\n"
        f"        descend(depth - 1) if depth else http.post('{server.url}/write')\n"
        "descend(199)"
    )
    with Terminal("run", home.write("large.py", source)) as terminal:
        terminal.seconds_until("Held")
        delay = time.time() - home.pending()[0].created_at
        measure = "A hold shows, after 20,000 effects, a 10 MB body and 200 open spans"
        yield Line(measure, duration(delay), "", "≤ 1 s", delay <= 1)
        terminal.rest(1)
        yield _answers("A key press at that hold", _key_seconds(terminal, "k"))


def measure(bench: Bench) -> Iterator[Line]:
    yield from _scaling(bench, "records", _run_of, 1_000, 1_000_000)
    yield from _scaling(bench, "hidden rows", _upkeep_of, 1_000, 1_000_000)
    yield from _scaling(bench, "runs", _list_of, 50, 50_000)
    with bench.home() as home:
        yield from _flood(home)
    with bench.home() as home, Server() as server:
        yield from _hold_after_a_large_trace(home, server)
