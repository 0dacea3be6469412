"""The cost of one effect and of one start, beside the peers and the floor."""

import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from anyruntime.broker.performer import Performer
from anyruntime.call import Call
from benchmarks.floor import seconds_per_crossing
from benchmarks.measuring import (
    ANYCONSOLE,
    CHECKOUT,
    Bench,
    Line,
    at_least,
    at_most,
    clock_readings,
    medians,
    output_of,
    timed,
    versus,
)
from tests.support.home import Home
from tests.support.server import Server

STEPS = 1_000
READS = 10_000
ROUNDS = 7


def _peer(home: Home, name: str, steps: int) -> float:
    script = CHECKOUT / "benchmarks" / "peers" / f"{name}_steps.py"
    python = CHECKOUT / ".venv-peers" / "bin" / "python"
    return float(output_of(python, script, home.workspace / f"{name}.db", str(steps)))


def _replay(home: Home) -> None:
    assert home.replay().status == "ok"


def _write_overhead(home: Home, server: Server) -> float:
    handle, in_handlers = Performer.execute, 0.0

    def timed_handle(performer: Performer, call: Call[Any]) -> Any:
        nonlocal in_handlers
        started = time.perf_counter()
        output = handle(performer, call)
        in_handlers += time.perf_counter() - started
        return output

    source = f"for n in range({STEPS}):\n    http.post(f'{server.url}/{{n}}', json={{'n': n}})"
    with patch.object(Performer, "execute", timed_handle):
        return (timed(lambda: home.value(source)) - in_handlers) / STEPS


def _batch(home: Home, server: Server) -> Line:
    server.routes["/slow"] = lambda hit: time.sleep(0.1) or {}
    urls = f"urls = [{server.url + '/slow'!r}] * 64\n"
    took = medians(
        3,
        batch=lambda: timed(lambda: home.value(urls + "[r.json() for r in http.get_many(urls)]")),
        loop=lambda: timed(lambda: home.value(urls + "[http.get(url).json() for url in urls]")),
    )
    ratio, result = took["loop"] / took["batch"], versus(took["batch"], took["loop"])
    return at_least(10, ratio, "64 calls of 100 ms: a batch, times faster than a loop", result)


def measure(bench: Bench) -> Iterator[Line]:
    with bench.home() as home, Server() as server:
        home.allow("http.post")
        one_line = home.write("one.py", "print(now())")
        each = medians(
            ROUNDS,
            read=lambda: timed(lambda: home.value(clock_readings(READS))) / READS,
            replay=lambda: timed(lambda: _replay(home)) / READS,
            floor=lambda: seconds_per_crossing(home.places, READS, stock=True),
            own_floor=lambda: seconds_per_crossing(home.places, READS, stock=False),
            write=lambda: _write_overhead(home, server),
            dbos=lambda: _peer(home, "dbos", STEPS) / STEPS,
            langgraph=lambda: _peer(home, "langgraph", STEPS) / STEPS,
            start=lambda: timed(lambda: output_of(ANYCONSOLE, "run", one_line)),
            dbos_start=lambda: timed(lambda: _peer(home, "dbos", 1)),
            langgraph_start=lambda: timed(lambda: _peer(home, "langgraph", 1)),
        )
        batch = _batch(home, server)
    each["peer_start"] = min(each["dbos_start"], each["langgraph_start"])

    def faster(target: float, ours: str, theirs: str, measure: str) -> Line:
        ratio = each[theirs] / each[ours]
        return at_least(target, ratio, measure, versus(each[ours], each[theirs]))

    def within(target: float, ours: str, theirs: str, measure: str) -> Line:
        ratio = each[ours] / each[theirs]
        return at_most(target, ratio, measure, versus(each[ours], each[theirs]))

    yield faster(5, "read", "langgraph", "A recorded read, times faster than a LangGraph task")
    yield faster(10, "read", "dbos", "A recorded read, times faster than a DBOS step")
    yield within(1.6, "read", "floor", "A recorded read, over the floor")
    own = within(0, "read", "own_floor", "A recorded read, over the floor with our own crossing")
    yield own._replace(target="", is_met=None)
    yield faster(2, "write", "dbos", "An allowed write with its intent, times faster than DBOS")
    yield faster(1, "replay", "read", "Strict replay, times faster than recording")
    yield within(0.25, "start", "peer_start", "A one-line run, over the faster peer's start-up")
    yield batch
