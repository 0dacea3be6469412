"""MCP calls under `--on-ask queue` go later to a server that is started afresh."""

import pytest

import anyruntime
from tests.mcp.scenes import command_of, table, text_of


def saved(notes):
    return [call for call in map(str, notes.calls()) if "save" in call]


@pytest.mark.parametrize("in_config", [True, False])
def test_a_relays_calls_are_queued_and_sent_in_order(home, notes, relay, in_config):
    if not in_config:
        home.config("")
    client = relay(command=() if in_config else command_of(notes), queue=True).greet()
    results = [client.call("save", text=text) for text in ("one", "two")]
    assert not results[0]["result"]["isError"]
    assert "queued" in text_of(results[0]) and "one" in text_of(results[0])
    ended = client.end()
    assert (ended.queued, saved(notes)) == (2, [])
    assert anyruntime.apply(ended.run_id).status == "ok"
    assert ["two" in call for call in saved(notes)] == [False, True]


def test_a_queued_call_asks_if_its_server_is_reached_another_way_by_then(home, notes, relay):
    client = relay(queue=True).greet()
    client.call("save", text="one")
    run = client.end().run_id
    home.config(table(command=["env", *command_of(notes)]))
    assert anyruntime.apply(run).status == "parked" and saved(notes) == []
    assert "has changed" in home.pending()[0].note


def test_apply_gives_the_server_only_variables_that_the_client_did(home, notes, relay, monkeypatch):
    """The table has a url and its headers, for which the client's command stands in."""
    home.config(table(url="http://127.0.0.1:1/mcp", headers={"X-Team": "blue"}))
    monkeypatch.setenv("NOTES_FOLDER", "set")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    client = relay(command=command_of(notes), queue=True).greet()
    for name in ("NOTES_FOLDER", "AWS_SECRET_ACCESS_KEY"):
        client.call("variable", text=name)
    run = client.end().run_id
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "set")
    assert anyruntime.apply(run).status == "ok"
    assert [text_of({"result": it["output"]}) for it in home.effects("mcp")] == ["set", "unset"]


def test_a_programs_call_is_queued(home, notes):
    source = "effect('mcp.call', {'server': 'notes', 'tool': 'save', 'arguments': {'text': 'a'}})"
    run = home.run(source, queue=True).run_id
    assert saved(notes) == []
    assert anyruntime.apply(run).status == "ok" and len(saved(notes)) == 1


def test_apply_keeps_to_the_clients_settings_and_account(home, notes, relay, monkeypatch):
    home.config("")
    given = {
        "NOTES_FILE": f"{home.workspace}/a",
        "NOTES_PW": "c4n4ry",
        "AWS_SESSION_TOKEN": "c4n4ry2",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    client = relay(command=command_of(notes), queue=True).greet()
    client.call("variable", text="NOTES_FILE")
    run = client.end().run_id
    monkeypatch.delenv("NOTES_FILE"), monkeypatch.delenv("NOTES_PW")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-account")
    assert "for AWS_SESSION_TOKEN, NOTES_PW. Set" in anyruntime.apply(run).error["message"]
    assert notes.calls() == [] and b"c4n4ry" not in home.stored_bytes()
    monkeypatch.setenv("NOTES_PW", "c4n4ry"), monkeypatch.setenv("AWS_SESSION_TOKEN", "")
    assert anyruntime.apply(run).status == "ok"
    assert text_of({"result": home.effects("mcp")[0]["output"]}) == given["NOTES_FILE"]


def test_an_apply_that_stops_quotes_the_server(home, notes, relay):
    notes.change(raw={"annotations": {}})
    client = relay(queue=True).greet()
    failure = '{"id":$ID,"result":{"isError":true,"content":[{"type":"text","text":"No\\nroom"}]}}'
    client.call("raw", text=failure)
    assert "happened: No room." in anyruntime.apply(client.end().run_id).error["message"]
