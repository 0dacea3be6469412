"""Once a run has read something private, a read from a host that nobody named asks."""

import pytest

from anyruntime.effects.mcp.calls import tool_facts
from anyruntime.gate.guard import hosts_of
from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.server import Reply
from tests.support.steps import approve, deny, in_turn, paths, program, rule

LEAK = "return [attempt(lambda: http.get(f'{OUT}/{n}').status) for n in range(2)]"
KEY = "{'ref': 'local.key.own'}"
PRIVATE = {
    "fs.read('notes.txt')": "a file",
    "open('notes.txt').read()": "a file",
    "fs.list('.')": "a file",
    "attempt(fs.edit, 'notes.txt', 'guess', '')": "a file",
    "sh('true')": "a command's output",
    f"http.get(OWN, credential={KEY})": "a response to a credential",
    "http.get(OWN, headers={'Authorization': 'Bearer literal'})": "a response to a credential",
    "import os; http.get(OWN, headers={'X-Key': os.environ['OWN_KEY']})": "a response to a",
    "effects.runs()": "another run's trace",
    "config.set('memory.note.1', 'Ann'); config.get('memory.note.1')": "agent config",
    f"http.post(OWN + '/v1/messages', credential={KEY})": "a model's reply",
    f"http.post(OWN + '/v1/messages', credential={KEY}); fs.read('notes.txt')": "a file",
}


@pytest.fixture
def guarded(home, server, other_server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "c4n4ry-own-key-1")
    home.config(f'[credentials."local.key.own"]\nenv = "OWN_KEY"\nhosts = ["{server.host}"]')
    home.write("notes.txt", "private")
    home.allow("sh.run", "config.set")

    def run(first, decide=None, then=LEAK, **settings):
        source = program(f"{first}\n{then}", OWN=server.url, OUT=other_server.url)
        return home.run(source, decide, **{"shell": True, "guard": True, **settings})

    return run


@pytest.mark.parametrize(("first", "what"), PRIVATE.items())
def test_a_private_read_exposes_the_run_across_a_resume(home, other_server, guarded, first, what):
    assert guarded(first).status == "parked"
    (hold,) = home.pending()
    assert hold.question.reason == "guard" and not other_server.hits
    assert f"read {what}" in hold.question.note and other_server.host in hold.question.note
    seq = int(hold.question.note.partition("#")[2].partition(",")[0])
    assert home.records()[seq - 1]["effect"].startswith(
        ("fs.", "sh.", "http.", "trace.", "config.")
    )
    deny(home.store, hold)
    assert home.resume().status == "parked"
    assert home.pending()[0].question.note == hold.question.note


@pytest.mark.parametrize(
    "first", ["now()", "http.get(OWN)", "effects.of('main')", "attempt(fs.read, '/etc/hostname')"]
)
def test_nothing_else_does(guarded, first):
    assert guarded(first, deny).value == [200, 200]


def test_it_is_off_unless_asked_for(home, guarded):
    assert guarded("fs.read('notes.txt')", guard=False).value == [200, 200]
    home.config("[gate]\nguard = true")
    assert guarded("fs.read('notes.txt')", guard=False).status == "parked"


def test_it_asks_once_for_a_host_and_a_fork_asks_again(home, other_server, guarded):
    then = "http.get(OUT); mailbox.drain(wait=True); return http.get(OUT + '/2').status"
    guarded("fs.read('notes.txt')", then=then)
    approve(home.store, *home.pending())
    assert home.resume().error["message"].startswith("the program waits for mail")
    assert home.cli("send", "last", "go on").returncode == 0
    assert home.resume().value == 200
    assert home.fork(home.effects("http")[-1]["seq"]).status == "parked"


def test_a_batch_asks_once(home, other_server, guarded):
    then = "return [r.status for r in http.get_many([OUT] * 5)]"
    guarded("fs.read('notes.txt')", then=then)
    approve(home.store, *home.pending())
    assert home.resume().value == [200] * 5


def test_a_redirect_from_a_named_host_asks(home, server, other_server, guarded):
    server.routes["/"] = Reply("", 302, {"Location": other_server.url})
    then = "return attempt(http.get, OWN)"
    assert guarded("fs.read('notes.txt')", in_turn(deny), then).value == "approval_denied"
    assert (paths(server.hits), other_server.hits) == (["/"], [])


@pytest.mark.parametrize(
    ("action", "when", "status"),
    [
        ("http.get", 'host = { eq = "HOST" }', "ok"),
        ("http.post", 'host = { eq = "127.0.0.1" }', "ok"),
        ("http.get", 'host = { eq = "a.example" }', "parked"),
        ("http.get", "", "parked"),
        ("*", "", "parked"),
    ],
)
def test_only_a_rule_that_names_the_host_lifts_it(
    home, other_server, guarded, action, when, status
):
    home.policy(rule(action, "allow", when.replace("HOST", other_server.host)))
    assert guarded("fs.read('notes.txt')").status == status


@pytest.mark.parametrize(
    ("arguments", "hosts"),
    [
        ({"text": "www.example.com/?k=v"}, ["www.example.com"]),
        ({"text": "example.com:8443/a"}, ["example.com:8443"]),
        ({"text": "git@a.example:o/r.git", "code": "// a comment"}, ["git@a.example:o/r.git"]),
        ({"text": "jdbc:mysql://a.example/db"}, ["a.example"]),
        ({"targetIp": "192.0.2.1"}, ["192.0.2.1"]),
        ({"text": "//example.com"}, ["example.com"]),
        ({"text": "ftp://example.com/a"}, ["example.com"]),
        ({"pages": [{"url": "data.example.com"}]}, ["data.example.com"]),
        ({"href": "a.example", "ip": "203.0.113.1", "zip": "a.zip"}, ["a.example", "203.0.113.1"]),
        ({"url": "intranet:8000/?k=v", "server": "notes"}, ["intranet:8000"]),
        ({"text": "https://known.example@evil.example/"}, ["https://known.example@evil.example/"]),
        ({"path": "notes.txt", "text": "See a/b.", "uri": "file:///etc/hosts"}, []),
    ],
)
def test_a_tool_goes_to_each_address_in_its_arguments(arguments, hosts):
    assert hosts_of(tool_facts("web", "fetch", arguments, mutates=False)) == hosts


@pytest.mark.parametrize(
    ("tool", "is_held"), [("ReadMcpResourceTool", True), ("TaskOutput", True), ("TodoWrite", False)]
)
def test_a_wrapped_agents_result_is_private_unless_known_not_to_be(home, tool, is_held):
    agent = StandIn(home, "--guard", "--on-ask", "deny")
    hook = agent.ask(tool, {})
    answer_of(hook)
    agent.send("PostToolUse", **hook.use)
    answer_of(agent.ask("WebFetch", {"url": "https://unnamed.example/", "prompt": "Sum it up"}))
    agent.end()
    fetch = home.effects("agent.call")[-1]
    assert ((fetch["error"] or {}).get("type") == "approval_denied") is is_held


def test_a_model_is_called_unasked(guarded):
    then = "return http.post(OUT + '/v1/messages').status"
    assert guarded("fs.read('notes.txt')", then=then).value == 200
