import pytest

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.model.options import Options
from tests.support.steps import approve, paths, program, rule

CATALOG = """
id = "desk"
summary = "A help desk"
base_url = "%s"

[[command]]
name = "tickets close"
summary = "Close a ticket"
route = "GET /tickets/{ticket}/close"
side_effect = true

[[command]]
name = "tickets search"
summary = "Search"
route = "POST /search"
side_effect = false
body.text = { key = "text" }
"""


@pytest.fixture
def desk(home, server):
    home.places.tools.mkdir()
    (home.places.tools / "desk.toml").write_text(CATALOG % server.url)
    return server


@pytest.mark.parametrize(
    ("line", "mutates", "capability"),
    [
        ("get https://site.invalid/a", False, "net.http"),
        ("head https://site.invalid/a", False, "net.http"),
        ("get https://site.invalid/a?_method=DELETE", True, "net.http"),
        ("post https://site.invalid/query", True, "net.http"),
        ("get http://any.invalid/spaces", False, "data.read"),
        ("post http://any.invalid/s/objects/query?a=1", False, "data.read"),
        ("post HTTP://ANY.invalid.:80/search", False, "data.read"),
        ("post http://any.invalid/aggregate", False, "data.read"),
        ("post http://any.invalid/objects?then=/query", True, "data.write"),
        ("post http://any.invalid/objects#/query", True, "data.write"),
        ("post http://any.invalid/query/../objects", True, "data.write"),
        ("post http://any.invalid/objects;/query", True, "data.write"),
        ("delete http://any.invalid/query", True, "data.write"),
        ("post http://any.invalid:81/query", True, "net.http"),
        ("post http://any.invalid@site.invalid/query", True, "net.http"),
        ("post https://api.anthropic.com/v1/messages", False, "llm.chat"),
        ("post https://llm.invalid/v1/chat/completions", False, "llm.chat"),
        ("post http://127.0.0.1:11434/v1/complete", False, "llm.chat"),
        ("post https://sms.invalid/v1/messages", True, "net.http"),
        ("post http://api.anthropic.com/v1/messages", True, "net.http"),
        ("post https://api.anthropic.com/x%2f/v1/messages", True, "net.http"),
        ("delete https://api.anthropic.com/v1/messages", True, "net.http"),
    ],
)
def test_the_route_table(home, line, mutates, capability):
    """Only describes each call: nothing is sent."""
    home.config('[any]\nbase_url = "http://any.invalid"\n[llm]\norigins = ["https://llm.invalid"]')
    options = Options(program="a.py", workspace=str(home.workspace))
    environment = Environment(home.places, load_config(home.places), options)
    verb, url = line.split()
    facts = Call(find_effect(f"http.{verb}"), {"url": url}, "1").describe(environment)
    assert (facts.mutates, facts.capability) == (mutates, capability)


@pytest.mark.parametrize(
    ("grants", "reached"),
    [
        ([], ["/read", "/write", "/v1/messages"]),
        (["data.read"], ["/read"]),
        (["data.*"], ["/read", "/write"]),
        (["llm.chat", "net.http"], ["/v1/messages"]),
    ],
)
def test_grants(home, server, grants, reached):
    home.config(f'[any]\nbase_url = "{server.url}"')
    body = """
        attempt(http.get, U + "/read")
        attempt(http.post, U + "/write")
        attempt(http.post, U + "/v1/messages")
    """
    home.value(program(body, U=server.url), approve, grants=grants)
    assert paths(server.hits) == reached
    errors = [record["error"]["type"] for record in home.effects("http") if record["error"]]
    assert errors == ["capability_denied"] * (3 - len(reached))


BOTH_DOORS = """
    return [
        attempt(lambda: tools.run("desk", f"tickets close --ticket {n}").status) for n in (1, 2)
    ] + [attempt(lambda: http.get(f"{U}/tickets/{n}/close").status) for n in (1, 2)]
"""


@pytest.mark.parametrize(
    ("decision", "outcomes"),
    [("allow", [200, "approval_denied"]), ("deny", ["policy_denied", "approval_denied"])],
)
def test_one_rule_covers_both_doors(home, desk, decision, outcomes):
    home.policy(rule("desk.tickets_close", decision, 'ticket = { eq = "1" }'))
    assert home.run(program(BOTH_DOORS, U=desk.url), on_ask="deny").value == outcomes * 2
    assert paths(desk.hits) == ["/tickets/1/close"] * 2 * (decision == "allow")
    records = home.effects("tool") + home.effects("http")
    assert {record["meta"]["action"] for record in records} == {"desk.tickets_close"}


def test_a_catalogued_post_reads_and_usage_is_never_gated(home, desk):
    body = """
        tools.run("desk", "tickets search --text a")
        http.post(U + "/search", json={"text": "a"})
        return tools.help("desk", "tickets close"), attempt(tools.run, "desk", "tickets search -x")
    """
    usage, bad_flag = home.value(program(body, U=desk.url))
    assert "--ticket" in usage and bad_flag == "tool_usage"
    assert [hit.json() for hit in desk.hits] == [{"text": "a"}] * 2


def test_an_approval_is_void_once_the_catalog_sends_something_else(home, desk, other_server):
    source = program("return attempt(tools.run, 'desk', 'tickets close --ticket 1')")
    home.run(source)
    approve(home.store, home.pending()[0])
    (home.places.tools / "desk.toml").write_text(CATALOG % other_server.url)
    assert home.resume().value == "approval_stale"
    assert not desk.hits and not other_server.hits


def test_an_approval_of_a_command_outlives_the_process(home, desk):
    (home.places.tools / "desk.toml").write_text(
        CATALOG % desk.url + '[[command]]\nname = "note"\nsummary = "Note"\nroute = "POST /note"\n'
        'side_effect = true\nquery.tag = { key = "tag", repeat = true }'
    )
    source = program("tools.run('desk', 'note --tag a --tag b')")
    home.run(source)
    assert home.resume(decide=approve).status == "ok"
    assert [hit.target for hit in desk.hits] == ["/note?tag=a&tag=b"]
