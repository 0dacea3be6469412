"""`mcp --adopt`, on the configs of real clients."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

from anyruntime.client import adopting
from anyruntime.model.errors import UsageError
from tests.mcp.scenes import Peer, command_of, over_http, table, text_of
from tests.support.home import PATIENCE

GIT = '"command": "uvx", "args": ["mcp-server-git"]'
CONFIGS = {
    "claude_desktop_config.json": '{\n\t"mcpServers": {\n\t\t"git": {GIT}\n\t}\n}\n',
    ".claude.json": '{"projects": {"/é": {"mcpServers": {"git": {"type": "stdio", GIT}}}}}',
    "mcp.json": """\ufeff// mine\r
{"servers": {"git": {\r
  "command": "uvx", /* fast */\r
  "args": [\r
    "mcp-server-git", // see https://example.com/"a"\r
  ],\r
},},}""",
    "settings.json": '{"mcp": {"servers": {"git": {GIT, "env": {"A": "//b"}}}}}',
    "zed.json": '{"context_servers": {"git": {"command": {"path": "uvx", "args": []}}}}',
    "opencode.json": '{"mcp": {"git": {"type": "local", "command": ["uvx", "--port", 80]}}}',
    "config.toml": '# mine\r\n[mcp_servers.git]\r\ncommand = "uvx" # fast\r\n\r\n[tui]\r\na=1\r\n',
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_adopted_once_and_comes_back_byte_for_byte(home, name):
    path, before = home.workspace / name, CONFIGS[name].replace("GIT", GIT).encode()
    path.write_bytes(before)
    assert "behind the relay: git" in home.cli("mcp", "--adopt", name).stdout
    adopted = path.read_bytes()
    assert b'"mcp", "git", "--", "uvx"' in adopted
    assert adopted.count(b"\r\n") in (0, adopted.count(b"\n"))
    assert all(note in adopted for note in (b"mine", b"fast", b"// see") if note in before)
    [backup] = home.workspace.glob("*backup*")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (before, 0o600)
    assert "already" in home.cli("mcp", "--adopt", name).stdout and path.read_bytes() == adopted
    assert home.cli("mcp", "--adopt", name, "--revert").returncode == 0
    assert path.read_bytes() == before


def look_through(entry):
    """Start the entry as a client would, with few variables."""
    variables = {"PATH": os.environ["PATH"], **entry["env"]}
    pipe = subprocess.PIPE
    command = [entry["command"], *entry["args"]]
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe) as process:
        said = text_of(
            Peer(process.stdin, process.stdout).greet().call("look", text="tok-12345678")
        )
        process.stdin.close()
        process.wait(PATIENCE)
    return said


def test_adopted_servers_work_and_later_changes_survive_a_revert(home, notes, server):
    server.routes["/mcp"] = over_http(notes)
    home.config("# mine\n" + table("web", command=["another"], trust_hints=True))
    home.allow("mcp.*")
    program, *arguments = command_of(notes)
    headers = {"Authorization": "Bearer tok-12345678", "X-Team": "blue"}
    servers = {
        "My notes": {"command": program, "args": arguments},
        "web": {"type": "http", "url": f"{server.url}/mcp", "headers": headers},
        "old": {"type": "sse", "url": f"{server.url}/sse"},
    }
    path = home.write("mcp.json", json.dumps({"mcpServers": servers}, indent=2))
    assert "old: the relay speaks streamable HTTP" in home.cli("mcp", "--adopt", path).stdout
    adopted = json.loads(path.read_text())["mcpServers"]
    assert look_through(adopted["My notes"]) == '{"text": "tok-12345678"}'
    assert home.effects()[0]["meta"]["action"] == "mcp.My-notes.look"
    assert look_through(adopted["web"]) == '{"text": "***"}'
    assert home.effects()[0]["meta"]["action"] == "mcp.web-2.look"
    assert {name: server.hits[0].headers[name] for name in headers} == headers
    config = home.places.config_file.read_text()
    assert config.startswith("# mine\n") and "tok-" not in config

    adopted["My notes"]["args"].append("--more")
    servers["My notes"]["args"].append("--more")
    adopted["web"]["disabled"] = servers["web"]["disabled"] = True
    adopted["web"]["env"]["MCP_WEB_2_AUTHORIZATION"] = headers["Authorization"] = "Bearer newer"
    adopted["new"] = servers["new"] = {"command": "new"}
    path.write_text(json.dumps({"mcpServers": adopted}))
    home.cli("mcp", "--adopt", path)
    home.cli("mcp", "--adopt", path, "--revert")
    assert json.loads(path.read_text()) == {"mcpServers": servers}


def test_on_a_new_machine_the_relay_is_told_of_the_consoles_folders(home, tmp_path):
    folders = {name: str(tmp_path / name) for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    before = '{"mcpServers": {"web": {"url": "https://a.example/mcp"}, "git": {' + GIT + "}}}"
    path, env = home.write("mcp.json", before), {"ANYCONSOLE_HOME": "", **folders}
    assert home.cli("mcp", "--adopt", path, env=env).returncode == 0
    assert [it["env"] for it in json.loads(path.read_text())["mcpServers"].values()] == [
        folders
    ] * 2
    ours = tmp_path / "XDG_CONFIG_HOME/anyconsole/config.toml"
    assert "anyconsole's own config" in home.cli("mcp", "--adopt", ours, env=env).stderr
    assert tomllib.loads(ours.read_text()) == {"mcp": {"web": {"url": "https://a.example/mcp"}}}
    home.cli("mcp", "--adopt", path, "--revert", env=env)
    assert path.read_text() == before


def test_codexs_token_variable_is_bound_to_its_server(home):
    text = '[mcp_servers.web]\nurl = "https://a.example/mcp"\nbearer_token_env_var = "WEB"\n'
    path = home.write("config.toml", text)
    home.cli("mcp", "--adopt", path)
    entry = tomllib.loads(path.read_text())["mcp_servers"]["web"]
    assert (entry["args"][-2:], entry["env_vars"], "url" in entry) == (
        ["mcp", "web"],
        ["WEB"],
        False,
    )
    assert tomllib.loads(home.places.config_file.read_text()) == {
        "credentials": {"mcp.key.web": {"env": "WEB", "hosts": ["a.example"]}},
        "mcp": {"web": {"url": "https://a.example/mcp", "credential": "mcp.key.web"}},
    }


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"mcpServers": {', "is not valid JSON"),
        (b"extensions:\n  git: {}", "is not valid JSON"),
        (b"[1]", "has no MCP servers"),
        ('{"mcpServers": {}}'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_file_that_is_no_config_is_left_alone(home, content, said):
    (path := home.workspace / "mcp.json").write_bytes(content)
    done = home.cli("mcp", "--adopt", path)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert list(home.workspace.iterdir()) == [path] and path.read_bytes() == content


@pytest.mark.parametrize("words", [[], ["--revert"], ["git", "--adopt", "a.json"]])
def test_a_name_or_a_file_is_needed_and_not_both(home, words):
    done = home.cli("mcp", *words)
    assert (done.returncode, "--adopt FILE" in done.stderr) == (2, True)


WEB = "https://a.example/mcp"
COMMENTED = {
    "config.toml": f"""[mcp_servers.git]
command = "uvx"
args = [
  "a", # note
  "b",
]
[mcp_servers.web]
url = "{WEB}" # note
[mcp_servers.web.http_headers]
X-Key = "k"

# note
[tui]
""",
    "mcp.json": f"""{{"mcpServers": {{
  "git": {{"command": "uvx", "env": null, "args": [ // note
    /* note */]}},
  "web": {{"url": "https://old.example", "url": "{WEB}", "headers": {{
    // note
    "X-Key": "k"}}}}
}}}}""",
}


@pytest.mark.parametrize("name", COMMENTED)
def test_comments_survive_a_revert_after_an_edit(home, name):
    path = home.write(name, COMMENTED[name])
    adopting.adopt(home.places, path)
    assert (path.read_text().count("note"), "example" in path.read_text()) == (3, False)
    path.write_text(path.read_text() + "\n")
    assert adopting.revert(home.places, path).changed == ["git", "web"]
    now, before = (adopting._document(path, it) for it in (path.read_text(), COMMENTED[name]))
    assert (now.value, now.text.count("note")) == (before.value, 3)


def test_two_accounts_at_one_address_get_a_table_each(home):
    home.config(f'[mcp.web]\nurl = "{WEB}"\nheaders = {{X-Team = "mine"}}\n')
    projects = {
        team: {"mcpServers": {"web": {"url": WEB, "headers": {"X-Team": team}}}} for team in "ab"
    }
    adopting.adopt(home.places, home.write("a.json", json.dumps({"projects": projects})))
    for variable in "ABA":
        text = f'[mcp_servers.web]\nurl = "{WEB}"\nbearer_token_env_var = "{variable}"\n'
        adopting.adopt(home.places, home.write("config.toml", text))
    config = tomllib.loads(home.places.config_file.read_text())
    teams = [it.get("headers", {}).get("X-Team") for it in config["mcp"].values()]
    assert teams == ["mine", "a", "b", None, None]
    assert [it["env"] for it in config["credentials"].values()] == ["A", "B"]


def test_the_newest_backup_counts_when_an_older_one_was_deleted(home):
    for version in "123":
        text = json.dumps({"mcpServers": {"web": {"url": f"{WEB}/{version}"}}})
        adopting.adopt(home.places, path := home.write("a[1].json", text))
        if version == "2":
            (home.workspace / "a[1].json.anyconsole-backup").unlink()
    adopting.revert(home.places, path)
    assert path.read_text() == text


@pytest.mark.parametrize("said", ["read-only", "hard link", "saved just now"])
def test_a_file_that_cannot_be_replaced_safely_is_refused(home, monkeypatch, said):
    path = home.write("mcp.json", text := json.dumps({"mcpServers": {"web": {"url": WEB}}}))
    if said == "read-only":
        path.chmod(0o444)
    elif said == "hard link":
        (home.workspace / "other.json").hardlink_to(path)
    else:
        text += " "
        monkeypatch.setattr(adopting, "set_in_config", lambda *_: path.write_text(text))
    with pytest.raises(UsageError, match=said):
        adopting.adopt(home.places, path)
    assert path.read_text() == text


def test_a_link_and_the_files_owner_stay_and_a_kill_can_be_made_good(home, monkeypatch):
    real = home.write("dotfile.json", text := json.dumps({"mcpServers": {"web": {"url": WEB}}}))
    os.chown(real, owner := os.geteuid() or 1234, -1)
    (path := home.workspace / "mcp.json").symlink_to(real)
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        rewrite = adopting.rewrite_text
        patched.setattr(
            adopting,
            "rewrite_text",
            lambda to, text: sys.exit() if to == path else rewrite(to, text),
        )
        adopting.adopt(home.places, path)
    adopting.adopt(home.places, path)
    assert json.loads(real.read_text())["mcpServers"]["web"]["args"][-2:] == ["mcp", "web"]
    adopting.revert(home.places, path)
    assert (path.is_symlink(), real.stat().st_uid, real.read_text()) == (True, owner, text)


def test_a_header_that_holds_a_key_stays_with_the_client_whatever_its_name(home):
    key = "glpat-a1B2c3D4e5F6g7H8i9J0"
    path = home.workspace / "mcp.json"
    path.write_text(json.dumps({"servers": {"lab": {"url": WEB, "headers": {"X-Lab": key}}}}))
    assert adopting.adopt(home.places, path).changed == ["lab"]
    assert key in path.read_text() and key not in home.places.config_file.read_text()
