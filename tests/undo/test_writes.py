"""The account of every real write."""

import csv
import io
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from anyruntime.posix.system import login_name
from tests.support import control
from tests.support.home import eventually
from tests.support.server import Reply


def test_only_real_writes_are_listed_with_who_decided(home, server, client):
    home.allow("http.put")
    source = f"""
        http.put("{server.url}/a")
        http.post("{server.url}/b")
        try:
            http.delete("{server.url}/c")
        except EffectError:
            pass
    """

    def decide(store, hold):
        (control.deny if hold.question.effect == "http.delete" else control.approve)(store, hold)

    began = time.time()
    run = home.run(source, decide).run_id
    seqs = [record["seq"] for record in home.effects("http.")]
    home.replay(run)
    home.run(source, dry_run=True)
    home.run(source, mock=run)
    export = home.write("run.jsonl", "".join(client.history.export(home.find(run))))
    export.write_text(export.read_text().replace(run, "run_000000000000"))
    client.history.import_file(export)
    fork = home.fork(seqs[1], run).run_id

    waiting, *recorded = home.json("writes", "--json")
    assert (waiting["run"], waiting["seq"], waiting["outcome"]) == (fork, None, "pending")
    fields = ("run", "seq", "title", "outcome", "by", "via", "who")
    assert [tuple(write[name] for name in fields) for write in recorded] == [
        (run, seqs[2], f"DELETE {server.host}/c", "refused", "user", "cli", login_name()),
        (run, seqs[1], f"POST {server.host}/b", "changed", "user", "cli", login_name()),
        (run, seqs[0], f"PUT {server.host}/a", "changed", "rule", None, None),
    ]
    assert began < recorded[-1]["at"] < waiting["at"] < time.time()
    control.approve(home.store, home.pending()[0])
    listing = client.writes.listing()
    every = list(listing)
    assert (every[0].outcome, every[0].approval.via) == ("approved", "cli")
    assert listing.after(every[0], 2) == every[1:3] and listing.before(every[2], 5) == every[:2]
    assert [listing.current(write) for write in every] == every
    assert list(client.writes.listing(action="*.p[!u]*")) == [every[0], every[2]]
    assert list(client.writes.listing(run=home.find(run))) == every[1:]
    assert list(client.writes.listing(since=every[0].at)) == every[:1]


def test_a_write_that_failed_says_why(home, server, client):
    server.routes["/gone"] = Reply(status=404)
    server.routes["/moved"] = Reply(status=308, headers={"Location": "/new"})
    home.run(f'for path in ("gone", "moved"): http.put("{server.url}/" + path)', control.approve)
    found = [(write.outcome, write.complaint) for write in client.writes.listing()]
    assert found == [("changed", None), ("failed", "308 redirected"), ("failed", "404")]


def test_a_write_that_was_cut_off_is_listed_as_unknown(home, server, client):
    home.allow("http.post")
    server.routes["/slow"] = server.stall
    process = home.start("run", home.write("agent.py", f"http.post('{server.url}/slow')"))
    eventually(lambda: server.writes)
    process.kill()
    process.wait()
    assert [(it.outcome, it.seq, it.title) for it in client.writes.listing()] == [
        ("unknown", None, f"POST {server.host}/slow")
    ]


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(home):
    home.allow("fs.*")
    home.run("fs.write('a;=1+1,\"b\\x1b[2J', '')", files=True)
    home.store.execute("UPDATE ledger SET action = '=cmd|x'")
    [row] = csv.DictReader(io.StringIO(home.cli("writes", "--csv").stdout))
    assert row["action"] == "'=cmd|x" and row["title"].startswith("Write a;'=1+1,\"b")
    table = home.cli("writes").stdout
    assert "Write a;" in table and "\x1b" not in table + row["title"]
    assert home.cli("writes", "--csv", "--json").returncode == 2


def test_the_writes_of_the_first_release_are_listed(home, client):
    dump = Path(__file__).parents[1] / "trace/releases/0.1.0/store.sql"
    with closing(sqlite3.connect(home.places.store)) as connection:
        connection.executescript(dump.read_text(encoding="utf-8"))
    assert sorted((it.title, it.outcome) for it in client.writes.listing(action="config.*")) == [
        ("Set first", "changed"),
        ("Set first", "changed"),
        ("Set second", "changed"),
        ("Set second", "pending"),
    ]


def test_a_patch_names_a_file_by_its_own_bytes(home, tmp_path):
    command = r"mkdir d; cd d; echo 1 > $'caf\xe9'; echo 2 > café; echo 3 > 'caf\xe9.'"
    names = {b"caf\xe9", "café".encode(), rb"caf\xe9."}
    run_id = home.run(f"sh.run({command!r})", control.approve, shell=True).run_id
    patch = home.cli("writes", "--run", run_id, "--diff").stdout
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert set(os.listdir(bytes(tmp_path / "d"))) == names
