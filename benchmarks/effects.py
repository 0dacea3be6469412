"""The cost of one effect and of one start, beside the peers and the floor."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from benchmarks.floor import seconds_per_bare_write, seconds_per_crossing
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
from tests.support.steps import rule

STEPS = 1_000
READS = 10_000
REQUESTS = 2_000
ROUNDS = 5

_POST = "post(f'URL/{n}', json={'n': n})"
_GET = "get(f'URL/{n}')"
_SERVE = """
import sys, time
from tests.support.server import Server
with Server() as server:
    server.routes["/slow"] = lambda hit: time.sleep(0.1) or {}
    print(server.url, flush=True)
    sys.stdin.read()
"""


def _peer(home: Home, name: str, steps: int) -> float:
    script = CHECKOUT / "benchmarks" / "peers" / f"{name}_steps.py"
    python = CHECKOUT / ".venv-peers" / "bin" / "python"
    return float(output_of(python, script, home.workspace / f"{name}.db", str(steps)))


def _replay(home: Home) -> None:
    assert home.replay().status == "ok"


@contextmanager
def _server_apart() -> Iterator[str]:
    """In a process of its own, so that it shares no interpreter lock with what is measured."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SERVE], cwd=CHECKOUT, **pipes) as server:
        yield server.stdout.readline().strip()


def _loop(url: str, call: str) -> str:
    return f"for n in range({REQUESTS}):\n    http.{call.replace('URL', url)}"


def _in_the_cage(home: Home, url: str, call: str, guard: bool = False) -> float:
    """A guarded run is exposed by its first call, and a rule names the server."""
    source = f"effects.runs(limit=1)\n{_loop(url, call)}"
    return timed(lambda: home.value(source, guard=guard)) / REQUESTS


def _on_bare_httpx(url: str, call: str) -> float:
    with httpx.Client(trust_env=False) as client:
        return timed(lambda: exec(_loop(url, call), {"http": client})) / REQUESTS


def _batch(home: Home, url: str) -> Line:
    urls = f"urls = [{url + '/slow'!r}] * 64\n"
    took = medians(
        3,
        batch=lambda: timed(lambda: home.value(urls + "[r.json() for r in http.get_many(urls)]")),
        loop=lambda: timed(lambda: home.value(urls + "[http.get(url).json() for url in urls]")),
    )
    ratio, result = took["loop"] / took["batch"], versus(took["batch"], took["loop"])
    return at_least(20, ratio, "64 calls of 100 ms: a batch, times faster than a loop", result)


def measure(bench: Bench) -> Iterator[Line]:
    with bench.home() as home, _server_apart() as url:
        home.policy(rule("http.post", "allow", 'host = { eq = "127.0.0.1" }'))
        one_line = home.write("one.py", "print(now())")
        each = medians(
            ROUNDS,
            read=lambda: timed(lambda: home.value(clock_readings(READS))) / READS,
            replay=lambda: timed(lambda: _replay(home)) / READS,
            floor=lambda: seconds_per_crossing(home.places, READS, stock=True),
            own_floor=lambda: seconds_per_crossing(home.places, READS, stock=False),
            post=lambda: _in_the_cage(home, url, _POST),
            bare_post=lambda: _on_bare_httpx(url, _POST),
            write_floor=lambda: seconds_per_bare_write(home.places, REQUESTS),
            get=lambda: _in_the_cage(home, url, _GET),
            bare_get=lambda: _on_bare_httpx(url, _GET),
            guarded=lambda: timed(lambda: home.value(clock_readings(READS), guard=True)) / READS,
            guarded_get=lambda: _in_the_cage(home, url, _GET, guard=True),
            dbos=lambda: _peer(home, "dbos", STEPS) / STEPS,
            langgraph=lambda: _peer(home, "langgraph", STEPS) / STEPS,
            start=lambda: timed(lambda: output_of(ANYCONSOLE, "run", one_line)),
            dbos_start=lambda: timed(lambda: _peer(home, "dbos", 1)),
            langgraph_start=lambda: timed(lambda: _peer(home, "langgraph", 1)),
        )
        batch = _batch(home, url)
    each["peer_start"] = min(each["dbos_start"], each["langgraph_start"])
    each["write"], each["fetch"] = each["post"] - each["bare_post"], each["get"] - each["bare_get"]

    def faster(target: float, ours: str, theirs: str, measure: str) -> Line:
        ratio = each[theirs] / each[ours]
        return at_least(target, ratio, measure, versus(each[ours], each[theirs]))

    def within(target: float, ours: str, theirs: str, measure: str) -> Line:
        ratio = each[ours] / each[theirs]
        return at_most(target, ratio, measure, versus(each[ours], each[theirs]))

    yield Line("An allowed POST, and one on bare httpx", versus(each["post"], each["bare_post"]))
    yield faster(2.5, "write", "dbos", "What it adds, times cheaper than a DBOS step")
    yield faster(1.2, "write", "langgraph", "What it adds, times cheaper than a LangGraph task")
    floor = within(0, "write", "write_floor", "What it adds, over two bare commits and one fsync")
    yield floor._replace(target="", is_met=None)
    yield Line("A GET, and one on bare httpx", versus(each["get"], each["bare_get"]))
    yield faster(14.7, "read", "langgraph", "A clock read, times faster than a LangGraph task")
    yield within(1.6, "read", "floor", "A clock read, over the floor")
    own = within(0, "read", "own_floor", "A clock read, over the floor with our own crossing")
    yield own._replace(target="", is_met=None)
    yield within(1.05, "guarded", "read", "A clock read with the guard, over one without")
    yield within(1.05, "guarded_get", "get", "A GET of an exposed run, over one without the guard")
    yield faster(1, "replay", "read", "Strict replay, times faster than recording")
    yield faster(5.5, "start", "peer_start", "A one-line run, times faster than the faster peer")
    yield batch
