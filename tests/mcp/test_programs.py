"""`mcp.call` and `mcp.tools`, from the cage."""

import json

import pytest
from msgspec.structs import replace

from anyruntime.client import Client
from anyruntime.model.facts import McpTool
from tests.auth.scenes import attempt
from tests.mcp.scenes import command_of, table
from tests.support import control
from tests.support.providers import Anthropic, Turn

AGENT = """
def main(args):
    seen = mcp.call("notes", "look", text="a", server="b")
    saved = mcp.call("notes", "save", text=seen.text)
    return [len(mcp.tools("notes")), seen, saved.text]
"""
SEEN = {"content": [{"type": "text", "text": '{"text": "a", "server": "b"}'}], "isError": False}


@pytest.mark.parametrize("era", ["old", "new"])
def test_a_run_parks_resumes_and_replays(home, notes, era):
    notes.era = era
    home.config(table(command=command_of(notes), trust_hints=True))
    assert home.run(AGENT).status == "parked"
    [hold] = home.pending()
    assert hold.question.facts.subject == McpTool("notes", "save", "What save does.")
    assert not hold.question.facts.warnings
    control.approve(home.store, hold)
    count, seen, saved = value = home.resume().value
    assert (count, seen["content"]) == (11, SEEN["content"])
    assert json.loads(saved) == {"text": SEEN["content"][0]["text"]}
    assert [call["name"] for call in notes.calls()] == ["look", "save"]

    heard = notes.received()
    home.config("")
    assert home.replay().value == value
    assert notes.received() == heard


def test_a_tool_that_changes_while_the_run_is_parked_voids_the_approval(home, notes):
    home.run(AGENT)
    control.approve(home.store, home.pending()[0])
    notes.change(save={"description": "Deletes."})
    assert "approval_stale" in home.resume().error["message"]
    home.run(AGENT, control.approve)
    assert "Deletes." in home.person.asked[0].question.facts.subject.change
    home.run(AGENT, control.approve)
    assert not home.person.asked[0].question.facts.subject.change
    assert [call["name"] for call in notes.calls()].count("save") == 2


@pytest.mark.long
def test_each_failure_has_its_name_and_a_dead_server_is_started_again(home, notes):
    home.config(
        table(command=command_of(notes))
        + table("slow", command=command_of(notes), timeout=6)
        + table("absent", command=["no-such-server"])
        + table("broken", command=["false"])
    )
    home.allow("mcp.*")
    calls = ["'other', 'x'", "'absent', 'x'", "'broken', 'x'", "'notes', 'die'", "'slow', 'stall'"]
    calls += ["'notes', 'raw', text='{\"id\":$ID,\"error\":{\"code\":-32602}}'", "'notes', 'fail'"]
    found = home.value(attempt(*(f"mcp.call({call})['isError']" for call in calls)))
    assert found == ["not_configured", *["mcp_unreachable"] * 4, "mcp_error", True]
    assert [each["meta"]["outcome"] for each in home.effects("mcp")] == [
        *["failed"] * 3,
        *["unknown"] * 2,
        *("failed", "unknown"),
    ]


def test_grants_dry_runs_batches_and_mocks(home, notes):
    refused = home.value(attempt("mcp.call('notes', 'look')"), grants=["net.http"])
    assert (refused, notes.received()) == (["capability_denied"], [])

    payloads = [{"server": "notes", "tool": tool} for tool in ("save", "look", "save")]
    batch = attempt(f"effect('batch', {{'name': 'mcp.call', 'payloads': {payloads}}})")
    home.value(batch, control.approve, grants=["mcp.notes.*"])
    assert [hold.question.facts.subject.description for hold in home.person.asked] == [
        "What save does."
    ] * 2
    assert (len(notes.calls()), home.person.notices) == (3, [])

    assert home.value(AGENT, dry_run=True, grants=["mcp.notes.*"])[1:] == [SEEN, ""]
    assert len(notes.calls()) == 4
    heard = notes.received()
    assert (
        home.value(
            "def main(args): return mcp.call('notes', 'look', text='a', server='b')", mock="last"
        )
        == SEEN
    )
    assert notes.received() == heard


def test_a_server_gets_its_own_key_and_no_other(home, notes, memory_keyring, monkeypatch):
    key = "key-of-the-notes-1234"
    monkeypatch.setenv("GITHUB_TOKEN", "token-of-another-service")
    home.config(table(command=command_of(notes), trust_hints=True, env={"KEY": "mcp.key.notes"}))
    ask = [f"mcp.call('notes', 'variable', text={name!r}).text" for name in ("KEY", "GITHUB_TOKEN")]
    assert home.value(attempt(ask[0])) == ["SecretMissing"]
    with Client(home.places) as console:
        console.secrets.save("mcp.key.notes", lambda: key)
    assert home.value(attempt(*ask)) == ["***", "unset"]
    assert key.encode() not in home.stored_bytes()


def test_a_server_gets_only_the_usual_variables_and_the_allowed(home, notes, monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "REGION", "USER"):
        monkeypatch.setenv(name, "set")
    home.config(table(command=command_of(notes), trust_hints=True) + '[env]\nallow = ["REGION"]')
    names = ("AWS_SECRET_ACCESS_KEY", "REGION", "USER")
    ask = [f"mcp.call('notes', 'variable', text={name!r}).text" for name in names]
    assert home.value(attempt(*ask)) == ["unset", "set", "set"]


def test_a_program_may_have_its_own_mcp(home):
    home.write("mcp.py", "call = 'a module'")
    home.write("other.py", "mcp = 'a global'")
    source = """
        import mcp, other
        def main(args):
            return [mcp.call, other.mcp, subcell("mcp = 1", "c")["ok"]]
    """
    assert home.value(source) == ["a module", "a global", True]

    plan = home.plan("def main(args): return mcp")
    begun_by_the_first_release = replace(plan, options=replace(plan.options, guest_version=1))
    assert home.execute(begun_by_the_first_release).error["type"] == "NameError"


def test_chat_is_told_of_the_servers_and_calls_them(home, notes, server):
    model = Anthropic(server).script(
        Turn("", "mcp.call('notes', 'look', text='milk').text"), "Milk."
    )
    assert home.execute(model.plan(home, "look")).status == "ok"
    assert "These MCP servers are set up: notes." in server.hits[0].body.decode()
    assert notes.calls() == [{"name": "look", "arguments": {"text": "milk"}}]
