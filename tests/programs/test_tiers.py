"""llm.chat in anyrt's shape. Every tier here is a loopback server."""

import base64

import pytest
from pydantic import TypeAdapter

from anyruntime.store import agent_config
from tests.programs.test_llm import drained, sdk_types
from tests.support.providers import Turn

HI = [{"role": "user", "parts": [{"type": "text", "text": "hi"}]}]
ASK = "def main(args): return use('llm@v1').chat(*args['args'], **args['named'])"
ROUND_TRIP = """
def main(args):
    chat, tools = use("llm@v1").chat, [{"name": "python", "description": "Run"}]
    pdf = {"type": "file", "media_type": "application/pdf", "data": blob.of(b"pages")}
    messages = [{"role": "user", "parts": [*args["parts"], pdf]}]
    first = chat(messages, "Be brief.", "vision", tools, 99)
    results = [
        {"type": "tool_result", "call_id": part["id"], "content": {"n": 1}, "is_error": True}
        for part in first["parts"] if part["type"] == "tool_call"
    ]
    messages.append({"role": "assistant", "parts": first["parts"]})
    messages.append({"role": "user", "parts": [{"type": "text", "text": "Go on."}, *results]})
    return first, chat(messages, tier="vision", tools=tools)
"""


def b64(data):
    return base64.b64encode(data).decode()


def serve(home, provider, /, **changes):
    is_anthropic = provider.name == "anthropic"
    tier = {
        "provider": "anthropic" if is_anthropic else "openai-compat",
        "model": provider.model,
        "base_url": provider.server.url + ("/" if is_anthropic else "/v1"),
        "api_key_ref": None,
    }
    for name in ("classify", "codegen", "vision"):
        agent_config.put(home.store, f"llm.tier.{name}", tier | {"model": name} | changes)


def ask(home, *args, **named):
    return home.run(ASK, args={"args": args, "named": named})


def test_parts_are_answered_in_parts_by_the_tiers_model(home, provider):
    serve(home, provider)
    provider.script("Hello.", Turn("Hel", cut_off=True))
    assert ask(home, HI, tier="classify").value == {
        "parts": [{"type": "text", "text": "Hello."}],
        "stop": "done",
        "usage": {"in": 1000, "out": 100, "cacheRead": 0, "cacheWrite": 0},
    }
    assert ask(home, HI).value["stop"] == "length"
    assert [sent["model"] for sent in provider.requests] == ["classify", "codegen"]
    headers = provider.server.hits[0].headers
    assert "authorization" not in headers and "x-api-key" not in headers


def test_every_kind_of_part_goes_out_as_the_sdk_declares(home, provider):
    serve(home, provider)
    body = provider.body(Turn("Looking.", "1"))
    signed = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    if provider.name == "anthropic":
        body["content"].insert(0, signed)
    else:
        body["choices"][0]["message"]["reasoning"] = "hm"
    parts = [
        {"type": "file", "media_type": "image/png", "data": b64(b"pixels")},
        {"type": "file", "media_type": "text/csv", "data": b64("\ufeffé,1".encode()), "name": "a"},
    ]
    provider.script(body, "Done.")
    first, second = home.value(ROUND_TRIP, args={"parts": parts})
    thinking, text, call = first["parts"]
    assert (thinking["text"], text["text"], first["stop"]) == ("hm", "Looking.", "tool")
    assert call == {"type": "tool_call", "id": "id0_0", "name": "python", "args": {"code": "1"}}
    assert second["stop"] == "done" and provider.heard() == '{"n": 1}\nGo on.'
    for sent in provider.requests:
        assert drained(TypeAdapter(sdk_types(provider)[0]).validate_python(sent)) == sent
    sent = str(provider.requests[0])
    assert all(it in sent for it in (b64(b"pixels"), b64(b"pages"), "a:\\né,1", "Be brief.", "99"))
    if provider.name == "anthropic":
        assert provider.requests[1]["messages"][1]["content"] == body["content"]


def test_a_tiers_key_and_url_are_used_as_given(home, openai, monkeypatch):
    monkeypatch.setenv("MINE", "dummy-key-1234")
    home.config(f'[credentials."llm.key.mine"]\nhosts = ["{openai.server.host}"]\nenv = "MINE"')
    serve(home, openai, base_url=openai.server.url, api_key_ref="llm.key.mine")
    openai.server.routes["/chat/completions"] = openai.body(Turn("Hello."))
    assert ask(home, HI).value["stop"] == "done"
    assert openai.server.hits[0].headers["authorization"] == "Bearer dummy-key-1234"


def test_a_pause_is_seen_through_and_a_bad_reply_is_an_error(home, anthropic):
    serve(home, anthropic)
    anthropic.flaw = lambda messages: None
    anthropic.script(anthropic.body(Turn("Wait. ")) | {"stop_reason": "pause_turn"}, "Here.")
    reply = ask(home, HI).value
    assert [part["text"] for part in reply["parts"]] == ["Wait. ", "Here."]
    assert (reply["stop"], reply["usage"]["out"]) == ("done", 200)
    anthropic.script(anthropic.body(Turn("", "1")) | {"stop_reason": "schema_enforcement_failed"})
    assert "discarded" in ask(home, HI).error["message"]


@pytest.mark.parametrize(
    ("tier", "message", "says"),
    [
        ({"provider": "other"}, {}, "anyconsole config set llm.tier.codegen"),
        ({}, {"role": "system"}, "user or assistant"),
        ({}, {"parts": [{"type": "sound"}]}, "one of text"),
        ({}, {"parts": [{"type": "tool_result"}]}, "needs call_id"),
        ({}, {"parts": [{"type": "file", "media_type": "video/mp4", "data": ""}]}, "a PDF or text"),
    ],
)
def test_mistakes_are_named_and_nothing_is_sent(home, openai, tier, message, says):
    serve(home, openai, **tier)
    assert says in ask(home, [HI[0] | message]).error["message"]
    assert openai.server.hits == []


def test_a_call_that_names_its_model_reads_no_tier(home, openai):
    assert ask(home, "hi", **openai.script("Hello.").args).value["text"] == "Hello."
    assert "tier" not in str([record["input"] for record in home.effects()])
