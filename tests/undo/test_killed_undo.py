"""An undo is killed at random points. Then it is run again, and resumed."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

from anyruntime.client import Client
from tests.support import control
from tests.support.home import Home

POINTS = 60 if os.environ.get("ANYCONSOLE_FULL_SWEEP") else 6
COMMENTS = "/repos/o/r/issues/comments"
SOURCE = """
for number in (1, 2):
    http.post(f"%s/repos/o/r/issues/{number}/comments", json={"body": "hi"})
    fs.write("note.txt", str(number))
"""


def test_a_killed_undo_sends_nothing_twice(home, server, tmp_path, monkeypatch):
    # Deleted comments stay in sight, so that only the record can prevent a second sending.
    for number in (1, 2):
        comment = server.routes[f"{COMMENTS}/{number}"] = {"id": number, "body": "hi"}
        server.routes[f"/repos/o/r/issues/{number}/comments"] = comment
    note, root = home.workspace / "note.txt", Path(__file__).parents[2]
    command = [sys.executable, "-m", "tests.runner.doomed", "--undo"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def deleted():
        return Counter(hit.path for hit in server.writes if hit.method == "DELETE")

    def settle(store, hold):
        """As a person would who looks before answering."""
        url = hold.question.facts.preview.get("url", "")
        has_arrived = deleted()[url.removeprefix(server.url)]
        is_asked = hold.question.reason == "outcome_unknown"
        (control.mark_done if has_arrived and is_asked else control.approve)(store, hold)

    with subprocess.Popen(command, cwd=root, **pipes) as doomed:

        def undo_until(step):
            monkeypatch.setenv("ANYCONSOLE_HOME", str(tmp_path / f"home{step}"))
            place = Home(home.workspace)
            place.places.config.mkdir(exist_ok=True)
            place.config(f'[tools.github]\nbase_url = "{server.url}"\ncredential = ""')
            note.write_text("0")
            server.hits.clear()
            run = place.run(SOURCE % server.url, control.approve, files=True).run_id
            print(step, place.places.data, file=doomed.stdin, flush=True)
            assert int(doomed.stdout.readline()) == (-signal.SIGKILL if step else 0)
            return place, run

        whole, _ = undo_until(0)
        with whole:
            steps, chance = int((whole.places.data / "steps").read_text()), random.Random(5)
        for stretch in pairwise(1 + steps * n // POINTS for n in range(POINTS + 1)):
            place, run = undo_until(step := chance.randrange(*stretch))
            with place, Client(place.places) as client:
                killed = place.find()
                for turn in chance.sample(["again", "resume"], 2) + ["again"]:  # noqa: RUF005
                    if turn == "again":
                        place.execute(client.writes.undo(place.find(run)), settle)
                    elif killed.status != "ok":
                        assert place.resume(killed.id, settle).status == "ok", step
                assert deleted() == {f"{COMMENTS}/1": 1, f"{COMMENTS}/2": 1}, step
                assert note.read_text() == "0", step
