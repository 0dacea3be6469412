"""A token that a script fetches for itself works, and no export or screen shows it."""

import json
from urllib.parse import quote, urlencode

import pytest

from tests.support import control
from tests.support.server import Reply

TOKENS = {"access_token": "ya29.c4n4ry/0123+456=", "refresh_token": "1//c4n4ry-refresh"}
SCRIPT = """
import json, urllib.parse
def main():
    text = http.post(URL + "/token").text
    fields = json.loads(text) if "{" in text else dict(urllib.parse.parse_qsl(text))
    token = fields["access_token"]
    print("got", token)
    with open("cache.json", "w") as file:
        file.write(token)
    token = open("cache.json").read()
    echoed = http.post(URL + "/use", params={"t": token}, json={"t": token}).json()
    return [token, echoed["t"] == token]
"""


@pytest.mark.parametrize("encode", [json.dumps, urlencode])
def test_a_fetched_token_serves_across_parks_and_shows_nowhere(home, server, encode):
    server.routes = {"/token": Reply(encode(TOKENS)), "/use": lambda hit: hit.json()}
    result, shown = home.run(f"URL = {server.url!r}\n{SCRIPT}", files=True), []
    while result.status == "parked":
        shown.append(home.pending()[0])
        control.approve(home.store, home.pending()[0])
        result = home.resume()
    token, run = TOKENS["access_token"], home.find().id
    assert result.value == ["***", True]
    assert server.hits[-1].target == f"/use?t={quote(token, safe='')}"
    assert (home.workspace / "cache.json").read_text() == token
    shown += [home.records(run), home.person.prints, home.cli("trace", "export", run).stdout]
    assert "c4n4ry" not in str(shown)
    assert home.replay(run).value == ["***", True]


def test_a_login_that_the_server_renews_stays_whole_for_the_script_alone(home, server):
    cookie = {"Set-Cookie": "session=c4n4ry-cookie; Path=/; HttpOnly"}
    server.routes["/login"] = Reply({"accessJwt": "c4n4ry-token"}, headers=cookie)
    source = f"""
import json, urllib.request
opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
for path in ("/login", "/login", "/use"):
    token = json.load(opener.open({server.url!r} + path, b"")).get("accessJwt")
    opener.addheaders = [("Authorization", f"Bearer {{token}}")]
"""
    server.routes["/use"] = {}
    result = home.run(source)
    while result.status == "parked":
        control.approve(home.store, home.pending()[0])
        result = home.resume()
    assert result.status == "ok", result.error
    sent = server.hits[-1].headers
    assert (sent["Cookie"], sent["Authorization"]) == (
        "session=c4n4ry-cookie",
        "Bearer c4n4ry-token",
    )
    assert "c4n4ry" not in home.cli("trace", "export", "last").stdout
    assert home.replay().status == "ok"


def test_a_token_that_was_saved_shows_in_no_diff(home, server):
    server.routes["/token"] = TOKENS
    source = f"open('token.json', 'w').write(http.post('{server.url}/token').text)"
    run = home.run(source, control.approve, files=True).run_id
    diff = home.cli("writes", "--run", run, "--diff").stdout
    assert home.cli("undo", run).returncode == 3
    for shown in (diff, home.cli("pending").stdout):
        assert "access_token" in shown and "c4n4ry" not in shown


def test_a_cookie_that_is_echoed_reaches_a_library_whole_and_no_export(home, server):
    cookie = "sid=c4n4ry-2026"
    server.routes["/"] = Reply(f"/next?{cookie}", headers={"Set-Cookie": f"{cookie}; Path=/"})
    home.write("cookie", cookie[::-1])
    source = f"""
from urllib.request import Request, urlopen
def main():
    cookie = open("cookie").read()[::-1]
    answer = urlopen(Request({server.url!r}, headers={{"Cookie": f"a=1; {{cookie}}; theme=dark"}}))
    return [cookie in it for it in (answer.read().decode(), answer.headers["Set-Cookie"])]
"""
    assert home.value(source, files=True) == [True, True]
    assert "c4n4ry" not in home.cli("trace", "export", "last").stdout
    assert home.replay().value == [True, True]
