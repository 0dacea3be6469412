"""How `policy try` grows with the calls that it judges."""

import time
from collections.abc import Iterator

from anyruntime.client import Client
from benchmarks.measuring import Bench, Line, at_most, medians, versus
from tests.support.server import Server

FEW, MANY = 1_000, 10_000
_DRAFT = """
[[rule]]
action = "http.post"
when.path = { glob = "/issues/*0/labels" }
decision = "allow"
"""


def _seconds_to_try(bench: Bench, count: int) -> float:
    """A dry run's writes are judged and recorded like any others, and need no waiting for."""
    with bench.home() as home, Server() as server, Client() as client:
        source = (
            f"for n in range({count}): http.post(f'{server.url}/issues/{{n}}/labels', json=[n])"
        )
        home.value(source, dry_run=True)
        draft = home.write("draft.toml", _DRAFT)
        assert len(client.policy.trial(draft).changes) == count // 10

        def processor_seconds() -> float:
            started = time.process_time()
            client.policy.trial(draft)
            return time.process_time() - started

        return medians(5, trial=processor_seconds)["trial"]


def measure(bench: Bench) -> Iterator[Line]:
    few, many = _seconds_to_try(bench, FEW), _seconds_to_try(bench, MANY)
    yield at_most(
        11, many / few, f"`policy try`, {MANY:,} calls against {FEW:,}", versus(many, few)
    )
