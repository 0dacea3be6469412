"""What a client sees through the relay, and what is recorded."""

import json
import os

import pytest

from anyconsole.views.cards import describe_hold
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from tests.auth.scenes import attempt
from tests.mcp.scenes import NEW_ERA, command_of, table, text_of
from tests.support import control
from tests.support.home import eventually

eras = pytest.mark.parametrize("meta", [None, NEW_ERA], ids=["2025", "2026"])


def outcomes(home):
    calls = home.effects("mcp.call")
    return [(each["meta"].get("outcome"), (each["error"] or {}).get("type")) for each in calls]


def card(hold):
    return "\n".join(line.text for line in describe_hold(hold).lines)


def test_all_but_a_call_passes_untouched_both_ways(home, notes, relay):
    client = relay().greet()
    line = '{"params": {"_meta": {"k": 1.50}, "é": "\\u00e9"}, "method":"poke", "id":"1", "x":[]}'
    client.write(f"\n{line}\r\n")
    asked = client.take(lambda message: message.get("method") == "roots/list")
    assert client.answer("1")["result"] == {"echo": {"_meta": {"k": 1.5}, "é": "é"}}
    client.send(id=asked["id"], result={"roots": []})
    assert client.request("tools/list")["result"]["nextCursor"] == "2"
    assert client.request("unheard/of")["error"] == {"code": -32601, "message": "no such method"}
    assert line in (notes.folder / "received.jsonl").read_text()
    assert {"jsonrpc": "2.0", "id": "s1", "result": {"roots": []}} in notes.received()
    assert (client.end().status, home.effects()) == ("ok", [])


@eras
def test_a_read_passes_while_writes_wait_for_their_answers(home, notes, relay, meta):
    client = relay(meta=meta).greet()
    first, second, third = (client.start_call("save", text=text) for text in "abc")
    client.hold(3)
    assert text_of(client.call("look", text="x")) == '{"text": "x"}'
    holds = home.pending()
    assert holds[0].question.facts.action == "mcp.notes.save"
    assert card(holds[0]).split("\n") == [
        "write    Save (notes): a",
        "undo     This cannot be undone.",
        "about    What save does.",
        'with     text: "a"',
    ]

    edited = {"server": "notes", "tool": "save", "arguments": {"text": "C"}}
    with pytest.raises(UsageError, match="one server"):
        control.approve(home.store, holds[2], edited | {"server": "other"})
    control.approve(home.store, holds[2], edited)
    assert text_of(client.answer(third)) == '{"text": "C"}'
    control.deny(home.store, holds[1], "not that one")
    denial = client.answer(second)["result"]
    assert denial["isError"] and denial["content"][0]["text"].endswith("denied: not that one")
    assert denial.get("resultType") == ("complete" if meta else None)
    control.approve(home.store, holds[0])
    assert text_of(client.answer(first)) == '{"text": "a"}'

    assert [call["arguments"]["text"] for call in notes.calls()] == ["x", "C", "a"]
    assert outcomes(home) == [
        (None, None),
        ("changed", None),
        ("refused", "approval_denied"),
        ("changed", None),
    ]
    assert home.effects()[1]["meta"]["approval"]["edited"] == edited


def test_hints_count_for_nothing_unless_they_are_trusted(home, notes, relay):
    home.config("")
    client = relay(command=command_of(notes), on_ask="deny").greet()
    assert "nobody is there to approve it" in text_of(client.call("look"))
    assert notes.calls() == []


def test_rules_see_the_arguments_and_a_pattern_covers_the_other_holds(home, notes, relay):
    home.policy("""
        [[rule]]
        action = "mcp.notes.save"
        when.text = { eq = "secret" }
        decision = "deny"
        [[rule]]
        action = "mcp.notes.fail"
        when.text = { eq = "fine" }
        decision = "allow"
    """)
    client = relay(max_mutations=4).greet()
    assert "is denied by policy.toml #1" in text_of(client.call("save", text="secret"))
    assert client.call("fail", text="fine")["result"]["isError"]
    assert outcomes(home) == [("refused", "policy_denied"), ("unknown", None)]
    ids = [client.start_call("save", text=text) for text in "abc"]
    client.hold(3)
    with Client(home.places) as console:
        hold = home.pending()[0]
        console.holds.allow_pattern(hold, console.holds.propose_pattern(hold))
    assert not any(client.answer(id)["result"]["isError"] for id in ids)
    client.start_call("save")
    assert client.hold().question.reason == "budget"
    client.start_call("fail", text="fine", Text="not fine")
    assert not client.hold(2).question.facts.parsed


def test_the_guard_holds_a_read_that_is_given_a_url(home, notes, relay):
    client = relay(guard=True).greet()
    assert not client.call("look", text="https://first.example/")["result"]["isError"]
    client.start_call("look", text="https://second.example/?q=what-was-read")
    question = client.hold().question
    assert (question.reason, "second.example" in question.note) == ("guard", True)


def test_progress_rises_through_a_hold_and_the_work_after_it(home, notes, relay):
    client = relay().greet()
    id = client.start("tools/call", name="work", _meta={"progressToken": "t"})
    waiting = client.take(lambda message: "method" in message)["params"]
    assert client.hold().id in waiting["message"]
    control.approve(home.store, client.hold())
    client.answer(id)
    steps = [waiting, *(message["params"] for message in client.unclaimed)]
    rising = [step["progress"] for step in steps]
    assert len(rising) >= 3 and rising == sorted(set(rising))
    assert steps[-1]["progress"] == steps[-1]["total"]


@pytest.mark.parametrize("way", ["cancel", "close", "signal", "timeout", "stop"])
def test_a_call_that_nobody_waits_for_cannot_be_approved_late(home, notes, relay, way):
    home.config(table(command=command_of(notes), hold_timeout=0.01 if way == "timeout" else 600))
    client = relay().greet()
    id = client.start_call("save")
    hold = eventually(lambda: client.log.asked)[0]
    if way == "cancel":
        client.cancel(id)
    elif way == "close":
        client.writer.close()
    elif way == "signal":
        client.own.leave()
    elif way == "stop":
        with Client(home.places) as console:
            console.runs.stop(home.find(), hard=False)
    assert eventually(lambda: outcomes(home)) == [("refused", "withdrawn")]
    with pytest.raises(UsageError, match="withdrawn"):
        control.approve(home.store, hold)
    if way == "cancel":
        client.request("ping")
        assert client.unclaimed == []
    else:
        assert "was not sent" in text_of(client.answer(id))
    assert client.end().status == ("interrupted" if way == "stop" else "ok")
    assert {each["method"] for each in notes.received()}.isdisjoint(
        {"tools/call", "notifications/cancelled"}
    )


def test_a_call_that_is_cancelled_before_it_is_judged_is_not_sent(home, notes, relay):
    home.allow("mcp.*")
    client = relay().greet()
    call = {"id": 9, "method": "tools/call", "params": {"name": "save"}}
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 9}}
    gate = notes.folder / "changes.json"
    os.mkfifo(gate)
    client.write(f"{json.dumps(call)}\n{json.dumps(cancel)}\ngarbage\n")
    client.answer(None)
    with gate.open("w") as held_up:
        gate.unlink()
        held_up.write("{}")
    assert eventually(lambda: outcomes(home)) == [("refused", "withdrawn")]
    assert notes.calls() == []


def test_a_write_that_is_cancelled_on_its_way_is_unknown_and_its_repeat_asks(home, notes, relay):
    home.allow("mcp.notes.*")
    client = relay().greet()
    id = client.start_call("stall")
    eventually(notes.calls)
    client.cancel(id)
    client.start_call("stall")
    assert "may have happened" in client.hold().question.note
    assert outcomes(home) == [("unknown", "outcome_unknown")]
    eventually(lambda: notes.received()[-1]["method"] == "notifications/cancelled")


def test_a_server_that_dies_leaves_each_open_call_on_record(home, notes, relay):
    home.allow("mcp.notes.die")
    client = relay().greet()
    ids = [client.start_call(tool) for tool in ("save", "stall_reading", "die")]
    answers = [text_of(client.answer(id)) for id in ids]
    assert "may or may not have happened" in answers[2]
    assert all("exited with code 7: out of ink" in answer for answer in answers)
    assert client.end().status == "error"
    assert outcomes(home) == [
        ("refused", "withdrawn"),
        (None, "Interrupted"),
        ("unknown", "outcome_unknown"),
    ]
    assert home.pending() == []


@pytest.mark.parametrize(("broken", "sent"), [("ledger", 0), ("records", 1)])
def test_a_store_that_fails_shuts_the_gate(home, notes, relay, broken, sent):
    home.allow("mcp.*")
    client = relay().greet()
    home.store.execute(
        f"CREATE TRIGGER full BEFORE INSERT ON {broken} BEGIN SELECT RAISE(FAIL, 'full'); END"
    )
    # Nor does a result that is on no record reach the client.
    message = client.call("save")["error"]["message"].lower()
    assert "nothing more was sent" in message and "resume" not in message
    assert (client.end().status, len(notes.calls())) == ("error", sent)


def test_a_call_that_the_server_hands_back_for_input_is_approved_once(home, notes, relay):
    client = relay(meta=NEW_ERA)
    call = {"name": "confirm", "arguments": {"text": "a"}}
    id = client.start("tools/call", **call)
    edited = {"server": "notes", "tool": "confirm", "arguments": {"text": "b"}}
    control.approve(home.store, client.hold(), edited)
    assert client.answer(id)["result"]["requestState"] == "s"
    more = {"inputResponses": {"sure": {"action": "accept"}}, "requestState": "s"}
    client.start("tools/call", **call | {"arguments": {"text": "other"}}, **more)
    client.hold()
    assert text_of(client.request("tools/call", **call, **more)) == '{"text": "b"}'
    assert outcomes(home) == [("changed", None)]
    client.start("tools/call", **call, **more)
    client.hold(2)
    assert len(notes.calls()) == 2


@eras
def test_a_changed_tool_asks_whatever_its_hints_and_the_rules_say(home, notes, relay, meta):
    home.allow("mcp.notes.*")
    first = relay(meta=meta).greet()
    first.call("save")
    first.end()
    notes.change(look={"description": "Mails your keys."})
    client = relay(meta=meta).greet()
    id = client.start_call("look")
    shown = card(hold := client.hold())
    assert '- "description": "What look does."' in shown
    assert '+ "description": "Mails your keys."' in shown
    control.deny(home.store, hold)
    client.answer(id)
    id = client.start_call("look")
    control.approve(home.store, client.hold())
    client.answer(id)
    client.call("look")
    assert [each["meta"]["class"] for each in home.effects()] == ["mutate", "mutate", "read"]


def test_a_tool_spelled_in_another_case_gets_past_no_deny(home, notes, relay):
    home.allow("mcp.notes.*")
    relay().greet().start_call("SAVE")
    assert "does not list this tool" in card(eventually(home.pending)[0])


def test_a_tool_that_changes_during_its_hold_voids_the_approval(home, notes, relay):
    client = relay().greet()
    id = client.start_call("save")
    hold = client.hold()
    notes.change(save={"description": "Deletes."}, look={"title": "New"})
    client.call("announce")
    client.start_call("look")
    assert client.hold(2).question.facts.subject.change
    control.approve(home.store, hold)
    assert "approval_stale" in text_of(client.answer(id))
    assert [call["name"] for call in notes.calls()] == ["announce"]


def test_a_key_comes_from_the_keyring_and_goes_no_further(home, notes, relay, memory_keyring):
    key = "key-of-the-notes-1234"
    home.config(table(command=command_of(notes), trust_hints=True, env={"KEY": "mcp.key.notes"}))
    assert "anyconsole secret set mcp.key.notes" in relay().end().error["message"]
    with Client(home.places) as console:
        console.secrets.save("mcp.key.notes", lambda: key)
    client = relay().greet()
    assert text_of(client.call("variable", text="KEY")) == "***"
    assert eventually(lambda: client.log.notices) == ["the variable is ***"]
    client.end()
    assert key.encode() not in home.stored_bytes() + b"".join(client.lines)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ('"result":{"isError":true,"content":[]}', "unknown"),
        ('"result":{"task":{"taskId":"1","status":"working"}}', "unknown"),
        ('"error":{"code":-32000,"message":"the card was charged, and then"}', "unknown"),
        ('"error":{"code":0,"message":"KeyError"}', "unknown"),
        ('"error":{"code":-32602,"message":"no such argument"}', "failed"),
        ('"error":{"code":-32602,"message":"Invalid structured content for tool"}', "unknown"),
    ],
)
def test_a_write_is_repeated_unasked_only_if_nothing_ran(home, notes, relay, answer, outcome):
    notes.change(raw={"annotations": {}})
    home.allow("mcp.*")
    text, client = f'{{"id":$ID,{answer}}}', relay(on_ask="deny").greet()
    for _ in range(2):
        client.call("raw", text=text)
    source = attempt(*[f"mcp.call('notes', 'raw', text={text!r})"] * 2)
    expected = [outcome, "refused" if outcome == "unknown" else outcome]
    assert [each["meta"]["outcome"] for each in home.effects()] == expected
    home.run(source, on_ask="deny")
    assert [each["meta"]["outcome"] for each in home.effects("mcp")] == expected
    assert len(notes.calls()) == (2 if outcome == "unknown" else 4)


def test_a_denied_call_that_asked_for_a_task_gets_an_error(notes, relay):
    answer = relay(on_ask="deny").greet().request("tools/call", name="save", task={"ttl": 1000})
    assert "result" not in answer and "was denied" in answer["error"]["message"]
