"""Consent, refresh and providers' quirks, against a scripted token endpoint."""

import json
import os
import pty
import threading

import httpx
import pytest

from anyruntime.auth.providers import find_provider, provider_names
from anyruntime.config import UserConfig
from anyruntime.drivers import starts
from anyruntime.model.errors import UsageError
from tests.auth.scenes import (
    Console,
    accounts_of,
    agree,
    assert_absent,
    attempt,
    fetch,
    query_of,
    redirect_for,
)
from tests.support import control
from tests.support.home import eventually
from tests.support.keyrings import Locked
from tests.support.server import Reply

REF = "connector.oauth.acme"
CONNECT = "oauth.connect('acme')['ok']"
EXPIRED = {"access_token": "access-one", "refresh_token": "refresh-one", "expires_in": 0}
LASTING = {"access_token": "access-two"}


def test_a_form_encoded_answer_is_parsed(home, mock):
    mock.connect("access_token=access-one&scope=repo%2Cgist&token_type=bearer")
    status = {"connected": True, "pending": False, "scopes": ["repo", "gist"]}
    assert home.value(attempt(mock.get, "oauth.status('acme')")) == [
        200,
        {**status, "account": None, "expiresAt": None},
    ]
    assert mock.bearers == ["Bearer access-one"]


@pytest.mark.parametrize(
    "answer",
    [
        {"error": "bad_verification_code", "error_description": "not code-canary"},
        {"access_token": "two\nlines"},
        ["not", "an", "object"],
        Reply("<html>", 502),
        Reply("", 307, {"Location": "/elsewhere"}),
    ],
)
def test_a_bad_answer_is_a_typed_failure(home, mock, memory_keyring, answer):
    mock.answers.append(answer)
    assert Console(home, agree).value(attempt(CONNECT)) == ["token_exchange_failed"]
    assert (len(mock.server.hits), memory_keyring.entries) == (1, {})
    assert_absent(["code-canary"], home)


def test_a_refresh_without_a_new_refresh_token_keeps_the_old(home, mock):
    mock.connect(EXPIRED)
    mock.answers += [{**LASTING, "expires_in": "0"}, {"access_token": "access-three"}]
    assert home.value(attempt(mock.get, mock.get, mock.get)) == [200] * 3
    assert [form.get("refresh_token") for form in mock.forms()[1:]] == ["refresh-one"] * 2
    assert [record["output"]["rotated"] for record in home.effects("oauth")] == [False] * 2


def test_a_bare_grant_serves_until_rejected_then_asks_to_reconnect(home, mock):
    mock.connect({"access_token": "access-one"})
    assert home.value(attempt(mock.get)) == [200]
    mock.server.routes["/api"] = lambda hit: Reply(
        status=401 if "one" in hit.headers["Authorization"] else 200
    )
    assert home.value(attempt(mock.get, mock.get)) == [401, "oauth_reconsent_required"]
    assert "auth connect acme" in home.effects("http")[-1]["error"]["message"]
    mock.answers.append(LASTING)
    console = Console(home, agree)
    assert console.value(attempt(mock.get)) == [200]
    assert console.reasons == ["approval", "consent"]
    assert home.replay().value == [200]


def test_a_dead_refresh_token_deletes_the_grant(home, mock):
    mock.connect(EXPIRED)
    mock.answers += [Reply("busy", 503), Reply({"error": "invalid_grant"}, 400)]
    failures = ["token_exchange_failed", "oauth_reconsent_required", "not_connected"]
    assert home.value(attempt(*[mock.get] * 3)) == failures
    assert accounts_of(home).grants.stored_refs() == []


def test_the_token_is_attached_after_approval(home, mock):
    mock.connect({"access_token": "access-one"})

    def approve_late(store, hold):
        mock.connect(LASTING)
        control.approve(store, hold)

    post = mock.get.replace("http.get", "http.post")
    assert home.value(attempt(mock.get, post), approve_late) == [200, 200]
    assert mock.bearers == ["Bearer access-one", "Bearer access-two"]


def test_a_batch_refreshes_once_and_replays(home, mock):
    mock.connect(EXPIRED)
    mock.answers.append(LASTING)
    many = f"http.get_many(['{mock.server.url}/api'] * 12, credential={{'ref': '{REF}'}})"
    assert home.value(attempt(f"[r.status for r in {many}]")) == [[200] * 12]
    assert len(home.effects("oauth.refresh")) == 1
    assert home.replay().value == [[200] * 12]


def test_a_stop_in_mid_refresh_keeps_the_rotated_token(home, mock):
    mock.connect(EXPIRED)
    console, stopped = Console(home, None), threading.Event()

    def answer_after_the_stop(hit):
        console.runner.interrupt()
        stopped.wait(60)
        return {**LASTING, "refresh_token": "refresh-two"}

    mock.answers.append(answer_after_the_stop)
    assert console.run(attempt(mock.get)).status == "interrupted"
    stopped.set()
    eventually(lambda: accounts_of(home).grants.get(REF).refresh_token == "refresh-two")


def test_a_rotated_token_that_cannot_be_saved_serves_the_run(home, mock, memory_keyring):
    mock.connect(EXPIRED)
    mock.answers.append({**LASTING, "refresh_token": "refresh-two"})
    memory_keyring.writes_left = 0
    assert home.value(attempt(mock.get, mock.get)) == [200, 200]
    assert "was not saved" in home.person.notices[0]
    assert_absent(["access-two", "refresh-two"], home, home.person.notices)


def test_what_a_program_may_not_do(home, mock, other_server):
    mock.connect(EXPIRED)
    calls = {
        "effect('oauth.refresh', {'provider': 'acme'})": "host_only",
        fetch(other_server.url, REF): "secret_host_mismatch",
        "oauth.connect('nowhere')": "not_configured",
        "oauth.connect('acme', account='a b')": "ValueError",
        "oauth.connect('acme', ['\\x1b[2K'])": "ValueError",
        "oauth.connect('acme', timeout=-1)": "TypeError",
    }
    assert home.value(attempt(*calls)) == list(calls.values())
    assert (home.person.asked, other_server.hits, len(mock.forms())) == ([], [], 1)


def test_wider_scopes_ask_again(home, mock):
    mock.connect(LASTING, scopes=["read"])
    mock.answers.append(LASTING)
    console = Console(home, agree)
    calls = (f"oauth.connect('acme', {s})['grantedScopes']" for s in (["read"], ["read", "write"]))
    assert console.value(attempt(*calls)) == [["read"], ["read", "write"]]
    assert console.reasons.count("consent") == 1


def test_a_dry_run_connects_and_revokes_nothing(home, mock):
    assert (
        home.value(attempt(CONNECT, "oauth.disconnect('acme')['ok']"), dry_run=True) == [True] * 2
    )
    assert mock.server.hits == []


def test_denying_the_hold_cancels_and_frees_the_port(home, mock):
    urls = []
    console = Console(home, lambda prompt: (urls.append(prompt.url), console.decide(control.deny)))
    assert console.value(attempt(CONNECT)) == ["consent_denied"]
    assert not accounts_of(home).grants.stored_refs()
    mock.configure(f'redirect_uri = "{query_of(urls[0])["redirect_uri"]}"')
    assert mock.connect(LASTING).url != urls[0]


def test_connecting_elsewhere_and_approving_ends_the_wait(home, mock):
    console = Console(home, lambda _: (mock.connect(LASTING), console.decide(control.approve)))
    assert console.value(attempt(CONNECT, mock.get)) == [True, 200]


def test_consent_may_come_after_the_timeout(home, mock):
    prompts = []
    mock.answers.append(LASTING)
    mock.server.routes["/now"] = lambda hit: httpx.get(redirect_for(prompts[0].url)).text
    calls = (
        "oauth.connect('acme', timeout=0.01)",
        "oauth.status('acme')['pending']",
        f"http.get('{mock.server.url}/now').status",
        CONNECT,
    )
    found = Console(home, prompts.append).value(attempt(*calls))
    assert found == ["consent_timeout", True, 200, True]


def test_leaving_during_consent_parks_with_nothing_uncertain(home, mock):
    console = Console(home, lambda prompt: console.runner.leave())
    assert console.run(attempt(CONNECT)).status == "parked"
    assert home.pending() == []
    mock.answers.append(LASTING)
    console = Console(home, agree)
    assert console.execute(starts.resume(home.store, home.find())).value == [True]
    assert console.reasons == ["approval", "consent"]


def test_without_a_keyring_the_console_offers_memory(home, mock, use_keyring):
    backend = use_keyring(Locked())
    mock.answers += [EXPIRED, LASTING]

    def accept(prompt):
        assert (prompt.keyring_problem.kind, prompt.url) == ("locked", None)
        prompt.accept_memory_only()
        agree(prompt)

    assert Console(home, accept).value(attempt(CONNECT, mock.get)) == [True, 200]
    assert home.value(attempt(mock.get)) == ["not_connected"]
    assert backend.entries == {}
    assert_absent(["access-one", "refresh-one", "access-two"], home)


def test_without_a_keyring_headless_fails_before_consent(home, mock):
    home.allow("oauth.connect")
    done = home.cli("run", home.write("agent.py", attempt(CONNECT)))
    assert json.loads(done.stdout)["value"] == ["keyring_unavailable"]
    assert "gnome-keyring" in home.effects("oauth")[0]["error"]["message"]
    assert mock.server.url not in done.stderr


def test_without_a_keyring_a_terminal_is_offered_memory(home, mock):
    home.allow("oauth.connect")
    mock.answers.append(LASTING)
    keyboard, terminal = pty.openpty()
    run = home.start("run", home.write("agent.py", attempt(CONNECT, mock.get)), stdin=terminal)
    next(line for line in run.stderr if "[y/N]" in line)
    os.write(keyboard, b"y\n")
    url = next(line.strip() for line in run.stderr if line.startswith("http"))
    os.write(keyboard, f"{redirect_for(url)}\n".encode())
    assert json.loads(run.communicate()[0])["value"] == [True, 200]
    os.close(keyboard)
    os.close(terminal)


def test_the_demo_touches_neither_keyring_nor_browser(home, mock, memory_keyring, monkeypatch):
    opened = []
    monkeypatch.setattr("anyruntime.auth.consent.open_browser", opened.append)
    mock.answers += [EXPIRED, LASTING]
    calls = (CONNECT, mock.get, "oauth.disconnect('acme')['ok']", mock.get)
    found = Console(home, agree).value(attempt(*calls), demo=True)
    assert found == [True, 200, True, "not_connected"]
    assert (memory_keyring.reads, memory_keyring.entries, opened) == (0, {}, [])


def test_slack_asks_for_user_scopes_and_nests_its_token(home, mock):
    local = f'redirect_uri = "http://localhost:0/cb"\nrevoke_url = "{mock.server.url}/revoke"'
    mock.configure(local, "slack")
    answer = {"ok": True, "authed_user": {"access_token": "user-token", "scope": "a:b,c:d"}}
    asked = query_of(mock.connect(answer, "slack", scopes=["a:b", "c:d"]).url)
    assert asked["user_scope"] == "a:b,c:d" and "scope" not in asked
    assert accounts_of(home).status("slack").scopes == ("a:b", "c:d")
    mock.server.routes["/revoke"] = {"ok": False, "error": "invalid_auth"}
    assert accounts_of(home).disconnect("slack") is False
    assert mock.forms("/revoke")[0]["token"] == "user-token"


def test_github_revokes_through_its_own_route(home, mock):
    mock.configure(f'revoke_url = "{mock.server.url}/applications/{{client_id}}/token"', "github")
    mock.connect(LASTING, "github", client_secret="client-canary")
    assert mock.forms()[0]["client_secret"] == "client-canary"
    assert accounts_of(home).disconnect("github") is True
    hit = mock.server.hits[-1]
    assert (hit.method, hit.path, hit.json()) == ("DELETE", "/applications/app/token", LASTING)
    assert hit.headers["Authorization"].startswith("Basic ")


def test_each_shipped_provider_is_whole():
    found = [find_provider(UserConfig(), name) for name in provider_names(UserConfig())]
    assert len(found) == 4 and all(each.hosts and each.default_scopes for each in found)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('revoke_url = "http://id.example/revoke"', "revoke_url must be an https URL"),
        ('redirect_uri = "http://0.0.0.0:0/cb"', "redirect_uri must be"),
        ('auth_params = { state = "fixed" }', "cannot set state"),
    ],
)
def test_unsafe_provider_settings_are_refused(home, mock, line, complaint):
    mock.configure(line)
    with pytest.raises(UsageError, match=complaint):
        accounts_of(home).begin("acme")


@pytest.mark.parametrize("error", ["interaction_required", "consent_required", "login_required"])
def test_a_refresh_that_needs_the_person_asks_to_reconnect(home, mock, error):
    mock.connect(EXPIRED)
    mock.answers.append(Reply({"error": error}, 400))
    found = home.value(attempt(mock.get, "oauth.status('acme')['connected']"))
    assert found == ["oauth_reconsent_required", False]


def test_a_scope_covers_those_that_it_includes(home, mock):
    mock.configure(name="github")
    mock.answers.append({**LASTING, "scope": "user"})
    console = Console(home, agree)
    connect = "oauth.connect('github', ['user', 'user:email'])['grantedScopes']"
    assert console.value(attempt(connect, connect)) == [["user"]] * 2
    assert console.reasons.count("consent") == 1


def test_new_scopes_are_asked_for_with_the_old(home, mock):
    mock.connect({**LASTING, "scope": "mail"}, scopes=["mail", "refused"])
    mock.answers.append(LASTING)
    urls = []
    console = Console(home, lambda prompt: (urls.append(prompt.url), agree(prompt)))
    calls = (f"oauth.connect('acme', [{s!r}])['grantedScopes']" for s in ("calendar", "mail"))
    assert console.value(attempt(*calls)) == [["mail", "calendar"]] * 2
    assert [query_of(url)["scope"] for url in urls] == ["mail calendar"]
    assert console.asked[1].question.facts.subject.scopes == ["mail", "calendar"]


def test_googles_defaults_read_drive_and_sheets():
    google = find_provider(UserConfig(), "google")
    names = {scope.rpartition("/")[2] for scope in google.default_scopes}
    assert {"drive.metadata.readonly", "spreadsheets.readonly"} <= names
    assert {"sheets.googleapis.com", "meet.googleapis.com"} <= set(google.hosts)


@pytest.mark.parametrize("odd", [{"expires_in": "soon"}, {"expires_at": [1]}, {"error": None}])
def test_an_odd_field_does_not_cost_the_token(home, mock, odd):
    mock.connect(LASTING | odd)
    assert accounts_of(home).status("acme")[2:6] == ("connected", None, (), None)
