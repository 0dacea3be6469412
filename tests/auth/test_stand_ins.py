"""A script takes its keys from the environment or `.env`, and still never holds one."""

import base64
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from anyruntime.auth import keys
from anyruntime.config import UserConfig
from tests.auth.scenes import assert_not_stored, attempt, fetch
from tests.support import control
from tests.support.keyrings import Locked
from tests.support.packages import PURE
from tests.support.server import Reply

REF = "local.key.billing"
KEY = "c4n4ry-Zm9v/key=="
STAND_IN = "anyconsole_key__local.key.billing__"


@pytest.fixture
def bound(home, server, monkeypatch):
    monkeypatch.setenv("BILLING", KEY)
    home.config(f'[credentials."{REF}"]\nhosts = ["{server.host}"]\nenv = "BILLING"')


def script(*expressions, key="os.environ['BILLING']"):
    return f"import base64, os\nkey = {key}\n" + attempt(*expressions)


def test_a_stand_in_is_swapped_in_headers_and_the_url_but_not_the_body(home, server, bound):
    basic = "'Basic ' + base64.b64encode(f'me:{key}'.encode()).decode()"
    both = f"{{'X-Key': 'k ' + key, 'Authorization': {basic}}}"
    calls = (
        "key",
        f"http.get('{server.url}', headers={both}).status",
        f"http.get(f'http://me:{{key}}@{server.host}/bot{{key}}/x', params={{'k': key}}).url",
        f"http.post('{server.url}', headers={{'Authorization': key}}, json=[key]).status",
    )
    found = home.value(script(*calls), control.approve)
    assert found == [STAND_IN, 200, f"{server.url}/bot{STAND_IN}/x?k={STAND_IN}", 200]
    headers, url, body = server.hits
    pair = "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()
    assert (headers.headers["X-Key"], headers.headers["Authorization"]) == (f"k {KEY}", pair)
    assert (url.path, url.headers["Authorization"]) == (f"/bot{KEY}/x", pair)
    assert parse_qsl(urlsplit(url.target).query) == [("k", KEY)]
    assert (body.headers["Authorization"], body.json()) == (KEY, [STAND_IN])
    assert home.person.asked[0].question.facts.binding.account == REF
    assert ["in_body = true" in notice for notice in home.person.notices] == [True]
    assert home.replay().value == found
    assert_not_stored([KEY], home)


def test_a_stand_in_takes_its_key_to_no_other_host(home, server, other_server, bound):
    server.routes["/away"] = Reply("", 302, {"Location": other_server.url})
    server.routes["/with"] = Reply("", 302, {"Location": f"{other_server.url}/?k={quote(KEY)}"})
    other_server.routes["/back"] = Reply("", 302, {"Location": f"{server.url}/?k={STAND_IN}"})
    calls = {
        f"http.get('{other_server.url}', params={{'k': key}})": "secret_host_mismatch",
        f"http.get('{server.url}/away', headers={{'X-Key': key, 'User-Agent': key}}).status": 200,
        f"http.get('{server.url}/with', headers={{'X-Key': key}})": "URLError",
        f"http.get('{other_server.url}/back')": "URLError",
    }
    assert home.value(script(*calls)) == list(calls.values())
    assert [hit.target for hit in other_server.hits] == ["/", "/back"]
    assert "key" not in str(other_server.hits[0].headers).lower()
    assert [hit.path for hit in server.hits] == ["/away", "/with"]


def test_a_redirect_that_holds_the_key_is_followed_with_it(home, server, bound):
    target = f"/new?k={quote(KEY, safe='')}"
    server.routes["/old"] = Reply("", 307, {"Location": target})
    result = home.run(script(f"http.post('{server.url}/old', params={{'k': key}}).status"))
    while result.status == "parked":
        control.approve(home.store, home.pending()[0])
        result = home.resume()
    assert (result.value, server.hits[-1].target) == ([200], target)
    assert_not_stored([KEY], home)


def test_a_credential_may_go_in_the_url(home, server, bound):
    server.routes[f"/bot{KEY}/getMe"] = lambda hit: hit.target
    credential = {"ref": REF, "in": "url"}
    url = f"{server.url}/bot{{credential}}/getMe?again={{credential}}"
    calls = (f"http.post({each!r}, credential={credential}).text" for each in (url, server.url))
    found = home.value(attempt(*calls), control.approve)
    assert found == ["/bot***/getMe?again=***", "ValueError"]
    assert [hit.headers["Authorization"] for hit in server.hits] == [None]
    assert home.effects("http")[0]["input"]["url"] == url
    assert_not_stored([KEY], home)


def test_a_built_in_variable_stands_for_a_key_in_the_keyring(home, server, memory_keyring):
    keys.set_secret(home.store, UserConfig(), "llm.key.openai", KEY, [server.host])
    calls = (
        f"http.get('{server.url}', headers={{'Authorization': key}}).status",
        "os.environ.get('ANTHROPIC_API_KEY')",
    )
    assert home.value(script(*calls, key="os.environ['OPENAI_API_KEY']")) == [200, None]
    assert server.hits[0].headers["Authorization"] == KEY


def test_each_variable_of_a_ref_keeps_its_own_key(home, server, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "first-key")
    monkeypatch.setenv("GH_TOKEN", "second-key")
    home.config(f'[credentials."connector.key.github"]\nhosts = ["{server.host}"]')
    headers = "{'A': os.environ['GITHUB_TOKEN'], 'B': os.environ['GH_TOKEN']}"
    home.run(script(f"http.post('{server.url}', headers={headers}).status", key="None"))
    assert home.resume(decide=control.approve).value == [200]
    assert [server.hits[0].headers[name] for name in "AB"] == ["first-key", "second-key"]


@pytest.mark.parametrize("name", [".env", "service/.env"])
def test_a_key_that_is_only_in_dotenv_is_sent_after_a_park(home, server, bound, monkeypatch, name):
    monkeypatch.delenv("BILLING")
    home.write(name, f'BILLING="{KEY}"\n')
    server.routes["/"] = lambda hit: hit.headers["X-Key"]
    post = f"http.post('{server.url}', headers={{'X-Key': key}}).text"
    result = home.run(script(post, key=f"fs.read('{name}').split('\"')[1]"), files=True)
    assert result.status == "parked"
    assert home.resume(decide=control.approve).value == ["***"]
    assert server.hits[0].headers["X-Key"] == KEY
    assert_not_stored([KEY], home)


def test_a_hidden_variable_is_explained_once(home, monkeypatch):
    for name in ("STRIPE_KEY", "REGION", "no_proxy", "LANG"):
        monkeypatch.setenv(name, "never-shown")
    names = ["STRIPE_KEY", "STRIPE_KEY", "REGION", "no_proxy", "LANG", "UNSET"]
    assert home.value(script(f"list(map(os.environ.get, {names}))", key="None")) == [[None] * 6]
    key, region = home.person.notices
    assert key.index('env = "STRIPE_KEY"') < key.index('allow = ["STRIPE_KEY"]')
    assert 'allow = ["REGION"]' in region and "never-shown" not in key + region
    assert str(home.places.config_file) in key
    home.config("\n".join(line for line in key.splitlines() if line.startswith("  ")))
    assert home.value(script("key", key="os.environ['STRIPE_KEY']")) == [
        "anyconsole_key__local.key.stripe_5Fkey__"
    ]


def test_a_resume_waits_for_the_keyring_rather_than_go_on_blind(
    home, server, memory_keyring, use_keyring
):
    keys.set_secret(home.store, UserConfig(), REF, KEY, [server.host])
    server.routes["/echo"] = KEY
    home.run(attempt(fetch(server.url, REF) + ".status", f"http.post('{server.url}/echo').text"))
    use_keyring(Locked())
    assert home.resume(decide=control.approve).error["type"] == "keyring_unavailable"
    assert server.writes == []
    use_keyring(memory_keyring)
    assert home.resume(decide=control.approve).value == [200, "***"]


def test_a_resume_scrubs_the_tokens_of_an_account_that_it_used(home, mock):
    mock.connect({"access_token": "access-one", "refresh_token": "refresh-one"})
    mock.server.routes["/echo"] = "access-one refresh-one"
    home.run(attempt(mock.get, f"http.post('{mock.server.url}/echo').text"))
    assert home.resume(decide=control.approve).value == [200, "*** ***"]


def test_a_key_in_a_call_that_cannot_be_made_is_not_stored(home, server):
    other = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"
    server.routes["/keys"] = f"{KEY} {other}".encode().hex()
    calls = {
        f"http.post('{server.url}', credential={{'ref': key[0]}})": "ValueError",
        f"http.post('{server.url}', credential={{'ref': key[1]}})": "ValueError",
        f"http.post('{server.url}', credential=key[0])": "TypeError",
        "effect('http.psot', {'headers': {'Authorization': key[0]}})": "unknown_effect",
        "effect('htp.get', {'url': f'http://me:{key[1]}@example.com'})": "unknown_effect",
    }
    key = f"bytes.fromhex(http.get('{server.url}/keys').text).decode().split()"
    assert home.value(script(*calls, key=key)) == list(calls.values())
    assert_not_stored([KEY, other], home)


def test_requests_sends_a_key_as_it_would_under_plain_python(home, server, bound):
    server.routes["/"] = lambda hit: {"sent": hit.headers["Authorization"], "to": hit.target}
    source = f"""
        import os, requests
        def main():
            key = os.environ["BILLING"]
            return requests.get("{server.url}", auth=(key, ""), params={{"k": key}}).json()
    """
    # The 6 is what base64 makes of the colon after the key.
    assert home.value(source, packages=PURE) == {"sent": "Basic ***6", "to": "/?k=***"}
    (hit,) = server.hits
    assert hit.headers["Authorization"] == "Basic " + base64.b64encode(f"{KEY}:".encode()).decode()
    assert hit.target == f"/?k={quote(KEY, safe='')}"


def test_a_cut_in_a_commands_output_gives_away_no_key(home, bound):
    half, encoded = 512 * 1024, base64.b64encode(KEY.encode()).decode()
    for name, gap in (("long", 0), ("longer", 4 * half)):
        text = " " * (half - 10) + KEY + " " * gap + encoded + " " * (half - 15)
        (home.workspace / name).write_text(text)
    for name, text in {"a": KEY[:10], "b": KEY[10:], "c": KEY[:2], "d": KEY[2:]}.items():
        home.write(name, f"\n{text}" if name in "ac" else text)
    source = """
        def in_two_polls(first, second):
            wait = f"until [ -e {first}.go ]; do sleep .02; done"
            handle = sh.spawn(f"cat {first}; {wait}; cat {second}")
            while not (early := sh.poll(handle, 0.05)["stdout"]):
                pass
            fs.write(f"{first}.go", "")
            return [early, sh.poll(handle, 60)["stdout"]]

        def main():
            cut = [sh(f"cat {name}").out.split() for name in ("long", "longer")]
            return cut, in_two_polls("a", "b"), in_two_polls("c", "d")
    """
    cut, held_back, begun = home.value(source, control.approve, shell=True)
    both = len(KEY + encoded)
    assert cut == [f"[… {size} bytes left out …]".split() for size in (both, both + 4 * half)]
    assert (held_back, begun) == (["\n", STAND_IN], ["\nc4", "***"])


def test_an_sdk_is_never_turned_back_to_its_default_server(home, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:11434/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://me:hunter22@127.0.0.1:4000")
    looks = (f"os.environ.get('{name}_BASE_URL')" for name in ("OPENAI", "ANTHROPIC"))
    source = script(*looks, key="None")
    assert home.value(source) == ["http://127.0.0.1:11434/v1", "unavailable"]
    assert b"hunter22" not in home.stored_bytes()
    home.config('[env]\nallow = ["ANTHROPIC_BASE_URL"]')
    assert home.value(source)[1].endswith("@127.0.0.1:4000")


def test_a_stand_in_after_its_keys_public_start_is_swapped_once(home, server, bound, monkeypatch):
    monkeypatch.setenv("BILLING", key := "ghp_c4n4ry0123456789")
    sending = f"http.get('{server.url}', headers={{'A': 'ghp_' + key, 'B': 'sk-' + key}}).status"
    assert home.value(script(sending)) == [200]
    assert [server.hits[0].headers[name] for name in "AB"] == [key, f"sk-{key}"]


def test_a_key_that_a_stand_in_cannot_serve_is_explained(home, monkeypatch):
    keys = {"HF_TOKEN": "hf_0123456789", "SLACK_SIGNING_SECRET": KEY, "AWS_SECRET_ACCESS_KEY": KEY}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    home.config("".join(f'[credentials."a.{name}"]\nenv = "{name}"\n' for name in list(keys)[:2]))
    home.value(script(f"list(map(os.environ.get, {[*keys] * 2}))", key="None"))
    shape, bound, hidden = home.person.notices
    assert "does not begin with hf_" in shape and "--sandbox" in shape
    assert "whatever a library signs" in bound
    assert "--env AWS_SECRET_ACCESS_KEY" in hidden and "credentials" not in hidden
