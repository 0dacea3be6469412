"""What commands change in the workspace is listed, shown as a diff, and put back."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from anyruntime.auth import keys
from anyruntime.config import UserConfig
from anyruntime.environment import Environment
from anyruntime.history import looking, recording, scanning
from anyruntime.model.errors import StoreFault
from anyruntime.model.file_changes import Scope
from anyruntime.store import plans, runs
from anyruntime.store.contents import Contents
from anyruntime.store.journal import Journal
from tests.support import control
from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.file_programs import KEY, tree_of
from tests.support.home import eventually
from tests.support.steps import in_turn

GIT = "git -c user.name=u -c user.email=u@example.com -c init.defaultBranch=main"
TREE = f"""
mkdir -p d/sub again moved keep empty locked; echo l > locked/l; chmod 555 locked
for f in edit gone ren mode one d/sub/x again/old moved/x keep/x tofolder ignored
do echo $f > $f; done
echo c > $'caf\\xe9'; ln one other; ln -s edit link; mkfifo pipe; echo ignored > .gitignore
{GIT} init -q; {GIT} add edit gone d; {GIT} commit -qm one
"""
AWKWARD = [
    "echo x >> edit; rm gone ignored pipe; mv ren ren2; chmod 600 mode; chmod 700 keep",
    "rm -r d again; mkdir again; echo n > again/new; mv moved moved2; ln -sf mode link",
    "git status; mkdir -p keep/__pycache__; echo c > keep/__pycache__/x.pyc",
    "rm tofolder; mkdir tofolder; echo in > tofolder/in; rmdir empty; echo more >> one",
    "rm -r again; ln -s keep again; mv $'caf\\xe9' $'th\\xe9'; echo t >> $'th\\xe9'; false",
    "chmod 755 locked; rm locked/l; echo m > locked/m; chmod 555 locked; "
    "mv mode t; mv edit mode; mv t edit",
    f"{GIT} checkout -qb fix; {GIT} add edit d; {GIT} commit -qm two; {GIT} init -q nested",
]


def shell(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tree(home):
    return {name: entry for name, entry in tree_of(home.workspace).items() if name != "agent.py"}


def run(home, *commands, **settings):
    source = "".join(f"sh.run({command!r})\n" for command in commands)
    result = home.run(source, control.approve, shell=True, **settings)
    assert result.status == "ok", result.error
    return result.run_id


def files_of(home, run_id):
    """For each write, oldest first, its files as {path: change}."""
    writes = sorted(home.json("writes", "--run", run_id, "--json"), key=lambda it: it["seq"])
    return [{it["path"]: it["change"] for it in write["files"]} for write in writes]


def whys(result):
    skipped, undone = result.value["skipped"], result.value["undone"]
    return " ".join([*(it["why"] for it in skipped), *(it.get("note", "") for it in undone)])


def kept_bytes(home):
    with closing(sqlite3.connect(home.places.data / "history.db")) as history:
        return history.execute("SELECT coalesce(sum(length(data)), 0) FROM pieces").fetchone()[0]


def test_awkward_changes_are_put_back_exactly_and_the_undo_can_be_undone(home, undo, client):
    shell(TREE)
    first = tree(home)
    run_id = run(home, *AWKWARD)
    last = tree(home)

    dry = undo(run_id, dry_run=True)
    assert tree(home) == last and len(dry.value["undone"]) == 6, dry.value
    done = home.execute(client.plans.apply(home.find(dry.run_id)), control.approve)
    assert home.person.asked == []
    assert tree(home) == first and os.path.samefile("one", "other")
    assert [it["why"] for it in done.value["skipped"]] == ["it changed no file in the workspace"]

    back = undo(done.run_id)
    assert [hold.question.facts.action for hold in home.person.asked] == ["fs.restore"] * 6
    assert back.value["skipped"] == [] and tree(home) == last
    undo(run_id)
    assert tree(home) == first


def test_each_call_lists_its_files_and_the_diff_is_the_net_change(home):
    shell(
        f"echo 1 > a; printf 'x\\r\\n' > 'b c'; echo g > gone; ln -s a l; {GIT} init -q; git add a"
    )
    shell("cp -a . ../first")
    run_id = run(
        home,
        "git status; ls",
        "echo 2 >> a; mkdir -p new/deep empty; echo n > new/deep/n; echo t > t",
        "rm gone t; printf y >> 'b c'; chmod +x a; ln -sf new l; echo e > $'e\\e[2J'",
    )
    changed = dict.fromkeys(("a", "b c", "l"), "changed")
    assert files_of(home, run_id) == [
        {},
        {"a": "changed", "empty": "added", "new/deep/n": "added", "t": "added"},
        {**changed, "gone": "removed", "t": "removed", "e\x1b[2J": "added"},
    ]
    assert home.effects("sh.run")[1]["meta"]["files"][0] == {"path": "a", "change": "changed"}

    with open("../patch", "w") as patch:
        assert home.start("writes", "--run", run_id, "--diff", stdout=patch).wait() == 0
    assert b"\x1b" not in Path("../patch").read_bytes()
    shell("cd ../first; git apply ../patch; mkdir empty")
    assert (
        shell("diff -r --no-dereference -x .git -x agent.py . ../first; ls -l ../first/a")[3] == "x"
    )
    refused = home.cli("writes", "--diff")
    assert refused.returncode == 2 and "--run" in refused.stderr


def test_the_receipt_leads_with_what_runs_later_then_the_files_and_their_diff(home, server):
    shell(f"{GIT} init -q; echo old > notes")
    source = f"""
        http.post({server.url!r} + "/mail")
        sh.run("ls -la")
        sh.run("echo new > notes; git add notes; echo x > .git/hooks/pre-commit; git init -q sub")
    """
    home.run(source, control.approve, shell=True)
    shown = home.cli("trace", "show", "last").stdout
    receipt = shown[shown.index("can run code later") :]
    order = [
        ".git/hooks/pre-commit",
        "sub/.git",
        "notes",
        "-old",
        "+new",
        "POST",
        "Run echo new",
    ]
    assert [receipt.index(it) for it in order] == sorted(receipt.index(it) for it in order), receipt
    assert "Run ls -la" not in receipt and ".sample" not in receipt and "objects" not in receipt


def test_what_a_person_changes_between_calls_or_since_is_left(home, undo):
    shell("echo 1 | tee a b mine")

    def edit_and_approve(store, hold):
        shell("echo hand >> mine")
        control.approve(store, hold)

    source = "sh.run('echo 2 > a; echo 2 > b'); sh.run('mkdir d; echo 1 > d/x; echo 1 > c')"
    run_id = home.run(source, edit_and_approve, shell=True).run_id
    shell("echo hand > b; echo hand > d/y")
    result = undo(run_id)
    assert shell("cat a b mine; ls d; test ! -e c") == "1\nhand\n1\nhand\nhand\ny\n"
    assert [it["note"] for it in result.value["undone"]] == [
        "d: something else is in the folder",
        "b: it has changed since",
    ]


def test_one_call_is_undone_alone_and_a_deny_rule_reaches_its_files(home, undo):
    run_id = run(home, "touch a", "touch b", "mkdir locked; touch locked/c d")
    seqs = [record["seq"] for record in home.effects("sh.run")]
    undo(run_id, [seqs[0]])
    home.policy('[[rule]]\naction = "fs.write"\ndecision = "deny"\nwhen.path.glob = "locked/*"')
    assert "denie" in whys(undo(run_id, [seqs[2]]))
    assert sorted(tree(home)) == ["b", "d", "locked", "locked/c"]


@pytest.mark.parametrize(
    ("since", "commits"),
    [
        ("touch a; git status", "1"),
        ("git branch mine", "2"),
        ("git branch objects/mine", "2"),
        ("echo loose | git hash-object -w --stdin", "1"),
        (f"{GIT} commit -qm 3 --allow-empty", "3"),
    ],
)
def test_a_commit_is_taken_back_unless_the_repository_has_moved_on(home, undo, since, commits):
    shell(f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm 1")
    run_id = run(home, "echo 2 > a", "git add a", "git status", f"{GIT} commit -qm 2")
    shell(since)
    result = undo(run_id)
    assert shell("cat a; git fsck --no-dangling; git rev-list --count HEAD") == f"1\n{commits}\n"
    assert ("the repository has changed since" in whys(result)) == (commits != "1")


@pytest.mark.parametrize("last", [f"{GIT} commit -qm 3 --allow-empty", "git repack -adq"])
def test_once_a_step_on_a_repository_is_denied_the_earlier_ones_leave_it(home, undo, last):
    shell(f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm 1")
    run_id = run(home, f"echo 2 > a; {GIT} commit -qam 2", last)
    repository = tree_of(home.workspace / ".git")
    result = undo(run_id, decide=in_turn(control.deny, control.approve))
    assert tree_of(home.workspace / ".git") == repository and shell("cat a") == "1\n"
    assert ".git: a later change to the repository was not taken back" in whys(result)


def test_a_second_undo_takes_a_repository_on_from_where_the_first_stopped(home, undo):
    shell(f"{GIT} init -q; {GIT} commit -qm 0 --allow-empty")
    first = tree(home)
    run_id = run(home, *(f"{GIT} commit -qm {number} --allow-empty" for number in "123"))
    stopped = undo(run_id, decide=in_turn(control.approve, control.approve, control.deny))
    assert whys(undo(run_id)).count(f"{stopped.run_id} has undone it already") == 2
    assert tree(home) == first


def test_a_repository_goes_on_back_from_the_middle_of_a_step(home, undo):
    shell(f"{GIT} init -q; {GIT} commit -qm 0 --allow-empty")
    first = tree(home)
    run_id = run(home, f"{GIT} commit -qm 1 --allow-empty", f"{GIT} commit -qm 2 --allow-empty")
    undo(run_id, decide=in_turn(control.approve, control.deny))
    # As an undo leaves it that is killed after its first file.
    Path(".git/COMMIT_EDITMSG").write_text("0\n")
    undo(run_id)
    assert tree(home) == first


@pytest.mark.parametrize("since", ["git prune", "git repack -adq"])
def test_a_ref_does_not_come_back_once_its_objects_are_gone(home, undo, since):
    shell(f"echo 1 > a; {GIT} init -q; git add a; {GIT} commit -qm 1; echo 2 > a; {GIT} stash -q")
    shell("true" if since == "git prune" else "git repack -adq")
    run_id = run(home, "git stash drop")
    shell(since)
    assert "the repository has changed since" in whys(undo(run_id))
    shell("git fsck")


@pytest.mark.parametrize("since", ["true", "git push -q backup main:mine"])
def test_a_bare_repository_goes_back_whole_or_not_at_all(home, undo, since):
    shell(f"{GIT} init -q; {GIT} commit -qm 1 --allow-empty; {GIT} init -q --bare backup")
    run_id = run(home, "git push backup main")
    shell(since)
    undo(run_id)
    branches = shell("cd backup; git fsck >&2; git branch --format='%(refname:short)'").split()
    assert branches == ([] if since == "true" else ["main", "mine"])


@pytest.mark.parametrize("ends", [("os._exit(0)", "c.close()"), ("c.close()", "os._exit(0)")])
def test_a_database_and_its_log_are_never_left_from_different_times(home, undo, ends):
    def python(sql, end):
        script = f"import os, sqlite3; c = sqlite3.connect('db'); c.executescript('{sql}'); {end}"
        return f'{sys.executable} -c "{script}"'

    def adding(table, end):
        return python(f"create table {table} as select zeroblob(9000)", end)

    shell(python("pragma journal_mode = wal", "c.close()"))
    shell(adding("first", ends[0]))
    run_id = run(home, adding("runs", "c.close()"))
    shell(adding("mine", ends[1]))
    assert "changed since" in whys(undo(run_id))
    with closing(sqlite3.connect("db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select count(*) from first, runs, mine").fetchall() == [(1,)]


def test_a_step_that_is_left_out_takes_along_those_that_need_it(home, undo):
    shell(f"{GIT} init -q; {GIT} commit -qm 1 --allow-empty")
    run_id = run(home, "echo 1 > a", "echo b > b", "git branch fix", "echo 2 > a; git tag v1")
    plan = undo(run_id, dry_run=True).run_id
    tag, branch, _, first = plans.terms(home.store, home.find(plan).no)
    applied = home.cli("apply", plan, "--yes", "--skip", str(tag))
    assert applied.returncode == 0 and f"2 writes (#{branch}, #{first})" in applied.stderr
    assert shell("cat a; git branch --list fix; test ! -e b") == "2\n  fix\n"


def test_a_repository_that_came_or_went_is_one_line_of_the_receipt_and_of_the_card(home, undo):
    shell(f"{GIT} init -q --template= old")
    run_id = run(home, f"rm -rf old/.git; {GIT} init -q --template= new")
    receipt = home.cli("trace", "show", run_id).stdout.partition("\nfiles")[2].split("\nchanged")[0]
    undo(run_id)
    card = home.person.asked[0].question.facts.diff
    line = re.compile(r"(\w+) +(\w+)/.git(?!/)")
    assert line.findall(receipt) == [("added", "new"), ("removed", "old")]
    assert line.findall(card) == [("back", "old"), ("remove", "new")]


def test_what_is_not_kept_is_named_first_and_never_removed(home, undo, monkeypatch):
    assert recording.KEPT_FILE_BYTES == 256 * 2**20
    monkeypatch.setattr(looking, "KEPT_FILE_BYTES", 1000)
    shell("mkdir -p node_modules/m env; touch env/pyvenv.cfg; head -c 2000 /dev/zero > big")
    home.write(".env", f"GITHUB_TOKEN={KEY}\n")
    home.write("id", f"-----BEGIN PRIVATE KEY-----\n{'MIIE' * 16}\n-----END PRIVATE KEY-----\n")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    run_id = run(home, "mv big big2; mv id id2; mv env env2", "cp big2 copy; cp id2 id3; rm socket")
    assert home.person.notices == [
        "Undo cannot bring back what the history does not keep: "
        "the keys in .env; the private key in id; big (over 256 MiB); "
        "env, node_modules (tools rebuild that)."
    ]
    why = whys(undo(run_id))
    assert "copy: it is too large" in why and "id3: it holds a key" in why and "socket: a" in why
    assert sorted(os.listdir()) == [
        ".env",
        "agent.py",
        "big",
        "copy",
        "env",
        "id",
        "id3",
        "node_modules",
    ]
    assert b"MIIE" not in home.stored_bytes()


def test_no_key_is_kept_and_each_comes_back_from_wherever_it_still_is(home, undo):
    unbound = "sk_live_51Hcanary0123456789abcdefXYZ"
    home.write(".env", f"GITHUB_TOKEN={KEY}\nSTRIPE_SECRET_KEY={unbound}\nA=1\n")
    home.write("a/note", f"the token is {KEY}, or {unbound}\n")
    first = tree(home)
    run_id = run(
        home, "sed -i s/A=1/A=2/ .env; rm -r a", "cp .env saved; rm .env", "cp saved .env.b"
    )
    diff = home.cli("writes", "--run", run_id, "--diff").stdout
    assert "+A=2" in diff and KEY not in diff and unbound not in diff
    undo(run_id)
    assert {name: tree(home)[name] for name in first} == first
    assert all(key.encode() not in home.stored_bytes() for key in (KEY, unbound))


def test_a_key_that_was_added_stays_and_so_does_an_archive_of_one_that_is_gone(home, undo):
    home.write(".env", "A=1\n")
    home.write("app/.env", f"GITHUB_TOKEN={KEY}\n")
    Path("../key").write_text(f"GITHUB_TOKEN={KEY[::-1]}\n")
    run_id = run(home, "cat ../key >> .env; echo n > n; tar czf b.tgz app", "rm app/.env")
    why = whys(undo(run_id))
    assert (
        KEY[::-1] in Path(".env").read_text()
        and os.path.exists("b.tgz")
        and not os.path.exists("n")
    )
    assert "keys are never kept" in why and "b.tgz: it may be the only copy" in why


def test_a_second_run_copies_nothing_again_and_a_prune_frees_it_all(home, client, undo):
    Path("data").write_bytes(os.urandom(500_000))
    first = run(home, "rm data", "head -c 300000 /dev/urandom > other")
    kept = kept_bytes(home)
    run(home, "true")
    assert kept_bytes(home) - kept < 5000

    client.runs.prune([home.find()])
    assert undo(first).value["skipped"] == [] and os.path.getsize("data") == 500_000
    _, freed = client.runs.prune(client.runs.prunable(older_than=None, keep=0))
    assert kept_bytes(home) == 0 and freed > 800_000


def test_a_prune_beside_a_live_run_frees_all_but_what_that_run_relies_on(home, client, undo):
    shared = os.urandom(1000)
    Path("data").write_bytes(os.urandom(500_000))
    Path("same").write_bytes(shared)
    shell("echo 1 > inherited")
    run(home, "rm data same")
    freed = []

    def prune_and_approve(store, hold):
        freed.append(client.runs.prune(client.runs.prunable(older_than=None, keep=0))[1])
        control.approve(store, hold)

    Path("../same").write_bytes(shared)
    source = "sh.run('cp ../same .'); sh.run('rm same inherited')"
    result = home.run(source, prune_and_approve, shell=True)
    assert kept_bytes(home) < 20_000 and freed[0] > 400_000
    undo(result.run_id, [home.effects("sh.run")[1]["seq"]])
    assert Path("same").read_bytes() == shared and Path("inherited").read_text() == "1\n"


@pytest.mark.parametrize("is_there_at_first", [True, False])
def test_a_prune_at_any_commit_of_a_live_run_takes_nothing_that_it_needs(
    home, client, undo, monkeypatch, is_there_at_first
):
    shell("mkdir d; echo 1 > d/old; head -c 100000 /dev/urandom | tee large > ../large")
    run(home, "true" if is_there_at_first else "rm large")
    shell("test -e large || cp ../large .; head -c 100000 /dev/urandom > new")
    first, execute = tree(home), Contents._execute

    def prune_after_a_commit(self, sql, *values):
        cursor = execute(self, sql, *values)
        if sql == "COMMIT" and self._run_no:
            client.runs.prune(client.runs.prunable(older_than=None, keep=0))
        return cursor

    with monkeypatch.context() as patched:
        patched.setattr(Contents, "_execute", prune_after_a_commit)
        patched.setattr("anyruntime.store.contents._COMMIT_BYTES", 40_000)
        run_id = run(home, "echo 2 >> new; rm -r d", "rm large new")
    assert undo(run_id).value["skipped"] == [] and tree(home) == first


def test_past_the_limit_or_with_no_snapshot_the_run_goes_on_without_history(
    home, undo, monkeypatch
):
    shell("touch a b c")
    unwatched = run(home, "rm a", no_snapshot=True)
    assert home.person.notices == [] and not (home.places.data / "history.db").exists()
    monkeypatch.setattr(scanning, "WORKSPACE_ENTRIES", 2)
    past = run(home, "rm b")
    assert "over 2 files" in home.person.notices[0] and "goes on" in home.person.notices[0]
    assert home.person.asked[0].question.facts.undo is None
    assert [undo(each).value["undone"] for each in (unwatched, past)] == [[], []]


def test_changes_within_one_tick_of_the_clock_are_found(home, monkeypatch):
    monkeypatch.setattr(scanning, "_stamp_of", lambda status: (status.st_size, status.st_ino))
    monkeypatch.setattr(scanning.time, "time_ns", lambda: 0)
    run_id = run(home, "echo 1 > a", "echo 2 > a; touch -d 2001-01-01 a")
    assert files_of(home, run_id) == [{"a": "added"}, {"a": "changed"}]


def test_a_mark_does_not_take_a_folder_out_of_the_history(home, undo):
    shell("mkdir src env; echo 1 | tee src/a env/pyvenv.cfg env/lib")
    undo(run(home, "touch src/CACHEDIR.TAG; rm env/pyvenv.cfg", "rm src/a"))
    assert sorted(tree(home)) == ["env", "env/lib", "src", "src/a"]


def test_a_background_command_answers_for_changes_until_it_ends(home, undo):
    source = """
        line = "until [ -e go ]; do sleep .02; done; echo 1 > late; echo more >> go"
        job = effect("sh.spawn", {"cmd": line})["handle"]
        fs.write("go", "")
        while effect("sh.poll", {"handle": job, "wait_s": 9})["running"]:
            pass
        sh.run("true")
    """

    def edit_and_approve(store, hold):
        if hold.question.effect == "sh.run":
            home.write("mine", "by hand")
        control.approve(store, hold)

    result = home.run(source, edit_and_approve, shell=True)
    assert result.status == "ok", result.error
    assert files_of(home, result.run_id) == [{"late": "added"}, {"go": "added"}, {}]
    undo(result.run_id)
    assert list(tree(home)) == ["mine"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_command_that_was_cut_off_is_undone_and_after_a_kill_only_by_a_person(home, undo, number):
    shell("echo 1 | tee a b")
    first = tree(home)
    home.allow("sh.run", "fs.*")
    home.write("cut.sh", "rm b; touch ready; sleep 60")
    home.write("agent.py", "sh.run('rm a'); sh.run('bash cut.sh')")
    process = home.start("run", "--shell", "agent.py")
    eventually(lambda: os.path.exists("ready"))
    process.send_signal(number)
    process.wait()
    run_id = home.find().id
    assert "b/ready" in home.cli("writes", "--run", run_id, "--diff").stdout
    undo(run_id)
    os.remove("cut.sh")
    assert tree(home) == first
    warnings = [hold.question.facts.warnings[0] for hold in home.person.asked]
    assert ["may be yours" in it for it in warnings] == [True] * (number == signal.SIGKILL)


def test_a_full_disk_stops_a_command_but_never_loses_the_list_of_its_changes(
    home, undo, monkeypatch
):
    shell("echo 1 > a")
    put_pieces = Contents.put_pieces

    def until_full(self, stream):
        if os.path.exists("filler"):
            raise StoreFault("the disk is full")
        return put_pieces(self, stream)

    with monkeypatch.context() as patched:
        patched.setattr(Contents, "put_pieces", until_full)
        source = "sh.run('rm a; echo 2 > filler'); sh.run('touch second')"
        result = home.run(source, control.approve, shell=True)
    assert "disk is full" in result.error["message"] and not os.path.exists("second")
    undo(result.run_id)
    assert list(tree(home)) == ["a"]


def test_a_wrapped_agents_overlapping_tools_are_listed_and_undone(home, undo):
    shell("echo 1 | tee a b")
    first = tree(home)
    home.allow("sh.run", "fs.*")
    agent = StandIn(home)

    def begin(tool, id, **input):
        assert answer_of(agent.ask(tool, input, tool_use_id=id))["permissionDecision"] == "allow"
        event = {"tool_name": tool, "tool_input": input, "tool_use_id": id, "tool_response": {}}
        return lambda: agent.send("PostToolUse", **event)

    end_make = begin("Bash", "1", command="make")
    shell("echo 2 > a; mkdir d; echo 2 > d/made; rm b")
    end_write = begin("Write", "2", file_path="d/made", content="3\n")
    end_edit = begin("Write", "3", file_path="a", content="3\n")
    shell("echo 3 > d/made")
    end_write()
    end_make()
    shell("echo 3 > a")
    end_edit()
    home.write("mine", "between calls")
    begin("Bash", "4", command="ls")()
    begin("Bash", "5", command="touch unreported")
    shell("touch unreported")
    agent.end()

    run_id = home.find().id
    listed = files_of(home, run_id)
    assert listed == [
        {"d/made": "added"},
        {"b": "removed"},
        {"a": "changed"},
        {},
        {"unreported": "added"},
    ]
    undo(run_id)
    os.remove("mine")
    assert tree(home) == first


def test_a_command_that_begins_during_anothers_wait_is_not_given_a_persons_edit(home):
    run_no = home.find(home.run("pass").run_id).no
    options = runs.options_of(home.store, home.find())
    environment = Environment(home.places, UserConfig(), options)
    history = recording.FileHistory(environment, Journal(home.store, run_no))

    def end(position):
        return [file.path for file in history.after(position, only_reads=False)[0]]

    with closing(history):
        history.start(print, SimpleNamespace(check=lambda: None))
        history.before("push", Scope(is_workspace=True))
        with history.waiting_for_person():
            shell("echo mine > notes")
            for position in ("1", "2"):
                history.before(position, Scope(is_workspace=True))
                shell(f"echo {position} > built")
                assert end(position) == ["built"]
            with history.waiting_for_person():
                shell("echo mine > more")
            shell("echo mine > last")
        shell("echo run > after")
        assert end("push") == ["after"]


def test_what_changes_after_an_agent_starts_a_background_command_needs_a_person(home, undo):
    shell("echo 1 > a")
    home.allow("sh.run", "fs.*")
    agent = StandIn(home)
    hook = agent.ask("Bash", {"command": "make watch", "run_in_background": True})
    assert answer_of(hook)["permissionDecision"] == "allow"
    agent.send("PostToolUse", **hook.use, tool_response={})
    shell("rm a")
    agent.end()
    undo(home.find().id)
    assert "may be yours" in home.person.asked[0].question.facts.warnings[0]
    assert list(tree(home)) == ["a"]


def test_a_workspace_that_was_removed_whole_comes_back_once_its_folder_has(home, undo):
    shell("mkdir d; echo 1 > d/a")
    first = tree(home)
    run_id = run(home, 'rm -r "$PWD"')
    home.workspace.mkdir()
    os.chdir(home.workspace)
    undo(run_id)
    assert tree(home) == first


def test_a_key_from_the_keyring_is_not_kept_and_comes_back(home, undo, memory_keyring):
    keys.set_secret(home.store, UserConfig(), "local.key.x", KEY)
    home.write("note", f"it is {KEY}")
    undo(run(home, "rm note"))
    assert Path("note").read_text() == f"it is {KEY}" and KEY.encode() not in home.stored_bytes()


def test_a_file_stays_if_its_key_is_no_longer_known(home, undo, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", KEY)
    Path("../source").write_text(f"it is {KEY}")
    run_id = run(home, "mv ../source note")
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "note: it holds a key" in whys(undo(run_id)) and KEY in Path("note").read_text()


@pytest.mark.parametrize("start", [b"", b"\0"], ids=["text", "binary"])
@pytest.mark.parametrize("is_known", [True, False], ids=["in the environment", "only there"])
def test_an_append_to_a_file_with_a_key_is_undone_and_the_key_stays(
    home, undo, monkeypatch, start, is_known
):
    if is_known:
        monkeypatch.setenv("GITHUB_TOKEN", KEY)
    Path("state").write_bytes(first := start + f"\nGITHUB_TOKEN={KEY}\n".encode())
    home.allow("fs.*")
    run_id = home.run("for line in 'ab': open('state', 'a').write(line)", files=True).run_id
    undone = undo(run_id)
    assert (whys(undone).strip(), Path("state").read_bytes()) == ("", first)
    assert (whys(undo(undone.run_id)).strip(), Path("state").read_bytes()) == ("", first + b"ab")
    assert KEY.encode() not in home.stored_bytes()


@pytest.mark.parametrize("is_elsewhere", [True, False])
def test_an_appended_key_goes_only_if_it_stays_elsewhere_and_then_comes_back(
    home, undo, is_elsewhere
):
    home.write(".env", line := f"GITHUB_TOKEN={KEY}\n")
    home.write("log", "first\n")
    home.allow("fs.*")
    run_id = home.run("open('log', 'a').write(open('.env').read())", files=True).run_id
    if not is_elsewhere:
        os.remove(".env")
    undone = undo(run_id)
    if is_elsewhere:
        assert Path("log").read_text() == "first\n"
        undo(undone.run_id)
    else:
        assert "log: it holds a key" in whys(undone)
    assert Path("log").read_text() == f"first\n{line}" and KEY.encode() not in home.stored_bytes()
