"""What each release wrote must go on opening: an export, and its store as an SQL dump.

Each store has two runs of one program: one finished, one parked at its second write.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import anyruntime
from anyruntime.store.runs import select_runs

each_release = pytest.mark.parametrize(
    "release", sorted((Path(__file__).parent / "releases").iterdir()), ids=lambda path: path.name
)


@each_release
def test_its_export_replays(release):
    result = anyruntime.replay(release / "export.jsonl")
    assert (result.status, result.value) == ("ok", {"n": 1, "size": 10})


@each_release
def test_its_store_replays_and_resumes(release, home):
    with closing(sqlite3.connect(home.places.store)) as connection:
        connection.executescript((release / "store.sql").read_text(encoding="utf-8"))
    shutil.copytree(release / "blobs", home.places.blobs)
    parked, finished = select_runs(home.store)
    assert anyruntime.replay(finished.id).value == {"n": 1, "size": 10}
    assert [hold.question.input["key"] for hold in home.pending()] == ["second"]
    assert anyruntime.resume(parked.id, approve=lambda request: True).value == {"n": 2, "size": 10}
    assert len(home.effects("config.set", parked.id)) == 2
