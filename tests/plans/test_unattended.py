"""Runs that nobody watches: starting them once, deciding later, and seeing what is left."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from anyconsole.views.receipt import receipt
from anyruntime.auth import grants
from anyruntime.client import Client
from anyruntime.model.errors import AlreadyWaiting
from tests.support.home import eventually
from tests.support.keyrings import Locked, use_keyring  # noqa: F401
from tests.support.server import DROP, Reply
from tests.support.steps import approve, deny, paths, program

MANUAL = (Path(__file__).parents[2] / "docs/reference/unattended.md").read_text()


def posts(server, *names, text="hi"):
    body = "return [attempt(lambda: http.post(U + n, json=TEXT).status) for n in NAMES]"
    return program(body, U=server.url, NAMES=names, TEXT=text)


def notes(home):
    with Client() as client:
        return [hold.as_json()["note"] for hold in client.holds.pending()]


@pytest.mark.long
def test_deciding_with_resume_goes_on_to_the_next_hold_or_the_end(home, server):
    run = home.run(posts(server, "/a", "/b")).run_id
    assert home.json("approve", home.pending()[0].id, "--resume", code=3)["traceRef"] == run
    result = home.json("deny", home.pending()[0].id, "--resume")
    assert (result["value"], paths(server.writes)) == ([200, "approval_denied"], ["/a"])

    waiting = home.start("run", "agent.py", "--on-ask", "wait")
    done = home.cli("approve", eventually(home.pending)[0].id, "--resume")
    assert (done.returncode, done.stdout) == (0, "") and "goes on by itself" in done.stderr
    assert waiting.poll() is None


def test_an_approved_write_is_in_sight_until_it_is_sent(home, server):
    def lines():
        with Client() as client:
            return [line.text for line in receipt(client.traces.find("last"))]

    run = home.run(posts(server, "/a")).run_id
    [hold] = home.pending()
    approve(home.store, hold)
    assert lines()[-1] == f"approved POST {server.host}/a → not yet sent · {hold.id}"
    shown = home.cli("pending").stdout
    assert hold.id in shown and "not yet sent" in shown and f"anyconsole resume {run}" in shown
    done = home.cli("pending", "--json")
    assert json.loads(done.stdout) == [] and "1 approved call" in done.stderr
    assert [each["id"] for each in home.json("pending", "--approved", "--json")] == [hold.id]
    home.resume()
    assert not any("not yet sent" in line for line in lines())

    home.run(posts(server, "/a", "/b", "/c"), dry_run=True)
    with Client() as client:
        home.execute(client.plans.apply(home.find(), max_mutations=1))
    assert lines()[-1] == f"approved POST {server.host}/c → not yet sent · #6 of the plan"


def test_a_card_names_the_runs_that_sent_or_hold_the_same_write(home, server):
    server.routes["/a"] = Reply("no", 400)
    home.run(posts(server, "/a"), approve)
    home.run(posts(server, "/a"), deny)
    home.run(posts(server, "/a"), dry_run=True)
    home.run(posts(server, "/a", text="other"))
    first = home.run(posts(server, "/a")).run_id
    assert notes(home) == ["", ""]
    second = home.run(posts(server, "/a")).run_id
    assert notes(home)[1:] == [f"{run} holds this same write." for run in (second, first)]
    server.routes["/a"] = DROP
    home.resume(first, approve)
    assert notes(home)[1].startswith(f"{first} may have sent this same write at #4")
    del server.routes["/a"]
    home.allow("http.post")
    third = home.run(posts(server, "/a"))
    assert third.value == [200], "a note alone never asks"
    assert notes(home)[1].startswith(f"{third.run_id} sent this same write at #4")

    statements = []
    with Client() as client:
        [*_, hold] = client.holds.pending()
        connection = client._connection.store.connection
        connection.set_trace_callback(statements.append)
        client.holds.afresh(hold)
        connection.set_trace_callback(None)
        steps = [
            row[3] for sql in statements for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}")
        ]
    reads = [step for step in steps if re.match(r"(SEARCH|SCAN) (?!\(subquery)", step)]
    assert reads and all(step.startswith("SEARCH") for step in reads), steps


def test_a_fork_is_told_when_its_parent_wrote_something_else_there(home, server):
    parent = home.run(posts(server, "/a"), approve).run_id
    other = str(home.write("other.py", posts(server, "/a", "/b", text="other")))
    home.fork(4, parent, other, approve)
    assert [hold.note for hold in home.person.asked] == [
        f"{parent} wrote to the same target at #4, with other content.",
        "",
    ]
    home.allow("http.post")
    assert home.fork(4, parent, other).status == "ok"


def test_of_many_starts_at_once_one_runs(home, server, monkeypatch):
    agent = home.write("agent.py", posts(server, "/a"))
    (home.workspace / "link.py").symlink_to(agent)
    names = (agent, "agent.py", "link.py")
    started = [home.start("run", name, "--unless-waiting") for name in names]
    results = [json.loads(process.communicate()[0]) for process in started]
    assert [process.returncode for process in started] == [3] * 3
    assert {result["traceRef"] for result in results} == {home.pending()[0].run}
    assert sorted(r["error"]["type"] for r in results) == ["AlreadyWaiting"] * 2 + ["Parked"]

    def start(name):
        with Client() as client:
            return home.execute(client.starts.fresh(str(name), unless_waiting=True)).status

    with pytest.raises(AlreadyWaiting):
        start(agent)
    assert start(home.write("elsewhere/agent.py", "1")) == "ok"
    monkeypatch.chdir("elsewhere")
    assert start(agent) == "parked"
    # Nobody holds the lock of a run that has crashed.
    home.store.execute("UPDATE runs SET status = 'running'")
    assert start(agent) == "parked"


def test_an_approval_outlasts_a_locked_keyring_that_has_its_grant(home, server, use_keyring):  # noqa: F811
    urls = "".join(f'{name}_url = "{server.url}/{name}"\n' for name in ("authorize", "token"))
    home.config(f'[oauth.acme]\n{urls}client_id = "c"\nhosts = ["{server.host}"]')
    key = {"ref": "connector.oauth.acme", "header": "Authorization", "prefix": "Bearer "}
    home.run(program("http.post(U, credential=KEY)", U=server.url, KEY=key))
    approve(home.store, home.pending()[0])
    home.store.remember(grants._GRANT + key["ref"], "as connecting leaves it")
    use_keyring(Locked())
    result = home.resume()
    assert (result.status, result.error["type"]) == ("parked", "keyring_unavailable")
    with Client() as client:
        assert len(client.holds.approved()) == 1 and not server.hits


@pytest.fixture
def machine(home, server, tmp_path):
    """The user's home that the manual describes, and all the environment that a scheduler gives."""
    user = tmp_path / "user"
    for folder in ("agents", ".local/bin", ".config/anyconsole"):
        (user / folder).mkdir(parents=True)
    (user / ".local/bin/anyconsole").symlink_to(Path(sys.executable).with_name("anyconsole"))
    (user / ".config/anyconsole/keys.env").write_text("GITHUB_TOKEN=token-of-the-night\n")
    body = 'key = {"ref": R, "header": "X-Key"}\nhttp.get(U, credential=key)\n'
    body += 'http.post(U + "/a", credential=key)'
    (user / "agents/triage.py").write_text(program(body, U=server.url, R="connector.key.github"))
    home.config(f'[credentials."connector.key.github"]\nhosts = ["{server.host}"]')
    return {
        **{name: os.environ[name] for name in ("ANYCONSOLE_HOME", "ANYCONSOLE_CACHE")},
        "HOME": str(user),
        "PATH": "/usr/bin:/bin",
        "no_proxy": "127.0.0.1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "PYTHON_KEYRING_BACKEND": "tests.support.keyrings.Locked",
    }


def block(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[0]


@pytest.mark.long
def test_the_cron_and_systemd_recipes_work_while_the_keyring_is_locked(home, server, machine):
    def scheduled(words, env=machine, cwd=machine["HOME"]):
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(words, env=env, cwd=cwd, timeout=120, **quiet)

    cron = ["/bin/sh", "-c", block("crontab").strip().split(maxsplit=5)[5]]
    assert "%" not in cron[2] and scheduled(cron).returncode == 3
    assert server.hits[0].headers["X-Key"] == "token-of-the-night"

    unit = dict(re.findall(r"^(\w+)=(.*)", block("ini").replace("%h", machine["HOME"]), re.M))
    keys = dict([Path(unit["EnvironmentFile"]).read_text().strip().split("=")])
    words, folder = shlex.split(unit["ExecStart"]), unit["WorkingDirectory"]
    again = scheduled(words, machine | keys, folder)
    assert "AlreadyWaiting" in again.stdout and str(again.returncode) in unit["SuccessExitStatus"]

    resume = [words[0], "approve", home.pending()[0].id, "--resume"]
    locked = scheduled(resume)
    assert (locked.returncode, server.writes) == (3, []) and "locked" in locked.stderr
    assert scheduled([words[0], "resume", "last"], machine | keys).returncode == 0
    assert paths(server.writes) == ["/a"]

    keyless = scheduled(words, cwd=folder)
    assert (
        keyless.returncode == 1 and "locked" in keyless.stderr and "GITHUB_TOKEN" in keyless.stderr
    )
