"""A write does to owners, modes, links and other writers what it would do under Python."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import control
from tests.support.file_programs import KEY, tree_of
from tests.support.home import COMMAND

ATTEMPT = """
def attempt(name, **payload):
    try:
        return effect(name, payload)
    except EffectError as error:
        return error.type
"""


def in_private_mounts(home, setup, source, then="true"):
    """Run `source` after the shell line `setup`, which may mount. Gives all that was printed."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    home.allow("fs.*")
    home.write("agent.py", ATTEMPT + source)
    script = f'{setup} && "$@" run --files agent.py; {then}'
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND], capture_output=True
    )
    result, _, rest = done.stdout.decode().partition("\n")
    return json.loads(result)["value"], rest


def test_a_folder_with_a_name_that_is_not_utf8_is_listed_moved_removed_and_put_back(home):
    os.makedirs(b"tree/caf\xe9")
    Path(os.fsdecode(b"tree/caf\xe9/th\xe9")).write_text("tea")
    source = """
        def main():
            listing = effect("fs.list", {"path": "tree"})
            effect("fs.rename", {"path": "tree", "to": "moved"})
            effect("fs.remove", {"path": "moved", "recursive": True})
            return listing["undecodable"]
    """
    first = tree_of(home.workspace / "tree")
    assert home.value(source, control.approve, files=True) == [{"name": "café", "kind": "dir"}]
    assert home.json("writes", "--json")[0]["files"][0]["path"] == "moved/caf\\xe9/th\\xe9"
    home.allow("fs.*")
    assert home.json("undo", "last")["value"]["skipped"] == []
    assert tree_of(home.workspace / "tree") == first


@pytest.mark.long
def test_runs_that_append_to_one_log_lose_no_line_and_an_undo_takes_no_others(home):
    home.allow("fs.*")
    source = "import sys\nfor n in range(15): open('log', 'a').write(f'{sys.argv[1]} {n}\\n')"
    home.write("agent.py", source)
    runs = [home.start("run", "--files", "agent.py", "--", name) for name in "abcdef"]
    results = [json.loads(run.communicate()[0]) for run in runs]
    assert [result["status"] for result in results] == ["ok"] * 6
    lines = set(Path("log").read_text().splitlines())
    assert len(lines) == 90
    home.cli("undo", results[-1]["traceRef"])
    assert set(Path("log").read_text().splitlines()) >= {it for it in lines if it[0] != "f"}


def test_an_append_that_was_held_goes_after_what_was_added_meanwhile(home):
    home.write("log", "first\n")
    assert home.run("open('log', 'a').write('run\\n')", files=True).status == "parked"
    home.write("log", "first\nby hand\n")
    assert home.resume(decide=control.approve).status == "ok"
    assert Path("log").read_text() == "first\nby hand\nrun\n"


def test_a_write_keeps_a_files_other_names_and_a_replacement_does_not(home):
    for name in ("written", "copied", "replaced", "target"):
        os.link(home.write(name, "old"), f"{name}2")
    os.symlink("target", "link")
    os.chmod("replaced", 0o444)
    source = """
        fs.write("written", "new")
        effect("fs.copy", {"path": "written", "to": "copied"})
        for path in ("replaced", "link"):
            effect("fs.write", {"path": path, "content": "new", "replace": True, "mode": 0o600})
    """
    home.write("agent.py", source)
    first = tree_of(home.workspace)
    home.value(source, control.approve, files=True)
    tree = tree_of(home.workspace)
    assert tree["written2"][1] == tree["copied2"][1] == b"new"
    assert tree["replaced"] == tree["link"] == ("-rw-------", b"new")
    assert tree["replaced2"][1] == tree["target"][1] == b"old"
    home.allow("fs.*")
    home.cli("undo", "last")
    assert tree_of(home.workspace) == first


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's file")
def test_a_file_of_another_user_keeps_its_owner_even_in_a_read_only_folder(lab):
    lab.share_interpreter()
    lab.allow("fs.*")
    lab.write("closed/b", "old").parent.chmod(0o555)
    line = lab.line(*COMMAND, "run", "--files", "agent.py")
    theirs = lab.write("shared", "old")
    theirs.chmod(0o666)
    lab.write("agent.py", "fs.write('shared', 'new'); fs.write('closed/b', 'new')")
    done = subprocess.run(line, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert (theirs.stat().st_uid, theirs.read_text()) == (0, "new")
    assert (lab.workspace / "closed/b").read_text() == "new"


def test_a_file_that_is_a_mount_point_is_written_in_place(home):
    home.write("real", "old and long")
    setup = "touch mounted && mount --bind real mounted"
    source = "def main(): return attempt('fs.write', path='mounted', content='new')['bytes']"
    assert in_private_mounts(home, setup, source) == (3, "")
    assert Path("real").read_text() == "new"


def test_an_append_that_fills_the_disk_adds_nothing(home):
    setup = "mkdir small && mount -t tmpfs -o size=64k none small && echo first > small/log"
    source = """
def main(): return attempt("fs.write", path="small/log", content="x" * 200_000, append=True)"""
    assert in_private_mounts(home, setup, source, "cat small/log") == ("OSError", "first\n")
    assert home.json("writes", "--json")[0]["outcome"] == "failed"


def test_a_write_that_expects_other_content_changes_nothing(home):
    home.write(".env", f"GITHUB_TOKEN={KEY}\n")
    home.write("a", "now")
    source = f"""
import hashlib
def main():
    text = effect("fs.read", {{"path": ".env"}})["text"]
    as_read = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
    attempt("fs.write", path=".env", content=text + "A=1", expect=as_read)
    expected = ["absent", "sha256:{hashlib.sha256(b"earlier").hexdigest()}"]
    return [attempt("fs.write", path="a", content="lost", expect=it) for it in expected]
"""
    assert home.value(ATTEMPT + source, control.approve, files=True) == ["fs.changed"] * 2
    assert Path("a").read_text() == "now" and Path(".env").read_text() == f"GITHUB_TOKEN={KEY}\nA=1"
