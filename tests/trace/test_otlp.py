import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv.attributes import (
    error_attributes,
    http_attributes,
    server_attributes,
    url_attributes,
)

from anyruntime import UsageError
from anyruntime.analysis.otlp import SendFailed, intervals, send_run
from tests.support import control
from tests.support.recorded import effect, record_run
from tests.support.server import Reply

PROGRAM = """
    @span(kind="mutator")
    def work(url, word):
        print(word)
        http.get(f"{url}/find?q={word}")
        http.post(url + "/v1/messages", json={"model": "claude-haiku-4-5", "prompt": word})
        http.post(url + "/send", json={"text": word})

    def main(args):
        work(args["url"], "can" + "ary")
"""
USAGE = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 100}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture
def collector(other_server):
    other_server.routes["/v1/traces"] = b""
    return other_server


def received(collector):
    requests = [ExportTraceServiceRequest.FromString(hit.body) for hit in collector.hits]
    resources = [resource for request in requests for resource in request.resource_spans]
    return [span for each in resources for scope in each.scope_spans for span in scope.spans]


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


@pytest.fixture
def run(home, server):
    server.routes["/v1/messages"] = {
        "model": "claude-haiku-4-5-20251001",
        "usage": USAGE,
        "stop_reason": "end_turn",
    }
    home.run(PROGRAM, lambda *asked: control.deny(*asked, "canary"), args={"url": server.url})
    return home.find()


def test_a_run_arrives_as_one_tree_without_its_bodies(home, server, run, collector):
    assert home.cli("trace", "export", run.id, "--otlp", collector.url).returncode == 0
    spans = {span.name: span for span in received(collector)}
    root, work, post = spans["agent.py"], spans["agent.work"], spans["http.post"]
    assert {span.trace_id for span in spans.values()} == {root.trace_id}
    assert (root.parent_span_id, work.parent_span_id) == (b"", root.span_id)
    assert (post.parent_span_id, spans["approval"].parent_span_id) == (work.span_id, post.span_id)
    assert root.start_time_unix_nano <= post.start_time_unix_nano <= root.end_time_unix_nano
    assert attributes(post)["anyconsole.approval.decision"] == "deny"
    assert attributes(post)["anyconsole.approval.via"] == "cli"
    assert attributes(post)["anyconsole.approval.at"] >= run.started_at
    assert attributes(post)["error.type"] == "approval_denied" and post.status.code == 2
    assert attributes(spans["http.get"])["url.full"] == f"{server.url}/find"
    chat = attributes(spans["chat claude-haiku-4-5"])
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (110, 5)
    assert chat["gen_ai.request.model"] + "-20251001" == chat["gen_ai.response.model"]
    assert [each.string_value for each in chat["gen_ai.response.finish_reasons"].values] == [
        "end_turn"
    ]
    assert not any(b"canary" in hit.body for hit in collector.hits)
    modules = (gen_ai_attributes, error_attributes, http_attributes)
    modules += (server_attributes, url_attributes)
    known = [value for module in modules for value in vars(module).values()]
    # The GenAI conventions have this name before the package of all conventions does.
    known.append("gen_ai.usage.cache_write.input_tokens")
    names = {name for span in spans.values() for name in attributes(span)}
    assert [n for n in names if not n.startswith("anyconsole.") and n not in known] == []


@pytest.mark.parametrize(
    ("url", "provider", "model"),
    [
        ("api.x.ai/v1/chat/completions", "x_ai", "asked"),
        ("api.groq.com/openai/v1/chat/completions", "groq", "asked"),
        ("api.deepseek.com/chat/completions", "deepseek", "asked"),
        ("api.mistral.ai/v1/chat/completions", "mistral_ai", "asked"),
        ("generativelanguage.googleapis.com/v1/models/g-3:generateContent", "gcp.gemini", "g-3"),
    ],
)
def test_a_provider_has_the_conventions_name(home, url, provider, model):
    request = {"url": f"https://{url}", "body": '{"model": "asked"}' if model == "asked" else "{}"}
    run = record_run(home.store, [effect("http.post", request, usage={"cacheWrite": 7})])
    (_, call) = (each.attributes for each in intervals(home.store, run, bodies=False))
    assert provider in {name.value for name in gen_ai_attributes.GenAiProviderNameValues}
    assert (call["gen_ai.provider.name"], call["gen_ai.request.model"]) == (provider, model)
    assert call["gen_ai.usage.cache_write.input_tokens"] == 7


def test_bodies_are_sent_when_asked_for(home, run, collector):
    send_run(home.store, run, collector.url + "/v1/traces", bodies=True)
    spans = {span.name: attributes(span) for span in received(collector)}
    assert spans["print"]["anyconsole.text"] == "canary"
    assert '{"text":"canary"}' in spans["http.post"]["anyconsole.input"]
    assert spans["http.get"]["url.full"].endswith("?q=canary")


@pytest.mark.long
def test_nothing_of_a_long_run_is_dropped(home, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    home.run("for _ in range(3000): now()")
    sent = send_run(home.store, home.find(), collector.url)
    assert len({span.span_id for span in received(collector)}) == sent == len(home.effects()) + 1


def test_a_failed_send_is_a_failure(home, run, collector):
    collector.routes["/v1/traces"] = Reply(status=401)
    done = home.cli("trace", "export", run.id, "--otlp", collector.url)
    assert done.returncode == 1 and "401" in done.stderr
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 2})
    for reply, complaint in [
        (Reply(status=302, headers={"Location": "/login"}), "302"),
        (Reply(partial.SerializeToString(), headers=PROTOBUF), "rejected 2"),
    ]:
        collector.routes["/v1/traces"] = reply
        with pytest.raises(SendFailed, match=complaint):
            send_run(home.store, run, collector.url)
    with pytest.raises(UsageError, match="URL"):
        send_run(home.store, run, collector.host)


def test_without_the_extra_it_says_how_to_install(run, collector):
    code = "import sys, anyconsole.cli.main as m; sys.modules['opentelemetry'] = None; m.main()"
    command = [sys.executable, "-c", code, "trace", "export", run.id, "--otlp", collector.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "anyconsole[otlp]" in done.stderr
