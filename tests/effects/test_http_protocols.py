"""Which POSTs of git, MCP and the package registries are reads, and which only look like one."""

import json

import pytest

from anyruntime.config import UserConfig
from anyruntime.effects import find_effect
from anyruntime.effects.http.request import Payload
from anyruntime.environment import Environment
from anyruntime.model.options import Options
from anyruntime.model.titles import title_of
from tests.support.server import Reply
from tests.support.steps import program

FETCH = {"Content-Type": "application/x-git-upload-pack-request"}
PUSH = {"Content-Type": "application/x-git-receive-pack-request"}
MCP = {"Accept": "application/json, text/event-stream"}
LISTING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
OLD, NEW = "a" * 40, "b" * 40


def packets(*lines):
    return "".join(f"{len(line) + 4:04x}{line}" for line in lines) + "0000"


@pytest.fixture
def facts_of(home):
    environment = Environment(home.places, UserConfig(), Options(program="x", workspace="."))

    def describe(address, headers, body):
        payload = Payload(f"https://{address}", headers=headers, body=body)
        return find_effect("http.post").describe(environment, payload)

    return describe


@pytest.mark.parametrize(
    ("address", "headers", "body"),
    [
        ("git.example/a.git/git-upload-pack", FETCH, packets("command=ls-refs\n")),
        ("git.example/a.git/git-receive-pack", PUSH, "0000"),
        ("git.example/a.git/info/lfs/objects/batch", {}, '{"operation": "download"}'),
        ("npm.example/-/npm/v1/security/advisories/bulk", {}, "{}"),
        ("api.osv.dev/v1/querybatch", {}, "{}"),
        ("tools.example/api/mcp/", MCP, LISTING),
        ("mcp.tools.example/", MCP, LISTING),
    ],
)
def test_a_look_up_is_a_read(facts_of, address, headers, body):
    assert not facts_of(address, headers, body).mutates


@pytest.mark.parametrize(
    ("address", "headers", "body"),
    [
        ("git.example/a.git/git-upload-pack", FETCH, '{"text": "hello"}'),
        ("git.example/send?x=/git-upload-pack", FETCH, "0000"),
        ("git.example/send;/git-upload-pack", FETCH, "0000"),
        ("git.example/git-upload-pack", {**FETCH, "X-HTTP-Method-Override": "DELETE"}, "0000"),
        ("git.example/a.git/git-receive-pack", PUSH, "0000" + packets(f"{OLD} {NEW} refs/x\0")),
        ("git.example/a.git/info/lfs/objects/batch", {}, '{"operation": "upload"}'),
        ("hooks.example/-/npm/v1/security/audits?text=hello", {}, ""),
        ("other.example/v1/querybatch", {}, "{}"),
        ("shop.example/orders/7/cancel", MCP, LISTING),
        ("api.github.com/repos/ada/mcp/forks", MCP, LISTING),
        ("tools.example/mcp", MCP, LISTING.replace("tools/list", "tools/call")),
        ("tools.example/mcp", MCP, LISTING.replace('"id"', '"method": "tools/call", "id"')),
        ("tools.example/mcp", MCP, LISTING.replace('"id"', '"Method": "tools/call", "id"')),
        ("tools.example/mcp", MCP, f"[{LISTING}]"),
    ],
)
def test_what_only_resembles_a_look_up_is_a_write(facts_of, address, headers, body):
    assert facts_of(address, headers, body).mutates


def test_a_push_shows_its_options_and_reads_no_ref_as_a_template(facts_of):
    commands = packets(f"shallow {OLD}", f"{OLD} {NEW} refs/heads/{{host}}\0 push-options")
    facts = facts_of("git.example/a.git/git-receive-pack", PUSH, commands + packets("ci.skip"))
    assert title_of(facts, {}).text == "Push {host} to git.example/a"
    assert ("options", "ci.skip") in facts.details


@pytest.mark.parametrize("rest", ["0009what?0000", "00", "-0010000", ""])
def test_a_push_that_is_not_wholly_understood_is_a_plain_post(facts_of, rest):
    body = packets(f"{OLD} {NEW} refs/heads/main\0").removesuffix("0000") + rest
    facts = facts_of("git.example/a.git/git-receive-pack", PUSH, body)
    assert facts.mutates and title_of(facts, {}).text.startswith("POST ")


TWO_TRIES = """
    import json
    for id in (1, 2):
        params = {"name": "pay", "arguments": {"to": "ada"}, "_meta": {"progressToken": id}}
        call = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        http.post(U + "/mcp", headers=MCP, body=json.dumps(call), redirects=0)
"""
RAISED = {"result": {"isError": True, "content": [{"type": "text", "text": "no receipt"}]}}


@pytest.mark.parametrize(
    ("answer", "status", "is_stream", "outcomes"),
    [
        (RAISED, 200, False, ["unknown"]),
        (RAISED, 200, True, ["unknown"]),
        ({"error": {"code": -32603, "message": "oops"}}, 200, False, ["unknown"]),
        ({"method": "notifications/message"}, 200, True, ["unknown"]),
        ({}, 502, False, ["unknown"]),
        ({"error": {"code": -32602, "message": "no such tool"}}, 200, True, ["failed"] * 2),
        ({"result": {"content": []}}, 200, True, ["changed"] * 2),
    ],
)
def test_a_tool_that_may_have_acted_is_not_called_again_under_a_new_id(
    home, server, answer, status, is_stream, outcomes
):
    def reply(hit):
        message = {"jsonrpc": "2.0", "id": hit.json()["id"], **answer}
        if is_stream:
            events = f"data: {json.dumps(message)}\n\n"
            return Reply(events, status, {"Content-Type": "text/event-stream"})
        return Reply(message, status)

    server.routes["/mcp"] = reply
    home.allow("http.post")
    home.run(program(TWO_TRIES, U=server.url, MCP=MCP))
    assert [record["meta"]["outcome"] for record in home.effects("http")] == outcomes
    assert (len(server.hits), len(home.pending())) == (len(outcomes), 2 - len(outcomes))
