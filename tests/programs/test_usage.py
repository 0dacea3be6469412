import json

import pytest

from anyruntime.client.conversation import Utterance, conversation
from anyruntime.effects.http.usage import usage_of
from anyruntime.store.records import Records
from tests.support import control
from tests.support.home import eventually
from tests.support.providers import OpenAI, Turn
from tests.support.server import DROP, Reply
from tests.support.steps import program

POST = """
def main(args):
    for stream in (False, True):
        body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": stream}
        http.post(args["url"], json=body)
"""
LOCAL = "http://127.0.0.1:1/v1/messages"
# 1,000 in, 100 out and 2,000 cached, at list prices for each million: 3/15/0.30 and 2.50/10/1.25.
COSTS = {"anthropic": 0.0051, "openai": 0.006}


def totals(home):
    return Records(home.store, home.find().no).last().totals


def test_plain_and_streamed_replies_are_priced_and_read_alike(home, provider):
    turn = Turn("Line\u2028one.", "print(1)", ("other", {"a": 1}), cached=2000)
    home.value(POST, args={"url": provider.script(turn, turn).url})
    plain, streamed = home.effects("http.post")
    assert streamed["output"]["body"].count("data: ") > 5
    for record in (plain, streamed):
        assert record["meta"]["usage"] == {
            "in": 1000,
            "out": 100,
            "cacheRead": 2000,
            "cacheWrite": 0,
            "model": provider.model,
            "costUsd": pytest.approx(COSTS[provider.name]),
            "stop": {"anthropic": "tool_use", "openai": "tool_calls"}[provider.name],
        }
        assert conversation(record).reply == [
            Utterance("assistant", turn.text),
            Utterance("assistant", "print(1)", code=True),
            Utterance("assistant", 'other({"a": 1})', code=True),
        ]
    assert totals(home).cost == pytest.approx(2 * COSTS[provider.name])


def test_a_failed_call_and_another_route_have_no_usage(home, openai, server):
    server.routes["/other"] = openai.body(Turn("hi"))
    home.allow("http.post")
    for url in (openai.script(openai.failure(500), openai.failure(429)).url, server.url + "/other"):
        home.value(POST, args={"url": url})
        assert ["usage" in record["meta"] for record in home.effects("http.")] == [False, False]


@pytest.mark.parametrize("number", [-5, 10**30, 1.5, "7", True, [], {"a": 1}, None])
@pytest.mark.parametrize(
    ("good", "bad"), [("input_tokens", "output_tokens"), ("completion_tokens", "prompt_tokens")]
)
def test_a_hostile_count_makes_the_cost_unknown(good, bad, number):
    body = json.dumps({"model": "gpt-4o", "usage": {good: 10, bad: number}})
    usage = usage_of(LOCAL, None, body)
    assert (usage["costUsd"], usage["in"] + usage["out"]) == (None, 10)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "{}",
        '{"usage":' + "[" * 100_000,
        {"__blob": "sha256:0"},
        '{"usage": {"input_tokens": 0, "output_tokens": 0}}',
        '{"model": "homemade", "usage": {"input_tokens": 5, "output_tokens": 5}}',
        '{"usage": {"prompt_tokens": 5, "completion_tokens": 5,'
        ' "prompt_tokens_details": {"cached_tokens": 9}}}',
        'data: {"type": "message_start",'
        ' "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}\r\n\r\n',
    ],
    ids=range(8),
)
def test_what_cannot_be_priced_is_unknown_and_never_free(body):
    assert usage_of(LOCAL, {"model": "gpt-4o"}, body)["costUsd"] is None


def test_cache_writes_are_priced_by_their_lifetime():
    def cost(**more):
        usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000, **more}
        return usage_of(LOCAL, {"model": "claude-sonnet-4-5"}, json.dumps({"usage": usage}))

    assert cost()["costUsd"] == pytest.approx(0.00375)
    hour = {"ephemeral_1h_input_tokens": 1000}
    assert cost(cache_creation=hour)["costUsd"] == pytest.approx(0.006)


@pytest.mark.parametrize(("model", "free_calls"), [("gpt-4o", 2), ("homemade", 1)])
def test_max_cost_holds_the_next_call(home, server, model, free_calls):
    provider = OpenAI(server, model).script(*[Turn("", "1")] * free_calls, "Done.")
    assert home.execute(provider.plan(home, "go", max_cost=0.005)).status == "parked"
    (hold,) = home.pending()
    assert (hold.question.reason, len(provider.requests)) == ("budget", free_calls)
    control.approve(home.store, hold)
    assert home.resume().value == "Done."


def broken_off(status):
    headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
    return lambda hit: Reply(iter([b'40\r\ndata: {"choices"']), status, headers)


@pytest.mark.parametrize(
    ("how", "is_billed"), [(200, True), ("stall", True), (500, False), ("drop", False)]
)
def test_a_reply_that_is_lost_after_the_model_began_is_not_free(home, server, how, is_billed):
    routes = {"stall": server.stall, "drop": lambda hit: DROP}
    server.routes["/v1/chat/completions"] = routes.get(how) or broken_off(how)
    call = "attempt(http.post, U + '/v1/chat/completions', json={'model': 'gpt-4o'}, timeout=T)"
    source = program(f"{call}; {call}", U=server.url, T=2 if how == "stall" else 60)
    assert home.run(source, max_cost=1).status == ("parked" if is_billed else "ok")
    assert (len(home.effects("http")), totals(home).unpriced) == ((1, 1) if is_billed else (2, 0))
    assert ["did not arrive whole" in hold.note for hold in home.pending()] == [True] * is_billed


@pytest.mark.long
def test_a_model_call_that_the_runs_time_limit_cuts_off_is_not_free(home, server):
    server.routes["/v1/chat/completions"] = server.stall
    call = "attempt(http.post, U + '/v1/chat/completions', json={'model': 'gpt-4o'})"
    result = home.run(program(f"{call}; {call}", U=server.url), timeout=5)
    assert (result.error["type"], totals(home).unpriced, len(server.hits)) == ("Timeout", 1, 1)
    assert home.replay().status != "diverged"


@pytest.mark.long
@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_model_call_that_a_stop_or_a_kill_cuts_off_is_not_free(home, server, ending):
    server.routes["/v1/chat/completions"] = server.stall
    source = program("http.post(U, json={})", U=f"{server.url}/v1/chat/completions")
    (home.workspace / "a.py").write_text(source)
    process = home.start("run", "a.py", "--max-cost", 1)
    eventually(lambda: server.hits)
    process.kill() if ending == "kill" else home.cli("stop", "--hard", "last")
    process.wait()
    assert home.find().totals.unpriced == 1
    for _ in range(2):
        assert (home.resume().status, home.find().totals.unpriced) == ("parked", 1)
    assert "cut off" in home.pending()[0].question.note and len(server.hits) == 1
    server.routes["/v1/chat/completions"] = {"usage": {"cost": 0.25}}
    assert home.resume(decide=control.approve).status == "ok"
    assert (totals(home)[-2:], home.replay().status) == ((0.25, 1), "ok")


def test_a_search_model_is_billed_for_its_search_though_none_was_asked_for():
    model, url = "gpt-4o-mini-search-preview", "https://api.openai.com/v1/chat/completions"
    reply = json.dumps({"model": model, "usage": {"prompt_tokens": 20, "completion_tokens": 200}})
    asked, unasked = (usage_of(url, it, reply) for it in ({"web_search_options": {}}, {}))
    assert asked["costUsd"] == unasked["costUsd"] > 0.01


@pytest.mark.parametrize("stop", ["STOP", None])
def test_a_stream_of_geminis_is_priced_only_if_it_came_to_its_end(stop):
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
    event = {"candidates": [{"finishReason": stop}], "usageMetadata": {"promptTokenCount": 25}}
    usage = usage_of(f"{url}:streamGenerateContent", {}, f"data: {json.dumps(event)}\n\n")
    assert (usage["costUsd"] is None) is (stop is None)
