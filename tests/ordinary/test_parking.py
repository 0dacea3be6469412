"""An ordinary script on requests, with files: it runs, parks, resumes and is undone.

parked_by_0.2.0/store.sql is that release's store, after it ran the script up to its POST in the
setting of `workspace`. It is dumped as scripts/record_release.py dumps one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from shutil import copytree

import pytest

from tests.support.file_programs import tree_of
from tests.support.server import DROP

PARKED = Path(__file__).parent / "parked_by_0.2.0"
BEFORE = {"stale.txt": "stale", "count.txt": "1 so far", "state.txt": "none", "out/kept": ""}
AT_THE_PARK = {"report.txt": "2 issues in a\n", "count.txt": "2 so far", "state.txt": "seen"}


@pytest.fixture
def workspace(home, server, monkeypatch):
    """Lays the files out, and gives them as a tree."""
    home.run((PARKED / "agent.py").read_text().partition('"""')[0])  # Fetches, with no proxy yet.
    # As a proxy, the server has an address that is the same in every run.
    monkeypatch.setenv("http_proxy", server.url)
    server.routes |= {
        "http://service.invalid/issues": [1, 2],
        "http://service.invalid/dropped": DROP,
        "http://service.invalid/comments": "thanks",
    }
    home.allow("fs.*")
    for name, text in {**BEFORE, "agent.py": (PARKED / "agent.py").read_text()}.items():
        home.write(name, text)
    return tree_of(home.workspace)


def resume_and_undo(home, server, tree_before):
    (hold,) = home.json("pending", "--json")
    assert (hold["action"], server.writes) == ("http.post", [])
    assert {name: (home.workspace / name).read_text() for name in AT_THE_PARK} == AT_THE_PARK
    assert home.cli("approve", hold["id"]).returncode == 0
    assert home.json("resume", hold["run"])["status"] == "ok"
    assert len(server.writes) == 1 and (home.workspace / "out/answer.txt").read_text() == "thanks"
    assert home.json("replay", hold["run"])["status"] == "ok"

    assert len(home.json("undo", hold["run"])["value"]["skipped"]) == 1  # The POST.
    assert tree_of(home.workspace) == tree_before


@pytest.mark.long
def test_a_run_of_today(home, server, workspace):
    assert home.json("run", "agent.py", "--files", code=3)["status"] == "parked"
    resume_and_undo(home, server, workspace)


def test_a_run_that_the_last_release_parked(home, server, workspace):
    home.store.close()
    del home.store
    for file in home.places.store.parent.glob(f"{home.places.store.name}*"):
        file.unlink()
    dump = (PARKED / "store.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(home.places.store)) as connection:
        connection.executescript(dump.replace("/example", str(home.workspace)))
    copytree(PARKED / "blobs", home.places.blobs, dirs_exist_ok=True)
    (home.workspace / "stale.txt").unlink()
    for name, text in AT_THE_PARK.items():
        home.write(name, text)
    resume_and_undo(home, server, workspace)
    assert server.writes[0].json() == {"trouble": "Unreachable", "env": {}}
