"""Garbage, huge lines and floods, from either side."""

import json

import pytest

from anyruntime.model import limits
from tests.mcp.scenes import text_of
from tests.support.home import eventually

CALL = '"id":7,"method":"tools/call","params":{"name":"look","arguments":{"text":%s}}'
UNREADABLE = {
    "not json": None,
    "[{" + CALL % "1" + "}]": None,
    '{"id":7}': None,
    '{"id":true,"method":"ping"}': None,
    '{"id":7,"method":"ping","method":"tools/call","params":{"name":"save"}}': 7,
    '{"id":7,"method":"ping","Method":"tools/call","params":{"name":"save"}}': 7,
    '{"id":7,"method":"tools/call","params":{"name":"look","NAME":"save"}}': 7,
    "{" + CALL % "NaN" + "}": 7,
    "{" + CALL % '"\\ud800"' + "}": 7,
    "{" + CALL % ("[" * 5000 + "]" * 5000) + "}": 7,
    "{" + CALL % '"\udcff"' + "}": 7,
    '{"method":"tools/call","params":{"name":"look","x":"$PAD"},"jsonrpc":"2.0","id":7}': 7,
}


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MCP_GARBAGE_LINES", 50)
    monkeypatch.setattr(limits, "MCP_HELD_CALLS", 5)


def test_what_cannot_be_read_is_answered_and_never_relayed(home, notes, relay):
    client = relay().greet()
    for line, id in UNREADABLE.items():
        line = line.replace("$PAD", "x" * limits.MCP_MESSAGE_BYTES)
        client.write(line.encode(errors="surrogateescape") + b"\n")
        message = client.answer(id)["error"]["message"]
        assert "was not relayed" in message
    assert "over 32 MiB" in message
    for params in ({}, {"name": 3}, {"name": "look", "arguments": [1]}, {"name": "x" * 501}):
        assert "bad payload" in text_of(client.request("tools/call", **params))
    client.send(method="tools/call", params={"name": "look"})
    # A server that reads lines as Python does would find a second message after the return.
    client.write('{"method":"note","params":\r{' + CALL % "1" + "}\r}\n")
    client.write(b"\xef\xbb\xbf" + ("{" + CALL % '"é"' + "}\r\n").encode())
    assert json.loads(text_of(client.answer(7))) == {"text": "é"}
    assert len(notes.calls()) == 1
    assert [bool(each["error"]) for each in home.effects()] == [True] * 11 + [False]


def test_an_id_that_is_in_use_is_refused(home, notes, relay):
    client = relay().greet()
    id = client.start_call("save")
    client.hold()
    client.send(id=id, method="tools/call", params={"name": "look"})
    assert "still open" in client.answer(None)["error"]["message"]
    assert (notes.calls(), len(home.pending())) == ([], 1)


def test_a_bad_line_from_the_server_costs_only_the_call_that_it_answers(home, notes, relay):
    client = relay().greet()
    assert not client.call("raw", text="Listening on stdio")["result"]["isError"]
    assert "dropped a line from the server" in client.log.notices[0]
    for line in (
        '{"jsonrpc":"2.0","id":$ID,"result":{"content":[',
        '{"result":{"text":"$PAD"},"jsonrpc":"2.0","id":$ID}',
        '{"id":$ID,"result":' + "[" * 5000 + "]" * 5000 + "}",
    ):
        pad = limits.MCP_MESSAGE_BYTES * ("$PAD" in line)
        assert "answer was dropped" in text_of(client.call("raw", text=line, pad=pad))
    odd = client.call("raw", text='{"id":$ID,"result":{"half":"\\ud83d","n":NaN}}')
    assert odd["result"]["half"] == "\ud83d"
    assert home.effects()[-1]["output"] == {"half": "?", "n": None}
    client.call("raw", text='{"id":99,"result":{"on no record":1}}')
    assert (client.unclaimed, len(home.effects())) == ([], 6)


def test_a_flood_of_calls_loses_no_record(home, notes, relay, small_limits):
    client = relay().greet()
    reads = [client.start_call("look", text=str(n)) for n in range(300)]
    writes = [client.start_call("save", text=str(n)) for n in range(20)]
    assert [json.loads(text_of(client.answer(id)))["text"] for id in reads] == [
        *map(str, range(300))
    ]
    assert all("5 calls wait" in text_of(client.answer(id)) for id in writes[5:])
    assert len(home.pending()) == 5
    client.end()
    assert len(home.effects()) == 320


@pytest.mark.parametrize("side", ["client", "server"])
def test_a_flood_of_garbage_ends_the_run_with_its_cause(home, notes, relay, small_limits, side):
    client = relay().greet()
    client.start_call("save")
    client.hold()
    if side == "client":
        client.write("y\n" * 50)
    else:
        client.start_call("raw", text="y", times=50)
    assert client.own.wait().error["message"].startswith(f"the {side} sent 50 lines in a row")
    assert home.effects()[0]["error"]["type"] == "withdrawn"


def test_a_client_that_stops_reading_ends_the_run(home, notes, relay, monkeypatch):
    monkeypatch.setattr(limits, "MCP_BACKLOG_BYTES", limits.MIB)
    client = relay().greet()
    client.reading.clear()
    client.start_call("raw", text='{"method":"log","params":["$PAD"]}', pad=100_000, times=50)
    eventually(lambda: not home.find().is_live)
    client.reading.set()
    assert "faster than the client reads" in client.end().error["message"]
    assert len(home.effects()) == 1
