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
