"""A server's key stays out of the store, even where no credential names it."""

import pytest

import anyruntime
from anyruntime.auth.variables import secrets_in_command
from anyruntime.model.errors import UsageError
from tests.auth.scenes import assert_absent
from tests.mcp.scenes import command_of, table, text_of
from tests.support import control
from tests.support.server import Reply

KEY = "Zq8vN3kLp0Xw7RtY5uHb2Ms9Jd4FgA6c"


@pytest.mark.parametrize(
    ("path", "query"), [("/mcp", f"?searchApiKey={KEY}"), (f"/s/{KEY}/mcp", "")]
)
@pytest.mark.parametrize("status", [301, 401])
def test_a_key_in_the_url_is_not_stored_with_an_error(home, server, path, query, status):
    elsewhere = {"Location": f"https://127.0.0.1:1{path}{query}"}
    server.routes[path] = Reply(f"{KEY} is not valid", status, elsewhere)
    home.config(table(url=f"{server.url}{path}{query}"))
    result = home.run("mcp.call('notes', 'look')", control.approve)
    assert f"HTTP {status}" in result.error["message"] and "***" in result.error["message"]
    home.config("")  # It lies in the home that is searched.
    assert_absent([KEY], home)


def test_a_key_that_the_client_gave_its_server_reaches_only_the_client(
    home, notes, relay, monkeypatch
):
    monkeypatch.setenv("NOTION_TOKEN", KEY)
    monkeypatch.setenv("SHEET", KEY[::-1])
    client = relay(queue=True).greet()
    assert text_of(client.call("variable", text="NOTION_TOKEN")) == KEY
    client.call("save", text=KEY[::-1])
    client.start_call("save", text=KEY)
    assert "cannot be queued" in client.hold().note
    assert anyruntime.apply(client.end().run_id).status == "ok"
    assert notes.calls()[-1]["arguments"] == {"text": KEY[::-1]}
    assert_absent([KEY], home)


def test_a_key_on_the_command_line_is_not_stored(home, notes, relay):
    complaining = ["sh", "-c", 'echo "unknown option $0" >&2; exit 2', f"--api-key={KEY}"]
    assert "--api-key=***" in relay(command=complaining).own.wait().error["message"]
    with pytest.raises(UsageError, match=r"holds a key. Give the command under \[mcp.notes]"):
        relay(command=["env", f"NOTION_TOKEN={KEY}", *command_of(notes)], queue=True)
    assert_absent([KEY], home)


@pytest.mark.parametrize(
    ("line", "has_key"),
    [
        (f"server --token {KEY}", True),
        (f"docker run -e API_KEY={KEY} image", True),
        (f"server postgres://ada:{KEY}@localhost/db", True),
        (f'server --config {{"apiKey":"{KEY}","port":"80"}}', True),
        (f"mcp-remote --header X-Api-Key:{KEY}", True),
        (f'server --config {{"folder":"{KEY}"}}', False),
        (f"server --folder {KEY}", False),
        ("docker run -e GITHUB_TOKEN image", False),
        ("python --no-auth notes_server.py --auth=oauth", False),
        ("server --token-file token-2026.json --max-tokens=100000", False),
    ],
)
def test_what_counts_as_a_key_on_a_command_line(line, has_key):
    assert list(secrets_in_command(line.split())) == [KEY] * has_key
