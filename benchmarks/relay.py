"""What the MCP relay adds to a call, beside FastMCP's proxy."""

import json
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.measuring import (
    ANYCONSOLE,
    CHECKOUT,
    Bench,
    Line,
    at_most,
    duration,
    medians,
    timed,
    versus,
)
from tests.mcp.notes import Notes
from tests.mcp.scenes import HELLO, command_of, table

CALLS = 200
PROXY = [CHECKOUT / ".venv-peers/bin/python", CHECKOUT / "benchmarks/peers/fastmcp_proxy.py"]


@contextmanager
def _client(*command: object) -> Iterator[Callable[[str], float]]:
    """Gives the median seconds of a tool's round trip."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    ids = iter(range(1, 10**9))

    def send(**fields: object) -> None:
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")
        process.stdin.flush()

    def request(method: str, **params: object) -> None:
        send(id=next(ids), method=method, params=params)
        answer = json.loads(process.stdout.readline())
        assert not answer["result"].get("isError"), answer

    def round_trip(tool: str) -> float:
        call = partial(request, "tools/call", name=tool, arguments={"text": "milk"})
        return statistics.median(timed(call) for _ in range(CALLS))

    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        request("initialize", **HELLO)
        send(method="notifications/initialized")
        request("tools/list")
        yield round_trip


def measure(bench: Bench) -> Iterator[Line]:
    with bench.home() as home, ExitStack() as stack:
        server = command_of(Notes(home.workspace, "old"))
        home.config(table(command=server, trust_hints=True))
        home.allow("mcp.notes.save")
        direct, ours, proxy = (
            stack.enter_context(_client(*command))
            for command in (server, [ANYCONSOLE, "mcp", "notes"], [*PROXY, *server])
        )
        took = medians(
            7,
            direct=partial(direct, "look"),
            read=partial(ours, "look"),
            write=partial(ours, "save"),
            proxy=partial(proxy, "look"),
        )
        assert len(home.effects("mcp.call")) == 2 * 7 * CALLS
    read, write, theirs = (took[name] - took["direct"] for name in ("read", "write", "proxy"))
    yield Line("A call, with no relay", duration(took["direct"]))
    yield at_most(
        0.2, read / theirs, "What a recorded read adds, over FastMCP's proxy", versus(read, theirs)
    )
    yield Line(
        "What an allowed write adds, with its intent",
        versus(write, theirs),
        f"{write / theirs:.2f}",
    )
