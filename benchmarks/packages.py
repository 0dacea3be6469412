"""An ordinary script as a whole process: in the cage, and under plain Python."""

import os
import sys
from collections.abc import Iterator
from unittest.mock import patch

from uv import find_uv_bin

from anyruntime.store.runs import beginning_of
from benchmarks.measuring import ANYCONSOLE, Bench, Line, at_most, medians, output_of, timed, versus
from tests.support.packages import script_block
from tests.support.server import Server

ROUNDS = 7
COMPLETION = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello."}}]}

REQUESTS = """
import requests

assert requests.get("{url}/issues", timeout=10).json() == {{"ok": True}}
"""
OPENAI = """
from openai import OpenAI

client = OpenAI(base_url="{url}/v1", api_key="none")
reply = client.chat.completions.create(model="m", messages=[{{"role": "user", "content": "Hi."}}])
assert reply.choices[0].message.content == "Hello."
"""


def _against_python(bench: Bench, package: str, source: str, target: float) -> Line:
    with bench.home() as home:
        home.value(script_block(package) + source)
        releases = beginning_of(home.store, home.find()).packages["releases"]
        site = home.workspace / "site"
        output_of(
            *(find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", site),
            *("--compile-bytecode", *(f"{each['name']}=={each['version']}" for each in releases)),
        )

        def plain() -> float:
            with patch.dict(os.environ, PYTHONPATH=str(site)):
                return timed(lambda: output_of(sys.executable, "agent.py"))

        took = medians(
            ROUNDS,
            caged=lambda: timed(lambda: output_of(ANYCONSOLE, "run", "agent.py")),
            plain=plain,
        )
    measure = f"One call with `{package}`, over plain Python"
    return at_most(target, took["caged"] / took["plain"], measure, versus(*took.values()))


def measure(bench: Bench) -> Iterator[Line]:
    with Server() as server:
        server.routes["/v1/chat/completions"] = COMPLETION
        yield _against_python(bench, "requests", REQUESTS.format(url=server.url), 4)
        yield _against_python(bench, "openai", OPENAI.format(url=server.url), 2.5)
