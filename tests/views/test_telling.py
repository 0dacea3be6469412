"""The tree, the receipt, the list and comparisons, as the commands print them."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from anyconsole.views import text_diffs, wording
from anyconsole.views.comparison import comparison
from anyconsole.views.outline import PrintedTree
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.client.comparisons import align
from anyruntime.client.inspection import inspect, inspect_effect
from anyruntime.client.traces import Trace
from tests.support import control
from tests.support.recorded import steps

ROOT = Path(__file__).parents[2]


def tree(trace):
    return [PrintedTree(trace).line(record).split(None, 1)[1] for record in trace.each("no upkeep")]


def test_a_script_is_told_without_upkeep_and_alike_writes_are_grouped(home):
    home.allow("fs.write", "fs.remove")
    home.write("old.txt", "x")
    source = """
        import os, shutil
        from dataclasses import dataclass

        @dataclass
        class Issue:
            number: int
            title: str

        @span("file")
        def file(issue):
            for n in range(30):
                open(f"{n}.txt", "w").write(issue.title)

        os.path.exists("a"), os.environ.get("A"), shutil.which("git"), now()
        file(Issue(int(input("Which issue? ")), "It crashes when the board is empty"))
        os.remove("old.txt")
    """
    client = Client(home.places)
    client.runs.send(client.runs.get(home.run(source, shell=True).run_id), "7")
    assert home.resume().status == "ok"
    trace = client.traces.find("last")
    told = [line for line in tree(trace) if not line.startswith("print")]
    assert told[0].startswith("input Which issue? → 7")
    assert "file issue=Issue(number=7, title='It crashes" in told[1]
    assert told[2].startswith("Write 0.txt · write") and len(told) == 35
    texts = [re.sub(r"#\d+ | · .*", "", line.body) for line in receipt(trace, limit=4)]
    assert texts[:5] == [*(f"added   {n}.txt" for n in (0, 1, 10, 11)), "and 27 more"]
    assert texts[-7].endswith("--diff") and texts[-6:] == [
        *("Write, 30 times", "  0.txt", "  1.txt", "  2.txt", "  and 27 more"),
        "Remove old.txt",
    ]
    plain, whole = (home.cli("trace", "show", "last", *flag).stdout for flag in ([], ["--all"]))
    for name in ("kernel.boot", "fs.stat", "env.get", "sh.which", "time.now"):
        assert name in whole and name not in plain


def test_only_what_was_sent_counts_and_a_copy_never_ranks_first(home, server):
    source = f"http.post('{server.url}/needle'); http.post('{server.url}/b')"
    real = home.run(source, control.approve).run_id
    home.fork(home.effects("http.post")[1]["seq"], real, decide=control.approve)
    home.replay(real)
    home.run(source.replace("needle", "a"), dry_run=True)
    client = Client(home.places)
    listed = client.runs.listing().after(None, -1)
    assert [(run.sent, run.totals.writes) for run in listed] == [(0, 2), (0, 2), (1, 2), (2, 2)]
    assert [client.traces.of(run).overview()["writes"] for run in listed] == [0, 0, 1, 2]
    assert client.runs.listing("writes>0").after(None, -1) == listed[2:]
    assert client.history.search("http.post needle", limit=50)[0].run.id == real


def test_a_store_of_the_first_release_has_its_story_and_its_counts(home):
    home.places.data.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(home.places.store)) as old:
        old.executescript((ROOT / "tests/trace/releases/0.1.0/store.sql").read_text())
        old.execute(
            "UPDATE records SET envelope = json_set(envelope, '$.meta.mocked', json('true'))"
        )
        old.commit()
    client = Client(home.places)
    listed = client.runs.listing().after(None, -1)
    assert any(run.totals.writes for run in listed) and not any(run.sent for run in listed)
    for trace in map(client.traces.of, listed):
        told = list(trace.each("no upkeep"))
        assert told[-1] == trace.last() and "kernel.boot" not in [each.name for each in told]
        assert [each for each in trace if each.is_write] == [each for each in told if each.is_write]


def test_a_page_of_the_story_costs_the_same_however_much_upkeep_it_skips(home):
    def cost(readings):
        home.run(f"print(1)\nfor _ in range({readings}): effect('time.now')\nprint(2)")
        trace = Trace(home.store, home.find())
        assert len(trace.before(None, 20, "no upkeep")) == 3
        return steps(home.store, lambda: trace.before(None, 20, "no upkeep"))

    assert cost(10) * 1.1 >= cost(3000)


def test_texts_are_compared_line_by_line(home, server):
    source = f"http.get('{server.url}', body='\\n'.join(['one', 'two', %r, *'abcdef']))"
    client = Client(home.places)
    a, b = (client.traces.find(home.run(source % word).run_id) for word in ("three", "drei"))
    lines = [line.strip() for step in align(a, b) for line in comparison(a, b, [step])]
    assert lines[lines.index("-three") - 1 :][:4] == ["two", "-three", "+drei", "a"]
    home.replay(a.run.id, program=str(home.write("other.py", source % "drei")))
    error = client.traces.find("last").last().error
    told = [line.body.strip() for line in text_diffs.divergence(error)]
    assert "-three" in told and "+drei" in told
    assert "\\n" not in "".join([*told, wording.failure(error)])


def test_no_screenshot_shows_a_temporary_path():
    pictures = list((ROOT / "screenshots").glob("*.svg"))
    assert len(pictures) > 5
    for picture in pictures:
        text = re.sub(r"<[^>]*>", "", picture.read_text(encoding="utf-8"))
        assert not re.search(r"/tmp|/var/folders|\btmp\w{8}|demo-\w{8}/", text), picture.name


def test_inspect_says_why_a_call_is_unparsed(home):
    url = "https://api.github.com/repos/o/r/issues/7/labels"
    odd = {"url": url, "body": '{"labels": ["bug"], "colour": 1}'}
    odd["headers"] = {"content-type": "application/json"}
    assert "`colour` in the body" in inspect_effect("http.post", odd).why_unparsed
    plain = {**odd, "body": '{"labels": ["bug"]}'}
    assert inspect_effect("http.post", plain).why_unparsed is None
    with_query = inspect_effect("http.post", {**plain, "url": f"{url}?x=1"})
    assert "`x` in the query" in with_query.why_unparsed
    assert "--nope" in inspect("github", ["issues", "list", "--nope"]).why_unparsed
    assert (
        "because      the programs in it are not all" in home.cli("inspect", "--sh", "a > b").stdout
    )
