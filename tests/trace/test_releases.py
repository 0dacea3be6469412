"""What each release wrote must go on opening: an export, and its store as an SQL dump.

Each store begins with two runs of one program: one finished, one parked at its second write. From
0.2.0, a dry run of it follows, and a run that replaced a file. From 0.3.0, the file's earlier
content is in a dump of the file history.
scripts/record_release.py makes them.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import anyruntime
from anyruntime.store.runs import select_runs
from tests.support.steps import rule

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def restore(release, home, more_sql=""):
    """Returns its runs, oldest first."""
    dump = (release / "store.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(home.places.store)) as connection:
        connection.executescript(dump.replace("/example", str(home.workspace)) + more_sql)
    if (history := release / "history.sql").exists():
        with closing(sqlite3.connect(home.places.data / "history.db")) as connection:
            connection.executescript(history.read_text(encoding="utf-8"))
    shutil.copytree(release / "blobs", home.places.blobs)
    return select_runs(home.store)[::-1]


def approve(request):
    return True


@each_release
def test_its_export_replays(release):
    result = anyruntime.replay(release / "export.jsonl")
    assert (result.status, result.value) == ("ok", {"n": 1, "size": 10})


@each_release
def test_its_store_replays_and_resumes(release, home):
    finished, parked, *_ = restore(release, home)
    assert anyruntime.replay(finished.id).value == {"n": 1, "size": 10}
    assert [hold.question.input["key"] for hold in home.pending()] == ["second"]
    assert anyruntime.resume(parked.id, approve=approve).value == {"n": 2, "size": 10}
    assert len(home.effects("config.set", parked.id)) == 2


@each_release
def test_todays_commands_read_its_store(release, home):
    finished, parked, *_ = runs = restore(release, home)
    [hold] = home.pending()

    def said(*words):
        done = home.cli(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    listed, shown = said("trace", "ls"), said("trace", "show", finished.id)
    assert all(run.id in listed for run in runs) and "parked" in listed
    assert "héllo" in shown and "notes.save" in shown
    assert hold.id in said("pending")
    writes = json.loads(said("writes", "--json", "--action", "config.set"))
    assert [(write["run"], write["outcome"]) for write in writes] == [
        *((parked.id, "pending"), (parked.id, "changed")),
        *((finished.id, "changed"), (finished.id, "changed")),
    ]
    tried = said("policy", "try", home.write("rules.toml", rule("config.set", "allow")))
    assert "newly allow" in tried and finished.id in tried and parked.id in tried
    undone = json.loads(said("undo", finished.id))["value"]
    assert (undone["undone"], len(undone["skipped"])) == ([], 2)


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_its_plan_applies_and_its_file_is_put_back(release, home):
    _, _, dry, edit = restore(release, home)
    home.write("notes.py", home.effects("module.resolve", dry.id)[0]["output"]["source"])
    assert anyruntime.apply(dry.id).value == {"n": 3, "size": 10}
    note = home.write("note.txt", "after")
    assert anyruntime.undo(edit.id, approve=approve).value["skipped"] == []
    assert note.read_text() == "before"


@pytest.mark.parametrize("release", RELEASES[:2], ids=lambda path: path.name)
def test_its_writes_and_its_open_intent_move_into_the_ledger(release, home):
    intent = {"effect": "http.post", "action": "http.post", "input": {"url": "http://a.test/b"}}
    intent |= {"signature": "sha256:0", "approval": None, "edited": None}
    cut_off = f"INSERT INTO intents VALUES (2, '9', '{json.dumps(intent)}');"
    finished, parked, *others = restore(release, home, cut_off)
    assert [run.sent for run in (finished, parked, *others)] == [2, 2, 0, 1][: 2 + len(others)]
    writes = home.json("writes", "--json", "--run", parked.id)
    assert sorted((write["outcome"], write["title"]) for write in writes) == [
        ("changed", "Set first"),
        ("pending", "Set second"),
        ("unknown", "POST a.test/b"),
    ]
    assert home.store.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert not home.store.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger'").fetchall()
