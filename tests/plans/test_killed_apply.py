"""SIGKILL at points across an apply. ANYCONSOLE_FULL_SWEEP=1 tries all 100."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import anyruntime
from tests.support import control
from tests.support.home import Home
from tests.support.steps import approve, program, rule

POINTS = 100
QUICK_EVERY = 17
KEPT = ["/allowed/1", "/asked/1", "/asked/2", "/allowed/2", "one", "two"]
BODY = """
    http.post(U + "/allowed/1")
    with open("log.txt", "a") as log: log.write("one ")
    http.post(U + "/asked/1")
    effect("batch", {"name": "http.post", "payloads": [{"url": U + "/asked/2"}]})
    with open("log.txt", "a") as log: log.write("two ")
    http.post(U + "/allowed/2")
    http.post(U + "/allowed/left-out")
"""


def test_a_killed_apply_sends_nothing_twice(home, server, tmp_path, monkeypatch):
    log = home.workspace / "log.txt"
    command = [sys.executable, Path(__file__).parents[1] / "runner" / "doomed.py", "--apply"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def arrived():
        return Counter([hit.path for hit in server.writes] + log.read_text().split())

    def settle(store, hold):
        """As a person would who looks before answering."""
        payload = hold.question.input
        what = payload.get("url", "").removeprefix(server.url) or payload["content"].strip()
        # Nobody saw how an uncertain write left its file, so the next step on that file asks.
        assert hold.question.reason == "outcome_unknown" or what == "two", hold.note
        return (control.mark_done if arrived()[what] else approve)(store, hold)

    with subprocess.Popen(command, **pipes) as doomed:

        def apply_until(step):
            monkeypatch.setenv("ANYCONSOLE_HOME", str(tmp_path / f"home{step}"))
            place = Home(home.workspace)
            place.places.config.mkdir()
            allowed = rule("http.post", "allow", 'path = { prefix = "/allowed" }')
            place.policy(allowed)
            log.write_text("")
            server.hits.clear()
            plan = place.run(program(BODY, U=server.url), dry_run=True, files=True).run_id
            print(step, place.places.data, file=doomed.stdin, flush=True)
            assert int(doomed.stdout.readline()) == (-signal.SIGKILL if step else 0)
            return place, plan

        whole, _ = apply_until(0)
        with whole:
            assert arrived() == Counter(KEPT)
        steps, chance = int((whole.places.data / "steps").read_text()), random.Random(16)
        edges = [1 + steps * n // POINTS for n in range(POINTS + 1)]
        points = [chance.randrange(*stretch) for stretch in pairwise(edges)]
        for step in points[:: 1 if os.environ.get("ANYCONSOLE_FULL_SWEEP") else QUICK_EVERY]:
            place, plan = apply_until(step)
            with place:
                killed, left_out = place.find(), place.effects("http", plan)[-1]["seq"]
                again = anyruntime.apply(plan, skip=[left_out])
                assert max(arrived().values(), default=0) <= 1, step
                # The second apply goes through only if the first had used up no step.
                if again.status == "ok":
                    assert place.resume(killed.id).status == "parked", step
                elif killed.status != "ok":
                    assert place.resume(killed.id, settle).status == "ok", step
                assert arrived() == Counter(KEPT), step
