"""What a service's answer says became of a write, by its catalog."""

import json

import pytest

from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from tests.auth.scenes import Console, Mock, agree
from tests.support.server import Reply
from tests.support.steps import approve, deny, program

SHOP = """
id = "shop"
base_url = "URL/shop"
[[command]]
name = "order"
route = "POST /order"
side_effect = true
"""
FAILURES = """
[[failure]]
status = [500]
when."fault.kind" = "sold_out"
reason = "fault.kind"
[[failure]]
when.done = 0
outcome = "unknown"
"""
MUTATION = {"query": "mutation { close(id: 1) { id } }"}


def echo(hit):
    return Reply(json.loads(hit.headers["X-Answer"]), int(hit.headers["X-Status"]))


def told(home):
    with Client() as client:
        return "\n".join(line.text for line in receipt(client.traces.of(home.find()), 50))


def test_a_catalog_decides_what_became_of_each_write(home, server, other_server):
    home.config(f"""
        [tools.slack]
        base_url = "{server.url}/api"
        [tools.github]
        base_url = "{server.url}/gh"
        [tools.tracker]
        graphql = "{other_server.url}/v1/gql"
    """)
    home.places.tools.mkdir()
    (home.places.tools / "shop.toml").write_text(SHOP.replace("URL", server.url) + FAILURES)
    home.allow("*")
    post, errors = f"{server.url}/api/chat.postMessage", [{"message": "No\nway"}, {"message": "b"}]
    graphs = (f"{server.url}/gh/graphql", f"{other_server.url}/v1/gql", f"{server.url}/undeclared")
    order = f"{server.url}/shop/order"
    cases = [
        (post, 200, {"ok": True, "warning": "w"}, "changed", None),
        (post, 200, {"ok": False, "error": "channel_not_found"}, "failed", "channel_not_found"),
        (post, 200, {"ok": False, "error": "fatal_error"}, "unknown", "fatal_error"),
        (post, 200, {"ok": False, "error": "internal_error"}, "unknown", "internal_error"),
        (post, 200, {"ok": False}, "failed", "error"),
        (post, 200, {"ok": False, "error": "x" * 999}, "failed", "x" * 200 + "…"),
        (post, 429, {"ok": False, "error": "ratelimited"}, "failed", "ratelimited"),
        (post, 502, {"ok": False, "error": "down"}, "unknown", "down"),
        (f"{server.url}/api/stars.add", 200, {"ok": False, "error": "no"}, "failed", "no"),
        (f"{server.url}/elsewhere", 200, {"ok": False, "error": "no"}, "changed", None),
        (f"{server.url}/gh/x", 422, {"message": "Invalid"}, "failed", "Invalid"),
        *((url, 200, {"errors": errors}, "failed", "No way") for url in graphs),
        *((url, 200, {"data": None, "errors": errors}, "unknown", "No way") for url in graphs),
        (graphs[0], 200, {"data": {"a": 1}, "errors": errors}, "unknown", "No way"),
        (graphs[0], 200, {"data": {"a": 1}, "errors": []}, "changed", None),
        (order, 500, {"fault": {"kind": "sold_out"}}, "failed", "sold_out"),
        (order, 200, {"done": 0}, "unknown", "error"),
        (order, 200, {"done": False}, "changed", None),
    ]
    requests = []
    for index, (url, status, answer, *_) in enumerate(cases):
        for each in (server, other_server):
            each.routes[url.removeprefix(each.url)] = echo
        body = {**MUTATION, "variables": {"n": index}} if url in graphs else {"text": str(index)}
        headers = {"X-Answer": json.dumps(answer), "X-Status": str(status)}
        kept = "blob" if index % 2 else "text"
        requests.append({"url": url, "json": body, "headers": headers, "response": kept})
    source = program("for each in ALL: http.post(**each)", ALL=requests)
    home.value(source, approve)
    found = [(it["meta"]["outcome"], it["meta"].get("complaint")) for it in home.effects("http")]
    assert found == [case[3:] for case in cases]
    lines = told(home).splitlines()
    assert any(it.startswith("failed") and "channel_not_found" in it for it in lines), lines


def test_a_failed_write_may_be_retried_and_an_unknown_one_is_held(home, server):
    home.config(f'[tools.slack]\nbase_url = "{server.url}"\ncredential = ""')
    home.allow("*")
    codes = ["ratelimited", "fatal_error"]
    server.routes["/chat.postMessage"] = lambda hit: {"ok": False, "error": codes.pop(0)}
    body = "for _ in 'abc': tools.run('slack', 'chat post-message --channel C1 --text hi')"
    done = home.cli("run", home.write("post.py", program(body)), "--on-ask", "park")
    assert len(server.hits) == 2 and "uncertain" in home.pending()[0].note
    lines = done.stderr.splitlines()
    assert any(it.startswith("failed: ") and "200 ratelimited" in it for it in lines), lines
    assert any(it.startswith("unknown: ") and "200 fatal_error" in it for it in lines)
    assert "ratelimited" in home.cli("writes").stdout


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_that_keeps_the_method_changed_nothing(home, server, status):
    home.config(f'[tools.github]\nbase_url = "{server.url}"\ncredential = ""')
    home.allow("*")
    server.routes["/repos/o/r/issues"] = Reply("", status, {"Location": "/moved"})
    create = "tools.run('github', 'issues create --owner o --repo r --title t').status"
    assert home.value(program(f"return [{create}, {create}]"), deny) == [status] * 2
    assert [it["meta"]["outcome"] for it in home.effects("tool.run")] == ["failed"] * 2
    assert "changed  nothing" in told(home) and f"{status} redirected, nothing changed" in told(
        home
    )


@pytest.mark.parametrize(
    ("code", "is_dead"),
    [("token_revoked", True), ("invalid_auth", True), ("account_inactive", True), ("no", False)],
)
def test_a_dead_token_counts_as_a_401(home, server, memory_keyring, code, is_dead):
    mock = Mock(home, server)
    mock.configure(f'[tools.slack]\nbase_url = "{server.url}"\ncredential = "connector.oauth.acme"')
    mock.connect({"access_token": "access-one"})
    server.routes["/auth.test"] = {"ok": False, "error": code}
    body = "tools.run('slack', 'auth test')\nreturn oauth.status('acme')['connected']"
    assert home.value(program(body)) is not is_dead
    assert home.effects("tool.run")[0]["meta"]["complaint"] == code
    mock.answers.append({"access_token": "access-two"})
    console = Console(home, agree)
    console.value(program("oauth.connect('acme')"))
    assert ("consent" in console.reasons) is is_dead


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ('reason = "error"', "would fit every success"),
        ('has = ["errors[]"]', "must name one field"),
        ("when.code = []", "fits nothing"),
        ("status = [42]", "from 200 to 599"),
        ('has = ["a"]\noutcome = "changed"', "outcome"),
        ("when.ok = false\n[[failure]]\nwhen = { ok = false, code = 1 }", "swap them"),
    ],
)
def test_a_failure_that_makes_no_sense_is_refused(load, declared, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(SHOP.replace("URL", "https://shop.example") + "[[failure]]\n" + declared)
