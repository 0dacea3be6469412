"""OAuth against oidc-provider and gnome-keyring."""

import json
import socket
import threading
from urllib.parse import urlsplit

import httpx
import msgspec
import pytest

from tests.auth.scenes import (
    Console,
    accounts_of,
    assert_absent,
    attempt,
    fetch,
    query_of,
    redirect_for,
)
from tests.support.home import eventually
from tests.support.oidc import CLIENT_SECRET, PROGRAM

pytestmark = pytest.mark.long

REF = "connector.oauth.acme"


@pytest.fixture(autouse=True)
def _configured(home, oidc):
    home.config(oidc.config())


def connect(home, oidc, account=None, user="ada"):
    prompt = accounts_of(home).begin("acme", account)
    oidc.browse(prompt.url, user)
    prompt.wait()


def expire(home):
    grants = accounts_of(home).grants
    expired = msgspec.structs.replace(grants.get(REF), expires_at=1, refresh_at=1)
    grants.add("acme", REF, expired, memory_only=False)


def consent_url(process, oidc):
    return next(line.strip() for line in process.stderr if line.startswith(oidc.url))


def test_an_account_from_consent_to_revocation(home, oidc, gnome_keyring):
    urls = []
    console = Console(home, lambda prompt: (urls.append(prompt.url), oidc.browse(prompt.url)))
    args = {"url": oidc.protected}
    assert console.value(PROGRAM, args=args) == ["ada@example.com", 200, "ada"]
    assert console.reasons == ["approval", "consent"]
    assert (home.pending(), console.prompts) == ([], {})

    home.allow("oauth.*")
    again = ("run", "agent.py", "--args", json.dumps(args))
    reused = home.cli(*again)
    assert json.loads(reused.stdout)["value"] == ["ada@example.com", 200, "ada"]
    assert oidc.grants == ["authorization_code"]

    expire(home)
    refreshed = home.cli(*again)
    refreshing_run = home.find().id
    refresh, served = home.effects()[-2:]
    assert (refresh["effect"], served["output"]["status"]) == ("oauth.refresh", 200)
    assert (refresh["meta"]["hosted"], refresh["meta"]["credential"]) == (True, {"ref": REF})
    assert refresh["output"]["rotated"] is True
    assert home.value(PROGRAM, args=args)[1] == 200
    assert oidc.grants == ["authorization_code", "refresh_token"]

    grant = accounts_of(home).grants.get(REF)
    assert any(grant.refresh_token in value for value in gnome_keyring.values())
    calls = ("oauth.disconnect('acme')['revoked']", "oauth.status('acme')['connected']")
    ended = home.value(attempt(*calls, fetch(oidc.protected, REF)))
    assert ended == [True, False, "not_connected"]
    assert not any(grant.refresh_token in value for value in gnome_keyring.values())
    bearer = {"Authorization": f"Bearer {grant.access_token}"}
    assert httpx.get(oidc.protected, headers=bearer).status_code == 401
    form = {"grant_type": "refresh_token", "refresh_token": grant.refresh_token}
    refused = httpx.post(f"{oidc.url}/token", data={**form, "client_id": "public"})
    assert refused.json()["error"] == "invalid_grant"

    requests = oidc.grants
    home.config("")
    replayed = home.replay(refreshing_run)
    assert replayed.value == ["ada@example.com", 200, "ada"]
    assert (len(home.effects("oauth.refresh")), oidc.grants) == (1, requests)

    exported = home.cli("trace", "export", refreshing_run)
    assert "oauth.refresh" in exported.stdout
    secrets = [*oidc.secrets, query_of(urls[0])["state"]]
    assert_absent(secrets, home, reused, refreshed, exported, console.asked, console.notices)


def test_two_processes_share_one_refresh(home, oidc, gnome_keyring, server):
    connect(home, oidc)
    expire(home)
    both_ready = threading.Barrier(2, timeout=60)
    server.routes["/"] = lambda hit: {"nth": both_ready.wait()}
    steps = (f"http.get('{server.url}/').status", fetch(oidc.protected, REF) + ".status")
    home.write("agent.py", attempt(*steps))
    runs = [home.start("run", "agent.py") for _ in range(2)]
    assert [json.loads(run.communicate()[0])["value"] for run in runs] == [[200, 200]] * 2
    assert oidc.grants == ["authorization_code", "refresh_token"]


def test_headless_consent_takes_a_pasted_redirect(home, oidc, gnome_keyring):
    home.allow("oauth.connect")
    home.write("agent.py", PROGRAM)
    args = json.dumps({"url": oidc.protected})
    run = home.start("run", "agent.py", "--args", args, "--on-ask", "deny", stdin=-1)
    url = consent_url(run, oidc)
    assert query_of(url)["code_challenge_method"] == "S256"
    pasted = ["nonsense", redirect_for(url, state="other"), oidc.consent(url)]
    stdout, stderr = run.communicate("\r\n".join(pasted) + "\n")
    assert json.loads(stdout)["value"] == ["ada@example.com", 200, "ada"]
    assert stderr.count("Not accepted") == 2
    assert_absent(oidc.secrets, home, stdout, stderr)


def test_a_code_from_another_attempt_fails_pkce(home, oidc, memory_keyring):
    other = accounts_of(home).begin("acme")
    code = query_of(oidc.consent(other.url))["code"]
    other.cancel()
    home.config(oidc.config() + f'redirect_uri = "{query_of(other.url)["redirect_uri"]}"')
    console = Console(home, lambda prompt: prompt.paste(redirect_for(prompt.url, code=code)))
    assert console.value(attempt("oauth.connect('acme')")) == ["token_exchange_failed"]
    assert not memory_keyring.entries


def test_stray_traffic_does_not_disturb_the_listener(home, oidc, memory_keyring):
    prompt = accounts_of(home).begin("acme")
    address = urlsplit(query_of(prompt.url)["redirect_uri"])
    assert prompt._listener.socket.getsockname() == ("127.0.0.1", address.port)
    with socket.create_connection((address.hostname, address.port)):
        assert httpx.get(f"http://{address.netloc}/favicon.ico").status_code == 404
        assert httpx.get(redirect_for(prompt.url, state="wrong")).status_code == 400
        assert httpx.get(redirect_for(prompt.url, state="é", error="no")).status_code == 400
        callback = oidc.consent(prompt.url)
        assert [httpx.get(callback).status_code for _ in range(2)] == [200, 200]
        prompt.wait()
    assert oidc.grants == ["authorization_code"]
    assert accounts_of(home).status("acme").state == "connected"


def test_a_configured_redirect_is_used_exactly(home, oidc, memory_keyring):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        home.config(oidc.config() + f'redirect_uri = "http://127.0.0.1:{port}/fixed"')
        busy = Console(home, None).run("def main(args): oauth.connect('acme')")
        assert f"cannot listen on port {port}" in busy.error["message"]
    pages = []
    console = Console(home, lambda prompt: pages.append(oidc.browse(prompt.url)))
    assert console.value(PROGRAM, args={"url": oidc.protected})[1] == 200
    assert str(pages[0].url).startswith(f"http://127.0.0.1:{port}/fixed?")


def test_refusing_in_the_browser_is_a_typed_error(home, oidc, memory_keyring):
    console = Console(home, lambda prompt: oidc.browse(prompt.url, agree=False))
    assert console.value(attempt("oauth.connect('acme')")) == ["consent_denied"]


def test_named_accounts_stay_apart(home, oidc, memory_keyring):
    connect(home, oidc)
    connect(home, oidc, "bob@work.example", "bob")
    refs = (REF, f"{REF}.bob@work.example", f"{REF}.nobody")
    found = home.value(attempt(*(fetch(oidc.protected, ref) + ".json()['sub']" for ref in refs)))
    assert found == ["ada", "bob", "not_connected"]


def test_a_programs_client_secret_is_masked_and_remembered(home, oidc, memory_keyring):
    home.config(oidc.config("confidential") + 'client_auth = "basic"')
    console = Console(home, lambda prompt: oidc.browse(prompt.url))
    # Reversed, because the program's source is on the record.
    first = f"oauth.connect('acme', client_secret={CLIENT_SECRET[::-1]!r}[::-1])['ok']"
    calls = (first, "oauth.disconnect('acme')['revoked']", "oauth.connect('acme')['ok']")
    assert console.value(attempt(*calls)) == [True, True, True]
    assert home.effects("oauth.connect")[0]["input"]["client_secret"] == "***"
    assert_absent([CLIENT_SECRET], home, console.asked)


def test_the_commands_connect_list_and_revoke(home, oidc, gnome_keyring, tmp_path, monkeypatch):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho NOISE; echo NOISE >&2; echo "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    process = home.start("auth", "connect", "acme", "--account", "work")
    url, opened = consent_url(process, oidc), tmp_path / "opened"
    eventually(lambda: opened.exists() and opened.read_text().strip() == url)
    oidc.browse(url)
    assert process.communicate() == ("", f"Connected {REF}.work as ada@example.com.\n")
    rows = home.json("auth", "status", "--json")
    assert [row["provider"] for row in rows] == ["acme", "github", "google", "microsoft", "slack"]
    assert [(row["name"], row["account"]) for row in rows if row["connected"]] == [
        ("work", "ada@example.com")
    ]
    assert "revoked" in home.cli("auth", "disconnect", "acme", "--account", "work").stderr
    assert home.cli("auth", "disconnect", "acme", "--account", "work").returncode == 2


def test_a_locked_gnome_keyring_is_named_before_consent(home, oidc, gnome_keyring):
    connect(home, oidc)
    gnome_keyring.lock()
    done = home.cli("auth", "connect", "acme")
    assert done.returncode == 2
    assert "is locked" in done.stderr and oidc.url not in done.stderr
    assert accounts_of(home).listing()[0].state == "unknown"
