"""Taking back changes to files."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import anyruntime
from anyruntime.model.errors import UsageError
from anyruntime.model.undo import undo_caveat
from tests.support import control

EVERY_CHANGE = """
import os, shutil, pathlib
fs.write("new/deep/a.txt", "a", mkdirs=True)
fs.edit("notes.md", "one", "two")
fs.edit("notes.md", "two", "three")
with open("log.txt", "a") as log:
    log.write("more\\n")
os.mkdir("made")
shutil.copy("run.sh", "made/copy.sh")
shutil.copy("run.sh", "data.bin")
os.chmod("run.sh", 0o600)
os.remove("run.sh")
os.rename("old", "moved")
fs.write("moved/kept.txt", "changed")
fs.write("draft.tmp", "whole")
os.replace("draft.tmp", "log.txt")
shutil.rmtree("tree")
os.utime("dated", (5, 5))
"""
KEY = "canary-0123456789abcdef0123456789"


def snapshot(folder):
    return {
        str(path.relative_to(folder)): (
            stat.S_IMODE(path.stat().st_mode),
            path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
        if path.name != "agent.py"
    }


def whys(result):
    return [each["why"] for each in result.value["skipped"]]


def lay_out(home):
    for name in ("log.txt", "run.sh", "old/kept.txt", "tree/a", "tree/in/b", "dated"):
        home.write(name, name)
    (home.workspace / "notes.md").write_bytes("\ufeffcafé one\r\n".encode())
    (home.workspace / "data.bin").write_bytes(bytes(range(256)))
    (home.workspace / "run.sh").chmod(0o777)
    (home.workspace / "tree/in").chmod(0o700)
    os.utime(home.workspace / "dated", (1000, 1000))


def test_every_kind_of_change_is_planned_applied_replayed_and_not_made_twice(home, undo, client):
    lay_out(home)
    before = snapshot(home.workspace)
    run = home.run(EVERY_CHANGE, control.approve, files=True)
    assert run.status == "ok", run.error
    assert {undo_caveat(hold.question) for hold in home.person.asked} == {""}
    after, count = snapshot(home.workspace), len(home.person.asked)

    dry = undo(run.run_id, dry_run=True)
    assert dry.value["skipped"] == [] and snapshot(home.workspace) == after
    done = home.execute(client.plans.apply(home.find(dry.run_id)), control.approve)
    assert done.value["skipped"] == [] and snapshot(home.workspace) == before
    assert (home.workspace / "dated").stat().st_mtime == 1000
    seqs = [each["seq"] for each in done.value["undone"]]
    assert len(seqs) == count and seqs == sorted(seqs, reverse=True)
    assert home.replay(done.run_id).value == done.value

    home.write("new/deep/a.txt", "a")
    again = undo(run.run_id)
    assert again.value["undone"] == [] and home.person.asked == []
    assert set(whys(again)) == {f"{done.run_id} has undone it already"}


def test_what_has_changed_or_cannot_be_put_back_is_skipped_with_the_reason(home, undo):
    for name in ("edited", "pruned", "late"):
        home.write(name, f"{name} before")
    source = """
        import os
        for name in ("edited", "pruned", "late"):
            fs.write(name, "after")
        os.mkdir("folder")
        sh.run("true")
    """
    run = home.run(source, control.approve, shell=True).run_id
    assert undo_caveat(home.person.asked[-1].question).startswith("Only what it changes in the")
    home.write("edited", "by hand")
    home.write("folder/mine", "by hand")
    with closing(sqlite3.connect(home.places.data / "history.db")) as history, history:
        history.execute("DELETE FROM pieces WHERE data = ?", [b"pruned before"])

    parked = undo(run, decide=None)
    assert parked.status == "parked"
    home.write("late", "by hand")
    result = home.resume(parked.run_id, control.approve)
    assert result.value["undone"] == [] and (home.workspace / "late").read_text() == "by hand"
    expected = ["changed no file", "in the folder", "changed", "image is gone", "changed"]
    assert all(part in why for part, why in zip(expected, whys(result), strict=True)), whys(result)


def test_no_key_is_kept_and_none_is_destroyed(home, undo):
    home.config('[credentials."local.key.x"]\nhosts = ["x.example"]\nenv = "MY_TOKEN"')
    home.write(".env", f"MY_TOKEN={KEY}\nDEBUG=0\n")
    home.write("other/.env", f"MY_TOKEN=2{KEY[::-1]}\n")
    source = """
        import os, shutil
        fs.edit(".env", "DEBUG=0", "DEBUG=1")
        shutil.copy("other/.env", "other/copy.env")
        os.remove("other/.env")
    """
    run = home.run(source, control.approve, files=True).run_id
    assert "keys are never kept" in undo_caveat(home.person.asked[-1].question)
    result = undo(run)
    assert (home.workspace / ".env").read_text() == f"MY_TOKEN={KEY}\nDEBUG=0\n"
    assert KEY[::-1] in (home.workspace / "other/copy.env").read_text()
    assert not (home.workspace / "other/.env").exists()
    assert ["never kept" in whys(result)[0], "only copy" in whys(result)[1]] == [True, True]
    assert all(key.encode() not in home.stored_bytes() for key in (KEY, KEY[::-1]))


def test_the_before_images_of_an_earlier_release_still_undo(home, undo):
    lay_out(home)
    before = snapshot(home.workspace)
    run = home.run(EVERY_CHANGE, control.approve, files=True, no_snapshot=True).run_id
    assert set(whys(undo(run))) == {"no copy of what was there was kept"}

    stored = json.loads(Path(__file__).with_name("before_images_0.2.0.json").read_text())
    for image in stored["blobs"]:
        home.store.blobs.put([image.encode("latin-1")], "")
    writes = [record for record in home.effects("fs.", run) if record["meta"]["class"] == "mutate"]
    for write, images in zip(writes, stored["writes"], strict=True):
        for no, image in enumerate(images):
            text = json.dumps(image).replace("WORKSPACE", str(home.workspace))
            row = (home.find(run).no, write["seq"], no, image.get("image"), text)
            home.store.execute("INSERT INTO file_changes VALUES (?, ?, ?, ?, ?)", row)
    assert whys(undo(run, dry_run=True)) == []
    assert whys(undo(run)) == [] and snapshot(home.workspace) == before
    assert (home.workspace / "dated").stat().st_mtime == 1000


def test_one_write_is_undone_from_python_after_a_prune_and_no_export_holds_its_image(home, client):
    home.run("pass")
    home.write("a", "private " * 2000 + "the very end")
    run = home.run("fs.write('a', '1'); fs.write('b', '2')", control.approve, files=True).run_id
    client.runs.prune(client.runs.prunable(older_than=None, keep=1))
    assert "__blob" not in "".join(client.history.export(home.find(run)))
    first = home.effects("fs.write")[0]["seq"]
    result = anyruntime.undo(run, seqs=[first], approve=lambda request: True)
    assert result.value["undone"] == [{"seq": first, "action": "fs.write", "title": "Write a"}]
    assert (home.workspace / "a").read_text().endswith("end") and (home.workspace / "b").exists()
    with pytest.raises(UsageError, match="#1 is not a write"):
        anyruntime.undo(run, seqs=[1])
    with pytest.raises(UsageError, match="a replay, which sent nothing"):
        anyruntime.undo(home.replay(run).run_id)
