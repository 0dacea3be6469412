"""API keys: where they come from, where they may go, and where they never appear."""

import base64
import gzip
import json
from urllib.parse import quote

import pytest

from anyruntime.auth import keys, refs
from anyruntime.client import Client
from anyruntime.config import UserConfig
from anyruntime.gate.rules import Rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import KeyForHost
from tests.auth.scenes import Console, assert_absent, attempt, fetch
from tests.support import control
from tests.support.server import Reply

REF = "local.key.billing"
CANARY = "canary/7f3a+91c2=="


@pytest.fixture
def bound(home, server, monkeypatch):
    monkeypatch.setenv("BILLING", CANARY + "\r\n")
    home.config(f'[credentials."{REF}"]\nhosts = ["{server.host}"]\nenv = "BILLING"')


def sent(server):
    return [hit.headers["Authorization"] for hit in server.hits]


def test_an_echoed_key_appears_nowhere(home, server, bound):
    def echo(mime):
        forms = f"{CANARY} {quote(CANARY, safe='')} {base64.b64encode(CANARY.encode()).decode()}"
        headers = {"X-Echo": CANARY, "Content-Encoding": "gzip", "Content-Type": mime}
        return Reply(gzip.compress(forms.encode()), headers=headers)

    server.routes.update({"/text": echo("text/plain"), "/bytes": echo("image/png")})
    calls = (
        fetch(f"{server.url}/text", REF, "post") + ".text",
        fetch(f"{server.url}/text", REF) + ".headers['x-echo']",
        fetch(f"{server.url}/bytes", REF) + ".blob.text()",
    )

    def save_a_rule(store, hold):
        control.allow_pattern(store, hold, Rule("http.post", "allow"), home.places)

    expected = ["*** *** ***", "***", "*** *** ***"]
    assert home.value(attempt(*calls), save_a_rule) == expected
    assert sent(server) == [f"Bearer {CANARY}"] * 3
    assert home.fork(home.effects("http.get")[0]["seq"]).value == expected
    exported = home.cli("trace", "export", "last")
    assert "x-echo" in exported.stdout
    assert_absent([CANARY], home, exported)


def test_a_crash_report_holds_no_key(home, server, bound, monkeypatch):
    def crash(self, request, secret_headers, *rest):
        raise RuntimeError(f"bad headers {secret_headers}")

    monkeypatch.setattr("anyruntime.effects.http.transport.Transport.exchange", crash)
    result = home.run(attempt(fetch(server.url, REF)))
    assert result.error["type"] == "HostFault"
    assert "Bearer ***" in result.error["traceback"]
    assert_absent([CANARY], home, result)


@pytest.mark.parametrize("header", ["Authorization", "X-Custom"])
def test_a_redirect_never_carries_a_key_away(home, server, other_server, bound, header):
    server.routes["/"] = Reply("", 307, {"Location": other_server.url})
    home.allow("http.post")
    call = fetch(f"{server.url}/", REF, "post", header=header)[:-1] + ", redirects=5).status"
    assert home.value(attempt(call)) == [307]
    assert (server.hits[0].headers[header], other_server.hits) == (f"Bearer {CANARY}", [])


def test_a_key_goes_only_to_its_hosts(home, server, other_server, bound):
    calls = {
        fetch(other_server.url, REF, about={"hosts": [other_server.host]}): "secret_host_mismatch",
        fetch(other_server.url, "llm.key.anthropic.work"): "secret_host_mismatch",
        fetch(server.url, f"{REF}.work"): "SecretMissing",
        fetch(server.url, "local.key.unknown"): "SecretMissing",
        fetch(server.url, "grant connector.oauth.google"): "ValueError",
        fetch(server.url, REF, header="Host"): "ValueError",
    }
    assert home.value(attempt(*calls)) == list(calls.values())
    assert server.hits + other_server.hits == []
    assert f'under [credentials."{REF}"]' in home.effects("http")[0]["error"]["message"]
    missing = home.effects("http")[3]["error"]["message"]
    assert missing.startswith('no secret for credential ref "local.key.unknown"')


def test_plain_http_carries_a_key_only_to_loopback(home, server, bound, monkeypatch):
    monkeypatch.setattr("anyruntime.effects.http.credentials.is_loopback", lambda host: False)
    assert home.value(attempt(fetch(server.url, REF))) == ["secret_host_mismatch"]
    assert server.hits == []


def test_a_key_without_hosts_goes_nowhere(home, server, bound):
    home.config(f'[credentials."{REF}"]\nenv = "BILLING"')
    call = fetch(server.url, REF, about={"hosts": [server.host]})
    assert home.value(attempt(call)) == ["secret_hosts_required"]


@pytest.mark.parametrize(
    ("host", "port", "matches"),
    [
        ("API.example.com.", None, True),
        ("api.example.com:443", None, True),
        ("api.example.com", 8443, False),
        ("example.com", None, False),
    ],
)
def test_hosts_match_exactly(host, port, matches):
    assert refs.is_among(refs.clean_hosts([host]), "https", "api.example.com", port) is matches


@pytest.mark.parametrize("host", ["", "https://a.example", "*.example", "a/b", "u@a", "a:99999"])
def test_what_is_not_a_host_is_refused(host):
    with pytest.raises(UsageError, match="is not a host"):
        refs.clean_hosts([host])


def test_a_built_in_reads_its_variable_but_an_account_does_not(home, server, monkeypatch):
    ref = "connector.key.github"
    assert not keys.has_secret(home.places, UserConfig(), ref)
    monkeypatch.setenv("GH_TOKEN", CANARY)
    assert keys.has_secret(home.places, UserConfig(), ref)
    home.config(f'[credentials."{ref}"]\nhosts = ["{server.host}"]')
    calls = (fetch(server.url, each) + ".status" for each in (ref, f"{ref}.work"))
    assert home.value(attempt(*calls)) == [200, "SecretMissing"]


def test_the_commands_set_list_and_remove(home, server, gnome_keyring):
    saved = home.cli("secret", "set", REF, "--host", server.host, input=f"\ufeff{CANARY}\r\n")
    assert gnome_keyring.values() == [CANARY]
    assert keys.has_secret(home.places, UserConfig(), REF)
    listed = home.cli("secret", "ls", "--json")
    assert json.loads(listed.stdout) == [{"ref": REF, "source": "keyring", "hosts": [server.host]}]
    assert home.value(attempt(fetch(server.url, REF) + ".status")) == [200]
    assert sent(server) == [f"Bearer {CANARY}"]
    in_argv = home.cli("secret", "set", REF, CANARY)
    assert (in_argv.returncode, home.cli("secret", "set", REF, input="\n").returncode) == (2, 2)
    assert_absent([CANARY], home, saved.stderr, listed, in_argv.stderr)
    assert [home.cli("secret", "rm", REF).returncode for _ in range(2)] == [0, 2]
    assert gnome_keyring.values() == []


def test_the_console_asks_for_a_missing_key_and_goes_on(home, server, memory_keyring):
    def answer(prompt):
        assert (prompt.hosts, prompt.hosts_are_bound) == (["proposed.example"], False)
        for value, hosts in (("", None), ("two\nlines", None), (CANARY, []), (CANARY, ["a/b"])):
            with pytest.raises(UsageError):
                prompt.submit(value, hosts)
        prompt.submit(CANARY, [server.host])
        assert CANARY not in repr(prompt)

    call = fetch(server.url, REF, "post", about={"hosts": ["proposed.example"]}) + ".status"
    console = Console(home, answer)
    assert console.value(attempt(call)) == [200]
    assert (console.reasons, home.pending()) == (["approval", "secret"], [])
    assert home.value(attempt(call), control.approve) == [200]
    assert_absent([CANARY], home, console.asked)


@pytest.mark.parametrize("demo", [False, True])
def test_a_typed_key_may_last_for_one_run(home, server, memory_keyring, demo):
    memory_keyring.writes_left = 0
    program = attempt(*[fetch(server.url, REF) + ".status"] * 2)
    console = Console(home, lambda prompt: prompt.submit(CANARY))
    assert (console.value(program, demo=demo), console.reasons) == ([200, 200], ["secret"])
    assert (memory_keyring.reads == 0) is demo
    assert home.value(program) == ["SecretMissing"] * 2


def supply_secret(store, hold, value):
    with Client(store.places) as client:
        client.secrets.supply(hold, value)


def test_another_console_supplies_the_key(home, server, memory_keyring):
    def answer(prompt):
        is_first = len(console.asked) == 1
        console.decide(control.approve) if is_first else console.decide(supply_secret, CANARY)

    console = Console(home, answer)
    assert console.value(attempt(fetch(server.url, REF) + ".status")) == [200]
    assert (console.reasons, sent(server)) == (["secret"] * 2, [f"Bearer {CANARY}"])
    assert_absent([CANARY], home)


def test_one_refusal_answers_a_whole_batch(home, server):
    console = Console(home, lambda prompt: console.decide(control.deny))
    many = f"http.get_many(['{server.url}'] * 3, credential={{'ref': '{REF}'}})"
    assert console.value(attempt(f"[r.type for r in {many}]")) == [["SecretMissing"] * 3]
    assert console.reasons == ["secret"]


def test_a_rejected_key_is_asked_for_again(home, server, memory_keyring):
    keys.set_secret(home.store, UserConfig(), REF, "mistyped", [server.host])
    server.routes["/"] = lambda hit: Reply(
        status=200 if CANARY in hit.headers["Authorization"] else 401
    )
    console = Console(home, lambda prompt: prompt.submit(CANARY))
    assert console.value(attempt(*[fetch(server.url, REF) + ".status"] * 2)) == [401, 200]
    assert "rejected" in console.asked[0].question.note


def test_a_variable_that_holds_a_key_is_hidden_even_when_allowed(home, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    home.config('[env]\nallow = ["OPENAI_API_KEY"]')
    server.routes["/"] = CANARY
    calls = ("env('OPENAI_API_KEY')", f"http.get('{server.url}/').text")
    assert home.value(attempt(*calls)) == [None, "***"]


def test_scrubbing_never_rewrites_a_programs_source(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key-at-all")
    assert home.value("def main():\n    return len('not-a-real-key-at-all')") == 21


@pytest.mark.parametrize("spelling", ["$BILLING", "${BILLING}"])
def test_a_variable_may_be_named_as_in_a_shell(home, server, bound, spelling):
    home.config(f'[credentials."{REF}"]\nenv = "{spelling}"\nhosts = ["{server.host}"]')
    home.value(attempt(fetch(server.url, REF) + ".status"))
    assert sent(server) == [f"Bearer {CANARY}"]


def test_an_always_does_not_pass_to_the_key_that_replaces_its_own(home, memory_keyring):
    question = KeyForHost("llm.key.openai", "models.example", keys.fingerprint(home.store, ""))
    keys.set_secret(home.store, UserConfig(), question.ref, "the-first-key")
    keys.allow_always(home.store, question)
    assert keys.is_always_allowed(home.store, question)
    keys.set_secret(home.store, UserConfig(), question.ref, "the-second-key")
    assert not keys.is_always_allowed(home.store, question)
