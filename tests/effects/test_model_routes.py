"""The default routes of the model SDKs: their class, and what they cost."""

import json

import pytest

from anyruntime.effects.http.usage import usage_of
from tests.support.steps import deny, paths, program

RESPONSE = {
    "model": "gpt-4o",
    "usage": {
        "input_tokens": 1_000_000,
        "input_tokens_details": {"cached_tokens": 400_000},
        "output_tokens": 30,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 1_000_030,
    },
}
GEMINI = {
    "candidates": [{"finishReason": "STOP"}],
    "usageMetadata": {
        "promptTokenCount": 1_000_000,
        "cachedContentTokenCount": 400_000,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 20,
        "totalTokenCount": 1_000_030,
    },
}
GENERATE = "/v1beta/models/gemini-2.5-flash:generateContent"


def events(*documents):
    return "".join(f"data: {json.dumps(document)}\n\n" for document in documents)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", json.dumps(RESPONSE)),
        (
            "/v1/responses",
            events(
                {"type": "response.created", "response": {"usage": None}},
                {"type": "response.output_text.delta", "delta": "hi"},
                {"type": "response.completed", "response": RESPONSE},
            ),
        ),
        (GENERATE, json.dumps(GEMINI)),
        (GENERATE, json.dumps([{"usageMetadata": {"promptTokenCount": 1}}, GEMINI])),
        (GENERATE, events({"usageMetadata": {"promptTokenCount": 1}}, GEMINI)),
    ],
)
def test_cached_tokens_are_split_off_and_reasoning_is_counted_once(path, body):
    usage = usage_of(f"http://127.0.0.1{path}", {}, body)
    assert (usage["in"], usage["cacheRead"], usage["out"]) == (600_000, 400_000, 30)
    assert usage["costUsd"] > 0.1


def test_reasoning_that_shows_only_in_the_total_is_paid_for():
    counts = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110}
    body = json.dumps({"model": "grok-4", "usage": counts})
    usage = usage_of("https://api.x.ai/v1/chat/completions", {}, body)
    assert (usage["out"], round(usage["costUsd"], 3)) == (5010, 0.075)


def test_an_embedding_has_a_price_without_output():
    body = {"model": "text-embedding-3-small", "usage": {"prompt_tokens": 10**6}}
    usage = usage_of("https://api.openai.com/v1/embeddings", {}, json.dumps(body))
    assert usage["costUsd"] == 0.02


@pytest.mark.parametrize(("path", "reply"), [("/v1/responses", RESPONSE), (GENERATE, GEMINI)])
def test_a_budget_holds_the_second_call_but_no_count_of_tokens(home, server, path, reply):
    server.routes = {path: reply, "/v1/messages/count_tokens": {"input_tokens": 5}}
    sent = ["/v1/messages/count_tokens", path, path]
    source = program("for path in P: http.post(U + path, json={})", U=server.url, P=sent)
    assert home.run(source, max_cost=0.01).status == "parked"
    assert paths(server.hits) == sent[:2]
    assert "is spent" in home.pending()[0].question.note


def test_a_look_alike_is_a_write(home, server):
    urls = [f"{server.url}/forms/1/responses", f"{server.url}/v1/responses/r1/cancel"]
    urls.append("https://service.invalid/v1/responses")
    source = program("return [attempt(http.post, url, json={}) for url in U]", U=urls)
    assert home.value(source, deny) == ["approval_denied"] * 3
