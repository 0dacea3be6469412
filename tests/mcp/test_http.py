"""A server on streamable HTTP, and signing in to it."""

import json
import random
import threading
from urllib.parse import parse_qsl

import pytest

from anyruntime.client import Client
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from tests.auth.scenes import assert_absent, attempt, query_of, redirect_for
from tests.mcp.scenes import HELLO, NEW_ERA, over_http, table, text_of
from tests.support import control
from tests.support.home import PATIENCE, eventually
from tests.support.server import Reply

EVENTS = {"Content-Type": "text/event-stream"}


@pytest.fixture
def remote(home, notes, server):
    server.routes["/mcp"] = over_http(notes)
    home.config(table(url=f"{server.url}/mcp", trust_hints=True))
    return server


def answer_calls(remote, answer):
    usual = remote.routes["/mcp"]
    remote.routes["/mcp"] = lambda hit: (answer if b"tools/call" in hit.body else usual)(hit)


def test_a_session_of_the_old_era_is_kept_and_ended(home, remote, relay):
    client = relay().greet()
    assert text_of(client.call("look")) == "{}"
    client.request("poke")
    assert client.unclaimed[0]["method"] == "roots/list"
    assert home.value(attempt("mcp.call('notes', 'look').text")) == ["{}"]
    client.end()
    later = [hit for hit in remote.hits if b'"initialize"' not in hit.body]
    assert {hit.headers["Mcp-Session-Id"] for hit in later} == {"session-1"}
    assert {hit.headers["MCP-Protocol-Version"] for hit in later} == {"2025-11-25"}
    assert [hit.method for hit in later].count("DELETE") == 2


def test_the_headers_of_the_new_era_follow_an_edit(home, remote, relay):
    client = relay(meta=NEW_ERA)
    id = client.start_call("save", shelf="top")
    edited = {"server": "notes", "tool": "save", "arguments": {"shelf": "é\r\nX: y"}}
    control.approve(home.store, client.hold(), edited)
    client.answer(id)
    sent = {name: value for name, value in remote.hits[-1].headers.items() if "mcp" in name.lower()}
    assert sent == {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "save",
        "Mcp-Param-Shelf": "=?base64?w6kNClg6IHk=?=",
    }


def test_in_the_new_era_a_cancellation_closes_the_stream(home, remote, relay):
    was_closed = threading.Event()

    def keep_alive():
        try:
            while not remote.closing.wait(0.01):
                yield b": still here\n\n"
        finally:
            was_closed.set()

    answer_calls(remote, lambda hit: Reply(keep_alive(), headers=EVENTS))
    client = relay(meta=NEW_ERA)
    id = client.start_call("look")
    eventually(lambda: any(b"tools/call" in hit.body for hit in remote.hits))
    client.cancel(id)
    assert was_closed.wait(PATIENCE)
    assert not any(b"cancelled" in hit.body for hit in remote.hits)


def test_a_broken_stream_is_read_on_and_its_call_is_not_sent_again(home, remote, relay):
    usual = remote.routes["/mcp"]

    def route(hit):
        if b"tools/call" in hit.body:
            return Reply(b"id: e1\nretry: 1\ndata:\n\ndata: {", headers=EVENTS)
        if hit.headers["Last-Event-ID"] == "e1":
            return Reply(b'data: {"id":2,\ndata: "result":{"late":1}}\n\n', headers=EVENTS)
        return usual(hit)

    remote.routes["/mcp"] = route
    assert relay().greet().call("look")["result"] == {"late": 1}
    assert sum(b"tools/call" in hit.body for hit in remote.hits) == 1


def test_what_becomes_of_a_write_that_is_not_answered(home, remote, relay, other_server):
    home.allow("mcp.*")
    client = relay().greet()
    assert "may have happened" in text_of(client.call("die"))
    huge = b"data: " + b"x" * limits.MCP_MESSAGE_BYTES + b"x\n\n"
    cases = [
        (Reply("", 502), "HTTP 502", "unknown"),
        (Reply("<html>"), "not JSON-RPC", "unknown"),
        (Reply(b": bye\n\n", headers=EVENTS), "without an answer", "unknown"),
        (Reply(huge, headers=EVENTS), "over 32 MiB", "unknown"),
        (Reply("", 307, {"Location": f"{other_server.url}/mcp"}), "correct the url", "failed"),
        (Reply("", 307, {"Location": "/mcp"}), "correct the url", "failed"),
        (Reply("", 303, {"Location": "/done"}), "pointing to /done", "unknown"),
        (Reply({"id": None, "error": {"message": "out of ink"}}, 500), "out of ink", "unknown"),
        (Reply("the runtime failed", 424), "the runtime failed", "unknown"),
        (Reply("", 401), "auth connect notes", "failed"),
        (Reply("", 404), "session has expired", "failed"),
    ]
    for index, (reply, said, outcome) in enumerate(cases):
        answer_calls(remote, lambda hit, reply=reply: reply)
        assert said in text_of(client.call("save", text=index))
        assert home.effects()[-1]["meta"]["outcome"] == outcome, said
    assert other_server.hits == []


def test_events_are_the_same_however_they_are_cut(remote, relay):
    dice = random.Random(3)

    def answer(hit):
        text = f'\ufeffdata: {{"id":{hit.json()["id"]},\r: x\rdata:"result":\ndata: "é"}}\r\n\r\n'
        data = text.encode()
        cuts = sorted(dice.sample(range(1, len(data)), 8))
        pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        return Reply(iter(pieces), headers=EVENTS)

    answer_calls(remote, answer)
    client = relay().greet()
    assert [client.call("look")["result"] for _ in range(20)] == ["é"] * 20


class Sessions:
    """Makes the server know only the sessions that it began since `live` was cleared."""

    def __init__(self, remote, refusal):
        self.live, self.begun, usual = set(), 0, remote.routes["/mcp"]

        def route(hit):
            if b'"initialize"' not in hit.body:
                return usual(hit) if hit.headers["Mcp-Session-Id"] in self.live else refusal
            assert "Mcp-Session-Id" not in hit.headers
            self.begun += 1
            self.live.add(name := f"session-{self.begun}")
            return Reply(usual(hit).body, headers={"Mcp-Session-Id": name})

        remote.routes["/mcp"] = route


NO_SESSION = {"id": None, "error": {"code": -32000, "message": "No valid session ID provided"}}


@pytest.mark.parametrize("refusal", [Reply("", 404), Reply(NO_SESSION, 400)])
def test_a_write_outlives_the_session_that_it_was_held_in(home, notes, remote, relay, refusal):
    sessions = Sessions(remote, refusal)
    client = relay().greet()
    ids = [client.start_call("save", text=text) for text in "ab"]
    client.hold(2)
    sessions.live.clear()
    for hold in home.pending():
        control.approve(home.store, hold)
    assert [text_of(client.answer(id)) for id in ids] == ['{"text": "a"}', '{"text": "b"}']
    assert (sessions.begun, len(notes.calls())) == (2, 2)
    assert [each["method"] for each in client.unclaimed] == ["notifications/tools/list_changed"]

    def approve_late(store, hold):
        sessions.live.clear()
        control.approve(store, hold)

    assert home.value(attempt("mcp.call('notes', 'save').text"), approve_late) == ["{}"]
    assert (sessions.begun, len(notes.calls())) == (4, 3)


def test_a_session_that_cannot_be_renewed_fails_one_call_and_not_the_relay(home, remote, relay):
    home.allow("mcp.*")
    sessions = Sessions(remote, Reply("", 404))
    client, usual = relay().greet(), remote.routes["/mcp"]
    client.call("look")
    sessions.live.clear()
    remote.routes["/mcp"] = lambda hit: Reply("", 503) if b"initialize" in hit.body else usual(hit)
    assert "no new one began: the server answered HTTP 503" in text_of(client.call("save"))
    assert home.effects()[-1]["meta"]["outcome"] == "failed"
    remote.routes["/mcp"] = usual
    assert text_of(client.call("save")) == "{}"


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (404, -32002, "the shelf is gone"),
        (400, -32000, "This Session's transaction has been rolled back"),
        (400, -32603, "Session expired"),
    ],
)
def test_a_tools_own_error_is_no_expired_session(home, remote, relay, status, code, message):
    error = {"code": code, "message": message}
    answer_calls(remote, lambda hit: Reply({"id": hit.json()["id"], "error": error}, status))
    home.allow("mcp.*")
    assert relay().greet().call("save")["error"] == error
    assert home.effects()[-1]["meta"]["outcome"] == "unknown"
    assert sum(b"tools/call" in hit.body for hit in remote.hits) == 1


@pytest.mark.parametrize(
    "words", ["Bad Request: No valid session ID provided", "Session not found"]
)
def test_an_sdks_refusal_with_the_requests_id_renews_the_session(home, notes, remote, relay, words):
    sessions, client = Sessions(remote, None), relay().greet()
    client.call("look")
    usual, error = remote.routes["/mcp"], {"code": -32000, "message": words}
    sessions.live.clear()
    remote.routes["/mcp"] = lambda hit: (
        usual(hit) or Reply({"id": hit.json().get("id"), "error": error}, 400)
    )
    home.allow("mcp.*")
    assert text_of(client.call("save")) == "{}"
    assert (sessions.begun, len(notes.calls())) == (2, 2)


def test_a_cookie_of_the_users_goes_beside_the_servers(home, remote, relay):
    usual, mine = remote.routes["/mcp"], "sid=cookie-of-the-user-1; theme=dark"
    remote.routes["/mcp"] = lambda hit: (
        Reply(usual(hit).body, headers={"Set-Cookie": "node=7"})
        if b'"initialize"' in hit.body
        else usual(hit)
    )
    home.config(table(url=f"{remote.url}/mcp", trust_hints=True, headers={"Cookie": mine}))
    assert text_of(relay().greet().call("look", text="cookie-of-the-user-1")) == '{"text": "***"}'
    first, *later = (hit.headers["Cookie"] for hit in remote.hits)
    assert (first, set(later)) == (mine, {f"node=7; {mine}"})


@pytest.mark.parametrize(("status", "origin"), [(301, ""), (307, ""), (307, "http://127.0.0.1:1")])
def test_a_cookie_a_redirect_and_more_headers(home, remote, relay, memory_keyring, status, origin):
    usual, key = remote.routes["/mcp"], "second-key-of-the-notes"

    def balanced(hit):
        if b'"initialize"' in hit.body:
            return Reply(usual(hit).body, headers={"Set-Cookie": "node=7; Path=/"})
        return usual(hit) if hit.headers["Cookie"] == "node=7" else Reply("", 502)

    moved = Reply("", status, {"Location": f"{origin}/mcp/"})
    remote.routes.update({"/mcp": moved, "/mcp/": balanced})
    headers = {"X-Team": "blue", "X-App": "mcp.key.app", "X-Token": "written-out-token-1"}
    home.config(table(url=f"{remote.url}/mcp", trust_hints=True, headers=headers))
    with Client(home.places) as console:
        console.secrets.save("mcp.key.app", lambda: key)
    said = text_of(relay().greet().call("look", text=f"{key} written-out-token-1"))
    assert said == '{"text": "*** ***"}'
    assert home.value(attempt("mcp.call('notes', 'look').text")) == ["{}"]
    assert {(hit.headers["X-Team"], hit.headers["X-App"]) for hit in remote.hits} == {("blue", key)}
    assert [hit.path for hit in remote.hits].count("/mcp") == 2


@pytest.mark.parametrize("headers", [{"Host": "a"}, {"Mcp-Session-Id": "a"}, {"X-A": "a\nb"}])
def test_a_header_that_cannot_be_sent_is_refused(home, headers):
    home.config(table(url="http://127.0.0.1:1/mcp", headers=headers))
    done = home.cli("mcp", "notes")
    assert (done.returncode, next(iter(headers)) in done.stderr) == (2, True)


@pytest.mark.parametrize("answers_a_post", [False, True])
def test_the_old_transport_is_named(home, remote, relay, answers_a_post):
    stream = Reply(b"event: endpoint\ndata: /messages?id=1\n\n", headers=EVENTS)
    remote.routes["/mcp"] = lambda hit: (
        stream if hit.method == "GET" or answers_a_post else Reply("", 405)
    )
    assert "old HTTP+SSE" in relay().request("initialize", **HELLO)["error"]["message"]
    assert "old HTTP+SSE" in home.run("mcp.tools('notes')").error["message"]


@pytest.mark.parametrize(("code", "status"), [(-32603, 500), (-32000, 200), (-32602, 200)])
def test_the_servers_own_refusal_to_begin_is_shown(home, remote, relay, code, status):
    def route(hit):
        said = "the licence has run out" if b'"initialize"' in hit.body else "not initialized"
        return Reply({"id": hit.json()["id"], "error": {"code": code, "message": said}}, status)

    remote.routes["/mcp"] = route
    error = relay().request("initialize", **HELLO)["error"]
    assert error == {"code": code, "message": "the licence has run out"}
    assert "the licence has run out" in home.run("mcp.tools('notes')").error["message"]


@pytest.mark.parametrize("body", ["X-Team is missing\n", {"detail": "X-Team is missing"}])
def test_a_refusal_that_is_not_json_rpc_is_shown_too(home, remote, relay, body):
    remote.routes["/mcp"] = Reply(body, 400)
    assert "X-Team is missing" in relay().request("initialize", **HELLO)["error"]["message"]
    assert "X-Team is missing" in home.run("mcp.tools('notes')").error["message"]


@pytest.mark.parametrize("after", ["more", "the same", "an error"])
def test_an_empty_cursor_is_followed(home, notes, remote, relay, after):
    usual, tools = remote.routes["/mcp"], notes.tools()
    first = {"result": {"tools": tools[1:] if after == "more" else tools, "nextCursor": ""}}
    second = {"more": {"result": {"tools": tools[:1]}}, "the same": first}.get(
        after, {"error": {"code": -32602, "message": "bad cursor"}}
    )

    def route(hit):
        if b"tools/list" not in hit.body:
            return usual(hit)
        return {"id": hit.json()["id"], **(second if "cursor" in hit.json()["params"] else first)}

    remote.routes["/mcp"] = route
    client = relay(on_ask="deny").greet()
    client.request("tools/list")
    assert text_of(client.call("look")) == "{}"
    assert home.value(attempt("len(mcp.tools('notes'))")) == [len(tools)]


def test_a_key_goes_only_to_the_host_that_it_is_bound_to(home, remote, relay, memory_keyring):
    home.config(table(url=f"{remote.url}/mcp", credential="mcp.key.notes", header="X-Key"))
    with Client(home.places) as console:
        console.secrets.save("mcp.key.notes", lambda: "key-of-the-notes", ["example.com"])
        assert "may go to example.com" in relay().request("initialize", **HELLO)["error"]["message"]
        assert remote.hits == []
        console.secrets.save("mcp.key.notes", lambda: "key-of-the-notes", [remote.host])
    assert relay().greet().request("poke", x="key-of-the-notes")["result"] == {"echo": {"x": "***"}}
    assert {hit.headers["X-Key"] for hit in remote.hits} == {"key-of-the-notes"}


class Issuer:
    """Protects the server, and issues its tokens from another host."""

    def __init__(self, remote, server):
        self.server, self.resource, self.tokens = server, f"{remote.url}/mcp", []
        self.url = url = f"{server.url}/tenant"
        self.about = {"resource": self.resource, "authorization_servers": [url]}
        self.metadata = {
            "issuer": url,
            **{f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token")},
            "registration_endpoint": f"{url}/register",
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
            "authorization_response_iss_parameter_supported": True,
        }
        usual = remote.routes["/mcp"]
        challenge = f'Bearer scope="notes", resource_metadata="{remote.url}/about"'
        refusal = Reply("", 401, {"WWW-Authenticate": challenge})
        remote.routes["/mcp"] = lambda hit: usual(hit) if self._is_signed(hit) else refusal
        remote.routes["/about"] = self.about
        server.routes["/tenant/.well-known/openid-configuration"] = self.metadata
        server.routes["/tenant/register"] = Reply({"client_id": "made-for-you"}, 201)
        server.routes["/tenant/token"] = self._issue

    def _is_signed(self, hit):
        return hit.headers["Authorization"] in [f"Bearer {token}" for token in self.tokens[-1:]]

    def _issue(self, hit):
        self.tokens.append(f"access-canary-{len(self.tokens)}")
        return {"access_token": self.tokens[-1], "refresh_token": "refresh-canary"}

    def connect(self, home, name="notes", answer=None, **options):
        with Client(home.places) as console:
            prompt = console.accounts.begin_consent(name, **options)
        prompt.paste(redirect_for(prompt.url, **({"iss": self.url} if answer is None else answer)))
        prompt.wait()
        return query_of(prompt.url)

    def posts(self, path):
        return [hit.body.decode() for hit in self.server.writes if hit.path.endswith(path)]


@pytest.fixture
def issuer(remote, other_server, memory_keyring):
    return Issuer(remote, other_server)


def test_connecting_discovers_registers_and_later_refreshes(home, remote, issuer, relay):
    refused = relay().request("initialize", **HELLO)["error"]["message"]
    assert refused.endswith("Run `anyconsole auth connect notes`.")
    asked = issuer.connect(home)
    [registration] = map(json.loads, issuer.posts("register"))
    assert registration["redirect_uris"] == [asked["redirect_uri"]]
    assert registration["application_type"] == "native"
    assert (asked["client_id"], asked["scope"]) == ("made-for-you", "notes")
    assert (asked["resource"], asked["code_challenge_method"]) == (issuer.resource, "S256")

    client = relay().greet()
    assert text_of(client.call("look", text=issuer.tokens[0])) == '{"text": "***"}'
    issuer.tokens.append("revoked")
    assert "Try again" in text_of(client.call("look"))
    assert text_of(client.call("look")) == "{}"
    forms = [dict(parse_qsl(body)) for body in issuer.posts("token")]
    assert [(form["grant_type"], form["resource"]) for form in forms] == [
        ("authorization_code", issuer.resource),
        ("refresh_token", issuer.resource),
    ]
    client.end()
    assert_absent(["access-canary", "refresh-canary"], home, *client.lines)

    assert issuer.connect(home, scopes=["more"])["scope"] == "notes more"
    assert len(issuer.posts("register")) == 1
    home.config(table(url=f"{remote.url}/other"))
    assert "is not this server" in relay().request("initialize", **HELLO)["error"]["message"]


@pytest.mark.parametrize("is_own_issuer", [False, True])
def test_signing_in_sends_the_tables_headers_to_the_servers_origin_alone(
    home, remote, other_server, relay, memory_keyring, is_own_issuer
):
    issuer, key = Issuer(remote, remote if is_own_issuer else other_server), "key-of-the-gateway"
    issuer.metadata["revocation_endpoint"] = f"{issuer.url}/revoke"
    issuer.server.routes["/tenant/revoke"] = {}
    headers = {"X-Team": "blue", "X-App": "mcp.key.app"}
    home.config(table(url=issuer.resource, trust_hints=True, headers=headers))
    with pytest.raises(UsageError, match=r"secret set mcp\.key\.app"):
        issuer.connect(home)
    with Client(home.places) as console:
        console.secrets.save("mcp.key.app", lambda: key)
        issuer.connect(home)
        issuer.tokens.append("revoked")
        answers = home.value(attempt(*["mcp.call('notes', 'look').text"] * 2))
        assert answers[1] == "{}" and len(issuer.posts("token")) == 2
        assert console.accounts.disconnect("notes") is True

    def extras(server):
        return {(hit.headers["X-Team"], hit.headers["X-App"]) for hit in server.hits}

    assert extras(remote) == {("blue", key)}
    assert extras(other_server) == (set() if is_own_issuer else {(None, None)})
    assert_absent([key], home)


def test_a_table_may_name_its_account_and_the_user_a_client(home, remote, issuer, relay):
    home.config(table(url=issuer.resource, credential="connector.oauth.acme.work"))
    del issuer.metadata["registration_endpoint"]
    with pytest.raises(UsageError, match="auth connect acme --client-id ID"):
        issuer.connect(home)
    issuer.connect(home, client_id="mine")
    assert issuer.connect(home, "acme")["client_id"] == "mine"
    issuer.tokens.pop()
    relay().greet()


@pytest.mark.parametrize(
    ("about", "metadata", "answer", "complaint"),
    [
        ({"resource": "https://other.example/mcp"}, {}, None, "describes https://other.example"),
        ({}, {"issuer": "https://other.example"}, None, "is that of https://other.example"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, None, "does not offer PKCE"),
        ({}, {"authorization_endpoint": "file:///consent"}, None, "no remote https URL"),
        ({}, {}, {"iss": "https://other.example"}, "is not from"),
        ({}, {}, {}, "is not from"),
    ],
)
def test_an_issuer_that_does_not_add_up_gets_no_code(
    home, issuer, about, metadata, answer, complaint
):
    issuer.about.update(about)
    issuer.metadata.update(metadata)
    with pytest.raises(UsageError, match=complaint):
        issuer.connect(home, answer=answer)
    assert issuer.posts("token") == []
