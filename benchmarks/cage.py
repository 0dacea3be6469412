"""What the cage costs: its one build, and slower computation."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from benchmarks.measuring import Bench, Line, duration, medians, timed, versus

WORKLOADS = {
    "a Python loop": "def main():\n    return sum(n * n % 7 for n in range(5_000_000))",
    "JSON and a regex": """
import json, re

def main():
    rows = [{"id": n, "title": f"issue number {n}"} for n in range(20_000)]
    texts = (json.dumps(json.loads(json.dumps(rows))) for _ in range(10))
    return sum(len(re.findall(r"number \\d+5", text)) for text in texts)
""",
}


def _slowdown(bench: Bench, name: str, source: str) -> Line:
    native: dict[str, object] = {}
    exec(source, native)
    with bench.home() as home:
        assert home.value(source) == native["main"]()
        took = medians(
            3, caged=lambda: timed(lambda: home.value(source)), host=lambda: timed(native["main"])
        )
    result, ratio = versus(took["caged"], took["host"]), took["caged"] / took["host"]
    return Line(f"In the cage, over the host's Python: {name}", result, f"{ratio:.2f}")


def measure(bench: Bench) -> Iterator[Line]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as cache:
        seconds = timed(lambda: ensure_interpreter(Path(cache)))
    yield Line("Building the interpreter, once", duration(seconds))
    for name, source in WORKLOADS.items():
        yield _slowdown(bench, name, source)
