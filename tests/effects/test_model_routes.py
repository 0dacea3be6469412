"""The default routes of the model SDKs: their class, and what they cost."""

import gzip
import json
import typing

import pytest
from anthropic.types.beta import BetaToolUnionParam
from openai.types.responses import ToolParam

from anyruntime.config import UserConfig
from anyruntime.effects.http.request import OutgoingRequest, Payload
from anyruntime.effects.http.routes import classify
from anyruntime.effects.http.sockets import as_judged
from anyruntime.effects.http.usage import usage_of
from anyruntime.environment import Environment
from anyruntime.gate.rules import Condition, Rule
from anyruntime.gate.verdict import Judge
from anyruntime.model.options import Options
from tests.support.aws_events import frame
from tests.support.server import Reply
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


@pytest.fixture
def facts_of(home):
    """The facts alone: nothing is sent."""

    def facts(url, method="POST", guard=False, **payload):
        options = Options(program="", workspace=".", guard=guard)
        environment = Environment(home.places, UserConfig(), options)
        return classify(environment, OutgoingRequest(method, Payload(url, **payload)))

    return facts


BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
VERTEX = "https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers"
OPENAI = "https://api.openai.com/v1/responses"


@pytest.mark.parametrize(
    "url",
    [
        f"{BEDROCK}/amazon.nova-lite-v1%3A0/converse",
        f"{BEDROCK}/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.a/converse-stream",
        f"{BEDROCK}/anthropic.claude/invoke-with-response-stream",
        f"{VERTEX}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict",
        "https://mine.openai.azure.com/openai/deployments/small/embeddings?api-version=1",
        "https://generativelanguage.googleapis.com/v1beta/interactions",
        "https://api.mistral.ai/v1/fim/completions",
        "https://codestral.mistral.ai/v1/fim/completions",
        "https://api.perplexity.ai/chat/completions",
        "https://api.together.ai/v1/chat/completions",
        "http://localhost:11434/api/chat",
        "https://eu.api.openai.com/v1/images/generations",
        "https://router.huggingface.co/v1/chat/completions",
        "https://chatgpt.com/backend-api/codex/responses",
    ],
)
def test_each_providers_route_is_a_model_call(facts_of, url):
    facts = facts_of(url, json={"model": "m"})
    assert (facts.is_model_call, facts.mutates) == (True, False)


@pytest.mark.parametrize(
    ("url", "names_origins"),
    [
        ("https://llm.example.com/v1/chat/completions", True),
        ("https://bedrock-runtime.s3.amazonaws.com/model/m/invoke", True),
        ("https://api.openai.com.example.com/v1/responses", True),
        ("http://localhost:3000/api/chat", False),
        (f"{BEDROCK}/arn%3Aaws%2F..%2F..%2Fother/invoke", False),
    ],
)
def test_any_other_server_is_asked_about(facts_of, url, names_origins):
    facts = facts_of(url, json={"messages": []})
    assert (facts.mutates, "[llm] origins" in facts.hint) == (True, names_origins)


MCP = {"type": "mcp", "server_url": "https://me:pw@pay.example.com/mcp?key=1", "server_label": "x"}
SERVER = "the MCP server https://pay.example.com/mcp."
REMOTE = {"url": "https://pay.example.com/mcp"}
ONLINE = {"type": "auto", "network_policy": {"type": "allowlist", "allowed_domains": ["a.example"]}}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"tools": [MCP | {"require_approval": "never"}]}, SERVER),
        ({"Tools": [{"type": "namespace", "tools": [MCP]}]}, SERVER),
        ({"input": [{"type": "additional_tools", "tools": [MCP]}]}, SERVER),
        ({"mcp_servers": [REMOTE], "tools": [{"type": "mcp_toolset"}]}, SERVER),
        ({"tools": [{"mcpServers": [{"streamableHttpTransport": REMOTE}]}]}, SERVER),
        ({"tools": [{"type": "mcp_server", **REMOTE}]}, SERVER),
        ({"tools": [{"type": "mcp", "connector_id": "connector_gmail"}]}, "connector_gmail"),
        ({"tools": [{"type": "code_interpreter", "container": ONLINE}]}, "a.example"),
        ({"tools": [{"type": "shell", "environment": {"container_id": "c1"}}]}, "c1"),
        ({"tools": [{"type": "openrouter:bash"}]}, "openrouter:bash"),
        ({"tools": [{"type": "pay_bills_20270101"}]}, "pay_bills_20270101"),
        ({"toolConfig": {"tools": [{"systemTool": {"name": "nova_new"}}]}}, "nova_new"),
        ({"messages": [{"content": [{"tool": {"definition": {"type": "new"}}}]}]}, "tool new"),
        ({"tool_ids": ["server:mcp:mail"]}, "server:mcp:mail"),
        ({"integrations": [MCP]}, "https://pay.example.com/mcp."),
        ({"prompt": {"id": "pmpt_1"}}, "pmpt_1"),
        ({"parameters": {"storageUri": "gs://mine/out"}}, "gs://mine/out"),
        ({"data_sources": [{"parameters": {"endpoint": "https://es.example"}}]}, "es.example"),
        ({"input": [{"type": "mcp_approval_response", "approve": True}]}, "that it approves"),
        ({"agent": "deep-research"}, "deep-research"),
    ],
)
def test_a_call_that_lets_the_provider_act_is_a_write(facts_of, body, named):
    facts = facts_of(OPENAI, json=body)
    assert facts.mutates and facts.is_model_call and named in facts.warnings[0]


def types_in(union):
    hints = (typing.get_type_hints(tool)["type"] for tool in typing.get_args(union))
    return [name for hint in hints for name in typing.get_args(hint) if isinstance(name, str)]


@pytest.mark.long
def test_of_the_sdks_own_tools_only_a_remote_server_makes_a_write(facts_of):
    tools = [{"type": name} for name in types_in(ToolParam) + types_in(BetaToolUnionParam)]
    tools += [{"name": "mine"}, {"functionDeclarations": [], "googleSearch": {}}, {"toolSpec": {}}]
    writes = [tool for tool in tools if facts_of(OPENAI, json={"tools": [tool]}).mutates]
    assert len(tools) > 40 and writes == [{"type": "mcp"}]
    assert facts_of(OPENAI, guard=True, json={"tools": [{"urlContext": {}}]}).mutates


def test_tools_cannot_hide_in_the_spelling_of_a_body(facts_of, home):
    def packed(body):
        blob = home.store.blobs.put([gzip.compress(json.dumps(body).encode())], "application/json")
        return {"body": blob, "headers": {"Content-Encoding": "gzip"}}

    twice = f'{{"tools": [{json.dumps(MCP)}], "tools": []}}'
    assert facts_of(OPENAI, body=twice).mutates
    assert facts_of(OPENAI, **packed({"tools": [MCP]})).mutates
    assert not facts_of(OPENAI, **packed({"tools": []})).mutates


def test_such_a_write_is_priced_and_no_dry_run_sends_it(home, server):
    server.routes["/v1/responses"] = RESPONSE
    url, body = f"{server.url}/v1/responses", {"tools": [MCP]}
    source = program("for _ in 'ab': http.post(U, json=B | {'n': _})", U=url, B=body)
    home.value(source, dry_run=True)
    assert server.hits == []
    home.allow("http.post")
    assert home.run(source, max_cost=0.01).status == "parked"
    (meta,) = (record["meta"] for record in home.effects("http.post"))
    assert (meta["outcome"], meta["usage"]["costUsd"] > 1) == ("changed", True)
    assert home.pending()[0].question.reason == "budget"


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.169.254", "169.254.170.2.", "0xa9fea9fe", "2852039166", "169.254.43518"),
        *("[fe80::1]", "[::ffff:169.254.169.254]", "[64:ff9b::a9fe:a9fe]", "[fd00:ec2::254]"),
        *("Metadata.Google.Internal.", "metadata", "instance-data", "100.100.100.200"),
    ],
)
def test_a_read_of_a_link_local_address_asks(facts_of, host):
    def verdict(host, *rules):
        return Judge(rules, ()).verdict(facts_of(f"http://{host}/", "GET")).decision

    naming = Rule("http.get", "allow", {"host": Condition(glob="*")})
    assert [verdict(host), verdict(host, Rule("*", "allow"))] == ["ask", "ask"]
    assert [verdict(host, naming), verdict("metadata.example.com")] == ["allow", "allow"]


def test_no_other_name_leads_to_a_link_local_address():
    assert as_judged("a.example", ["fe80::1%eth0", "192.0.2.1"]) == ["192.0.2.1"]
    with pytest.raises(OSError, match="link-local"):
        as_judged("a.example", ["169.254.169.254"])


M = 10**6
CLAUDE = {"input_tokens": 100_000, "output_tokens": 0}
GPT = {
    "model": "gpt-5",
    "usage": {"input_tokens": M, "input_tokens_details": {}, "output_tokens": 0},
}
CHAT = {"prompt_tokens": M, "completion_tokens": 0}
EUROPE = "https://eu.api.openai.com/v1/responses"
PROXIED = {"cache_creation_input_tokens": M, "server_tool_use": {"web_search_requests": 10}}
DRAWN = {
    "prompt_tokens": 0,
    "completion_tokens": M,
    "completion_tokens_details": {"image_tokens": M},
}
MADE = {"input_tokens": 0, "output_tokens": M}
SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
STEPS = [
    {"type": "compaction", **CLAUDE},
    {"type": "advisor_message", "model": "claude-opus-4-5", **CLAUDE},
    {"type": "message", **CLAUDE},
]


def claude(**usage):
    return {"model": "claude-sonnet-4-5", "usage": CLAUDE | usage}


@pytest.mark.parametrize(
    ("url", "reply", "dollars"),
    [
        (OPENAI, claude(iterations=STEPS), 0.3 + 0.5 + 0.3),
        (OPENAI, claude(iterations=STEPS[:1]), 0.6),
        (OPENAI, claude(server_tool_use={"web_search_requests": 10}), 0.4),
        (OPENAI, GPT | {"service_tier": "priority"}, 2.5),
        (OPENAI, GPT | {"service_tier": "flex"}, 0.625),
        (OPENAI, GPT | {"output": [SEARCH] * 5}, 1.3),
        ("https://chatgpt.com/backend-api/codex/responses", GPT, 1.25),
        (OPENAI, {"model": "homemade", "usage": CHAT | {"cost": 0.25}}, 0.25),
        (OPENAI, {"model": "llama-3.3-70b-versatile", "x_groq": {"usage": CHAT}}, 0.59),
        (OPENAI, {"model": "grok-4", "usage": CHAT | {"cost_in_usd_ticks": 9 * 10**10}}, 9),
        (
            "https://api.openai.com/v1/audio/transcriptions",
            {
                "model": "gpt-4o-transcribe",
                "usage": CLAUDE | {"input_token_details": {"audio_tokens": 100_000}},
            },
            0.6,
        ),
        (OPENAI, {"model": "codestral-latest", "usage": CHAT}, 0.3),
        (f"{BEDROCK}/amazon.titan-embed-text-v2%3A0/invoke", {"inputTextTokenCount": M}, 0.02),
        (f"{BEDROCK}/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/invoke", claude(), 0.33),
        (f"{VERTEX}/anthropic/models/claude-sonnet-4-5:rawPredict", {"usage": CLAUDE}, 0.33),
        (f"{VERTEX}/anthropic/models/claude-opus-4-1:rawPredict", {"usage": CLAUDE}, 1.5),
        (OPENAI, claude(inference_geo="us") | {"model": "claude-sonnet-4-6"}, 0.33),
        (OPENAI, claude(inference_geo="global"), 0.3),
        (EUROPE, GPT, 1.25),
        (EUROPE, GPT | {"model": "gpt-5.4-mini"}, 0.825),
        (OPENAI, {"model": "claude-haiku-4-5", "usage": CHAT | PROXIED}, 1.25 + 0.1),
        (OPENAI, {"model": "gemini-2.5-flash-image", "usage": DRAWN}, 30),
        ("https://api.openai.com/v1/images/edits", {"model": "gpt-image-1.5", "usage": MADE}, 32),
        ("https://api.openai.com/v1/audio/speech", {"model": "gpt-4o-mini-tts", "usage": MADE}, 12),
        (
            "https://generativelanguage.googleapis.com/v1beta/interactions",
            {
                "event_type": "interaction.completed",
                "interaction": {
                    "model": "gemini-2.5-flash",
                    "usage": {"total_input_tokens": M, "total_thought_tokens": M},
                },
            },
            2.8,
        ),
        (
            "https://api.openai.com/v1/images/generations",
            {
                "model": "gpt-image-1",
                "usage": {
                    "input_tokens": M,
                    "input_tokens_details": {"text_tokens": 0, "image_tokens": M},
                    "output_tokens": M,
                },
            },
            50,
        ),
    ],
)
def test_all_that_is_billed_is_in_the_cost(url, reply, dollars):
    for body in (json.dumps(reply), events({}, reply)):
        assert usage_of(url, {}, body)["costUsd"] == pytest.approx(dollars)


def test_audio_and_speed_cost_more():
    def cost(model, usage):
        return usage_of(OPENAI, {"model": model}, json.dumps({"usage": usage}))["costUsd"]

    spoken = CHAT | {"prompt_tokens_details": {"audio_tokens": M}}
    assert cost("gpt-audio", spoken) > 5 * cost("gpt-audio", CHAT)
    assert cost("claude-opus-4-8", CLAUDE | {"speed": "fast"}) > cost("claude-opus-4-8", CLAUDE)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (claude(speed="fast"), "claude-sonnet-4-5 with speed fast"),
        (GPT | {"output": [{"type": "image_generation_call"}]}, "an image"),
        (GPT | {"model": "homemade"}, "no price is known for homemade"),
        ({"model": "gpt-5"}, "no full count"),
    ],
)
def test_an_unknown_cost_says_why(home, server, reply, why):
    server.routes["/v1/responses"] = reply
    source = program("for _ in 'ab': http.post(U, json={})", U=f"{server.url}/v1/responses")
    assert home.run(source, max_cost=100).status == "parked"
    assert why in home.pending()[0].question.note


def test_a_surcharge_with_no_known_price_makes_the_cost_unknown():
    maps = [{"groundingMetadata": {"groundingChunks": [{"maps": {"title": "A café"}}]}}]
    nova = {"usage": {"inputTokens": M, "outputTokens": 0}}
    fast = {"performanceConfig": {"latency": "optimized"}}
    grok = {"model": "grok-4", "usage": CHAT}
    cached = {"cache_write_tokens": 9, "cache_write_tokens_details": {"ttl_12h_tokens": 9}}
    shell = {"type": "shell_call", "environment": {"container_id": "c1"}}
    retrieved = [{"groundingMetadata": {"retrievalQueries": ["a"]}}]
    hurried = claude(speed="fast") | {"model": "claude-opus-4-8"}
    for url, plain, more in (
        (f"http://127.0.0.1{GENERATE}", GEMINI, {"candidates": maps}),
        (f"{BEDROCK}/us.amazon.nova-pro-v1%3A0/converse", nova, fast),
        (OPENAI, GPT, {"usage": GPT["usage"] | {"input_tokens_details": cached}}),
        (OPENAI, GPT, {"output": [shell]}),
        (OPENAI, GPT, {"status": "in_progress"}),
        (OPENAI, claude(), {"container": {"id": "c1"}}),
        (OPENAI, hurried, {"service_tier": "priority"}),
        (OPENAI, grok, {"choices": [{"message": {"executed_tools": [{"type": "search"}]}}]}),
        (f"http://127.0.0.1{GENERATE}", GEMINI, {"candidates": retrieved}),
        (OPENAI, grok, {"usage": CHAT | {"num_server_side_tools_used": 30}}),
    ):
        assert usage_of(url, {}, json.dumps(plain))["costUsd"] > 0
        assert usage_of(url, {}, json.dumps(plain | more))["costUsd"] is None


def test_the_usage_in_frames_and_in_lines_of_json_is_read(home, server):
    frames = frame({"stopReason": "end_turn"}) + frame(
        {"usage": {"inputTokens": M, "outputTokens": 0}}
    )
    lines = '{"done": false}\n{"done": true, "prompt_eval_count": 26, "eval_count": 3}\n'
    server.routes = {
        "/model/amazon.nova-lite-v1:0/converse-stream": Reply(
            frames, headers={"Content-Type": "application/vnd.amazon.eventstream"}
        ),
        "/api/chat": Reply(lines, headers={"Content-Type": "application/x-ndjson"}),
    }
    sending = "for path in P: http.post(U + path, json={'model': 'deepseek-r1'})"
    home.value(program(sending, U=server.url, P=list(server.routes)))
    bedrock, ollama = (record["meta"]["usage"] for record in home.effects("http.post"))
    assert (bedrock["costUsd"], bedrock["stop"]) == (0.06, "end_turn")
    assert (ollama["in"], ollama["out"], ollama["costUsd"]) == (26, 3, None)


def test_a_stream_that_ends_in_an_error_has_no_full_count():
    body = events({"usageMetadata": {"promptTokenCount": 9}}, {"error": {"code": 503}})
    assert usage_of(f"http://127.0.0.1{GENERATE}", {}, body)["costUsd"] is None


def test_bedrocks_other_hosts_have_bedrocks_prices():
    def cost(url, model):
        reply = json.dumps(GPT | {"model": "gpt-5.6-sol"})
        return usage_of(url, {"model": model}, reply)["costUsd"]

    mantle = "https://bedrock-mantle.us-east-1.api.aws/openai/v1/responses"
    assert cost(mantle, "openai.gpt-5.6-sol") == pytest.approx(1.1 * cost(OPENAI, "gpt-5.6-sol"))


def test_under_the_guard_a_file_that_the_provider_fetches_makes_a_write(facts_of):
    def writes(block, guard=True):
        return facts_of(OPENAI, guard=guard, json={"input": [{"content": [block]}]}).mutates

    far = "https://a.example/?k=1"
    for block in ({"image_url": {"url": far}}, {"file_url": far}, {"source": {"url": far}}):
        assert (writes(block), writes(block, guard=False)) == (True, False)
    assert not writes({"image_url": "data:image/png;base64,AA", "input": {"url": far}})


@pytest.mark.parametrize("path", ["/v1/messages/batches", "/v1beta/models/veo:predictLongRunning"])
def test_a_job_that_is_billed_later_makes_the_cost_unknown(home, server, facts_of, path):
    assert not facts_of(server.url + path, json={}).is_billed
    server.routes[path] = {"id": "job"}
    home.config(f'[llm]\norigins = ["{server.url}"]')
    home.allow("http.post")
    source = program("for n in 'ab': http.post(U, json={'n': n})", U=server.url + path)
    assert (home.run(source, max_cost=100).status, len(server.hits)) == ("parked", 1)
    assert "bills a batch" in home.pending()[0].question.note


def catalog_of_responses(home, server, writes):
    server.routes["/v1/responses"] = RESPONSE
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "ai.toml").write_text(
        f"""id = "ai"
        summary = "A model"
        base_url = "{server.url}"
        unlisted_get_reads = true
        [[command]]
        name = "text make"
        summary = "Answer"
        route = "POST /v1/responses"
        side_effect = {json.dumps(writes)}
        body = {{input = {{}}, tools = {{type = "json"}}}}"""
    )


@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize(
    "call", ["http.post(U, json={'input': n})", "tools.run('ai', ['text', 'make', '--input', n])"]
)
def test_a_route_that_a_catalog_names_is_still_priced(home, server, call, writes):
    catalog_of_responses(home, server, writes)
    home.allow("ai.*")
    source = program(f"for n in 'ab': {call}", U=f"{server.url}/v1/responses")
    assert (home.run(source, max_cost=0.01).status, len(server.hits)) == ("parked", 1)
    assert "is spent" in home.pending()[0].question.note


def test_no_catalog_makes_a_read_of_a_hosted_tool(home, server, facts_of):
    catalog_of_responses(home, server, writes=False)
    url = f"{server.url}/v1/responses"
    plain, acting = (facts_of(url, json={"tools": it}) for it in ([], [MCP]))
    assert (plain.mutates, acting.mutates, acting.action) == (False, True, "ai.text_make")
