"""A dry run is a plan: each step that is kept is sent once, and nothing else rides on it."""

import sqlite3
import threading

import pytest

import anyruntime
from anyconsole.views.plans import cautions, describe_step
from anyruntime.client import Client
from anyruntime.gate.applying import Applier
from anyruntime.model.errors import UsageError
from tests.support.steps import approve, deny, program


@pytest.fixture
def client(home):
    with Client() as client:
        yield client


def dry(home, server, body, **settings):
    result = home.run(program(body, U=server.url), dry_run=True, **settings)
    assert result.status == "ok", result.error
    return home.find(result.run_id)


def seqs(client, run):
    return [step.seq for step in client.plans.of(run).steps]


def sent(server):
    return [hit.path for hit in server.writes]


THREE = "return [http.post(U + path, json={'n': 1}).status for path in ('/a', '/b', '/c')]"


def test_the_command_lists_then_applies_what_is_kept(home, server, client):
    run = dry(home, server, THREE)
    a, b, c = seqs(client, run)
    listed = home.cli("apply", run.id, "--skip", b)
    assert (listed.returncode, listed.stdout, server.hits) == (2, "", [])
    assert f"#{b} http.post (left out)" in listed.stderr and "approve 2 writes" in listed.stderr
    assert f"{server.url}/c" in listed.stderr
    home.allow("http.post")
    assert home.json("apply", run.id, "--yes", "--skip", b)["value"] == [200, 202, 200]
    assert sent(server) == ["/a", "/c"]
    metas = [record["meta"] for record in home.effects("http")]
    assert [(m["step"], m["approval"]["decision"], m["approval"]["via"]) for m in metas] == [
        (a, "allow", "plan"),
        (b, "deny", "plan"),
        (c, "allow", "plan"),
    ]
    applied = client.runs.find("last")
    assert [write.title[-2:] for write in client.writes.listing()] == ["/c", "/a"]
    assert home.replay().value == [200, 202, 200]
    skipped = anyruntime.undo(applied.id).value["skipped"]
    assert skipped[1]["why"] == "it was left out of the plan, and never sent"

    again = anyruntime.apply(run.id)
    assert again.status == "parked" and "has tried #" in home.pending()[0].question.note
    assert anyruntime.apply(run.id, skip=[a, c]).value == [202, 200, 202]
    assert sent(server) == ["/a", "/c", "/b"]
    anew = client.plans.of(dry(home, server, THREE))
    assert "sent this same write" in describe_step(anew.steps[0]).lines[0].text
    assert list(cautions(anew)) == [
        f"Another run already sent, or waits to send, 3 of these writes (first: #{a})."
    ]


def test_equal_steps_are_single_use_and_order_does_not_matter(home, server, client):
    server.routes["/paths"] = ["/x", "/x", "/y"]
    run = dry(home, server, "for path in http.get(U + '/paths').json(): http.post(U + path)")
    server.routes["/paths"] = ["/y", "/x", "/x", "/x"]
    result = anyruntime.apply(run.id)
    assert (result.status, sent(server)) == ("parked", ["/y", "/x", "/x"])
    assert "not in the plan" in home.pending()[0].question.note
    # A fork inherits no approval, and a resume finds the same steps used.
    assert home.resume().status == "parked"
    assert home.fork(1, result.run_id).status == "parked" and len(server.writes) == 3


def test_a_step_on_an_assumed_answer_is_marked_and_asks(home, server, client):
    server.routes["/new"] = {"id": 7}
    body = """
        made = http.post(U + "/new").json()
        http.post(f"{U}/items/{made.get('id')}")
        import random
        http.post(U + "/log", json=random.random())
    """
    run = dry(home, server, body)
    first, second, third = client.plans.of(run).steps
    assert (first.after_assumed, second.after_assumed) == (False, True)
    assert (second.telltale, third.telltale) == ("None", None)
    assert "rest on an assumed answer" in describe_step(second).lines[0].text
    home.allow("http.post")
    # Left out, it must not slip through a rule in its real form.
    assert home.execute(client.plans.apply(run, [second.seq])).status == "parked"
    assert f"#{second.seq}, which you left out" in home.pending()[0].question.note
    home.policy("")
    assert home.resume(decide=approve).status == "ok" and len(home.person.asked) == 1
    assert sent(server) == ["/new", "/items/7", "/log"]


def test_a_deny_and_a_budget_still_stop_a_step(home, server, client):
    run = dry(home, server, THREE)
    home.policy('[[rule]]\naction = "http.post"\ndecision = "deny"\n')
    assert "policy_denied" in anyruntime.apply(run.id).error["message"]
    home.policy('[[rule]]\naction = "http.post"\ndecision = "ask"\n')
    assert home.execute(client.plans.apply(run, max_mutations=1)).status == "parked"
    assert (home.pending()[0].question.reason, sent(server)) == ("budget", ["/a"])
    assert home.resume(decide=approve).status == "ok"
    assert all(step.spent_by for step in client.plans.of(run).steps)


def test_a_batch_is_applied_and_a_left_out_step_stays_out_after_a_resume(home, server, client):
    server.routes["/more"] = []
    body = """
        http.post(U + "/same")
        for path in http.get(U + "/more").json(): http.post(U + path)
        effect("batch", {"name": "http.post", "payloads": [{"url": U + p} for p in ("/1", "/2")]})
        http.post(U + "/same")
        config.set("done", True)
    """
    run = dry(home, server, body)
    server.routes["/more"] = ["/extra"]
    first, _, two, _, _ = seqs(client, run)
    assert anyruntime.apply(run.id, skip=[first, two]).status == "parked"
    assert home.resume(decide=approve).status == "ok" and len(home.person.asked) == 1
    assert sent(server) == ["/extra", "/1", "/same"]


def test_of_two_applies_at_once_only_one_sends_a_step(home, server, client, monkeypatch):
    run = dry(home, server, "http.post(U + '/a')")
    home.allow("http.post")
    both_approved, follow = threading.Barrier(2, timeout=60), Applier.follow_files
    monkeypatch.setattr(Applier, "follow_files", lambda *a: (both_approved.wait(), follow(*a)))
    results = []
    threads = [
        threading.Thread(target=lambda: results.append(anyruntime.apply(run.id))) for _ in "12"
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(result.status for result in results) == ["error", "ok"]
    assert sent(server) == ["/a"]


FILES = """
    import os, shutil, tempfile
    from pathlib import Path
    fs.write("notes.txt", "one\\n")
    fs.edit("notes.txt", "one", "two")
    for path in http.get(U + "/more").json(): http.post(U + path)
    with open("notes.txt", "a") as file: file.write("three\\n")
    os.mkdir("out")
    Path("out/a").write_text("a")
    os.rename("out", "done")
    Path("done/a").write_text("b")
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file: file.write("new")
    os.replace(file.name, "kept.txt")
    shutil.copy("notes.txt", "done/copy.txt")
"""


def test_several_steps_on_one_file_need_one_approval(home, server, client):
    home.write("notes.txt", "zero\n"), home.write("kept.txt", "old")
    server.routes["/more"] = []
    run = dry(home, server, FILES, files=True)
    write, edit, *_ = client.plans.of(run).steps
    shown = "\n".join(line.text for line in describe_step(edit).lines)
    assert 'new: "two"' in shown and f"as #{write.seq} leaves it" in shown and "fail" not in shown
    server.routes["/more"] = ["/pause"]
    assert anyruntime.apply(run.id).status == "parked"
    assert home.resume(decide=approve).status == "ok"
    assert [hold.question.effect for hold in home.person.asked] == ["http.post"]
    names = ("notes.txt", "done/a", "kept.txt", "done/copy.txt")
    texts = [(home.workspace / name).read_text() for name in names]
    assert texts == ["two\nthree\n", "b", "new", "two\nthree\n"]


@pytest.mark.parametrize(
    ("name", "when"), [("notes.txt", "before"), ("notes.txt", "during"), ("kept.txt", "before")]
)
def test_a_file_that_someone_else_changed_asks(home, server, client, name, when):
    home.write("notes.txt", "zero\n"), home.write("kept.txt", "old")
    server.routes["/more"] = []
    run = dry(home, server, FILES, files=True)
    if when == "before":
        home.write(name, "theirs")
    else:
        server.routes["/more"] = lambda hit: home.write(name, "theirs") and []
    assert anyruntime.apply(run.id).status == "parked"
    assert f"{name} has changed since the dry run" in home.pending()[0].question.note
    assert (home.workspace / name).read_text() == "theirs"


def test_a_link_that_leads_elsewhere_by_now_asks(home, server, client):
    link = home.workspace / "link"
    link.symlink_to(home.write("one/a", "same").parent)
    run = dry(home, server, "fs.write('link/a', 'new')", files=True)
    link.unlink(), link.symlink_to(home.write("two/a", "same").parent)
    assert anyruntime.apply(run.id).status == "parked"
    assert "what it acts on has changed" in home.pending()[0].question.note


def test_a_dry_fork_is_applied_from_its_fork_point(home, server, client):
    home.run(program(THREE, U=server.url), approve)
    at = home.effects("http")[2]["seq"]
    server.routes["/c"] = {"again": True}
    fork = home.execute(client.starts.fork(home.find(), at, dry_run=True))
    assert len(seqs(client, home.find(fork.run_id))) == 1
    assert home.execute(client.plans.apply(home.find(fork.run_id)), deny).status == "error"
    assert "made this same write" in home.person.asked[0].note and sent(server) == [
        "/a",
        "/b",
        "/c",
    ]


def test_a_run_without_a_plan_says_why(home, server, client):
    def why(run, **more):
        with pytest.raises(UsageError) as refusal:
            anyruntime.apply(run, **more)
        return str(refusal.value)

    run = dry(home, server, THREE)
    assert "#1 is no write" in why(run.id, skip=[1]) and "skip is a list" in why(run.id, skip="4")
    assert "it is a replay" in why(home.replay(run.id).run_id)
    assert "not a dry run" in why(home.run("1").run_id)
    export = home.write("run.jsonl", "".join(client.history.export(run)))
    with Client(home.workspace / "other") as other:
        other.history.import_file(export)
    assert "imported" in why("last", home=home.workspace / "other")
    # As 0.1.0 left it.
    old = dry(home, server, THREE, guest_version=1)
    with sqlite3.connect(home.places.store) as connection:
        connection.execute("DELETE FROM plan_steps WHERE run = ?", (old.no,))
    connection.close()
    assert "0.1.0" in why(old.id) and not server.hits


def test_pruning_keeps_a_plan_that_is_live(home, server, client):
    def prune():
        client.runs.prune(client.runs.prunable(older_than=None, keep=0))
        return {run.id for run in client.runs.listing().after(None, -1)}

    dry(home, server, THREE)
    run = dry(home, server, THREE)
    assert prune() == {run.id}
    parked = home.execute(client.plans.apply(run, max_mutations=1))
    assert prune() == {run.id, parked.run_id}
    assert home.resume(decide=approve).status == "ok"
    assert prune() == set()
    for table in ("plan_steps", "plan_applies", "ledger"):
        assert not home.store.execute(f"SELECT * FROM {table}").fetchall()
