"""After any undo, every content that was there before it is on disk, or can be brought back."""

import os
import random
from pathlib import Path

import pytest

from anyruntime.history import looking
from tests.support import control
from tests.support.file_programs import KEY, POLICY, generate, tree_of
from tests.undo.test_history import kept_bytes, shell, whys

COMMANDS = [
    *("rm -rf sub", "mv a private", "cp large sub/copy", "rm large", "echo x >> private"),
    *("cp .env sub/env", "mv .env moved.env", "rm .env", "rm a; mkdir a", "ln -sf tool new"),
    *(
        "tar czf all.tgz sub",
        "chmod 700 sub",
        "mv sub empty",
        "mv large tool",
        "rm -r empty; date > empty",
    ),
]


def contents(home):
    return {
        content for _, content in tree_of(home.workspace).values() if isinstance(content, bytes)
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("ANYCONSOLE_TEST_SEEDS", "7"))))
def test_an_undo_loses_no_content(home, undo, monkeypatch, seed):
    draw, program = random.Random(seed), generate(seed, steps=16, large_bytes=20_000)
    is_whole = seed % 3 == 0
    if not is_whole:
        monkeypatch.setattr(looking, "KEPT_FILE_BYTES", 10_000)
    program.lay_out(home.workspace)
    lines = program.source.splitlines()
    commands = [it for it in COMMANDS if not (is_whole and ".env" in it)]
    for command in draw.sample(commands, 5):
        lines.insert(len(lines) - draw.randrange(12), f"close_kept(); sh.run({command!r})")
    home.write("agent.py", source := "\n".join(lines))
    first = tree_of(home.workspace)
    home.policy(POLICY)
    run = home.run(source, control.approve, shell=True).run_id
    home.policy("")

    files = [name for name, (mode, _) in tree_of(home.workspace).items() if mode[0] == "-"]
    for name in () if is_whole else draw.sample(sorted(files), 2):
        with open(name, "a") as file:
            file.write(f"by hand in {name}\n")
    before, had_key = contents(home), any(KEY.encode() in it for it in contents(home))

    def decide(store, hold):
        (control.approve if is_whole or draw.random() < 0.8 else control.deny)(store, hold)

    undone = undo(run, decide=decide)
    assert undone.status == "ok", undone.error
    on_disk = contents(home)
    assert not is_whole or tree_of(home.workspace) == first, undone.value
    assert any(KEY.encode() in it for it in on_disk) == had_key
    assert all(it in on_disk for it in before if b"by hand" in it)

    def look_and_approve(store, hold):
        on_disk.update(contents(home))
        control.approve(store, hold)

    again = undo(undone.run_id, decide=look_and_approve)
    assert before <= on_disk | contents(home), again.value
    assert KEY.encode() not in home.stored_bytes()


def test_a_large_file_that_was_copied_and_removed_comes_back(home, undo):
    Path("large").write_bytes(content := os.urandom(17 * 2**20))
    source = "import os, shutil; shutil.copy('large', 'copy'); os.remove('large')"
    undo(home.run(source, control.approve, files=True).run_id)
    assert Path("large").read_bytes() == content and not os.path.exists("copy")


def test_after_a_denied_step_the_files_that_may_be_the_only_copy_stay(home, undo):
    shell("echo data > data; echo 1 > edited")
    source = "sh.run('gzip -k data; echo 2 > edited'); sh.run('rm data')"
    run = home.run(source, control.approve, shell=True).run_id
    seq = home.effects("sh.run")[0]["seq"]
    answers = iter([control.deny, control.approve])
    why = whys(undo(run, decide=lambda *asked: next(answers)(*asked)))
    assert "data.gz: it may be the only copy" in why and f"--seq {seq}" in why
    assert shell("cat edited; zcat data.gz") == "1\ndata\n"
    undo(run, [seq])
    assert not os.path.exists("data.gz")


@pytest.mark.long
def test_after_a_step_that_is_left_out_of_a_plan_they_stay_too(home):
    shell("echo data > data")
    home.run("sh.run('gzip -k data'); sh.run('rm data')", control.approve, shell=True)
    home.json("undo", "last", "--dry-run")
    restoring_data = home.effects("fs.restore")[0]["seq"]
    told = home.cli("apply", "last", "--yes", "--skip", restoring_data).stderr
    assert f"because you left out 1 write (#{restoring_data})" in told
    assert shell("zcat data.gz") == "data\n"


def test_a_download_stays_if_what_it_came_from_was_deleted(home, undo, server):
    server.routes["/item"] = "the only copy"
    source = f"""
        fs.write("item", http.get({server.url!r} + "/item").text)
        http.delete({server.url!r} + "/item")
        fs.write("log", "done")
        http.post({server.url!r} + "/item")
    """
    undo(home.run(source, control.approve, files=True).run_id)
    assert sorted(os.listdir()) == ["agent.py", "item"]


def test_a_backup_stays_while_its_original_has_not_come_back(home, undo):
    shell("echo first > a")
    source = "sh.run('cp a a.bak; touch other'); sh.run('echo second > a')"
    run = home.run(source, control.approve, shell=True).run_id
    shell("echo hand >> a")
    undo(run)
    assert sorted(os.listdir()) == ["a", "a.bak", "agent.py"]


@pytest.mark.long
@pytest.mark.parametrize(
    "first", [b"a line of the log\n" * 60_000, bytes(2**20)], ids=["text", "binary"]
)
def test_undoing_many_appends_keeps_the_file_about_once(home, undo, first):
    Path("log").write_bytes(first)
    home.allow("fs.*")
    source = "for number in range(30):\n    open('log', 'a').write(f'{number}\\n')"
    assert undo(home.run(source, files=True).run_id).value["skipped"] == []
    assert Path("log").read_bytes() == first
    assert (
        kept_bytes(home) + sum(it.stat().st_size for it in home.places.blobs.iterdir()) < 2 * 2**20
    )
