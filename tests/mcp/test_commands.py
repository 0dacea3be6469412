"""`anyconsole mcp` as a process, and what the other commands make of its servers and runs."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from anyruntime.client import Client
from anyruntime.config import load_config
from anyruntime.model.errors import UsageError
from anyruntime.store.ledger import open_intents
from tests.mcp.scenes import HELLO, Peer, command_of, table, text_of
from tests.support.home import PATIENCE, eventually


def started(home, *words):
    process = home.start("mcp", "notes", *words, stdin=subprocess.PIPE)
    return process, Peer(
        process.stdin.buffer, os.fdopen(os.dup(process.stdout.fileno()), "rb")
    ).greet()


def test_requests_that_are_piped_in_are_answered_before_it_exits(home, notes):
    home.config("")
    requests = [("initialize", HELLO), ("tools/call", {"name": "save"})]
    lines = (json.dumps({"id": n, "method": m, "params": p}) for n, (m, p) in enumerate(requests))
    policy = home.write("rules.toml", '[[rule]]\naction = "mcp.notes.save"\ndecision = "allow"')
    done = home.cli(
        "mcp", "notes", "--policy", policy, "--", *command_of(notes), input="\n".join(lines)
    )
    assert done.returncode == 0
    assert text_of(json.loads(done.stdout.splitlines()[1])) == "{}"
    assert done.stderr.startswith("write: Save (notes)")

    run = home.find()
    assert (run.program, run.driver, run.status) == ("mcp:notes", "mcp", "ok")
    exported = home.workspace / "run.jsonl"
    assert home.cli("trace", "export", "last", "-o", exported).returncode == 0
    elsewhere = {"ANYCONSOLE_HOME": str(home.workspace / "other")}
    assert home.cli("trace", "import", exported, env=elsewhere).returncode == 0
    assert "no program to run again" in home.cli("replay", "last", env=elsewhere).stderr
    with Client(home.places) as console:
        starts = console.starts
        for again in (starts.resume, starts.replay, lambda run: starts.fork(run, 1)):
            with pytest.raises(UsageError, match="MCP client outside the cage"):
                again(run)
        with pytest.raises(UsageError, match="have no inverse"):
            console.writes.undo(run)


def test_a_hold_is_decided_from_another_terminal_and_a_signal_ends_the_run(home, notes):
    process, client = started(home)
    id = client.start_call("save", text="milk")
    [hold] = eventually(home.pending)
    assert 'text: "milk"' in home.cli("pending").stdout
    assert home.cli("approve", hold.id).returncode == 0
    client.answer(id)
    client.start_call("save")
    eventually(home.pending)
    process.send_signal(signal.SIGINT)
    process.terminate()
    assert process.wait(PATIENCE) == 0
    assert (home.find().status, home.effects()[-1]["error"]["type"]) == ("ok", "withdrawn")


@pytest.mark.long
def test_a_client_that_never_reads_stderr_holds_up_no_call(home, notes):
    home.policy('[[rule]]\naction = "mcp.notes.save"\ndecision = "deny"')
    process, client = started(home)
    for id in [client.start_call("save", text="x" * 300) for _ in range(500)]:
        assert "is denied" in text_of(client.answer(id))
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_a_killed_relay_takes_its_server_and_its_holds_along(home, notes):
    home.allow("mcp.notes.stall")
    marker = home.workspace / "pid"
    process, client = started(
        home, "--", "sh", "-c", 'echo $$ > pid; "$@"; sleep 600', "-", *command_of(notes)
    )
    client.start_call("stall")
    client.start_call("save")
    [hold] = eventually(home.pending)
    process.kill()
    process.wait()
    late = home.cli("approve", hold.id)
    assert (late.returncode, "withdrawn" in late.stderr) == (2, True)
    assert home.find().status == "crashed"
    assert "mcp.notes.stall" in [
        each.action for each in open_intents(home.store, home.find().no).values()
    ]
    state = Path(f"/proc/{marker.read_text().strip()}/stat")
    eventually(lambda: not state.exists() or ") Z " in state.read_text())


@pytest.mark.parametrize(
    ("name", "command", "complaint"),
    [
        ("a.b", ["true"], "letters, digits"),
        ("other", [], "has no command or url"),
        ("notes", ["nil"], "cannot start nil"),
    ],
)
def test_a_relay_that_cannot_start_makes_no_run(home, notes, relay, name, command, complaint):
    with pytest.raises(UsageError, match=complaint):
        relay(name, command)
    with pytest.raises(UsageError, match="no runs yet"):
        home.find()


@pytest.mark.parametrize(
    "text",
    [
        table(command=[]),
        table(command="uvx server"),
        table(command=["a"], url="https://a.example"),
        table(url="a.example/mcp"),
        table(url="http://a.example:99999/mcp"),
        table(url="https://me:sk-1234@a.example"),
        table(command=["a"], env={"KEY": "sk-1234"}),
        table(command=["a"], credential="mcp.key.a"),
        table(hold_timeout=0),
        table('"a.b"', command=["a"]),
    ],
)
def test_a_bad_table_is_refused_without_quoting_a_key(home, text):
    home.config(text)
    with pytest.raises(UsageError, match=r"\$\.mcp") as refusal:
        load_config(home.places)
    assert "sk-1234" not in str(refusal.value)


def test_rules_are_checked_against_the_tools_that_were_listed(home, notes, relay):
    def check(action, when="", decision="deny"):
        home.policy(f'[[rule]]\naction = "{action}"\ndecision = "{decision}"\n{when}')
        with Client(home.places) as console:
            try:
                return " ".join(warning for _, warning in console.policy.check().warnings)
            except UsageError as error:
                return f"refused: {error}"

    text, typo = 'when.text = { eq = "a" }', 'when.txt = { eq = "a" }'
    assert check("mcp.notes.confirms", typo) == ""
    relay().greet().call("look")
    assert [check(action, text) for action in ("mcp.notes.save", "mcp.notes.*", "mcp.*", "*")] == [
        ""
    ] * 4
    assert check("mcp.notes.confirms").endswith("Did you mean mcp.notes.confirm?")
    assert check("mcp.notes").endswith("Did you mean mcp.notes.*?")
    assert check("mcp.call").endswith("Did you mean mcp.*?")
    assert check("mcp.notes.save", typo, "allow").endswith("no flag `txt`. It has shelf, text.")
    assert check("mcp.notes.*", typo) == "no tool that is known has the flag `txt`"
    assert check("mcp.notes.shred").startswith("notes has not listed this tool")
    assert check("mcp.nots.*").endswith("did you mean mcp.notes.*?")


def test_inspect_and_doctor_start_no_server(home, notes, relay):
    relay().greet().call("look")
    heard = notes.received()
    found = home.json("inspect", "--json", "--mcp", "notes", "look", "--arguments", '{"text": "a"}')
    assert (found["action"], found["class"], found["decision"]) == (
        "mcp.notes.look",
        "read",
        "allow",
    )
    assert found["flags"] == {"text": {"value": "a", "set": True}}
    home.config(
        table(command=["nil"], env={"KEY": "mcp.key.notes"})
        + table("far", url="https://far.example", credential="connector.oauth.far")
    )
    with Client(home.places) as console:
        problems = " ".join(console.mcp.problems())
    for fix in ("cannot start nil", "secret set mcp.key.notes", "auth connect far"):
        assert fix in problems
    assert notes.received() == heard
