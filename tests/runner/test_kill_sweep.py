"""SIGKILL at points across the pipeline. ANYCONSOLE_FULL_SWEEP=1 tries all 200."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

from anyruntime.store import intents
from tests.support import control
from tests.support.home import Home
from tests.support.server import Reply
from tests.support.steps import approve, program, rule

POINTS = 200
QUICK_EVERY = 17
WRITES = ["/allowed/1", "/asked/1", "/moved", "/asked/2", "/allowed/2", "/asked/3", "/allowed/3"]
BODY = """
    print(uuid4())
    with span("work"):
        print(http.get(U + "/read").text)
        print(http.post(U + "/allowed/1").text)
        print(http.post(U + "/asked/1", body="x" * 2000).text)
        http.post(U + "/moved")
        payloads = [{"url": U + path} for path in ("/allowed/2", "/v1/messages", "/asked/3")]
        print(effect("batch", {"name": "http.post", "payloads": payloads})["results"][0]["body"])
    config.set("done", True)
    print(http.post(U + "/allowed/3").text)
    return config.get("done")
"""


def test_no_write_is_sent_twice_and_nothing_seen_is_lost(home, server, tmp_path, monkeypatch):
    for path in ("/read", *WRITES):
        server.routes[path] = lambda hit: os.urandom(8).hex()
    server.routes["/moved"] = Reply("", 307, {"Location": "/asked/2"})
    agent = home.write("agent.py", program(BODY, U=server.url))
    command = [sys.executable, Path(__file__).with_name("doomed.py"), agent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    unknown = []

    def arrived():
        return Counter(hit.path for hit in server.writes if hit.path in WRITES)

    def settle(store, hold):
        """As a person would who looks at the service before answering."""
        path = hold.question.input.get("url", "").removeprefix(server.url)
        if hold.question.reason == "outcome_unknown":
            unknown.append(path)
            if arrived()[path]:
                return control.mark_done(store, hold)
        return approve(store, hold)

    with subprocess.Popen(command, **pipes) as doomed:

        def run_until(step):
            monkeypatch.setenv("ANYCONSOLE_HOME", str(tmp_path / f"home{step}"))
            place = Home(home.workspace)
            place.places.config.mkdir()
            place.policy(rule("http.post", "allow", 'path = { prefix = "/allowed" }'))
            server.hits.clear()
            print(step, place.places.data, file=doomed.stdin, flush=True)
            assert int(doomed.stdout.readline()) == (-signal.SIGKILL if step else 0)
            return place

        steps, chance = int((run_until(0).places.data / "steps").read_text()), random.Random(6)
        assert arrived() == Counter(WRITES)
        edges = [1 + steps * n // POINTS for n in range(POINTS + 1)]
        points = [chance.randrange(*stretch) for stretch in pairwise(edges)]
        for step in points[:: 1 if os.environ.get("ANYCONSOLE_FULL_SWEEP") else QUICK_EVERY]:
            with run_until(step) as place:
                _check_recovery(place, settle)
                # A write marked as done answers 202, so its redirect is not followed.
                is_unfollowed = place.effects("http.post")[2]["meta"].get("assumed")
                expected = Counter(WRITES) - Counter(["/asked/2"] if is_unfollowed else [])
                assert arrived() == expected, step
    print(f"{steps} steps; {len(unknown)} kills left a write's outcome unknown")


def _check_recovery(home, settle):
    seen_file = home.places.data / "seen"
    seen = seen_file.read_text().splitlines() if seen_file.exists() else []
    before = [record for record in home.records() if record["kind"] != "cell"]
    if home.find().status != "ok":
        assert home.resume(decide=settle).value is True
    records = home.records()
    assert records[: len(before)] == before
    assert [record["text"] for record in records if record["kind"] == "print"][: len(seen)] == seen
    assert home.store.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert not home.pending() and not intents.open_intents(home.store, home.find().no)
    assert home.replay().value is True
