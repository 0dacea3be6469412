"""File history around a whole command in the sandbox, run by an ordinary user."""

import os
import re

import pytest

from tests.sandbox.scenes import Running
from tests.support.file_programs import KEY, tree_of
from tests.support.home import eventually
from tests.undo.test_history import AWKWARD, TREE


def test_a_command_is_one_write_that_one_hold_puts_back(lab):
    lab.share_interpreter()
    assert lab.plain("bash", "-ec", TREE).returncode == 0
    lab.write("shut/a", "a")
    lab.write(".env", f"GITHUB_TOKEN={KEY}\n")
    first = tree_of(lab.workspace)
    look = lab.wrap("sh", "-c", "(ls; git status) > /dev/null")
    assert "does not keep: the keys in .env" in look.stderr and lab.json("writes", "--json") == []

    done = lab.wrap("bash", "-c", "\n".join([*AWKWARD, "chmod 0 ren2 shut"]))
    assert done.returncode == 0 and "added   nested/.git" in done.stderr, done.stderr
    [write] = lab.json("writes", "--json")
    assert {"path": "ignored", "change": "removed"} in write["files"]

    parked = lab.json("undo", write["run"], code=3)
    [hold] = lab.pending()
    assert hold.question.facts.action == "fs.restore"
    lab.cli("approve", hold.id)
    value = lab.json("resume", parked["traceRef"])["value"]
    assert tree_of(lab.workspace) == first, value
    assert KEY.encode() not in lab.stored_bytes()


@pytest.mark.long
def test_what_a_killed_command_changed_can_be_put_back(lab):
    lab.share_interpreter()
    lab.write("a", "kept")
    wrap = lab.start("wrap", "--", "sh", "-c", "rm a; touch ready; sleep 60")
    eventually((lab.workspace / "ready").exists)
    wrap.kill()
    wrap.wait()
    parked = lab.json("undo", "last", code=3)
    lab.cli("approve", lab.pending()[0].id)
    lab.cli("resume", parked["traceRef"])
    assert tree_of(lab.workspace) == {"a": ("-rw-r--r--", b"kept")}


def test_a_workspace_past_the_limit_is_refused_with_the_way_out(lab):
    for number in range(17):
        os.truncate(lab.write(f"sparse{number}", ""), 256 * 2**20)
    refused = lab.wrap("touch", "ran")
    assert refused.returncode == 2 and "over 4 GiB" in refused.stderr
    assert "--no-snapshot" in refused.stderr and lab.json("ls", "--json") == []
    assert not (lab.workspace / "ran").exists()
    assert lab.wrap("touch", "ran", options=["--no-snapshot"]).returncode == 0
    assert [write["title"] for write in lab.json("writes", "--json")] == ["Run touch"]


def test_a_folder_that_cannot_be_read_is_named_and_what_it_holds_is_not_taken_for_new(lab):
    lab.write("shut/a", "mine").parent.chmod(0)
    lab.share_interpreter()
    lab.allow("sh.run")
    done = lab.cli("run", "--shell", lab.write("agent.py", "sh.run('chmod 755 shut')"))
    assert done.returncode == 0, done.stderr
    assert "does not keep: shut (unreadable)" in done.stderr
    assert lab.json("writes", "--json")[0]["files"] == [{"path": "shut", "change": "changed"}]


GIT = "git -c user.name=u -c user.email=u@example.com"
# The read comes back only once the run has noted that the write waits.
HELD_PUSH = """
    echo run > both; mkdir new; echo run > new/theirs; echo run > before; {first}
    curl -s -d x https://api.example.com/push > /dev/null & read go
    curl -s https://api.example.com/ > /dev/null; echo waiting; wait; echo run > after
"""


def work_during_a_hold(lab, theirs, mine):
    lab.share_interpreter()
    running = Running(lab, "sh", "-c", HELD_PUSH.format(first=theirs))
    running.holds()
    running.go_on()
    assert running.line() == "waiting"
    assert lab.plain("sh", "-ec", mine).returncode == 0
    running.approve()
    running.end()
    return lab.json("undo", "last", "--dry-run")["traceRef"]


@pytest.mark.long
@pytest.mark.parametrize("keeps_mine", [True, False])
def test_what_changes_while_a_request_is_held_is_a_step_of_its_own(lab, keeps_mine):
    lab.write("notes", "first\n"), lab.write("both", "first\n")
    first = tree_of(lab.workspace)
    mine = "echo mine >> notes; echo mine >> both; echo mine > new/mine"
    plan = work_during_a_hold(lab, "", mine)
    run = lab.json("ls", "--json")[1]["id"]
    diffed = lab.cli("writes", "--run", run, "--diff")
    assert "not the run's: both, new/mine, notes" in diffed.stderr
    receipt = lab.cli("trace", "show", run).stdout
    assert "notes (the change may be yours)" in receipt and "before (the" not in receipt
    assert re.search(
        r"skipped +POST .*/push \(it has no inverse", lab.cli("trace", "show", plan).stdout
    )

    listed = lab.cli("apply", plan).stderr
    assert re.search(r"\(left out\)\n.*may be yours", listed) and "assumed" not in listed
    assert not re.search(r"[#=]-\d", listed + lab.cli("trace", "show", plan).stdout)
    applied = lab.cli("apply", plan, "--yes")
    assert applied.returncode == 0 and "Left out at first" in applied.stderr
    if not keeps_mine:
        parked = lab.json("undo", run, code=3)
        lab.cli("approve", lab.pending()[0].id)
        lab.cli("resume", parked["traceRef"])
    tree = tree_of(lab.workspace)
    if keeps_mine:
        assert tree["notes"][1] == b"first\nmine\n" and tree["both"][1] == b"run\nmine\n"
        assert "new/mine" in tree and not {"before", "after"} & tree.keys()
    else:
        assert tree == first


@pytest.mark.long
def test_a_command_that_changed_files_only_during_a_hold_is_a_write(lab):
    lab.share_interpreter()
    script = HELD_PUSH[HELD_PUSH.index("curl") :].replace("echo waiting", "> made; echo waiting")
    running = Running(lab, "sh", "-c", script.replace("echo run > after", ""))
    running.holds()
    running.go_on()
    assert running.line() == "waiting"
    running.approve()
    running.end()
    assert "made (the change may be yours)" in running.stderr
    write = lab.json("writes", "--json", "--action", "sh.run")[0]
    assert write["files"] == [{"path": "made", "change": "added"}]
    lab.allow("fs.*")
    lab.json("undo", "last", "--seq", str(write["seq"]), code=3)
    assert "Remove made (the change may be yours)" in lab.cli("pending").stdout


@pytest.mark.long
def test_an_archive_stays_while_what_was_removed_during_a_hold_is_not_put_back(lab):
    lab.write("data", "precious")
    first = tree_of(lab.workspace)
    plan = work_during_a_hold(lab, "gzip -k data", "rm data")
    assert lab.cli("apply", plan, "--yes").returncode == 0
    assert lab.plain("zcat", "data.gz").stdout == "precious"
    parked = lab.json("undo", lab.json("ls", "--json")[2]["id"], code=3)
    lab.cli("approve", lab.pending()[0].id)
    lab.cli("resume", parked["traceRef"])
    assert tree_of(lab.workspace) == first


@pytest.mark.long
def test_a_commit_during_a_hold_keeps_the_commits_under_it(lab):
    assert lab.plain("sh", "-ec", f"git init -q; {GIT} commit -qm 1 --allow-empty").returncode == 0
    plan = work_during_a_hold(
        lab, f"git add .; {GIT} commit -qm 2", f"{GIT} commit -qm 3 --allow-empty"
    )
    assert lab.cli("apply", plan, "--yes").returncode == 0
    assert lab.plain("git", "log", "--format=%s").stdout.split() == ["3", "2", "1"]
    assert lab.plain("git", "fsck").returncode == 0 and not (lab.workspace / "after").exists()


def test_what_changes_while_a_key_is_asked_about_is_kept_apart_too(lab):
    script = 'echo run > before; curl -s -H "X-Key: $SHOP_TOKEN" https://api.example.com/; >after'
    running = Running(lab, "sh", "-c", script, env={"SHOP_TOKEN": KEY})
    assert running.holds()[0].question.reason == "secret"
    # The question is stored just before its wait begins, and told just after.
    while "held: " not in running.process.stderr.readline():
        assert running.process.poll() is None
    lab.write("notes", "mine\n")
    running.approve()
    running.end()
    receipt = lab.cli("trace", "show", "last").stdout
    assert re.findall(r"(\w+) \(the change may be yours", receipt) == ["notes"]


def test_taking_back_a_new_ref_is_not_called_removing_the_repository(lab):
    lab.share_interpreter()
    assert lab.plain("sh", "-ec", f"git init -q; {GIT} commit -qm 1 --allow-empty").returncode == 0
    assert lab.wrap("git", "branch", "fix").returncode == 0
    lab.json("undo", "last", code=3)
    card = lab.cli("pending").stdout
    assert "Put back .git" in card and "the branch fix" in card
