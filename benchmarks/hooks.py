"""What a wrapped agent waits for at each hook, against starting Python to do nothing."""

import subprocess
import sys
from collections.abc import Iterator
from itertools import count

from benchmarks.measuring import Bench, Line, at_most, medians, timed, versus
from tests.support.agents.stand_in import StandIn

ROUNDS = 101


def measure(bench: Bench) -> Iterator[Line]:
    with bench.home() as home:
        home.policy('[[rule]]\naction = "sh.run"\nwhen.argv.prefix = ["ls"]\ndecision = "allow"')
        agent, ids = StandIn(home), count()
        read = {"tool_name": "Read", "tool_input": {"file_path": "a"}}
        command = {"tool_name": "Bash", "tool_input": {"command": "ls -l src"}}

        def seconds(line: str, event: str = "", expected: bytes = b"") -> float:
            def run() -> None:
                done = subprocess.run(line, shell=True, input=event.encode(), capture_output=True)
                assert done.returncode == 0 and expected in done.stdout, done

            return timed(run)

        def before(use: dict[str, object]) -> float:
            use["tool_use_id"] = str(next(ids))
            # A read that passes is left to the agent's own checks, with an empty answer.
            expected = b"" if use is read else b'"allow"'
            return seconds(agent.command(), agent.event("PreToolUse", **use), expected)

        def after(use: dict[str, object]) -> float:
            return seconds(agent.command(), agent.event("PostToolUse", **use, tool_response="x"))

        took = medians(
            ROUNDS,
            bare=lambda: seconds(f"exec {sys.executable} -c pass"),
            read=lambda: before(read),
            result=lambda: after(read),
            command=lambda: before(command),
            its_result=lambda: after(command),
        )
        agent.end()
        assert len(home.effects("agent.call")) == 2 * ROUNDS
    for name, what in (
        ("read", "The hook before a read"),
        ("command", "The hook before an allowed command, with its intent"),
        ("result", "The hook after a call, with its record"),
    ):
        ours, bare = took[name], took["bare"]
        yield at_most(1.5, ours / bare, f"{what}, over a bare Python start", versus(ours, bare))
