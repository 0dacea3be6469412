import random

import pytest

from anyruntime.analysis.alignment import align, step_differences
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records
from tests.support.server import Reply

PROGRAM = """
    def main(args):
        for path in args["paths"]:
            http.get(args["url"] + path)
            now(), uuid4()
"""


def changes(steps):
    return [(step.change, (step.a or step.b).name) for step in steps if step.change != "same"]


def written(store, number, calls):
    journal = Journal(store, number)
    with store.transaction():
        for call in calls:
            journal.append_record({"kind": "effect", "effect": call, "key": call, "meta": {}})
    return Records(store, number)


def test_what_always_differs_is_ignored(home, server):
    server.routes["/a"] = lambda hit: Reply(headers={"Date": f"day {len(server.hits)}"})
    a, b = (home.run(PROGRAM, args={"url": server.url, "paths": ["/a"]}).run_id for _ in "ab")
    assert home.json("trace", "diff", a, b, "--json") == []
    assert "No differences" in home.cli("trace", "diff", a, b).stdout


def test_a_changed_reply_is_shown_field_by_field(home, server):
    server.routes["/a"] = lambda hit: "x" * 5000 + f"reply {len(server.hits)}"
    a = home.run(PROGRAM, args={"url": server.url, "paths": ["/a"]}).run_id
    b = home.run(PROGRAM, args={"url": server.url, "paths": ["/a", "/b"]}).run_id
    left, right = (Records(home.store, home.find(run).no) for run in (a, b))
    steps = align(left, right)
    assert [change for change, _ in changes(steps)] == ["changed", "added", "added", "added"]
    changed = next(step for step in steps if step.change == "changed")
    assert [field["path"] for field in step_differences(left, right, changed)] == ["output.body"]
    done = home.cli("trace", "diff", a, b)
    assert done.returncode == 0
    assert 'reply 1"' in done.stdout and 'reply 2"' in done.stdout and "3 added" in done.stdout
    assert home.json("trace", "diff", b, a, "--json")[1]["change"] == "dropped"


@pytest.mark.long
def test_one_edit_in_a_long_repetitive_run_is_one_step(home):
    calls = ["poll", "sleep"] * 5000
    a = written(home.store, 1, [*calls, "old", *calls, *calls])
    b = written(home.store, 2, [*calls, *calls, "new", *calls])
    assert changes(align(a, b)) == [("dropped", "old"), ("added", "new")]


def test_every_row_appears_once_and_in_order(home):
    rng = random.Random(1)
    for number in range(1, 400, 2):
        sides = [rng.choices("abcdefgh", k=rng.randrange(12)) for _ in "ab"]
        steps = align(*(written(home.store, number + n, side) for n, side in enumerate(sides)))
        assert [step.a.name for step in steps if step.a] == sides[0]
        assert [step.b.name for step in steps if step.b] == sides[1]
        assert all(step.a.name == step.b.name for step in steps if step.a and step.b)
